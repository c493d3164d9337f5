"""Corrections by `--method head`, the verdict, and the commands around them, with the real default model."""

import csv
import json
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from conftest import SMALL_T5, VOCABULARY, read_rows, write_rows
from PIL import Image

from clipvqa import ClipVQAError, Item, Pipeline, tune
from clipvqa.encoders.transformers_encoder import TransformersEncoder
from clipvqa.learning.training.fit_probe import fit_probe

TEAM, COLOR = "Which team is this?", "What color is the circle?"
TEAMS = {"red": "Otters", "blue": "007"}  # neither is in the vocabulary


def adapted(path, **options):
    return Pipeline(t5=SMALL_T5, vocab=VOCABULARY, keep=8, adapter=path, **options)


@pytest.fixture(scope="module")
def teams(pipeline, swatches, tmp_path_factory):
    """Some swatches are near-copies, so eight more have their circle in a corner."""
    folder, photos = tmp_path_factory.mktemp("head"), swatches[:32]
    for n, (path, color) in enumerate(swatches[:8]):
        wider = Image.new("RGB", (128, 128), (swatch := Image.open(path)).getpixel((0, 0)))
        wider.paste(swatch, (64 * (n // 2 % 2), 64 * (n // 4)))
        wider.save(folder / path.name)
        photos.append((folder / path.name, color))
    labels = [(Item(path, TEAM), TEAMS[color]) for path, color in photos]
    return tune(labels, folder / "teams.v1", pipeline=pipeline, method="head")


def test_a_head_learns_answers_outside_the_vocabulary(teams, swatches):
    assert (teams.verdict.outcome, teams.verdict.before.accuracy) == ("better", 0)
    assert teams.verdict.after.accuracy > 90
    results = list(adapted(teams.adapter).answer_many(Item(path, TEAM) for path, _ in swatches[32:]))
    assert [result.answer for result in results] == [TEAMS[color] for _, color in swatches[32:]]
    assert all(0.6 < result.confidence < 1 for result in results)


def test_cached_photos_stay_valid_and_other_questions_answer_as_before(teams, pipeline, swatches, monkeypatch):
    path = swatches[0][0]
    before = [pipeline.answer(path, question) for question in (COLOR, "Is this a cat?", "Which animal is this?")]
    monkeypatch.setattr(TransformersEncoder, "__init__", lambda *_: pytest.fail("the model was loaded"))
    tuned = adapted(teams.adapter)
    assert [replace(tuned.answer(path, result.question), learned=None) for result in before] == before
    assert tuned.answer(path, TEAM).answer == "Otters"


@pytest.mark.parametrize("harms", [False, True])
def test_scope_all_reaches_new_questions_unless_the_head_harms(pipeline, swatches, tmp_path, monkeypatch, harms):
    def held_out(base, *_):
        scores = [row.scores for row in base.values()]
        return dict(zip(base, scores[::-1] if harms else scores, strict=True))  # reversed, red and blue change places

    monkeypatch.setattr("clipvqa.learning.training.fit_head.cross_validate", held_out)
    labels = [(path, f"{COLOR} | red, blue", color) for path, color in swatches[:12]]
    result = tune(labels, tmp_path / "a", pipeline=pipeline, method="head", scope="all")
    tuned = pipeline.with_adapter(result.adapter)
    assert any("harmed" in caution for caution in result.cautions) == harms
    asked = [Item("", COLOR), Item("", "What color is the ball?")]
    assert list(map(bool, tuned.adapters.responsible(asked))) == [True, not harms]


def test_a_probe_scores_tensors_as_it_does_arrays(teams, pipeline, swatches):
    (question,) = pipeline.with_adapter(teams.adapter).compile([Item("", TEAM)])
    images = pipeline.embed_images([path for path, _ in swatches[30:]], regions=True)
    assert question.logits(torch.tensor(images)).numpy() == pytest.approx(question.logits(images), abs=1e-3)


def test_choices_still_bind(teams, swatches):
    result = adapted(teams.adapter).answer(swatches[0][0], TEAM, choices="cat,dog")
    assert {candidate.answer for candidate in result.candidates} == {"cat", "dog"}


def test_labels_that_are_nearly_all_one_answer_cause_no_collapse(pipeline, swatches, tmp_path):
    chosen = [swatches[1], *swatches[:32:2]]  # one blue, sixteen red
    tune([(Item(path, COLOR), color) for path, color in chosen], tmp_path / "a", pipeline=pipeline, method="head")
    results = adapted(tmp_path / "a").answer_many(Item(path, COLOR) for path, _ in swatches[32:])
    assert [result.answer for result in results] == [color for _, color in swatches[32:]]


def test_a_single_correction_holds_and_says_that_it_is_too_few(cli, small, swatches, tmp_path):
    path = swatches[0][0]
    (tmp_path / "fix.csv").write_text(f"Fixes\n\nImage;Question;Answer\n{path};{COLOR};vermilion\n{path};{TEAM};\n")
    run = cli("tune", tmp_path / "fix.csv", "-o", tmp_path / "a", "--method", "head", *small)
    assert (run.status, run.out[:22]) == (0, "Too few labels to tell")
    assert (tmp_path / "a.curve.png").read_bytes().startswith(b"\x89PNG")
    assert cli("answer", path, COLOR, "--adapter", tmp_path / "a", "--json", *small).json["answer"] == "vermilion"


def test_a_question_that_gets_worse_keeps_its_base_and_the_others_learn(cli, small, pipeline, swatches, tmp_path):
    def worse(labelled, folder=None):
        probe = fit_probe(labelled, folder)
        return replace(probe, slope=-50.0) if "circle" in labelled[0].scores.question.query.question.text else probe

    colors = [{"image": str(path), "question": f"{COLOR} | red, blue", "answer": color} for path, color in swatches[:8]]
    teams = [{"image": str(path), "question": TEAM, "answer": TEAMS[color]} for path, color in swatches[:8]]
    options, asked = ["-o", tmp_path / "a", "--method", "head", *small], (swatches[20][0], f"{COLOR} | red, blue")
    with patch("clipvqa.learning.training.corrections.fit_probe", worse):
        run = cli("tune", write_rows(tmp_path / "colors.jsonl", colors), *options)
        assert (run.status, (tmp_path / "a").exists(), "--force" in run.err) == (4, False, True)
        run = cli("tune", tmp_path / "colors.jsonl", write_rows(tmp_path / "teams.jsonl", teams), *options)
        assert (run.status, "worse, so it keeps its answers" in run.out) == (0, True)
        assert adapted(tmp_path / "a").answer(*asked) == pipeline.answer(*asked)
        assert adapted(tmp_path / "a").answer(swatches[20][0], TEAM).answer == "Otters"
        (forced,) = cli("tune", tmp_path / "colors.jsonl", *options, "--force", "--json").json["questions"]
    assert (forced["outcome"], forced["learned"], adapted(tmp_path / "a").answer(*asked).answer) == (
        "worse",
        True,
        "blue",
    )


def test_several_adapters_apply_together_unless_they_clash(cli, small, teams, pipeline, swatches, tmp_path):
    path = swatches[0][0]
    tune([(Item(path, COLOR), "vermilion")], tmp_path / "color", pipeline=pipeline, method="head")
    both = adapted([teams.adapter, tmp_path / "color"])
    assert [both.answer(path, question).answer for question in (TEAM, COLOR)] == ["Otters", "vermilion"]
    tune([(Item(path, TEAM), "Owls")], tmp_path / "team", pipeline=pipeline, method="head")
    run = cli("answer", path, TEAM, "--adapter", teams.adapter, "--adapter", tmp_path / "team", *small)
    assert (run.status, "both answer 'which team is this?'" in run.err) == (2, True)

    tune([(Item(path, TEAM), "Owls")], tmp_path / "on top", pipeline=both, method="head")
    stacked = adapted([tmp_path / "on top", teams.adapter])
    assert [stacked.answer(photo, TEAM).answer for photo in (path, swatches[35][0])] == ["Owls", "007"]
    with pytest.raises(ClipVQAError, match=r"corrects the answers of teams\.v1"):
        adapted(tmp_path / "on top")
    with pytest.raises(ClipVQAError, match="can't replace the one beneath"):
        tune([(Item(path, TEAM), "Owls")], tmp_path / "color", pipeline=both, method="head")


def test_an_edited_adapter_is_refused_and_can_be_replaced(pipeline, swatches, tmp_path):
    labels = [(Item(swatches[0][0], COLOR), "vermilion")]
    file = Path(tune(labels, tmp_path / "a", pipeline=pipeline, method="head").adapter, "adapter.json")
    file.write_text(file.read_text().replace("vermilion", "vermilioo"))
    with pytest.raises(ClipVQAError, match="not as it was written"):
        adapted(tmp_path / "a")
    file.write_text("{")
    assert tune(labels, tmp_path / "a", pipeline=pipeline, method="head").adapter


def test_a_faulty_row_is_left_out_and_reported(cli, small, swatches, tmp_path):
    rows = [{"id": f"r{n}", "image": str(p), "question": COLOR, "answer": c} for n, (p, c) in enumerate(swatches[:3])]
    rows[1]["image"] = "gone.jpg"
    run = cli("tune", write_rows(tmp_path / "l.jsonl", rows), "-o", tmp_path / "a", "--method", "head", *small)
    assert run.status == 3
    assert "row 2" in run.err
    assert json.loads((tmp_path / "a" / "adapter.json").read_text())["support"] == ["r0", "r2"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--method", "lora"], "auto, head, binor, bitfit, full"),
        (["--method", "head", "--epochs", "3"], "no effect"),
        (["--learning-rate", "nan"], "positive number"),
        (["-o", "."], "not an adapter"),
    ],
)
def test_unusable_options(cli, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    run = cli("tune", write_rows(tmp_path / "l.jsonl", [{"image": "a", "question": "Who?"}]), "-o", "a", *options)
    assert run.status == 2
    assert cause in run.err


def test_from_results_to_picks_to_an_adapter(cli, small, swatches, tmp_path, monkeypatch):
    rows = [{"image": str(path), "question": question} for path, _ in swatches[:12] for question in (COLOR, TEAM)]
    results, picks = tmp_path / "results.jsonl", tmp_path / "labels" / "picks.csv"
    cli("batch", write_rows(tmp_path / "items.jsonl", rows), "-o", results, *small)
    assert cli("pick", results, "-n", "6", "-o", picks).status == 0
    picked = list(csv.DictReader(picks.read_text("utf-8-sig").splitlines()))
    assert float(picked[0]["confidence"]) == min(row["confidence"] for row in read_rows(results))
    assert len({(row["image"], row["question"]) for row in picked}) == 6
    assert {dict(swatches)[Path(row["image"])] for row in picked} == {"red", "blue"}
    assert {row["answer"] for row in picked} == {""}
    assert "is empty. Fill it in" in cli("tune", picks, "-o", tmp_path / "a", "--method", "head", *small).err

    picks.write_text(picks.read_text().replace(",\n", ",green\n"))
    with monkeypatch.context() as patch:
        patch.setenv("HOME", str(tmp_path))
        assert "may hold your work" in cli("pick", results, "--output=~/labels/picks.csv").err
    assert cli("tune", picks, "-o", tmp_path / "a", "--method", "head", *small).status == 0
    cli("pick", results, "--labelled", picks, "-o", tmp_path / "rest.jsonl")
    assert len(read_rows(tmp_path / "rest.jsonl")) == 24 - 6


def test_copies_of_a_photo_are_held_out_together(pipeline, swatches, tmp_path):
    labels = []
    for n, (path, _) in enumerate(swatches[:12]):
        Image.open(path).save(tmp_path / f"{n}.bmp")
        labels += [(Item(copy, TEAM), f"team {n}") for copy in (path, tmp_path / f"{n}.bmp")]
    assert tune(labels, tmp_path / "a", pipeline=pipeline, method="head").verdict.after.accuracy == 0
    recalled = adapted(tmp_path / "a", min_confidence=0.9).answer(swatches[3][0], TEAM)
    assert recalled.answer == "team 3"


def test_a_family_that_the_adapter_changes_is_judged(pipeline, swatches, tmp_path):
    things = "cat dog bus cow pig hen owl fox bee ant car van hat cup pen".split()
    labels = [
        (Item(path, f"Which team has a {t}?"), TEAMS[color]) for t, (path, color) in zip(things, swatches, strict=False)
    ]
    assert tune(labels, tmp_path / "a", pipeline=pipeline, method="head").verdict.gain.accuracy > 0


def test_lopsided_labels_of_many_wordings_change_no_other_question(pipeline, swatches, photos, tmp_path, caplog):
    labels = [(Item(path, f"Is there a {n}?"), "yes" if n else "no") for n, (path, _) in enumerate(swatches[:16])]
    tune(labels, tmp_path / "a", pipeline=pipeline, method="head", force=True)
    assert "Nearly every label of the 'yes/no' questions is 'yes'" in caplog.text
    asked = photos / "coffee.jpg", "Is there a cat?"
    assert adapted(tmp_path / "a").answer(*asked) == pipeline.answer(*asked)


def test_the_models_own_answers_as_labels_get_a_notice(pipeline, swatches, tmp_path, caplog):
    labels = [(Item(path, COLOR), pipeline.answer(path, COLOR).answer) for path, _ in swatches[:32]]
    tune(labels, tmp_path / "a", pipeline=pipeline, method="head", seed=np.int64(1), shots=np.int64(32))
    assert "a file of results" in caplog.text
    assert json.loads((tmp_path / "a" / "adapter.json").read_text())["settings"]["shots"] == 32


def test_eval_says_how_many_rows_an_adapter_learned_from(cli, small, teams, swatches, tmp_path):
    rows = [{"image": str(path), "question": TEAM, "answer": TEAMS[color]} for path, color in swatches[30:]]
    run = cli("eval", write_rows(tmp_path / "l.jsonl", rows), "--adapter", teams.adapter, *small)
    assert "the photos of 2 rows" in run.err


def test_labels_from_a_data_frame_and_ones_that_the_question_rules_out(pipeline, swatches, tmp_path):
    asked = [
        (COLOR, float("nan")),
        ("Is it red or blue?", "green"),
        ("Is this a cat?", "yse"),
        ("Is this a cat?", True),
    ]
    labels = [(Item(swatches[n][0], question, id=np.int64(n)), label) for n, (question, label) in enumerate(asked)]
    result = tune(labels, tmp_path / "a", pipeline=pipeline, method="head")
    assert (result.support, list(result.failed)) == ([3], [2, 3])


def test_a_folder_with_the_users_own_adapter_json_is_kept(pipeline, swatches, tmp_path):
    (tmp_path / "adapter.json").write_text('{"mine": 1}')
    with pytest.raises(ClipVQAError, match="not an adapter"):
        tune([(Item(swatches[0][0], COLOR), "red")], tmp_path, pipeline=pipeline, method="head")


def test_other_options_than_an_adapter_was_tuned_with_get_a_notice(cli, small, teams, swatches):
    command = ["answer", swatches[0][0], TEAM, "--adapter", teams.adapter, *small]
    assert not cli(*command).err
    assert "another --keep" in cli(*command, "--keep", "7").err
    assert "another --precision" in cli(*command, "--precision", "int8").err
