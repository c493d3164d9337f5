"""The stages that turn images and texts into unit vectors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from clipvqa.cache import Cache, Floats, NoCache, digest, json_stage, matrix_stage, vector_stage
from clipvqa.checkpoints import file_digest, loading, weight_files
from clipvqa.data.images import Picture, decoding
from clipvqa.encoders.base import Encoder
from clipvqa.encoders.device import Hardware, dtype_of
from clipvqa.encoders.passes import Passes
from clipvqa.encoders.registry import Model, find_model
from clipvqa.errors import ClipVQAError, NotFinite, RowError

if TYPE_CHECKING:
    from torch import Tensor

IMAGE_VECTORS = matrix_stage("image vectors", 3)
TEXT_VECTORS = vector_stage("text vectors", 1)
_TOKENS = json_stage("tokens", 1)
_BATCH = {"image": 32, "text": 64}  # stored together
_CPU_PASS = {"image": 4, "text": 12}  # small passes stay in a processor's own cache

Input = TypeVar("Input")


@dataclass(frozen=True)
class Weights:
    """Tuned parameters for the "image" tower, the "text" tower or both."""

    digests: dict[str, str]  # by tower
    load: Callable[[str], dict[str, Floats]]  # a tower's tensors, under the model's own names


class Embedder:
    """A tuned tower's vectors are cached under its weights' digest. Another's are those of the embedder beneath."""

    def __init__(self, name: str, cache: Cache, hardware: Hardware) -> None:
        self.name, self.cache, self.hardware = name, cache, hardware
        self.frozen = self._beneath = self
        self.said_unfitted = False  # many recipes are made from one, and the notice is given once
        self._weights = Weights({}, lambda _: {})
        self._passes = {tower: Passes(name) for tower in _BATCH}

    def tuned(self, weights: Weights) -> "Embedder":
        tuned = Embedder(self.name, self.cache, self.hardware)
        tuned.frozen, tuned._beneath, tuned.model, tuned._weights = self.frozen, self, self.model, weights
        return tuned

    def live(self, encoder: Encoder, towers: Sequence[str]) -> "Embedder":
        """For an encoder whose towers are in training. Their vectors are never stored."""
        live = self.tuned(Weights(dict.fromkeys(towers, "live"), lambda _: {}))
        live.encoder, live.cache = encoder, NoCache()
        return live

    @cached_property
    def model(self) -> Model:
        return find_model(self.name, self.cache)

    @cached_property
    def weights_digest(self) -> str:
        return digest([file_digest(file, self.cache) for file in weight_files(self.model.path)])

    @cached_property
    def encoder(self) -> Encoder:
        encoder = self.load()
        encoder.pack(self.hardware.int8)
        return encoder

    def load(self) -> Encoder:
        """A copy of the model that is the caller's own."""
        with loading(self.name):
            import torch

            encoder = self.model.load(self.hardware.device, dtype_of(self.hardware.precision))
            for tower in self._weights.digests:
                for name, tensor in self._weights.load(tower).items():
                    encoder.model.get_parameter(name).data.copy_(torch.tensor(tensor))
            return encoder

    def embed_images(self, pictures: Sequence[Picture]) -> list[Floats]:
        """A [views, width] matrix for each image: the whole first, then any regions."""
        own, settings = self._tower("image")
        return own.cache.through(
            IMAGE_VECTORS,
            settings,
            pictures,
            own._encode_images,
            content=lambda p: p.digest,
            batch_size=_BATCH["image"],
        )

    def embed_texts(self, groups: Sequence[Sequence[str]]) -> list[Floats]:
        """A [texts, width] matrix for each group. The groups share batches."""
        own, settings = self._tower("text")
        distinct = dict.fromkeys(map(tuple, groups))
        texts = list(dict.fromkeys(text for group in distinct for text in group))
        found = own.cache.through(TEXT_VECTORS, settings, texts, own._encode_texts, batch_size=_BATCH["text"])
        vectors = dict(zip(texts, found, strict=True))
        matrices = {group: np.array([vectors[text] for text in group], dtype=np.float32) for group in distinct}
        return [matrices[tuple(group)] for group in groups]

    def tokens(self, texts: Sequence[str]) -> list[list[int]]:
        """What the model sees of each text, after its own cleaning."""
        return self.frozen.cache.through(
            _TOKENS, self.model.revision, texts, lambda batch: [self.encoder.tokenize(t) for t in batch], batch_size=512
        )

    def check_lengths(self, texts: Sequence[str]) -> None:
        for text in texts:
            if (length := len(self.encoder.tokenize(text))) > self.encoder.context_length:
                raise RowError(
                    f"The prompt {text[:40]!r}... has {length} tokens, and {self.name} reads at most "
                    f"{self.encoder.context_length}. Shorten the question or the choices."
                )

    def check_same_model(self, what: str, name: str, revision: str, weights_digest: str) -> None:
        """Refuse what was learned on another model. A local copy of the same weights will do."""
        if revision != self.model.revision and weights_digest != self.weights_digest:
            raise ClipVQAError(
                f"{what} was tuned on {name} (revision {revision[-12:]}), and this is {self.name} "
                f"(revision {self.model.revision[-12:]}). Give its model as --model, or tune again."
            )

    def _tower(self, tower: str) -> tuple["Embedder", list[str]]:
        """Who computes this tower's vectors, and what they depend on."""
        tuned = self._weights.digests.get(tower)
        if not tuned and self._beneath is not self:
            return self._beneath._tower(tower)
        settings = [self.model.revision, self.hardware.precision, *["int8"] * (tower == "image" and self.hardware.int8)]
        return self, [*settings, tuned] if tuned else settings

    def _encode_images(self, pictures: list[Picture]) -> list[Floats | RowError]:
        if "encoder" not in vars(self):
            pictures[0].decode()  # before the model loads, so that a bad file is refused quickly
        found: list[Floats | RowError] = []
        # Each image shrinks as soon as it is decoded, so that a batch never holds all at full size.
        with decoding(pictures, self.encoder.preprocess) as ready:
            while part := list(islice(ready, self._pass_size("image"))):
                pixels = [entry for entry in part if not isinstance(entry, RowError)]
                vectors = iter(self._in_passes("image", self._encode_pixels, pixels))
                found += [entry if isinstance(entry, RowError) else next(vectors) for entry in part]
        return found

    def _encode_pixels(self, pixels: list["Tensor"]) -> "Tensor":
        import torch

        batch = torch.stack(pixels)
        if self.hardware.device.type == "cuda":
            batch = batch.pin_memory().to(self.hardware.device, non_blocking=True)
        return self.encoder.encode_image(batch)

    def _encode_texts(self, texts: list[str]) -> list[Floats]:
        self.check_lengths(texts)
        return self._in_passes("text", self.encoder.encode_text, texts)

    def _pass_size(self, tower: str) -> int:
        return (_CPU_PASS if self.hardware.device.type == "cpu" else _BATCH)[tower]

    def _in_passes(self, tower: str, encode: Callable[[list[Input]], "Tensor"], inputs: list[Input]) -> list[Floats]:
        return self._passes[tower].run(lambda part: self._unit_vectors(encode(part)), inputs, self._pass_size(tower))

    def _unit_vectors(self, features: "Tensor") -> list[Floats]:
        vectors = (features.float() / features.float().norm(dim=-1, keepdim=True)).cpu().numpy()
        if not np.isfinite(vectors).all():
            raise NotFinite(f"{self.name} gave a vector that is not finite. Check its weights, or use fp32.")
        return list(vectors)
