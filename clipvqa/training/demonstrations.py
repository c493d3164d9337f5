"""Whether the support set helps the answer filter as demonstrations."""

import random
from dataclasses import replace

import numpy as np

from clipvqa.data.arrays import softmax
from clipvqa.labeling.examples import Example
from clipvqa.prompting.answer_filter import Candidates
from clipvqa.prompting.query import Query
from clipvqa.prompting.question import Kind
from clipvqa.prompting.shots import Shot, nearest_shots
from clipvqa.scoring.recipe import Recipe

_TRIED = 48  # questions; each costs a second run of the filter
_FEWEST = 10


def choose_shots(support: dict[Example, Query], recipe: Recipe, wanted: str, seed: int) -> tuple[Shot, ...]:
    """With "auto", they are shown if they raise the right answers' log prior by two standard errors."""
    free = {e: query for e, query in support.items() if query.question.kind is Kind.OPEN and not query.fixed_answers}
    shots = tuple(Shot(query.question.text, query.template.text, e.best_answer) for e, query in free.items())
    if wanted != "auto":
        return shots if wanted == "yes" else ()
    helped = [example for example in free if nearest_shots(shots, example.question)]
    tried = random.Random(seed).sample(helped, min(_TRIED, len(helped)))
    if len(tried) < _FEWEST:
        return ()
    taught = replace(recipe, answer_filter=recipe.answer_filter.taught(shots))
    queries = [free[example] for example in tried]
    plain, shown = (np.array(list(map(_log_prior, tried, r.candidates(queries)))) for r in (recipe, taught))
    gains = shown - plain
    return shots if gains.mean() > 2 * gains.std(ddof=1) / len(gains) ** 0.5 else ()


def _log_prior(example: Example, kept: Candidates) -> float:
    prior = softmax(kept.logits)
    return float(np.log(prior @ example.worth(kept.answers) + 1e-3))
