import json
from dataclasses import replace

import numpy as np
import pytest
from conftest import SMALL_T5, write_rows

from clipvqa import Pipeline
from clipvqa.base.arrays import softmax
from clipvqa.evaluation.reliability import reliability
from clipvqa.photos.images import open_picture
from clipvqa.scoring.confidence import Calibration
from clipvqa.scoring.profile import UNFITTED


def test_a_question_about_something_absent_gets_a_low_confidence(photos):
    pipeline = Pipeline(min_confidence=0.3)
    there, absent = (pipeline.answer(photos / name, "What color is the bus?") for name in ("bus.png", "cat.jpg"))
    assert (there.answer, absent.answer) == ("red", "cannot tell")
    assert absent.confidence == absent.candidates[0].confidence < 0.3


def test_sharpness_multiplies_the_log_odds_of_yes_and_no_alone(photos, tmp_path):
    def log_odds(sharpness, question):
        path = tmp_path / f"{sharpness}.json"
        path.write_text(json.dumps({"version": 1, **UNFITTED, "sharpness": {"yes/no": sharpness}}))
        first, second, *_ = Pipeline(t5=SMALL_T5, profile=path).answer(photos / "cat.jpg", question).candidates
        return np.log(first.confidence / second.confidence)

    assert log_odds(0.5, "Is it asleep?") == pytest.approx(log_odds(1, "Is it asleep?") / 2, rel=0.01)
    assert log_odds(0.5, "How many cats are there?") == log_odds(1, "How many cats are there?")


def test_an_adapters_calibration_replaces_the_sharpness(pipeline, photos):
    question = pipeline.recipe.compile("Is it asleep?")
    images = pipeline.recipe.embedder.photos.of([open_picture(photos / "cat.jpg")]).vectors
    probs = np.exp(question.logits(images))
    assert question.sharpness != 1
    assert question.score(images).confidences == pytest.approx(softmax(question.sharpness * np.log(probs)), abs=1e-5)
    assert replace(question, calibration=Calibration()).score(images).confidences == pytest.approx(probs, abs=1e-5)


def test_calibration_keeps_the_order_of_the_candidates():
    probs = np.array([[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]])
    found = Calibration(shift=np.log(6)).apply(probs, np.array([1, 1 / 3]))
    assert found == pytest.approx(np.array([[0.9, 0.075, 0.025], [0.05, 0.15, 0.3]]))


def test_calibration_error_and_coverage():
    found = reliability([0.95, 0.85, 0.25, 0.21], [1, 0, 1, 0], ["other"] * 4)
    assert found.error == pytest.approx((0.05 + 0.85 + 2 * 0.27) / 4)
    by_coverage = {point.coverage: (point.accuracy, point.min_confidence) for point in found.coverage}
    assert [by_coverage[n] for n in (25, 75, 100)] == [(100, 0.95), (66.67, 0.25), (50, 0.21)]


def test_honest_confidences_have_no_error():
    rng = np.random.default_rng(0)
    sure = rng.random(20000)
    assert reliability(sure, 1.0 * (rng.random(20000) < sure), ["other"] * 20000).error < 0.015


def test_eval_counts_abstentions_and_draws_its_plot(cli, small, photos, tmp_path):
    rows = [
        {"image": str(photos / n), "question": "What color is the bus?", "answer": "red"}
        for n in ("bus.png", "cat.jpg")
    ]
    command = ["eval", write_rows(tmp_path / "items.jsonl", rows), "--json", *small]
    report = cli(*command, "--min-confidence", "0.5", "--plot", tmp_path / "plot.svg").json
    assert (report["abstained"], report["overall"]["accuracy"]) == (1, 50)
    assert report["calibration"] == cli(*command).json["calibration"]
    assert "calibration error" in (tmp_path / "plot.svg").read_text()
    assert "between 0 and 1" in cli(*command, "--min-confidence", "50").err
