"""A model that the caller has loaded: one of transformers or open_clip, or any object that encodes.

clipvqa works on a copy of the first two kinds, and knows them by their weights.
"""

import copy
import hashlib
import re
import secrets
import shutil
import tempfile
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from PIL.Image import Image
from safetensors import SafetensorError, safe_open

from clipvqa.base.digests import digest
from clipvqa.encoders.base import Encoder, whole_views
from clipvqa.encoders.checkpoints import (
    Checkpoint,
    file_digest,
    find_checkpoint,
    loading,
    on_disk,
    tower_files,
    weight_files,
)
from clipvqa.encoders.device import Hardware
from clipvqa.encoders.embedder import Embedder
from clipvqa.encoders.registry import Model
from clipvqa.errors import ClipVQAError
from clipvqa.store.cache import Cache

_CLIP_TOKENS, _PROBE = 49408, ["A photo of 2 dogs, Ünder a café's table."]


def embedder_of(given: Any, cache: Cache, hardware: Hardware) -> Embedder:
    """A model may come in a tuple with its processor, or with open_clip's transforms and tokenizer."""
    module, *parts = given if isinstance(given, tuple) and given else [given]
    folder, name = Path(tempfile.mkdtemp(prefix="clipvqa-")), f"{type(module).__name__} in memory"
    try:
        is_own = callable(getattr(module, "preprocess", None))
        if hasattr(module, "get_image_features") and not is_own:
            model, name = _transformers(module, parts, folder, cache), module.name_or_path or name
        elif isinstance(module, torch.nn.Module) and hasattr(module, "visual") and not is_own:
            model = _open_clip(module, parts, folder)
        else:
            model = _own(module, folder)
            cache = cache if getattr(module, "revision", None) else Cache(folder / "cache")
    except BaseException:
        shutil.rmtree(folder)
        raise
    weakref.finalize(model, shutil.rmtree, folder, True)
    (embedder := Embedder(name, cache, hardware)).model = model
    if Path(name).is_dir() and weight_files(Path(name))[0].is_file():  # that it was loaded from
        embedder.known = Embedder(name, cache, hardware).known
    return embedder


def _transformers(module: Any, parts: Sequence[Any], folder: Path, cache: Cache) -> Model:
    from clipvqa.encoders.transformers_encoder import TransformersEncoder

    if module.config.model_type not in ("clip", "siglip"):
        raise ClipVQAError(f"This is a {module.config.model_type} model. Give a CLIP or SigLIP one.")
    if not parts and not module.name_or_path:
        raise ClipVQAError("This model doesn't say where its tokenizer is. Give model=(model, processor).")
    if parts and not any(hasattr(part, "image_processor") or hasattr(part, "image_mean") for part in parts):
        raise ClipVQAError("A tokenizer alone doesn't say how images are prepared. Give model=(model, processor).")
    with loading(type(module).__name__):
        source = None if parts else find_checkpoint(module.name_or_path, cache).path
        for file in (file for tower in ("image", "text") for file in tower_files(source, tower)) if source else ():
            shutil.copyfile(file, folder / file.name)
        for part in (*parts, module.config):
            part.save_pretrained(folder)
    weights, copied = _snapshot(module)
    revision = digest([weights, *(file_digest(file, cache) for file in sorted(folder.iterdir()))])
    checkpoint = Checkpoint(type(module).__name__, folder, revision)
    weights = _digest_on_disk(module, cache) or weights
    return Model(folder, revision, lambda *where: TransformersEncoder(checkpoint, copied(*where)), "loaded", weights)


def _digest_on_disk(module: Any, cache: Cache) -> str | None:
    """That of the checkpoint that it came from, if it is unchanged. The two then take each other's adapters."""
    name, unseen = module.name_or_path, module.state_dict()
    if not (folder := name and (Path(name) if Path(name).is_dir() else on_disk(name))):
        return None
    try:
        for file in (files := weight_files(folder)):
            with safe_open(file, "pt") as stored:
                for key in unseen.keys() & stored.keys():
                    if not torch.equal(unseen.pop(key).cpu(), stored.get_tensor(key)):
                        return None
    except (SafetensorError, OSError):
        return None
    return None if unseen else digest([file_digest(file, cache) for file in files])


def _open_clip(module: Any, parts: Sequence[Any], folder: Path) -> Model:
    import open_clip
    from open_clip.transform import PreprocessCfg, image_transform_v2

    from clipvqa.encoders.open_clip_encoder import OpenClipEncoder

    tokenizers = [part for part in parts if hasattr(part, "context_length")]
    transforms = [part for part in parts if part not in tokenizers]
    if not tokenizers and getattr(module, "vocab_size", None) != _CLIP_TOKENS:
        raise ClipVQAError("This model has a tokenizer of its own. Give model=(model, preprocess, tokenizer).")
    settings = getattr(module.visual, "preprocess_cfg", None) or {}
    if not transforms and not settings:
        raise ClipVQAError("This model doesn't say how its images are prepared. Give model=(model, preprocess).")
    tokenizer = tokenizers[0] if tokenizers else open_clip.SimpleTokenizer(context_length=module.context_length)
    transform = transforms[-1] if transforms else image_transform_v2(PreprocessCfg(**settings), is_train=False)
    weights, copied = _snapshot(module)
    heads = [own.num_heads for own in module.modules() if hasattr(own, "num_heads")]
    rest = digest([repr(module), heads, re.sub(r" at 0x\w+", "", repr(transform)), tokenizer(_PROBE).tolist()])

    def load(device: torch.device, dtype: torch.dtype) -> Encoder:
        return OpenClipEncoder(copied(device, dtype), transform, tokenizer, device, dtype)

    return Model(folder, digest([weights, rest]), load, rest, weights)


def _snapshot(module: torch.nn.Module) -> tuple[str, Callable[[torch.device, torch.dtype], Any]]:
    """The digest of its weights, and what makes a copy for as long as they are the same."""

    def weights() -> str:
        found = hashlib.sha256()
        for name, tensor in sorted(module.state_dict().items()):
            found.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
            found.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        return found.hexdigest()

    def copied(device: torch.device, dtype: torch.dtype) -> Any:
        if weights() != first:
            raise ClipVQAError("The model's weights have changed since it was given. Make a new Pipeline of it.")
        return copy.deepcopy(module).to(device, dtype).eval().requires_grad_(False)

    return (first := weights()), copied


def _own(given: Any, folder: Path) -> Model:
    needed = ["preprocess", "encode_text", "encode_views" if hasattr(given, "encode_views") else "encode_image"]
    if lacking := [name for name in needed if not callable(getattr(given, name, None))]:
        raise ClipVQAError(
            f"A model can't be of type {type(given).__name__}, which has no method {lacking[0]}. Give a name, a model "
            "of transformers or open_clip, or an object with preprocess, encode_image and encode_text."
        )
    revision = digest([type(given).__qualname__, str(getattr(given, "revision", None) or secrets.token_hex())])
    return Model(folder, revision, lambda *_: _OwnEncoder(given), weights=revision)


class _OwnEncoder:
    """It runs where and as its owner has set it up, and is never changed."""

    def __init__(self, given: Any) -> None:
        self._given, self.context_length = given, getattr(given, "context_length", 10_000)
        self._widths: set[int] = set()

    @property
    def model(self) -> Any:
        raise ClipVQAError("This needs a model of transformers or open_clip. With another, tune a head.")

    def tokenize(self, text: str) -> list[int]:
        return list(self._given.tokenize(text) if hasattr(self._given, "tokenize") else text.encode())

    def preprocess(self, image: Image) -> torch.Tensor:
        return torch.as_tensor(self._given.preprocess(image))

    def encode_text(self, texts: Sequence[str]) -> torch.Tensor:
        return self._vectors(self._given.encode_text(list(texts)))

    def encode_views(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        if not hasattr(self._given, "encode_views"):
            return whole_views(self._vectors(self._given.encode_image(pixels)))
        vectors, boxes = self._given.encode_views(pixels)
        return self._vectors(vectors), torch.as_tensor(boxes)

    def _vectors(self, given: Any) -> torch.Tensor:
        self._widths.add((vectors := torch.as_tensor(given)).shape[-1])
        if len(self._widths) > 1:
            raise ClipVQAError(f"This model's vectors have the widths {sorted(self._widths)}. Give them all one.")
        return vectors

    def pack(self, int8: bool) -> None:
        if int8:
            raise ClipVQAError("int8 is for models in the transformers format. Leave out the precision.")

    def prepare_training(self, frozen: Sequence[Any]) -> None:
        pass
