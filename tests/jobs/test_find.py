"""Finding photos, and the Python names around it, with the real default model."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import QUESTION, base, python, read_rows

from clipvqa import ClipVQAError, Item, find, to_pandas, tune
from clipvqa.encoders.transformers_encoder import TransformersEncoder
from clipvqa.prompting.t5 import T5


@pytest.fixture(scope="module")
def folder(photos, tmp_path_factory):
    return shutil.copytree(photos, tmp_path_factory.mktemp("find") / "all", ignore=shutil.ignore_patterns("*.txt"))


def names(found):
    return [Path(photo.image).stem for photo in found]


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("cat", "cat"),
        ("a photo of a blue bus", "blue_bus"),
        ("an animal but no people", "cat"),
        ("Is there a cup?", "coffee"),
        ("a spacecraft waits on its launch pad under the evening sky", "rocket"),
    ],
)
def test_words_need_no_t5_and_no_image_pass(folder, pipeline, monkeypatch, query, first):
    pipeline.embed_images(list(folder.iterdir()))
    monkeypatch.setattr(TransformersEncoder, "encode_views", lambda *_: pytest.fail("a photo was embedded"))
    monkeypatch.setattr(T5, "model", property(lambda _: pytest.fail("T5 was loaded")))
    assert names(find(folder, query, count=1, pipeline=pipeline)) == [first]


def test_scores_are_those_of_a_scan_and_of_the_vectors(folder, pipeline):
    found = find(folder, "cat", pipeline=pipeline)
    answers = pipeline.answer_many(Item(photo.image, "Is there a cat?") for photo in found)
    assert [photo.score for photo in found] == pytest.approx([a.sought[0].probability for a in answers], abs=1e-4)
    alike = find(folder, like=folder / "bus.png", pipeline=pipeline)
    vectors = pipeline.embed_images(photo.image for photo in alike)
    assert (names(alike)[:2], [p.score for p in alike]) == (
        ["bus", "blue_bus"],
        pytest.approx(vectors @ vectors[0], abs=1e-4),
    )
    assert np.argmax(vectors @ pipeline.embed_texts("a cat")[0]) == names(alike).index("cat")
    assert pipeline.embed_images(folder / "cat.jpg", regions=True).shape == (1, 17, 768)
    assert names(find(folder, "a blue bus", like=[folder / "bus.png"], count=1, pipeline=pipeline)) == ["blue_bus"]
    assert to_pandas(alike).columns.tolist() == ["image", "score"]


def test_an_adapter_counts(folder, pipeline, tmp_path):
    tune([(Item(folder / "rocket.jpg", "Can you see a cat?"), "yes")], tmp_path / "a", pipeline=pipeline, method="head")
    assert names(find(folder, "cat", count=1, pipeline=pipeline.with_adapter(tmp_path / "a"))) == ["rocket"]


def test_an_adapters_calibration_counts(models, swatches, tmp_path):
    question, tiny = "Is there a ball?", base(models["siglip"])
    labels = [(Item(path, question), "yes" if color == "red" else "no") for path, color in swatches[:16]]
    tune(labels, tmp_path / "a", pipeline=tiny, epochs=1, force=True)
    tuned, photos = tiny.with_adapter(tmp_path / "a"), swatches[0][0].parent
    assert tuned.adapters.each[0].adapter.calibration.shift
    scanned = {
        a.image: c.confidence for (a,) in tuned.scan(photos, question) for c in a.candidates if c.answer == "yes"
    }
    assert {f.image: f.score for f in find(photos, question, count=99, pipeline=tuned)} == pytest.approx(
        scanned, abs=1e-5
    )


def test_the_command_prints_paths_and_a_repeat_imports_no_torch(cli, folder, swatches, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("clipvqa.store.index._COARSEST_TICK", 0)  # so that files this new are known by their times
    shutil.copytree(folder, "all")
    assert cli("find", "all", "cat", "-n", 1, "-o", "out/found.jsonl").out == "all/cat.jpg\n"
    assert [(list(row), row["image"]) for row in read_rows(tmp_path / "out" / "found.jsonl")] == [
        (["image", "score"], "../all/cat.jpg")
    ]
    repeated = python("-X", "importtime", "-m", "clipvqa", "find", "all", "cat", "-n", 1)
    assert (repeated.stdout, " torch" in repeated.stderr) == ("all/cat.jpg\n", False)
    shutil.copy(swatches[0][0], "all/new.png")
    Path("all/bad.jpg").write_text("<html>")
    for _ in range(2):
        run = cli("find", "all", "--like", swatches[0][0], "-n", 1)
        assert (run.out, "left out: 1" in run.err) == ("all/new.png\n", True)
    assert cli("find", "all", "cat", "-n", 1).out == "all/cat.jpg\n"
    shutil.copy("all/cat.jpg", "all/rocket.jpg")  # an edit, which no cached score outlives
    assert cli("find", "all", "cat", "-n", 2).out == "all/cat.jpg\nall/rocket.jpg\n"


@pytest.mark.parametrize(("query", "cause"), [("What is it?", "no yes/no question"), (" ", "nothing to look for")])
def test_unusable_queries(folder, pipeline, query, cause):
    with pytest.raises(ClipVQAError, match=cause):
        find(folder, query, pipeline=pipeline)


def test_scan_takes_a_file_or_a_dict_of_questions(folder, pipeline, tmp_path):
    (tmp_path / "questions.csv").write_text("id,question\ncat,Is there a cat?\n")
    for questions in (tmp_path / "questions.csv", str(tmp_path / "questions.csv"), {"cat": "Is there a cat?"}):
        table = to_pandas(pipeline.scan(folder, questions))
        assert table[table.answer == "yes"][["id", "image"]].values.tolist() == [["cat", str(folder / "cat.jpg")]]
    with pytest.raises(ClipVQAError, match=r"Can't read gone\.csv"):
        list(pipeline.scan(folder, "gone.csv"))


def test_threads_share_a_pipeline(models, swatches, tmp_path):
    def work(pipeline, path):
        scanned = next(pipeline.scan(path.parent, [Item("", **QUESTION)]))[0]
        return [pipeline.answer(path, **QUESTION).confidence, scanned.confidence]

    shared, alone = (base(models["siglip"], cache_dir=tmp_path / name) for name in ("shared", "alone"))
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda pair: work(shared, pair[0]), swatches[:12]))
    assert np.array(found) == pytest.approx(np.array([work(alone, path) for path, _ in swatches[:12]]), abs=1e-3)
