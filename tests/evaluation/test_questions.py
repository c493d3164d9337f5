"""Each question by itself, from long and wide tables."""

import openpyxl
import pytest
from conftest import write_rows

from clipvqa.evaluation.questions import average_precision, wilson
from clipvqa.tables.items import read_labelled, read_labels

DOG, PET = "Is there a dog?", "Which pet is it? | cat, dog"
LABELS = [["yes", "dog"], ["yes", "dog"], ["no", "cat"], ["no", "cat"], ["no", ""]]
GIVEN = [("yes", 0.9, "dog"), ("no", 0.6, "cat"), ("yes", 0.7, "cat"), ("no", 0.9, "cat"), ("no", 0.8, "cat")]


@pytest.fixture
def labels(tmp_path):
    lines = [f"{n}.jpg;{dog};{pet};seen" for n, (dog, pet) in enumerate(LABELS)]
    (tmp_path / "labels.csv").write_text("\n".join(["Our labels", "", f"Image;{DOG};{PET};Notes", *lines]))
    return tmp_path / "labels.csv"


@pytest.fixture
def results(tmp_path):
    rows = [
        {"image": f"{n}.jpg", DOG: dog, f"{DOG} confidence": sure, "Which pet is it?": pet, "error": None}
        for n, (dog, sure, pet) in enumerate(GIVEN)
    ]
    return write_rows(tmp_path / "wide.jsonl", rows)


def test_the_figures_of_each_question(cli, labels, results):
    dog, pet = cli("eval", labels, "--predictions", results, "--json").json["by_question"]
    names = "question", "rows", "accuracy", "majority", "precision", "recall", "f1", "average_precision"
    assert [dog[name] for name in names] == [DOG, 5, 60, 60, 50, 50, 50, pytest.approx(100 * (1 + 2 / 3) / 2, abs=0.01)]
    assert all(dog["intervals"][name][0] < dog[name] < dog["intervals"][name][1] for name in names[2:])
    assert (pet["rows"], pet["accuracy"], pet["majority"]) == (4, 75, 50)
    assert pet["macro_f1"] == pytest.approx(100 * (2 / 3 + 4 / 5) / 2, abs=0.01)
    assert pet["confusions"] == [{"label": "dog", "answer": "cat", "rows": 1}]


def test_the_table_leads_with_questions_that_repeat(cli, labels, results):
    header, first = cli("eval", labels, "--predictions", results).out.splitlines()[:2]
    assert header.split()[2:7] == ["rows", "accuracy", "majority", "yes", "precision"]
    assert first.startswith(DOG)


def test_always_no_has_no_precision_and_an_f1_of_0(cli, labels, tmp_path):
    never = write_rows(tmp_path / "no.jsonl", [{"image": f"{n}.jpg", DOG: "no"} for n in range(5)])
    dog = cli("eval", labels, "--predictions", never, "--json").json["by_question"][0]
    assert [dog[name] for name in ("accuracy", "precision", "recall", "f1", "average_precision")] == [
        60,
        None,
        0,
        0,
        None,
    ]


def test_a_wide_workbook_reads_as_its_csv(labels, tmp_path):
    book = openpyxl.Workbook()
    for row in [["image", DOG, PET], *([f"{n}.jpg", *row] for n, row in enumerate(LABELS))]:
        book.active.append(row)
    book.save(tmp_path / "labels.xlsx")
    assert read_labelled(tmp_path / "labels.xlsx") == read_labelled(labels)
    assert read_labelled(labels)[1][0].choices == "cat, dog"


def test_ties_share_a_precision_and_few_rows_keep_an_interval_wide():
    assert average_precision([1, 1, 1, 1], [True, False, False, False]) == 0.25
    assert wilson(3, 3) == pytest.approx((0.4385, 1), abs=1e-3)


def test_true_and_false_are_yes_and_no_in_predictions_too(cli, labels, tmp_path):
    (tmp_path / "p.csv").write_text(
        f"image,{DOG}\n" + "".join(f"{n}.jpg,{n < 2}\n".upper().replace("JPG", "jpg") for n in range(5))
    )
    run = cli("eval", labels, "--predictions", tmp_path / "p.csv", "--json")
    assert (run.json["by_question"][0]["f1"], "'notes'" in run.err) == (100, True)


def test_a_table_with_a_column_answer_is_not_wide(tmp_path):
    (tmp_path / "t.csv").write_text("image,answer,Was this checked?\na.jpg,dog,yes\n")
    assert [label.answers for label in read_labels(tmp_path / "t.csv")] == [("dog",)]
