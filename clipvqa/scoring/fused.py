"""The default recipe: T5's prior and the image's evidence, summed.

On training rows, 150 candidates slow T5 for a small gain, and Flan-T5's own beams reach no further right answer. The
photo's own 32 best captions reach more right answers, which then don't win.
"""

from collections.abc import Sequence
from functools import cached_property

from clipvqa.encoders.registry import DEFAULT_MODEL
from clipvqa.prompting.alternatives import is_catch_all
from clipvqa.prompting.answer_filter import Candidates
from clipvqa.prompting.query import Query, is_yes_no
from clipvqa.prompting.question import Kind
from clipvqa.scoring.compiled import CompiledQuestion, form_of
from clipvqa.scoring.counts import COUNTS
from clipvqa.scoring.evidence import ChoiceQuestion, CountQuestion, OpenQuestion, YesNoQuestion
from clipvqa.scoring.presence import CatchAllQuestion, PresenceQuestion, QualityQuestion
from clipvqa.scoring.profile import UNFITTED, is_literal
from clipvqa.scoring.recipe import Recipe
from clipvqa.scoring.things import ThingsQuestion
from clipvqa.tables.answers import count_of

_WHOLE_COUNTS = 11  # 0 to 10 in the default vocabulary, for a count from the whole photo
_FORMS = {"open": OpenQuestion, "yes/no": YesNoQuestion, "count": CountQuestion}


class Fused(Recipe):
    name = "fused"
    default_model = DEFAULT_MODEL
    default_keep = 64
    uses_profile = True

    def candidates(self, queries: Sequence[Query]) -> list[Candidates]:
        given = {query: self._given_answers(query) for query in queries}
        free = [query for query, answers in given.items() if not answers]
        gaps = [self.answer_filter.blanked(query.question, query.template) for query in free]
        found = dict(zip(free, self.answer_filter.keep(gaps, self.keep), strict=True))
        closed = [query for query, answers in given.items() if form_of(query, answers) != "open"]
        closed = list(filter(_has_a_prior, closed))
        weighed = self.answer_filter.weigh([query.question for query in closed], [given[query] for query in closed])
        found.update(zip(closed, weighed, strict=True))
        return [found.get(query) or Candidates.all_of(given[query]) for query in queries]

    def asks_t5(self, query: Query) -> bool:
        return _has_a_prior(query) and (not query.fixed_answers or is_yes_no(query.fixed_answers))

    def question_class(self, query: Query, candidates: Candidates) -> type[CompiledQuestion]:
        if self.profile is UNFITTED:
            self.embedder.say_once("%s has no profile, so it gets unfitted scalars. `clipvqa profile fit` makes one.")
        if query.is_of_things:
            return ThingsQuestion
        if query.sought or query.captions:
            return PresenceQuestion if query.sought else QualityQuestion
        form, fixed = form_of(query, candidates.answers), query.fixed_answers
        if form != "open" or not fixed:
            return _FORMS[form]
        named = [answer for answer in fixed if not is_catch_all(answer)]
        catches = 0 < len(named) < len(fixed) and not is_yes_no(named) and not self.is_literal
        return CatchAllQuestion if catches else ChoiceQuestion

    @property
    def is_literal(self) -> bool:
        return is_literal(self.profile)

    def _given_answers(self, query: Query) -> tuple[str, ...]:
        counts = COUNTS if query.is_of_things else self._counts
        return query.fixed_answers or (counts if query.question.kind is Kind.COUNT else ())

    @cached_property
    def _counts(self) -> tuple[str, ...]:
        """The vocabulary's smallest numbers, each in its shortest spelling. With none, counting is an open question."""
        spellings = {
            count_of(answer): answer for answer in sorted(self.answer_filter.vocabulary, key=len, reverse=True)
        }
        return tuple(spellings[count] for count in sorted(n for n in spellings if n is not None)[:_WHOLE_COUNTS])


def _has_a_prior(query: Query) -> bool:
    """Of what is there, T5's guess would only add noise."""
    return not (query.sought or query.captions or query.is_of_things)
