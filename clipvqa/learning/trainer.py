"""Gradient steps on an encoder's chosen parameters, through the recipe's own scoring function."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from clipvqa.cache import Floats
from clipvqa.data.images import Picture
from clipvqa.errors import ClipVQAError
from clipvqa.learning.frozen_blocks import FrozenBlocks
from clipvqa.learning.optimise import soft_cross_entropy
from clipvqa.learning.parameters import blocks_of, select, tower_of
from clipvqa.learning.settings import TOWERS, Settings
from clipvqa.scoring.base import Case, Look, Recipe

_PROMPTS_PER_PASS, _IMAGES_PER_PASS = 28, 4  # these bound the memory that activations take


@dataclass(frozen=True)
class Drill:
    """One example, with all that the frozen models contribute worked out."""

    picture: Picture
    case: Case
    shortlist: list[int]
    prompts: list[str]
    targets: list[float]  # for each candidate


class Trainer:
    """The model computes in its own precision. The optimizer moves fp32 copies, which are rounded into it."""

    def __init__(self, recipe: Recipe, settings: Settings) -> None:
        self._recipe, self.towers = recipe, TOWERS[settings.towers]
        self.encoder = recipe.embedder.load()
        self._parameters = select(self.encoder.model, settings.method, self.towers, settings.last_blocks)
        self._masters = {name: p.requires_grad_().detach().float().clone() for name, p in self._parameters.items()}
        self._optimizer = torch.optim.Adam(self._masters.values())
        self._images, self._texts = (
            FrozenBlocks(
                list(blocks_of(self.encoder.model, tower).values())[: -(settings.last_blocks or 0)],
                encode,
                is_text=tower == "text",
            )
            for tower, encode in (("image", self._encode_pictures), ("text", self.encoder.encode_text))
        )

    def step(self, batch: Sequence[Drill], learning_rate: float) -> None:
        for part in _passes(batch):
            (self._loss(part) / len(batch)).backward()
            for name, parameter in self._parameters.items():
                if parameter.grad is not None:
                    master, gradient = self._masters[name], parameter.grad.float()
                    master.grad = gradient if master.grad is None else master.grad.add_(gradient)
                    parameter.grad = None
        if not torch.nn.utils.clip_grad_norm_(self._masters.values(), 1.0).isfinite():
            raise ClipVQAError("Training gave a gradient that is not finite. Lower --learning-rate, or use fp32.")
        self._optimizer.param_groups[0]["lr"] = learning_rate
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._round_into_model()

    def weights(self, tower: str) -> dict[str, Floats]:
        return {name: master.cpu().numpy() for name, master in self._masters.items() if tower_of(name) == tower}

    def state(self) -> dict[str, Tensor]:
        """Everything that the next step depends on."""
        return {
            f"{part}/{name}": tensor
            for name, master in self._masters.items()
            for part, tensor in {"value": master, **self._optimizer.state.get(master, {})}.items()
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        for key, tensor in state.items():
            part, _, name = key.partition("/")
            master = self._masters[name]
            if part == "value":
                master.copy_(tensor)
            else:
                self._optimizer.state[master][part] = tensor.to("cpu" if part == "step" else master.device, copy=True)
        self._round_into_model()

    def _loss(self, drills: Sequence[Drill]) -> Tensor:
        frozen = self._recipe.embedder
        images = {drill.picture.digest: torch.tensor(drill.case.image) for drill in drills}
        if "image" in self.towers:
            pictures = {drill.picture.digest: drill.picture for drill in drills}
            images = dict(zip(pictures, _unit(self._images(list(pictures.values()), list(pictures))), strict=True))
        prompts = list(dict.fromkeys(prompt for drill in drills for prompt in drill.prompts))
        if "text" in self.towers:
            statements = _unit(self._texts(prompts, prompts))
        else:
            statements = torch.tensor(frozen.embed_texts([prompts])[0])
        total = torch.zeros((), dtype=torch.float64)
        for drill in drills:
            captions = torch.tensor(frozen.embed_texts([self._recipe.captions(drill.case)])[0])
            look = Look(captions, drill.shortlist, statements[list(map(prompts.index, drill.prompts))])
            log_shares = self._recipe.log_shares(replace(drill.case, image=images[drill.picture.digest]), look)
            total = total + soft_cross_entropy(log_shares, torch.tensor(drill.targets))
        return total

    def _encode_pictures(self, pictures: list[Picture]) -> Tensor:
        return self.encoder.encode_image(torch.stack([self.encoder.preprocess(p.decode()) for p in pictures]))

    def _round_into_model(self) -> None:
        for name, parameter in self._parameters.items():
            parameter.data.copy_(self._masters[name])


def _unit(features: Tensor) -> Tensor:
    return normalize(features.float(), dim=-1).cpu()


def _passes(batch: Sequence[Drill]) -> list[list[Drill]]:
    passes: list[list[Drill]] = []
    for drill in batch:
        joined = [*passes[-1], drill] if passes else []
        prompts, images = {p for d in joined for p in d.prompts}, {d.picture.digest for d in joined}
        if joined and len(prompts) <= _PROMPTS_PER_PASS and len(images) <= _IMAGES_PER_PASS:
            passes[-1] = joined
        else:
            passes.append([drill])
    return passes
