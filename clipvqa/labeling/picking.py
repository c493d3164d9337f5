"""Which rows to label next: doubtful ones, spread over the questions and unlike each other."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clipvqa.data.answers import folded
from clipvqa.data.arrays import Floats
from clipvqa.data.batches import results_or_errors
from clipvqa.data.images import open_picture
from clipvqa.data.items import Item
from clipvqa.data.predictions import Guess
from clipvqa.data.progress import log
from clipvqa.encoders.embedder import Embedder
from clipvqa.errors import ClipVQAError

_POOL = 10  # doubtful rows that are compared, for each one picked


@dataclass(frozen=True, eq=False)
class Doubt:
    item: Item
    guess: Guess

    @property
    def question(self) -> str:
        return folded(self.item.question)


def pick_rows(rows: Sequence[Doubt], count: int, embedder: Embedder) -> list[Doubt]:
    """Greedily: a row's worth is its doubt, times its distance from the picks so far.

    A question's worth falls with each of its picks, so that one hard question doesn't take them all.
    """
    vectors = _vectors(_pool(rows, _POOL * count), embedder)
    pool, images = list(vectors), np.array(list(vectors.values()))
    images = images - images.mean(0)
    images /= np.linalg.norm(images, axis=1, keepdims=True).clip(min=1e-9)
    questions = np.unique([row.question for row in pool], return_inverse=True)[1]
    worth = np.array([1.001 - row.guess[1] for row in pool])
    distance, picks = np.ones(len(pool)), Counter[int]()
    picked = []
    for _ in range(min(count, len(pool))):
        best = int(np.argmax(worth * (distance + 1e-3)))
        picked.append(pool[best])
        same = questions == questions[best]
        distance = np.minimum(distance, 1 - (images @ images[best]).clip(0, 1) * np.where(same, 1, 0.5))
        picks[questions[best]] += 1
        worth[same] *= picks[questions[best]] / (picks[questions[best]] + 1)
        worth[best] = -np.inf
    return picked


def _pool(rows: Sequence[Doubt], size: int) -> list[Doubt]:
    """Each question's most doubtful row, then each one's second, and so on."""
    seen: dict[str, int] = defaultdict(int)
    places = {}
    for row in sorted(rows, key=lambda row: row.guess[1]):
        seen[row.question] += 1
        places[row] = seen[row.question]
    return sorted(places, key=places.__getitem__)[:size]


def _vectors(rows: Sequence[Doubt], embedder: Embedder) -> dict[Doubt, Floats]:
    def embed(part: list[Doubt]) -> list[Floats]:
        return list(embedder.embed_images([open_picture(row.item.source) for row in part])[:, 0].copy())

    results = dict(zip(rows, results_or_errors(rows, embed), strict=True))
    errors = [result for result in results.values() if isinstance(result, str)]
    if len(errors) == len(rows):
        raise ClipVQAError(f"No photo of the results can be read. {errors[0]} --images says where the paths start.")
    if errors:
        log.warning("Passed over %d rows whose photo can't be read. %s", len(errors), errors[0])
    return {row: result for row, result in results.items() if not isinstance(result, str)}
