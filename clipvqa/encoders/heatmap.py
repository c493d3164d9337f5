"""Where in an image the evidence for a statement lies.

Each patch goes alone through the attention that pools the image, and is compared with the statement.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter
from torch.nn.functional import avg_pool2d, normalize

from clipvqa.base.arrays import Floats
from clipvqa.encoders.base import Encoder
from clipvqa.encoders.pooling import pooling_of
from clipvqa.encoders.regions import group_patches

_LONGEST_SIDE = 768


@torch.inference_mode()
def support(encoder: Encoder, pixels: torch.Tensor, statement: Floats) -> Floats:
    """[side, side], from 0 to 1: how much better each patch, pooled alone, matches the statement than most do."""
    pooling = pooling_of(encoder.model)
    with pooling.watching() as seen:
        encoder.encode_views(pixels[None])
    patches = pooling.split(seen[0])[1]
    matches = normalize(pooling.project(patches)[0].float(), dim=-1).cpu() @ torch.tensor(statement)
    grid = matches.view(1, math.isqrt(len(matches)), -1)
    smooth = (grid + 2 * avg_pool2d(grid, 3, 1, 1, count_include_pad=False))[0]  # one patch alone is noisy
    above = (smooth - smooth.median()).clamp(min=0)
    return np.asarray(above / above.max().clamp(min=1e-12))


def draw(encoder: Encoder, image: Image.Image, statement: Floats, title: str = "", region: int = 0) -> Image.Image:
    """The photo, dimmed where it gives no support and tinted where it gives most. A region, from 1, is outlined."""
    heat = Image.fromarray(support(encoder, encoder.preprocess(image), statement))
    shown = image.copy()
    shown.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    size = (min(shown.size),) * 2 if _sees_only_the_middle(encoder) else shown.size
    whole = Image.new("F", shown.size)
    whole.paste(
        heat.resize(size, Image.Resampling.BICUBIC), ((shown.width - size[0]) // 2, (shown.height - size[1]) // 2)
    )
    level, pixels = np.asarray(whole).clip(0, 1)[..., None], np.asarray(shown, dtype=np.float32)
    lit = pixels * (0.35 + 0.65 * level**0.5)
    drawn = Image.fromarray((lit + 0.45 * level * (np.array([255, 200, 0]) - lit)).astype(np.uint8))
    if region:
        inside = Image.fromarray(region_mask(encoder, encoder.preprocess(image), region)).convert("L")
        edge = inside.resize(drawn.size, Image.Resampling.NEAREST).filter(ImageFilter.FIND_EDGES)
        drawn.paste("cyan", mask=edge.filter(ImageFilter.MaxFilter(3)))
    if title:
        size_of_text = max(10, drawn.width // 22)
        ImageDraw.Draw(drawn).text((6, 4), title, "white", font_size=size_of_text, stroke_width=2, stroke_fill="black")
    return drawn


@torch.inference_mode()
def region_mask(encoder: Encoder, pixels: torch.Tensor, region: int) -> NDArray[np.bool_]:
    """[side, side]: the patches of one region."""
    with pooling_of(encoder.model).watching() as seen:
        encoder.encode_views(pixels[None])
    members = group_patches(seen[0])[0, region - 1].cpu().numpy()
    return np.asarray(members.reshape(math.isqrt(len(members)), -1))


def _sees_only_the_middle(encoder: Encoder) -> bool:
    """CLIP crops a photo to a square, and SigLIP squashes it. A probe with black ends tells which."""
    probe = Image.new("RGB", (300, 100))
    probe.paste("white", (50, 0, 250, 100))
    return bool(encoder.preprocess(probe)[0].std() < 1e-3)
