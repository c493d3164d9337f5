"""An image-text model that loads on first need, and turns texts and photos into unit vectors."""

import gc
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from clipvqa.base.arrays import Array, Floats
from clipvqa.base.digests import digest
from clipvqa.base.progress import log
from clipvqa.encoders.base import GRID, Encoder
from clipvqa.encoders.checkpoints import file_digest, loading, tower_files, weight_files
from clipvqa.encoders.device import Hardware, dtype_of
from clipvqa.encoders.feeding import feed
from clipvqa.encoders.passes import Passes, within_memory
from clipvqa.encoders.registry import Model, find_model, known_models
from clipvqa.encoders.text_tower import TextTower, is_siglip_2
from clipvqa.errors import ClipVQAError, NotFinite, RowError
from clipvqa.photos.images import Picture, changed_decoding
from clipvqa.store.cache import Cache, NoCache, json_stage, vector_stage
from clipvqa.store.segments import Embedded
from clipvqa.store.views import ViewSource

if TYPE_CHECKING:
    from torch import Tensor

TEXT_VECTORS = vector_stage("text vectors", 2)
_TOKENS = json_stage("tokens", 2)
_TOWERS, _TEXTS_STORED_TOGETHER = ("image", "text"), 64
_CPU_TEXTS = 12  # small passes stay in a processor's own cache


@dataclass(frozen=True)
class Weights:
    """Tuned parameters for the "image" tower, the "text" tower or both."""

    digests: dict[str, str]  # by tower
    load: Callable[[str], dict[str, Floats]]  # a tower's tensors, under the model's own names


class Embedder:
    """A tuned tower's vectors are cached under its weights' digest. An untuned one's are its parent's."""

    is_shareable = True  # among threads. A tower in training is not, since it swaps its blocks during a pass.

    def __init__(self, name: str, cache: Cache, hardware: Hardware) -> None:
        self.name, self.cache, self.hardware = name, cache, hardware
        self.frozen = self._parent = self
        self._said: set[str] = set()
        self.weights = Weights({}, lambda _: {})
        self._passes = {tower: Passes(name) for tower in _TOWERS}

    def tuned(self, weights: Weights) -> "Embedder":
        tuned = Embedder(self.name, self.cache, self.hardware)
        tuned.frozen, tuned._parent, tuned.model, tuned.weights = self.frozen, self, self.model, weights
        return tuned

    def live(self, encoder: Encoder, towers: Sequence[str]) -> "Embedder":
        """For an encoder whose towers are in training. Their vectors are never stored."""
        live = self.tuned(Weights(dict.fromkeys(towers, "live"), lambda _: {}))
        live.encoder, live.cache, live.is_shareable = encoder, NoCache(), False
        return live

    @cached_property
    def model(self) -> Model:
        return find_model(self.name, self.cache)

    @cached_property
    def weights_digest(self) -> str:
        return self.model.weights or digest([file_digest(file, self.cache) for file in weight_files(self.model.path)])

    @cached_property
    def known(self) -> dict[str, Any]:
        """The model's data file, if its weights have one. A model from the hub is known by its name, unfetched."""
        named = [data for data in known_models() if data["model"] == self.name and not Path(self.name).exists()]
        return next(iter(named or (data for data in known_models() if data["weights"] == self.weights_digest)), {})

    @cached_property
    def encoder(self) -> Encoder:
        encoder = self.load()
        encoder.pack(self.hardware.int8)
        return encoder

    @cached_property
    def _text_tower(self) -> TextTower | None:
        is_usable = "text" not in self.weights.digests and is_siglip_2(self.model.path, self.frozen.cache)
        return TextTower(self.model.path, self.hardware) if is_usable else None

    @property
    def _reader(self) -> Encoder | TextTower:
        """Of texts. A few are not worth loading the whole model for."""
        return vars(self).get("encoder") or self._text_tower or self.encoder

    def load(self) -> Encoder:
        """A copy of the model that is the caller's own."""
        with loading(self.name):
            import torch

            encoder = self.model.load(self.hardware.device, dtype_of(self.hardware.precision))
            for tower in self.weights.digests:
                for name, tensor in self.weights.load(tower).items():
                    encoder.model.get_parameter(name).data.copy_(torch.tensor(tensor))
            return encoder

    def unload(self) -> None:
        """Give the model's memory back. It loads again when a vector is missing."""
        if [own for own in (self, *vars(self).get("_others", {}).values()) if vars(own).pop("encoder", None)]:
            gc.collect()

    @cached_property
    def photos(self) -> ViewSource:
        """One for all the embedders that share an image tower."""
        if (own := self.tower("image")) is not self:
            return own.photos
        source = self._source(self.hardware.int8)
        each = {name: other.photos for name, other in self._others.items()} | {source.precision: source}
        source.choices = [each[name] for name in sorted(each)]  # which leaves int8 last
        return source

    @cached_property
    def _others(self) -> dict[str, "Embedder"]:
        """Under `auto`, this model in each precision that a folder's index may have."""
        found = {}
        for name, hardware in self.hardware.others().items():
            other = Embedder(self.name, self.cache, hardware)
            other.model = self.model
            found[name] = other.tuned(self.weights) if self.weights.digests else other
        return {} if isinstance(self.cache, NoCache) else found

    def _source(self, int8: bool) -> ViewSource:
        name = self.name + f" with adapter {self.weights.digests['image'][:8]}" if self.weights.digests else self.name
        content, floats, *tuned = self._settings["image"]
        settings = [content, floats, *["int8"] * int8, *tuned]
        return ViewSource(self.cache, settings, self._encode_images, name, "int8" if int8 else floats)

    def embed_texts(self, texts: Sequence[str]) -> Floats:
        """[texts, width]"""
        return np.array(self.text_vectors(texts), np.float32)

    def text_vectors(self, texts: Sequence[str]) -> list[Floats]:
        own = self.tower("text")
        settings = own._settings["text"]
        return own.cache.through(TEXT_VECTORS, settings, texts, own._encode_texts, batch_size=_TEXTS_STORED_TOGETHER)

    def _encode_images(self, pictures: list[Picture]) -> list[Embedded | RowError]:
        """An image pass for each, whatever is stored."""
        found: list[Embedded | RowError] = []
        while "encoder" not in vars(self) and len(found) < len(pictures):  # bad files alone load no model
            try:
                pictures[len(found)].decode()
                break
            except RowError as error:
                found.append(error)
        if rest := pictures[len(found) :]:
            found += feed(
                rest, self.encoder.preprocess, self._encode_pixels, self.hardware.device, at_once=self.is_shareable
            )
        return found

    def say_once(self, notice: str) -> None:
        """`notice` has a place for the model's name."""
        if notice not in self.frozen._said:
            self.frozen._said.add(notice)
            log.warning(notice, self.name)

    def tokens(self, texts: Sequence[str]) -> list[list[int]]:
        """What the model sees of each text, after its own cleaning."""
        return self.frozen.cache.through(
            _TOKENS, self.model.revision, texts, lambda batch: [self._reader.tokenize(t) for t in batch], batch_size=512
        )

    def check_lengths(self, texts: Sequence[str]) -> None:
        for text in texts:
            if (length := len(self._reader.tokenize(text))) > self._reader.context_length:
                raise RowError(
                    f"The prompt {text[:40]!r}... has {length} tokens, and {self.name} reads at most "
                    f"{self._reader.context_length}. Shorten the question or the choices."
                )

    def check_same_model(self, what: str, name: str, revision: str, weights_digest: str) -> None:
        """Refuse what was learned on another model. A local copy of the same weights will do."""
        if revision != self.model.revision and weights_digest != self.weights_digest:
            raise ClipVQAError(
                f"{what} was tuned on {name} (revision {revision[-12:]}), and this is {self.name} "
                f"(revision {self.model.revision[-12:]}). Give its model as --model, or tune again."
            )

    def tower(self, tower: str) -> "Embedder":
        """The embedder that computes this tower's vectors."""
        return self if tower in self.weights.digests or self._parent is self else self._parent.tower(tower)

    def content(self, tower: str) -> str:
        """A digest of all but tuning and precision that decides this tower's vectors."""
        files = [(file.name, file_digest(file, self.frozen.cache)) for file in tower_files(self.model.path, tower)]
        decoding = changed_decoding() if tower == "image" else []
        return digest([self.frozen.weights_digest, files, self.model.architecture, GRID, *decoding])

    @cached_property
    def _settings(self) -> dict[str, list[str]]:
        """What each tower's vectors depend on, besides int8."""
        tuned, floats = self.weights.digests, self.hardware.stored_precision
        return {own: [self.content(own), floats, *filter(None, [tuned.get(own)])] for own in _TOWERS}

    def _encode_pixels(self, pixels: list["Tensor"]) -> list[Embedded]:
        import torch

        def encode(part: list["Tensor"]) -> list[Embedded]:
            batch = torch.stack(part)
            if self.hardware.device.type == "cuda":
                batch = batch.pin_memory().to(self.hardware.device, non_blocking=True)
            features, boxes = self.encoder.encode_views(batch)
            return list(map(Embedded, np.array(self._unit_vectors(features), np.float16), boxes.half().cpu().numpy()))

        return self._passes["image"].run(encode, pixels, len(pixels))

    def _encode_texts(self, texts: list[str]) -> list[Floats]:
        self.check_lengths(texts)
        if isinstance(self._reader, TextTower) and len(texts) < _TEXTS_STORED_TOGETHER:  # else more are to come
            with within_memory(self.name):
                return self._unit_vectors(self._reader.encode_text(texts))
        size = _CPU_TEXTS if self.hardware.device.type == "cpu" else len(texts)
        return self._passes["text"].run(lambda part: self._unit_vectors(self.encoder.encode_text(part)), texts, size)

    def _unit_vectors(self, features: Array) -> list[Floats]:
        found = features if isinstance(features, np.ndarray) else features.float().cpu().numpy()
        with np.errstate(all="ignore"):
            vectors = found / np.linalg.norm(found, axis=-1, keepdims=True)
        if not np.isfinite(vectors).all():
            raise NotFinite(f"{self.name} gave a vector that is not finite. Check its weights, or use fp32.")
        return list(vectors)


class TextVectors:
    """The vectors of texts, each embedded when it is first needed, and kept."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._vectors: dict[str, Floats] = {}

    def __call__(self, texts: Sequence[str]) -> Floats:
        self.fetch(texts)
        return np.array([self._vectors[text] for text in texts], np.float32)

    def fetch(self, texts: Iterable[str]) -> None:
        if missing := list(dict.fromkeys(text for text in texts if text not in self._vectors)):
            self._vectors.update(zip(missing, self._embedder.text_vectors(missing), strict=True))
