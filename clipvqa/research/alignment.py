"""Losses that make two domains look alike: UDAM (WACV 2025), DANN (Ganin et al. 2016) and MMD (Long et al. 2015).

Each is a sum over the rows of one domain, so that a batch can go through the model in small passes.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cosine_similarity, normalize

SOURCE, TARGET = 0, 1
ALPHA = 0.9  # the tokens' share of UDAM's loss
PAPERS_TOKENS = 32
_HIDDEN = 256
_REMEMBERED = 32  # rows of each domain, for MMD


@dataclass(frozen=True)
class Features:
    """Unit vectors in the space that images share with texts."""

    image: Tensor  # [rows, width]
    question: Tensor  # [rows, width]
    tokens: Tensor  # [rows, patches, width]
    queried: Tensor  # [rows, width]: what the domain query read


def reversed_gradient(features: Tensor, strength: float) -> Tensor:
    """The same values. The discriminator behind them descends its loss, and the model before them ascends it."""
    return features.detach() - strength * (features - features.detach())


def domain_loss(logits: Tensor, domain: int) -> Tensor:
    return binary_cross_entropy_with_logits(logits, torch.full_like(logits, domain), reduction="none")


def token_weights(tokens: Tensor, context: Tensor) -> Tensor:
    """Each token's cosine to the context, zero if negative, normalised to sum to 1."""
    return normalize(cosine_similarity(tokens, context[:, None], dim=-1).clamp(min=0), p=1, dim=-1)


def sqfa(losses: Tensor, weights: Tensor) -> Tensor:
    """(1/n) Σ wᵢ · BCEᵢ, for each row. The weights sum to 1, so n stays the paper's however many tokens there are."""
    return (weights * losses).sum(-1) / PAPERS_TOKENS


def udam(token_loss: Tensor, text_loss: Tensor, query_loss: Tensor) -> Tensor:
    """alpha · L_SQFA + (1 - alpha) · (L_SCFA + L_DQFA)"""
    return ALPHA * token_loss + (1 - ALPHA) * (text_loss + query_loss)


def kernel(first: Tensor, second: Tensor) -> Tensor:
    """The mean of Gaussian kernels of five widths. Squared distances between unit vectors lie between 0 and 4."""
    distances = (first[:, None] - second).square().sum(-1)
    return torch.stack([(-distances / width).exp() for width in (0.25, 0.5, 1, 2, 4)]).mean(0)


def witness(rows: Tensor, own: Tensor, other: Tensor) -> Tensor:
    """Its mean over each domain's rows sums to MMD². With `own` and `other` fixed, its gradient is half of MMD²'s."""
    return kernel(rows, own).mean(1) - kernel(rows, other).mean(1)


class Alignment(nn.Module):
    default_strength: float  # λ

    def __init__(self, width: int, strength: float | None) -> None:
        super().__init__()
        self.strength = strength or self.default_strength


class Udam(Alignment):
    default_strength = 0.003

    def __init__(self, width: int, strength: float | None) -> None:
        super().__init__(width, strength)
        self.from_text, self.from_query = nn.Linear(width, width), nn.Linear(width, width)
        self.of_pooled, self.of_tokens = _discriminator(width), _discriminator(width)

    def forward(self, features: Features, domain: int) -> Tensor:
        """The two linear layers are on the discriminators' side, so the gradient is reversed before them."""
        tokens, question, queried = (
            reversed_gradient(vectors, self.strength)
            for vectors in (features.tokens, features.question, features.queried)
        )
        weights = token_weights(features.tokens, features.question).detach()
        return udam(
            sqfa(domain_loss(self.of_tokens(tokens)[..., 0], domain), weights),
            domain_loss(self.of_pooled(self.from_text(question))[..., 0], domain),
            domain_loss(self.of_pooled(self.from_query(queried))[..., 0], domain),
        ).sum()


class Dann(Alignment):
    default_strength = 0.1

    def __init__(self, width: int, strength: float | None) -> None:
        super().__init__(width, strength)
        self.discriminator = _discriminator(2 * width)

    def forward(self, features: Features, domain: int) -> Tensor:
        return domain_loss(self.discriminator(reversed_gradient(_joint(features), self.strength)), domain).sum()


class Mmd(Alignment):
    """A pass holds a few rows of one domain, so it is compared with the latest rows of both."""

    default_strength = 1.0
    latest: Tensor

    def __init__(self, width: int, strength: float | None) -> None:
        super().__init__(width, strength)
        self.register_buffer("latest", torch.zeros(2, _REMEMBERED, 2 * width))

    def forward(self, features: Features, domain: int) -> Tensor:
        rows = _joint(features)
        own, other = (kept[kept.any(1)] for kept in (self.latest[domain], self.latest[1 - domain]))
        self.latest[domain] = torch.cat([rows.detach(), self.latest[domain]])[:_REMEMBERED]
        return 2 * self.strength * witness(rows, own, other).sum() if len(own) and len(other) else 0 * rows.sum()


ALIGNMENTS = {"udam": Udam, "dann": Dann, "mmd": Mmd}


def _joint(features: Features) -> Tensor:
    return torch.cat([features.image, features.question], -1) / 2**0.5


def _discriminator(width: int) -> nn.Module:
    return nn.Sequential(nn.LayerNorm(width), nn.Linear(width, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, 1))
