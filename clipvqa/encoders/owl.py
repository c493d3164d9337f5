"""OWL-ViT and OWLv2 in transformers: CLIP with a box for each patch."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoImageProcessor, AutoModelForZeroShotObjectDetection, AutoTokenizer

from clipvqa.encoders.checkpoints import Checkpoint, load_whole
from clipvqa.encoders.packing import pack_linears


class Owl:
    def __init__(self, checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype) -> None:
        """The heads stay in fp32, since a logit is a cosine times a large scale."""
        self._model: Any = load_whole(AutoModelForZeroShotObjectDetection, checkpoint, torch.float32).to(device)
        self._clip = getattr(self._model, self._model.config.model_type)
        self._tokenizer = AutoTokenizer.from_pretrained(checkpoint.path)
        self._processor = AutoImageProcessor.from_pretrained(checkpoint.path, backend="pil")
        self._device, tower = device, self._clip.vision_model.encoder.to(dtype)
        pack_linears(tower)
        for layer in tower.layers:
            layer.register_forward_pre_hook(lambda _, inputs: (inputs[0].to(dtype), *inputs[1:]))
        tower.layers[-1].register_forward_hook(lambda _, _inputs, states: states.float())

    def preprocess(self, image: Image) -> tuple[Tensor, Tensor]:
        """The pixels, and the factors from a box in them to one in the image: OWLv2 pads it to a square."""
        pixels = self._processor(images=image, return_tensors="pt").pixel_values[0]
        is_padded = getattr(self._processor, "do_pad", False)
        return pixels, torch.tensor([max(image.size) / side if is_padded else 1.0 for side in image.size * 2])

    def encode_text(self, texts: Sequence[str]) -> Tensor:
        """[texts, width]. It reads only a name's first words, which is enough to say where to look."""
        length = self._model.config.text_config.max_position_embeddings
        tokens = self._tokenizer(list(texts), padding=True, truncation=True, max_length=length, return_tensors="pt")
        return normalize(self._clip.get_text_features(**tokens.to(self._device)).pooler_output, dim=-1)

    def encode_patches(self, prepared: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
        """[batch, patches, 6 + width]: each patch's box from 0 to 1, its shift and its scale, and its unit vector."""
        pixels, factors = (torch.stack(own).to(self._device) for own in zip(*prepared, strict=True))
        grid = self._model.image_embedder(pixel_values=pixels)[0]
        features, head = grid.flatten(1, 2), self._model.class_head
        center, size = self._model.box_predictor(features, grid).split(2, -1)
        boxes = (torch.cat([center - size / 2, center + size / 2], -1) * factors[:, None]).clamp(0, 1)
        scale = head.elu(head.logit_scale(features)) + 1
        return torch.cat([boxes, head.logit_shift(features), scale, normalize(head.dense0(features), dim=-1)], -1)
