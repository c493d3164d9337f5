"""Small random models, saved as a user's local folders are."""

import json
import shutil

import open_clip
import torch
from safetensors.torch import save_file

from clipvqa.encoders.checkpoints import find_checkpoint
from clipvqa.encoders.registry import SIGLIP
from clipvqa.store.cache import Cache

ARCHITECTURES = ("vit", "resnet", "clip", "siglip")  # two of open_clip, two of transformers
_TEXT = {"context_length": 77, "vocab_size": 49408, "width": 32, "heads": 2, "layers": 2}
_IMAGE = {
    "vit": {"image_size": 32, "layers": 2, "width": 64, "patch_size": 16},
    "resnet": {"image_size": 32, "layers": [1, 1, 1, 1], "width": 8, "patch_size": None},
}
_TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}


def tiny_model(architecture, folder):
    torch.manual_seed(0)
    folder.mkdir(exist_ok=True)
    if architecture in _IMAGE:
        return open_clip_folder(folder, *tiny_open_clip(architecture))
    (_clip if architecture == "clip" else _siglip)(folder)
    return str(folder)


def tiny_open_clip(tower):
    config = {"embed_dim": 16, "vision_cfg": _IMAGE[tower], "text_cfg": _TEXT}
    model = open_clip.CLIP(**config)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            # At the gains it starts with, a ResNet's blocks get no gradient, and all pictures look like copies.
            torch.nn.init.constant_(module.weight, 2)
    return config, model.state_dict()


def open_clip_folder(folder, config, weights, preprocess=None):
    folder.mkdir(exist_ok=True)
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config, "preprocess_cfg": preprocess or {}}))
    save_file({name: tensor.contiguous() for name, tensor in weights.items()}, folder / "open_clip_model.safetensors")
    return str(folder)


def copy_siglip_tokenizer(folder):
    source = find_checkpoint(SIGLIP, Cache()).path
    for path in [*source.glob("tokenizer*.json"), source / "spiece.model", source / "special_tokens_map.json"]:
        shutil.copy(path, folder)


def tiny_detector(kind, folder):
    """An OwlViT or an Owlv2."""
    import transformers

    torch.manual_seed(0)
    folder.mkdir(exist_ok=True)
    text, image = _letter_tokenizer(folder), {"image_size": 64, "patch_size": 16}
    getattr(transformers, f"{kind}ImageProcessor")(size={"height": 64, "width": 64}).save_pretrained(folder)
    config = getattr(transformers, f"{kind}Config")(
        text_config=_TOWER | text, vision_config=_TOWER | image, projection_dim=16
    )
    getattr(transformers, f"{kind}ForObjectDetection")(config).save_pretrained(folder)
    return str(folder)


def _letter_tokenizer(folder):
    from transformers import CLIPTokenizer

    letters = [letter + end for letter in "abcdefghijklmnopqrstuvwxyz," for end in ("", "</w>")]
    vocabulary = {token: n for n, token in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
    CLIPTokenizer(vocab=vocabulary, merges=[]).save_pretrained(folder)
    return {"vocab_size": len(vocabulary), "bos_token_id": len(letters), "eos_token_id": len(letters) + 1}


def _clip(folder):
    from transformers import CLIPConfig, CLIPImageProcessor, CLIPModel

    text = _letter_tokenizer(folder)
    CLIPImageProcessor(size=32, crop_size=32).save_pretrained(folder)
    image = {"image_size": 32, "patch_size": 16}
    CLIPModel(CLIPConfig(text_config=_TOWER | text, vision_config=_TOWER | image)).save_pretrained(folder)


def _siglip(folder):
    from transformers import SiglipConfig, SiglipImageProcessor, SiglipModel

    copy_siglip_tokenizer(folder)
    SiglipImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    image = {"image_size": 32, "patch_size": 4}
    SiglipModel(SiglipConfig(text_config=_TOWER, vision_config=_TOWER | image)).save_pretrained(folder)
