"""The weights of one adapting stream: a step on a batch's objective, the answers after it, and the way back."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from clipvqa.cache import Floats
from clipvqa.data.images import Picture, open_picture
from clipvqa.encoders.embedder import Weights
from clipvqa.errors import NotFinite
from clipvqa.learning.adapting.objective import Batch
from clipvqa.learning.adapting.options import Options
from clipvqa.learning.learner import IMAGES_PER_PASS, PROMPTS_PER_PASS, Drill, Learner
from clipvqa.learning.settings import TOWERS
from clipvqa.scoring.base import Scores
from clipvqa.scoring.profile import Balance
from clipvqa.scoring.tuned import Lesson, Tuned
from clipvqa.stages import row_by_row

_BALANCE_RATE = 200  # times the learning rate: two scalars must move much further than a matrix's entries

Input = TypeVar("Input")


class Stream:
    """It works on a copy of the encoder, and caches no vector of a tower that it changes."""

    def __init__(self, start: Tuned, options: Options) -> None:
        self._start, self._options = start, options
        kind = options.objective()
        last_blocks = 1 if kind.trains == "pooling" else options.last_blocks
        self._learner = Learner(start.recipe, kind.trains, TOWERS[options.towers], last_blocks)
        self._first = {name: master.clone() for name, master in self._learner.masters.items()}
        self._balances = kind.balances and start.recipe.uses_profile
        self.reset()

    def reset(self) -> None:
        for name, master in self._learner.masters.items():
            master.copy_(self._first[name]).grad = None
        self._learner.round_into_model()
        self.steps = 0
        self._log_balance = torch.zeros(2, dtype=torch.float64, requires_grad=self._balances)
        self._objective = self._options.objective()
        rate = self._options.learning_rate or self._objective.learning_rate
        groups: list[dict[str, object]] = [
            {"params": list(self._learner.masters.values()), "lr": rate},
            {"params": [self._log_balance], "lr": _BALANCE_RATE * rate},
        ]
        self._optimizer = self._objective.optimizer(groups)

    @property
    def balance(self) -> Balance:
        first, (image, prior) = self._start.lesson.balance, self._log_balance.exp().tolist()
        return Balance(first.image * image, first.prior * prior)

    def lesson(self) -> Lesson:
        """What the stream started from, with what it has learned."""
        first = self._start.lesson.weights or Weights({}, lambda _: {})

        def load(tower: str) -> dict[str, Floats]:
            return (first.load(tower) if tower in first.digests else {}) | self._learner.weights(tower)

        weights = Weights(dict.fromkeys([*first.digests, *self._learner.towers], "unsaved"), load)
        return replace(self._start.lesson, weights=weights, balance=self.balance)

    def next_batch(self) -> None:
        self._learner.forget_inputs()

    def learn(self, pictures: Sequence[Picture], frozen: Sequence[Scores]) -> Counter[str]:
        """One step. A loss ties a batch's rows together, and their activations would not fit in memory. So its
        gradient is taken at the vectors, and carried through the towers a few inputs at a time.
        """
        learner, recipe = self._learner, self._start.recipe
        drills = [
            Drill(picture, s.case, list(s.shortlist), recipe.prompts(s.case, s.shortlist))
            for picture, s in zip(pictures, frozen, strict=True)
            if len(s.log_shares) > 1
        ]
        if not drills:
            return Counter()
        wrong = wrong_pictures([drill.picture for drill in drills]) if self._objective.needs_wrong_images else []
        seen = {picture.digest: picture for picture in [*(drill.picture for drill in drills), *wrong]}
        prompts = list(dict.fromkeys(prompt for drill in drills for prompt in drill.prompts))
        images = self._image_vectors(list(seen.values()))
        texts = _in_passes(learner.texts, prompts, PROMPTS_PER_PASS).requires_grad_("text" in learner.towers)
        image_of, place_of = dict(zip(seen, images, strict=True)), {prompt: n for n, prompt in enumerate(prompts)}
        weighed = replace(recipe, profile=Balance(*self._log_balance.exp()).apply(recipe.profile))

        def log_shares(drill: Drill, picture: Picture) -> Tensor:
            statements = texts[[place_of[prompt] for prompt in drill.prompts]]
            return learner.log_shares(drill, image_of[picture.digest], statements, weighed)

        own = [log_shares(drill, drill.picture) for drill in drills]
        answers = [drill.case.candidates.answers for drill in drills]
        loss = self._objective.loss(Batch(answers, own, list(map(log_shares, drills, wrong))))
        if any(row.isnan().any() for row in own) or (loss.value is not None and not loss.value.isfinite()):
            raise NotFinite("The loss is not finite.")
        if loss.value is not None:
            loss.value.backward()
            self._carry(learner.images, list(seen.values()), images.grad, IMAGES_PER_PASS)
            self._carry(learner.texts, prompts, texts.grad, PROMPTS_PER_PASS)
            learner.update(self._optimizer, self._objective.max_norm)
            self.steps += 1
        return Counter(loss.counts)

    def score(self, pictures: Sequence[Picture], frozen: Sequence[Scores]) -> list[Scores]:
        """As an adapter with the weights of this moment would. A row that it would fail keeps its frozen scores."""
        seen = {picture.digest: picture for picture in pictures}
        images = self._image_vectors(list(seen.values())).detach()
        if not (images.isfinite().all() and all(map(math.isfinite, (self.balance.image, self.balance.prior)))):
            raise NotFinite("A vector is not finite.")
        image_of = dict(zip(seen, images.numpy(), strict=True))
        moved = Balance(*self._log_balance.exp().tolist())
        tuned = self._start.with_recipe(replace(self._learner.live(), profile=moved.apply(self._start.recipe.profile)))

        def score(rows: list[tuple[Picture, Scores]]) -> list[Scores]:
            return tuned.score([replace(scores.case, image=image_of[picture.digest]) for picture, scores in rows])

        return list(row_by_row(zip(pictures, frozen, strict=True), score, lambda row, _: row[1]))

    def _image_vectors(self, pictures: list[Picture]) -> Tensor:
        if "image" in self._learner.towers:
            return _in_passes(self._learner.images, pictures, IMAGES_PER_PASS).requires_grad_()
        return torch.tensor(np.array(self._start.recipe.embedder.embed_images(pictures)))

    def _carry(
        self, encode: Callable[[list[Input]], Tensor], inputs: list[Input], gradients: Tensor | None, size: int
    ) -> None:
        if gradients is not None:
            places = iter(n for n, gradient in enumerate(gradients) if gradient.any())
            while part := list(islice(places, size)):
                self._learner.backward((encode([inputs[n] for n in part]) * gradients[part]).sum())


def wrong_pictures(pictures: Sequence[Picture]) -> list[Picture]:
    """For each, the batch's next different photo. If there is none, Gaussian noise."""
    distinct = list({picture.digest: picture for picture in pictures}.values())
    if len(distinct) == 1:
        noise = np.random.default_rng(0).normal(127.5, 64, (224, 224, 3)).clip(0, 255).astype(np.uint8)
        return [open_picture(Image.fromarray(noise))] * len(pictures)
    following = {a.digest: b for a, b in zip(distinct, distinct[1:] + distinct[:1], strict=True)}
    return [following[picture.digest] for picture in pictures]


@torch.no_grad()
def _in_passes(encode: Callable[[list[Input]], Tensor], inputs: list[Input], size: int) -> Tensor:
    return torch.cat([encode(inputs[start : start + size]) for start in range(0, len(inputs), size)])
