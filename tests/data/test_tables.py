import json

import pytest

from clipvqa.data.items import read_items, read_labels
from clipvqa.data.output import writing_rows
from clipvqa.data.tables import cell_list, read_table
from clipvqa.data.vocabulary import build_vocabulary, read_vocabulary, write_vocabulary
from clipvqa.errors import ClipVQAError

ROWS = [{"image": "a.jpg", "question": "Is the café open, or closed?"}, {"image": "b.jpg", "question": "What is it?"}]
CSV = 'image,question\na.jpg,"Is the café open, or closed?"\nb.jpg,What is it?\n'
SEMICOLONS = "image;question\na.jpg;Is the café open, or closed?\nb.jpg;What is it?\n"


def file(tmp_path, name, text, encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return tmp_path / name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", CSV),
        ("t.CSV", CSV.replace("\n", "\r\n")),
        ("t.csv", SEMICOLONS),
        ("t.tsv", SEMICOLONS.replace(";", "\t")),
        ("t.csv", "Questions,\n,\n" + CSV.replace("image,question", " Image , QUESTION") + ",\n\n"),
        ("t.json", json.dumps(ROWS, indent=2, ensure_ascii=False)),
        ("t.jsonl", "\n\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS)),
    ],
)
def test_tables_as_people_save_them(tmp_path, name, text, encoding):
    assert read_table(file(tmp_path, name, text, encoding), ["question", "image"]) == ROWS


@pytest.mark.parametrize("name", ["q.csv", "q.txt"])
@pytest.mark.parametrize("header", ["question\n", ""])
def test_one_column_of_questions_keeps_its_commas(tmp_path, name, header):
    questions = ["Is it red, green, or blue?", "Is it a statement, question, or order?"]
    rows = read_table(file(tmp_path, name, header + "\n".join(questions)), ["question"], or_lines=True)
    assert [row["question"] for row in rows] == questions


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.csv", "", "no rows"),
        ("t.csv", "photo,question\na,b\n", "column named image"),
        ("t.csv", "image,question\na.jpg,Is it red, or blue?\n", "line 2.*3 cells"),
        ("t.csv", 'image,question\na.jpg,"Is it red?\nb.jpg,What?\n', "never closed"),
        ("t.csv", 'image,question\nb.jpg,"What is it?\nc.jpg,Is it 5" long?\n', "never closed"),
        ("t.json", '{"image": {"0": "a"}, "question": {"0": "b"}}', "records"),
        ("t.csv", "image,question,Question\na,b,c\n", "two columns named question"),
        ("t.jsonl", '{"image": "a", "question": "b"}\n{"image": ', "not valid JSON.*line 2"),
        ("t.xls", "PK", "Save it as xlsx or CSV"),
        ("t.xlsx", CSV, "not a zip file"),
        ("t.parquet", CSV, "save it again"),
    ],
)
def test_unusable_tables_name_the_cause(tmp_path, name, text, cause):
    with pytest.raises(ClipVQAError, match=cause):
        read_items(file(tmp_path, name, text))


def test_a_line_in_a_list_is_never_taken_for_a_header(tmp_path):
    assert (
        len(read_table(file(tmp_path, "q.txt", "What is it?\nQuestions\nIs it red?"), ["question"], or_lines=True)) == 3
    )


@pytest.mark.parametrize("label", ["€5", "£5", "5°", "½"])
def test_short_utf8_is_not_read_as_windows_1252(tmp_path, label):
    assert read_labels(file(tmp_path, "t.csv", f"id,answer\n1,{label}\n"))[0].answers == (label,)


def test_labels_stay_text(tmp_path):
    labels = read_labels(file(tmp_path, "t.csv", "id,answer\n1,None\n2,NA\n3,2.0\n4,007\n5,\n6,2.05\n"))
    assert [label.answers for label in labels] == [("None",), ("NA",), ("2",), ("007",), (), ("2.05",)]


@pytest.mark.parametrize(
    "cell",
    [
        "red, dark blue",
        "red|dark blue",
        " red ; dark blue;",
        "['red', 'dark blue']",
        "['red' 'dark blue']",
        "[red, dark blue]",
        {"red": 1, "dark blue": 2}.keys(),
    ],
)
def test_lists_in_a_cell(cell):
    assert cell_list(cell) == ["red", "dark blue"]


def test_windows_paths_find_their_files(tmp_path):
    (item,) = read_items(file(tmp_path, "t.csv", "image,question\nphotos\\a.jpg,What?\n"))
    assert (item.image, item.source) == ("photos\\a.jpg", tmp_path / "photos" / "a.jpg")


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".json", ".jsonl"])
def test_written_text_reads_back_and_is_no_formula(tmp_path, suffix):
    rows = [{"id": "x", "question": text} for text in ("=1+1", "'=2", "@sum", 'a "b",\nc', "-5", "café\u2028?")]
    with writing_rows(tmp_path / f"t{suffix}", ["id", "question"]) as write:
        for row in rows:
            write(row)
    assert read_table(tmp_path / f"t{suffix}", ["question"]) == rows
    assert ("'=1+1" in (tmp_path / f"t{suffix}").read_text()) == suffix.endswith("sv")


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    path = file(tmp_path, "out.jsonl", "old")
    with pytest.raises(KeyboardInterrupt), writing_rows(path, []) as write:
        write({"a": 1})
        raise KeyboardInterrupt
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("out.jsonl", "old")]


@pytest.mark.parametrize("name", ["v.txt", "v.csv", "v.json"])
def test_a_vocabulary_reads_back(tmp_path, name):
    answers = ("none", "red, white", "answer", "007", "1.0")
    write_vocabulary(tmp_path / name, answers)
    assert read_vocabulary(tmp_path / name) == answers


def test_a_vocabulary_ranks_by_accuracy_earned():
    labels = [["2"] * 5 + ["two"] * 4 + ["3"], ["Dog"], ["dog"], ["a dog"], ["cat"] * 2 + ["dog"] * 8]
    assert build_vocabulary(labels, 3) == ["dog", "2", "cat"]


def test_the_standard_vocabulary_loads_without_its_empty_answer(shared):
    assert len(read_vocabulary(shared / "data" / "vqa" / "vocab3129.txt")) == 3128


def test_the_default_vocabulary_is_what_vocab_build_gives(cli, shared, tmp_path):
    vqa = shared / "data" / "vqa"
    assert cli("vocab", "build", vqa / "text_only.jsonl.gz", vqa / "train.jsonl", "-o", tmp_path / "v.txt").status == 0
    assert read_vocabulary(tmp_path / "v.txt") == read_vocabulary(None)


@pytest.mark.parametrize("note", ['"Notes\n(optional)"', "Correct?", "Is it right?"])
@pytest.mark.parametrize("layout", ["image,question,{}\na.jpg,What?,x\n", "{},image,question\nx,a.jpg,What?\n"])
def test_any_other_column_may_stand_in_the_header(tmp_path, layout, note):
    (item,) = read_items(file(tmp_path, "t.csv", layout.format(note)))
    assert (item.image, item.question) == ("a.jpg", "What?")


def test_numbered_questions_without_a_header_are_refused(tmp_path):
    with pytest.raises(ClipVQAError, match="column named question"):
        read_table(file(tmp_path, "q.csv", "1,Is it day?\n2,Is it wet?\n"), ["question"], or_lines=True)
