"""How far confidences can be trusted: calibration error, and accuracy against coverage."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from clipvqa.base.arrays import Doubles
from clipvqa.base.columns import BLOCK, blocks_of, coded

_BINS = 10
_STRIDE = 61  # between the rows that show how confidences are spread: a prime, since questions come in turn


@dataclass(frozen=True)
class Bin:
    """The rows whose confidence lies in one tenth of its range. Both means run from 0 to 1."""

    confidence: float
    accuracy: float
    questions: int


@dataclass(frozen=True)
class Covered:
    """The most confident `coverage` percent of the rows."""

    coverage: int
    accuracy: float
    min_confidence: float


@dataclass(frozen=True)
class Reliability:
    error: float  # the expected calibration error
    bins: list[Bin]
    coverage: list[Covered]
    coverage_by_type: dict[str, list[Covered]]


def reliability(confidences: Sequence[float], scores: Sequence[float], types: Sequence[str]) -> Reliability:
    """A confidence is calibrated if it equals the mean score of the rows that have it."""
    kinds, counts = coded(types), Counter(types)
    names = sorted(counts)
    numbers = kinds.map({name: n for n, name in enumerate(names)}.get)

    def blocks() -> Iterator[Doubles]:  # [3, rows]
        return map(np.stack, zip(blocks_of(confidences), blocks_of(scores), numbers.blocks(), strict=True))

    sums = np.zeros((_BINS, 3))
    for sure, earned, _ in blocks():
        place = np.minimum((sure * _BINS).astype(int), _BINS - 1)
        sums += [(sure[rows].sum(), earned[rows].sum(), rows.sum()) for rows in (place == n for n in range(_BINS))]
    bins = [Bin(round(sure / n, 4), round(earned / n, 4), int(n)) for sure, earned, n in sums.tolist() if n]
    error = sum(part.questions * abs(part.confidence - part.accuracy) for part in bins) / len(kinds)
    overall, by_type = _Curve(len(kinds)), {name: _Curve(counts[name]) for name in names}
    for sure, earned, kind in _surest_first(blocks):
        overall.add(sure, earned)
        for n, curve in enumerate(by_type.values()):
            curve.add(sure[kind == n], earned[kind == n])
    return Reliability(round(error, 4), bins, overall.points, {name: own.points for name, own in by_type.items()})


def _surest_first(blocks: Callable[[], Iterator[Doubles]]) -> Iterator[Doubles]:
    """A stable sort by the first row that holds about a block at a time: it takes one range of values after another."""
    sample, above = np.sort(np.concatenate([block[0, ::_STRIDE].copy() for block in blocks()]))[::-1], np.inf
    for least in [*np.unique(sample[:: 1 + BLOCK // _STRIDE][1:])[::-1], -np.inf]:
        between = np.hstack([block[:, (least < block[0]) & (block[0] < above)] for block in blocks()])
        yield between[:, np.argsort(-between[0], kind="stable")]
        yield from (block[:, block[0] == least] for block in blocks())
        above = least


class _Curve:
    """Of `count` rows, which come in their order."""

    def __init__(self, count: int) -> None:
        self._ends = {percent: math.ceil(count * percent / 100) for percent in range(5, 101, 5)}
        self._seen, self._earned, self.points = 0, 0.0, list[Covered]()

    def add(self, confidences: Doubles, scores: Doubles) -> None:
        for percent, end in self._ends.items():
            if 0 < (taken := end - self._seen) <= len(scores):
                mean = (self._earned + float(scores[:taken].sum())) / end
                self.points.insert(0, Covered(percent, round(100 * mean, 2), float(confidences[taken - 1])))
        self._seen, self._earned = self._seen + len(scores), self._earned + float(scores.sum())
