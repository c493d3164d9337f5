import csv
import datetime
import io
import json

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

from clipvqa import Answer, Candidate, ClipVQAError, Item
from clipvqa.research.entailment.pairs import read_labelled_pairs
from clipvqa.results import result_columns
from clipvqa.tables.cells import guarded
from clipvqa.tables.items import read_items, read_labelled, read_labels, read_questions
from clipvqa.tables.output import FORMATS, writing_columns, writing_rows
from clipvqa.tables.predictions import guess_of
from clipvqa.tables.reading import read_table

TEXTS = ["=1+1", "+cmd", "@a", "-5", "'=x", "#N/A", "007", "None", "café ☕", 'a, "b"\nc']


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("suffix", FORMATS)
def test_results_read_back_as_they_were_written(tmp_path, suffix):
    answers = [Answer("a.jpg", "What?", text, 0.5, (Candidate(text, 0.5, "p", None, 0.1),)) for text in TEXTS]
    with writing_rows(tmp_path / f"out{suffix}", result_columns([Item("a.jpg", "What?")], explain=True)) as write:
        for answer in [*answers, Answer("b.jpg", "What?", error="Gone.")]:
            write(answer.to_dict(explain=True))
    *rows, failed = read_table(tmp_path / f"out{suffix}", ["question"])
    assert [row["answer"] for row in rows] == TEXTS
    assert [guess_of(row) for row in rows] == [guess_of(answer.to_dict()) for answer in answers]
    assert (failed["error"], failed.get("answer"), guess_of(failed)) == ("Gone.", None, None)


@pytest.mark.parametrize(("suffix", "separator"), [(".csv", ","), (".tsv", "\t")])
def test_a_block_is_written_as_pythons_csv_writes_its_rows(tmp_path, suffix, separator):
    texts = [*TEXTS, "\ta", "a\rb", "a\n=b", "--", " ", "", None]
    block = {"=a,b": texts, "mixed": [-5, *texts[1:]], "name": ["caf\udce9", *texts[1:]]}
    block["number"] = [0.0, 1.0, -0.5, None, *(n / 7 for n in range(len(texts) - 4))]
    with writing_columns(tmp_path / f"t{suffix}", dict.fromkeys(block, str) | {"number": float}) as write:
        write(block)
    rows = [block, *zip(*block.values(), strict=True)]
    csv.writer(wanted := io.StringIO(), delimiter=separator).writerows(map(guarded, row) for row in rows)
    assert (tmp_path / f"t{suffix}").read_bytes() == wanted.getvalue().encode(errors="backslashreplace")


def test_small_blocks_share_a_large_row_group(tmp_path):
    with writing_columns(tmp_path / "t.parquet", ["text"]) as write:
        for _ in range(200):
            write({"text": ["x" * 1000] * 64})
    found = parquet.read_metadata(tmp_path / "t.parquet")
    assert (found.num_rows, found.num_row_groups) == (12_800, 2)


def test_each_row_of_json_keeps_its_own_keys(tmp_path):
    rows = [{"a": n, "b": None} if n % 3 else {"a": n, "c": [1]} for n in range(2500)]
    with writing_rows(tmp_path / "t.json", ["a", "b"]) as write:
        for row in rows:
            write(row)
    assert json.loads((tmp_path / "t.json").read_text()) == rows


def test_no_text_becomes_a_formula_in_a_workbook(tmp_path):
    with writing_rows(tmp_path / "out.xlsx", ["=header"]) as write:
        for text in [*TEXTS, "bell\a"]:
            write({"=header": text})
    cells = [cell for (cell,) in openpyxl.load_workbook(tmp_path / "out.xlsx").active]
    assert [(cell.value, cell.data_type) for cell in cells] == [(t, "s") for t in ["=header", *TEXTS, "bell_x0007_"]]


def test_more_rows_than_a_sheet_has_are_refused_before_the_work(tmp_path):
    with pytest.raises(ClipVQAError, match="parquet"), writing_rows(tmp_path / "out.xlsx", ["a"], 2_000_000):
        pytest.fail("the work began")


def test_a_workbook_as_people_keep_it(tmp_path):
    rows = [["Our labels"], [], [None, "Image", "QUESTION", "Answer"], [None, "a.jpg", "When?", datetime.time(8, 35)]]
    path = workbook(tmp_path / "t.xlsx", notes=[["Read me"]], labels=[*rows, [], [None, "b.jpg", "How many?", 2.0]])
    assert [row["image"] for row in read_table(path, ["image", "question"])] == ["a.jpg", "b.jpg"]
    assert [label.answers for label in read_labels(path)] == [("8:35",), ("2",)]


def test_rows_and_their_labels_come_from_one_sheet(tmp_path):
    header = ["image", "question", "sentence2"]
    draft, done = (
        [header, ["a.jpg", "A?", "A."]],
        [[*header, "answer", "gold_label"], ["b.jpg", "B?", "B.", "b", "neutral"]],
    )
    path = workbook(tmp_path / "t.xlsx", draft=draft, done=done)
    assert [(item.question, label.answers) for item, label in read_labelled(path)] == [("B?", ("b",))]
    assert [(pair.hypothesis, label) for pair, label in read_labelled_pairs(path)] == [("B.", "neutral")]
    with pytest.raises(ClipVQAError, match="named answers or answer"):
        read_labelled(workbook(path, notes=[["Read me"]], draft=draft))


def test_parquet_with_lists_and_gaps(tmp_path):
    table = pyarrow.table({"Question": ["Which?", None], "Answers": [["a", "b"], None], "id": [1.0, float("nan")]})
    parquet.write_table(table, tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet", ["question"]) == [{"question": "Which?", "answers": ["a", "b"], "id": 1}]


@pytest.mark.parametrize("above", [[], [["Questions", "Draft 3"], ["question"]], [["question", "Notes\n(optional)"]]])
def test_sheets_of_questions(tmp_path, above):
    questions = ["Is it red, or blue?", "Is it\nday?", 'Does it say "stop"?']
    path = workbook(tmp_path / "q.xlsx", sheet=[*above, *([question] for question in questions)])
    assert [item.question for item in read_questions(path)] == questions


def test_two_columns_without_a_header_are_not_joined(tmp_path):
    with pytest.raises(ClipVQAError, match="column named question"):
        read_questions(workbook(tmp_path / "q.xlsx", sheet=[["Front door", "Is it open?"]]))


@pytest.mark.parametrize(
    ("value", "shown", "label"),
    [(0.07, "0%", "7%"), (datetime.time(20, 35), "h:mm AM/PM", "8:35 PM"), (7, "000", "007")],
)
def test_a_label_is_read_as_it_was_typed(tmp_path, value, shown, label):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"] = "answer", value
    book.active["A2"].number_format = shown
    book.save(tmp_path / "t.xlsx")
    assert read_labels(tmp_path / "t.xlsx")[0].answers == (label,)


def test_parquet_with_bytes_and_times(tmp_path):
    columns = {"id": [1.0], "image": [b"a.jpg"], "question": [b"What?"], "thumbnail": [b"\xff\xd8"]}
    times = {unit: pyarrow.array([2**62 + 1], pyarrow.timestamp(unit)) for unit in ("ns", "us")}
    parquet.write_table(pyarrow.table(columns | times), tmp_path / "t.parquet")
    (item,) = read_items(tmp_path / "t.parquet")
    assert (repr(item.id), item.image, item.question) == ("1", "a.jpg", "What?")


def test_pictures_inside_a_table_are_refused(tmp_path):
    parquet.write_table(pyarrow.table({"image": [{"bytes": b"\xff"}], "question": ["What?"]}), tmp_path / "t.parquet")
    with pytest.raises(ClipVQAError, match="Save the pictures as files"):
        read_items(tmp_path / "t.parquet")


def test_merged_cells_and_escaped_line_breaks(tmp_path):
    rows = [
        ["Our photos"],
        ["image", "question"],
        ["a_x0041_.jpg", "Is it_x000D_\nday?"],
        [None, "Who?"],
        ["b.jpg", "Why?"],
    ]
    book = openpyxl.load_workbook(path := workbook(tmp_path / "t.xlsx", sheet=rows))
    for cells in ("A1:B1", "A3:A4", "A5:A6", "B5:B6"):
        book.worksheets[-1].merge_cells(cells)
    book.save(path)
    found = [(item.image, item.question) for item in read_items(path)]
    assert found == [("a_x0041_.jpg", "Is it\nday?"), ("a_x0041_.jpg", "Who?"), ("b.jpg", "Why?")]


@pytest.mark.parametrize("partitions", [None, ["answer"]])
def test_a_folder_of_parquet_parts(tmp_path, partitions):
    for n in (10, 2):
        table = pyarrow.table({"image": [f"{n}.jpg"], "question": ["What?"], "answer": ["a cat"]})
        parquet.write_to_dataset(table, tmp_path / "t", partitions, basename_template=f"part-{n}-{{i}}.parquet")
    (tmp_path / "t" / "_SUCCESS").touch()
    assert [(i.image, own.answers) for i, own in read_labelled(tmp_path / "t")] == [
        (f"{n}.jpg", ("a cat",)) for n in (2, 10)
    ]


def test_results_among_the_photos_are_not_their_labels(tmp_path):
    parquet.write_table(pyarrow.table({"image": ["a.jpg"], "answer": ["dog"]}), tmp_path / "results.parquet")
    (tmp_path / "cat").mkdir()
    (tmp_path / "cat" / "a.jpg").touch()
    assert read_labelled(tmp_path, question="What?")[0][1].answers == ("cat",)


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("for_spreadsheet", [False, True])
def test_text_for_a_spreadsheet_has_a_byte_order_mark(tmp_path, suffix, for_spreadsheet):
    with writing_rows(path := tmp_path / f"t{suffix}", ["image"], for_spreadsheet=for_spreadsheet) as write:
        write({"image": "café.jpg"})
    assert path.read_bytes().startswith(b"\xef\xbb\xbf") == (for_spreadsheet and suffix.endswith("sv"))
    assert read_table(path, ["image"]) == [{"image": "café.jpg"}]


def test_a_null_partition_is_empty(tmp_path):
    table = pyarrow.table({"image": ["a.jpg", "b.jpg"], "question": ["What?"] * 2, "answer": ["cat", None]})
    parquet.write_to_dataset(table, tmp_path / "t", ["answer"])
    assert {i.image: own.answers for i, own in read_labelled(tmp_path / "t")} == {"a.jpg": ("cat",), "b.jpg": ()}


@pytest.mark.parametrize("in_lists", [False, True])
def test_a_float32_label_reads_as_it_prints(tmp_path, in_lists):
    cells, kind = [0.1, 2, 1e10, None], pyarrow.float32()
    column = pyarrow.array([[cell] for cell in cells], pyarrow.list_(kind)) if in_lists else pyarrow.array(cells, kind)
    parquet.write_table(pyarrow.table({"id": [1, 2, 3, 4], "answer": column}), tmp_path / "t.parquet")
    assert [own.answers for own in read_labels(tmp_path / "t.parquet")] == [("0.1",), ("2",), ("10000000000",), ()]
