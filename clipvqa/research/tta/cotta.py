"""CoTTA (Wang et al., CVPR 2022): learn from a weight-averaged teacher, and restore some weights at every step."""

import torch
from torch import Tensor

from clipvqa.research.tta.objective import Batch, Loss, Objective
from clipvqa.research.tta.options import Options

MEMORY, RESTORED = 0.999, 0.01


class Cotta(Objective):
    learning_rate = 0.02

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._rng = torch.Generator().manual_seed(0)

    def loss(self, batch: Batch) -> Loss:
        losses = [-own[taught.argmax()] for own, taught in zip(batch.own, batch.taught or batch.own, strict=True)]
        return Loss(torch.stack(losses).mean(), {"selected": len(losses)})

    def after_step(self, weights: dict[str, Tensor], first: dict[str, Tensor]) -> None:
        for name, weight in weights.items():
            self.teacher[name] = self.teacher.get(name, first[name]).lerp(weight, 1 - MEMORY)
            back = (torch.rand(weight.shape, generator=self._rng) < RESTORED).to(weight.device)
            weight.copy_(torch.where(back, first[name], weight))
