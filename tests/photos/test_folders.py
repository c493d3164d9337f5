import os
import unicodedata

import pytest

from clipvqa.base.text import user_path
from clipvqa.photos import folders
from clipvqa.photos.folders import Skipped, photos_in
from clipvqa.photos.image_formats import SUFFIXES
from clipvqa.tables.items import read_items
from clipvqa.tables.output import FORMATS, writing_rows


def made(top, *names):
    for name in names:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).touch()
    return top


def names(top):
    return [os.path.relpath(path, top) for path in photos_in(top)]


def test_a_subfolder_that_is_renamed_meanwhile_is_a_notice(tmp_path, caplog):
    photos = photos_in(made(tmp_path, "a/1.jpg", "b/2.jpg", "c/3.jpg"))
    next(photos)
    (tmp_path / "b").rename(tmp_path / "moved")
    assert list(photos) == [str(tmp_path / "c" / "3.jpg")]
    assert f"{tmp_path / 'b'} (No such file" in caplog.text


@pytest.mark.parametrize(
    "name", ["#recycle", "@Recycle", "$Recycle.Bin", "#snapshot", "@eaDir", "~snapshot", ".Trash-1000"]
)
def test_recycle_bins_and_snapshots_count_only_when_they_are_named(tmp_path, name):
    assert names(made(tmp_path, f"{name}/old.jpg", "Trash/a.jpg", "recycle/b.jpg")) == ["Trash/a.jpg", "recycle/b.jpg"]
    assert names(tmp_path / name) == ["old.jpg"]


def test_photos_that_want_an_extra_are_counted(tmp_path, caplog, monkeypatch):
    assert len(names(made(tmp_path, "a.CR2", "b.nef", "c.jxl", "d.txt"))) == 3
    monkeypatch.setattr(folders, "photo_suffixes", lambda: SUFFIXES)
    skipped = Skipped()
    assert not list(photos_in(tmp_path, skipped))
    skipped.say_files()
    assert [
        word in line for word, line in zip(("2 (.cr2, .nef)", "[jxl]", ".txt (1)"), caplog.messages, strict=True)
    ] == [True] * 3


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_name_that_is_not_utf8_reads_back(tmp_path, suffix):
    name = os.fsdecode(b"d\xe9j\xe0/caf\xe9.jpg")
    with writing_rows(made(tmp_path, name) / f"out{suffix}", ["image", "question"]) as write:
        write({"image": name, "question": "What?"})
    assert read_items(tmp_path / f"out{suffix}")[0].source == tmp_path / name


@pytest.mark.parametrize("typed", ["été/café.jpg", "été\\café.jpg"])
def test_accents_are_found_however_they_are_stored(tmp_path, typed):
    stored = made(tmp_path, name := "été/" + unicodedata.normalize("NFD", "café.jpg")) / name
    (tmp_path / "t.csv").write_text(f"image,question\n{typed},What?\n", encoding="utf-8")
    assert read_items(tmp_path / "t.csv")[0].source == user_path(tmp_path / "été/café.jpg") == stored
