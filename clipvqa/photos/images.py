"""One loader for every command: an image as a person sees it, in 8-bit RGB."""

import hashlib
import io
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
from PIL import Image, UnidentifiedImageError

from clipvqa.base.digests import digest
from clipvqa.base.progress import log
from clipvqa.base.text import user_path
from clipvqa.errors import RowError, first_line
from clipvqa.photos import appearance, jpeg, raw, tiff
from clipvqa.photos.appearance import as_seen, had_other_levels, looks_as_it_did
from clipvqa.photos.image_formats import OutOfBounds, check_size, header_of, is_stand_in, opened
from clipvqa.photos.pixels import image_of, is_array

ImageInput = str | os.PathLike[str] | bytes | Image.Image | np.ndarray[Any, Any]  # or a tensor
Prepared = TypeVar("Prepared")

_DECODERS = min(8, os.cpu_count() or 1)  # each may hold one image at full size
_NAMED, _PAUSE = 3, 600  # files of several pages that a notice names; seconds without one until more are named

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
            if self.digest not in map(partial(_seen_anew, digest(data)), (1, 2, 3)):
                raise OSError("it changed while it was being read")
            if not data:
                raise OSError("it is empty")
            return as_seen(opened(data, self.name), data)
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


class _PageNotices:
    """A folder may hold thousands of such files, and each is opened several times."""

    def __init__(self) -> None:
        self._told, self._last, self._lock = set[str](), 0.0, threading.Lock()

    def tell(self, picture: Picture, always: bool) -> None:
        with self._lock:
            if time.monotonic() - self._last > _PAUSE:
                self._told.clear()
            self._last, is_new = time.monotonic(), picture.digest not in self._told
            if always or (is_new and len(self._told) < _NAMED):
                log.warning("%r has several pages, and only the first is seen. Save each as a file.", picture.name)
            elif is_new and len(self._told) == _NAMED:
                log.warning("More TIFF files have several pages. Only the first page of each is seen.")
            self._told.add(picture.digest)


_PAGE_NOTICES = _PageNotices()


def open_upload(name: str, data: bytes) -> Picture:
    """A file's bytes, and its name. The picture's source shows the same without that name."""
    picture = _identified(io.BytesIO(data), name, data, is_upload=True)
    return picture if raw.is_raw(io.BytesIO(data), "") or not raw.is_named_raw(name) else open_picture(picture.decode())


def changed_decoding() -> list[tuple[str, int]]:
    """The sizes that decide a photo's pixels, for its vectors' key. Those of the first indexes are left out of it."""
    now = {"JPEG side": jpeg.ENOUGH, "large": appearance.LARGE, "reduced": appearance.REDUCED}
    return sorted(now.items() - {("JPEG side", 672), ("large", 30_000_000), ("reduced", 4_000_000)})


def open_picture(image: ImageInput) -> Picture:
    if isinstance(image, bytes):
        return _identified(io.BytesIO(image), "the given bytes", image)
    image = image_of(image) if is_array(image) and not isinstance(image, str) else image
    if not isinstance(image, Image.Image | str | os.PathLike):
        raise RowError(
            f"An image can't be of type {type(image).__name__}. Give a path, bytes, a PIL image or an array."
        )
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
            return _identified(file, name, path)
    except (OSError, ValueError) as error:
        raise _unreadable(name, error) from error


def _identified(
    file: "io.BytesIO | io.BufferedReader", name: str, source: Path | bytes, is_upload: bool = False
) -> Picture:
    """By the file's digest. It takes another if an earlier loader gave other pixels, whose vectors may be cached."""
    plain, is_raw = hashlib.file_digest(file, "sha256").hexdigest(), raw.is_raw(file, name)
    pages = [] if is_raw else tiff.pages(file)
    loader = 2 if is_raw else 1
    with suppress(Exception):  # decoding names the fault
        header = header_of(file)
        loader = loader if looks_as_it_did(header) else 2
        check_size(header)
        if _was_a_thumbnail(file, header, name) if is_raw else any(pages[:1]) or had_other_levels(header, file):
            loader = 3
    picture = Picture(name, _seen_anew(plain, loader), source)
    if len(pages) > 1:
        _PAGE_NOTICES.tell(picture, always=is_upload)
    return picture


def _was_a_thumbnail(file: BinaryIO, header: Image.Image, name: str) -> bool:
    """Whether loader 2's digest of this RAW file may stand for its thumbnail."""
    if not raw.is_named_raw(name) and not looks_as_it_did(header):
        return True
    return is_stand_in(header) and not raw.can_develop(file)


def _seen_anew(plain: str, loader: int) -> str:
    return plain if loader == 1 else digest([plain, f"loader {loader}"])


def _unreadable(name: str, error: Exception) -> RowError:
    remedy = "Copy or save the image again"
    if isinstance(error, OutOfBounds | Image.DecompressionBombError):
        remedy = "Scale it down, or crop it"
    elif isinstance(error, PermissionError):
        remedy = "Allow yourself to read it"
    elif "MAX_TEXT" in str(error) or "text chunks" in str(error):
        return RowError(f"{name} has over 64 MB of metadata. Save it without.")
    return RowError(f"Can't read {name}: {first_line(error).rstrip('.')}. {remedy}.")
