"""The answer filter: the answers of the vocabulary that T5 finds likeliest, without seeing the image.

Flan-T5 sees two fixed examples. None, five, or the template with its blank keep no more right answers on training rows.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property

from clipvqa.base.digests import digest
from clipvqa.prompting.english import join_words
from clipvqa.prompting.prompts import Wordings, worded
from clipvqa.prompting.question import SLOT, Kind, Question
from clipvqa.prompting.shots import Shot, nearest_shots
from clipvqa.prompting.t5 import T5, Gap
from clipvqa.prompting.template import Template, as_typed
from clipvqa.prompting.trie import Node
from clipvqa.store.cache import Cache, json_stage
from clipvqa.tables.answers import answer_key

YES_NO = ("yes", "no")
_RANKINGS = json_stage("answer filter", 1)
_PRIORS = json_stage("priors", 1)


@dataclass(frozen=True)
class Candidates:
    """The answers that a question may get, whatever the image."""

    answers: tuple[str, ...]
    log_priors: tuple[float, ...] | None  # T5's; None where it had no say
    pool: tuple[str, ...]  # what they were chosen from

    @classmethod
    def all_of(cls, answers: Sequence[str]) -> "Candidates":
        return cls(tuple(answers), None, tuple(answers))

    @property
    def logits(self) -> tuple[float, ...]:
        """The log priors, or where there are none, the same value for all."""
        return self.log_priors or (0.0,) * len(self.answers)

    def with_answers(self, answers: Sequence[str]) -> "Candidates":
        """Add those that are new, each as likely as the least likely so far."""
        known = set(map(answer_key, self.answers)) if answers else set()
        new = tuple(answer for answer in answers if answer_key(answer) not in known)
        priors = self.log_priors and self.log_priors + (min(self.log_priors),) * len(new)
        return Candidates(self.answers + new, priors, self.pool + new) if new else self


class AnswerFilter:
    def __init__(self, t5: T5, vocabulary: Sequence[str], wordings: Wordings, cache: Cache) -> None:
        self.t5, self._wordings, self._cache = t5, wordings, cache
        # "Yes" answers no open question, unless the vocabulary has little else.
        others = tuple(answer for answer in vocabulary if answer.lower() not in YES_NO)
        self.vocabulary = others if len(others) > 1 else tuple(vocabulary)
        self._vocabulary_digest = digest(self.vocabulary)
        self._shots: Sequence[Shot] = ()
        self._shots_for: dict[Question, list[Shot]] = {}

    def taught(self, shots: Sequence[Shot]) -> "AnswerFilter":
        """A filter that shows T5 the nearest of these labelled examples before each question."""
        taught = copy(self)
        taught._shots, taught._shots_for = shots, {}
        return taught

    def asked(self, question: Question) -> Gap:
        """log P(answer | question)"""
        shown = "".join(f"Q: {shot.question} A: {shot.answer} " for shot in self._nearest(question))
        before, mark, after = self._wordings.filter.rpartition("Q: {question}")  # without the mark, they go in front
        return before + shown + worded(mark + after, question=question.text), ""

    def blanked(self, question: Question, template: Template) -> Gap:
        """log P([mask] = answer | template). A T5 that only continues text is asked the question instead."""
        if self.t5.follows_instructions:
            return self.asked(question)
        before, _, after = as_typed(template.text, "").partition(SLOT)
        shown = [as_typed(shot.template, "").replace(SLOT, shot.answer) for shot in self._nearest(question)]
        return " ".join([*shown, before]), after

    def keep(self, gaps: Sequence[Gap], k: int) -> list[Candidates]:
        if not gaps:
            return []
        settings = [self.t5.settings, self._vocabulary_digest, k]
        rankings = self._cache.through(
            _RANKINGS, settings, gaps, lambda batch: self.t5.rank(batch, [self._trie] * len(batch), k)
        )
        return [
            Candidates(tuple(self.vocabulary[i] for i, _ in ranking), tuple(p for _, p in ranking), self.vocabulary)
            for ranking in rankings
        ]

    def weigh(self, questions: Sequence[Question], answers: Sequence[tuple[str, ...]]) -> list[Candidates]:
        """A prior over each question's few given answers, of which none is dropped."""
        if not questions or not self.t5.follows_instructions:
            return [Candidates.all_of(given) for given in answers]
        jobs = [
            (self._closed(question), [question.positive(answer).lower() for answer in given])
            for question, given in zip(questions, answers, strict=True)
        ]
        priors = self._cache.through(_PRIORS, self.t5.settings, jobs, self._weigh, batch_size=32)
        return [Candidates(given, tuple(prior), given) for given, prior in zip(answers, priors, strict=True)]

    def _closed(self, question: Question) -> str:
        """A yes/no or counting question, after any shots of its own kind."""
        text = join_words([*question.core, "?"]) if question.negative else question.text
        shown = [shot for shot in self._nearest(question) if shot.kind is question.kind is not Kind.OPEN]
        return "".join(f"Q: {shot.question} A: {shot.answer} " for shot in shown) + f"Q: {text} A:" if shown else text

    def _nearest(self, question: Question) -> list[Shot]:
        if self._shots and question not in self._shots_for:
            self._shots_for[question] = nearest_shots(self._shots, question)
        return self._shots_for.get(question, [])

    def _weigh(self, jobs: list[tuple[str, list[str]]]) -> list[list[float]]:
        tries = [self.t5.trie(given) for _, given in jobs]
        rankings = self.t5.rank([(text, "") for text, _ in jobs], tries, max(len(given) for _, given in jobs))
        return [[log_prob for _, log_prob in sorted(ranking)] for ranking in rankings]

    @cached_property
    def _trie(self) -> Node:
        return self.t5.trie(self.vocabulary)
