"""CLIP and SigLIP checkpoints in the transformers format."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL.Image import Image
from transformers import AutoModel, AutoTokenizer

from clipvqa.encoders.base import whole_views
from clipvqa.encoders.checkpoints import Checkpoint, load_whole, loading
from clipvqa.encoders.device import has_avx512
from clipvqa.encoders.int8 import quantise_linears
from clipvqa.encoders.packing import PackedLinear, pack_linears
from clipvqa.encoders.regions import pool_views
from clipvqa.encoders.text_tower import published_tokenizer


def _tokenizer(checkpoint: Checkpoint) -> tuple[Callable[[str], list[int]], int]:
    """What gives a text's tokens, and the token that pads them."""
    if (own := published_tokenizer(checkpoint.path)) is not None:
        return own.encode, own.pad_id()
    tokenizer = AutoTokenizer.from_pretrained(checkpoint.path)
    return lambda text: list(tokenizer(text, verbose=False).input_ids), tokenizer.pad_token_id


def load_module(checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype) -> Any:
    """SigLIP 2's table of tokens is half of its weights, and few rows are ever read. On a processor it stays mapped
    from a file in fp32, and a row is rounded when it is looked up.
    """
    config = checkpoint.config()
    if device.type != "cpu" or (config.get("dtype") or config.get("torch_dtype") or "float32") != "float32":
        return load_whole(AutoModel, checkpoint, dtype).to(device)
    model = load_whole(AutoModel, checkpoint, torch.float32)
    table = model.text_model.embeddings.token_embedding
    table.register_forward_hook(lambda _table, _ids, rows: rows.to(dtype))
    for parameter in model.parameters():
        parameter.data = parameter.data.to(torch.float32 if parameter is table.weight else dtype)
    return model


class TransformersEncoder:
    def __init__(self, checkpoint: Checkpoint, module: Any) -> None:
        self.model = module
        self._encode, self._padding = _tokenizer(checkpoint)
        self._checkpoint, self._lock = checkpoint, threading.Lock()
        self._to_pack: dict[torch.nn.Module, bool] = {}  # towers, and whether in int8
        self.context_length: int = self.model.config.text_config.max_position_embeddings
        self._causal = self.model.config.model_type == "clip"
        if not self._causal:
            self.model.vision_model.use_head = False  # pool_views runs it
            # Only the last token is read, so the last feed-forward layer can skip the others.
            last = self.model.text_model.encoder.layers[-1]
            last.mlp.register_forward_pre_hook(lambda _, inputs: inputs[0][:, -1:])

    @cached_property
    def processor(self) -> Any:
        with loading(self._checkpoint.name):
            from transformers import AutoImageProcessor

            return AutoImageProcessor.from_pretrained(self._checkpoint.path, backend="pil")

    def tokenize(self, text: str) -> list[int]:
        return self._encode(text.lower())

    def preprocess(self, image: Image) -> torch.Tensor:
        """SigLIP's processor only resizes and scales, which is quicker done in place."""
        own = self.processor
        if not (type(own).__name__.startswith("SiglipImage") and own.do_resize and own.do_rescale and own.do_normalize):
            return torch.as_tensor(own(images=image, return_tensors="pt").pixel_values[0])
        resized = image.resize((own.size["width"], own.size["height"]), own.resample)
        pixels = np.asarray(resized).transpose(2, 0, 1).astype(np.float32, order="C")
        mean, deviation = (np.array(value, np.float32).reshape(-1, 1, 1) for value in (own.image_mean, own.image_std))
        pixels /= np.float32(1 / own.rescale_factor)
        pixels -= mean
        pixels /= deviation
        return torch.from_numpy(pixels)

    def encode_text(self, texts: Sequence[str]) -> torch.Tensor:
        self._ready(self.model.text_model)
        rows = [self.tokenize(text) for text in texts]
        # A causal tower never sees its padding. SigLIP does: it was trained on full rows, with no attention mask.
        length = max(map(len, rows)) if self._causal else self.context_length
        ids = torch.tensor([row + [self._padding] * (length - len(row)) for row in rows])
        return torch.as_tensor(self.model.get_text_features(input_ids=ids.to(self.model.device)).pooler_output)

    def encode_views(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        self._ready(self.model.vision_model)
        pixels = pixels.to(self.model.device, self.model.dtype)
        output = self.model.get_image_features(pixel_values=pixels)
        if self._causal:
            return whole_views(output.pooler_output)
        return pool_views(self.model.vision_model.head, output.last_hidden_state)

    def pack(self, int8: bool) -> None:
        self._to_pack = {self.model.vision_model: int8, self.model.text_model: False}
        if self._causal:
            pack_linears(both := torch.nn.ModuleList([self.model.visual_projection, self.model.text_projection]))
            self.model.visual_projection, self.model.text_projection = both

    def _ready(self, tower: Any) -> None:
        """A tower is packed when it first runs, since many commands need only one."""
        with self._lock:
            if tower in self._to_pack:
                if self._to_pack[tower]:
                    quantise_linears(tower.encoder)
                    _use_exact_gelu(tower.encoder)
                _pack(tower)
                del self._to_pack[tower]

    def prepare_training(self, frozen: Sequence[torch.nn.Module]) -> None:
        for block in frozen:
            _pack(block)
        if (self.model.device.type, self.model.dtype) == ("cpu", torch.bfloat16):
            _use_exact_gelu(self.model)


def _tanh_mlps(module: torch.nn.Module) -> list[Any]:
    return [own for own in module.modules() if type(getattr(own, "activation_fn", None)).__name__.endswith("GELUTanh")]


def _use_exact_gelu(module: torch.nn.Module) -> None:
    """It is quicker, and closer to the tanh form than int8's or bf16's rounding is."""
    for mlp in _tanh_mlps(module):
        mlp.activation_fn = torch.nn.GELU()


def _pack(module: torch.nn.Module) -> None:
    """With AVX2 alone, oneDNN's product with a GELU takes half as long again as the two apart."""
    pack_linears(module)
    for mlp in _tanh_mlps(module) if has_avx512() else ():
        if isinstance(mlp.fc1, PackedLinear):
            mlp.fc1.then_gelu, mlp.activation_fn = True, torch.nn.Identity()
