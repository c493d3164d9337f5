"""Small copies of photos, as a browser can show them whatever their own format."""

import base64
import io

from PIL.Image import Image


def small_jpeg(image: Image, side: int) -> bytes:
    """Without the photo's metadata, such as where it was taken."""
    small, file = image.copy(), io.BytesIO()
    small.thumbnail((side, side))
    small.info.clear()
    small.save(file, "JPEG", quality=80)
    return file.getvalue()


def data_address(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
