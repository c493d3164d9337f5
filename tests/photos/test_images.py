import io
import struct
import sys

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms, PngImagePlugin

from clipvqa.base.digests import digest
from clipvqa.errors import RowError
from clipvqa.photos import appearance, image_formats
from clipvqa.photos.image_formats import SUFFIXES
from clipvqa.photos.images import open_picture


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


def seen(source):
    return np.asarray(open_picture(source).decode(), int)


def test_heic_opens_without_the_discontinued_library(monkeypatch):
    buffer = io.BytesIO()
    pillow_heif.from_pillow(RED.resize((64, 64))).save(buffer)
    monkeypatch.setitem(sys.modules, "pi_heif", None)
    image_formats._heic.cache_clear()
    assert seen(buffer.getvalue())[0, 0] == pytest.approx((255, 0, 0), abs=4)


def test_raw_and_jpeg_xl_open_with_their_extras_and_name_them_without(tmp_path, monkeypatch):
    import pillow_jxl  # noqa: F401

    RED.save(tmp_path / "a.jxl", lossless=True)
    mosaic = np.tile(np.array([[40000, 300], [300, 300]], np.uint16), (32, 32))
    tags = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2)), (50706, "B", 4, (1, 4, 0, 0))]
    tags += [(50728, "2I", 3, (1,) * 6)]  # the camera's white balance
    tifffile.imwrite(tmp_path / "a.DNG", mosaic, photometric=32803, extratags=tags)
    for name, module, extra in (("a.jxl", "pillow_jxl", "jxl"), ("a.DNG", "rawpy", "raw")):
        red, green, blue = seen(tmp_path / name)[4, 4]
        assert red > 3 * max(green, blue)
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(RowError, match=rf"install .\.\[{extra}\]"):
            seen(tmp_path / name)


@pytest.mark.parametrize("name", ["big_text.png", "exif_resolution_as_text.jpg", "no_end_marker.jpg", "prophoto.jpg"])
def test_awkward_files_look_like_the_plain_one(shared, name):
    folder = shared / "data" / "awkward"
    assert abs(seen(folder / name) - seen(folder / "plain.jpg")).mean() < 3


@pytest.mark.parametrize("tag", [0x011A, 0x0128, 0x010F, 0x8769, 0x8825])
@pytest.mark.parametrize(("kind", "count"), [(2, 3), (1, 1), (7, 1), (3, 2), (11, 1), (99, 1)])
def test_a_mistyped_exif_entry_leaves_the_orientation(tag, kind, count):
    entries = {0x0112: (3, 1, b"\6\0\0\0"), 0x011A: (3, 1, b"H\0\0\0"), 0x0128: (3, 1, b"\2\0\0\0")}
    entries[tag] = kind, count, b"72\0\0"
    table = b"".join(struct.pack("<HHI4s", number, *entry) for number, entry in sorted(entries.items()))
    exif = b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + table + bytes(4)
    assert seen(saved(RED.resize((40, 20)), "JPEG", exif=exif)).shape == (40, 20, 3)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"optimize": True}])
@pytest.mark.parametrize("size", [(203, 99), (2800, 2700)])
def test_a_jpeg_is_read_if_all_its_pixels_are_there_and_refused_if_not(options, size):
    pixels = np.random.default_rng(0).integers(0, 256, (99, 203, 3), np.uint8)
    whole = saved(Image.fromarray(pixels).resize(size), "JPEG", **options)
    for tail in (b"", b"\xff", bytes(5000), b"trailer \xff\x02\xff\xda\xff\xd9"):
        assert (seen(whole[:-2] + tail) == seen(whole)).all()
    for end in (len(whole) // 2, len(whole) * 19 // 20, whole.rfind(b"\xff\xc4") if "progressive" in options else 999):
        for tail in (b"", bytes(len(whole))):
            with pytest.raises(RowError, match="Copy or save"):
                seen(whole[:end] + tail)


def test_metadata_is_bounded_above_what_editors_write():
    def with_text(megabytes):
        (text := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", "x" * (megabytes << 20), zip=True)
        return saved(RED, "PNG", pnginfo=text)

    assert seen(with_text(20))[0, 0].tolist() == [255, 0, 0]
    with pytest.raises(RowError, match="64 MB of metadata"):
        seen(with_text(65))


def test_a_jpeg_beyond_pillows_own_limit_is_read(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1_000_000)
    assert seen(saved(RED.resize((4000, 3000)), "JPEG")).shape == (750, 1000, 3)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "1", "I;16"])
def test_a_huge_png_is_reduced_and_looks_the_same(monkeypatch, mode):
    data = saved(Image.linear_gradient("L").resize((300, 301)).convert(mode), "PNG")
    whole = open_picture(data).decode()
    monkeypatch.setattr(appearance, "LARGE", 50_000)
    monkeypatch.setattr(appearance, "REDUCED", 25_000)
    assert abs(seen(data) - np.asarray(whole.reduce(2), int)).mean() < 1


@pytest.mark.parametrize("color", ["white", "#e8e8d0", "black", "red"])
def test_a_drawing_stands_out_from_its_transparent_ground(color):
    (image := Image.new("RGBA", (8, 8))).paste(color, (0, 0, 4, 4))
    pixels = seen(saved(image, "PNG"))
    assert abs(pixels[0, 0] - pixels[7, 7]).max() > 150
    image.paste((60, 60, 60, 255), (5, 0, 7, 6))
    assert np.ptp(seen(saved(image, "PNG"))[[3, 7], [5, 7]], axis=0).max() > 60


def test_only_a_file_that_now_looks_different_gets_a_new_digest(shared):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for profile in (None, srgb, b"broken" * 40):
        data = saved(RED, "JPEG", icc_profile=profile)
        assert open_picture(data).digest == digest(data)
        assert seen(data)[0, 0] == pytest.approx((255, 0, 0), abs=2)
    for name in ("prophoto.jpg", "white_bus.png"):
        path = shared / "data" / "awkward" / name
        assert open_picture(path).digest == open_picture(path.read_bytes()).digest != digest(path.read_bytes())


@pytest.mark.parametrize(("size", "decoded"), [((4000, 3000), (1000, 750)), ((1280, 960), (1280, 960))])
def test_a_large_jpeg_is_decoded_at_a_reduced_size(size, decoded):
    assert open_picture(saved(RED.resize(size), "JPEG")).decode().size == decoded
