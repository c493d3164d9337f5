"""Minimising a small smooth loss."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


def minimise(loss: Callable[..., Tensor], starts: Sequence[Tensor], steps: int = 100) -> list[Tensor]:
    """The arguments at which `loss` is least, by L-BFGS from `starts`."""
    values = [start.clone().requires_grad_() for start in starts]
    optimizer = torch.optim.LBFGS(values, max_iter=steps, history_size=10, line_search_fn="strong_wolfe")

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        value = loss(*values)
        value.backward()
        return value

    optimizer.step(evaluate)
    return [value.detach() for value in values]


def soft_cross_entropy(log_probs: Tensor, targets: Tensor) -> Tensor:
    """Summed over candidates, and over cases if there are many. A target is what that answer would score."""
    return -(targets * log_probs.masked_fill(targets == 0, 0)).sum()
