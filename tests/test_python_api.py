"""What a Python caller may give: loaded models, arrays, tuples and dicts."""

import numpy as np
import open_clip
import pandas
import pytest
import torch
from conftest import QUESTION, SMALL_T5, base, confidences
from PIL import Image
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

from clipvqa import Adaptive, ClipVQAError, Item, Pipeline, find, tune
from clipvqa.encoders.passes import Passes


def loaded(architecture, folder):
    return open_clip.create_model(f"local-dir:{folder}") if architecture == "vit" else AutoModel.from_pretrained(folder)


@pytest.mark.parametrize("architecture", ["clip", "siglip", "vit"])
def test_a_loaded_model_answers_as_its_files_do_and_is_known_by_its_weights(models, labelled, tmp_path, architecture):
    model, few = loaded(architecture, models[architecture]).train(), labelled[:3]
    before = confidences(given := base(model), few)
    assert before == pytest.approx(confidences(base(models[architecture]), few), abs=1e-3)
    assert model.training and all(parameter.requires_grad for parameter in model.parameters())
    passes = Passes.inputs
    assert (confidences(base(model), few), Passes.inputs) == (before, passes)
    adapter, late = tune(labelled, tmp_path / "a", pipeline=given, epochs=1, force=True).adapter, base(model)
    assert confidences(base(model, adapter=adapter), few) != before
    if architecture != "vit":  # which doesn't say where it came from
        assert confidences(base(models[architecture], adapter=adapter), few) != pytest.approx(before, abs=1e-3)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))
    assert confidences(base(model), few) != pytest.approx(before, abs=1e-3)
    with pytest.raises(ClipVQAError, match="have changed since"):
        late.embed_texts(["a text that is in no cache"])
    with pytest.raises(ClipVQAError, match="was tuned on"):
        base(model, adapter=adapter)


def test_a_model_without_files_comes_with_its_processor(models, labelled):
    model = AutoModel.from_pretrained(folder := models["clip"])
    model.name_or_path = ""
    with pytest.raises(ClipVQAError, match=r"\(model, processor\)"):
        base(model)
    with pytest.raises(ClipVQAError, match="tokenizer alone"):
        base((model, AutoTokenizer.from_pretrained(folder)))
    parts = model, AutoTokenizer.from_pretrained(folder), AutoImageProcessor.from_pretrained(folder)
    assert confidences(base(parts), labelled) == pytest.approx(confidences(base(folder), labelled), abs=1e-3)


class Colors:
    """It knows red from blue, or has them the wrong way round."""

    def __init__(self, order):
        self.order = order

    def preprocess(self, image):
        return np.asarray(image.resize((1, 1)), np.float32).transpose(2, 0, 1)

    def encode_image(self, pixels):
        return (pixels - pixels.mean(1, keepdim=True)).flatten(1)[:, self.order]

    def encode_text(self, texts):
        return np.array([[text.endswith("red"), 0.1, text.endswith("blue")] for text in texts], np.float32)


def test_any_object_that_encodes_is_a_model_and_is_never_taken_for_another(swatches, labelled, tmp_path):
    folder, question = swatches[0][0].parent, Item("", **QUESTION)
    right, wrong = (Pipeline("tapc", model=Colors(order), t5=SMALL_T5) for order in ([0, 1, 2], [2, 1, 0]))
    for pipeline, is_right in ((right, True), (wrong, False)):
        found = {row.image: row.answer for (row,) in pipeline.scan(folder, [question])}
        assert {found[str(path)] == color for path, color in swatches} == {is_right}
    with pytest.raises(ClipVQAError, match="tune a head"):
        tune(labelled, tmp_path / "a", pipeline=right, method="binor")
    for odd in (3, ("a", "b"), object(), ()):
        with pytest.raises(ClipVQAError, match="has no method preprocess"):
            Pipeline(model=odd)


def test_options_may_be_torchs_own_and_odd_ones_are_refused(models, swatches):
    hardware = Pipeline(device=torch.device("cpu"), precision=torch.float32).recipe.embedder.hardware
    assert (hardware.wanted_device, hardware.wanted_precision) == ("cpu", "fp32")
    odd = dict.fromkeys(["recipe", "vocab", "adapter", "boxes", "cache_dir", "templates", "prompts", "profile"], 3)
    odd |= {"detector": False, "t5": torch.nn.Identity(), "min_confidence": None, "keep": 2.5, "tags": 3}
    for name, value in odd.items():
        with pytest.raises(ClipVQAError):
            Pipeline(**{"detector": "any/name", name: value})
    pipeline, narrow = base(models["clip"]), Pipeline("tapc", model=Colors([0, 1]), t5=SMALL_T5)
    for call in (
        lambda: pipeline.answer(swatches[0][0], **QUESTION, top_k=None),
        lambda: pipeline.embed_texts([1]),
        lambda: pipeline.heatmap(swatches[0][0], "yes"),
        lambda: find(swatches[0][0].parent, "red", pipeline="x"),
        lambda: Adaptive("tds", "x"),
        lambda: Adaptive("tds", pipeline, quantil=0.5),
        lambda: tune([], None, pipeline=pipeline),
        lambda: narrow.answer(swatches[0][0], **QUESTION),
    ):
        with pytest.raises(ClipVQAError):
            call()


def test_a_model_from_a_folder_keeps_that_folders_profile(models, monkeypatch):
    known = {"model": "ours", "weights": base(models["clip"]).recipe.embedder.weights_digest}
    monkeypatch.setattr("clipvqa.encoders.embedder.known_models", lambda: [known])
    assert Pipeline("tapc", model=AutoModel.from_pretrained(models["clip"])).recipe.embedder.known == known


def test_arrays_and_tensors_are_images(models, swatches):
    pipeline, pixels = base(models["clip"]), np.array(Image.open(swatches[0][0]).crop((0, 0, 64, 48)))
    tensor, expected = torch.tensor(pixels).permute(2, 0, 1), pipeline.answer(Image.fromarray(pixels), **QUESTION)
    for image in (
        pixels,
        pixels / 255,
        pixels.astype(float),
        pixels.astype(np.uint16),
        tensor,
        (tensor / 255).requires_grad_()[None],
    ):
        assert pipeline.answer(image, **QUESTION) == expected
    assert [len(pipeline.embed_images(own)) for own in (pixels, pixels[..., 0], torch.stack([tensor] * 3))] == [1, 1, 3]
    for odd in (
        pixels / 127 - 1,
        pixels * np.nan,
        pixels.ravel(),
        np.zeros((5, 5, 5)),
        pixels[:0],
        np.array([["a"]]),
        3,
    ):
        with pytest.raises(ClipVQAError):
            pipeline.answer(odd, **QUESTION)


def test_items_and_labels_may_be_tuples_or_dicts(models, swatches, tmp_path):
    pipeline, (photo, _), asked = base(models["clip"]), swatches[0], "Which? | red, blue"
    given = [
        Item(photo, asked),
        (photo, asked),
        [photo, "Which?", ["red", "blue"]],
        {"image": photo, "question": asked, "x": 1},
    ]
    assert len(set(pipeline.answer_many(given))) == 1
    for odd in ([photo], [None], [{"question": asked}], (photo, asked), "items.csv", {"image": photo}, 3):
        with pytest.raises(ClipVQAError, match="item"):
            list(pipeline.answer_many(odd))
    labels = [(path, asked, color) for path, color in swatches[:4]] + [((swatches[4][0], asked), "red")]
    labels.append({"image": swatches[5][0], "question": asked, "answer": "blue"})
    assert len(tune(labels, tmp_path / "a", pipeline=pipeline, force=True).support) == 6
    for odd, options in (([3], {}), (3, {}), (labels, {"epoch": 2})):
        with pytest.raises(ClipVQAError):
            tune(odd, tmp_path / "b", pipeline=pipeline, **options)


def test_a_notebook_shows_the_photo_and_takes_no_text_for_markup(models, swatches):
    pipeline = base(models["clip"])
    html = pipeline.answer(Image.open(swatches[0][0]), "Which <i>one</i>? | <b>, blue")._repr_html_()
    assert ("data:image/jpeg" in html, "<i>" in html, html.count("<b>")) == (True, False, 1)
    shown, failed = (
        own._repr_html_() for own in pipeline.answer_many([(p, "A or B?") for p in (swatches[0][0], "gone")])
    )
    assert ("<img" in shown, "<img" in failed, "no image file" in failed) == (True, False, True)


def test_a_data_frame_gives_its_rows(models, swatches, tmp_path):
    frame = pandas.DataFrame([{"image": path, **QUESTION, "answer": color} for path, color in swatches[:8]])
    pipeline = base(models["clip"])
    learned = pipeline.with_adapter(tune(frame, tmp_path / "a", pipeline=pipeline, force=True).adapter)
    assert [found.answer for found in learned.answer_many(frame)] == frame["answer"].tolist()


def test_tune_chooses_its_method_and_says_which(cli, models, labelled, tmp_path):
    pipeline = base(models["clip"])
    for n, (options, method) in enumerate([({"seed": 1}, "head"), ({"shots": 4}, "binor"), ({"epochs": 1}, "binor")]):
        assert tune(labelled, tmp_path / str(n), pipeline=pipeline, **options).method == method
    for one in (labelled[:1], labelled[:1] * 2, [labelled[0], (labelled[1][0], "no choice")]):
        with pytest.raises(ClipVQAError, match="One label is too few"):
            tune(one, tmp_path / "one", pipeline=pipeline, force=True)
    assert not (tmp_path / "one").exists()
