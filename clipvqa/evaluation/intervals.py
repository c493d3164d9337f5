"""Figures with 95% intervals."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat

import numpy as np

from clipvqa.base.arrays import Doubles
from clipvqa.base.columns import Coded, Numbers, blocks_of, coded

_RESAMPLES, _GROUPS = 1000, 2000

Scores = Doubles | Sequence[float]


@dataclass(frozen=True)
class Figure:
    """A percentage with its 95% interval."""

    accuracy: float
    low: float
    high: float
    questions: int


class Resampler:
    """A seeded bootstrap over images, since the questions about one image are not independent.

    Two runs over the same images get the same draws, so the figure of their difference is a paired one. Beyond 2,000,
    the images are dealt at random into that many groups, whose means vary as much, and take no more memory to draw.
    """

    def __init__(self, images: Sequence[str]) -> None:
        names = sorted(set(images))
        count, random = min(len(names), _GROUPS), np.random.default_rng(0)
        groups = random.permutation(len(names)) % count if len(names) > count else np.arange(count)
        self._group_of = Numbers("H", map(lru_cache(1)(lambda image: groups[bisect_left(names, image)]), images))
        self._draws = np.ones((1 + _RESAMPLES, count), dtype=np.uint8)  # row 0 is the sample itself
        for row in self._draws[1:]:
            row[:] = np.bincount(random.integers(count, size=count), minlength=count)

    def mean(self, scores: Scores) -> Figure:
        return self.figure(scores, Coded(["all"], Numbers("B", repeat(0, len(scores)))), {"all": 1.0})

    def figure(self, scores: Scores, types: Sequence[str], weights: dict[str, float]) -> Figure:
        """The weighted sum of each type's mean score."""
        means, counts = zip(*(self._means(scores, coded(types).map(name.__eq__)) for name in weights), strict=True)
        values = 100 * np.sum([weight * own for weight, own in zip(weights.values(), means, strict=True)], axis=0)
        low, high = np.nanpercentile(values, [2.5, 97.5])
        return Figure(round(float(values[0]), 2), round(float(low), 2), round(float(high), 2), sum(counts))

    def _means(self, scores: Scores, wanted: Coded[bool]) -> tuple[Doubles, int]:
        """In each draw; and the number of rows."""
        sums, counts = np.zeros(self._draws.shape[1]), np.zeros(self._draws.shape[1], int)
        for groups, earned, mask in zip(self._group_of.blocks(), blocks_of(scores), wanted.blocks(), strict=True):
            np.add.at(sums, groups[mask], earned[mask])
            np.add.at(counts, groups[mask], 1)
        draws = self._draws[:, used := np.flatnonzero(counts)]
        with np.errstate(invalid="ignore"):  # a draw may miss a rare type altogether
            return np.asarray((draws @ sums[used]) / (draws @ counts[used])), int(counts.sum())
