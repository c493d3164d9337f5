"""What a test-time objective is given, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import ClassVar

import torch
from torch import Tensor

from clipvqa.research.tta.method import united
from clipvqa.research.tta.options import OBJECTIVES, Options


@dataclass(frozen=True)
class Batch:
    """Each row's log-probabilities, before any calibration. Rows differ in their candidates."""

    answers: Sequence[Sequence[str]]
    own: Sequence[Tensor]  # with the row's own image
    other: Sequence[Tensor] = ()  # with a wrong image, for an objective that asks for it
    views: Sequence[Tensor] = ()  # likewise, with each view of the image alone, [views, candidates]
    taught: Sequence[Tensor] = ()  # by the objective's teacher, once it has one

    def shared(self) -> tuple[list[str], Tensor]:
        """The union of the candidates, and the probabilities over it, [rows, answers]."""
        keys, columns = united(self.answers)
        rows = [
            own.new_zeros(len(keys)).index_add(0, torch.tensor(places), own.exp())
            for places, own in zip(columns, self.own, strict=True)
        ]
        return keys, torch.stack(rows)


@dataclass(frozen=True)
class Loss:
    value: Tensor | None  # None if no row was selected
    counts: dict[str, int] = field(default_factory=dict)  # of rows: "selected", and perhaps "biased"


class Objective:
    """One instance serves one stream, until its weights are reset."""

    trains: ClassVar[str] = "binor"  # a method of `parameters.select`
    balances: ClassVar[bool] = False  # whether the weights of image evidence and language prior train too
    needs_wrong_images: ClassVar[bool] = False
    needs_views: ClassVar[bool] = False
    batch_size: ClassVar[int] = 16
    learning_rate: ClassVar[float]
    max_norm: ClassVar[float] = 0.25

    def __init__(self, options: Options) -> None:
        self.options = options
        self.teacher: dict[str, Tensor] = {}  # other weights, whose predictions the loss is given

    def optimizer(self, groups: list[dict[str, object]]) -> torch.optim.Optimizer:
        return torch.optim.SGD(groups, momentum=0.9)

    def loss(self, batch: Batch) -> Loss:
        raise NotImplementedError

    def after_step(self, weights: dict[str, Tensor], first: dict[str, Tensor]) -> None:
        """It may change the weights in place."""


def objective_of(options: Options) -> Objective:
    kind: type[Objective] = resolve_name(OBJECTIVES[options.adapt])
    return kind(options)


def entropy(log_probs: Tensor) -> Tensor:
    return -(log_probs.exp() * log_probs.clamp(min=-1e4)).sum()


def relative_entropies(rows: Sequence[Tensor]) -> Tensor:
    """entropy / ln C, from 0 to 1, so that questions with different numbers of candidates compare."""
    return torch.stack([entropy(row) / torch.tensor(max(len(row), 2)).log() for row in rows]).detach()
