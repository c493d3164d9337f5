"""An open-vocabulary detector. Its pass doesn't depend on the question, so its best patches are kept for any word."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from clipvqa.base.arrays import Floats
from clipvqa.base.digests import digest
from clipvqa.encoders.checkpoints import Checkpoint, find_checkpoint, loading, pins
from clipvqa.encoders.device import Hardware, dtype_of
from clipvqa.encoders.feeding import feed
from clipvqa.encoders.passes import Passes
from clipvqa.errors import ClipVQAError, NotFinite, RowError
from clipvqa.photos.images import Picture, changed_decoding
from clipvqa.store.cache import Cache, vector_stage
from clipvqa.tables.vocabulary import default_vocabulary

if TYPE_CHECKING:
    from clipvqa.encoders.owl import Owl

DEFAULT_DETECTOR = "google/owlvit-base-patch32"
KEPT = 128  # patches of a photo: those that best match any common word. All 576 count no better.
_COMMON_WORDS = 256
_WORD_VECTORS = vector_stage("detector's words", 1)
_VERSION = 1  # of the stored patches


class Patches(NamedTuple):
    """A word's logit for each box is `(vectors · word + shifts) * scales`."""

    boxes: Floats  # [patches, 4], from 0 to 1
    shifts: Floats
    scales: Floats
    vectors: Floats  # [patches, width], of length 1

    def logits(self, words: Floats) -> Floats:
        """[patches, words]"""
        return (self.vectors @ words.T + self.shifts[:, None]) * self.scales[:, None]

    def to_bytes(self) -> bytes:
        """Their number, then six floats each, then each vector in bytes: 68 KB a photo."""
        steps = (127 * self.vectors / abs(self.vectors).max(1, keepdims=True)).round().astype("i1")
        return bytes([len(steps)]) + np.column_stack(self[:3]).astype("<f4").tobytes() + steps.tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Patches":
        rows = np.frombuffer(data, "<f4", 6 * data[0], 1).reshape(-1, 6)
        steps = np.frombuffer(data, "i1", offset=1 + rows.nbytes).reshape(len(rows), -1).astype(np.float32)
        return cls(rows[:, :4], rows[:, 4], rows[:, 5], steps / np.sqrt(np.einsum("ij,ij->i", steps, steps))[:, None])


class Detector:
    """It is downloaded and loaded when a photo or a word first needs it."""

    def __init__(self, name: str, cache: Cache, hardware: Hardware) -> None:
        self.name, self._cache, self._hardware, self._passes = name, cache, hardware, Passes(name)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        checkpoint = find_checkpoint(self.name, self._cache)
        if (kind := checkpoint.config().get("model_type")) not in ("owlvit", "owlv2"):
            raise ClipVQAError(
                f"{self.name} is a {kind} model. Give an OWL-ViT or OWLv2, such as {DEFAULT_DETECTOR}, or none."
            )
        return checkpoint

    @cached_property
    def revision(self) -> str:
        """A pinned one's is known without its files."""
        is_pinned = self.name in pins() and not Path(self.name).is_dir()
        return pins()[self.name].revision if is_pinned else self.checkpoint.revision

    @cached_property
    def identity(self) -> str:
        """All that its patches depend on, besides the photo."""
        return digest([_VERSION, self.revision, self._hardware.stored_precision, *changed_decoding()])[:12]

    def words(self, texts: Sequence[str]) -> Floats:
        """[texts, width]"""
        found = self._cache.through(_WORD_VECTORS, self.revision, texts, self._encode_texts, batch_size=64)
        return np.array(found, np.float32)

    def encode(self, pictures: list[Picture]) -> list[bytes | RowError]:
        """A pass for each, whatever is stored."""
        model, common = self._model, self._common

        def best(rows: Floats) -> bytes:
            if not np.isfinite(rows).all():
                raise NotFinite(f"{self.name} gave a box that is not finite. Check its weights, or use fp32.")
            every = Patches(rows[:, :4], rows[:, 4], rows[:, 5], rows[:, 6:])
            kept = np.argsort(-every.logits(common).max(1), kind="stable")[:KEPT]
            return Patches(*(own[kept] for own in every)).to_bytes()

        def run(prepared: list[Any]) -> list[bytes]:
            return [best(rows) for rows in model.encode_patches(prepared).cpu().numpy()]

        size = 1 if self._hardware.device.type == "cpu" else 16
        return feed(
            pictures, model.preprocess, lambda own: self._passes.run(run, own, size), self._hardware.device, size
        )

    @cached_property
    def _common(self) -> Floats:
        words = [word for word in default_vocabulary() if word not in ("yes", "no")][:_COMMON_WORDS]
        return self.words([f"a photo of a {word}" for word in words])

    @cached_property
    def _model(self) -> "Owl":
        checkpoint = self.checkpoint
        with loading(self.name):
            from clipvqa.encoders.owl import Owl

            return Owl(checkpoint, self._hardware.device, dtype_of(self._hardware.precision))

    def _encode_texts(self, texts: list[str]) -> list[Floats]:
        model = self._model
        return self._passes.run(lambda part: list(model.encode_text(part).cpu().numpy()), texts, len(texts))
