"""Near-copies are one scene, in every split and verdict."""

from types import SimpleNamespace

import numpy as np
import pytest
from conftest import QUESTION, base
from PIL import Image

from clipvqa import Item, tune
from clipvqa.learning.labels import scenes
from clipvqa.learning.labels.examples import Example
from clipvqa.learning.labels.question_verdicts import groups_of, judge_group
from clipvqa.learning.labels.verdict import judge
from clipvqa.learning.training.corrections import _gaining_families
from clipvqa.prompting.question import read_question
from clipvqa.research.entailment.pairs import Pair
from clipvqa.research.entailment.vectors import embed, premise_names
from clipvqa.tables.items import Label

SCENES, FRAMES = 10, 3


@pytest.fixture(scope="module")
def bursts(tmp_path_factory):
    """Each scene's frames in turn, shifted by 2 pixels and with noise."""
    folder, rng = tmp_path_factory.mktemp("bursts"), np.random.default_rng(0)
    for scene in range(SCENES):
        view = np.asarray(Image.fromarray(rng.integers(256, size=(4, 4, 3), dtype=np.uint8)).resize((100, 96)))
        for n in range(FRAMES):
            frame = view[:, 2 * n : 2 * n + 96] + rng.normal(0, 6, (96, 96, 3))
            Image.fromarray(frame.clip(0, 255).astype(np.uint8)).save(folder / f"{scene} {n}.png")
    return sorted(folder.iterdir())


def by_scene(bursts):
    return [(Item(path, **QUESTION), ("red", "blue")[n // FRAMES % 2]) for n, path in enumerate(bursts)]


def test_labels_that_depend_only_on_the_scene_show_no_gain(models, bursts, tmp_path):
    result = tune(by_scene(bursts), tmp_path / "a", pipeline=base(models["vit"]), method="head", force=True)
    (own,) = result.questions
    assert own.outcome != "better"
    assert own.after < 80
    assert result.verdict.outcome == "too few"
    assert any("30 labelled photos count as 10 scenes" in caution for caution in result.cautions)


def test_the_query_set_holds_whole_bursts(models, bursts, tmp_path):
    result = tune(by_scene(bursts), tmp_path / "a", pipeline=base(models["vit"]), force=True, epochs=1, towers="text")
    held, learned = ({(row - 1) // FRAMES for row in rows} for rows in (result.query, result.support))
    assert (len(held), held & learned) == (3, set())


@pytest.mark.parametrize("model", ["vit", "siglip"])
def test_a_bursts_frames_are_one_premise(models, bursts, model):
    pairs = [Pair(Item(path, ""), "a dot") for path in bursts]
    names = premise_names(pairs, embed(base(models[model]).recipe.embedder, pairs))
    assert [names.index(name) for name in names] == [n - n % FRAMES for n in range(len(bursts))]


def test_a_scene_needs_both_a_like_vector_and_a_like_layout(monkeypatch):
    monkeypatch.setattr(scenes, "_CELLS", 1)
    angles = np.array([[0, 0], [0.6, 0.6], [0.2, 2], [2, 0.3], *([3, 3] for _ in range(100)), [0.3, 0.3]])
    vectors, layouts = np.stack([np.cos(angles.T), np.sin(angles.T)], -1)
    assert scenes.scenes_of(vectors, layouts).tolist() == [0, 0, 2, 3, *[4] * 100, 0]  # the last joins the first two


def test_the_same_layout_needs_less_of_the_vectors():
    angles = np.array([[0, 0], [0.6, 0.1], [-0.6, 0.3]])  # cosines of 0.83 with the first
    assert scenes.scenes_of(*np.stack([np.cos(angles.T), np.sin(angles.T)], -1)).tolist() == [0, 0, 2]


def test_frames_of_the_dark_are_one_scene():
    noise = np.random.default_rng(0).integers(12, size=(2, 96, 96, 3), dtype=np.uint8)
    layouts = np.array([scenes.layout_of(Image.fromarray(frame)) for frame in noise])
    assert scenes.scenes_of(np.array([[1, 0], [0.98, 0.199]]), layouts).tolist() == [0, 0]


@pytest.mark.parametrize(("scene_count", "outcome"), [(200, "better"), (40, "unclear"), (5, "too few")])
def test_every_interval_counts_scenes(scene_count, outcome):
    """Of 200 rows, the first ten gain."""
    asked, size = read_question("What is it?"), 200 // scene_count
    labels = [Label((("cat", "dog")[n // size % 2],)) for n in range(200)]
    rows = [Example(n, Item("", asked.text), label, asked, None, str(n // size)) for n, label in enumerate(labels)]
    after = {row: SimpleNamespace(answer=row.best_answer) for row in rows}
    before = after | {row: SimpleNamespace(answer="bus") for row in rows[:10]}
    assert judge_group(groups_of(rows)[0], before, after).outcome == judge(before, after).outcome == outcome
    assert bool(_gaining_families(before, after)) == (outcome == "better")


def test_guessing_yes_is_no_gain_over_never_saying_it():
    asked = read_question("Is there a zebra?")
    labels = [Label(("no" if n % 3 else "yes",)) for n in range(60)]
    rows = [Example(n, Item("", asked.text), label, asked, None, str(n)) for n, label in enumerate(labels)]
    before = {row: SimpleNamespace(answer="no") for row in rows}
    after = {row: SimpleNamespace(answer=("yes", "no")[row.row % 2]) for row in rows}
    verdict = judge_group(groups_of(rows)[0], before, after)
    assert (verdict.before, verdict.after, verdict.outcome) == (0, 40, "unclear")
