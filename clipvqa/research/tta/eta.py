"""ETA (Niu et al., ICML 2022): minimise the entropy of predictions that are confident and unlike the earlier ones."""

import math

import torch

from clipvqa.research.tta.objective import Batch, Loss, Objective, entropy, relative_entropies
from clipvqa.research.tta.options import Options

ALPHA = 0.4  # E₀ = alpha · ln C
EPSILON = 0.4  # the cosine with the usual prediction from which one is redundant
MEMORY = 0.9


class Eta(Objective):
    learning_rate = 0.02

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._usual: dict[str, float] = {}  # a moving average of the selected predictions

    def loss(self, batch: Batch) -> Loss:
        alpha, (answers, probs) = self.options.alpha or ALPHA, batch.shared()
        usual = probs.new_tensor([self._usual.get(answer, 0.0) for answer in answers])
        cosines = probs @ usual / probs.norm(dim=1) / (math.hypot(*self._usual.values()) or 1)
        kept = (relative_entropies(batch.own) < alpha) & (cosines < EPSILON)
        if not kept.any():
            return Loss(None, {"selected": 0})
        self._remember(dict(zip(answers, probs[kept].mean(0).tolist(), strict=True)))
        rows = [row for row, selected in zip(batch.own, kept, strict=True) if selected]
        entropies = torch.stack(list(map(entropy, rows)))
        limits = entropies.new_tensor([alpha * math.log(len(row)) for row in rows])
        return Loss(((limits - entropies.detach()).exp() * entropies).mean(), {"selected": len(rows)})

    def _remember(self, mean: dict[str, float]) -> None:
        old = self._usual or mean
        self._usual = {key: MEMORY * old.get(key, 0) + (1 - MEMORY) * mean.get(key, 0) for key in old | mean}
