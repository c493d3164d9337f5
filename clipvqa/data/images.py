"""One loader for every command: an image as a person sees it, in 8-bit RGB."""

import hashlib
import io
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from PIL import Image, UnidentifiedImageError

from clipvqa.data.appearance import as_seen, looks_as_it_did
from clipvqa.data.digests import digest
from clipvqa.data.image_formats import OutOfBounds, check_size, header_of, is_raw, opened
from clipvqa.data.text import user_path
from clipvqa.errors import RowError, first_line

ImageInput = str | os.PathLike[str] | bytes | Image.Image
Prepared = TypeVar("Prepared")

_DECODERS = min(8, os.cpu_count() or 1)  # each may hold one image at full size

# About odd metadata and large sizes, which are handled here. A filter for each call would not be safe among threads.
warnings.filterwarnings("ignore", module=r"PIL\.(TiffImagePlugin|JpegImagePlugin|PngImagePlugin|IcoImagePlugin)")
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True)
class Picture:
    """An image known by its content, and not decoded until a stage misses the cache."""

    name: str
    digest: str
    source: Path | bytes | Image.Image

    def decode(self) -> Image.Image:
        if isinstance(source := self.source, Image.Image):
            return source
        try:
            data = source.read_bytes() if isinstance(source, Path) else source
            if self.digest not in (plain := digest(data), _seen_anew(plain)):
                raise OSError("it changed while it was being read")
            if not data:
                raise OSError("it is empty")
            return as_seen(opened(data, self.name), disposable=True)
        except RowError:
            raise
        except UnidentifiedImageError as error:
            raise RowError(f"{self.name} is not an image in a known format. Save it as JPEG or PNG.") from error
        except Exception as error:  # the decoders raise many kinds
            raise _unreadable(self.name, error) from error


@contextmanager
def decoding(
    pictures: Sequence[Picture], prepare: Callable[[Image.Image], Prepared]
) -> Iterator[Iterator[Prepared | RowError]]:
    """Each picture as `prepare` leaves it, or its fault. Other threads decode ahead of the reader."""

    def work(picture: Picture) -> Prepared | RowError:
        try:
            return prepare(picture.decode())
        except RowError as error:
            return error

    pool = ThreadPoolExecutor(_DECODERS)
    try:
        yield pool.map(work, pictures)
    finally:
        pool.shutdown(cancel_futures=True)


def open_picture(image: ImageInput) -> Picture:
    if isinstance(image, bytes):
        return Picture("the given bytes", _digest(io.BytesIO(image), ""), image)
    if not isinstance(image, Image.Image | str | os.PathLike):
        raise RowError(f"An image can't be of type {type(image).__name__}. Give a path, bytes or a PIL image.")
    name = "the given image" if isinstance(image, Image.Image) else os.fspath(image)
    try:
        if isinstance(image, Image.Image):
            check_size(image)
            seen = as_seen(image)
            return Picture(name, digest(repr(seen.size).encode() + seen.tobytes()), seen)
        path = user_path(image)
        if not path.is_file():
            raise RowError(
                f"There is no image file {name}. Check the path." if image else "No image is named. Give a path."
            )
        with path.open("rb") as file:
            return Picture(name, _digest(file, name), path)
    except (OSError, ValueError) as error:
        raise _unreadable(name, error) from error


def _digest(file: "io.BytesIO | io.BufferedReader", name: str) -> str:
    """Of the file. It takes another if an earlier loader gave other pixels, whose vectors may still be cached."""
    plain = hashlib.file_digest(file, "sha256").hexdigest()
    with suppress(Exception):  # decoding names the fault
        if is_raw(name) or not looks_as_it_did(header_of(file)):
            return _seen_anew(plain)
    return plain


def _seen_anew(plain: str) -> str:
    return digest([plain, "loader 2"])


def _unreadable(name: str, error: Exception) -> RowError:
    remedy = "Copy or save the image again"
    if isinstance(error, OutOfBounds | Image.DecompressionBombError):
        remedy = "Scale it down, or crop it"
    elif isinstance(error, PermissionError):
        remedy = "Allow yourself to read it"
    elif "MAX_TEXT" in str(error) or "text chunks" in str(error):
        return RowError(f"{name} has over 64 MB of metadata. Save it without.")
    return RowError(f"Can't read {name}: {first_line(error).rstrip('.')}. {remedy}.")
