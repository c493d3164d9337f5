"""From a model's name to its files and its back end."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clipvqa.base.digests import digest
from clipvqa.encoders.base import Encoder
from clipvqa.encoders.checkpoints import Checkpoint, file_digest, find_checkpoint, loading
from clipvqa.errors import ClipVQAError
from clipvqa.store.cache import Cache, json_stage

if TYPE_CHECKING:
    import torch

DEFAULT_MODEL = "google/siglip2-base-patch16-224"
SIGLIP = "google/siglip-base-patch16-224"  # the default of the published recipes, of entailment, and of release 4a901b2
MODELS_FOLDER = Path(__file__).parent / "models"
SHORT_NAMES = {"ViT-B-16": "open_clip:ViT-B-16/openai", "RN50x16": "open_clip:RN50x16/openai"}
_WEIGHTS_PATH = json_stage("open_clip files", 1)


@dataclass(frozen=True)
class Model:
    """An image-text model that is at hand but not loaded."""

    path: Path
    revision: str
    load: Callable[["torch.device", "torch.dtype"], Encoder]
    architecture: str = ""  # whatever decides the vectors and is not in the files
    weights: str | None = None  # their digest, for a model in memory, whose `path` holds only its small files


@lru_cache
def known_models() -> list[dict[str, Any]]:
    """Each one's name, the digest of its weights, its profile and its mean image vector."""
    return [json.loads(path.read_bytes()) for path in sorted(MODELS_FOLDER.glob("*.json"))]


def find_model(name: str, cache: Cache) -> Model:
    name = SHORT_NAMES.get(name, name)
    if name.startswith("open_clip:"):
        architecture, _, weights = name.removeprefix("open_clip:").partition("/")
        return _open_clip_weights(architecture, weights, cache)
    checkpoint = find_checkpoint(name.removeprefix("hf-hub:"), cache)
    if (checkpoint.path / "open_clip_config.json").exists() and any(checkpoint.path.glob("open_clip_*model*")):
        return _open_clip("", "", checkpoint.path, checkpoint.revision)
    return _transformers(checkpoint)


def _transformers(checkpoint: Checkpoint) -> Model:
    kind = checkpoint.config().get("model_type")
    if kind not in ("clip", "siglip"):
        raise ClipVQAError(f"{checkpoint.name} is a {kind} model. Give a CLIP or SigLIP one, such as {DEFAULT_MODEL}.")

    def load(device: "torch.device", dtype: "torch.dtype") -> Encoder:
        from clipvqa.encoders.transformers_encoder import TransformersEncoder, load_module

        return TransformersEncoder(checkpoint, load_module(checkpoint, device, dtype))

    return Model(checkpoint.path, checkpoint.revision, load)


def _open_clip(architecture: str, tag: str, path: Path, revision: str) -> Model:
    def load(device: "torch.device", dtype: "torch.dtype") -> Encoder:
        from clipvqa.encoders.open_clip_encoder import OpenClipEncoder, load_parts

        return OpenClipEncoder(*load_parts(architecture, tag, path), device, dtype)

    return Model(path, f"open_clip:{architecture}/{tag}@{revision}", load, f"{architecture}/{tag}")


def _open_clip_weights(architecture: str, weights: str, cache: Cache) -> Model:
    def download() -> str:
        with loading(f"{architecture}/{weights}"):
            from clipvqa.encoders.open_clip_encoder import download_weights

            return download_weights(architecture, weights)

    path, tag = Path(weights).expanduser().absolute(), ""
    if not path.is_file():
        path, tag = Path(cache.remember(_WEIGHTS_PATH, [architecture, weights], download)), weights
        if not path.is_file():
            path = Path(download())
    model = _open_clip(architecture, tag, path, file_digest(path, cache))
    if tag:
        return model
    # Its settings come from what lies beside it, or from its path.
    beside = [file_digest(config, cache) for config in path.parent.glob("open_clip_config.json")]
    settings = digest(beside or path.parts[-4:])[:16]
    return replace(model, revision=f"{settings} {model.revision}", architecture=f"{architecture}/{settings}")
