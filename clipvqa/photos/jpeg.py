"""JPEGs as cameras and copying leave them: huge, with odd metadata, or without their end marker.

Pillow can't tell a half-copied file from one that lacks only that marker, so the markers are read here.
"""

import io
import re
from contextlib import suppress

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

ENOUGH = 672  # pixels a side, three times the default model's input. A larger JPEG is decoded at a reduced size.
_END, _SCAN = b"\xff\xd9", b"\xff\xda"
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")


class Jpeg(JpegImageFile):
    """`Image.open` would refuse a phone's 200 megapixels, and give up at a resolution of the wrong type."""

    def _read_dpi_from_exif(self) -> None:
        pass


def decoded(header: Jpeg, data: bytes) -> Image.Image:
    """Without its end marker, a file has all its pixels if it doesn't matter which bytes come after its last scan."""
    if header.fp and data.find(_END, header.fp.tell()) >= 0:
        with suppress(OSError):  # those two bytes may be part of a trailer
            return _loaded(header, reduced=True)
    scans = data[: _end_of_scans(data, header.layers)]
    # A copy that was cut short may be filled up with zeros, and half of the end marker may be there.
    scans = scans[: len(scans.rstrip(b"\0")) + 1].removesuffix(b"\xff")
    # At a reduced size, the later scans of a progressive file would not show.
    filled = (Jpeg(io.BytesIO(scans + filler * 64 + _END)) for filler in (b"\0", b"\xaa"))
    one, other = (_loaded(image, "progressive" not in header.info) for image in filled)
    if one.tobytes() != other.tobytes():
        raise OSError("the file is truncated")
    return _loaded(Jpeg(io.BytesIO(scans + _END)), reduced=True)


def _end_of_scans(data: bytes, components: int) -> int:
    """Where the scan ends that gives the last bit of the last of each component's 64 coefficients."""
    at, finished = 2, set[tuple[int, int]]()
    while (marker := _MARKER.search(data, at)) and len(finished) < 64 * components:
        start = marker.end()
        at = start + max(2, int.from_bytes(data[start : start + 2]))
        if marker[0] == _SCAN and at <= len(data):
            *listed, first, last, bits = data[start + 3 : at]
            finished |= {(own, n) for own in listed[::2] for n in range(first, last + 1) if not bits & 15}
    if len(finished) < 64 * components:
        raise OSError("the file is truncated")
    return marker.start() if marker else len(data)


def _loaded(image: Jpeg, reduced: bool) -> Image.Image:
    image.draft(None, (ENOUGH, ENOUGH) if reduced else None)
    image.load()
    return image
