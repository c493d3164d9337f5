"""Whatever clipvqa writes, it reads back the same: any names, questions, answers and widths, in every format."""

import os
from random import Random

import pytest

from clipvqa import Answer, Candidate, ClipVQAError, Item
from clipvqa.results import result_columns, wide_columns, wide_notes
from clipvqa.tables import wide
from clipvqa.tables.cells import cell_list
from clipvqa.tables.items import read_labelled
from clipvqa.tables.output import FORMATS, writing_rows
from clipvqa.tables.result_files import ResultFile

PIECES = [*" \t\r\n\v\f\x1b\x1c\x85\xa0\u2028\ufeff\uffff,;|\"'#=+-@\\%&<[{?.é☕", "\r\n", "e\u0301", ", ", '""']
PIECES += ["_x0012_", "_x005F_", "_x0041", "_x000D_\n", "x", "X", "7", "total", "image", "question", "sep=", "```"]
NAMES = ["x.jpg", " x.jpg", "x.jpg ", "#1.jpg", "# a b.jpg", "total.jpg", "=a.jpg", "'=a.jpg", "\ta.jpg", "'\ta.jpg"]
NAMES += ["a\rb.jpg", "a\vb.jpg", "a\x1bb.jpg", "a\x12b.jpg", "a_x0012_b.jpg", "caf\udce9.jpg", "a\\b.jpg", "a/b.jpg"]
IDS = ["Dog", "dog", "has dog", "has-dog", "has_dog", "Has Dog:", "label", "file", "answer", "answers", "question"]
IDS += ["x confidence", "y source", "id", "Image", "Error", "folder", "path", "name", "choice", "options", "query", 7]
IDS += ["prediction", "confidence", "question_id", "image_id", "choices", "source", "#1", "=a", "Total", "dog_source"]
QUESTIONS = ["Is there a dog?", "Dog?", "what is it", "Is it red, or blue?", "# of dogs?", "=what?", "Name the source"]
QUESTIONS += ["Is it\nday?", 'Does it say "stop"?', "Is it wet? ", " Is it dry?", "Why? confidence", "How much is 1;2?"]
ANSWERS = ["yes", "no", "2", "007", "None", "NA", "TRUE", "85%", "1,500", "1e5", "8:35", "-5", "=1+1", "#1 dad"]
ANSWERS += ["total", "image", "question", "answer", "photo", "a, b", "a;b", "a|b", '5"', "café ☕", "_x0012_"]


def scrambled(random):
    return "".join(random.choices(PIECES, k=random.randint(1, 4)))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """All in one folder, so that a name which is misread may well be another photo's."""
    folder, random = tmp_path_factory.mktemp("names"), Random(0)
    names = {*NAMES, *(scrambled(random) + random.choice(["", "", "\udcff"]) + ".jpg" for _ in range(300))}
    (folder / "a").mkdir()
    for name in names:
        (folder / name).touch()
    return folder, sorted(names)


def questions_of(random, width):
    texts = random.sample(QUESTIONS, min(width, 4))
    texts += [
        f"Is there a {scrambled(random).replace('?', '')} number {n} {'long ' * 10}?" for n in range(width - len(texts))
    ]
    random.shuffle(texts)
    ids = random.sample(IDS, min(width, random.choice([0, 3, 8]))) + [None] * width
    choices = [random.choice([None, None, random.sample(ANSWERS, 3)]) for _ in texts]
    return [Item("", text, own, id=name) for text, own, name in zip(texts, choices, ids, strict=False)]


def name_of(asked):
    return asked.question if asked.id is None else str(asked.id)


def write(path, asked, cells, is_wide, for_spreadsheet=False):
    """`cells` has each photo's answer and confidence for each question."""
    notes = wide_notes(asked) if is_wide else {}
    columns = wide_columns(asked) | dict.fromkeys(notes, str) if is_wide else result_columns(asked, False)
    with writing_rows(path, columns, for_spreadsheet=for_spreadsheet) as add:
        for image, answers in cells.items():
            row = {"image": image}
            for own, (answer, confidence) in zip(asked, answers, strict=True):
                row |= {name_of(own): answer, f"{name_of(own)} confidence": confidence}
                best = (Candidate(answer, confidence, "", None, 0),)
                if not is_wide:
                    add(Answer(image, own.question, answer, confidence, best, id=own.id, choices=own.choices).to_dict())
            if is_wide:
                add(row | {"error": None} | notes)
                notes = {}


def check(path, asked, cells, is_wide):
    def seen(item):
        return os.fspath(item.source), item.question, cell_list(item.choices)

    wanted = [
        (str(path.parent / image), own.question.strip(), own.choices or [], *cell)
        for image, row in cells.items()
        for own, cell in zip(asked, row, strict=True)
    ]
    assert [(*seen(item), *label.answers) for item, label in read_labelled(path)] == [row[:-1] for row in wanted]
    columns = ResultFile(path).columns
    rows = [(column, n) for n in range(len(cells)) for column in columns]
    assert [(*seen(c.item(n)), c.answers[n], c.confidences[n]) for c, n in rows] == wanted
    assert [column.photo(n) for column, n in rows] == [row[0] for row in wanted]
    if is_wide or len(cells) > 1:
        assert [column.name for column in columns] == [name_of(own).strip() for own in asked]


@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize("suffix", FORMATS)
def test_seeded_results_read_back(photos, suffix, is_wide):
    """42 cases for each of 6 formats and 2 forms: 504."""
    folder, names = photos
    for seed in range(42):
        random = Random(f"{suffix} {is_wide} {seed}")
        asked = questions_of(random, 120 if seed == 0 and is_wide else random.choice([1, 1, 2, 4, 9]))
        answers = [*ANSWERS, *(f"a{scrambled(random)}z" for _ in range(10))]
        cells = {
            name: [(random.choice(answers), round(random.random(), random.choice([0, 6]))) for _ in asked]
            for name in random.sample(random.choice([NAMES, names]), random.randint(1, 5))
        }
        write(path := folder / f"{is_wide}{seed}{suffix}", asked, cells, is_wide, random.random() < 0.5)
        check(path, asked, cells, is_wide)


@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize("suffix", FORMATS)
def test_every_awkward_name_and_id_at_once(photos, suffix, is_wide):
    asked = [Item("", f"Is there a thing {n}?", id=name) for n, name in enumerate(IDS)][: None if is_wide else 1]
    cells = {name: [(str(n + 2), 0.5) for n in range(len(asked))] for name in NAMES}
    write(path := photos[0] / f"all{is_wide}{suffix}", asked, cells, is_wide)
    check(path, asked, cells, is_wide)


@pytest.mark.parametrize("names", [["x", "x question"], ["x source", "x"], ["x", "x "], ["learned"], ["image"], [" "]])
def test_names_that_would_not_read_back_are_refused(names):
    wide.check_names(list(map(str, IDS)))
    with pytest.raises(ClipVQAError, match="its own `id`"):
        wide.check_names(names)
