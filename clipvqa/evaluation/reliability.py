"""How far confidences can be trusted: calibration error, and accuracy against coverage."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clipvqa.base.arrays import Doubles

_BINS = 10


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
    sure, earned, kinds = np.array(confidences), np.array(scores), np.array(types)
    place = np.minimum((sure * _BINS).astype(int), _BINS - 1)
    bins = [
        Bin(round(float(sure[rows].mean()), 4), round(float(earned[rows].mean()), 4), int(rows.sum()))
        for rows in (place == n for n in np.unique(place))
    ]
    error = sum(part.questions * abs(part.confidence - part.accuracy) for part in bins) / len(sure)
    by_type = {kind: _coverage(sure[kinds == kind], earned[kinds == kind]) for kind in sorted(set(types))}
    return Reliability(round(error, 4), bins, _coverage(sure, earned), by_type)


def _coverage(confidences: Doubles, scores: Doubles) -> list[Covered]:
    order = np.argsort(-confidences, kind="stable")
    kept = {percent: order[: math.ceil(len(order) * percent / 100)] for percent in range(100, 0, -5)}
    return [
        Covered(percent, round(100 * float(scores[rows].mean()), 2), float(confidences[rows[-1]]))
        for percent, rows in kept.items()
    ]
