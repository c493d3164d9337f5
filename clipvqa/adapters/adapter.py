"""What is learned from labels, and a recipe that answers with it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from clipvqa.adapters.head import Head
from clipvqa.adapters.scope import Scope
from clipvqa.data.answers import count_of
from clipvqa.data.items import Item
from clipvqa.encoders.embedder import Weights
from clipvqa.prompting.shots import Shot
from clipvqa.scoring.compiled import CompiledQuestion
from clipvqa.scoring.confidence import Calibration
from clipvqa.scoring.profile import Balance, Profile
from clipvqa.scoring.recipe import Recipe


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


class AdaptedRecipe:
    def __init__(self, recipe: Recipe, adapter: Adapter) -> None:
        embedder = recipe.embedder.tuned(adapter.weights) if adapter.weights else recipe.embedder
        taught, profile = (
            recipe.answer_filter.taught(adapter.shots),
            adapter.balance.apply(adapter.profile or recipe.profile),
        )
        self.recipe = replace(recipe, embedder=embedder, answer_filter=taught, profile=profile, style=adapter.style)
        self.adapter = adapter

    def covers(self, items: Sequence[Item]) -> list[bool]:
        return [self.adapter.scope.covers(request.question) for request in self.recipe.requests(items)]

    def compile_many(self, items: Sequence[Item]) -> list[CompiledQuestion]:
        """Whatever their scope."""
        plain = self.recipe.compile_many(items)
        adapted = {question: self._adapted(question) for question in dict.fromkeys(plain)}
        return [adapted[question] for question in plain]

    def _adapted(self, question: CompiledQuestion) -> CompiledQuestion:
        labelled = [] if question.query.fixed_answers else self.adapter.answers.get(question.query.question.text, [])
        fitting = [answer for answer in labelled if question.form == "open" or count_of(answer) is not None]
        widened = question.candidates.with_answers(fitting)
        question = replace(question, candidates=widened, calibration=self.adapter.calibration)
        return self.adapter.head.apply(question) if self.adapter.head else question
