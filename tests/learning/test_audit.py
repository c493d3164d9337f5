"""Audits, on a made-up folder whose truth is known."""

import numpy as np
import pytest
from conftest import read_rows, write_rows

from clipvqa.evaluation.estimates import Estimate, count_text, estimate
from clipvqa.learning.labels.audit import stratified

DOG, PHOTOS = "Is there a dog?", 3000
RANDOM = np.random.default_rng(0)
CHANCES = 1 / (1 + np.exp(-RANDOM.normal(-5.5, 2.8, PHOTOS)))
TRUTHS, ANSWERS = (np.where(own, "yes", "no").tolist() for own in (RANDOM.random(PHOTOS) < CHANCES, CHANCES > 0.5))
CONFIDENCES = np.maximum(CHANCES, 1 - CHANCES)


@pytest.fixture
def audit(cli, tmp_path):
    """The results, and an audit of them with its labels."""
    rows = [{"image": f"{n}.jpg", DOG: ANSWERS[n], f"{DOG} confidence": CONFIDENCES[n]} for n in range(PHOTOS)]
    results = write_rows(tmp_path / "all.jsonl", rows)
    assert cli("pick", results, "--audit", "-n", 100, "-o", tmp_path / "audit.jsonl").status == 0
    return results, [row | {"answer": TRUTHS[int(row["image"][:-4])]} for row in read_rows(tmp_path / "audit.jsonl")]


def judged(cli, results, rows, *flags):
    return cli("eval", write_rows(results.with_name("labels.jsonl"), rows), "--predictions", results, *flags)


def test_the_count_is_horvitz_thompsons_and_the_text_gives_the_folders_figures_alone(cli, audit):
    results, rows = audit
    assert (len(rows), sum(1 / row["chance"] for row in rows)) == (100, pytest.approx(PHOTOS))
    (found,) = judged(cli, results, rows, "--json").json["audit"]
    (yes,) = found["answers"]
    assert yes["count"]["value"] == round(sum(1 / row["chance"] for row in rows if row["answer"] == "yes"))
    assert yes["count"]["low"] <= TRUTHS.count("yes") <= yes["count"]["high"]
    text = judged(cli, results, rows).out
    assert ("100 labels for 3,000 photos" in text, "yes: about" in text, "accuracy" in text) == (True, True, False)


def test_a_sample_that_lacks_a_stratum_bounds_nothing(cli, audit):
    results, rows = audit
    lost = rows[0]["stratum"]
    unlabelled = [row | {"answer": ""} if row["stratum"] == lost else row for row in rows]
    for left in (unlabelled, [row for row in rows if row["stratum"] != lost]):
        assert "can't bound any figure" in judged(cli, results, left).out
    assert "has a photo twice" in judged(cli, results, [*rows, rows[0]]).err
    assert "recall can't be bounded" in judged(cli, results, [row | {"answer": "no"} for row in rows]).out


def test_labels_so_far_come_filled_in_and_too_few_rows_get_a_notice(cli, audit, tmp_path):
    results, rows = audit
    labelled = write_rows(tmp_path / "some.jsonl", rows[:5])
    cli("pick", results, "--audit", "-n", 100, "--labelled", labelled, "-o", tmp_path / "again.jsonl")
    assert read_rows(tmp_path / "again.jsonl") == rows[:5] + [row | {"answer": ""} for row in rows[5:]]
    assert "give it 100" in cli("pick", results, "--audit", "-n", 6, "-o", tmp_path / "few.csv").err


def test_intervals_hold_the_truth():
    random, held = np.random.default_rng(1), 0
    for _ in range(60):
        strata = {}
        for draw in stratified(ANSWERS, CONFIDENCES, 100, random):
            strata.setdefault(draw.stratum, (draw.size, []))[1].append((TRUTHS[draw.place], ANSWERS[draw.place]))
        count = estimate(list(strata.values()), "yes").count
        held += count.low <= TRUTHS.count("yes") <= count.high
    assert held >= 54


@pytest.mark.parametrize("seed", range(20))
def test_every_row_has_a_chance_and_the_sample_has_its_size(seed):
    random = np.random.default_rng(seed)
    size, count = random.integers(1, 300), random.integers(1, 120)
    answers = list(map(str, random.zipf(1.5, size)))
    draws = stratified(answers, random.random(size).round(1), count, random)
    assert len({draw.place for draw in draws}) == len(draws) == min(size, count)
    assert sum(1 / draw.chance for draw in draws) == pytest.approx(size)


def test_a_whole_folder_of_labels_is_exact_and_a_count_has_few_digits():
    found = estimate([(4, [("cat", "cat"), ("cat", "dog"), ("dog", "cat"), ("cat", "cat")])], "cat")
    assert (count_text(found.count), found.precision, found.recall.low) == (
        "3 photos",
        Estimate(66.7, 66.7, 66.7),
        66.7,
    )
    assert count_text(Estimate(3118, 2712, 3790)) == "about 3,100 photos (2,700 to 3,800)"


def test_an_audit_judges_neither_its_own_corrections_nor_a_larger_folder(cli, audit, tmp_path):
    results, rows = audit
    labels = write_rows(tmp_path / "labels.jsonl", rows)
    cli("export", results, "--labels", labels, "-o", tmp_path / "final.csv")
    (found,) = cli("eval", labels, "--predictions", tmp_path / "final.csv", "--json").json["audit"]
    assert (found["answers"][0]["precision"]["value"], "own labels" in found["cautions"][0]) == (None, True)
    write_rows(results, [*read_rows(results), {"image": "new.jpg", DOG: "no", f"{DOG} confidence": 0.9}])
    assert "The results have 3,001" in judged(cli, results, rows).out
    cli("export", results, "--labels", labels, "--thumbnails", 0, "-o", tmp_path / "report.html")
    assert "The results have 3,001" in (tmp_path / "report.html").read_text()
    only_yeses = [row | {"answer": row["answer"].replace("no", "")} for row in rows]
    assert "Add --blank no" in judged(cli, results, only_yeses).err
