"""READ (Yang et al., ICLR 2024): move attention toward the modality that can be relied on."""

import math

import torch
from torch import Tensor

from clipvqa.research.tta.objective import Batch, Loss, Objective

GAMMA = 1 / math.e


def reliability_loss(confidences: Tensor) -> Tensor:
    """L_ra = mean c · log(e · gamma / c). It sharpens a prediction above gamma, and flattens one below."""
    return (confidences * (math.e * GAMMA / confidences).log()).mean()


def balance_loss(probs: Tensor) -> Tensor:
    """L_bal = Σ q log q, with q = softmax(Σ_batch probs)"""
    log_q = probs.sum(0).log_softmax(0)
    return (log_q.exp() * log_q).sum()


class Read(Objective):
    trains = "pooling"
    balances = True
    batch_size = 64
    learning_rate = 3e-5  # 1e-4 lost four points on a folder of rubbish, and 1e-5 changes no answer
    max_norm = math.inf

    def optimizer(self, groups: list[dict[str, object]]) -> torch.optim.Optimizer:
        return torch.optim.Adam(groups)

    def loss(self, batch: Batch) -> Loss:
        _, probs = batch.shared()
        return Loss(reliability_loss(probs.amax(1)) + balance_loss(probs), {"selected": len(probs)})
