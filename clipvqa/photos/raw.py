"""A camera's RAW file: developed by LibRaw, or else seen by the large preview in it."""

import io
import re
from contextlib import suppress
from typing import BinaryIO

import numpy as np
from PIL import Image

from clipvqa.photos import jpeg, tiff

SUFFIXES = frozenset(".3fr .arw .cr2 .cr3 .crw .dng .iiq .nef .nrw .orf .pef .raf .rw2 .rwl .sr2 .srw".split())
_SIGNATURE = re.compile(rb"....ftypcrx |FUJIFILM|IIR[OS]|MMOR|IIU\0|II....HEAPCCDR|II\*\0....(CR\x02|IIII)", re.DOTALL)
_QUARTER_TURNS = {3: 2, 5: 1, 6: 3}  # by LibRaw's `flip`


def is_named_raw(name: str) -> bool:
    return name[name.rfind(".") :].lower() in SUFFIXES


def is_raw(file: BinaryIO, name: str) -> bool:
    file.seek(0)
    return bool(is_named_raw(name) or _SIGNATURE.match(file.read(16)) or tiff.is_from_a_sensor(file))


def is_thumbnail(image: Image.Image) -> bool:
    return max(image.size) < jpeg.ENOUGH


def can_develop(file: BinaryIO) -> bool:
    """LibRaw finds that it lacks a decoder, as for Nikon's High Efficiency, only once it is asked to unpack."""
    import rawpy

    file.seek(0)
    with suppress(rawpy.LibRawFileUnsupportedError), rawpy.imread(file) as raw:
        raw.unpack()
        return True
    return False


def full_size(file: BinaryIO) -> tuple[int, int]:
    import rawpy

    file.seek(0)
    with rawpy.imread(file) as raw:
        sizes = raw.sizes
        return (sizes.height, sizes.width) if sizes.flip in (5, 6) else (sizes.width, sizes.height)


def developed(data: bytes) -> Image.Image | None:
    import rawpy

    with suppress(rawpy.LibRawFileUnsupportedError), rawpy.imread(io.BytesIO(data)) as raw:
        return Image.fromarray(raw.postprocess(half_size=True, use_camera_wb=True))
    return None


def preview(data: bytes) -> bytes | Image.Image | None:
    """The largest. LibRaw writes the camera's orientation into a JPEG."""
    import rawpy

    with suppress(rawpy.LibRawError), rawpy.imread(io.BytesIO(data)) as raw:
        if isinstance(found := raw.extract_thumb().data, bytes):
            return found
        return Image.fromarray(np.rot90(found, _QUARTER_TURNS.get(raw.sizes.flip, 0)).squeeze())
    return None
