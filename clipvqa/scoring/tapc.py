"""TAP-C (Song et al. 2022): T5 keeps the top k answers for the template, and the nearest prompt wins."""

from collections.abc import Sequence

from clipvqa.base.arrays import Array, log_softmax
from clipvqa.prompting.answer_filter import Candidates
from clipvqa.prompting.query import Query
from clipvqa.scoring.compiled import CompiledQuestion, Scores, only
from clipvqa.scoring.recipe import Recipe


class NearestStatement(CompiledQuestion):
    def forward(self, images: Array) -> Scores:
        shortlist = self.shortlist(images)
        match = self.statement_matches(images[:, :1], shortlist).whole
        return self.scores(log_softmax(only(shortlist, match)), match, shortlist)


class TapC(Recipe):
    name = "tapc"
    default_t5 = "google-t5/t5-large"

    def candidates(self, queries: Sequence[Query]) -> list[Candidates]:
        vocabulary = self.answer_filter.vocabulary
        filtered = [query for query in queries if not query.fixed_answers and len(vocabulary) > self.keep]
        gaps = [self.answer_filter.blanked(query.question, query.template) for query in filtered]
        kept = dict(zip(filtered, self.answer_filter.keep(gaps, self.keep), strict=True))
        return [kept.get(query) or Candidates.all_of(query.fixed_answers or vocabulary) for query in queries]

    def question_class(self, query: Query, candidates: Candidates) -> type[CompiledQuestion]:
        return NearestStatement
