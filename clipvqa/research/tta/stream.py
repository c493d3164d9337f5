"""The weights of one adapting stream: a step on a batch's objective, the answers after it, and the way back."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from clipvqa.base.arrays import Floats
from clipvqa.base.batches import batched, row_by_row
from clipvqa.encoders.embedder import TextVectors, Weights
from clipvqa.errors import NotFinite
from clipvqa.learning.adapters.adapter import AdaptedRecipe, Adapter
from clipvqa.learning.training.settings import LAST_BLOCKS
from clipvqa.learning.training.trainable import IMAGES_PER_PASS, PROMPTS_PER_PASS, TrainableEncoder, TrainingExample
from clipvqa.photos.images import Picture, open_picture
from clipvqa.research.tta.objective import Batch, objective_of
from clipvqa.research.tta.options import Options
from clipvqa.scoring.compiled import Scores
from clipvqa.scoring.engine import score_rows
from clipvqa.scoring.profile import Balance

_BALANCE_RATE = 200  # times the learning rate: two scalars must move much further than a matrix's entries

Input = TypeVar("Input")


class Stream:
    """It works on a copy of the encoder, and caches no vector of a tower that it changes."""

    def __init__(self, start: AdaptedRecipe, options: Options) -> None:
        self._start, self._options = start, options
        kind = objective_of(options)
        last_blocks = 1 if kind.trains == "pooling" else options.last_blocks or LAST_BLOCKS
        self._trainable = TrainableEncoder(start.recipe, kind.trains, options.trained_towers, last_blocks)
        self._first = {name: master.clone() for name, master in self._trainable.masters.items()}
        self._balances = kind.balances and start.recipe.uses_profile
        self.reset()

    def reset(self) -> None:
        for name, master in self._trainable.masters.items():
            master.copy_(self._first[name]).grad = None
        self._trainable.round_into_model()
        self.steps = 0
        self._log_balance = torch.zeros(2, dtype=torch.float64, requires_grad=self._balances)
        self._objective = objective_of(self._options)
        rate = self._options.learning_rate or self._objective.learning_rate
        groups: list[dict[str, object]] = [
            {"params": list(self._trainable.masters.values()), "lr": rate},
            {"params": [self._log_balance], "lr": _BALANCE_RATE * rate},
        ]
        self._optimizer = self._objective.optimizer(groups)

    @property
    def balance(self) -> Balance:
        first, (image, prior) = self._start.adapter.balance, self._log_balance.exp().tolist()
        return Balance(first.image * image, first.prior * prior)

    def adapter(self) -> Adapter:
        """What the stream started from, with what it has learned."""
        first = self._start.adapter.weights or Weights({}, lambda _: {})

        def load(tower: str) -> dict[str, Floats]:
            return (first.load(tower) if tower in first.digests else {}) | self._trainable.weights(tower)

        weights = Weights(dict.fromkeys([*first.digests, *self._trainable.towers], "unsaved"), load)
        return replace(self._start.adapter, weights=weights, balance=self.balance)

    def next_batch(self) -> None:
        self._trainable.next_batch()

    def learn(self, pictures: Sequence[Picture], frozen: Sequence[Scores]) -> Counter[str]:
        """One step. A loss ties a batch's rows together, and their activations would not fit in memory. So its
        gradient is taken at the vectors, and carried through the towers a few inputs at a time.
        """
        trainable, recipe = self._trainable, self._start.recipe
        examples = [
            TrainingExample(picture, s.question, np.flatnonzero(s.shortlisted).tolist())
            for picture, s in zip(pictures, frozen, strict=True)
            if len(s.log_probs) > 1
        ]
        if not examples:
            return Counter()
        taught = self._by_teacher(pictures, frozen)
        wrong = wrong_pictures([example.picture for example in examples]) if self._objective.needs_wrong_images else []
        seen = {picture.digest: picture for picture in [*(example.picture for example in examples), *wrong]}
        prompts = list(dict.fromkeys(prompt for example in examples for prompt in example.prompts))
        images = self._image_vectors(list(seen.values()))
        texts = _in_passes(trainable.texts, prompts, PROMPTS_PER_PASS).requires_grad_("text" in trainable.towers)
        image_of, place_of = dict(zip(seen, images, strict=True)), {prompt: n for n, prompt in enumerate(prompts)}
        weighed = Balance(*self._log_balance.exp()).apply(recipe.profile)

        def log_probs(example: TrainingExample, picture: Picture) -> Tensor:
            statements = texts[[place_of[prompt] for prompt in example.prompts]]
            return example.log_probs(image_of[picture.digest], statements, weighed)

        own = [log_probs(example, example.picture) for example in examples]
        answers = [example.question.answers for example in examples]
        views = [
            e.each_log_probs(image_of[e.picture.digest][:, None], texts[[place_of[p] for p in e.prompts]], weighed)
            for e in examples * self._objective.needs_views
        ]
        loss = self._objective.loss(Batch(answers, own, list(map(log_probs, examples, wrong)), views, taught))
        if any(row.isnan().any() for row in own) or (loss.value is not None and not loss.value.isfinite()):
            raise NotFinite("The loss is not finite.")
        if loss.value is not None:
            loss.value.backward()
            self._carry(trainable.images, list(seen.values()), images.grad, IMAGES_PER_PASS)
            self._carry(trainable.texts, prompts, texts.grad, PROMPTS_PER_PASS)
            trainable.update(self._optimizer, self._objective.max_norm)
            self._objective.after_step(trainable.masters, self._first)
            trainable.round_into_model()
            self.steps += 1
        return Counter(loss.counts)

    def score(self, pictures: Sequence[Picture], frozen: Sequence[Scores]) -> list[Scores]:
        """As an adapter with the weights of this moment would. A row that it would fail keeps its frozen scores."""
        seen = {picture.digest: picture for picture in pictures}
        images = self._image_vectors(list(seen.values())).detach()
        if not (images.isfinite().all() and all(map(math.isfinite, (self.balance.image, self.balance.prior)))):
            raise NotFinite("A vector is not finite.")
        image_of = dict(zip(seen, images.numpy(), strict=True))
        profile = Balance(*self._log_balance.exp().tolist()).apply(self._start.recipe.profile)
        embed = TextVectors(self._trainable.live())

        def score(rows: list[tuple[Picture, Scores]]) -> list[Scores]:
            questions = [replace(scores.question, embed=embed, profile=profile) for _, scores in rows]
            return score_rows(questions, [image_of[picture.digest] for picture, _ in rows])

        return list(row_by_row(zip(pictures, frozen, strict=True), score, lambda row, _: row[1]))

    def _by_teacher(self, pictures: Sequence[Picture], frozen: Sequence[Scores]) -> list[Tensor]:
        """Over the frozen model's shortlist, as the rows of a step are."""
        if not self._objective.teacher:
            return []
        self._trainable.round_into_model(self._objective.teacher)
        pairs = zip(self.score(pictures, frozen), frozen, strict=True)
        self._trainable.round_into_model()
        return [torch.tensor(np.where(s.shortlisted, t.log_probs, -np.inf)) for t, s in pairs if len(s.log_probs) > 1]

    def _image_vectors(self, pictures: list[Picture]) -> Tensor:
        vectors = _in_passes(self._trainable.images, pictures, IMAGES_PER_PASS)
        return vectors.requires_grad_("image" in self._trainable.towers)

    def _carry(
        self, encode: Callable[[list[Input]], Tensor], inputs: list[Input], gradients: Tensor | None, size: int
    ) -> None:
        if gradients is not None:
            for part in batched((n for n, gradient in enumerate(gradients) if gradient.any()), size):
                self._trainable.backward((encode([inputs[n] for n in part]) * gradients[part]).sum())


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
    return torch.cat([encode(part) for part in batched(inputs, size)])
