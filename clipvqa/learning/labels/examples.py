"""Labelled examples: their targets, their ways, K-shot sampling, and folds that keep a scene on one side."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np

from clipvqa.base.arrays import Floats
from clipvqa.base.batches import results_or_errors
from clipvqa.base.progress import log, progress_bar
from clipvqa.encoders.embedder import Embedder
from clipvqa.errors import ClipVQAError, RowError
from clipvqa.evaluation.metrics import answer_type, question_type
from clipvqa.learning.adapters.adapter import Adapters
from clipvqa.learning.labels.scenes import scenes_of_pictures
from clipvqa.photos.images import Picture, open_picture
from clipvqa.prompting.answer_filter import YES_NO
from clipvqa.prompting.query import Query
from clipvqa.prompting.question import Kind, Question
from clipvqa.scoring.compiled import CompiledQuestion, Scores
from clipvqa.scoring.recipe import Recipe
from clipvqa.store.views import Views
from clipvqa.tables.answers import NOT_THERE, answer_key
from clipvqa.tables.cells import is_blank
from clipvqa.tables.items import Item, Label
from clipvqa.tables.vocabulary import MAX_ANSWER_CHARACTERS

FOLDS = 4

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Example:
    row: int  # from 1
    item: Item
    label: Label
    question: Question
    picture: Picture
    scene: str  # the same for all copies of one photo, and for all frames of one burst

    @property
    def id(self) -> int | str:
        given = self.item.id
        return self.row if is_blank(given) else int(given) if isinstance(given, int | np.integer) else str(given)

    @property
    def way(self) -> tuple[str, str]:
        return question_type(self.item, self.label), answer_type(self.label)

    @property
    def targets(self) -> dict[str, float]:
        """What each answer is worth, by its key: the VQA rule for many labels, and 1 for a single one."""
        votes = Counter(map(answer_key, self.label.answers))
        return {key: min(count / 3, 1) if len(self.label.answers) >= 4 else 1.0 for key, count in votes.items()}

    def worth(self, answers: Sequence[str]) -> list[float]:
        targets = self.targets
        return [targets.get(answer_key(answer), 0.0) for answer in answers]

    @property
    def best_answer(self) -> str:
        return max(self.label.answers, key=self.label.answers.count)


class ScoredExample(NamedTuple):
    """An example as its base sees it."""

    scores: Scores
    image: Floats  # [1, views, width]
    picture: Picture

    def seen_by(self, question: CompiledQuestion) -> Floats:
        """The image, once the question has met it, and so can look closer."""
        question.matcher.meet(self.image, Views([self.picture.digest], self.image, images=[self.picture]), ())
        return self.image


class Faults:
    """The rows that were left out, by their number, with the cause."""

    def __init__(self) -> None:
        self.rows: dict[int, str] = {}

    def sift(self, examples: Sequence[Example], run: Callable[[list[Example]], list[Result]]) -> dict[Example, Result]:
        """`run`'s result for each example that it doesn't fail on."""
        found: dict[Example, Result] = {}
        with progress_bar("examples", len(examples)) as bar:
            for example, result in zip(examples, results_or_errors(examples, run), strict=True):
                if isinstance(result, str):
                    self.rows[example.row] = result
                else:
                    found[example] = result
                bar.update()
        return found

    def require(self, usable: Iterable[object]) -> None:
        if not any(True for _ in usable):
            cause = " Row {}: {}".format(*min(self.rows.items())) if self.rows else " Fill the column answer."
            raise ClipVQAError(f"No row has a usable label.{cause}")


def examples_of(labelled: Iterable[tuple[Item, Label]], recipe: Recipe | Adapters, faults: Faults) -> list[Example]:
    """Rows without a label are skipped. Of two rows for one photo and question, the later counts."""
    found: dict[object, Example] = {}
    opened = cache(open_picture)  # a wide table names each photo many times
    for row, (item, label) in enumerate(labelled, 1):
        if not label.answers:
            continue
        try:
            (query,) = recipe.queries([item])
            checked, picture = (
                checked_label(label, query),
                opened(str(item.source)) if item.path else open_picture(item.source),
            )
            example = Example(row, item, checked, query.question, picture, picture.digest)
        except RowError as error:
            faults.rows[row] = str(error)
            continue
        key = example.picture.digest, query.question.text, query.choices
        if key in found and answer_key(found[key].best_answer) != answer_key(example.best_answer):
            log.warning(
                "Rows %d and %d label one photo and question differently. The later counts.", found[key].row, row
            )
        found[key] = example
    faults.require(found)
    return list(found.values())


def k_shot(examples: Sequence[Example], shots: int, seed: int) -> list[Example]:
    """Up to K examples of each way. With one seed, a smaller K's are among a larger K's."""
    return [example for way in _shuffled_ways(examples, seed) for example in way[:shots]]


def with_scenes(examples: Sequence[Example], embedder: Embedder, faults: Faults) -> list[Example]:
    """A scene must not be both learned from and held out, or count as more than one."""
    wholes = faults.sift(
        examples, lambda part: list(embedder.photos.of([e.picture for e in part]).vectors[:, 0].copy())
    )
    faults.require(wholes)
    photos = {example.picture.digest: example for example in wholes}
    pictures, vectors = [e.picture for e in photos.values()], np.array([wholes[e] for e in photos.values()])
    scenes = dict(zip(photos, scenes_of_pictures(pictures, vectors), strict=True))
    return [replace(example, scene=scenes[example.picture.digest]) for example in wholes]


def one_a_scene(examples: Iterable[Example]) -> list[Example]:
    """For counting: a question's labels on the frames of one scene say no more than one does."""
    return list({(example.scene, example.question.text): example for example in examples}.values())


def folds(examples: Sequence[Example], seed: int) -> list[list[Example]]:
    """Scenes are dealt out way by way, so that each fold gets its share of a way. The first is the query set."""
    scenes = dict.fromkeys(example.scene for way in _shuffled_ways(examples, seed) for example in way)
    if (count := min(FOLDS, len(scenes))) < 2:
        return []
    place = {scene: n % count for n, scene in enumerate(scenes, seed)}  # at K = 1, only this start varies the ways
    return [[e for e in examples if place[e.scene] == n] for n in range(count)]


def without(examples: Iterable[Example], fold: Sequence[Example]) -> list[Example]:
    held = set(fold)
    return [example for example in examples if example not in held]


def share_of(examples: Sequence[Example], share: float, seed: int) -> list[Example]:
    """With one seed, a smaller share is part of a larger."""
    order = np.random.default_rng(seed).permutation(len(examples))
    return [examples[n] for n in order[: max(1, round(share * len(examples)))]]


def _shuffled_ways(examples: Sequence[Example], seed: int) -> list[list[Example]]:
    ways = defaultdict(list)
    for example in random.Random(seed).sample(examples, len(examples)):
        ways[example.way].append(example)
    return [ways[way] for way in sorted(ways)]


def checked_label(label: Label, query: Query) -> Label:
    """A label must be an answer that the row allows. Of many labels, a stray majority only teaches nothing."""
    if len(longest := max(label.answers, key=len)) > MAX_ANSWER_CHARACTERS:
        raise RowError(f"The label {longest[:40]!r}... is over {MAX_ANSWER_CHARACTERS} characters. Shorten it.")
    question = query.question
    allowed = query.choices or (YES_NO if question.kind is Kind.YES_NO else question.options)
    strict = allowed and (query.choices or len(label.answers) < 4)
    if strict and not {NOT_THERE, *map(answer_key, allowed)}.intersection(map(answer_key, label.answers)):
        raise RowError(
            f"The label {label.answers[0]!r} is none of {', '.join(allowed)[:80]}. Correct it, or list it in `choices`."
        )
    return label
