"""TAP-C (Song et al. 2022): T5 keeps the top k answers for the template, and the nearest prompt wins."""

from collections.abc import Sequence

from clipvqa.prompting.answer_filter import Candidates
from clipvqa.prompting.query import Query
from clipvqa.scoring.arrays import Array, log_softmax, whole_match
from clipvqa.scoring.base import Case, Look, Recipe, Scores, spread


class TapC(Recipe):
    name = "tapc"
    default_t5 = "google-t5/t5-large"

    def candidates(self, queries: Sequence[Query]) -> list[Candidates]:
        vocabulary = self.answer_filter.vocabulary
        filtered = [query for query in queries if not query.fixed_answers and len(vocabulary) > self.keep]
        gaps = [self.answer_filter.blanked(query.question, query.template) for query in filtered]
        kept = dict(zip(filtered, self.answer_filter.keep(gaps, self.keep), strict=True))
        return [kept.get(query) or Candidates.all_of(query.fixed_answers or vocabulary) for query in queries]

    def log_shares(self, case: Case, look: Look) -> Array:
        return spread(case, look.shortlist, log_softmax(whole_match(look.statements, case.image)))

    def score(self, cases: Sequence[Case]) -> list[Scores]:
        """One case at a time, since each may have a prompt for every answer of the vocabulary."""
        return [self.scores(case, *self.looks([case])) for case in cases]
