import json

import pytest
from conftest import read_rows, write_rows

from clipvqa import Answer, Item
from clipvqa.evaluation.metrics import evaluate, loss_by_stage
from clipvqa.evaluation.report import figures_table
from clipvqa.results import Trace
from clipvqa.tables.items import Label
from clipvqa.tables.vqa_metric import accuracy, vqa_accuracy


def test_every_case_of_the_official_scorer_agrees(shared):
    cases = read_rows(shared / "data" / "vqa" / "scorer_cases.jsonl")
    assert len(cases) == 500
    for case in cases:
        assert vqa_accuracy(case["prediction"], case["answers"]) == pytest.approx(case["accuracy"] / 100), case


@pytest.mark.parametrize(("votes", "expected"), [(0, 0), (1, 0.3), (2, 0.6), (3, 0.9), (4, 1)])
def test_accuracy_by_votes(votes, expected):
    assert accuracy("two", ["2"] * votes + ["3"] * (9 - votes) + ["4"]) == pytest.approx(expected)


def test_a_single_label_is_matched_exactly():
    assert [accuracy(guess, ["The Dog"]) for guess in ("dog", "dogs")] == [1, 0]


def test_the_mix_weighs_the_answer_types():
    truths = ["yes", "no", "2", "red", "red", "red", "red", None]
    guesses = ["yes", "yes", "2", "red", "blue", "blue", None, "red"]
    items = [Item(f"{n}.jpg", "What is it?") for n in range(len(truths))]
    report = evaluate(items, [Label((truth,) if truth else ()) for truth in truths], guesses)
    assert {name: figure.accuracy for name, figure in report.answer_types.items()} == {
        "yes/no": 50,
        "number": 100,
        "other": 25,
    }
    assert report.mix.accuracy == pytest.approx(0.376 * 50 + 0.131 * 100 + 0.493 * 25, abs=0.01)
    assert (report.metric, report.unanswered, report.unlabelled) == ("exact match", 1, 1)


@pytest.mark.parametrize(("images", "interval"), [("aaaa", "-"), ("aabb", "-"), ("abab", "0.0 to 100.0")])
def test_draws_that_all_agree_give_no_interval(images, interval):
    report = evaluate([Item(f"{name}.jpg", "Is it?") for name in images], [Label(("yes",))] * 4, ["yes", "no"] * 2)
    row = figures_table("", [("all", report.overall)]).splitlines()[1]
    assert " ".join(row.split()) == f"all 50.0 {interval} 4"


def test_intervals_resample_images_not_questions():
    def width(per_image):
        items = [Item(f"{n // per_image}.jpg", "Is it?") for n in range(400)]
        figure = evaluate(items, [Label(("yes",))] * 400, ["yes"] * 200 + ["no"] * 200).overall
        return figure.high - figure.low

    assert width(1) == pytest.approx(2 * 1.96 * 50 / 20, rel=0.12)
    assert width(4) == pytest.approx(2 * 1.96 * 50 / 10, rel=0.12)


@pytest.mark.parametrize(
    ("truth", "stage"), [("z", "vocabulary"), ("e", "filter"), ("d", "shortlist"), ("c", "scoring"), ("b", None)]
)
def test_the_stage_that_lost_the_answer(truth, stage):
    answer = Answer("x", "?", "b", trace=Trace(tuple("bcde"), tuple("bcd"), tuple("bc")))
    assert {name: lost for name, lost in loss_by_stage(answer, Label((truth,))).items() if lost} == (
        {stage: 1} if stage else {}
    )


@pytest.mark.parametrize(("given", "lost"), [("not there", {}), ("b", {"scoring": 1})])
def test_not_there_is_lost_only_at_scoring(given, lost):
    answer = Answer("x", "?", given, reading="not there without a bus", trace=Trace(*[tuple("bc")] * 3))
    assert {name: own for name, own in loss_by_stage(answer, Label(("not there",))).items() if own} == lost


def test_official_files_score_like_the_table(cli, shared, tmp_path):
    vqa = shared / "data" / "vqa"
    guesses = [{"question_id": row["id"], "answer": row["answers"][0]} for row in read_rows(vqa / "val.jsonl")]
    (tmp_path / "p.json").write_text(json.dumps(guesses[::-1]))
    options = ["--predictions", tmp_path / "p.json", "--json"]
    official = [vqa / "val_questions.json", "--annotations", vqa / "val_annotations.json"]
    report = cli("eval", *official, *options, "--vqa-results", tmp_path / "r.json").json
    assert report == cli("eval", vqa / "val.jsonl", *options).json
    assert report["overall"]["questions"] == 1304
    assert json.loads((tmp_path / "r.json").read_text()) == guesses


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,guess,error\n1,red,\n2,,failed", "column named answer"),
        ("id,question,answer\n1,Who?,red", "another question"),
        ("id,answer\n1,red\n,blue", "Fill in the ids"),
        ("id,answer\n1,red\n1,blue", "two different answers"),
        ("id,answer\n9,red", "No row"),
    ],
)
def test_predictions_that_would_give_a_false_score_are_refused(cli, tmp_path, text, cause):
    (tmp_path / "items.csv").write_text("id,image,question,answer\n1,a.jpg,What?,red\n2,b.jpg,What?,blue")
    (tmp_path / "p.csv").write_text(text)
    run = cli("eval", tmp_path / "items.csv", "--predictions", tmp_path / "p.csv")
    assert run.status == 2
    assert cause in run.err


def test_eval_answers_and_its_output_scores_the_same(cli, small, photos, tmp_path):
    rows = [
        {"image": str(photos / "bus.png"), "question": "What color is the bus?", "answer": "red"},
        {"image": str(photos / "blue_bus.png"), "question": "What color is the bus?", "answer": "ultramarine"},
    ]
    items = write_rows(tmp_path / "items.jsonl", rows)
    report = cli("eval", items, "--json", "-o", tmp_path / "out.csv", *small).json
    assert report["overall"]["accuracy"] == report["lost"]["vocabulary"] == 50
    assert cli("eval", items, "--json", "--predictions", tmp_path / "out.csv").json == report | {"lost": None}


def test_a_spreadsheets_true_is_a_yes_only_for_a_yes_no_question(cli, tmp_path):
    rows = ["Is it red?,TRUE", "Is it wet?,1", "Is it big?,Yes.", "How many?,1"]
    (tmp_path / "items.csv").write_text("image,question,answer\n" + "".join(f"a.jpg,{row}\n" for row in rows))
    (tmp_path / "p.csv").write_text("image,question,answer\n" + "".join(f"a.jpg,{r.split(',')[0]},yes\n" for r in rows))
    types = cli("eval", tmp_path / "items.csv", "--predictions", tmp_path / "p.csv", "--json").json["answer_types"]
    assert (types["yes/no"]["accuracy"], types["yes/no"]["questions"], types["number"]["accuracy"]) == (100, 3, 0)


@pytest.mark.parametrize(
    ("given", "label", "points"), [("B+", "B-", 0), ("b+", "B+", 1), ("5", "-5", 0), ("t shirt", "T-shirt", 1)]
)
def test_exact_match_keeps_signs(given, label, points):
    assert accuracy(given, [label]) == points
