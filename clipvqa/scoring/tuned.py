"""A recipe together with what it learned from labels."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace

from clipvqa.data.answers import count_of
from clipvqa.encoders.embedder import Weights
from clipvqa.prompting.question import Question
from clipvqa.prompting.shots import Shot
from clipvqa.scoring.base import Case, Recipe, Scores
from clipvqa.scoring.calibration import Calibration
from clipvqa.scoring.head import Captions, Head
from clipvqa.scoring.profile import Balance
from clipvqa.scoring.scope import Scope


@dataclass(frozen=True)
class Lesson:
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


class Tuned:
    def __init__(self, recipe: Recipe, lesson: Lesson) -> None:
        embedder = recipe.embedder.tuned(lesson.weights) if lesson.weights else recipe.embedder
        taught, profile = recipe.answer_filter.taught(lesson.shots), lesson.balance.apply(recipe.profile)
        self.recipe = replace(recipe, embedder=embedder, answer_filter=taught, profile=profile, style=lesson.style)
        self.lesson, self._captions = lesson, Captions(recipe)

    def with_recipe(self, recipe: Recipe) -> "Tuned":
        """For a recipe that was made from this one's."""
        changed = copy(self)
        changed.recipe = recipe
        return changed

    def covers(self, question: Question) -> bool:
        return self.lesson.scope.covers(question)

    def score(self, cases: Sequence[Case]) -> list[Scores]:
        return list(map(self._corrected, self.recipe.score([self.widened(case) for case in cases])))

    def _corrected(self, scores: Scores) -> Scores:
        head = self.lesson.head
        rescored = head.rescore(scores, self._captions) if head else scores
        if head and head.recalled(scores.case).any() and rescored.log_shares.max() > -1e-3:
            return replace(rescored, fit=1.0, sharpness=1.0)  # a label leaves no doubt
        return self.lesson.calibration.apply(rescored) if self.lesson.calibration else rescored

    def widened(self, case: Case) -> Case:
        answers = [] if case.query.fixed_answers else self.lesson.answers.get(case.query.question.text, [])
        fitting = [answer for answer in answers if case.form == "open" or count_of(answer) is not None]
        return replace(case, candidates=case.candidates.with_answers(fitting))
