"""Opening each format of image, within limits."""

import io
import re
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import BinaryIO

from PIL import Image, ImageFile, PngImagePlugin, UnidentifiedImageError

from clipvqa.errors import RowError, missing_extra
from clipvqa.photos import jpeg, raw, tiff

MAX_PIXELS = 170_000_000  # just under the point where Pillow itself refuses
MAX_JPEG_PIXELS = 260_000_000
MAX_ASPECT = 200  # CLIP scales the short side up to its input size, which makes a thin strip enormous
SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .webp .gif .tif .tiff .bmp .avif .heic .heif .hif .ppm .pgm .pbm .jp2 .ico".split()
)
RAW_SUFFIXES = raw.SUFFIXES
EXTRAS = {"raw": ("rawpy", RAW_SUFFIXES), "jxl": ("pillow_jxl", frozenset([".jxl"]))}
_FORMATS = ["PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF", "PPM", "JPEG2000", "ICO"]
_JPEG = b"\xff\xd8\xff"
_HEIC = re.compile(rb"....ftyp(he[iv][cxms]|m[is]f1)", re.DOTALL)
_JXL = (b"\xff\x0a", b"\0\0\0\x0cJXL ")

# Editors write more than Pillow's 1 MB into one chunk. Its limit of 64 MB on all of them together stays.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)


@cache
def photo_suffixes() -> frozenset[str]:
    """With those of the extras that are installed."""
    return SUFFIXES.union(*(suffixes for module, suffixes in EXTRAS.values() if find_spec(module)))


def header_of(file: BinaryIO) -> ImageFile.ImageFile:
    """An image whose pixels are not read yet."""
    file.seek(0)
    start = file.read(16)
    file.seek(0)
    if start.startswith(_JPEG):
        return jpeg.Jpeg(file)
    return Image.open(file, formats=_FORMATS + (_heic() if _HEIC.match(start) else []))


def is_stand_in(header: Image.Image) -> bool:
    """Whether what Pillow sees of a RAW file is only its thumbnail, and not a large preview or a misnamed photo."""
    return header.format == "TIFF" and raw.is_thumbnail(header)


def opened(data: bytes, name: str) -> Image.Image:
    """Its size is checked. A JPEG and a RAW photo come at a reduced one."""
    if not data.startswith(_JPEG) and raw.is_raw(io.BytesIO(data), name):
        _require("raw", name)
        return raw.developed(data) or _undeveloped(data, name)
    return _plain(data, name)


def _undeveloped(data: bytes, name: str) -> Image.Image:
    with suppress(UnidentifiedImageError):
        if data.startswith(_JXL) or not is_stand_in(header_of(io.BytesIO(data))):
            return _plain(data, name)
    found = raw.preview(data)
    image = _plain(found, name) if isinstance(found, bytes) else found
    if image is None or raw.is_thumbnail(image):
        raise RowError(
            f"{name} is no RAW file that LibRaw can read, and has no large preview. Export it as JPEG or TIFF."
        )
    return image


def _plain(data: bytes, name: str) -> Image.Image:
    if data.startswith(_JXL):
        _require("jxl", name)
    image = Image.open(io.BytesIO(data), formats=["JXL"]) if data.startswith(_JXL) else header_of(io.BytesIO(data))
    if pages := tiff.pages(io.BytesIO(data)):
        image.seek(pages[0])
    check_size(image, MAX_JPEG_PIXELS if isinstance(image, jpeg.Jpeg) else MAX_PIXELS)
    return jpeg.decoded(image, data) if isinstance(image, jpeg.Jpeg) else image


def check_size(image: Image.Image, most: int = MAX_PIXELS) -> None:
    if not 0 < image.width * image.height <= most:
        raise OutOfBounds(f"it has {image.width} x {image.height} pixels, and the limit is {most:,}")
    if max(image.size) > MAX_ASPECT * min(image.size):
        raise OutOfBounds(f"at {image.width} x {image.height} pixels, one side is over {MAX_ASPECT} times the other")


class OutOfBounds(ValueError):
    """A sound image of a size that can't be used."""


def _require(extra: str, name: str) -> None:
    try:
        import_module(EXTRAS[extra][0])
    except ImportError as error:
        raise RowError(str(missing_extra(f"The photo {name}", extra))) from error


@cache
def _heic() -> list[str]:
    from pillow_heif import register_heif_opener

    register_heif_opener()
    return ["HEIF"]
