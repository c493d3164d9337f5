"""The method `folder`, which is fitted to all of a table's rows or a folder's photos before any is answered."""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy

import numpy as np

from clipvqa.base.arrays import Doubles, Floats
from clipvqa.base.batches import results_or_errors
from clipvqa.base.progress import log
from clipvqa.base.terminal import printable
from clipvqa.photos.folders import Listing
from clipvqa.pipeline import Pipeline, Scored
from clipvqa.prompting.query import Query
from clipvqa.research.tta.method import AdaptBlock, Method
from clipvqa.research.tta.neighbours import FEWEST, MOST, Neighbourhood, suits
from clipvqa.scoring.compiled import CompiledQuestion, Scores
from clipvqa.store.views import Tick, photo_blocks
from clipvqa.tables.items import Item

Fitted = dict[Query, Neighbourhood]
_Sample = list[tuple[Floats, Doubles]]  # each photo's whole vector and log-probabilities


class Transductive(Method):
    _fitted: Fitted

    def for_items(self, items: Iterable[Item]) -> tuple[Method, Iterable[Item]]:
        own, items = copy(self), list(items)  # which shares the counts
        own._fitted = fit_to_rows(self.pipeline, items)
        return own, items

    def adapt(self, rows: list[Scored]) -> list[Scores]:
        return [self._among(self._fitted, row.scores[None], row.vectors[None])[0] for row in rows]

    def for_folder(self, photos: Listing, questions: Sequence[Item], tick: Tick | None) -> AdaptBlock:
        fitted, covered = fit_to_folder(self.pipeline, photos, questions, tick), self.start.covers(questions)
        return lambda block, before: [
            self._among(fitted, own, block.views[own.question.embedder.photos].vectors) if inside else own
            for own, inside in zip(before, covered, strict=True)
        ]

    def _among(self, fitted: Fitted, before: Scores, images: Floats) -> Scores:
        if before.question.query not in fitted:
            return before
        after = fitted[before.question.query].apply(before, images)
        self.counts.update(selected=len(images))
        self.count(before, after)
        return after


def fit_to_rows(pipeline: Pipeline, items: Sequence[Item]) -> Fitted:
    rows: dict[Query, list[Item]] = defaultdict(list)
    for item, query in zip(items, results_or_errors(items, pipeline.recipe.queries), strict=True):
        if not isinstance(query, str) and (query.choices or query.question.options):
            rows[query].append(item)

    def observe(part: list[Item]) -> list[tuple[CompiledQuestion, Floats, Doubles]]:
        return [(scores.question, vectors[0].copy(), scores.log_probs) for _, vectors, scores in pipeline.score(part)]

    samples: dict[Query, _Sample] = defaultdict(list)
    for own in (own for own in rows.values() if len(own) >= FEWEST):
        for row in results_or_errors(random.Random(0).sample(own, min(len(own), MOST)), observe):
            if not isinstance(row, str) and suits(row[0]):
                samples[row[0].query].append(row[1:])
    return _fitted(samples)


def fit_to_folder(pipeline: Pipeline, folder: Listing, questions: Sequence[Item], tick: Tick | None) -> Fitted:
    """It reads the whole index, and keeps a seeded random sample."""
    compiled = pipeline.compile_for_scan(questions)
    suited = {question.query: question for question in compiled if suits(question)}
    if others := [item.question for item, q in zip(questions, compiled, strict=True) if not suits(q)]:
        log.warning(
            "--adapt folder is for choices about the whole photo. It leaves other questions alone, such as %r.",
            printable(others[0]),
        )
    sources = [question.embedder.photos for question in suited.values()]
    samples: dict[Query, _Sample] = {query: [] for query in suited}
    rng, seen = random.Random(0), 0
    for _, errors, views in photo_blocks(folder, sources, tick) if suited else ():
        photos = range(seen, seen := seen + errors.count(None))
        places = [n if n < MOST else rng.randrange(n + 1) for n in photos]  # reservoir sampling
        kept = {place: n for n, place in enumerate(places) if place < MOST}
        for query, question in suited.items() if kept else ():
            images = views[question.embedder.photos].vectors[list(kept.values())]
            for place, image, log_probs in zip(kept, images, question.logits(images), strict=True):
                samples[query][place : place + 1] = [(image[0].copy(), log_probs)]
    return _fitted(samples)


def _fitted(samples: dict[Query, _Sample]) -> Fitted:
    enough = {query: map(np.array, zip(*own, strict=True)) for query, own in samples.items() if len(own) >= FEWEST}
    if not enough:
        log.warning("--adapt folder changes nothing here. It needs a question with choices, and %d photos.", FEWEST)
    return {query: Neighbourhood.of(*arrays) for query, arrays in enough.items()}
