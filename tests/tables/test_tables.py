import json

import pytest

from clipvqa import Item
from clipvqa.errors import ClipVQAError
from clipvqa.tables.cells import cell_list
from clipvqa.tables.items import read_annotations, read_items, read_labelled, read_labels, read_questions
from clipvqa.tables.output import writing_rows
from clipvqa.tables.predictions import read_predictions
from clipvqa.tables.reading import read_table
from clipvqa.tables.vocabulary import build_vocabulary, read_vocabulary, write_vocabulary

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
        ("t.csv", "snap,question\na,b\n", "column named image"),
        ("t.csv", "path,filename,question\na,b,c\n", "path and filename could each be"),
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


@pytest.mark.parametrize(
    "header",
    [
        "Filename,Question,Options,Label",
        "photo,question,Answer Options,Ground Truth",
        "File Path,Question,choices,correct_answer",
    ],
)
def test_the_headers_that_people_write(tmp_path, header, caplog):
    ((item, label),) = read_labelled(file(tmp_path, "t.csv", f"Photos\n{header},Notes\na.jpg,Which?,cat|dog,cat,ok\n"))
    assert (item.image, item.question, item.choices, label.answers) == ("a.jpg", "Which?", "cat|dog", ("cat",))
    assert caplog.messages == [f"These columns of {tmp_path / 't.csv'} are ignored: 'notes'."]


def test_a_columns_own_name_wins_and_the_other_is_named(tmp_path, caplog):
    ((item, label),) = read_labelled(file(tmp_path, "t.csv", "photo,image,question,label,answer\n1,a.jpg,Who?,x,Rex\n"))
    assert (item.image, label.answers, "'photo, label'" in caplog.text) == ("a.jpg", ("Rex",), True)


def test_a_wide_table_takes_such_headers_too(tmp_path):
    ((item, label),) = read_labelled(
        file(tmp_path, "t.csv", "File name,class,Is there a dog?\na.jpg,x,yes\nTotal,,1\n")
    )
    assert (item.image, item.question, label.answers) == ("a.jpg", "Is there a dog?", ("yes",))


@pytest.mark.parametrize(
    ("cell", "answers"),
    [
        ("1,000", ["1,000"]),
        ("12,500", ["12,500"]),
        ("1,000, 1,500", ["1,000", "1,500"]),
        ("1,2", ["1", "2"]),
        ("250,250", ["250"] * 2),
    ],
)
def test_a_number_with_a_comma_is_one_answer(tmp_path, cell, answers):
    assert list(read_labels(file(tmp_path, "t.csv", f'id,Answers\n1,"{cell}"\n'))[0].answers) == answers


@pytest.mark.parametrize("name", ["v.csv", "v.txt"])
def test_a_vocabulary_without_a_header_keeps_every_line(tmp_path, name):
    words = ("hot dog", "total", "answer", "label", "#1")
    assert read_vocabulary(file(tmp_path, name, "\n".join(words))) == words


@pytest.mark.parametrize(("name", "header"), [("q.txt", ""), ("q.csv", "question\n"), ("q.csv", "")])
def test_comments_and_totals_are_no_questions(tmp_path, name, header):
    text = f"# about dogs, cats\n{header}# of dogs?\n#Is it wet?\nTotal price?\n# done\nTotal: 2\n"
    assert [item.question for item in read_questions(file(tmp_path, name, text))] == ["# of dogs?", "Total price?"]


def test_comments_and_totals_are_no_rows(tmp_path):
    text = "# image, question, and so on\nimage,question\n# 1.jpg,What?\n# one, two, three\nTotal,1\n"
    assert [item.image for item in read_items(file(tmp_path, "t.csv", text))] == ["# 1.jpg"]


@pytest.mark.parametrize(
    "cells", [("85", "1", "40"), ("85%", "1 %", "40%"), ("85", "1", "40%"), ("0.85", '"0,01"', "0.4")]
)
def test_confidences_as_percentages(tmp_path, cells):
    text = "id,Prediction,Confidence\n" + "".join(f"{n},yes,{cell}\n" for n, cell in enumerate(cells))
    found = read_predictions(file(tmp_path, "p.csv", text), [Item("", "Is it?", id=n) for n in range(3)])
    assert [row.guess for row in found] == [("yes", 0.85), ("yes", 0.01), ("yes", 0.4)]


def test_two_labels_for_one_id_are_refused(tmp_path):
    with pytest.raises(ClipVQAError, match="two labels for the id 1"):
        read_annotations(file(tmp_path, "a.csv", "id,answer\n1,yes\n2,no\n2,no\n1,no\n"), [Item("", "Is it?", id=1)])


def test_a_cell_with_thousands_of_candidates_reads_back(tmp_path):
    with writing_rows(tmp_path / "t.csv", ["question", "candidates"]) as write:
        write({"question": "What?", "candidates": [{"answer": f"word {n}", "confidence": 0.0002} for n in range(5000)]})
    assert len(cell_list(read_table(tmp_path / "t.csv", ["question"])[0]["candidates"])) == 5000


@pytest.mark.parametrize(
    "text",
    [
        "question,image\n# people in the room?,a.jpg\n",
        "# id,image,question\n# 1,a.jpg,What?\n",
        "answer,image,question\n#1 dad,a.jpg,What?\n",
        "id,Image:,Question:\n1,a.jpg,What?\n,TOTAL (all),1 question\n",
        "File,export.csv,Query,all photos\n\nimage,question\na.jpg,What?\n",
    ],
)
def test_a_whole_row_is_no_comment_and_a_note_no_header(tmp_path, text):
    assert [item.image for item in read_items(file(tmp_path, "t.csv", text))] == ["a.jpg"]


@pytest.mark.parametrize("cell", ["001,002,003", "100,200, 300"])
def test_numbers_that_are_not_grouped_stay_apart(cell):
    assert len(cell_list(cell)) == 3


def test_lettered_options_and_a_vocabulary_of_labels(tmp_path):
    row = {"image": "a.jpg", "prompt": "Which?", "options": {"A": "cat", "B": "dog"}}
    assert read_items(file(tmp_path, "t.json", json.dumps(row)))[0].choices == ["cat", "dog"]
    assert read_vocabulary(file(tmp_path, "v.csv", "id,Label\n1,#\n2,#1 dad\n")) == ("#", "#1 dad")


def test_a_label_is_never_taken_for_a_prediction(tmp_path):
    items = [Item("", "Is it?", id=1)]
    assert read_predictions(file(tmp_path, "p.csv", "id,label,prediction,error\n1,yes,no,\n"), items)[0].answer == "no"
    with pytest.raises(ClipVQAError, match="column named answer"):
        read_predictions(file(tmp_path, "p.csv", "id,label,guess\n1,yes,no\n"), items)


@pytest.mark.parametrize(
    "text", ["```csv\nanswer\nred\nblue\n```\n", 'Colors\n""\nanswer\nred\nblue', "sep=,\nanswer\nred\nblue"]
)
def test_what_stands_around_a_list_is_no_entry(tmp_path, text):
    assert read_vocabulary(file(tmp_path, "v.csv", text)) == ("red", "blue")


def test_a_prediction_matches_however_its_accents_are_stored(tmp_path):
    path = file(tmp_path, "p.csv", "image,question,answer\na.jpg,Is the cafe\u0301 open?,no\n")
    assert read_predictions(path, [Item("a.jpg", "Is the caf\u00e9 open?")])[0].answer == "no"
