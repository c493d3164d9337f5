"""What is learned from labels, and a recipe that answers with it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from clipvqa.encoders.embedder import Embedder, Weights
from clipvqa.errors import ClipVQAError
from clipvqa.learning.adapters.corrected import SAME_PHOTO, Taught
from clipvqa.learning.adapters.head import Head
from clipvqa.learning.adapters.probe import Probe
from clipvqa.learning.adapters.scope import Scope
from clipvqa.prompting.query import Query
from clipvqa.prompting.shots import Shot
from clipvqa.scoring.compiled import CompiledQuestion
from clipvqa.scoring.confidence import Calibration
from clipvqa.scoring.profile import Balance, Profile
from clipvqa.scoring.recipe import Recipe
from clipvqa.scoring.sight import Looker
from clipvqa.tables.answers import count_of
from clipvqa.tables.items import Item


@dataclass(frozen=True)
class Adapter:
    """All of an adapter that affects an answer, and the photos on which it can't be tested."""

    scope: Scope
    weights: Weights | None = None
    head: Head | None = None
    shots: tuple[Shot, ...] = ()
    answers: dict[str, list[str]] = field(default_factory=dict)  # a labelled question's, which join its candidates
    calibration: Calibration | None = field(default_factory=Calibration)  # None keeps the recipe's own
    balance: Balance = field(default_factory=Balance)
    style: str | None = None
    photos: frozenset[str] = frozenset()  # the digests of those that it learned from
    profile: Profile | None = None  # that it was tuned with; None keeps the recipe's
    probes: dict[str, Probe] = field(default_factory=dict)  # by question; each takes the place of the head
    parents: dict[str, str] = field(default_factory=dict)  # the adapters whose answers it corrects: digest to name
    name: str = ""  # as the user gave it
    digest: str = ""  # of its files
    has_other_precision: bool = False  # than the vectors that it is given
    looker: Looker | None = None  # that it learned with; without one, it answers from whole photos
    tags: tuple[str, ...] = ()  # that competed as it learned
    forgotten: frozenset[str] = frozenset()  # as in `Taught`; it is not stored

    def apply(self, question: CompiledQuestion) -> CompiledQuestion:
        """What it adds to a question that its own recipe compiled."""
        text = question.query.question.text
        if text in self.probes:
            return replace(self.probes[text].apply(question), taught=self._taught)
        if self.head:
            return replace(self.head.apply(question, calibration=self.calibration), taught=self._taught)
        labelled = [] if question.query.fixed_answers else self.answers.get(text, [])
        fitting = [answer for answer in labelled if question.form == "open" or count_of(answer) is not None]
        return replace(question, candidates=question.candidates.with_answers(fitting), calibration=self.calibration)

    @cached_property
    def _taught(self) -> Taught | None:
        wholes = [probe.photos for probe in self.probes.values()] + ([self.head.labels.images] if self.head else [])
        least = 0.9 if self.has_other_precision else SAME_PHOTO
        return Taught(self.photos, np.concatenate(wholes), least, self.forgotten) if self.photos else None

    def without(self, questions: set[str], families: set[str]) -> "Adapter":
        """These keep their base's answers."""
        wide = None if self.scope.families is None else self.scope.families - families
        scope = Scope(self.scope.questions - questions, wide, self.scope.excepted | questions)
        return replace(self, scope=scope, probes={q: probe for q, probe in self.probes.items() if q not in questions})


class AdaptedRecipe:
    def __init__(self, recipe: Recipe, adapter: Adapter, parents: Sequence[Adapter] = ()) -> None:
        embedder = recipe.embedder.tuned(adapter.weights) if adapter.weights else recipe.embedder
        taught, profile = (
            recipe.answer_filter.taught(adapter.shots),
            adapter.balance.apply(adapter.profile or recipe.profile),
        )
        changes = {"answer_filter": taught, "profile": profile, "style": adapter.style, "looker": adapter.looker}
        self.recipe = replace(recipe, embedder=embedder, tags=adapter.tags, **changes)  # type: ignore[arg-type]
        self.adapter, self.parents = adapter, Adapters(self.recipe, parents)

    def covers(self, items: Sequence[Item]) -> list[bool]:
        return [self.adapter.scope.covers(query.question) for query in self.parents.queries(items)]

    def compile_many(self, items: Sequence[Item]) -> list[CompiledQuestion]:
        """Whatever their scope."""
        plain = self.parents.compile_many(items)
        adapted = {question: self.adapter.apply(question) for question in dict.fromkeys(plain)}
        return [adapted[question] for question in plain]


class Adapters:
    """A recipe with any number of adapters. Each answers the questions in its scope, and the recipe the others."""

    def __init__(self, recipe: Recipe, adapters: Sequence[Adapter]) -> None:
        given = {adapter.digest: adapter for adapter in adapters}
        for adapter in given.values():
            if lacking := [name for digest, name in adapter.parents.items() if digest not in given]:
                raise ClipVQAError(
                    f"The adapter {adapter.name} corrects the answers of {lacking[0]}, as that was then. "
                    "Give both with --adapter, or tune again."
                )
        for one, other in combinations(given.values(), 2):
            stacked = one.digest in other.parents or other.digest in one.parents
            if not stacked and (both := one.scope.overlap(other.scope)):
                raise ClipVQAError(
                    f"The adapters {one.name} and {other.name} both answer {both}. "
                    "Give one of them, or tune one adapter on the labels of both."
                )
        self.recipe = recipe
        topmost_first = sorted(given.values(), key=lambda adapter: -len(adapter.parents))
        self.each = [AdaptedRecipe(recipe, a, [given[digest] for digest in a.parents]) for a in topmost_first]

    def responsible(self, items: Sequence[Item]) -> list[AdaptedRecipe | None]:
        """An adapter that has a question's labels comes before one that only knows its family. No model loads."""
        found: list[AdaptedRecipe | None] = [None for _ in self.recipe.queries(items)]
        for adapted in reversed(self.each):
            scope = adapted.adapter.scope
            for n, query in enumerate(adapted.parents.queries(items)):
                free = not (other := found[n]) or other.adapter.digest in adapted.adapter.parents
                if query.question.text in scope.questions or (free and scope.covers(query.question)):
                    found[n] = adapted
        return found

    def queries(self, items: Sequence[Item]) -> list[Query]:
        """Each as it is read by the recipe that answers it."""
        if not self.each:
            return self.recipe.queries(items)
        pairs = zip(items, self.responsible(items), strict=True)
        return [(adapted.parents if adapted else self.recipe).queries([item])[0] for item, adapted in pairs]

    def embedders(self, items: Sequence[Item]) -> list[Embedder]:
        return [
            adapted.parents.embedders([item])[0] if adapted else self.recipe.embedder
            for item, adapted in zip(items, self.responsible(items), strict=True)
        ]

    def compile_many(self, items: Sequence[Item]) -> list[CompiledQuestion]:
        found: dict[int, CompiledQuestion] = {}
        adapters = self.responsible(items)
        for adapted in dict.fromkeys(adapters):
            own = {n: item for n, item in enumerate(items) if adapters[n] is adapted}
            found.update(zip(own, (adapted or self.recipe).compile_many(list(own.values())), strict=True))
        return [found[n] for n in range(len(items))]
