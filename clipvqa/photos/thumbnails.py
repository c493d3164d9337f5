"""Small copies of photos, as a browser can show them whatever their own format."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

from PIL import Image, ImageDraw


def small_jpeg(image: Image.Image, side: int) -> bytes:
    """Without the photo's metadata, such as where it was taken."""
    small, file = image.copy(), io.BytesIO()
    small.thumbnail((side, side))
    small.info.clear()
    small.save(file, "JPEG", quality=80)
    return file.getvalue()


def data_address(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def with_boxes(
    image: Image.Image,
    size: tuple[int, int],
    objects: Sequence[Mapping[str, Any]],
    dimmed: bool = False,
    side: int = 768,
) -> Image.Image:
    """A small copy. The boxes are of a photo of that `size`, and those that meet the condition stand out."""
    shown = image.copy()
    shown.thumbnail((side, side))
    drawn, scales = (
        shown.point(lambda level: level * 0.45) if dimmed else shown,
        [shown.width / size[0], shown.height / size[1]],
    )
    boxes = [
        (own["meets"], [round(edge * scale) for edge, scale in zip(own["box"], scales * 2, strict=True)])
        for own in objects
    ]
    for x0, y0, x1, y1 in (box for meets, box in boxes if meets and dimmed):
        drawn.paste(shown.crop((x0, y0, x1, y1)), (x0, y0))
    for meets, box in sorted(boxes):
        ImageDraw.Draw(drawn).rectangle(
            box, outline="#ffc800" if meets else "#bbbbbb", width=1 + meets * max(1, side // 250)
        )
    return drawn
