"""TIFFs as scanners and sensors write them, and the RAW files that pass for one."""

import io
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from PIL import Image

from clipvqa.base.digests import digest
from clipvqa.errors import RowError
from clipvqa.photos import images
from clipvqa.photos.images import open_picture
from clipvqa.web.ask import upload

RAMP = np.tile(np.linspace(0, 1, 64), (32, 1))
COLOR = np.stack([RAMP, RAMP[:, ::-1], RAMP / 2], -1)
GREY = (255 * RAMP).astype(np.uint8)


def written(*frames, byteorder="<", bigtiff=False):
    with tifffile.TiffWriter(buffer := io.BytesIO(), byteorder=byteorder, bigtiff=bigtiff) as file:
        for pixels, options in frames:
            file.write(pixels, metadata=None, **options)
    return buffer.getvalue()


def seen(source):
    return np.asarray(open_picture(source).decode(), int)


def released_digests(data):
    return digest(data), digest([digest(data), "loader 2"])


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("layout", ["plain", "compressed", "alpha", "planes"])
def test_deep_color_has_its_full_brightness(bits, byteorder, layout):
    pixels = (COLOR * (2**bits - 1)).astype(np.uint16)
    pixels, options = {
        "plain": (pixels, {}),
        "compressed": (pixels, {"compression": "zlib", "predictor": True}),
        "alpha": (np.dstack([pixels, np.full(RAMP.shape, 65535, np.uint16)]), {"extrasamples": [2]}),
        "planes": (pixels.transpose(2, 0, 1), {"planarconfig": "separate"}),
    }[layout]
    data = written((pixels, options | {"photometric": "rgb"}), byteorder=byteorder)
    assert abs(seen(data) - 255 * COLOR).max() < 1.5
    assert (open_picture(data).digest in released_digests(data)) == (bits == 16 and layout != "planes")
    assert seen(Image.open(io.BytesIO(data))).max() >= 192  # Pillow's image has only the high bytes


@pytest.mark.parametrize(
    ("pixels", "photometric", "shown", "is_as_released"),
    [
        (np.float32(1.02 * RAMP), 1, 1.02 * RAMP, False),
        (np.float32(np.where(RAMP == 1, 300, RAMP)), 1, RAMP, False),
        (np.float32(12 * RAMP), 1, RAMP, False),
        (np.float32(1 - RAMP), 0, RAMP, False),
        (np.uint16(65535 * (1 - RAMP)), 0, RAMP, False),
        (np.uint16(255 * COLOR), 2, RAMP, False),
        (np.uint16(0 * COLOR), 2, 0 * RAMP, True),
        (255 - GREY, 0, RAMP, True),
        (np.float32(RAMP), 1, RAMP, True),
        (np.float32(255 * RAMP), 1, RAMP, True),
        (np.uint16(4095 * RAMP), 1, RAMP, True),
        (np.uint16(30000 * COLOR), 2, RAMP * 30000 / 65535, True),
    ],
)
@pytest.mark.parametrize("byteorder", "<>")
def test_levels_are_a_viewers_and_only_other_pixels_get_another_digest(
    pixels, photometric, shown, is_as_released, byteorder
):
    data = written((pixels, {"photometric": photometric}), byteorder=byteorder)
    assert abs(seen(data)[..., 0] - 255 * shown.clip(max=1)).max() < 1.5
    assert (open_picture(data).digest in released_digests(data)) == is_as_released


@pytest.fixture
def notices(monkeypatch):
    told = []
    monkeypatch.setattr(images.log, "warning", lambda text, *values: told.append(text % values))
    monkeypatch.setattr(images, "_PAGE_NOTICES", images._PageNotices())
    return told


@pytest.mark.parametrize(
    ("second", "count"),
    [
        ((GREY, {}), 1),
        ((GREY[:, :20], {}), 1),
        ((GREY[:9, :9], {"subfiletype": 1}), 0),
        ((GREY[::2, ::2], {}), 0),
        ((GREY > 9, {"subfiletype": 4, "photometric": "mask"}), 0),
    ],
    ids=["page", "smaller page", "thumbnail", "pyramid", "mask"],
)
@pytest.mark.parametrize("bigtiff", [False, True])
def test_only_a_further_page_gets_a_notice(notices, second, count, bigtiff):
    data = written((GREY, {}), second, bigtiff=bigtiff)
    assert (seen(data)[..., 0] == GREY).all()
    assert open_picture(data).digest == digest(data)
    assert ["several pages" in notice for notice in notices] == [True] * count


def test_a_folder_of_such_files_gets_a_few_notices_and_an_upload_its_own(notices, tmp_path):
    for n in range(30):
        (tmp_path / f"{n}.tif").write_bytes(data := written((GREY + n, {}), (GREY, {})))
        open_picture(tmp_path / f"{n}.tif")
    upload(SimpleNamespace(uploads={}), "fax.tif", data)
    assert len(notices) == 5
    assert all(map(str.__contains__, notices, ["0.tif", "1.tif", "2.tif", "More TIFF files", "fax.tif"]))


def test_a_thumbnail_in_front_is_passed_over():
    data = written((GREY[:9, :9], {"subfiletype": 1}), (GREY, {}))
    assert seen(data).shape == (32, 64, 3)
    assert open_picture(data).digest not in released_digests(data)


def camera_file(is_readable, preview=None):
    """Turned a quarter: a blue thumbnail, and below it a red mosaic and perhaps a green preview."""
    tags = [(271, "s", 0, "Maker"), (272, "s", 0, "Model"), (274, "H", 1, 6), (50706, "B", 4, (1, 4, 0, 0))]
    first = {"subfiletype": 1, "subifds": 2 if preview else 1, "extratags": [*tags, (50728, "2I", 3, (1,) * 6)]}
    mosaic = np.tile(np.array([[40000, 300], [300, 300]], np.uint16), (200, 300))
    pattern = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    frames = [(np.asarray(Image.new("RGB", (160, 120), "blue")), first)]
    frames += [(mosaic, {"photometric": 32803, "extratags": pattern})]
    green = Image.new("RGB", (900, 600), "lime")
    if preview == "jpeg":
        green.save(jpeg := io.BytesIO(), "JPEG")
        stored = {"shape": (600, 900, 3), "dtype": "uint8", "compression": 8, "rowsperstrip": 600}
        frames += [(iter([jpeg.getvalue()]), stored | {"subfiletype": 1, "photometric": "ycbcr"})]
    elif preview:
        frames += [(np.asarray(green), {"subfiletype": 1})]
    buffer = io.BytesIO(written(*frames))
    with tifffile.TiffFile(buffer) as file:
        below = list(file.pages[0].pages)
        if preview == "jpeg":  # which tifffile can't write by itself
            below[1].tags["Compression"].overwrite(7)
        if not is_readable:  # JPEG XL, which LibRaw opens and then can't unpack
            below[0].tags["Compression"].overwrite(52546)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("is_readable", "preview", "shape", "channel"),
    [(True, "jpeg", (300, 200, 3), 0), (False, "jpeg", (900, 600, 3), 1), (False, "bitmap", (900, 600, 3), 1)],
)
def test_a_raw_file_is_never_seen_by_its_thumbnail(tmp_path, is_readable, preview, shape, channel):
    (path := tmp_path / "a.nef").write_bytes(data := camera_file(is_readable, preview))
    space = SimpleNamespace(uploads={})
    for source in (path, data, space.uploads[upload(space, "a.nef", data)["photo"]].source):
        assert (seen(source).shape, seen(source)[9, 9].argmax()) == (shape, channel)
        plain, second = released_digests(data)
        assert open_picture(source).digest != plain
        assert (open_picture(source).digest == second) == is_readable


def test_a_raw_file_with_only_a_thumbnail_is_refused(tmp_path, monkeypatch):
    (path := tmp_path / "a.nef").write_bytes(data := camera_file(is_readable=False))
    for source in (path, data):
        assert open_picture(source).digest not in released_digests(data)
        with pytest.raises(RowError, match="no large preview"):
            seen(source)
    monkeypatch.setitem(sys.modules, "rawpy", None)
    with pytest.raises(RowError, match=r"\[raw\]"):
        seen(data)
