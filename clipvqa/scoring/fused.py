"""The default recipe: T5's prior and the image's evidence, summed.

An open question takes two looks. Captions that all questions share pick a shortlist, and only the shortlist
pays for full statements.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clipvqa.cache import Floats
from clipvqa.progress import log
from clipvqa.prompting.answer_filter import Candidates
from clipvqa.prompting.prompts import as_prompt, filled, spelled, worded
from clipvqa.prompting.query import Query, is_yes_no
from clipvqa.prompting.question import Kind
from clipvqa.scoring import evidence
from clipvqa.scoring.base import LOGIT_SCALE, Recipe, Scores, cosines, softmax
from clipvqa.scoring.evidence import Case, Evidence, count_of, count_word, counted, logits
from clipvqa.scoring.profile import UNFITTED, Profile

SHORTLIST = 10
COUNTS = 11  # 0 to 10 in the default vocabulary


@dataclass(frozen=True)
class Look:
    """The evidence on the candidates that got a full statement."""

    form: str  # which of the profile's weights apply
    shortlist: list[int]
    prompts: list[str]
    statements: Floats
    evidence: Evidence
    first: Evidence | None  # on every candidate, where a first look chose the shortlist


class Fused(Recipe):
    default_keep = 64
    uses_profile = True

    def candidates(self, queries: Sequence[Query]) -> list[Candidates]:
        given = {query: self._given_answers(query) for query in queries}
        free = [query for query, answers in given.items() if not answers]
        gaps = [self.answer_filter.blanked(query.question, query.template) for query in free]
        found = dict(zip(free, self.answer_filter.keep(gaps, self.keep), strict=True))
        closed = [query for query, answers in given.items() if _form(query, answers) != "open"]
        weighed = self.answer_filter.weigh([query.question for query in closed], [given[query] for query in closed])
        found.update(zip(closed, weighed, strict=True))
        return [found.get(query) or Candidates.all_of(given[query]) for query in queries]

    def score(
        self, queries: Sequence[Query], candidates: Sequence[Candidates], images: Sequence[Floats]
    ) -> list[Scores]:
        cases = list(map(Case, queries, candidates, images))
        return [self._scores(case, look) for case, look in zip(cases, self.looks(cases), strict=True)]

    def looks(self, cases: Sequence[Case]) -> list[Look]:
        forms = [_form(case.query, case.candidates.answers) for case in cases]
        captions = self.embedder.embed_texts(list(map(self._captions, cases, forms)))
        firsts = [
            evidence.shortlist_evidence(case, vectors) if form == "open" else None
            for case, form, vectors in zip(cases, forms, captions, strict=True)
        ]
        shortlists = list(map(self._shortlist, cases, firsts))
        prompts = list(map(_statements, cases, forms, shortlists))
        statements = self.embedder.embed_texts(prompts)
        looks = []
        for n, (case, first) in enumerate(zip(cases, firsts, strict=True)):
            if first:
                found = evidence.open_evidence(case, statements[n], first, shortlists[n])
            elif forms[n] == "count":
                found = evidence.count_evidence(case, statements[n], captions[n])
            else:
                found = evidence.yes_no_evidence(case, statements[n])
            looks.append(Look(forms[n], shortlists[n], prompts[n], statements[n], found, first))
        return looks

    @cached_property
    def _weights(self) -> Profile:
        if self.profile is UNFITTED:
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

    def _captions(self, case: Case, form: str) -> list[str]:
        things = {"open": case.candidates.answers, "count": (counted(case.query.question),), "yes/no": ()}[form]
        return [as_prompt(worded(self.wordings.answer, answer=spelled(thing))) for thing in things]

    def _shortlist(self, case: Case, first: Evidence | None) -> list[int]:
        if first is None or case.query.fixed_answers:
            return list(range(len(case.candidates.answers)))
        return [int(n) for n in np.argsort(-logits(first, self._weights["shortlist"]), kind="stable")[:SHORTLIST]]

    def _scores(self, case: Case, look: Look) -> Scores:
        """The second look shares out the confidence that the first gave to the shortlist."""
        size = len(case.candidates.answers)
        confidences, similarity, prompts = np.full(size, 1 / size), np.zeros(size), [""] * size
        if look.first:
            confidences = softmax(logits(look.first, self._weights["shortlist"]))
            similarity, prompts = look.first["caption"] / LOGIT_SCALE, self._captions(case, look.form)
        share = confidences[look.shortlist].sum()
        confidences[look.shortlist] = share * softmax(logits(look.evidence, self._weights[look.form]))
        similarity[look.shortlist] = cosines(look.statements, case.image[0])
        for n, prompt in zip(look.shortlist, look.prompts, strict=True):
            prompts[n] = prompt
        priors = softmax(case.candidates.log_priors) if case.candidates.log_priors else None
        return Scores(confidences, prompts, similarity, priors, look.shortlist)


def _form(query: Query, answers: Sequence[str]) -> str:
    if is_yes_no(answers):
        return "yes/no"
    counts = query.question.kind is Kind.COUNT and answers and None not in map(count_of, answers)
    return "count" if counts else "open"


def _statements(case: Case, form: str, shortlist: Sequence[int]) -> list[str]:
    answers = [case.candidates.answers[n] for n in shortlist]
    return [filled(case.query.template, count_word(a) if form == "count" else a) for a in answers]
