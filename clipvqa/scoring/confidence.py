"""From a tuned model's confidence to the accuracy that such answers had on held-out labels."""

from dataclasses import dataclass

import numpy as np

from clipvqa.base.arrays import Array, Doubles, namespace, sigmoid

_EDGE = 1e-6


@dataclass(frozen=True)
class Calibration:
    """Platt scaling of the best answer's probability. With the defaults, the confidence is that times the fit."""

    slope: Array = 1.0
    shift: Array = 0.0
    fit_power: Array = 1.0  # how far the recipe's doubt that any candidate is right still holds

    def confidence(self, best: Array, fit: Array) -> Array:
        best = best.clip(_EDGE, 1 - _EDGE)
        return sigmoid(self.slope * namespace(best).log(best / (1 - best)) + self.shift) * fit**self.fit_power

    def apply(self, probs: Doubles, fit: Doubles) -> Doubles:
        """[photos, candidates]. The order stays: the others shrink with the best, or make room for it."""
        best = probs.max(-1)
        wanted = self.confidence(best, fit)
        confidences = probs * np.minimum(wanted / best, (1 - wanted) / (1 - best).clip(min=_EDGE**2))[:, None]
        confidences[np.arange(len(probs)), probs.argmax(-1)] = wanted
        return np.asarray(confidences)
