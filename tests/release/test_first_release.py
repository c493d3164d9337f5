"""What release 4a901b2 stored opens whole, and gives that release's answers."""

import csv
import json
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
import release_cases as cases
from conftest import read_rows
from release_cases import FIRST, SETTINGS, WORDS, assert_same_answers

from clipvqa import Entailer, Pipeline, tune

SIGLIP = "google/siglip-base-patch16-224"
QUESTIONS = [
    "Is there a giraffe?",
    "Is there no person?",
    "Is the sky blue?",
    "How many animals are there?",
    "Is it day or night?",
    "What animal is this?",
    "What color is the wall?",
    "What place is this? | zoo, kitchen, street",
    "How many people are there? | 0, 1, 2",
]
RECIPES = {
    "fused": SETTINGS | {"profile": FIRST / "profile.json"},
    "tapc": SETTINGS | {"t5": "google-t5/t5-small", "keep": 6},
    "qip": {"vocab": WORDS[4:16], "precision": "fp32"},
}
ANSWERS = json.loads((FIRST / "answers.json").read_text())


def tiny(**options):
    """The stored model is a SigLIP of a few kilobytes, with random weights."""
    return Pipeline(model=str(FIRST / "model"), **RECIPES["fused"] | options)


def real_replies(pipeline, shared, count):
    return cases.replies(pipeline, sorted((shared / "data" / "vqa" / "images").glob("*.jpg"))[:count], QUESTIONS)


@pytest.fixture
def photos(tmp_path):
    shutil.copytree(FIRST / "tables", tmp_path, dirs_exist_ok=True)
    return cases.pictures(tmp_path / "photos")


@pytest.mark.parametrize("recipe", RECIPES)
def test_each_recipe_gives_the_releases_answers(shared, recipe):
    assert_same_answers(real_replies(Pipeline(recipe, model=SIGLIP, **RECIPES[recipe]), shared, 5), ANSWERS[recipe])


@pytest.mark.parametrize("name", [None, "head", "binor", "bitfit", "full", "udam", "tds", "read"])
def test_each_stored_adapter_gives_the_releases_answers(photos, name):
    """The first of these photos was among the labelled ones."""
    found = cases.replies(tiny(adapter=name and FIRST / "adapters" / name), photos[7:11], QUESTIONS)
    assert_same_answers(found, ANSWERS[name or "tiny"])
    assert not name or ANSWERS[name] != ANSWERS["tiny"]


@pytest.mark.parametrize("named", [{}, {"model": SIGLIP}], ids=["its model unnamed", "its model named"])
def test_a_stored_adapter_keeps_its_scoring_for_its_own_questions_and_the_others_get_todays(shared, caplog, named):
    """This head was tuned on the release's default model and profile."""
    found = real_replies(Pipeline(adapter=FIRST / "adapters" / "default", **SETTINGS, **named), shared, 3)
    assert "another" not in caplog.text
    today = real_replies(Pipeline(model=SIGLIP, **SETTINGS), shared, 3)
    is_own = [question in ("Is there a giraffe?", "What animal is this?") for question in QUESTIONS] * 3
    rows = zip(is_own, ANSWERS["default"], today, strict=True)
    assert_same_answers(found, [then if own else now for own, then, now in rows])
    assert today[10] != pytest.approx(ANSWERS["default"][10], abs=0.002)  # "Is there no person?"


def test_a_stored_profile_and_entailment_head_bring_their_models(photos):
    assert Pipeline(profile=FIRST / "profile.json").recipe.embedder.name == SIGLIP
    with chdir(FIRST.parents[1]):  # from where the head names its model
        found = Entailer(Path("release/4a901b2/entailment.head"), Pipeline(precision="fp32")).predict(
            photos[0], "a red dot"
        )
    assert {found.label: found.confidence} == pytest.approx(ANSWERS["entailment"][0], abs=0.002)


def test_a_stored_entailment_head_gives_the_releases_labels(photos):
    assert_same_answers(cases.entailments(FIRST / "entailment.head", tiny(), photos), ANSWERS["entailment"])


@pytest.mark.parametrize("suffix", cases.FORMATS)
def test_stored_results_open_whole(cli, photos, tmp_path, suffix):
    results, stored = tmp_path / f"results.{suffix}", read_rows(tmp_path / "results.jsonl")
    report = cli("eval", tmp_path / "results.jsonl", "--predictions", results, "--json").json
    assert (report["overall"]["accuracy"], report["overall"]["questions"]) == (100, len(stored))
    assert cli("pick", results, "-o", tmp_path / "out.jsonl", "--model", FIRST / "model").status == 0
    assert {
        (r["image"], r["question"], r["suggestion"], r["confidence"]) for r in read_rows(tmp_path / "out.jsonl")
    } == {(r["image"], r["question"], r["answer"], r["confidence"]) for r in stored}


def test_stored_templates_and_picked_labels_open_whole(photos, tmp_path):
    rows = list(csv.DictReader((tmp_path / "templates.csv").read_text().splitlines()))
    found = tiny(templates=tmp_path / "templates.csv").templates(row["question"] for row in rows)
    assert [(s.template, s.negated or "", s.source) for s in found] == [
        (row["template"], row["negated"], "user") for row in rows
    ]
    picked = list(csv.DictReader((tmp_path / "picked.csv").read_text().splitlines()))
    with (tmp_path / "picked.csv").open("w", newline="") as file:
        (table := csv.DictWriter(file, list(picked[0]))).writeheader()
        table.writerows(row | {"answer": row["suggestion"]} for row in picked)
    result = tune(tmp_path / "picked.csv", tmp_path / "a", pipeline=tiny(), method="head", force=True)
    assert (sorted(result.support), result.failed) == ([1, 2, 3], {})
