"""Ways, shots, splits, targets and scopes."""

import random
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from clipvqa import Item
from clipvqa.learning.labels.examples import Example, Faults, folds, k_shot, with_scenes
from clipvqa.learning.labels.scope import scope_of
from clipvqa.learning.training.few_shot import plan
from clipvqa.learning.training.settings import Settings
from clipvqa.photos.images import open_picture
from clipvqa.prompting.question import read_question
from clipvqa.prompting.shots import Shot, nearest_shots
from clipvqa.tables.items import Label

ASKED = [("Is this a cat?", "yes"), ("How many cats?", "2"), ("What color is it?", "red"), ("What is it?", "cat")]


def example(row, path, question, *answers):
    return Example(row, Item(path, question), Label(answers), read_question(question), open_picture(path), str(path))


@pytest.fixture(scope="module")
def examples(swatches):
    rng = random.Random(0)
    return [example(n, rng.choice(swatches)[0], *rng.choices(ASKED, [8, 4, 2, 1])[0]) for n in range(90)]


@pytest.mark.parametrize("seed", range(5))
def test_k_shot_is_seeded_and_nested(examples, seed):
    sizes = Counter(e.way for e in examples)
    assert Counter(e.way for e in k_shot(examples, 16, seed)) == {way: min(n, 16) for way, n in sizes.items()}
    assert set(k_shot(examples, 4, seed)) < set(k_shot(examples, 16, seed))
    assert k_shot(examples, 4, seed) == k_shot(examples, 4, seed) != k_shot(examples, 4, seed + 1)


@pytest.mark.parametrize("seed", range(5))
def test_a_photo_stays_on_one_side(examples, seed):
    parts = folds(examples, seed)
    photos = [{e.picture.digest for e in part} for part in parts]
    assert sum(map(len, photos)) == len(set().union(*photos))
    assert sorted(e.row for part in parts for e in part) == list(range(90))


def test_an_epoch_samples_ways(examples):
    epochs = plan(examples, Settings(ways=2, epochs=6))
    ways = [frozenset(e.way for batch in epoch for e in batch) for epoch in epochs]
    assert [len(chosen) for chosen in ways] == [2] * 6
    assert len(set(ways)) > 1


def test_ten_answers_give_soft_targets(swatches):
    labelled = example(1, swatches[0][0], "How many?", *["two"] * 2, *["2"] * 5, "3", "3", "4")
    assert labelled.worth(["2", "3", "4", "5"]) == pytest.approx([1, 2 / 3, 1 / 3, 0])


def test_the_seed_chooses_the_ways_that_one_shot_holds_out(swatches):
    shots = [example(n, swatches[n][0], *asked) for n, asked in enumerate(ASKED)]
    assert len({folds(shots, seed)[0][0].way for seed in range(4)}) == 4


def test_copies_of_copies_are_one_photo(swatches):
    angles = [0, 0.07, 0.035, 1]  # the third is a copy of the first two
    views = SimpleNamespace(vectors=np.array([[[np.cos(a), np.sin(a)]] for a in angles]))
    embedder = SimpleNamespace(photos=SimpleNamespace(of=lambda _: views))
    examples = [example(n, swatches[n][0], *ASKED[0]) for n in range(4)]
    photos = [joined.scene for joined in with_scenes(examples, embedder, Faults())]
    assert photos == [examples[0].picture.digest] * 3 + [examples[3].picture.digest]


def test_a_scope_widens_only_with_many_wordings_and_varied_answers(swatches):
    def cars(reds):
        return [example(n, swatches[n][0], f"What color is car {n}?", "red" if n < reds else "blue") for n in range(15)]

    colors = cars(12)
    bus, count = read_question("What is the colour of the bus?"), read_question("How many cars?")
    assert [scope_of(colors, name).covers(bus) for name in ("labelled", "related", "all")] == [False, True, True]
    assert [scope_of(colors, name).covers(count) for name in ("related", "all")] == [False, True]
    assert not scope_of(colors[1:], "related").covers(bus)
    assert not scope_of(cars(13), "related").covers(bus)


def test_a_question_is_never_shown_its_own_label():
    shots = [Shot(f"what color is the {thing}?", "", answer) for thing, answer in (("bus", "red"), ("car", "blue"))]
    assert nearest_shots(shots, read_question("What color is the bus?")) == shots[1:]
