"""The stages that turn images and texts into unit vectors."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from clipvqa.cache import Cache, Floats, json_stage, matrix_stage, vector_stage
from clipvqa.checkpoints import loading
from clipvqa.data.images import Picture
from clipvqa.encoders.base import Encoder
from clipvqa.encoders.device import Hardware, dtype_of
from clipvqa.encoders.registry import Model, find_model
from clipvqa.errors import ClipVQAError, RowError

if TYPE_CHECKING:
    from torch import Tensor

IMAGE_VECTORS = matrix_stage("image vectors", 2)
TEXT_VECTORS = vector_stage("text vectors", 1)
_TOKENS = json_stage("tokens", 1)


class Embedder:
    def __init__(self, name: str, cache: Cache, hardware: Hardware) -> None:
        self.name, self._cache, self._hardware = name, cache, hardware

    @cached_property
    def model(self) -> Model:
        return find_model(self.name, self._cache)

    @cached_property
    def encoder(self) -> Encoder:
        with loading(self.name):
            encoder = self.model.load(self._hardware.device, dtype_of(self._hardware.precision))
            encoder.pack()
            return encoder

    def embed_images(self, pictures: Sequence[Picture]) -> list[Floats]:
        """A [views, width] matrix for each image: the whole first, then any regions."""
        return self._cache.through(
            IMAGE_VECTORS, self._settings, pictures, self._encode_images, content=lambda p: p.digest, batch_size=32
        )

    def embed_texts(self, groups: Sequence[Sequence[str]]) -> list[Floats]:
        """A [texts, width] matrix for each group. The groups share batches."""
        texts = [text for group in groups for text in group]
        vectors = iter(self._cache.through(TEXT_VECTORS, self._settings, texts, self._encode_texts, batch_size=64))
        return [np.array([next(vectors) for _ in group], dtype=np.float32) for group in groups]

    def tokens(self, texts: Sequence[str]) -> list[list[int]]:
        """What the model sees of each text, after its own cleaning."""
        return self._cache.through(
            _TOKENS, self.model.revision, texts, lambda batch: [self.encoder.tokenize(t) for t in batch], batch_size=512
        )

    @property
    def _settings(self) -> list[str]:
        return [self.model.revision, self._hardware.precision]

    def _encode_images(self, pictures: list[Picture]) -> list[Floats]:
        import torch

        # Each image shrinks as soon as it is decoded, so that a batch never holds several at full size.
        pixels = torch.stack([self._preprocess(picture) for picture in pictures])
        step = 4 if self._hardware.device.type == "cpu" else len(pixels)  # small batches stay in a CPU's own cache
        with torch.inference_mode():
            return self._unit_vectors(torch.cat([self.encoder.encode_image(part) for part in pixels.split(step)]))

    def _preprocess(self, picture: Picture) -> "Tensor":
        image = picture.decode()  # before the model loads, so that a bad file is refused quickly
        return self.encoder.preprocess(image)

    def _encode_texts(self, texts: list[str]) -> list[Floats]:
        import torch

        for text in texts:
            if (length := len(self.encoder.tokenize(text))) > self.encoder.context_length:
                raise RowError(
                    f"The prompt {text[:40]!r}... has {length} tokens, and {self.name} reads at most "
                    f"{self.encoder.context_length}. Shorten the question or the choices."
                )
        step = 12 if self._hardware.device.type == "cpu" else len(texts)
        with torch.inference_mode():
            parts = [self.encoder.encode_text(texts[start : start + step]) for start in range(0, len(texts), step)]
            return self._unit_vectors(torch.cat(parts))

    def _unit_vectors(self, features: "Tensor") -> list[Floats]:
        vectors = (features.float() / features.float().norm(dim=-1, keepdim=True)).cpu().numpy()
        if not np.isfinite(vectors).all():
            raise ClipVQAError(f"{self.name} gave a vector that is not finite. Check its weights, or use fp32.")
        return list(vectors)
