"""Gradient steps on labelled rows, and on the gap to a target domain if there is one."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from clipvqa.base.batches import results_or_errors
from clipvqa.learning.training.optimise import soft_cross_entropy
from clipvqa.learning.training.settings import TOWERS, Settings
from clipvqa.learning.training.trainable import IMAGES_PER_PASS, PROMPTS_PER_PASS, TrainableEncoder, TrainingExample
from clipvqa.scoring.recipe import Recipe

if TYPE_CHECKING:
    from clipvqa.research.domains import Target

_ALIGNER_RATE = 1e-3  # for the discriminators, which start from nothing


class Trainer(TrainableEncoder):
    def __init__(self, recipe: Recipe, settings: Settings, target: "Target | None" = None) -> None:
        super().__init__(recipe, settings.method, TOWERS[settings.towers], settings.blocks)
        self.aligner = None
        if target and settings.alignment != "none":
            from clipvqa.research.domains import DomainAligner

            self.aligner = DomainAligner(self, settings, target)
        self.lost: dict[str, str] = {}  # what is wrong, by the photo's digest
        self._own = self.aligner.tensors() if self.aligner else {}
        self._optimizer = torch.optim.Adam(self.masters.values())
        if self._own:
            self._optimizer.add_param_group({"params": list(self._own.values()), "lr": _ALIGNER_RATE})

    def step(self, batch: Sequence[TrainingExample], learning_rate: float, number: int) -> None:
        """A row whose photo can't be read any more is passed over, and noted in `lost`."""

        def learn(part: list[TrainingExample]) -> list[None]:
            with self.aligner.watching() if self.aligner else nullcontext():
                images = self._images_of(part)
            gap = self.aligner.source_loss(part, images) if self.aligner else 0
            self.backward((self._loss(part, images) + gap) / len(batch))
            return [None] * len(part)

        for part in _passes(batch):
            found = zip(part, results_or_errors(part, learn), strict=True)
            self.lost |= {example.picture.digest: error for example, error in found if error}
        for loss in self.aligner.target_losses(number, len(batch)) if self.aligner else []:
            self.backward(loss / len(batch))
        self._optimizer.param_groups[0]["lr"] = learning_rate
        self.update(self._optimizer, 1.0)
        self.round_into_model()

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

    def _images_of(self, examples: Sequence[TrainingExample]) -> dict[str, Tensor]:
        pictures = {example.picture.digest: example.picture for example in examples}
        return dict(zip(pictures, self.images(list(pictures.values())), strict=True))

    def _loss(self, examples: Sequence[TrainingExample], images: dict[str, Tensor]) -> Tensor:
        prompts = list(dict.fromkeys(prompt for example in examples for prompt in example.prompts))
        statements = self.texts(prompts)
        total = torch.zeros(())
        for example in examples:
            own = statements[list(map(prompts.index, example.prompts))]
            log_probs = example.log_probs(images[example.picture.digest], own)
            total = total + soft_cross_entropy(log_probs, torch.tensor(example.targets))
        return total


def _passes(batch: Sequence[TrainingExample]) -> list[list[TrainingExample]]:
    passes: list[list[TrainingExample]] = []
    for example in batch:
        joined = [*passes[-1], example] if passes else []
        prompts, images = {p for d in joined for p in d.prompts}, {d.picture.digest for d in joined}
        if joined and len(prompts) <= PROMPTS_PER_PASS and len(images) <= IMAGES_PER_PASS:
            passes[-1] = joined
        else:
            passes.append([example])
    return passes
