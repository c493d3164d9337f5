"""An array or a tensor as an image."""

from typing import Any

import numpy as np
from PIL import Image

from clipvqa.errors import RowError

_CHANNELS = (1, 3, 4)


def is_array(value: object) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")


def image_of(array: Any) -> Image.Image:
    """Grey, RGB or RGBA, with the channels last or first. Levels run from 0 to 255, or as floats from 0 to 1."""
    if hasattr(array, "detach"):  # NumPy has no bf16
        array = (array.float() if array.is_floating_point() else array).detach().cpu()
    pixels = np.asarray(array)
    pixels = pixels[0] if pixels.ndim == 4 and len(pixels) == 1 else pixels
    if pixels.ndim == 3 and pixels.shape[-1] not in _CHANNELS and len(pixels) in _CHANNELS:
        pixels = pixels.transpose(1, 2, 0)
    is_image = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[-1] in _CHANNELS)
    if not is_image or not pixels.size or pixels.dtype.kind not in "buif":
        raise RowError(f"An array of {pixels.dtype} {pixels.shape} is no image. Give height x width x 3 numbers.")
    low, high = float(pixels.min()), float(pixels.max())
    scale = (
        255 if pixels.dtype.kind in "bf" and high < 1.5 else 1 / 257 if pixels.dtype == np.uint16 and high > 255 else 1
    )
    is_normalised = pixels.dtype.kind == "f" and 1.5 <= high < 16
    if not (low * scale > -13 and high * scale < 268) or is_normalised:  # resizing overshoots a little
        raise RowError(
            f"The array's levels run from {low:g} to {high:g}. Give 0 to 255, or floats from 0 to 1, not normalised."
        )
    pixels = pixels if pixels.dtype == np.uint8 else (pixels * float(scale)).round().clip(0, 255).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
