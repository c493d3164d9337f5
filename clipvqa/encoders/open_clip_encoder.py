"""open_clip models: an architecture with a pretrained tag or a weights file, or a folder with its own config."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import open_clip
import torch
from PIL.Image import Image

from clipvqa.base.progress import log
from clipvqa.encoders.base import whole_views
from clipvqa.errors import ClipVQAError

_SETTINGS = ("quick_gelu", "mean", "std", "interpolation", "resize_mode")


def download_weights(architecture: str, tag: str) -> str:
    config = open_clip.get_pretrained_cfg(architecture, tag)
    if not config:
        tags = ", ".join(open_clip.list_pretrained_tags_by_model(architecture)) or "none; check the architecture"
        raise ClipVQAError(f"{tag!r} is not a file or a tag of open_clip's {architecture}. Its tags: {tags}.")
    return str(open_clip.pretrained.download_pretrained(config))


def settings_of_file(architecture: str, path: Path) -> dict[str, Any]:
    """Weights say nothing of their preprocessing or QuickGELU. The config beside them does, or their architecture's
    published checkpoints do, where the file's path names one of those or where they all agree.
    """
    if (beside := path.with_name("open_clip_config.json")).is_file():
        config = json.loads(beside.read_bytes())
        return {"quick_gelu": config["model_cfg"].get("quick_gelu", False), **config.get("preprocess_cfg", {})}
    tags = open_clip.list_pretrained_tags_by_model(architecture)
    published = {tag: open_clip.get_pretrained_cfg(architecture, tag) for tag in tags}
    named = {tag: own for tag, own in published.items() if tag in "/".join(path.parts[-4:]).lower()}
    options = [{name: own.get(name) for name in _SETTINGS} for own in (named or published).values()]
    agreed = {
        name: value for own in options[:1] for name, value in own.items() if all(o[name] == value for o in options)
    }
    if options and (unknown := [name for name in _SETTINGS if name not in agreed]):
        log.warning(
            "The checkpoints of %s differ in %s, so this file gets open_clip's defaults. If it needs another's, put "
            "that one's open_clip_config.json beside it, or its tag (such as %s) in its name.",
            *(architecture, ", ".join(unknown), tags[0]),
        )
    return agreed


def load_parts(architecture: str, tag: str, path: Path) -> tuple[Any, Any, Any]:
    """The model, its transform and its tokenizer."""
    # The weights load from their file, which needs no network, so the tag's own settings are passed by hand.
    settings = open_clip.get_pretrained_cfg(architecture, tag) if tag else {}
    settings = settings_of_file(architecture, path) if architecture and not tag else settings
    name = architecture or f"local-dir:{path}"
    model, _, transform = open_clip.create_model_and_transforms(
        name,
        pretrained=str(path) if architecture else None,
        require_pretrained=True,
        force_quick_gelu=bool(settings.get("quick_gelu")),
        image_mean=settings.get("mean"),
        image_std=settings.get("std"),
        image_interpolation=settings.get("interpolation"),
        image_resize_mode=settings.get("resize_mode"),
    )
    return model, transform, open_clip.get_tokenizer(name)


class OpenClipEncoder:
    def __init__(self, model: Any, transform: Any, tokenizer: Any, device: torch.device, dtype: torch.dtype) -> None:
        self.model, self._transform, self.tokenizer = (
            model.to(device, dtype).eval().requires_grad_(False),
            transform,
            tokenizer,
        )
        self.context_length: int = self.tokenizer.context_length
        self._device, self._dtype = device, dtype

    def tokenize(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=True))

    def preprocess(self, image: Image) -> torch.Tensor:
        return torch.as_tensor(self._transform(image))

    def encode_text(self, texts: Sequence[str]) -> torch.Tensor:
        return torch.as_tensor(self.model.encode_text(self.tokenizer(list(texts)).to(self._device)))

    def encode_views(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return whole_views(self.model.encode_image(pixels.to(self._device, self._dtype)))

    def pack(self, int8: bool) -> None:
        """open_clip's blocks read their layers' weights, so these stay as they are."""
        if int8:
            raise ClipVQAError("int8 is for models in the transformers format. Leave out --precision.")

    def prepare_training(self, frozen: Sequence[torch.nn.Module]) -> None:
        pass
