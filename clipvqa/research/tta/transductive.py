"""The method `folder`, which is fitted to all of a table's rows or a folder's photos before any is answered."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from clipvqa.base.arrays import Doubles, Floats
from clipvqa.base.batches import results_or_errors
from clipvqa.base.progress import log
from clipvqa.base.terminal import printable
from clipvqa.encoders.blocks import Tick, photo_blocks
from clipvqa.photos.folders import Listing
from clipvqa.photos.images import open_picture
from clipvqa.pipeline import Pipeline
from clipvqa.prompting.query import Query
from clipvqa.research.tta.method import Method, ScoredPicture
from clipvqa.research.tta.neighbours import FEWEST, MOST, Neighbourhood, suits
from clipvqa.results import Block
from clipvqa.scoring.compiled import CompiledQuestion, Scores
from clipvqa.tables.items import Item

Fitted = dict[Query, Neighbourhood]
_Sample = list[tuple[Floats, Doubles]]  # each photo's whole vector and log-probabilities


class Transductive(Method):
    _fitted: Fitted

    def for_items(self, items: Iterable[Item]) -> tuple[Method, Iterable[Item]]:
        own, items = copy(self), list(items)  # which shares the counts
        own._fitted = fit_to_rows(self.pipeline, items)
        return own, items

    def adapt(self, rows: list[ScoredPicture]) -> list[Scores]:
        images = self.start.recipe.embedder.embed_images([picture for picture, _ in rows])
        return [self._among(self._fitted, s[None], image[None])[0] for (_, s), image in zip(rows, images, strict=True)]

    def scan_blocks(self, folder: Listing, questions: Sequence[Item], tick: Tick | None) -> Iterator[Block]:
        fitted, covered = fit_to_folder(self.pipeline, folder, questions, tick), self.start.covers(questions)
        for block in self.pipeline.scan_blocks(folder, questions, tick):
            scores = [
                self._among(fitted, own, block.vectors[own.question.embedder.owner("image")]) if inside else own
                for own, inside in zip(block.scores, covered, strict=False)  # without a sound photo there are no scores
            ]
            yield replace(block, scores=scores)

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
        scored = pipeline.score(part)
        images = scored[0].question.embedder.embed_images([open_picture(item.source) for item in part])
        return [(s.question, image[0].copy(), s.log_probs) for s, image in zip(scored, images, strict=True)]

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
        log.warning("Questions without choices, such as %r, are answered as usual.", printable(others[0]))
    embedders = list(dict.fromkeys(question.embedder.owner("image") for question in suited.values()))
    samples: dict[Query, _Sample] = {query: [] for query in suited}
    rng, seen = random.Random(0), 0
    for _, errors, _, vectors in photo_blocks(folder, embedders, tick) if suited else ():
        photos = range(seen, seen := seen + errors.count(None))
        places = [n if n < MOST else rng.randrange(n + 1) for n in photos]  # reservoir sampling
        kept = {place: n for n, place in enumerate(places) if place < MOST}
        for query, question in suited.items() if kept else ():
            images = vectors[question.embedder.owner("image")][list(kept.values())]
            for place, image, log_probs in zip(kept, images, question.logits(images), strict=True):
                samples[query][place : place + 1] = [(image[0].copy(), log_probs)]
    return _fitted(samples)


def _fitted(samples: dict[Query, _Sample]) -> Fitted:
    enough = {query: map(np.array, zip(*own, strict=True)) for query, own in samples.items() if len(own) >= FEWEST}
    if not enough:
        log.warning("--adapt folder changes nothing here. It needs a question with choices, and %d photos.", FEWEST)
    return {query: Neighbourhood.of(*arrays) for query, arrays in enough.items()}
