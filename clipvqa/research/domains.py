"""Tuning toward a target domain that has no labels: its rows, and the features that an alignment compares."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from clipvqa.base.batches import results_or_errors
from clipvqa.base.progress import log
from clipvqa.base.terminal import amount, printable
from clipvqa.encoders.pooling import pooling_of
from clipvqa.errors import ClipVQAError, RowError
from clipvqa.learning.training.settings import Settings
from clipvqa.learning.training.trainable import IMAGES_PER_PASS, TrainableEncoder, TrainingExample
from clipvqa.photos.images import Picture, open_picture
from clipvqa.prompting.prompts import instructed
from clipvqa.prompting.question import Question
from clipvqa.research.alignment import ALIGNMENTS, SOURCE, TARGET, Features
from clipvqa.scoring.recipe import Recipe
from clipvqa.tables.items import Item

_MOST_ROWS = 2000  # a run of the default length draws fewer


@dataclass(frozen=True)
class Target:
    rows: list[tuple[Picture, Question]]  # in the order in which they are drawn

    @classmethod
    def of(cls, items: Sequence[Item], recipe: Recipe, settings: Settings) -> "Target":
        def read(part: list[Item]) -> list[tuple[Picture, Question]]:
            pictures, questions = [open_picture(i.source) for i in part], [r.question for r in recipe.queries(part)]
            recipe.embedder.check_lengths([instructed(settings.target_style, q) for q in questions])
            for picture in pictures:
                picture.decode()
            return list(zip(pictures, questions, strict=True))

        drawn = random.Random(settings.seed).sample(items, min(len(items), _MOST_ROWS))
        found = list(results_or_errors(drawn, read))
        faults, rows = [row for row in found if isinstance(row, str)], [r for r in found if not isinstance(r, str)]
        if not rows:
            raise ClipVQAError(f"No row of the target is usable. {''.join(faults[:1])} See --target-images.")
        if faults:
            log.warning("Left out %s of the target. One says: %r", amount(len(faults), "row"), faults[0])
        return cls(rows)


class DomainAligner:
    """An alignment between the labelled rows and the target's."""

    def __init__(self, trainable: TrainableEncoder, settings: Settings, target: Target) -> None:
        self._trainable, self._settings, self._target = trainable, settings, target
        self._pooling = pooling_of(trainable.encoder.model)
        self._tapped: list[Tensor] = []
        with torch.no_grad(), self.watching():
            width = trainable.images([target.rows[0][0]]).shape[-1]
        self._query = self._pooling.split(self._tapped[-1])[0].detach().float().clone().requires_grad_()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed)
            self._alignment = ALIGNMENTS[settings.alignment or "udam"](width, settings.alignment_weight)

    def tensors(self) -> dict[str, Tensor]:
        """All that it learns or remembers. None of it goes into the adapter."""
        own = {"query": self._query, **self._alignment.state_dict(keep_vars=True)}
        return {f"alignment.{name}": tensor for name, tensor in own.items()}

    @contextmanager
    def watching(self) -> Iterator[None]:
        with self._pooling.watching() as self._tapped:
            yield

    def source_loss(self, examples: Sequence[TrainingExample], images: dict[str, Tensor]) -> Tensor:
        """`images` came from the pass that was watched last."""
        places = [list(images).index(example.picture.digest) for example in examples]
        asked = [instructed(self._settings.source_style, example.question.query.question) for example in examples]
        return self._loss(torch.stack(list(images.values()))[places], self._tapped[-1][places], asked, SOURCE)

    def target_losses(self, step: int, count: int) -> Iterator[Tensor]:
        """One for each pass over this step's rows of the target."""
        rows = self._target.rows
        drawn = [rows[(step * count + n) % len(rows)] for n in range(count)]
        for start in range(0, count, IMAGES_PER_PASS):
            pictures, questions = zip(*drawn[start : start + IMAGES_PER_PASS], strict=True)
            try:
                with self.watching():
                    images = self._trainable.images(pictures)
            except RowError as error:
                log.warning("Some rows of the target are passed over. %s", printable(str(error)))
                continue
            asked = [instructed(self._settings.target_style, question) for question in questions]
            yield self._loss(images, self._tapped[-1], asked, TARGET)

    def _loss(self, images: Tensor, tapped: Tensor, asked: list[str], domain: int) -> Tensor:
        patches = self._pooling.split(tapped)[1]
        found = self._pooling.project(patches), self._pooling.read(self._query.to(patches.dtype), patches)
        tokens, queried = (normalize(vectors.float(), dim=-1).cpu() for vectors in found)
        return torch.as_tensor(
            self._alignment(Features(images[:, 0], self._trainable.texts(asked), tokens, queried), domain)
        )
