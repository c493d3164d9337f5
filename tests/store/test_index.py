"""A folder's index, through the commands and a small random model."""

import os
import random
import shutil
import sqlite3
import time
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import QUESTION, base, python, read_rows, write_rows
from PIL import Image
from safetensors.numpy import load_file, save_file

from clipvqa import find
from clipvqa.encoders.transformers_encoder import TransformersEncoder
from clipvqa.photos.images import open_picture
from clipvqa.store import index, views
from clipvqa.store.segments import read_segment, widened

PHOTOS = 20


def paint(path, seed):
    """Every such file has the same size."""
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)).save(path)


@pytest.fixture
def job(cli, models, tmp_path, monkeypatch):
    """`scan` gives the rows; `passes` and `hashed` are those of the last command."""
    job = SimpleNamespace(folder=tmp_path / "photos", cache=tmp_path / "cache", model=models["siglip"])
    job.folder.mkdir()
    for n in range(PHOTOS):
        paint(job.folder / f"{n:02}.bmp", n)
    time.sleep(0.06)  # a file that changed just now is hashed every time
    questions, encode = write_rows(tmp_path / "q.jsonl", [QUESTION]), TransformersEncoder.encode_views
    monkeypatch.setattr(TransformersEncoder, "encode_views", lambda e, x: job.passes.extend(x) or encode(e, x))
    monkeypatch.setattr(index, "open_picture", lambda path: job.hashed.append(path) or open_picture(path))
    monkeypatch.setattr(views, "SEGMENT", 8)

    def run(*arguments):
        job.passes, job.hashed = [], []
        job.last = cli(*arguments, "--model", job.model, "--precision", "fp32", "--cache-dir", job.cache)
        return job.last

    def scan(folder=None):
        assert run("scan", folder or job.folder, "--questions", questions, "-o", tmp_path / "out.jsonl").status in (
            0,
            3,
        )
        return {os.path.basename(row["image"]): row["candidates"] for row in read_rows(tmp_path / "out.jsonl")}  # noqa: PTH119

    job.run, job.scan = run, scan
    job.listed = lambda: cli("cache", "info", "--json", "--cache-dir", job.cache).json["indexes"]
    job.stored = lambda: sum(len(read_segment(path)) for path in job.cache.glob("*/*/*.arrow"))
    return job


def test_a_rescan_reads_no_photo_whatever_the_caches_limit(job, monkeypatch):
    monkeypatch.setenv("CLIPVQA_CACHE_LIMIT_GB", "0.000001")
    before = sorted(job.folder.iterdir())
    assert (job.run("index", job.folder).status, len(job.passes)) == (0, PHOTOS)
    assert len(job.scan()) == PHOTOS
    assert (job.passes, job.hashed, sorted(job.folder.iterdir())) == ([], [], before)
    assert [(i["folder"], i["precision"], i["photos"]) for i in job.listed()] == [(str(job.folder), "fp32", PHOTOS)]


def test_moved_copied_deleted_and_edited_photos(job):
    first, photo = job.scan(), job.folder / "03.bmp"
    (job.folder / "sub").mkdir()
    (job.folder / "00.bmp").rename(job.folder / "sub" / "moved.bmp")
    shutil.copy(job.folder / "01.bmp", job.folder / "copy.bmp")
    (job.folder / "02.bmp").unlink()
    times = photo.stat()
    paint(photo, 99)
    os.utime(photo, ns=(times.st_atime_ns, times.st_mtime_ns))
    found = job.scan()
    assert (len(job.passes), len(job.hashed), job.stored()) == (1, 3, PHOTOS + 1)
    for new, old in {"moved.bmp": "00.bmp", "copy.bmp": "01.bmp"}.items():  # a product's last bit depends on the row
        assert found[new] == [pytest.approx(candidate, abs=2e-6) for candidate in first[old]]
    assert "02.bmp" not in found
    assert found["03.bmp"] != [pytest.approx(candidate, abs=2e-6) for candidate in first["03.bmp"]]
    assert job.listed()[0]["photos"] == PHOTOS
    assert (job.run("index", job.folder, "--prune").status, job.stored(), job.passes) == (0, PHOTOS - 1, [])


def test_two_edits_within_one_tick_of_the_clock(job, monkeypatch):
    """As on a file system that counts in seconds."""
    now, stat = time.time_ns() // 10**9 * 10**9, os.stat

    def coarse(path):
        return SimpleNamespace(st_size=stat(path).st_size, st_mtime_ns=now, st_ctime_ns=now, st_ino=1)

    monkeypatch.setattr(index, "os", SimpleNamespace(**vars(os) | {"stat": coarse}))
    monkeypatch.setattr(index, "time", SimpleNamespace(**vars(time) | {"time_ns": lambda: now + 10**9}))
    first = job.scan()
    paint(job.folder / "03.bmp", 99)
    assert job.scan()["03.bmp"] != first["03.bmp"]


def test_other_folders_and_other_commands_use_the_same_vectors(job, tmp_path):
    first = job.scan()
    assert (job.scan(shutil.copytree(job.folder, tmp_path / "backup")), job.passes) == (first, [])
    job.run("pick", tmp_path / "out.jsonl", "-o", tmp_path / "picks.csv")
    assert (job.last.status, job.passes, job.stored()) == (0, [], PHOTOS)
    shutil.rmtree(tmp_path / "backup")
    assert (job.run("index", tmp_path / "backup", "--drop").status, job.stored()) == (0, PHOTOS)
    assert (job.run("index", job.folder, "--drop").status, job.stored(), job.listed()) == (0, 0, [])
    assert "no such index" in job.run("index", job.folder, "--drop").err
    assert len(list(job.folder.iterdir())) == PHOTOS


def test_a_scan_that_is_left_early_drops_nothing(job, monkeypatch):
    job.scan()
    monkeypatch.setattr("clipvqa.store.views.BLOCK", 4)
    next(base(job.model, cache_dir=job.cache).scan(job.folder, ["Which? | red, blue"]))
    assert job.stored() == PHOTOS


def test_a_model_is_known_by_its_weights_and_preprocessing(job, tmp_path):
    job.scan()
    job.model = shutil.copytree(job.model, tmp_path / "another name")
    (job.model / "notes.txt").write_text("a new revision")
    job.scan()
    assert not job.passes
    settings = job.model / "preprocessor_config.json"
    settings.write_text(settings.read_text().replace("0.5", "0.4"))
    job.scan()
    assert (len(job.passes), len(job.listed())) == (PHOTOS, 2)


@pytest.mark.parametrize("harm", ["cut", "zeroed", "deleted", "flipped"])
@pytest.mark.parametrize("pattern", ["*.arrow", "*.sqlite"])
def test_a_damaged_index_is_rebuilt_with_a_notice(job, pattern, harm):
    first = job.scan()
    path = max(job.cache.glob(f"*/*/{pattern}"), key=lambda path: path.stat().st_size)
    data = path.read_bytes()
    if harm == "deleted":
        path.unlink()
    else:
        at = len(data) // 2 if pattern == "*.arrow" else data.index(b"TABLE files")
        damaged = {"cut": data[:700], "zeroed": bytes(len(data)), "flipped": data[:at] + b"\xff\xfe" + data[at + 2 :]}
        path.write_bytes(damaged[harm])
    assert (job.scan(), job.last.err.count("is damaged")) == (first, 1)
    assert len(job.passes) <= (8 if pattern == "*.arrow" else 0)
    assert (job.scan(), job.passes, "is damaged" in job.last.err, job.stored()) == (first, [], False, PHOTOS)


def test_stray_bytes_anywhere_never_change_a_row(job):
    first, rng = job.scan(), random.Random(0)
    for _ in range(25):
        path = rng.choice(sorted(path for path in job.cache.glob("*/*/*") if path.stat().st_size))
        data = bytearray(path.read_bytes())
        for at in rng.sample([n for n, value in enumerate(data) if value], 3):
            data[at] = rng.randrange(256)
        path.write_bytes(data)
        assert job.scan() == first


def test_an_index_that_cannot_be_written_costs_one_notice(job):
    job.cache.mkdir()
    (job.cache / "indexes-v1").touch()
    assert (len(job.scan()), job.last.err.count("can't be written")) == (PHOTOS, 1)
    assert (job.run("index", job.folder).status, "Nothing could be stored" in job.last.err) == (2, True)


def test_a_lost_catalog_costs_another_folder_no_image_pass(job, tmp_path):
    (other := tmp_path / "other").mkdir()
    paint(other / "a.bmp", 99)
    job.scan(), job.scan(other)
    next(job.cache.glob("*/*/*.sqlite")).write_bytes(b"damaged" * 100)
    job.scan(other), job.scan(other), job.scan()
    assert not job.passes
    (job.folder / "00.bmp").unlink()
    job.run("index", job.folder, "--prune")
    assert job.stored() == PHOTOS


def test_changed_open_clip_weights_beside_other_weights_get_new_vectors(job, models, tmp_path):
    job.model = shutil.copytree(models["vit"], tmp_path / "both")
    weights = load_file(shutil.copy(job.model / "open_clip_model.safetensors", job.model / "model.safetensors"))
    first = job.scan()
    save_file(weights | {"visual.proj": -weights["visual.proj"]}, job.model / "open_clip_model.safetensors")
    assert job.scan() != first


def test_unreadable_photos_and_their_copies_each_name_themselves(job, tmp_path):
    for name in ("a.jpg", "b.jpg", os.fsdecode(b"caf\xe9.jpg")):
        (job.folder / name).write_text("no image")
    job.scan()
    errors = {row["image"]: row["error"] for row in read_rows(tmp_path / "out.jsonl") if row["error"]}
    assert [error.startswith(image) for image, error in errors.items()] == [True] * 3
    assert (job.run("index", job.folder).status, job.passes) == (3, [])


def test_a_warm_scan_imports_no_torch(job, tmp_path):
    job.scan()
    watch = "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules)); import clipvqa.__main__"
    options = ["--model", job.model, "--precision", "fp32", "--cache-dir", job.cache, "-o", tmp_path / "out.parquet"]
    assert python("-c", watch, "scan", job.folder, "--questions", tmp_path / "q.jsonl", *options).stdout == "False\n"


def test_clearing_the_cache_deletes_the_indexes(job, cli):
    job.scan()
    assert (cli("cache", "clear", "--cache-dir", job.cache).status, list(job.cache.iterdir())) == (0, [])


def test_every_finite_half_widens_exactly():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)]
    assert widened([halves]).tobytes() == halves.astype(np.float32).tobytes()


def test_a_subfolder_that_cannot_be_listed_is_named_and_keeps_its_vectors(job, monkeypatch):
    (job.folder / "nas").mkdir()
    paint(job.folder / "nas" / "far.bmp", 99)
    whole, scandir = job.scan(), os.scandir

    def refusing(path):
        if str(path).endswith("nas"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refusing)
        assert (len(job.scan()), job.last.err.count("nas (Permission denied)"), job.last.status) == (PHOTOS, 1, 3)
    assert (job.scan(), job.passes) == (whole, [])


@pytest.mark.parametrize("looking", ["find", "scan"])
def test_vectors_outlive_an_empty_mount_point(job, tmp_path, looking):
    first, pipeline = job.scan(), base(job.model, cache_dir=job.cache)
    job.folder.rename(tmp_path / "away")
    job.folder.mkdir()
    if looking == "find":
        with pytest.raises(Exception, match="no photo"):
            find(job.folder, like=tmp_path / "away" / "00.bmp", pipeline=pipeline)
    else:
        assert not list(pipeline.scan(job.folder, ["Which? | red, blue"]))
    job.folder.rmdir()
    (tmp_path / "away").rename(job.folder)
    assert (job.scan(), job.passes, job.hashed, job.listed()[0]["photos"]) == (first, [], [], PHOTOS)


def test_photos_that_moved_to_another_folder_are_kept_for_the_stated_time(job, tmp_path, monkeypatch):
    job.scan()
    (other := tmp_path / "other").mkdir()
    for name in ("00.bmp", "01.bmp", "02.bmp"):
        (job.folder / name).rename(other / name)
    paint(job.folder / "00.bmp", 99)  # and another takes the place of one
    (other / "02.bmp").unlink()
    job.scan(), job.scan(other)
    assert (job.passes, job.stored()) == ([], PHOTOS + 1)
    for days, stored in ((index.ABSENT_DAYS - 1, PHOTOS + 1), (index.ABSENT_DAYS, PHOTOS)):
        later = time.time() + days * 86400
        monkeypatch.setattr(index, "time", SimpleNamespace(**vars(time) | {"time": lambda later=later: later}))
        assert (len(job.scan()), job.stored()) == (PHOTOS - 2, stored)


def test_a_stop_in_a_small_folder_keeps_all_but_a_few_seconds(job, monkeypatch):
    encode, clock = TransformersEncoder.encode_views, SimpleNamespace(**vars(time))
    clock.monotonic = lambda: len(job.passes) / 2  # two photos a second

    def stopping(encoder, pixels):
        if len(job.passes) >= 16:
            raise KeyboardInterrupt
        return encode(encoder, pixels)

    with monkeypatch.context() as patch:
        patch.setattr(views, "SEGMENT", 128)
        patch.setattr(views, "time", clock)
        patch.setattr(TransformersEncoder, "encode_views", stopping)
        assert job.run("index", job.folder).status
    assert (len(job.scan()), len(job.passes)) == (PHOTOS, 4)


def test_a_statement_that_an_old_sqlite_lacks_is_no_damage(job, monkeypatch):
    class Old(sqlite3.Connection):
        def execute(self, statement, *values):
            return super().execute("SELECT no_such_function()" if lacked in statement else statement, *values)

    connect, first = sqlite3.connect, job.scan()
    monkeypatch.setattr(sqlite3, "connect", lambda *how, **more: connect(*how, **more, factory=Old))
    (job.folder / "00.bmp").unlink()
    lacked = "RETURNING"
    assert (job.run("index", job.folder, "--prune").status, job.stored()) == (0, PHOTOS - 1)
    lacked = "CREATE TEMP"
    assert (job.scan()["01.bmp"], "damaged" in job.last.err, job.passes) == (first["01.bmp"], False, [])
    assert job.listed()[0]["photos"] == PHOTOS - 1


def test_dropping_an_index_frees_a_full_disk(job, monkeypatch):
    class Full(sqlite3.Connection):
        def execute(self, statement, *values):
            if statement.startswith("DELETE") and any(job.cache.glob("*/*/*.arrow")):
                (error := sqlite3.OperationalError("database or disk is full")).sqlite_errorcode = sqlite3.SQLITE_FULL
                raise error
            return super().execute(statement, *values)

    job.scan()
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *how, **more: connect(*how, **more, factory=Full))
    assert (job.run("index", job.folder, "--drop").status, job.stored(), job.listed()) == (0, 0, [])


def test_a_subfolder_that_vanishes_during_a_scan_fails_its_rows(job, monkeypatch):
    (job.folder / "nas").mkdir()
    paint(job.folder / "nas" / "far.bmp", 99)
    encode = TransformersEncoder.encode_views
    monkeypatch.setattr("clipvqa.store.views.BLOCK", 4)
    monkeypatch.setattr(
        TransformersEncoder, "encode_views", lambda e, x: shutil.rmtree(job.folder / "nas", True) or encode(e, x)
    )
    assert (job.scan()["far.bmp"], job.last.status) == ([], 3)


def test_neither_a_lost_catalog_nor_a_busy_machine_costs_vectors(job, tmp_path, monkeypatch):
    def too_many_files(_):
        raise OSError(24, "Too many open files")

    job.scan()
    next(job.cache.glob("*/*/*.sqlite")).unlink()
    (tmp_path / "mount").mkdir()
    assert not list(base(job.model, cache_dir=job.cache).scan(tmp_path / "mount", ["Which? | red, blue"]))
    with monkeypatch.context() as patch:
        patch.setattr("pyarrow.memory_map", too_many_files)
        job.scan()
    assert ("damaged" in job.last.err, len(job.scan()), job.passes) == (False, PHOTOS, [])
