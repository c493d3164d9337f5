"""Tent (Wang et al., ICLR 2021): minimise the entropy of every prediction."""

import torch

from clipvqa.research.tta.objective import Batch, Loss, Objective, entropy


class Tent(Objective):
    learning_rate = 0.02

    def loss(self, batch: Batch) -> Loss:
        return Loss(torch.stack(list(map(entropy, batch.own))).mean(), {"selected": len(batch.own)})
