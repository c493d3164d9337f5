"""Figures with 95% intervals."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clipvqa.base.arrays import Doubles

_RESAMPLES, _GROUPS = 1000, 2000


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
        self._image_of = groups[np.fromiter((bisect_left(names, image) for image in images), int)]
        self._draws = np.ones((1 + _RESAMPLES, count), dtype=np.uint8)  # row 0 is the sample itself
        for row in self._draws[1:]:
            row[:] = np.bincount(random.integers(count, size=count), minlength=count)

    def mean(self, scores: Doubles) -> Figure:
        return self.figure(scores, ["all"] * len(scores), {"all": 1.0})

    def figure(self, scores: Doubles, types: Sequence[str], weights: dict[str, float]) -> Figure:
        """The weighted sum of each type's mean score."""
        masks = {name: np.asarray(types, object) == name for name in weights}
        values = 100 * np.sum([weight * self._means(scores, masks[name]) for name, weight in weights.items()], axis=0)
        low, high = np.nanpercentile(values, [2.5, 97.5])
        questions = sum(int(mask.sum()) for mask in masks.values())
        return Figure(round(float(values[0]), 2), round(float(low), 2), round(float(high), 2), questions)

    def _means(self, scores: Doubles, mask: NDArray[np.bool_]) -> Doubles:
        images, image_of = np.unique(self._image_of[mask], return_inverse=True)
        draws = self._draws[:, images]
        with np.errstate(invalid="ignore"):  # a draw may miss a rare type altogether
            return np.asarray((draws @ np.bincount(image_of, scores[mask])) / (draws @ np.bincount(image_of)))
