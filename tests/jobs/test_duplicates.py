"""Copies, pairs and bursts."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import read_rows
from PIL import Image, ImageFilter

from clipvqa import duplicates, export, find
from clipvqa.jobs.neighbours import near_pairs


def save(image, path, second=None):
    exif = Image.Exif()
    if second is not None:
        exif.get_ifd(0x8769)[0x9003] = f"2024:05:31 12:{second // 60:02}:{second % 60:02}"
    image.save(path, exif=exif, quality=92)


@pytest.fixture(scope="module")
def folder(photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shots")
    cat, coffee, rocket = (Image.open(photos / f"{name}.jpg") for name in ("cat", "coffee", "rocket"))
    save(cat.crop((0, 0, 440, 290)).filter(ImageFilter.GaussianBlur(1)), folder / "cat1.jpg", 0)
    save(cat.crop((6, 4, 446, 294)), folder / "cat2.jpg", 1)
    save(cat.crop((3, 8, 443, 298)), folder / "cat later.jpg", 900)
    save(coffee, folder / "coffee.jpg")
    shutil.copy(folder / "coffee.jpg", folder / "coffee (1).jpg")
    save(coffee.resize((450, 300)), folder / "c.jpg")
    save(rocket, folder / "rocket.jpg", 2)
    (folder / "broken.jpg").write_text("no image")
    return folder


def test_groups_with_their_kind_and_their_best(cli, folder, tmp_path):
    files = sorted(folder.iterdir())
    run = cli("duplicates", folder, "-o", tmp_path / "out.jsonl")
    assert (run.status, "broken.jpg" in run.err, sorted(folder.iterdir())) == (0, True, files)
    assert [
        (Path(row["image"]).name, row["group"], row["kind"], row["best"]) for row in read_rows(tmp_path / "out.jsonl")
    ] == [
        ("coffee.jpg", 1, "copy", True),
        ("coffee (1).jpg", 1, "copy", False),
        ("c.jpg", 1, "copy", False),
        ("cat2.jpg", 2, "burst", True),
        ("cat1.jpg", 2, "burst", False),
    ]


def test_neither_a_link_nor_a_stripped_copy_is_best_and_another_time_makes_no_other_photo(folder, tmp_path, pipeline):
    with Image.open(folder / "rocket.jpg") as image:
        for name, second in {"original.jpg": 2, "b.jpg": None}.items():
            save(image, tmp_path / name, second)
        (tmp_path / "a.jpg").symlink_to(tmp_path / "original.jpg")
        assert [Path(own.image).name for own in duplicates(tmp_path, pipeline=pipeline)] == [
            "original.jpg",
            "b.jpg",
            "a.jpg",
        ]
        save(image, tmp_path / "b.jpg", 3000)
    assert [own.kind for own in duplicates(tmp_path, pipeline=pipeline)] == ["copy"] * 3


def test_a_raw_file_pairs_with_its_jpeg(folder, tmp_path, pipeline):
    """A RAW name on a large plain photo is read as that photo."""
    with Image.open(folder / "rocket.jpg") as image:
        save(image.resize((1280, 854)), tmp_path / "raw.jpg", 2)
    (tmp_path / "raw.jpg").rename(tmp_path / "ROCKET.NEF")
    shutil.copy(folder / "rocket.jpg", tmp_path)
    found = duplicates(tmp_path, pipeline=pipeline)
    assert [(Path(own.image).name, own.kind, own.best) for own in found] == [
        ("ROCKET.NEF", "pair", True),
        ("rocket.jpg", "pair", False),
    ]


def test_find_and_export_keep_one_of_each_and_the_report_counts_shots(cli, folder, pipeline, tmp_path):
    def names(found):
        return sorted(Path(getattr(own, "image", own)).name for own in found)

    assert names(find(folder, "a cat", distinct=True, pipeline=pipeline)) == ["cat later.jpg", "cat2.jpg"]
    assert names(find(folder, "a cat", since="2024-05-31 12:10", pipeline=pipeline)) == ["cat later.jpg"]
    assert cli("find", folder, "a cat", "--copy-to", tmp_path / "cats").status == 0
    assert names((tmp_path / "cats").iterdir()) == ["cat later.jpg", "cat1.jpg", "cat2.jpg"]
    assert cli("scan", folder, "--tags", "cat, cups,animal", "--wide", "-o", tmp_path / "a.jsonl").status == 3
    keywords = {Path(row["image"]).name: row["keywords"] for row in read_rows(tmp_path / "a.jsonl")}
    assert [keywords[f"{name}.jpg"] for name in ("cat2", "coffee", "rocket")] == ["cat; animal", "cups", None]
    done = export(tmp_path / "a.jsonl", tmp_path / "b.jsonl", where={"cups": "yes"}, distinct=True)
    assert (names(done.photos), read_rows(tmp_path / "b.jsonl")[0]["keywords"]) == (["coffee.jpg"], "cups")
    export(tmp_path / "a.jsonl", tmp_path / "b.html", where={"cat": "yes"})
    assert "2 different shots" in (tmp_path / "b.html").read_text()


def test_near_pairs_are_found_without_comparing_all():
    random = np.random.default_rng(0)
    vectors = np.tile(random.normal(size=(4000, 64)) + 1, (2, 1)) + random.normal(0, 0.25, (8000, 64))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    pairs = np.sort(near_pairs(vectors.astype("f2"), 0.9))
    assert len({a for a, b in pairs if b == a + 4000}) > 0.98 * 4000
