"""One scoring path, whatever the size of the block and the kind of array."""

import numpy as np
import pytest
import torch
from conftest import VOCABULARY, base

from clipvqa import Item, tune
from clipvqa.encoders.transformers_encoder import TransformersEncoder
from clipvqa.photos.images import open_picture

WORDS = [*VOCABULARY, "tree", "table", "grass", "sky"]
QUESTIONS = ["Is it red?", "How many dots are there?", "Is it red or blue?", "What color is it?"]


@pytest.fixture(scope="module")
def pipelines(models, swatches, tmp_path_factory):
    def make(**options):
        return base(models["siglip"], vocab=WORDS, **options)

    labels = [(Item(path, QUESTIONS[3]), color + "dish") for path, color in swatches[:6]]
    head = tune(labels, tmp_path_factory.mktemp("a") / "a", pipeline=make(), method="head", scope="all", force=True)
    return {"fused": make(), "tapc": make(recipe="tapc", keep=5), "head": make(adapter=head.adapter)}


@pytest.fixture
def images(pipelines, swatches):
    return pipelines["fused"].recipe.embedder.photos.of([open_picture(path) for path, _ in swatches]).vectors


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("name", ["fused", "tapc", "head"])
def test_a_block_scores_as_its_photos_do_alone_in_numpy_and_in_torch(pipelines, images, name, question):
    (compiled,) = pipelines[name].compile([Item("", question)])
    logits = compiled.logits(images)
    assert logits.shape == (len(images), len(compiled.answers))
    np.testing.assert_allclose(np.exp(logits).sum(1), 1, atol=1e-5)
    np.testing.assert_allclose([compiled.logits(views[None])[0] for views in images], logits, atol=1e-3)
    tensor = torch.tensor(images, requires_grad=True)
    np.testing.assert_allclose(compiled.score(tensor).log_probs, logits, atol=1e-3)
    compiled.logits(tensor)[:, 0].sum().backward()
    assert tensor.grad.isfinite().all()
    assert tensor.grad.any()


def test_a_statement_is_embedded_when_a_photo_first_shortlists_it(models, images, tmp_path, monkeypatch):
    texts, encode = [], TransformersEncoder.encode_text
    monkeypatch.setattr(TransformersEncoder, "encode_text", lambda e, x: texts.extend(x) or encode(e, x))
    compiled = base(models["siglip"], vocab=WORDS, cache_dir=tmp_path).recipe.compile(QUESTIONS[3])
    assert texts == compiled.captions
    for _ in range(2):
        compiled.logits(images[:1])
    assert len([text for text in texts if not text.startswith("a photo of")]) == 10


def test_an_array_that_is_filled_again_half_floats_and_no_photos(pipelines, images):
    compiled, buffer = pipelines["fused"].recipe.compile("Is there a dot?"), images[:2].copy()
    compiled.logits(buffer)
    buffer[:] = images[2:4]
    for block in (buffer, buffer.astype(np.float16)):
        np.testing.assert_allclose(compiled.logits(block), compiled.logits(images)[2:4], atol=1e-3)
    assert compiled.logits(images[:0]).shape == (0, 2)
