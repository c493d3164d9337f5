"""The default model's text tower, straight from its files.

Importing transformers takes many times as long as embedding a new question, and importing torch takes longer than it.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from safetensors import safe_open
from sentencepiece import SentencePieceProcessor

from clipvqa.base.arrays import Array, Floats
from clipvqa.encoders.checkpoints import file_digest, pins, tower_files, weight_files
from clipvqa.encoders.device import Hardware, dtype_of
from clipvqa.store.cache import Cache

_NAME = "google/siglip2-base-patch16-224"
_LAYERS, _HEADS, _EPSILON = 12, 12, 1e-6


def is_siglip_2(folder: Path, cache: Cache) -> bool:
    """Whether these are the published files of the base model, under any name."""
    found = {file.name: file for file in [*tower_files(folder, "text"), *weight_files(folder)]}
    published = pins()[_NAME].files
    return found.keys() == published.keys() - {"preprocessor_config.json"} and all(
        file_digest(file, cache) == published[name] for name, file in found.items()
    )


def published_tokenizer(folder: Path) -> SentencePieceProcessor | None:
    """transformers takes seconds to build SigLIP 2's tokenizer, so sentencepiece stands in, but only for the published
    files. Saved again, they keep their special and added tokens where sentencepiece doesn't look.
    """
    published = pins()[_NAME].files
    files = [folder / name for name in ("tokenizer_config.json", "tokenizer.model")]
    if all(file.exists() and hashlib.sha256(file.read_bytes()).hexdigest() == published[file.name] for file in files):
        return SentencePieceProcessor(model_proto=files[1].read_bytes(), add_eos=True)
    return None


class TextTower:
    """In NumPy for fp32 on a processor, and otherwise in torch."""

    context_length = 64

    def __init__(self, folder: Path, hardware: Hardware) -> None:
        self._file, self._hardware = folder / "model.safetensors", hardware
        self._pieces: Any = published_tokenizer(folder)

    def tokenize(self, text: str) -> list[int]:
        return list(self._pieces.encode(text.lower()))

    def encode_text(self, texts: Sequence[str]) -> Array:
        rows = [row + [self._pieces.pad_id()] * (self.context_length - len(row)) for row in map(self.tokenize, texts)]
        hardware, ops = self._hardware, _NUMPY
        if not (in_numpy := hardware.is_cpu and hardware.precision == "fp32"):
            from torch.nn import functional as ops  # type: ignore[assignment]

        def placed(array: Floats) -> Any:
            return array if in_numpy else hardware.place(array).to(dtype_of(hardware.precision))

        def weights(name: str) -> list[Any]:
            return [placed(file.get_tensor(f"text_model.{name}.{part}")) for part in ("weight", "bias")]

        def linear(name: str, x: Any) -> Any:
            return ops.linear(x, *weights(name))

        def norm(name: str, x: Any) -> Any:
            return ops.layer_norm(x, x.shape[-1:], *weights(name), _EPSILON)

        with safe_open(self._file, "numpy") as file:
            table = file.get_slice("text_model.embeddings.token_embedding.weight")
            x = placed(np.array([[table[token : token + 1][0] for token in row] for row in rows]))
            x = x + placed(file.get_tensor("text_model.embeddings.position_embedding.weight"))  # [texts, tokens, width]
            for n in range(_LAYERS):
                layer = f"encoder.layers.{n}."
                normed = norm(layer + "layer_norm1", x)
                each = (linear(f"{layer}self_attn.{own}_proj", normed) for own in "qkv")
                by_head = (own.reshape(*x.shape[:2], _HEADS, -1).swapaxes(1, 2) for own in each)
                mixed = ops.scaled_dot_product_attention(*by_head).swapaxes(1, 2).reshape(x.shape)
                x = x + linear(layer + "self_attn.out_proj", mixed)
                x = x[:, -1] if n == _LAYERS - 1 else x  # only the last token is read
                hidden = linear(layer + "mlp.fc1", norm(layer + "layer_norm2", x))
                x = x + linear(layer + "mlp.fc2", ops.gelu(hidden, approximate="tanh"))
            return linear("head", norm("final_layer_norm", x))


def _layer_norm(x: Any, _shape: object, weight: Floats, bias: Floats, epsilon: float) -> Any:
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon) * weight + bias


def _attention(queries: Floats, keys: Floats, values: Floats) -> Any:
    logits = queries @ keys.mT / keys.shape[-1] ** 0.5
    shares = np.exp(logits - logits.max(-1, keepdims=True))
    return shares @ values / shares.sum(-1, keepdims=True)


_NUMPY = SimpleNamespace(  # as in torch.nn.functional
    linear=lambda x, weight, bias: (x.reshape(-1, x.shape[-1]) @ weight.T + bias).reshape(*x.shape[:-1], -1),
    gelu=lambda x, approximate: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * x * (1 + 0.044715 * x * x))),
    layer_norm=_layer_norm,
    scaled_dot_product_attention=_attention,
)
