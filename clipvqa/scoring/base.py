"""What a recipe is given, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from clipvqa.cache import Doubles
from clipvqa.data.answers import count_of
from clipvqa.encoders.embedder import Embedder
from clipvqa.errors import RowError
from clipvqa.prompting.answer_filter import AnswerFilter, Candidates
from clipvqa.prompting.prompts import Wordings, as_prompt, captioned, filled, spelled, styled
from clipvqa.prompting.query import Query, is_yes_no
from clipvqa.prompting.question import Kind, Question
from clipvqa.prompting.template import Template
from clipvqa.scoring.arrays import Array, cosines, like, softmax
from clipvqa.scoring.profile import Profile


@dataclass(frozen=True)
class Case:
    """A question and an image, about to meet."""

    query: Query
    candidates: Candidates
    image: Array  # [views, width]: the whole first, then any regions

    @cached_property
    def form(self) -> str:
        return form_of(self.query, self.candidates.answers)


@dataclass(frozen=True)
class Look:
    """The text vectors that a case is scored with."""

    captions: Array  # always the frozen model's
    shortlist: list[int]  # the candidates that got a full statement
    statements: Array  # [shortlist, width]


@dataclass(frozen=True)
class Scores:
    """One value for each of the case's candidates, in their order."""

    case: Case
    log_shares: Doubles  # the shares sum to 1
    prompts: Sequence[str]
    cosines: Doubles
    shortlist: Sequence[int]
    fit: float = 1.0  # the chance that any candidate is right
    sharpness: float = 1.0  # an inverse temperature, for the confidences alone

    @property
    def confidences(self) -> Doubles:
        return self.fit * softmax(self.sharpness * self.log_shares)

    @property
    def answer(self) -> str:
        return self.case.candidates.answers[self.ranking[0]]

    @property
    def ranking(self) -> list[int]:
        """Best first. Rounding and a stable sort give a tie to the earlier candidate, whatever the batch."""
        return [int(n) for n in np.argsort(-np.exp(self.log_shares).round(6), kind="stable")]


@dataclass(frozen=True)
class Recipe:
    """A recipe provides `candidates` and `log_shares`; the other steps have defaults.

    `candidates` never sees an image, so its work is done once for a question, however many photos follow.
    """

    name: ClassVar[str]
    default_t5: ClassVar[str] = "google/flan-t5-base"
    default_keep: ClassVar[int] = 200
    uses_profile: ClassVar[bool] = False
    uses_templates: ClassVar[bool] = True

    embedder: Embedder
    answer_filter: AnswerFilter
    wordings: Wordings
    profile: Profile
    keep: int
    style: str | None = None  # a phrase for the domain, in front of each statement

    def own_template(self, question: Question) -> Template | None:
        """A template that takes the place of the template stage's."""
        return None

    def check_distinct(self, choices: Sequence[str]) -> None:
        """Refuse choices that the model's text cleaning or its tokenizer would turn into one prompt."""
        tokens = self.embedder.tokens([as_prompt(spelled(choice)) for choice in choices])
        first: dict[tuple[int, ...], str] = {}
        for choice, seen in zip(choices, tokens, strict=True):
            if (other := first.setdefault(tuple(seen), choice)) != choice:
                raise RowError(
                    f"The model reads {other!r} and {choice!r} as the same text. Spell them in English words."
                )

    def candidates(self, queries: Sequence[Query]) -> list[Candidates]:
        raise NotImplementedError

    def caption(self, thing: str) -> str:
        return captioned(self.wordings.answer, thing)

    def captions(self, case: Case) -> list[str]:
        """Texts that are embedded before the shortlist is chosen."""
        return []

    def shortlist(self, case: Case, captions: Array) -> list[int]:
        return list(range(len(case.candidates.answers)))

    def prompts(self, case: Case, shortlist: Sequence[int]) -> list[str]:
        return [styled(self.style, filled(case.query.template, self.word(case, n))) for n in shortlist]

    def word(self, case: Case, candidate: int) -> str:
        """What stands for a candidate in its statement."""
        return case.candidates.answers[candidate]

    def log_shares(self, case: Case, look: Look) -> Array:
        """The one scoring function: each candidate's log-probability. Training passes tensors through it."""
        raise NotImplementedError

    def looks(self, cases: Sequence[Case]) -> list[Look]:
        captions = self.embedder.frozen.embed_texts(list(map(self.captions, cases)))
        shortlists = list(map(self.shortlist, cases, captions))
        statements = self.embedder.embed_texts(list(map(self.prompts, cases, shortlists)))
        return list(map(Look, captions, shortlists, statements))

    def score(self, cases: Sequence[Case]) -> list[Scores]:
        return list(map(self.scores, cases, self.looks(cases)))

    def scores(self, case: Case, look: Look) -> Scores:
        similarity = cosines(look.statements, case.image[0])
        return Scores(case, self.log_shares(case, look), self.prompts(case, look.shortlist), similarity, look.shortlist)


def form_of(query: Query, answers: Sequence[str]) -> str:
    """The sort of answers that a question has: yes/no, count or open."""
    if is_yes_no(answers):
        return "yes/no"
    counts = query.question.kind is Kind.COUNT and answers and None not in map(count_of, answers)
    return "count" if counts else "open"


def spread(case: Case, shortlist: list[int], log_shares: Array) -> Array:
    """From the shortlist to all candidates. The others get no share."""
    full = like(log_shares, [-np.inf] * len(case.candidates.answers))
    full[shortlist] = log_shares
    return full
