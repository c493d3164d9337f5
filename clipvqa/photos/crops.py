"""Parts of a photo: its size, a box cut out of it, and the tiles of a long one."""

import io
import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from PIL import Image

from clipvqa.photos import raw, tiff
from clipvqa.photos.appearance import is_on_its_side
from clipvqa.photos.image_formats import header_of
from clipvqa.photos.images import Picture

Box = tuple[float, float, float, float]  # x0, y0, x1, y1, as shares of the upright photo
WHOLE: Box = (0.0, 0.0, 1.0, 1.0)
LONG = 2.4  # the ratio of a photo's sides from which it is tiled; a cinema frame is just under it
MOST_TILES = 24
_OVERLAP = 0.2  # of a tile


@dataclass(frozen=True)
class Crop(Picture):
    box: Box
    whole: Callable[[], Image.Image]

    def decode(self) -> Image.Image:
        image = self.whole()
        x0, y0, x1, y1 = (share * side for share, side in zip(self.box, image.size * 2, strict=True))
        x0, y0 = min(int(x0), image.width - 1), min(int(y0), image.height - 1)
        return image.crop((x0, y0, max(math.ceil(x1), x0 + 1), max(math.ceil(y1), y0 + 1)))


def crops_of(parts: Iterable[tuple[Picture, Box]]) -> list[Picture]:
    """Those of one photo share its decoding. A whole one is let go as soon as it is read."""
    wholes: dict[str, Callable[[], Image.Image]] = {}

    def crop(own: Picture, box: Box) -> Crop:
        return Crop(own.name, own.digest, own.source, box, wholes.setdefault(own.digest, cache(own.decode)))

    return [picture if box == WHOLE else crop(picture, box) for picture, box in parts]


def full_size(picture: Picture) -> tuple[int, int]:
    """The upright photo's width and height, though it may be decoded smaller. As a rule only its header is read."""
    if isinstance(source := picture.source, Image.Image):
        return source.size
    with suppress(Exception), source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        if raw.is_raw(file, picture.name):
            return raw.full_size(file)
        pages, header = tiff.pages(file), header_of(file)
        if pages:
            header.seek(pages[0])
        return header.size[::-1] if is_on_its_side(header) else header.size
    return picture.decode().size  # which names any fault


def tiles_of(width: float, height: float) -> list[Box]:
    """Overlapping squares along a panorama or a long screenshot. Any other photo has none."""
    if (ratio := max(width, height) / min(width, height)) < LONG:
        return []
    count = min(MOST_TILES, math.ceil((ratio - _OVERLAP) / (1 - _OVERLAP)))
    length = 1 / (count - _OVERLAP * (count - 1))
    spans = [(start, min(1.0, start + length)) for n in range(count) for start in [n * length * (1 - _OVERLAP)]]
    return [(a, 0.0, b, 1.0) if width > height else (0.0, a, 1.0, b) for a, b in spans]
