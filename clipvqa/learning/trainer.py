"""Gradient steps on labelled rows, and on the gap to a target domain if there is one."""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor

from clipvqa.learning.domains import Bridge, Target
from clipvqa.learning.learner import IMAGES_PER_PASS, PROMPTS_PER_PASS, Drill, Learner
from clipvqa.learning.optimise import soft_cross_entropy
from clipvqa.learning.settings import TOWERS, Settings
from clipvqa.scoring.base import Recipe

_BRIDGE_RATE = 1e-3  # for the discriminators, which start from nothing


class Trainer(Learner):
    def __init__(self, recipe: Recipe, settings: Settings, target: Target | None = None) -> None:
        super().__init__(recipe, settings.method, TOWERS[settings.towers], settings.last_blocks)
        self.bridge = Bridge(self, settings, target) if target and settings.alignment != "none" else None
        self._own = self.bridge.tensors() if self.bridge else {}
        self._optimizer = torch.optim.Adam(self.masters.values())
        if self._own:
            self._optimizer.add_param_group({"params": list(self._own.values()), "lr": _BRIDGE_RATE})

    def step(self, batch: Sequence[Drill], learning_rate: float, number: int) -> None:
        for part in _passes(batch):
            with self.bridge.watching() if self.bridge else nullcontext():
                images = self._images_of(part)
            gap = self.bridge.source_loss(part, images) if self.bridge else 0
            self.backward((self._loss(part, images) + gap) / len(batch))
        for loss in self.bridge.target_losses(number, len(batch)) if self.bridge else []:
            self.backward(loss / len(batch))
        self._optimizer.param_groups[0]["lr"] = learning_rate
        self.update(self._optimizer, 1.0)

    def state(self) -> dict[str, Tensor]:
        """Everything that the next step depends on."""
        return {
            f"{part}/{name}": tensor.detach()
            for name, value in (self.masters | self._own).items()
            for part, tensor in {"value": value, **self._optimizer.state.get(value, {})}.items()
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        values = self.masters | self._own
        for key, tensor in state.items():
            part, _, name = key.partition("/")
            value = values[name]
            if part == "value":
                value.data.copy_(tensor)
            else:
                self._optimizer.state[value][part] = tensor.to("cpu" if part == "step" else value.device, copy=True)
        self.round_into_model()

    def _images_of(self, drills: Sequence[Drill]) -> dict[str, Tensor]:
        if "image" not in self.towers:
            return {drill.picture.digest: torch.tensor(drill.case.image) for drill in drills}
        pictures = {drill.picture.digest: drill.picture for drill in drills}
        return dict(zip(pictures, self.images(list(pictures.values())), strict=True))

    def _loss(self, drills: Sequence[Drill], images: dict[str, Tensor]) -> Tensor:
        prompts = list(dict.fromkeys(prompt for drill in drills for prompt in drill.prompts))
        statements = self.texts(prompts)
        total = torch.zeros((), dtype=torch.float64)
        for drill in drills:
            own = statements[list(map(prompts.index, drill.prompts))]
            log_shares = self.log_shares(drill, images[drill.picture.digest], own)
            total = total + soft_cross_entropy(log_shares, torch.tensor(drill.targets))
        return total


def _passes(batch: Sequence[Drill]) -> list[list[Drill]]:
    passes: list[list[Drill]] = []
    for drill in batch:
        joined = [*passes[-1], drill] if passes else []
        prompts, images = {p for d in joined for p in d.prompts}, {d.picture.digest for d in joined}
        if joined and len(prompts) <= PROMPTS_PER_PASS and len(images) <= IMAGES_PER_PASS:
            passes[-1] = joined
        else:
            passes.append([drill])
    return passes
