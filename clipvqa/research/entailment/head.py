"""The fusion MLP, and its file: one safetensors file with JSON in its header."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from clipvqa.base.arrays import Array, Floats, namespace, softmax
from clipvqa.base.text import PathLike, user_path
from clipvqa.base.writing import replacing_bytes
from clipvqa.encoders.embedder import Embedder
from clipvqa.errors import ClipVQAError, first_line
from clipvqa.research.entailment.pairs import LABELS

VERSION = 2  # which adds how an image is read. Version 1 takes the whole image alone.
_KEY = "clipvqa entailment"
_LAYERS = ("hidden.weight", "hidden.bias", "output.weight", "output.bias")


def centered(vectors: Array, center: Array) -> Array:
    """Each modality lies in a cone of its own. Without its mean it overlaps the other. Entries come out near ±1."""
    moved = vectors - center
    return moved / ((moved**2).mean(-1)[..., None] + 1e-12) ** 0.5


def fuse(a: Array, b: Array) -> Array:
    """[a, b, a + b, a - b, a ⊙ b]"""
    return namespace(a).concat([a, b, a + b, a - b, a * b], axis=-1)


def logits(layers: dict[str, Array], fused: Array, kept: Array = 1) -> Array:
    """On NumPy's arrays when predicting, and on torch's when training. `kept` is dropout's mask."""
    hidden = (fused @ layers["hidden.weight"].T + layers["hidden.bias"]).clip(min=0)
    return (hidden * kept) @ layers["output.weight"].T + layers["output.bias"]


@dataclass(frozen=True)
class Reading:
    """How a head that learned from captions reads a photo."""

    region: float = 0.0  # the weight of the region that matches the hypothesis best, beside the whole image
    neutral: float = 0.0  # taken from that label's logit: a photo settles much that its caption leaves open


FROM_CAPTIONS = Reading(region=0.25, neutral=0.4)


@dataclass(frozen=True)
class Head:
    layers: dict[str, Floats]
    centers: dict[str, Floats]  # of the "hypothesis", and of the premise as "text" and, if known, as "image"
    reading: Reading = Reading()

    def probs(self, premises: Floats, modality: str, hypotheses: Floats) -> Floats:
        """[pairs, labels]. The premises are [pairs, width], or with regions [pairs, views, width]."""
        views = centered(premises.reshape(len(premises), -1, premises.shape[-1]), self.centers.get(modality, 0))
        a, b, regions = views[:, 0], centered(hypotheses, self.centers["hypothesis"]), views[:, 1:]
        if regions.size:
            best = regions[np.arange(len(a)), (regions @ b[..., None])[..., 0].argmax(1)]
            a = centered(a + self.reading.region * best, 0)
        shift = self.reading.neutral * (np.array(LABELS) == "neutral") * (modality == "image")
        return softmax(logits(self.layers, fuse(a, b)) - shift).astype(np.float32)


@dataclass(frozen=True)
class _Base:
    model: str
    revision: str
    weights: str


def is_head(path: PathLike) -> bool:
    """No program but clipvqa edits one."""
    with suppress(ClipVQAError):
        return bool(_record(path))
    return False


def write_head(path: PathLike, head: Head, embedder: Embedder, record: dict[str, Any]) -> None:
    base = _Base(embedder.name, embedder.model.revision, embedder.weights_digest)
    tensors = head.layers | {f"center.{name}": center for name, center in head.centers.items()}
    record = record | {"reading": asdict(head.reading)}
    with replacing_bytes(path) as file:
        file.write(
            safetensors.numpy.save(tensors, {_KEY: json.dumps({"version": VERSION, "base": asdict(base), **record})})
        )


def read_head(path: PathLike, embedder: Embedder) -> Head:
    record = _record(path)
    if record.get("version") not in (1, VERSION):
        raise ClipVQAError(f"{path} is in version {record.get('version')} of the head's format. Upgrade clipvqa.")
    try:
        base, tensors = _Base(**record["base"]), safetensors.numpy.load_file(user_path(path))
        centers = {name: tensors[f"center.{name}"] for name in ("hypothesis", "text")}
        head = Head({name: tensors[name] for name in _LAYERS}, centers, Reading(**record.get("reading", {})))
    except (KeyError, TypeError, SafetensorError) as error:
        raise ClipVQAError(f"The head {path} is damaged: {first_line(error)}. Copy it, or train again.") from error
    embedder.check_same_model(f"The head {path}", base.model, base.revision, base.weights)
    if "center.image" in tensors:
        centers["image"] = tensors["center.image"]
    return head


def model_of_head(path: PathLike) -> str:
    base = _record(path).get("base")
    return str(base.get("model") if isinstance(base, dict) else "")


def _record(path: PathLike) -> dict[str, Any]:
    try:
        with safe_open(user_path(path), "numpy") as file:
            return dict(json.loads((file.metadata() or {})[_KEY]))
    except (OSError, SafetensorError, KeyError, ValueError, TypeError) as error:
        raise ClipVQAError(f"{path} is not an entailment head. Give the file that `entail train` wrote.") from error
