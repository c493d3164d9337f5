"""What Pillow leaves undone in a TIFF: telling pages from thumbnails, and samples of over 8 bits."""

import io
import sys
from contextlib import suppress
from typing import Any, BinaryIO

from PIL import Image, ImageChops
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import MM, OPEN_INFO, PREFIXES, TiffImageFile
from PIL.TiffImagePlugin import ImageFileDirectory_v2 as Directory

_MOST = 32  # directories that are read: more than any pyramid has levels
_REDUCED, _MASK = 1, 4  # bits of NewSubfileType
_SENSOR = (32803, 34892)  # values of PhotometricInterpretation

OPEN_INFO.setdefault((MM, 0, (1,), 1, (16,), ()), ("I;16B", "I;16B"))  # Pillow has only its little-endian twin


def pages(file: BinaryIO) -> list[int]:
    """The frames that are no thumbnail, mask or level of a pyramid. Another format has none."""
    frames = _directories(file)
    with suppress(TypeError, ValueError):  # a tag of the wrong type
        return [n for n, frame in enumerate(frames) if not _is_extra(frame, frames[:n], frames)]
    return []


def is_from_a_sensor(file: BinaryIO) -> bool:
    """Whether it is a camera's RAW file, whose first frame is most often a thumbnail."""
    for first in _directories(file)[:1]:
        below = _directories(file, first.get(Tag.SubIFDs, ()))
        if below and Tag.Make in first and first.get(Tag.NewSubfileType) == _REDUCED:
            return True
        return any(own.get(Tag.PhotometricInterpretation) in _SENSOR for own in (first, *below))
    return False


def is_negative(image: Image.Image) -> bool:
    """Deep grey with white as zero, which Pillow turns round only up to 8 bits."""
    return image.mode.startswith(("I", "F")) and _tag(image, Tag.PhotometricInterpretation) == 0


def spare_bits(image: Image.Image) -> int:
    """How many of a color's 16 bits its sensor left empty. A single one is only a dim photo."""
    if image.mode not in ("RGB", "RGBA") or _tag(image, Tag.BitsPerSample, (8,))[0] != 16:
        return 0
    _set_byte(image, high=True)
    spare = 8 - max(_peaks(image)[:3]).bit_length()
    return spare if spare > 1 else 0


def has_planes_of_16_bits(image: Image.Image) -> bool:
    """Uncompressed ones, which Pillow by itself takes for planes of 8."""
    layout = _tag(image, Tag.PlanarConfiguration), _tag(image, Tag.Compression, 1)
    return image.mode in ("RGB", "RGBA") and layout == (2, 1) and _tag(image, Tag.BitsPerSample, (8,))[0] == 16


def filled(image: Image.Image, data: bytes | None) -> Image.Image:
    """Color of 10 to 14 bits in 16, at its full brightness. Pillow keeps each sample's high byte; `data` has both."""
    if not (spare := spare_bits(image)):
        return image
    low = image
    if data:
        (low := TiffImageFile(io.BytesIO(data))).seek(image.tell())
        _set_byte(low, high=False)
    shifts = [spare if peak << spare < 256 else 0 for peak in _peaks(image)]  # alpha may have all 16
    upper = image.point([min(255, value << shift) for shift in shifts for value in range(256)])
    return ImageChops.add(upper, low.point([value >> (8 - shift) for shift in shifts for value in range(256)]))


def _set_byte(image: Any, high: bool) -> None:
    """Chooses the byte of each sample that is loaded, by the byte order that the decoder is told."""
    is_big = sys.byteorder == "big" if image.use_load_libtiff else image.tag_v2.prefix == MM
    order = ";16B" if is_big == high else ";16L"
    image.tile = [own._replace(args=(own.args[0].partition(";")[0] + order, *own.args[1:])) for own in image.tile]


def _peaks(image: Any) -> list[int]:
    return [peak for _, peak in image.getextrema()]


def _tag(image: Image.Image, tag: int, default: Any = None) -> Any:
    return image.tag_v2.get(tag, default) if isinstance(image, TiffImageFile) else default


def _is_extra(frame: Directory, earlier: list[Directory], frames: list[Directory]) -> bool:
    """Some writers don't mark a reduced copy, and some mark every page as one."""
    (w, h), kind = _size(frame), frame.get(Tag.NewSubfileType, 0)
    if kind & _MASK:
        return True
    if kind & _REDUCED or frame.get(Tag.SubfileType) == 2:
        return any(w * h < width * height for width, height in map(_size, frames))
    return any(
        2 * w <= width + 1 and abs(w * height - h * width) <= width + height for width, height in map(_size, earlier)
    )


def _size(frame: Directory) -> tuple[int, int]:
    return int(frame.get(Tag.ImageWidth, 0)), int(frame.get(Tag.ImageLength, 0))


def _directories(file: BinaryIO, offsets: tuple[int, ...] | None = None) -> list[Directory]:
    """The file's chain of them, or those at `offsets`, as far as they can be read."""
    file.seek(0)
    start, found = file.read(16), list[Directory]()
    if start.startswith(tuple(PREFIXES)):
        with suppress(Exception):  # Pillow's reader raises many kinds
            start = start[: 16 if start[2] == 43 else 8]  # BigTIFF
            places = [Directory(start).next] if offsets is None else list(offsets[:_MOST])
            for place in places:
                file.seek(place)
                (own := Directory(start)).load(file)
                found.append(own)
                if offsets is None and own.next not in (0, *places) and len(places) < _MOST:
                    places.append(own.next)
    return found
