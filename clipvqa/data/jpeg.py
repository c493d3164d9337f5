"""JPEGs as cameras and copying leave them: huge, with odd metadata, or without their end marker."""

import io
import re

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

ENOUGH = 672  # pixels a side, three times the default model's input. A larger JPEG is decoded at a reduced size.
_END, _SCAN = b"\xff\xd9", b"\xff\xda"
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")


class Jpeg(JpegImageFile):
    """`Image.open` would refuse a phone's 200 megapixels, and give up at a resolution of the wrong type."""

    def _read_dpi_from_exif(self) -> None:
        pass


def decoded(data: bytes) -> Image.Image:
    """Without its end marker, a file has all its pixels if it doesn't matter which bytes come next."""
    header = Jpeg(file := io.BytesIO(data))
    start, is_progressive = file.tell(), "progressive" in header.info
    scan = max(start, data.rfind(_SCAN) + 2) if is_progressive else start
    ending = _MARKER.search(data, scan)
    if data.find(_END, start) >= 0:
        try:
            return _loaded(data, reduced=True)
        except OSError:
            if not ending:
                raise
    scans = data[: ending.start() if ending else len(data)]
    scans = scans[: len(scans.rstrip(b"\0")) + 1]  # a copy that was cut short may be filled up with zeros
    # At a reduced size, the later scans of a progressive file would not show.
    one, other = (_loaded(scans + filler * 64 + _END, not is_progressive) for filler in (b"\x00", b"\xaa"))
    if one.tobytes() != other.tobytes():
        raise OSError("the file is truncated")
    return _loaded(scans + _END, reduced=True)


def _loaded(data: bytes, reduced: bool) -> Image.Image:
    image = Jpeg(io.BytesIO(data))
    image.draft(None, (ENOUGH, ENOUGH) if reduced else None)
    image.load()
    return image
