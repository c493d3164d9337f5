"""From a number of boxes to the chance of each count, of a range of them, and of the user's choices."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from clipvqa.base.arrays import Array, Floats, log_softmax
from clipvqa.prompting.meaning import MAX_COUNT
from clipvqa.scoring.compiled import log_of, with_absence
from clipvqa.tables.answers import range_of

COUNTS = tuple(map(str, range(MAX_COUNT + 1)))
_EVERY = np.arange(MAX_COUNT + 1)


def count_chances(numbers: Array, present: Floats, spread: float) -> Array:
    """[photos, 101]. They fall off more slowly around a large count, and 0 wins just where presence says no."""
    numbers = numbers.clip(1, MAX_COUNT)[:, None]
    return np.exp(with_absence(-abs(_EVERY - numbers) / (spread * numbers**0.75), _EVERY == 0, present))


def within(chances: Array, low: int, high: int) -> Array:
    """[photos]. It is over a half just where the likeliest count is in the range."""
    count, total = chances.argmax(1), chances[:, low : high + 1].sum(1)
    return np.where((low <= count) & (count <= high), total.clip(min=0.51), total.clip(max=0.49))


def among(chances: Array, choices: Sequence[str]) -> tuple[Array, Array]:
    """The choices' log-probabilities, and the chance that any is right. One that holds the likeliest count wins."""
    holds, count = _holds(tuple(choices)), chances.argmax(1)
    totals, wins = chances @ holds.T, holds[:, count].T
    totals = np.where((count[:, None] > 0) & (holds[:, 1:].sum(1) == 0) & ~wins.any(1, keepdims=True), 0, totals)
    most = np.where(wins.any(1), (totals * wins).max(1), 1)[:, None]
    totals = np.where(wins, totals, np.minimum(totals, 0.99 * most))
    return log_softmax(log_of(totals + 1e-6 * holds[:, 1:].any(1))), totals.sum(1).clip(max=1)


@lru_cache(maxsize=64)
def _holds(choices: tuple[str, ...]) -> Array:
    """[choices, 101]"""
    return np.array([[n in (own or ()) for n in range(MAX_COUNT + 1)] for own in map(range_of, choices)])
