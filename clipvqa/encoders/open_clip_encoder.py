"""open_clip models: an architecture with a pretrained tag or a weights file, or a folder with its own config."""

from collections.abc import Sequence
from pathlib import Path

import open_clip
import torch
from PIL.Image import Image

from clipvqa.errors import ClipVQAError


def download_weights(architecture: str, tag: str) -> str:
    config = open_clip.get_pretrained_cfg(architecture, tag)
    if not config:
        tags = ", ".join(open_clip.list_pretrained_tags_by_model(architecture)) or "none; check the architecture"
        raise ClipVQAError(f"{tag!r} is not a file or a tag of open_clip's {architecture}. Its tags: {tags}.")
    return str(open_clip.pretrained.download_pretrained(config))


class OpenClipEncoder:
    def __init__(self, architecture: str, tag: str, path: Path, device: torch.device, dtype: torch.dtype) -> None:
        # The weights load from their file, which needs no network, so the tag's own settings are passed by hand.
        settings = open_clip.get_pretrained_cfg(architecture, tag) if tag else {}
        name = architecture or f"local-dir:{path}"
        self.model, _, self._transform = open_clip.create_model_and_transforms(
            name,
            pretrained=str(path) if architecture else None,
            require_pretrained=True,
            force_quick_gelu=settings.get("quick_gelu", False),
            image_mean=settings.get("mean"),
            image_std=settings.get("std"),
            image_interpolation=settings.get("interpolation"),
            image_resize_mode=settings.get("resize_mode"),
        )
        self.model.to(device, dtype).eval().requires_grad_(False)
        self.tokenizer = open_clip.get_tokenizer(name)
        self.context_length: int = self.tokenizer.context_length
        self._device, self._dtype = device, dtype

    def tokenize(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=True))

    def preprocess(self, image: Image) -> torch.Tensor:
        return torch.as_tensor(self._transform(image))

    def encode_text(self, texts: Sequence[str]) -> torch.Tensor:
        return torch.as_tensor(self.model.encode_text(self.tokenizer(list(texts)).to(self._device)))

    def encode_image(self, pixels: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(self.model.encode_image(pixels.to(self._device, self._dtype)))[:, None]

    def pack(self, int8: bool) -> None:
        """open_clip's blocks read their layers' weights, so these stay as they are."""
        if int8:
            raise ClipVQAError("int8 is for models in the transformers format. Leave out --precision.")
