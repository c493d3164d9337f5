"""From a tuned model's confidence to the accuracy that such answers had on held-out labels."""

from dataclasses import dataclass, replace

import numpy as np

from clipvqa.scoring.arrays import Array, library, sigmoid
from clipvqa.scoring.base import Scores

_EDGE = 1e-6


@dataclass(frozen=True)
class Calibration:
    """Platt scaling of the best answer's share. With the defaults, the confidence is that share times the fit."""

    slope: Array = 1.0
    shift: Array = 0.0
    fit_power: Array = 1.0  # how far the recipe's doubt that any candidate is right still holds

    def confidence(self, share: Array, fit: Array) -> Array:
        share = share.clip(_EDGE, 1 - _EDGE)
        return sigmoid(self.slope * library(share).log(share / (1 - share)) + self.shift) * fit**self.fit_power

    def apply(self, scores: Scores) -> Scores:
        """The order of the candidates stays: the others shrink with the best, or make room for it."""
        scores = replace(scores, sharpness=1.0)  # it suits VQA's ten labels a row, not the user's
        shares = np.exp(scores.log_shares)
        best = int(shares.argmax())
        wanted = float(self.confidence(shares[best], scores.fit))
        if wanted <= shares[best]:
            return replace(scores, fit=wanted / shares[best])
        log_shares = scores.log_shares + np.log((1 - wanted + _EDGE**2) / (1 - shares[best]))
        log_shares[best] = np.log(wanted)
        return replace(scores, log_shares=log_shares, fit=1.0)
