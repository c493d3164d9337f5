"""Whether the support set helps T5 as demonstrations."""

import random
from dataclasses import replace

import numpy as np

from clipvqa.base.arrays import softmax
from clipvqa.learning.labels.examples import Example
from clipvqa.prompting.answer_filter import Candidates
from clipvqa.prompting.query import Query
from clipvqa.prompting.question import Kind
from clipvqa.prompting.shots import Shot, nearest_shots
from clipvqa.scoring.recipe import Recipe

_TRIED = 48  # questions of a kind; each costs a second run of T5
_FEWEST = 10


def choose_shots(support: dict[Example, Query], recipe: Recipe, wanted: str, seed: int) -> tuple[Shot, ...]:
    """With "auto", a kind of question gets them if they raise its right answers' log prior by two standard errors."""
    chosen: list[Shot] = []
    for kind in (Kind.OPEN, Kind.COUNT, Kind.YES_NO) if wanted != "no" else ():
        asked = {e: query for e, query in support.items() if query.question.kind is kind and recipe.asks_t5(query)}
        shots = [Shot(query.question.text, query.template.text, e.best_answer) for e, query in asked.items()]
        chosen += shots if wanted == "yes" or _help(shots, asked, recipe, seed) else []
    return tuple(chosen)


def _help(shots: list[Shot], asked: dict[Example, Query], recipe: Recipe, seed: int) -> bool:
    helped = [example for example in asked if nearest_shots(shots, example.question)]
    tried = random.Random(seed).sample(helped, min(_TRIED, len(helped)))
    if len(tried) < _FEWEST:
        return False
    taught = replace(recipe, answer_filter=recipe.answer_filter.taught(shots))
    queries = [asked[example] for example in tried]
    plain, shown = (np.array(list(map(_log_prior, tried, r.candidates(queries)))) for r in (recipe, taught))
    gains = shown - plain
    return bool(gains.mean() > 2 * gains.std(ddof=1) / len(gains) ** 0.5)


def _log_prior(example: Example, kept: Candidates) -> float:
    prior = softmax(kept.logits)
    return float(np.log(prior @ example.worth(kept.answers) + 1e-3))
