"""Arrow and the tolerant reader make the same of a result, and it is kept small."""

import tracemalloc
from random import Random

import pytest

from clipvqa import Answer, Candidate, ClipVQAError, Item
from clipvqa.results import result_columns, wide_columns, wide_notes
from clipvqa.tables import result_blocks, result_files
from clipvqa.tables.output import writing_rows
from clipvqa.tables.result_files import ResultFile

ASKED = [Item("", "Is there a dog?", id=1), Item("", 'Is it "red", or blue?', ["=red", "blue, dark"], id=2)]
ANSWERS = ["yes", "cannot tell", "=red", "'=x", "007", "2.0", "NA", "café ☕", *(f"thing {n}" for n in range(300))]


def written(path, is_wide, photos=300, explain=False, asked=ASKED):
    random, notes = Random(0), wide_notes(asked) if is_wide else {}
    columns = wide_columns(asked, True) | dict.fromkeys(notes, str) if is_wide else result_columns(asked, explain, True)
    with writing_rows(path, columns, for_spreadsheet=explain) as write:
        for n in range(photos):
            image, cells = f"={n}, é.JPG", {}
            of_photo = {"fingerprint": f"sha{n}", "learned": "tuned" if n % 9 else None}
            made = {"made_with": '{"model": "m"}' if n == 200 else None}
            for own in asked:
                answer = random.choice(random.choice([ANSWERS[:8], ANSWERS, ANSWERS]))
                sure = round(random.random(), 6 if n < 250 else 12)
                best = tuple(Candidate(text, sure, "", None, 0) for text in random.sample(ANSWERS, 2))
                said = {"answer": answer, "confidence": sure, "candidates": best} if n % 50 else {"error": "Bad."}
                cells |= {str(own.id): said.get("answer"), f"{own.id} confidence": said.get("confidence")}
                if not is_wide:
                    row = Answer(image, own.question, id=own.id, choices=own.choices, **said, **of_photo)
                    write(row.to_dict(explain) | made)
            if is_wide:
                write({"image": image, "error": said.get("error")} | cells | of_photo | made | notes)
                notes = {}
    return path


def seen(path, **how):
    try:
        file = ResultFile(path, **how)
    except ClipVQAError as error:
        return str(error)
    rows = [[(c.row(n), c.guess(n), c.candidates(n)) for n in range(len(c))] for c in file.columns]
    return file.made_with, [(c.name, c.asked, c.sound, c.rows.tolist()) for c in file.columns], rows


def refuse(*_):
    raise result_blocks.Irregular


@pytest.mark.parametrize(("is_wide", "explain"), [(False, False), (False, True), (True, False)])
@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
def test_arrow_alone_reads_our_own_files_as_the_tolerant_reader_does(tmp_path, monkeypatch, suffix, is_wide, explain):
    path = written(tmp_path / f"t.{suffix}", is_wide, explain=explain)
    with monkeypatch.context() as patch:
        patch.setattr(result_files, "result_rows", refuse)
        patch.setattr(result_blocks, "_BYTES", 4000)
        patch.setattr(result_blocks, "_ROWS", 70)
        quickly = seen(path, with_details=explain)
    monkeypatch.setattr(result_files, "own_blocks", refuse)
    assert seen(path, with_details=explain) == quickly
    rows, (first, _) = result_blocks.result_rows(path, tmp_path)[0], ResultFile(path).columns
    wanted = [row.get("1 confidence" if is_wide else "confidence") for row in rows][:: 1 if is_wide else 2]
    assert (quickly[0], [first.row(n).get("confidence") for n in range(300)]) == (
        {"model": "m"},
        [float(cell) if cell else None for cell in wanted],
    )


EDITS = {
    "a total": lambda text: text + "Total" + "," * text.partition("\n")[0].count(",") + "\r\n",
    "joined": lambda text: text + text,
    "percentages": lambda text: text.replace(",0.", ",8"),
    "a decimal comma": lambda text: text + text.splitlines(True)[2].replace(",0.", ',"0,5"#').replace('"#', '"'),
    "spaces": lambda text: text.replace(",thing", ", thing"),
    "a stray quotation mark": lambda text: text.replace(",thing", ',"thing', 1),
    "sorted": lambda text: "".join([text.splitlines(True)[0], *text.splitlines(True)[:0:-1]]),
    "semicolons": lambda text: text.replace(",", ";"),
    "a short row": lambda text: text + "a.jpg\r\n",
    "a header alone": lambda text: text.splitlines(True)[0],
}


@pytest.mark.parametrize("is_wide", [False, True])
def test_an_edited_file_is_read_as_the_tolerant_reader_reads_it(tmp_path, monkeypatch, is_wide):
    text = written(tmp_path / "t.csv", is_wide, 20).read_bytes().decode()
    for name, edit in EDITS.items():
        (tmp_path / f"{name}.csv").write_bytes(edit(text).encode())
    (tmp_path / "t.csv").write_bytes(text.encode("cp1252", "ignore"))
    found = {path: seen(path) for path in tmp_path.glob("*.csv")}
    monkeypatch.setattr(result_files, "own_blocks", refuse)
    assert {path: seen(path) for path in found} == found


@pytest.mark.parametrize("is_wide", [False, True])
def test_an_answer_takes_few_bytes(tmp_path, is_wide):
    def held(photos):
        path = tmp_path / f"{photos}.parquet"
        asked = [Item("", f"Is there a thing {n}?") for n in range(20)]
        with writing_rows(path, wide_columns(asked) if is_wide else result_columns(asked, False)) as write:
            for n in range(photos):
                cells = [{"question": own.question, "answer": "yes", "confidence": 0.654321} for own in asked]
                wide = {own.question + end: cell for own in asked for end, cell in (("", "no"), (" confidence", 0.6))}
                for row in [wide] if is_wide else cells:
                    write(row | {"image": f"photos/{n}.jpg", "fingerprint": f"sha{n:016}"})
        tracemalloc.start()
        try:
            return ResultFile(path), tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()

    held(1)
    assert (held(1100)[1] - held(100)[1]) / 20_000 < 28  # with its share of its photo


def test_a_file_that_has_changed_is_not_read_on(tmp_path):
    file = ResultFile(written(tmp_path / "t.csv", False, 3))
    assert len(list(file.rows())) == 6
    written(tmp_path / "t.csv", False, 4)
    with pytest.raises(ClipVQAError, match="has changed"):
        next(file.rows())
