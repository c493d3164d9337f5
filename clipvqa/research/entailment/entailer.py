"""Predicting with an entailment head."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clipvqa.base.batches import row_by_row
from clipvqa.base.progress import log
from clipvqa.base.text import PathLike
from clipvqa.photos.images import ImageInput
from clipvqa.pipeline import Pipeline
from clipvqa.research.entailment.head import model_of_head, read_head
from clipvqa.research.entailment.pairs import LABELS, Pair, read_pairs
from clipvqa.research.entailment.vectors import embed, embedder_of
from clipvqa.tables.items import Item


@dataclass(frozen=True)
class Entailment:
    image: str | None  # the path as given; None for bytes, a PIL image or a text
    premise: str | None  # None for an image
    hypothesis: str
    label: str | None = None  # None only with an error
    confidence: float | None = None
    error: str | None = None
    id: int | str | None = None

    def to_dict(self) -> dict[str, Any]:
        """The result as `entail predict` writes it."""
        premise = {"image": self.image} if self.premise is None else {"sentence1": self.premise}
        found = {"sentence2": self.hypothesis, "label": self.label, "confidence": self.confidence, "error": self.error}
        return ({} if self.id is None else {"id": self.id}) | premise | found


class Entailer:
    """Says whether a hypothesis follows from an image or a sentence. `pipeline` gives the cache, and any model."""

    def __init__(self, head: PathLike, pipeline: Pipeline | None = None) -> None:
        self._embedder = embedder_of(pipeline, model_of_head(head))
        self._head = read_head(head, self._embedder)
        self._warned = "image" in self._head.centers

    def predict(self, image: ImageInput, hypothesis: str) -> Entailment:
        """Raises ClipVQAError if the image or the hypothesis is unusable."""
        return self._predict([Pair(Item(image, ""), hypothesis)])[0]

    def predict_table(
        self, pairs: PathLike, *, images: PathLike | None = None, premise: str | None = None
    ) -> Iterator[Entailment]:
        """One result for each row, in order. An unusable row gets one with `error` set."""
        return self.predict_pairs(read_pairs(pairs, premise, images))

    def predict_pairs(self, pairs: Iterable[Pair]) -> Iterator[Entailment]:
        return row_by_row(pairs, self._predict, lambda pair, error: replace(_blank(pair), error=error))

    def _predict(self, pairs: list[Pair]) -> list[Entailment]:
        premises, hypotheses = map(np.array, zip(*embed(self._embedder, pairs, regions=True), strict=True))
        modality = "text" if isinstance(pairs[0].premise, str) else "image"
        if modality == "image" and not self._warned:
            self._warned = True
            log.warning("This head doesn't know the mean of images, so it may do badly. Train it with --center FOLDER.")
        return [
            replace(_blank(pair), label=LABELS[probs.argmax()], confidence=round(float(probs.max()), 6))
            for pair, probs in zip(pairs, self._head.probs(premises, modality, hypotheses), strict=True)
        ]


def _blank(pair: Pair) -> Entailment:
    if isinstance(pair.premise, str):
        return Entailment(None, pair.premise, pair.hypothesis, id=pair.id)
    return Entailment(pair.premise.path, None, pair.hypothesis, id=pair.id)
