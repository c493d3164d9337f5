import io
import sys

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from clipvqa.data import images
from clipvqa.data.images import SUFFIXES, open_picture
from clipvqa.errors import RowError


def saved(image, file_format, **options):
    buffer = io.BytesIO()
    image.save(buffer, file_format, **options)
    return buffer.getvalue()


RED, BLUE = Image.new("RGB", (8, 8), "red"), Image.new("RGB", (8, 8), "blue")


@pytest.mark.parametrize(
    ("data", "color"),
    [
        (saved(Image.fromarray(np.full((8, 8), 32896, np.uint16)), "PNG"), (128, 128, 128)),
        (saved(RED.convert("CMYK"), "JPEG"), (255, 0, 0)),
        (saved(Image.new("RGBA", (8, 8), (0, 0, 0, 0)), "PNG"), (255, 255, 255)),
        (saved(RED, "GIF", save_all=True, append_images=[BLUE]), (255, 0, 0)),
        (saved(BLUE.resize((1, 1)), "PNG"), (0, 0, 255)),
    ],
    ids=["16-bit", "cmyk", "transparent", "animation", "1x1"],
)
def test_images_are_seen_as_a_person_sees_them(data, color):
    for source in (data, Image.open(io.BytesIO(data))):
        assert open_picture(source).decode().getpixel((0, 0)) == pytest.approx(color, abs=2)


def test_a_portrait_phone_photo_is_upright():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert open_picture(saved(RED.resize((40, 20)), "JPEG", exif=exif)).decode().size == (20, 40)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "it is empty"),
        (b"<html>404</html>", "not an image"),
        (saved(Image.effect_noise((200, 200), 50), "JPEG")[:4000], "truncated"),
        (saved(Image.new("1", (1, 5000)), "PNG"), "200 times"),
    ],
    ids=["empty", "web page", "half copied", "strip"],
)
def test_bad_images_name_the_file_and_the_cause(tmp_path, data, cause):
    (tmp_path / "bad.jpg").write_bytes(data)
    with pytest.raises(RowError, match=rf"bad\.jpg.*{cause}"):
        open_picture(tmp_path / "bad.jpg").decode()


def test_the_public_format_samples_open(shared):
    paths = [p for p in (shared / "data" / "image_formats").rglob("*.*") if p.suffix not in (".md", ".txt")]
    assert len(paths) > 10
    assert {path.suffix.lower() for path in paths} <= SUFFIXES
    assert {open_picture(path).decode().mode for path in paths} == {"RGB"}


def test_heic_opens_with_its_extra_and_names_it_without(monkeypatch):
    buffer = io.BytesIO()
    pillow_heif.from_pillow(RED.resize((64, 64))).save(buffer)
    assert open_picture(buffer.getvalue()).decode().getpixel((0, 0)) == pytest.approx((255, 0, 0), abs=4)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    monkeypatch.setattr(images, "_heic_formats", images._heic_formats.__wrapped__)
    with pytest.raises(RowError, match=r"install .\.\[heic\]"):
        open_picture(buffer.getvalue()).decode()


@pytest.mark.parametrize(("size", "decoded"), [((4000, 3000), (1000, 750)), ((1280, 960), (1280, 960))])
def test_a_large_jpeg_is_decoded_at_a_reduced_size(size, decoded):
    assert open_picture(saved(RED.resize(size), "JPEG")).decode().size == decoded
