"""Fitting the fusion MLP on frozen vectors."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from clipvqa.base.arrays import Floats
from clipvqa.research.entailment.head import centered, fuse, logits
from clipvqa.research.entailment.pairs import LABELS

_BATCH = 128
_COSINE_UNITS = 32


@dataclass(frozen=True)
class Fitting:
    noise: float = 1.0  # on the premise, as a multiple of its length. An image matches a text less closely than a text.
    clutter: float = 1.0  # the weight of a random other premise in it. A photo shows more than its caption says.
    members: int = 3  # MLPs whose logits are averaged, since one alone varies with its seed
    hidden: int = 512
    dropout: float = 0.3
    epochs: int = 6
    least_steps: int = 200
    learning_rate: float = 3e-3
    input_rate: float = 3e-5  # thousands of inputs move a hidden unit together
    weight_decay: float = 0.1


UNDISTURBED = Fitting(noise=0.0, clutter=0.0)  # for premises that are images already


def fit_layers(premises: Floats, hypotheses: Floats, labels: list[int], seed: int, how: Fitting) -> dict[str, Floats]:
    """Both sets of vectors are centered already. The members lie side by side, as one wider MLP."""
    rows, rng = (torch.tensor(premises), torch.tensor(hypotheses), torch.tensor(labels)), torch.Generator()
    rng.manual_seed(seed)
    return joined([_fit_member(*rows, rng, how) for _ in range(how.members)])


def joined(members: list[dict[str, Floats]]) -> dict[str, Floats]:
    each = {name: [layers[name] for layers in members] for name in members[0]}
    return {
        "hidden.weight": np.concatenate(each["hidden.weight"]),
        "hidden.bias": np.concatenate(each["hidden.bias"]),
        "output.weight": np.concatenate(each["output.weight"], 1) / np.float32(len(members)),
        "output.bias": np.mean(each["output.bias"], 0),
    }


def _fit_member(a: Tensor, b: Tensor, targets: Tensor, rng: torch.Generator, how: Fitting) -> dict[str, Floats]:
    width = 5 * a.shape[1]
    layers = {
        "hidden.weight": torch.randn(how.hidden, width, generator=rng) * 0.1 / width**0.5,
        "hidden.bias": torch.zeros(how.hidden),
        "output.weight": torch.randn(len(LABELS), how.hidden, generator=rng) / how.hidden**0.5,
        "output.bias": torch.zeros(len(LABELS)),
    }
    # Some units start as thresholds on the mean of a ⊙ b, the cosine, which is what carries over between modalities.
    layers["hidden.weight"][:_COSINE_UNITS, -a.shape[1] :] += 10 / a.shape[1]
    layers["hidden.bias"][:_COSINE_UNITS] = -torch.linspace(-1, 4, _COSINE_UNITS)
    wide, *others = (tensor.requires_grad_() for tensor in layers.values())
    groups = [{"params": [wide], "lr": how.input_rate}, {"params": others, "lr": how.learning_rate}]
    optimizer = torch.optim.AdamW(groups, weight_decay=how.weight_decay, fused=True)
    steps = max(how.least_steps, how.epochs * len(a) // _BATCH)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    for _ in range(steps):
        rows = torch.randint(len(a), (_BATCH,), generator=rng)
        cluttered = a[rows] + how.clutter * a[torch.randint(len(a), (_BATCH,), generator=rng)]
        noisy = centered(cluttered + how.noise * torch.randn(cluttered.shape, generator=rng), 0)
        kept = (torch.rand(_BATCH, how.hidden, generator=rng) >= how.dropout) / (1 - how.dropout)
        optimizer.zero_grad()
        torch.autograd.backward(cross_entropy(logits(layers, fuse(noisy, b[rows]), kept), targets[rows]))
        optimizer.step()
        schedule.step()
    return {name: tensor.detach().numpy() for name, tensor in layers.items()}
