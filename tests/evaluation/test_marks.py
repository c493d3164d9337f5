"""Yes and no as people keep them, in labels and in predictions."""

import openpyxl
import pytest

from clipvqa.learning.labels.label_files import read_label_files
from clipvqa.tables.output import FORMATS, writing_rows

DOG = "Is there a dog?"


@pytest.fixture
def judge(cli, tmp_path):
    def run(labels, predictions="yes,no,no", *flags):
        for name, cells in (("labels", labels), ("predictions", predictions)):
            lines = [f"{n}.jpg,{cell}\n" for n, cell in enumerate(cells.split(","))]
            (tmp_path / f"{name}.csv").write_text(f"image,{DOG}\n" + "".join(lines), encoding="utf-8")
        return cli("eval", tmp_path / "labels.csv", "--predictions", tmp_path / "predictions.csv", "--json", *flags)

    return run


def figures(run):
    (dog,) = run.json["by_question"]
    return dog["rows"], dog["accuracy"], dog["positives"]


@pytest.mark.parametrize(
    "marks", ["TRUE,FALSE,false", "T,F,f", "Y,N,n", "1,0,0.0", "✓,✗,✘", "✔️,x,X", "x,no,No.", "x,-,-"]
)
def test_marks_are_the_same_on_both_sides(judge, marks):
    assert [figures(judge(*sides)) for sides in ((marks,), ("yes,no,no", marks), (marks, marks))] == [(3, 100, 1)] * 3


def test_an_empty_cell_beside_crosses_must_be_explained(judge):
    assert "Add --blank no, or --blank skip" in judge("x,,").err
    assert figures(judge("x,,", "x,,", "--blank", "no")) == (3, 100, 1)
    assert figures(judge("x,,", "yes,no,no", "--blank", "skip")) == (1, 100, 1)
    assert "--blank no counts them" in judge("yes,,").err
    assert not judge("yes,no,").err
    assert "x may mean either" in judge("yes,,x").err
    assert "neither yes nor no: 3" in judge("WAHR,FALSCH,FALSCH").err


@pytest.mark.parametrize(
    ("question", "labels", "answer"),
    [(DOG, "Yes;Yes;Yes;Yes;Yes", "yes"), (DOG, "TRUE;Y;1;T", "yes"), ("What is it?", "Dog;Dog;Dog;Dog", "dog")],
)
def test_however_many_labels_a_row_has(cli, tmp_path, question, labels, answer):
    (tmp_path / "l.csv").write_text(f"image,question,answers\na.jpg,{question},{labels}\n")
    (tmp_path / "p.csv").write_text(f"image,question,answer\na.jpg,{question},{answer}\n")
    assert (
        cli("eval", tmp_path / "l.csv", "--predictions", tmp_path / "p.csv", "--json").json["overall"]["accuracy"]
        == 100
    )


def test_a_count_of_one_is_no_yes(cli, tmp_path):
    (tmp_path / "l.csv").write_text("image,How many dogs are there?\na.jpg,1\nb.jpg,\n")
    run = cli("eval", tmp_path / "l.csv", "--predictions", tmp_path / "l.csv", "--blank", "no", "--json")
    assert (list(run.json["answer_types"]), run.json["overall"]["questions"]) == (["number"], 1)


def test_tune_reads_them_alike(cli, small, swatches, tmp_path):
    lines = [f"{path};{'x' * (color == 'red')}\n" for path, color in swatches[:8]]
    (tmp_path / "l.csv").write_text("image;Is there a red circle?\n" + "".join(lines))
    command = ["tune", tmp_path / "l.csv", "--method", "head", "-o", tmp_path / "a", "--json", *small]
    assert "--blank no" in cli(*command).err
    (verdict,) = cli(*command, "--blank", "no").json["questions"]
    assert (verdict["labels"], verdict["measure"], verdict["after"]) == (8, "F1", 100)


def test_a_column_named_chance_and_a_missing_question_mark_change_nothing(cli, tmp_path):
    (tmp_path / "l.csv").write_text(f"image,question,answer,chance\na.jpg,{DOG[:-1]},yes,0.5\n")
    (tmp_path / "p.csv").write_text(f"image,{DOG}\na.jpg,yes\n")
    assert figures(cli("eval", tmp_path / "l.csv", "--predictions", tmp_path / "p.csv", "--json")) == (1, 100, 1)


def meant(path, question, cells, blank="no"):
    with writing_rows(path, ["image", "question", "answer"]) as write:
        for n, cell in enumerate(cells):
            write({"image": f"{n}.jpg", "question": question, "answer": cell})
    return [" ".join(label.answers) for _, label in read_label_files(path, blank=blank)]


@pytest.mark.parametrize(
    ("question", "answers"),
    [
        (DOG, ["yes", "no", "yes", "yes"]),
        ("How many dogs are there?", ["3", "0", "1", "12"]),
        ("Are there more than 5 dogs?", ["", "no", "yes", ""]),
        ("Is it blurry?", ["", "no", "yes", ""]),
        ("Is there no dog?", ["", "no", "yes", ""]),
    ],
)
def test_a_count_says_that_a_thing_is_there(tmp_path, question, answers):
    assert meant(tmp_path / "l.csv", question, [3, 0, 1, 12.0]) == answers


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(("question", "empty"), [(DOG, "no"), ("What is it?", "")])
def test_an_error_value_is_no_label_and_never_no(tmp_path, caplog, suffix, question, empty):
    voids = ["#N/A", "#DIV/0!", "#NAME?", "#WERT!", "#NV", "Err:502", "?", "??", "=IF(B2>0,1,0)"]
    assert meant(tmp_path / f"l{suffix}", question, [*voids, None, "yes"]) == [""] * 9 + [empty, "yes"]
    assert "not labelled: 9" in caplog.text


def test_text_that_only_looks_like_an_error_value_is_a_label(tmp_path):
    assert meant(tmp_path / "l.csv", "What does it say?", ["#1", "#metoo!", "why?"]) == ["#1", "#metoo!", "why?"]
    assert meant(tmp_path / "l.csv", "Which sign is it? | ?, !", ["?"]) == ["?"]


@pytest.mark.parametrize("layout", [(["image", DOG], []), (["image", "question", "answer"], [DOG])])
def test_a_formula_without_its_value_is_no_label_and_never_no(tmp_path, caplog, layout):
    book, (header, question) = openpyxl.Workbook(), layout
    for row in (header, ["a.jpg", *question, "=1>0"], ["b.jpg", *question, "#N/A"], ["c.jpg", *question, None]):
        book.active.append(row)
    book.save(tmp_path / "l.xlsx")
    found = read_label_files(tmp_path / "l.xlsx", blank="no")
    assert [(item.image, label.answers) for item, label in found if label.answers] == [("c.jpg", ("no",))]
    assert "not labelled: 2" in caplog.text
