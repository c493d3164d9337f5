"""A copy of the encoder with some parameters in training. Every method that changes weights works through this."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import normalize

from clipvqa.base.arrays import Floats
from clipvqa.encoders.embedder import Embedder
from clipvqa.errors import NotFinite
from clipvqa.learning.training.frozen_blocks import freeze_early_blocks
from clipvqa.learning.training.parameters import select, tower_of
from clipvqa.photos.images import Picture
from clipvqa.scoring.compiled import CompiledQuestion
from clipvqa.scoring.profile import Profile
from clipvqa.scoring.recipe import Recipe

PROMPTS_PER_PASS, IMAGES_PER_PASS = 28, 4  # these bound the memory that activations take


@dataclass(frozen=True)
class TrainingExample:
    """One row, with all that the frozen models contribute worked out."""

    picture: Picture
    question: CompiledQuestion
    shortlist: list[int]  # the candidates whose statements train
    targets: Sequence[float] = ()  # for each candidate, if the row has a label

    @cached_property
    def prompts(self) -> list[str]:
        return list(dict.fromkeys(self.question.texts(np.isin([range(len(self.question.answers))], self.shortlist))))

    def log_probs(self, image: Tensor, statements: Tensor, profile: Profile | None = None) -> Tensor:
        """The compiled question's own logits, from vectors that carry gradients."""
        return self.each_log_probs(image[None], statements, profile)[0]

    def each_log_probs(self, images: Tensor, statements: Tensor, profile: Profile | None = None) -> Tensor:
        place = {prompt: n for n, prompt in enumerate(self.prompts)}
        question = replace(
            self.question, embed=lambda texts: statements[[place[t] for t in texts]], fixed_shortlist=self.shortlist
        )
        return torch.as_tensor(replace(question, profile=profile or question.profile).logits(images))


class TrainableEncoder:
    """The model computes in its own precision. An optimizer moves `masters`, fp32 copies that are rounded into it."""

    def __init__(self, recipe: Recipe, method: str, towers: Sequence[str], last_blocks: int | None) -> None:
        self.recipe, self.towers = recipe, towers
        self.encoder = recipe.embedder.load()
        self._parameters = select(self.encoder.model, method, towers, last_blocks)
        self.masters = {name: p.requires_grad_().detach().float().clone() for name, p in self._parameters.items()}
        self._frozen = freeze_early_blocks(self.encoder, last_blocks)
        self.encoder.prepare_training([block for tower in self._frozen for block in tower.blocks])

    def live(self) -> Embedder:
        """With the weights as they are at each call."""
        return self.recipe.embedder.live(self.encoder, self.towers)

    def images(self, pictures: Sequence[Picture]) -> Tensor:
        """Unit vectors, [pictures, views, width]."""
        if "image" not in self.towers:
            return torch.tensor(self.recipe.embedder.photos.of(pictures).vectors)
        with self._attention():
            return _unit(
                self.encoder.encode_views(torch.stack([self.encoder.preprocess(p.decode()) for p in pictures]))[0]
            )

    def texts(self, prompts: Sequence[str]) -> Tensor:
        """Unit vectors, [prompts, width]."""
        if "text" in self.towers:
            with self._attention():
                return _unit(self.encoder.encode_text(prompts))
        return torch.tensor(self.recipe.embedder.embed_texts(prompts))

    def backward(self, loss: Tensor) -> None:
        """Add the loss's gradient to the masters'."""
        loss.backward()
        for name, parameter in self._parameters.items():
            if parameter.grad is not None:
                master, gradient = self.masters[name], parameter.grad.float()
                master.grad = gradient if master.grad is None else master.grad.add_(gradient)
                parameter.grad = None

    def update(self, optimizer: torch.optim.Optimizer, max_norm: float) -> None:
        """A step of the masters alone. Each of the optimizer's groups is clipped on its own."""
        for group in optimizer.param_groups:
            if not torch.nn.utils.clip_grad_norm_(group["params"], max_norm).isfinite():
                raise NotFinite("Training gave a gradient that is not finite. Lower --learning-rate, or use fp32.")
        optimizer.step()
        optimizer.zero_grad()

    def round_into_model(self, weights: dict[str, Tensor] | None = None) -> None:
        """The masters, or other values in their place."""
        for name, parameter in self._parameters.items():
            parameter.data.copy_((weights or self.masters)[name])

    def next_batch(self) -> None:
        for tower in self._frozen:
            tower.make_room()

    def weights(self, tower: str) -> dict[str, Floats]:
        return {name: master.cpu().numpy() for name, master in self.masters.items() if tower_of(name) == tower}

    def _attention(self) -> AbstractContextManager[object]:
        """On a processor in bf16, the fused kernel's backward pass takes longer than all the rest of a step."""
        hardware = self.recipe.embedder.hardware
        is_slow = torch.is_grad_enabled() and (hardware.device.type, hardware.precision) == ("cpu", "bf16")
        return sdpa_kernel(SDPBackend.MATH) if is_slow else nullcontext()


def _unit(features: Tensor) -> Tensor:
    return normalize(features.float(), dim=-1).cpu()
