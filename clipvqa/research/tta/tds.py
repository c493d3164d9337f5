"""TDS, test-time debiased self-supervision (Wen et al.): sharpen what the image decides, and flatten the rest."""

import torch
from torch import Tensor

from clipvqa.research.tta.objective import Batch, Loss, Objective, entropy, relative_entropies

QUANTILE = 0.5


def is_confident(relative: Tensor, alpha: float | None, quantile: float | None) -> Tensor:
    """entropy(p⁺) < alpha · ln C, or without an alpha, among the batch's surest rows."""
    return relative < alpha if alpha else relative <= relative.quantile(quantile or QUANTILE)


def is_biased(own: Tensor, other: Tensor) -> bool:
    """argmax p⁺ = argmax p⁻. Two candidates agree by chance, so there the wrong image must be at least as sure."""
    k = own.argmax()
    return bool(other[k] >= own[k] if len(own) == 2 else other.argmax() == k)


def bias_penalty(own: Tensor, other: Tensor) -> Tensor:
    """p⁺[k] + p⁻[k], with k = argmax p⁺"""
    k = own.argmax()
    return own[k].exp() + other[k].exp()


class Tds(Objective):
    needs_wrong_images = True
    learning_rate = 0.02

    def loss(self, batch: Batch) -> Loss:
        sure = is_confident(relative_entropies(batch.own), self.options.alpha, self.options.quantile)
        confident = [(own, other) for own, other, kept in zip(batch.own, batch.other, sure, strict=True) if kept]
        entropies = [entropy(own) for own, other in confident if not is_biased(own, other)]
        penalties = [bias_penalty(own, other) for own, other in confident if is_biased(own, other)]
        means = [torch.stack(terms).mean() for terms in (entropies, penalties) if terms]
        return Loss(torch.stack(means).sum() if means else None, {"selected": len(confident), "biased": len(penalties)})
