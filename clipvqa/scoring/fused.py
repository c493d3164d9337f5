"""The default recipe: T5's prior and the image's evidence, summed.

An open question takes two looks. Captions that all questions share pick a shortlist, and only the shortlist
pays for full statements.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from clipvqa.data.answers import count_of
from clipvqa.progress import log
from clipvqa.prompting.answer_filter import Candidates
from clipvqa.prompting.query import Query
from clipvqa.prompting.question import Kind
from clipvqa.scoring.arrays import Array, cosines, log_softmax, log_sum_exp, sigmoid
from clipvqa.scoring.base import Case, Look, Recipe, Scores, form_of, spread
from clipvqa.scoring.evidence import EVIDENCE, count_word, counted, fit_evidence, logits, shortlist_evidence
from clipvqa.scoring.profile import UNFITTED, Profile

SHORTLIST = 10
COUNTS = 11  # 0 to 10 in the default vocabulary


class Fused(Recipe):
    name = "fused"
    default_keep = 64
    uses_profile = True

    def candidates(self, queries: Sequence[Query]) -> list[Candidates]:
        given = {query: self._given_answers(query) for query in queries}
        free = [query for query, answers in given.items() if not answers]
        gaps = [self.answer_filter.blanked(query.question, query.template) for query in free]
        found = dict(zip(free, self.answer_filter.keep(gaps, self.keep), strict=True))
        closed = [query for query, answers in given.items() if form_of(query, answers) != "open"]
        weighed = self.answer_filter.weigh([query.question for query in closed], [given[query] for query in closed])
        found.update(zip(closed, weighed, strict=True))
        return [found.get(query) or Candidates.all_of(given[query]) for query in queries]

    def captions(self, case: Case) -> list[str]:
        things = {"open": case.candidates.answers, "count": (counted(case.query.question),), "yes/no": ()}[case.form]
        return list(map(self.caption, things))

    def shortlist(self, case: Case, captions: Array) -> list[int]:
        if case.form != "open" or case.query.fixed_answers:
            return super().shortlist(case, captions)
        return [int(n) for n in np.argsort(-self._first_look(case, captions), kind="stable")[:SHORTLIST]]

    def word(self, case: Case, candidate: int) -> str:
        answer = case.candidates.answers[candidate]
        return count_word(answer) if case.form == "count" else answer

    def log_shares(self, case: Case, look: Look) -> Array:
        """The second look shares out what the first gave to the shortlist."""
        second = log_softmax(logits(EVIDENCE[case.form](case, look), self._weights[case.form]))
        if case.form != "open":
            return spread(case, look.shortlist, second)
        shares = self._first_look(case, look.captions)
        shares[look.shortlist] = log_sum_exp(shares[look.shortlist]) + second
        return shares

    def scores(self, case: Case, look: Look) -> Scores:
        """A candidate outside the shortlist was last compared as its caption."""
        scores = super().scores(case, look)
        if case.form != "open":
            return replace(scores, sharpness=self._weights["sharpness"].get(case.form, 1.0))
        prompts, similarity = self.captions(case), cosines(look.captions, case.image[0])
        for n, prompt, cosine in zip(look.shortlist, scores.prompts, scores.cosines, strict=True):
            prompts[n], similarity[n] = prompt, cosine
        fit = sigmoid(logits(fit_evidence(case, look, scores.log_shares), self._weights["fit"]))
        return replace(scores, prompts=prompts, cosines=similarity, fit=1.0 if case.query.fixed_answers else float(fit))

    def _first_look(self, case: Case, captions: Array) -> Array:
        return log_softmax(logits(shortlist_evidence(case, captions), self._weights["shortlist"]))

    @cached_property
    def _weights(self) -> Profile:
        if self.profile is UNFITTED and not self.embedder.frozen.said_unfitted:
            self.embedder.frozen.said_unfitted = True
            log.warning(
                "%s has no profile, so it gets unfitted scalars. --profile takes fitted ones.", self.embedder.name
            )
        return self.profile

    def _given_answers(self, query: Query) -> tuple[str, ...]:
        return query.fixed_answers or (self._counts if query.question.kind is Kind.COUNT else ())

    @cached_property
    def _counts(self) -> tuple[str, ...]:
        """The vocabulary's smallest numbers, each in its shortest spelling. With none, counting is an open question."""
        spellings = {
            count_of(answer): answer for answer in sorted(self.answer_filter.vocabulary, key=len, reverse=True)
        }
        return tuple(spellings[count] for count in sorted(n for n in spellings if n is not None)[:COUNTS])
