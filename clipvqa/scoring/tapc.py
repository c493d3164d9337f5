"""TAP-C (Song et al. 2022): T5 keeps the top k answers for the template, and the nearest prompt wins."""

from collections.abc import Sequence

from clipvqa.cache import Floats
from clipvqa.prompting.answer_filter import Candidates
from clipvqa.prompting.prompts import filled
from clipvqa.prompting.query import Query
from clipvqa.scoring.base import LOGIT_SCALE, Recipe, Scores, cosines, softmax


class TapC(Recipe):
    default_t5 = "google-t5/t5-large"

    def candidates(self, queries: Sequence[Query]) -> list[Candidates]:
        vocabulary = self.answer_filter.vocabulary
        filtered = [query for query in queries if not query.fixed_answers and len(vocabulary) > self.keep]
        gaps = [self.answer_filter.blanked(query.question, query.template) for query in filtered]
        kept = dict(zip(filtered, self.answer_filter.keep(gaps, self.keep), strict=True))
        return [kept.get(query) or Candidates.all_of(query.fixed_answers or vocabulary) for query in queries]

    def score(
        self, queries: Sequence[Query], candidates: Sequence[Candidates], images: Sequence[Floats]
    ) -> list[Scores]:
        results = []
        for query, kept, image in zip(queries, candidates, images, strict=True):
            prompts = [filled(query.template, answer) for answer in kept.answers]
            similarity = cosines(self.embedder.embed_texts([prompts])[0], image[0])
            priors = softmax(kept.log_priors) if kept.log_priors else None
            results.append(Scores(softmax(LOGIT_SCALE * similarity), prompts, similarity, priors, range(len(prompts))))
        return results
