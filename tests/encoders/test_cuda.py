"""CUDA against the CPU. Nothing here depends on what the models have learned."""

import numpy as np
import pytest
import torch
from conftest import SMALL_T5, VOCABULARY, base, confidences
from tiny_models import ARCHITECTURES

from clipvqa import Adaptive, Pipeline, tune
from clipvqa.encoders.device import Hardware
from clipvqa.encoders.embedder import Embedder
from clipvqa.encoders.registry import DEFAULT_MODEL
from clipvqa.photos.images import open_picture
from clipvqa.prompting.t5 import T5
from clipvqa.store.cache import NoCache

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")


def embedder(device, precision):
    return Embedder(DEFAULT_MODEL, NoCache(), Hardware(NoCache(), device, precision))


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_vectors_agree(photos, precision):
    pictures, texts = [open_picture(photos / "cat.jpg")], ["a cat", "a photo of a red bus"]
    exact, quick = (
        np.array([e.photos.of(pictures).vectors[0][0], *e.embed_texts(texts)])
        for e in (embedder("cpu", "fp32"), embedder("cuda", precision))
    )
    assert (exact * quick).sum(1).min() > 0.999


def test_a_block_scores_on_the_gpu_as_on_the_processor(models, swatches):
    pipeline = base(models["siglip"], vocab=VOCABULARY)
    images = pipeline.recipe.embedder.photos.of([open_picture(path) for path, _ in swatches]).vectors
    for question in map(pipeline.recipe.compile, ["Is it red?", "How many are there?", "What color is it?"]):
        found = question.logits(torch.tensor(images, device="cuda"))
        assert found.is_cuda
        np.testing.assert_allclose(found.cpu(), question.logits(images), atol=1e-3)


def test_t5_agrees():
    found = []
    for device in ("cpu", "cuda"):
        t5 = T5(SMALL_T5, NoCache(), Hardware(NoCache(), device, "fp32"))
        found.append(t5.rank([("What color is the bus?", "")], [t5.trie(VOCABULARY)], 5))
    np.testing.assert_allclose(*found, atol=1e-2)


def test_a_real_shortage_of_memory_shrinks_the_batch(swatches, caplog):
    cramped, pictures = embedder("cuda", "fp32"), [open_picture(path) for path, _ in swatches]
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
def test_an_adapter_tuned_on_cuda_answers_alike_on_the_cpu(models, labelled, tmp_path, architecture):
    def on(device, **options):
        return base(models[architecture], device=device, cache_dir=tmp_path / device, **options)

    options = {"epochs": 2, "last_blocks": 1, "learning_rate": 1e-2, "target": [item for item, _ in labelled]}
    tune(labelled, tmp_path / "a", pipeline=on("cuda"), force=True, **options)
    tuned = confidences(on("cuda", adapter=tmp_path / "a"), labelled)
    assert tuned == pytest.approx(confidences(on("cpu", adapter=tmp_path / "a"), labelled), abs=0.05)
    assert tuned != pytest.approx(confidences(on("cuda"), labelled), abs=1e-3)


@pytest.mark.parametrize("method", ["tds", "read"])
def test_a_stream_adapts_alike(models, labelled, tmp_path, method):
    pipelines = [base(models["clip"], device=device, cache_dir=tmp_path / device) for device in ("cuda", "cpu")]
    on_cuda, on_cpu = (confidences(Adaptive(method, pipeline, towers="both"), labelled) for pipeline in pipelines)
    assert on_cuda == pytest.approx(on_cpu, abs=0.02)


def test_training_in_the_default_precision_moves_the_answers(models, labelled, tmp_path):
    pipeline = Pipeline(model=models["siglip"], device="cuda")
    tune(labelled, tmp_path / "a", pipeline=pipeline, force=True, epochs=2, learning_rate=1e-2)
    tuned = Pipeline(model=models["siglip"], device="cuda", adapter=tmp_path / "a")
    assert confidences(tuned, labelled) != pytest.approx(confidences(pipeline, labelled), abs=1e-3)
