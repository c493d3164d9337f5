import gc
import json
import os
import random
import runpy
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from PIL import Image, ImageDraw
from safetensors.numpy import load_file
from skimage import data
from tiny_models import ARCHITECTURES, tiny_model

from clipvqa import Item, Pipeline
from clipvqa.base.progress import log
from clipvqa.cli import main
from clipvqa.encoders.device import Hardware
from clipvqa.store.cache import Cache

ROOT = Path(__file__).parent.parent
SMALL_T5 = "google/flan-t5-small"
VOCABULARY = ["red", "green", "blue", "cat", "dog", "coffee", "bus", "rocket", "0", "1", "2", "3"]
QUESTION = {"question": "What color is it?", "choices": "red,blue", "template": "it is [mask]"}


def pytest_collection_modifyitems(items):
    """The longest files first, so that two workers end together."""
    longest = "test_benchmarks test_cluster test_release test_first_release test_docs test_presence test_things".split()
    items.sort(key=lambda item: item.path.stem not in longest)


def pytest_collection_finish():
    gc.freeze()  # or every collection would walk through all of torch and transformers


def require(is_there, otherwise):
    if not is_there:
        (pytest.fail if os.environ.get("CLIPVQA_REQUIRE_SHARED") else pytest.skip)(otherwise)


@pytest.fixture(scope="module", autouse=True)
def without_old_models():
    yield
    gc.collect()


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("CLIPVQA_SHARED", ROOT.parent / "shared"))
    require((folder / "data").is_dir(), f"The public data is not in {folder}. Set CLIPVQA_SHARED.")
    return folder.resolve()


@pytest.fixture(scope="session", autouse=True)
def cache_dir(tmp_path_factory):
    """One for all workers, apart from the user's. No test downloads the parser, and few want the detector."""
    base = tmp_path_factory.getbasetemp()
    (folder := (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "cache").mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLIPVQA_CACHE_DIR", str(folder))
        patch.setenv("CLIPVQA_DETECTOR", "none")
        patch.setenv("STANZA_RESOURCES_DIR", str(folder / "no-parser"))
        patch.setenv("STANZA_RESOURCES_URL", "file:///nowhere")
        yield folder


@pytest.fixture
def with_parser(shared, monkeypatch):
    monkeypatch.setenv("STANZA_RESOURCES_DIR", str(shared / "stanza-test-model"))


@pytest.fixture(scope="session")
def cache(cache_dir):
    return Cache(cache_dir)


@pytest.fixture(scope="session")
def hardware(cache):
    return Hardware(cache, "cpu", "fp32")


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for name, pixels in {"cat": data.chelsea(), "coffee": data.coffee(), "rocket": data.rocket()}.items():
        Image.fromarray(pixels).save(folder / f"{name}.jpg")
    draw_bus = runpy.run_path(str(ROOT / "examples" / "draw_bus.py"))["draw_bus"]
    draw_bus().save(folder / "bus.png")
    draw_bus("#1f3fd2").save(folder / "blue_bus.png")
    (folder / "vocab.txt").write_text("\n".join(VOCABULARY))
    return folder


@pytest.fixture(scope="session")
def swatches(tmp_path_factory):
    """36 pictures of a circle, red and blue in turn, each with its color."""
    folder, rng, made = tmp_path_factory.mktemp("swatches"), random.Random(0), []
    for n, color in enumerate(["red", "blue"] * 18):
        image = Image.new("RGB", (64, 64), tuple(rng.randrange(215, 256) for _ in "rgb"))
        ImageDraw.Draw(image).circle((rng.randint(22, 42), rng.randint(22, 42)), rng.randint(10, 22), color)
        image.save(folder / f"{n}.png")
        made.append((folder / f"{n}.png", color))
    return made


@pytest.fixture(scope="session")
def labelled(swatches):
    return [(Item(path, **QUESTION), color) for path, color in swatches[:16]]


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    return {name: tiny_model(name, tmp_path_factory.mktemp(name)) for name in ARCHITECTURES}


@pytest.fixture(scope="session")
def pipeline(cache_dir):
    return Pipeline(t5=SMALL_T5, vocab=VOCABULARY, keep=8)


@pytest.fixture(scope="session")
def small(photos):
    """The options that match the `pipeline` fixture."""
    return ["--t5", SMALL_T5, "--vocab", photos / "vocab.txt", "--keep", "8"]


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["clipvqa", *map(str, arguments)])
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
            patch.setattr(log, "handlers", [])
            patch.setattr(log, "propagate", True)
            main()
        return Run(stop.value.code, *capsys.readouterr())

    return run


def base(model, **options):
    return Pipeline(model=model, t5=SMALL_T5, **{"precision": "fp32"} | options)


def tensors(adapter):
    return {name: tensor for file in adapter.glob("*.safetensors") for name, tensor in load_file(file).items()}


def confidences(pipeline, labelled):
    results = pipeline.answer_many(item for item, _ in labelled)
    return [next(c.confidence for c in result.candidates if c.answer == "red") for result in results]


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)


def read_rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
