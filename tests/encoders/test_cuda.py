"""CUDA against the CPU, with full-size random weights and no download.

CLIPVQA_TEST_DEVICE=cpu tries these tests themselves without a GPU, at a tiny size.
"""

import os
import runpy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import ROOT, VOCABULARY, confidences
from tiny_models import ARCHITECTURES, tiny_model

from clipvqa import Adaptive, Pipeline, tune
from clipvqa.encoders.detector import Detector, Patches
from clipvqa.encoders.device import Hardware
from clipvqa.encoders.embedder import Embedder
from clipvqa.encoders.text_tower import TextTower
from clipvqa.photos.images import open_picture
from clipvqa.prompting.t5 import T5
from clipvqa.store.cache import NoCache

GPU = os.environ.get("CLIPVQA_TEST_DEVICE", "cuda")
QUESTIONS = ["Is there a cat?", "Is it red?", "How many are there?", "What color is it?"]
pytestmark = pytest.mark.skipif(GPU == "cuda" and not torch.cuda.is_available(), reason="There is no CUDA device.")


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    make = runpy.run_path(str(ROOT / "benchmarks" / "random_models.py"))["random_models"]
    return make(tmp_path_factory.mktemp("random"), tiny=GPU == "cpu") | {"vocab": VOCABULARY, "precision": "fp32"}


@pytest.fixture
def on(options, tmp_path):
    """A pipeline on a device, with that device's own cache. All but SigLIP are tiny."""

    def pipeline(device, architecture="siglip", **others):
        model = {} if architecture == "siglip" else {"model": tiny_model(architecture, tmp_path / architecture)}
        return Pipeline(**options | model | others, device=device, cache_dir=tmp_path / device)

    return pipeline


def embedder(options, device, precision):
    return Embedder(options["model"], NoCache(), Hardware(NoCache(), device, precision))


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_vectors_agree(options, photos, precision):
    pictures, texts = [open_picture(photos / "cat.jpg")], ["a cat", "a photo of a red bus"]
    exact, quick = (
        np.array([e.photos.of(pictures).vectors[0][0], *e.embed_texts(texts)])
        for e in (embedder(options, "cpu", "fp32"), embedder(options, GPU, precision))
    )
    assert (exact * quick).sum(1).min() > 0.999


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_the_detectors_logits_agree(options, photos, precision):
    def best(device, precision):
        detector = Detector(options["detector"], NoCache(), Hardware(NoCache(), device, precision))
        patches = Patches.from_bytes(detector.encode([open_picture(photos / "cat.jpg")])[0])
        return patches.logits(detector.words(["a cat", "a bus"])).max(0).tolist()

    assert best(GPU, precision) == pytest.approx(best("cpu", "fp32"), rel=0.1, abs=0.1)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_text_tower_that_loads_no_model_agrees(options, precision):
    whole = embedder(options, GPU, precision)
    tower = TextTower(whole.model.path, whole.hardware)
    tower._pieces = SimpleNamespace(encode=whole.encoder.tokenize, pad_id=lambda: whole.encoder._padding)
    assert whole._unit_vectors(tower.encode_text(["a cat"]))[0] @ whole.embed_texts(["a cat"])[0] > 0.999


def test_a_block_scores_on_the_gpu_as_on_the_processor(on, swatches):
    pipeline = on(GPU)
    images = pipeline.recipe.embedder.photos.of([open_picture(path) for path, _ in swatches]).vectors
    for question in map(pipeline.recipe.compile, QUESTIONS):
        found = question.logits(torch.tensor(images, device=GPU))
        assert found.device.type == GPU
        np.testing.assert_allclose(found.cpu(), question.logits(images), atol=1e-3)


def test_a_scan_in_the_default_precision_agrees_with_single_answers(on, swatches):
    pipeline, paths = on(GPU, precision="auto"), [path for path, _ in swatches[:4]]
    scanned = [answer.confidence for answers in pipeline.scan(paths, QUESTIONS) for answer in answers]
    assert scanned == pytest.approx([pipeline.answer(p, q).confidence for p in paths for q in QUESTIONS], abs=0.05)


def test_t5_agrees(options):
    found = []
    for device in ("cpu", GPU):
        t5 = T5(options["t5"], NoCache(), Hardware(NoCache(), device, "fp32"))
        found.append(sorted(t5.rank([("What color is the bus?", "")], [t5.trie(VOCABULARY)], len(VOCABULARY))[0]))
    assert len(found[0]) == len(VOCABULARY)
    np.testing.assert_allclose(*found, atol=1e-2)


@pytest.mark.skipif(GPU != "cuda", reason="Only CUDA's memory can be capped.")
def test_a_real_shortage_of_memory_shrinks_the_batch(options, swatches, caplog):
    cramped, pictures = embedder(options, GPU, "fp32"), [open_picture(path) for path, _ in swatches]
    expected = np.array(cramped.photos.of(pictures).vectors)
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + 80e6
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.get_device_properties(0).total_memory)
    try:
        found = np.array(cramped.photos.of(pictures).vectors)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "batch shrinks" in caplog.text
    assert found[:, 0] == pytest.approx(expected[:, 0], abs=1e-3)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_an_adapter_tuned_on_cuda_answers_alike_on_the_cpu(on, labelled, tmp_path, architecture):
    settings = {"epochs": 2, "last_blocks": 1, "learning_rate": 1e-2, "target": [item for item, _ in labelled]}
    tune(labelled, adapter := tmp_path / "a", pipeline=on(GPU, architecture), force=True, **settings)
    tuned = confidences(on(GPU, architecture, adapter=adapter), labelled)
    assert tuned == pytest.approx(confidences(on("cpu", architecture, adapter=adapter), labelled), abs=0.05)
    assert tuned != pytest.approx(confidences(on(GPU, architecture), labelled), abs=1e-3)


@pytest.mark.parametrize("method", ["tds", "read"])
def test_a_stream_adapts_alike(on, labelled, method):
    pipelines = [on(device, "clip") for device in (GPU, "cpu")]
    on_cuda, on_cpu = (confidences(Adaptive(method, pipeline, towers="both"), labelled) for pipeline in pipelines)
    assert on_cuda == pytest.approx(on_cpu, abs=0.02)


def test_training_in_the_default_precision_moves_the_answers(on, labelled, tmp_path):
    pipeline = on(GPU, precision="auto")
    tune(labelled, tmp_path / "a", pipeline=pipeline, force=True, epochs=2, learning_rate=1e-2)
    tuned = on(GPU, precision="auto", adapter=tmp_path / "a")
    assert confidences(tuned, labelled) != pytest.approx(confidences(pipeline, labelled), abs=1e-3)
