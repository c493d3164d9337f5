"""The methods that change no weight."""

from dataclasses import replace

import numpy as np
import pytest
from conftest import QUESTION, base, read_rows

from clipvqa import Adaptive, Item
from clipvqa.base.arrays import log_softmax
from clipvqa.photos.folders import Listing
from clipvqa.research.tta import lame, transductive
from clipvqa.research.tta.neighbours import Neighbourhood


def folder(counts, favour):
    """Photos in a cluster for each class, and noisy scores that favour the first."""
    rng, truth = np.random.default_rng(0), np.repeat(range(len(counts)), counts)
    wholes = np.eye(16)[truth] + 0.25 * rng.normal(size=(len(truth), 16))
    logits = (
        2 * np.eye(len(counts))[truth] + rng.normal(size=(len(truth), len(counts))) + favour * np.eye(len(counts))[0]
    )
    return wholes / np.linalg.norm(wholes, axis=1, keepdims=True), log_softmax(logits), truth


def test_a_favoured_choice_is_put_back():
    wholes, log_probs, truth = folder([60] * 4, 1.5)
    fitted = Neighbourhood.of(wholes, log_probs)
    assert (fitted.beliefs.argmax(1) == truth).mean() > 0.9 > 0.75 > (log_probs.argmax(1) == truth).mean()
    assert fitted.offsets[0] - fitted.offsets[1:].mean() == pytest.approx(1.5, abs=0.3)


@pytest.mark.parametrize("counts", [[160, 14, 13, 13], [160, 40], [200, 0, 0]])
def test_a_folder_that_is_mostly_one_class_is_not_centered(counts):
    wholes, log_probs, truth = folder(counts, 0)
    fitted = Neighbourhood.of(wholes, log_probs)
    assert not fitted.offsets.any()
    assert (fitted.beliefs.argmax(1) == truth).mean() >= (log_probs.argmax(1) == truth).mean()


def test_lame_turns_a_doubtful_row_toward_its_neighbours(models, labelled):
    wholes, rows = (
        np.repeat(np.eye(2), 8, 0),
        [row.scores for row in base(models["clip"]).score([item for item, _ in labelled])],
    )
    chances = [0.9] * 7 + [0.4] + [0.1] * 8
    rows = [replace(row, log_probs=np.log([p, 1 - p])) for row, p in zip(rows, chances, strict=True)]
    assert [row.answer for row in lame.smoothed(rows, wholes)] == ["red"] * 8 + ["blue"] * 8


def test_scan_adapts_choices_as_a_table_does_and_leaves_yes_and_no(cli, pipeline, small, swatches, tmp_path):
    asked, top = ["What is this? | ruby, cherry, sea", "Is there a dog?"], swatches[0][0].parent
    for name, more in {"plain": [], "adapted": ["--adapt", "folder"]}.items():
        run = cli("scan", top, *(f"-q{text}" for text in asked), *small, *more, "-o", tmp_path / f"{name}.jsonl")
    assert (run.status, "folder adapted on 36 rows" in run.err, "'Is there a dog?'" in run.err) == (0, True, True)
    plain, adapted = (read_rows(tmp_path / f"{name}.jsonl") for name in ("plain", "adapted"))
    assert adapted[1::2] == plain[1::2]
    assert adapted[::2] != plain[::2]
    found = Adaptive("folder", pipeline).answer_many(Item(row["image"], asked[0]) for row in adapted[::2])
    assert [a.confidence for a in found] == pytest.approx([row["confidence"] for row in adapted[::2]], abs=0.02)


def test_a_large_folder_is_sampled_and_a_few_rows_are_left_alone(models, swatches, labelled, monkeypatch, caplog):
    monkeypatch.setattr(transductive, "MOST", 30)
    monkeypatch.setattr("clipvqa.store.views.BLOCK", 8)
    pipeline, items = base(models["siglip"]), [item for item, _ in labelled]
    (fitted,) = transductive.fit_to_folder(
        pipeline, Listing.of(swatches[0][0].parent), [Item("", **QUESTION)], None
    ).values()
    assert len(np.unique(fitted.wholes, axis=0)) == 30
    found = [[a.answer for a in own.answer_many(items)] for own in (Adaptive("folder", pipeline), pipeline)]
    assert (found[0], "changes nothing here" in caplog.text) == (found[1], True)
