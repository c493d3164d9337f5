"""An image as a person sees it: upright, in 8-bit sRGB, and on a ground that shows it where it is transparent.

Pillow's `exif_transpose` fails on mistyped entries, so the orientation is applied here.
"""

import io
import math
import threading
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import lru_cache
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFilter, ImageOps

from clipvqa.base.arrays import Floats
from clipvqa.photos import tiff
from clipvqa.photos.jpeg import Jpeg

LARGE, REDUCED = 30_000_000, 4_000_000  # pixels
_GROUNDS, _ALIKE = (255, 64, 128), 40  # not black, which would hide a light drawing's dark parts
_ONE_LARGE_IMAGE = threading.Lock()
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def as_seen(image: Image.Image, data: bytes | None = None) -> Image.Image:
    """A new image, without metadata. One that was opened from `data` may be closed."""
    with _in_turn(image):
        seen = _shown(_loaded(tiff.filled(image, data)), image)
        if data and _is_large(image):
            image.close()
        return seen


def had_other_levels(image: Image.Image, file: BinaryIO) -> bool:
    """Whether release 441e5bb saw it too dark, scrambled or as a negative. Only a deep image is loaded to tell."""
    if tiff.is_negative(image) or tiff.has_planes_of_16_bits(image):
        return True
    if image.mode != "F" and image.format != "TIFF":
        return False
    with _in_turn(image):
        if image.mode != "F":
            if (spare := tiff.spare_bits(image)) < 8:
                return spare > 0
            file.seek(0)
            return tiff.filled(image, file.read()).convert("RGB").getbbox() is not None  # else it is all black
        values = _levels(_loaded(image))
        return bool(values.max() > 1 and _float_white(values))


def looks_as_it_did(header: Image.Image) -> bool:
    """Whether release 4a901b2 saw the same pixels, so that its vectors still hold."""
    is_reduced = _is_large(header) and not isinstance(header, Jpeg)
    return not (is_reduced or header.has_transparency_data or _to_srgb(header.info.get("icc_profile")))


def is_on_its_side(header: Image.Image) -> bool:
    """Whether its width is the upright photo's height. Pillow itself turns a TIFF's size."""
    return header.format != "TIFF" and _turn(header) in [_TURNS[n] for n in (5, 6, 7, 8)]


def _is_large(image: Image.Image) -> bool:
    return image.width * image.height > LARGE


def _in_turn(image: Image.Image) -> AbstractContextManager[object]:
    return _ONE_LARGE_IMAGE if _is_large(image) else nullcontext()


def _loaded(image: Image.Image) -> Image.Image:
    image.load()
    return _reduced(image) if _is_large(image) else image


def _shown(image: Image.Image, original: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = ImageOps.invert(_eight_bit(image)) if tiff.is_negative(original) else _eight_bit(image)
    if image.has_transparency_data:
        image = _on_a_ground(image.convert("RGBA"))
    transform = _to_srgb(original.info.get("icc_profile"))
    if transform and (transform.input_mode == "CMYK") == (image.mode == "CMYK"):
        image = transform.apply(image.convert(transform.input_mode))
    image = image.convert("RGB")
    image.info = {}
    return image if (turn := _turn(original)) is None else image.transpose(turn)


def _turn(image: Image.Image) -> Image.Transpose | None:
    """The orientation alone is read, so that another entry's fault does no harm."""
    with suppress(Exception):  # Pillow's EXIF reader raises many kinds
        value = image.getexif()[ExifTags.Base.Orientation]
        return _TURNS[value[0] if isinstance(value, bytes | tuple) else int(value)]
    return None


def _reduced(image: Image.Image) -> Image.Image:
    """Strip by strip, since a conversion of the whole would copy it."""
    factor = math.ceil((image.width * image.height / REDUCED) ** 0.5)
    plain = "RGBA" if image.has_transparency_data else "CMYK" if image.mode == "CMYK" else "RGB"
    mode, step = image.mode[0] if image.mode.startswith(("I", "F")) else plain, 32 * factor
    small = Image.new(mode, (math.ceil(image.width / factor), math.ceil(image.height / factor)))
    for top in range(0, image.height, step):
        strip = image.crop((0, top, image.width, min(top + step, image.height)))
        small.paste(strip.convert(mode).reduce(factor), (0, top // factor))
    return small


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep grey at 255. Sensors often fill only 10 to 14 of a file's 16 bits."""
    values = _levels(image)
    white = (image.mode == "F" and _float_white(values)) or 2.0 ** max(8, int(values.max()).bit_length()) - 1
    return Image.fromarray((values * (255 / white)).round().clip(max=255).astype(np.uint8))


def _levels(image: Image.Image) -> Floats:
    return np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0).clip(min=0)


def _float_white(values: Floats) -> float | None:
    """1, though highlights may overshoot it. None for levels that count to 255 or beyond, as whole numbers do."""
    if 10 * np.count_nonzero(values > 2) <= np.count_nonzero(values):
        return 1.0
    return peak if (peak := float(values.max())) < 64 else None


def _on_a_ground(image: Image.Image) -> Image.Image:
    """The first grey that hides little of the drawing's outline."""
    outline = image.convert("L").histogram(image.getchannel("A").filter(ImageFilter.FIND_EDGES))
    grey = min(_GROUNDS, key=lambda own: max(sum(outline[max(0, own - _ALIKE) : own + _ALIKE]), sum(outline) / 10))
    return Image.alpha_composite(Image.new("RGBA", image.size, (grey,) * 3), image)


@lru_cache(maxsize=32)
def _to_srgb(profile: bytes | None) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is missing or broken, or that changes nothing."""
    with suppress(OSError, ImageCms.PyCMSError, KeyError, TypeError, ValueError):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile or b""))
        mode = {"RGB": "RGB", "GRAY": "L", "CMYK": "CMYK"}[source.profile.xcolor_space.strip()]
        shared = ImageCms.Flags.NOCACHE  # among threads
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=shared)
        colors = np.stack(np.meshgrid(*[np.arange(30, 256, 45, dtype=np.uint8)] * 3), -1).reshape(1, -1, 3)
        probe = Image.fromarray(colors).convert(mode)
        moved = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
        return transform if abs(moved).max() > 2 else None
    return None
