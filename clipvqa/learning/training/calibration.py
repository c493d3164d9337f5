"""Fitting an adapter's confidence to held-out labels."""

import numpy as np
import torch

from clipvqa.learning.labels.examples import Example
from clipvqa.learning.labels.verdict import points
from clipvqa.learning.training.optimise import minimise
from clipvqa.scoring.compiled import Scores
from clipvqa.scoring.confidence import Calibration


def calibrate(held_out: dict[Example, Scores]) -> Calibration:
    """The likeliest calibration, under a prior that keeps it near the plain probs while the labels are few."""
    if not held_out:
        return Calibration()
    rows = [(np.exp(s.log_probs.max()), s.fit) for s in held_out.values()]
    probs, fits = torch.tensor(rows, dtype=torch.float64).T
    earned = torch.tensor(points(held_out), dtype=torch.float64)

    def calibration(x: torch.Tensor) -> Calibration:
        return Calibration(x[0].exp(), x[1], x[2].exp())

    def loss(x: torch.Tensor) -> torch.Tensor:
        confidences = calibration(x).confidence(probs, fits).clamp(1e-9, 1 - 1e-9)
        return torch.nn.functional.binary_cross_entropy(confidences, earned, reduction="sum") + x.square().sum()

    best = calibration(*minimise(loss, [torch.zeros(3, dtype=torch.float64)]))
    return Calibration(*(round(float(value), 4) for value in (best.slope, best.shift, best.fit_power)))
