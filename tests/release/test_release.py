"""The two promises: programs written against release 4a901b2 keep working, and what it stored opens whole."""

import csv
import json
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
import release_cases as cases
from conftest import read_rows
from release_cases import STORED

from clipvqa import Entailer, Pipeline, tune


def recorded(name):
    return json.loads((STORED / f"{name}.json").read_text())


def assert_same_answers(found, name):
    """The same candidates in the same order, but for ties."""
    for number, (now, then) in enumerate(zip(found, recorded("answers")[name], strict=True)):
        assert list(now.values()) == pytest.approx(list(then.values()), abs=0.002), (number, now, then)
        for answer, confidence in now.items():
            assert confidence == pytest.approx(then.get(answer, min(then.values())), abs=0.002), (number, now, then)


@pytest.fixture
def photos(tmp_path):
    shutil.copytree(STORED / "tables", tmp_path, dirs_exist_ok=True)
    return cases.pictures(tmp_path)


def test_every_name_parameter_command_and_flag_is_still_there():
    now = cases.interface()
    for name, parts in recorded("interface").items():
        assert set(parts) <= set(now[name]), name
        in_order = [part for part in parts if not part.startswith("-") and "KEYWORD_ONLY" not in part]
        in_order = [part for part in in_order if "VAR_KEYWORD" not in part]
        assert [part for part in now[name] if not part.startswith("-")][: len(in_order)] == in_order, name


def test_every_field_of_every_output_is_still_there(cli, photos, tmp_path):
    def run(*arguments):
        done = cli(*arguments)
        assert done.status == 0, done.err
        return done.out

    now = cases.output_fields(tmp_path, run)
    assert {name: set(paths) - set(now[name]) for name, paths in recorded("fields").items()} == {
        name: set() for name in now
    }


@pytest.mark.parametrize("recipe", cases.RECIPES)
def test_each_recipe_gives_the_releases_answers(shared, recipe):
    assert_same_answers(cases.real_replies(recipe, shared), recipe)


@pytest.mark.parametrize("name", [None, *cases.ADAPTERS])
def test_each_stored_adapter_gives_the_releases_answers(photos, name):
    assert_same_answers(cases.adapter_replies(name, photos), name or "tiny")
    assert not name or recorded("answers")[name] != recorded("answers")["tiny"]


def test_a_stored_adapter_brings_its_model_and_its_scoring(shared, caplog):
    assert_same_answers(cases.default_model_replies(shared), "default")
    assert "another" not in caplog.text


def test_with_its_model_named_it_keeps_its_scoring_for_its_own_questions(shared):
    found, stored = cases.default_model_replies(shared, model=cases.SIGLIP), recorded("answers")["default"]
    assert [found[n] for n in (9, 14)] == [pytest.approx(stored[n], abs=0.002) for n in (9, 14)]
    assert found[10] != pytest.approx(stored[10], abs=0.002)  # "Is there no person?" gets today's


def test_a_stored_profile_and_entailment_head_bring_their_models(photos):
    assert Pipeline(profile=STORED / "profile.json").recipe.embedder.name == cases.SIGLIP
    with chdir(STORED.parents[1]):  # from where the head names its model
        found = Entailer(Path("release/4a901b2/entailment.head"), Pipeline(precision="fp32")).predict(
            photos[0], "a red dot"
        )
    assert {found.label: found.confidence} == pytest.approx(recorded("answers")["entailment"][0], abs=0.002)


def test_a_stored_entailment_head_gives_the_releases_labels(photos):
    assert_same_answers(cases.entailments(photos), "entailment")


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "tsv", "xlsx", "parquet"])
def test_stored_results_open_whole(cli, photos, tmp_path, suffix):
    results, stored = tmp_path / f"results.{suffix}", read_rows(tmp_path / "results.jsonl")
    report = cli("eval", tmp_path / "results.jsonl", "--predictions", results, "--json").json
    assert (report["overall"]["accuracy"], report["overall"]["questions"]) == (100, len(stored))
    assert cli("pick", results, "-o", tmp_path / "out.jsonl", "--model", STORED / "model").status == 0
    assert {
        (r["image"], r["question"], r["suggestion"], r["confidence"]) for r in read_rows(tmp_path / "out.jsonl")
    } == {(r["image"], r["question"], r["answer"], r["confidence"]) for r in stored}


def test_stored_templates_and_picked_labels_open_whole(photos, tmp_path):
    rows = list(csv.DictReader((tmp_path / "templates.csv").read_text().splitlines()))
    found = cases.tiny(templates=tmp_path / "templates.csv").templates(row["question"] for row in rows)
    assert [(s.template, s.negated or "", s.source) for s in found] == [
        (row["template"], row["negated"], "user") for row in rows
    ]
    picked = list(csv.DictReader((tmp_path / "picked.csv").read_text().splitlines()))
    with (tmp_path / "picked.csv").open("w", newline="") as file:
        (table := csv.DictWriter(file, list(picked[0]))).writeheader()
        table.writerows(row | {"answer": row["suggestion"]} for row in picked)
    result = tune(tmp_path / "picked.csv", tmp_path / "a", pipeline=cases.tiny(), method="head", force=True)
    assert (sorted(result.support), result.failed) == ([1, 2, 3], {})


def test_the_default_models_are_no_less_accurate(cli, shared, tmp_path):
    """Two of the sixty rows may change sides, as they can between precisions."""
    (tmp_path / "vqa.jsonl").write_text("\n".join(cases.sample_of_vqa(shared)))
    report = cli("eval", tmp_path / "vqa.jsonl", "--images", shared / "data" / "vqa", "--json").json
    assert report["overall"]["accuracy"] >= recorded("accuracy")["vqa"] - 100 * 2 / 60
