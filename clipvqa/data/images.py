"""One loader for every command: an image as a person sees it, in 8-bit RGB."""

import hashlib
import io
import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from clipvqa.data.digests import digest
from clipvqa.data.text import user_path
from clipvqa.errors import RowError, first_line, missing_extra

ImageInput = str | os.PathLike[str] | bytes | Image.Image
Prepared = TypeVar("Prepared")

MAX_PIXELS = 170_000_000  # just under the point where Pillow itself refuses
MAX_ASPECT = 200  # CLIP scales the short side up to its input size, which makes a thin strip enormous
SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .webp .gif .tif .tiff .bmp .avif .heic .heif .hif .ppm .pgm .pbm .jp2 .ico".split()
)
_FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF", "PPM", "JPEG2000", "ICO"]
_HEIC = re.compile(rb"....ftyp(he[iv][cxms]|m[is]f1)", re.DOTALL)
_ENOUGH = 672  # pixels a side, three times the default model's input. A larger JPEG is decoded at a reduced size.
_DECODERS = min(8, os.cpu_count() or 1)  # each may hold one image at full size


@dataclass(frozen=True)
class Picture:
    """An image known by its content, and not decoded until a stage misses the cache."""

    name: str
    digest: str
    source: Path | bytes | Image.Image

    def decode(self) -> Image.Image:
        with _pillow_quiet():
            return self._decode()

    def _decode(self) -> Image.Image:
        source, data = self.source, b""
        if isinstance(source, Image.Image):
            return source
        try:
            data = source.read_bytes() if isinstance(source, Path) else source
            if digest(data) != self.digest:
                raise OSError("it changed while it was being read")
            if not data:
                raise OSError("it is empty")
            image = Image.open(io.BytesIO(data), formats=_FORMATS + (_heic_formats() if _HEIC.match(data) else []))
            if image.format in ("JPEG", "MPO"):  # MPO: a phone's JPEG with a second picture inside
                image.draft(None, (_ENOUGH, _ENOUGH))
            return _as_seen(image)
        except UnidentifiedImageError as error:
            if _HEIC.match(data) and not _heic_formats():
                raise RowError(str(missing_extra(f"The HEIC photo {self.name}", "heic"))) from error
            raise RowError(f"{self.name} is not an image in a known format. Save it as JPEG or PNG.") from error
        except Exception as error:  # Pillow's decoders raise many kinds
            raise _unreadable(self.name, error) from error


@contextmanager
def decoding(
    pictures: Sequence[Picture], prepare: Callable[[Image.Image], Prepared]
) -> Iterator[Iterator[Prepared | RowError]]:
    """Each picture as `prepare` leaves it, or its fault. Other threads decode ahead of the reader."""

    def work(picture: Picture) -> Prepared | RowError:
        try:
            return prepare(picture._decode())
        except RowError as error:
            return error

    with _pillow_quiet():  # here, since the filters belong to all threads
        pool = ThreadPoolExecutor(_DECODERS)
        try:
            yield pool.map(work, pictures)
        finally:
            pool.shutdown(cancel_futures=True)


def open_picture(image: ImageInput) -> Picture:
    if isinstance(image, bytes):
        return Picture("the given bytes", digest(image), image)
    if not isinstance(image, Image.Image | str | os.PathLike):
        raise RowError(f"An image can't be of type {type(image).__name__}. Give a path, bytes or a PIL image.")
    name = "the given image" if isinstance(image, Image.Image) else os.fspath(image)
    try:
        if isinstance(image, Image.Image):
            seen = _as_seen(image)
            return Picture(name, digest(repr(seen.size).encode() + seen.tobytes()), seen)
        path = user_path(image)
        if not path.is_file():
            raise RowError(
                f"There is no image file {name}. Check the path." if image else "No image is named. Give a path."
            )
        with path.open("rb") as file:
            return Picture(name, hashlib.file_digest(file, "sha256").hexdigest(), path)
    except (OSError, ValueError) as error:
        raise _unreadable(name, error) from error


@contextmanager
def _pillow_quiet() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")
        yield


@cache
def _heic_formats() -> list[str]:
    try:
        from pillow_heif import register_heif_opener
    except ImportError:
        return []
    register_heif_opener()
    return ["HEIF"]


def _unreadable(name: str, error: Exception) -> RowError:
    return RowError(f"Can't read {name}: {first_line(error).rstrip('.')}. Copy or save the image again.")


def _as_seen(image: Image.Image) -> Image.Image:
    """Upright, the first frame of an animation, and on white where it is transparent."""
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise ValueError(f"it has {image.width} x {image.height} pixels, and the limit is {MAX_PIXELS:,}")
    if max(image.size) > MAX_ASPECT * min(image.size):
        raise ValueError(f"at {image.width} x {image.height} pixels, one side is over {MAX_ASPECT} times the other")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = _eight_bit(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep grey at 255. Sensors often fill only 10 to 14 of a file's 16 bits."""
    values = np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0).clip(min=0)
    peak = float(values.max())
    white = 1.0 if image.mode == "F" and peak <= 1 else 2.0 ** max(8, int(peak).bit_length()) - 1
    return Image.fromarray((values * (255 / white)).round().astype(np.uint8))
