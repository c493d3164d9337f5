"""One engine behind every command."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, SMALL_T5, base, read_rows, write_rows
from PIL import Image

from clipvqa import Item, tune
from clipvqa.jobs.scan import list_photos, write_scan
from clipvqa.photos import jpeg
from clipvqa.photos.images import open_picture
from clipvqa.web import ask
from clipvqa.web.workspace import Workspace

BALL = "Is there a ball?"


@pytest.fixture
def folder(swatches, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for path, _ in swatches[20:28]:
        shutil.copy(path, "photos")
    return tmp_path / "photos"


def labels(swatches):
    return [(Item(path, BALL), "yes" if color == "red" else "no") for path, color in swatches[:16]]


@pytest.mark.parametrize("method", [None, "head", "binor"])
def test_every_command_gives_one_probability(cli, models, swatches, folder, method):
    settings = {"model": models["siglip"], "t5": SMALL_T5, "precision": "fp32"}
    plain = [f"--{name}={value}" for name, value in settings.items()]
    if method:
        more = {"epochs": 1} if method == "binor" else {}
        tune(labels(swatches), "fixes", pipeline=base(models["siglip"]), method=method, force=True, **more)
    options, photo = plain + ["--adapter=fixes"] * bool(method), "photos/20.png"

    def yes(answer, confidence):
        return confidence if answer == "yes" else 1 - confidence

    def written(*arguments):
        assert cli(*arguments, "-o", "out.jsonl", *options).status == 0
        return next(row for row in read_rows(Path("out.jsonl")) if row["image"] == photo)

    cli("scan", "photos", "-q", BALL, "-o", "plain.jsonl", *plain)
    space = Workspace(settings | {"adapter": ["fixes"] * bool(method)}, None)
    upload = ask.upload(space, photo, Path(photo).read_bytes())["photo"]
    rows = [
        cli("answer", photo, BALL, "--json", *options).json,
        written("batch", write_rows(Path("items.jsonl"), [{"image": photo, "question": BALL}])),
        written("scan", "photos", "-q", BALL),
        ask.ask(space, "", upload, BALL, "", ""),
    ]
    picked, wide = written("pick", "plain.jsonl"), written("scan", "photos", "-q", BALL, "--wide")
    found = [yes(row["answer"], row["confidence"]) for row in rows] + [written("find", "photos", BALL)["score"]]
    found += [yes(picked["suggestion"], picked["confidence"]), yes(wide[BALL], wide[f"{BALL} confidence"])]
    assert found == pytest.approx([found[0]] * 7, abs=2e-5)
    unadapted = read_rows(Path("plain.jsonl"))[0]
    assert (abs(yes(unadapted["answer"], unadapted["confidence"]) - found[0]) > 1e-4) == bool(method)


def test_a_labelled_photo_gets_its_label_back_in_another_precision(pipeline, photos, tmp_path):
    labelled = [(Item(photos / name, BALL), "yes") for name in ("cat.jpg", "coffee.jpg")]
    own = {name: base(pipeline.recipe.embedder.name, precision=name) for name in ("fp32", "int8")}
    exact, rounded = (one.embed_images(item.image for item, _ in labelled) for one in own.values())
    assert (exact * rounded).sum(1).min() < 0.999
    tune(labelled, tmp_path / "fixes", pipeline=own["fp32"], method="head", force=True)
    taught, images = (
        own["int8"].with_adapter(tmp_path / "fixes"),
        [photos / n for n in ("cat.jpg", "coffee.jpg", "bus.png")],
    )
    for answers in ([a for (a,) in taught.scan(images, BALL)], taught.answer_many(Item(i, BALL) for i in images)):
        assert [(a.answer, a.confidence) == ("yes", 1) for a in answers] == [True, True, False]


def test_regions_keep_their_boxes_in_the_index(models, folder, tmp_path):
    pipeline = base(models["siglip"], cache_dir=tmp_path / "cache")
    list(pipeline.scan(folder, BALL))
    source = base(models["siglip"], cache_dir=tmp_path / "cache").recipe.embedder.photos
    source.encode = None
    (boxes,) = source.of([open_picture(folder / "20.png")]).boxes
    assert (boxes.shape, boxes[0].tolist()) == ((17, 4), [0, 0, 1, 1])
    assert (boxes[:, :2] < boxes[:, 2:]).all()
    assert np.median((boxes[1:, 2:] - boxes[1:, :2]).prod(1)) < 1


def test_the_size_that_a_jpeg_is_decoded_at_is_part_of_its_key(models, monkeypatch):
    before = base(models["siglip"]).recipe.embedder.photos.catalog.folder
    monkeypatch.setattr(jpeg, "ENOUGH", 1344)
    assert base(models["siglip"]).recipe.embedder.photos.catalog.folder != before


def test_a_warm_block_runs_few_files(models, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("clipvqa.store.views.BLOCK", 2)
    pipeline, files = base(models["siglip"]), set()
    list(pipeline.scan(folder, BALL)), list(pipeline.scan(folder, BALL))
    blocks = write_scan(pipeline, list_photos(folder), [Item("", BALL)], "out.parquet", wide=True, relative=True)
    next(blocks)
    sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
    try:
        next(blocks)
    finally:
        sys.setprofile(None)
    ours = sorted(
        str(Path(name).relative_to(ROOT / "clipvqa")) for name in files if name.startswith(str(ROOT / "clipvqa"))
    )
    assert len(ours) <= 12, ours


def test_a_label_never_passes_to_the_next_frame_of_a_fixed_camera(models, swatches, folder):
    frame, pipeline = Image.open(folder / "20.png").convert("RGB"), base(models["siglip"])
    frame.save("rated.bmp")
    frame.paste("gray", (0, 0, 1, 1))
    frame.save("next.png")
    images = ["photos/20.png", "rated.bmp", "next.png"]
    assert (pipeline.embed_images(images) @ pipeline.embed_images(images[0])[0]).min() > 0.999
    tune([(Item(images[0], BALL), "yes"), *labels(swatches)], "fixes", pipeline=pipeline, method="head", force=True)
    assert [a.confidence == 1 for (a,) in pipeline.with_adapter("fixes").scan(images, BALL)] == [True, True, False]
