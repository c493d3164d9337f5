"""Training the towers, on small random models of each architecture."""

import json
import shutil
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import QUESTION, SMALL_T5, base, confidences, tensors
from PIL import Image
from tiny_models import ARCHITECTURES

from clipvqa import ClipVQAError, Item, Pipeline, tune
from clipvqa.learning.training.resume import Progress
from clipvqa.learning.training.settings import LAST_BLOCKS, Settings
from clipvqa.learning.training.trainer import Trainer


def run(model, labelled, path, **options):
    return tune(labelled, path, pipeline=base(model), force=True, **{"epochs": 2} | options)


@pytest.fixture
def trainers(monkeypatch):
    """Each Trainer that a run makes."""
    made, start = [], Trainer.__init__
    monkeypatch.setattr(Trainer, "__init__", lambda trainer, *given: (start(trainer, *given), made.append(trainer))[0])
    return made


def changed(model, trainer):
    """The names of the parameters and buffers that differ from the checkpoint's."""
    before = base(model).recipe.embedder.load().model.state_dict()
    return {name for name, now in trainer.encoder.model.state_dict().items() if not torch.equal(now, before[name])}


@pytest.mark.parametrize("method", ["binor", "bitfit", "full"])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_exactly_the_intended_parameters_change(models, labelled, tmp_path, trainers, architecture, method):
    run(models[architecture], labelled, tmp_path / "a", method=method, learning_rate=1e-2, all_blocks=True)
    model = trainers[0].encoder.model
    every = {name for name, _ in model.named_parameters() if not name.startswith("logit_")}
    biases = {name for name in every if name.endswith("bias")}
    norms = (torch.nn.LayerNorm, torch.nn.BatchNorm2d)
    gains = {f"{name}.weight" for name, module in model.named_modules() if isinstance(module, norms)}
    intended = {"binor": biases | gains, "bitfit": biases, "full": every}[method]
    assert set(tensors(tmp_path / "a")) == intended
    moved = changed(models[architecture], trainers[0])
    assert moved <= intended  # so BatchNorm's running statistics stay too
    assert all("k_proj.bias" in name for name in intended - moved)  # a softmax ignores a key's bias


def test_training_holds_one_copy_of_the_model(models, labelled, tmp_path, trainers):
    pipeline = base(models["siglip"], cache_dir=tmp_path / "cache")
    first = weakref.ref(pipeline.recipe.embedder.encoder.model)
    tune(labelled, tmp_path / "a", pipeline=pipeline, force=True, epochs=1)
    assert trainers
    assert first() is None
    assert "encoder" not in vars(pipeline.recipe.embedder)
    assert confidences(pipeline, [(replace(labelled[0][0], choices="red,green"), "")])[0] > 0  # it loads again


def test_trainable_weights_are_fp32_in_a_bf16_model_and_fp16_is_refused(models, labelled, tmp_path, trainers):
    def tune_in(precision):
        pipeline = Pipeline(model=models["clip"], t5=SMALL_T5, precision=precision)
        tune(labelled[:4], tmp_path / "a", pipeline=pipeline, force=True, epochs=1, towers="image")

    tune_in("bf16")
    assert trainers[0].encoder.model.dtype == torch.bfloat16
    assert {master.dtype for master in trainers[0].masters.values()} == {torch.float32}
    with pytest.raises(ClipVQAError, match="Gradients vanish in fp16"):
        tune_in("fp16")


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_one_tower_and_its_last_block(models, labelled, tmp_path, trainers, architecture):
    run(models[architecture], labelled, tmp_path / "a", towers="image", last_blocks=1)
    moved = changed(models[architecture], trainers[0])
    first, last = ("layer3.", "layer4.") if architecture == "resnet" else ("s.0.", "s.1.")
    assert all(name.startswith("vis") and first not in name and "pre" not in name for name in moved)
    assert any(last in name for name in moved)
    assert [file.name[:6] for file in (tmp_path / "a").glob("*.safetensors")] == ["image-"]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_frozen_blocks_are_computed_once_and_change_nothing(models, labelled, tmp_path, monkeypatch, architecture):
    from clipvqa.learning.training.frozen_blocks import FrozenBlocks

    computed, compute = [], FrozenBlocks._compute
    monkeypatch.setattr(FrozenBlocks, "_compute", lambda self, given: computed.extend(given) or compute(self, given))
    result = run(models[architecture], labelled, tmp_path / "once", last_blocks=1, epochs=3)
    assert len(computed) == len(result.support) + len(result.query) + 2  # the photos, and two prompts
    monkeypatch.setattr(FrozenBlocks, "__call__", lambda self, inputs: self._encode(inputs))
    run(models[architecture], labelled, tmp_path / "always", last_blocks=1, epochs=3)
    once, always = (confidences(base(models[architecture], adapter=tmp_path / n), labelled) for n in ("once", "always"))
    assert once == pytest.approx(always, abs=2e-3)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_reloaded_adapter_gives_the_trained_scores(models, labelled, tmp_path, trainers, architecture):
    result = run(models[architecture], labelled, tmp_path / "a", learning_rate=1e-2)
    item = labelled[0][0]
    loaded = base(models[architecture], adapter=tmp_path / "a", cache_dir=tmp_path)
    answer = loaded.answer(item.image, **QUESTION)
    encoder = trainers[0].encoder
    with torch.no_grad():
        image = encoder.encode_views(encoder.preprocess(Image.open(item.image))[None])[0][0, 0]
        expected = torch.cosine_similarity(encoder.encode_text([c.prompt for c in answer.candidates]), image[None])
    assert [c.image_score for c in answer.candidates] == pytest.approx(expected.tolist(), abs=1e-3)
    held_out = [labelled[row - 1] for row in result.query]
    right = [
        a.answer == color for a, (_, color) in zip(loaded.answer_many(i for i, _ in held_out), held_out, strict=True)
    ]
    assert 100 * np.mean(right) == result.verdict.after.accuracy


def test_no_adapted_vector_is_served_for_the_base_or_for_a_retrained_adapter(models, labelled, tmp_path):
    model, shared_cache = models["vit"], tmp_path / "shared"
    seen = []
    for seed in (0, 1):
        tune(
            labelled,
            tmp_path / "a",
            pipeline=base(model, cache_dir=shared_cache),
            force=True,
            seed=seed,
            epochs=1,
            all_blocks=True,
        )
        seen.append(confidences(base(model, adapter=tmp_path / "a", cache_dir=shared_cache), labelled))
        alone = confidences(base(model, adapter=tmp_path / "a", cache_dir=tmp_path / f"own{seed}"), labelled)
        assert seen[-1] == pytest.approx(alone, abs=1e-3)
    plain = confidences(base(model, cache_dir=shared_cache), labelled)
    assert plain == pytest.approx(confidences(base(model, cache_dir=tmp_path / "fresh"), labelled), abs=1e-3)
    assert plain != pytest.approx(seen[1], abs=1e-2)
    assert seen[0] != pytest.approx(seen[1], abs=1e-2)


def test_an_interrupted_run_goes_on_to_the_same_weights(models, labelled, tmp_path, monkeypatch):
    monkeypatch.setattr("clipvqa.learning.training.resume._WORK_PER_SAVE", 0)
    whole = run(models["vit"], labelled, tmp_path / "whole", epochs=3)
    steps, step = [], Trainer.step

    def failing(trainer, *given):
        steps.append(1)
        if len(steps) == 4:
            raise KeyboardInterrupt
        step(trainer, *given)

    monkeypatch.setattr(Trainer, "step", failing)
    with pytest.raises(KeyboardInterrupt):
        run(models["vit"], labelled, tmp_path / "cut", epochs=3)
    assert not (tmp_path / "cut").exists()
    assert run(models["vit"], labelled, tmp_path / "cut", epochs=3).curve == whole.curve
    assert len(steps) == 6 + 1
    np.testing.assert_equal(tensors(tmp_path / "cut"), tensors(tmp_path / "whole"))
    assert not list(tmp_path.glob(".*.resume"))


def test_an_adapter_is_refused_on_another_base_or_damaged(models, labelled, tmp_path):
    path = tmp_path / "a"
    run(models["vit"], labelled, path, epochs=1)
    with pytest.raises(ClipVQAError, match=f"{models['vit']}.*{models['clip']}"):
        base(models["clip"], adapter=path)
    with pytest.raises(ClipVQAError, match="--recipe fused"):
        Pipeline("tapc", model=models["vit"], adapter=path)
    next(path.glob("text-*")).write_bytes(b"half a copy")
    with pytest.raises(ClipVQAError, match="damaged"):
        base(models["vit"], adapter=path)
    (path / "adapter.json").write_text(json.dumps({"version": 5}))
    with pytest.raises(ClipVQAError, match="version 5"):
        base(models["vit"], adapter=path)


def test_binor_teaches_the_real_model(swatches, tmp_path):
    labels = [(Item(path, "Is this a tomato?"), "yes" if color == "red" else "no") for path, color in swatches[:16]]
    options = {"towers": "text", "last_blocks": 2, "epochs": 12, "learning_rate": 1e-2}
    verdict = tune(labels, tmp_path / "a", pipeline=Pipeline(t5=SMALL_T5), **options).verdict
    assert verdict.before.accuracy < verdict.after.accuracy == 100


def test_the_verdict_counts_no_gain_outside_the_scope(models, labelled, tmp_path):
    worded = [(replace(item, question=f"What color is ring {n}?"), color) for n, (item, color) in enumerate(labelled)]
    result = run(models["vit"], worded[:14], tmp_path / "a", learning_rate=1e-2, epochs=6)
    assert (result.verdict.gain.low, result.verdict.gain.high) == (0, 0)


def test_a_label_that_is_too_long_for_a_prompt_fails_only_its_row(models, labelled, tmp_path):
    free = [(replace(item, choices=None), color) for item, color in labelled[:4]]
    for row in (0, 1):  # in the query set or not
        labels = [(item, "x1 " * 60 if n == row else color) for n, (item, color) in enumerate(free)]
        pipeline = base(models["vit"], vocab=["red", "blue"])
        assert list(tune(labels, tmp_path / "a", pipeline=pipeline, force=True, epochs=1).failed) == [row + 1]


def test_an_adapter_that_is_replaced_while_open_says_so(models, labelled, tmp_path):
    run(models["vit"], labelled, tmp_path / "a", epochs=1)
    opened = base(models["vit"], adapter=tmp_path / "a", cache_dir=tmp_path / "cache")
    run(models["vit"], labelled, tmp_path / "a", epochs=2)
    with pytest.raises(ClipVQAError, match="replaced or removed while in use"):
        confidences(opened, labelled)


def test_a_run_with_other_wordings_does_not_resume(models, labelled, tmp_path, monkeypatch):
    names, start = [], Progress.__init__
    monkeypatch.setattr(Progress, "__init__", lambda *given: (names.append(given[2]), start(*given))[1])
    (tmp_path / "wordings.toml").write_text('answer = "a sketch of {answer}"')
    for prompts in (None, None, tmp_path):
        tune(labelled, tmp_path / "a", pipeline=base(models["vit"], prompts=prompts), force=True, epochs=1)
    assert names[0] == names[1] != names[2]


@pytest.mark.parametrize(
    ("options", "blocks"),
    [
        ({}, LAST_BLOCKS),
        ({"last_blocks": 5}, 5),
        ({"all_blocks": True}, None),
        ({"shots": 4}, None),
        ({"learning_rate": 5e-4}, None),
        ({"method": "full"}, None),
    ],
)
def test_only_binors_default_is_the_quick_one(options, blocks):
    assert Settings(**{"method": "binor"} | options).blocks == blocks


def test_a_photo_that_is_deleted_during_training_fails_only_its_row(models, labelled, tmp_path, monkeypatch):
    own = [(replace(item, image=shutil.copy(item.image, tmp_path)), color) for item, color in labelled]
    step, row = Trainer.step, run(models["vit"], own, tmp_path / "whole").support[0]
    photo = tmp_path / f"{row - 1}.png"
    monkeypatch.setattr(Trainer, "step", lambda *given: (step(*given), photo.unlink(missing_ok=True)))
    result = run(models["vit"], own, tmp_path / "a", epochs=3)
    assert (list(result.failed), bool(result.adapter)) == ([row], True)


def test_an_adapter_that_cannot_be_written_is_refused_before_training(models, labelled, tmp_path, trainers):
    (tmp_path / "file").touch()
    with pytest.raises(ClipVQAError, match="Can't write"):
        run(models["vit"], labelled, tmp_path / "file" / "a")
    assert not trainers


def test_an_edited_adapter_is_refused_and_a_damaged_one_can_be_replaced(models, labelled, tmp_path):
    run(models["vit"], labelled, path := tmp_path / "a", epochs=1)
    text = (path / "adapter.json").read_text()
    for damaged in (text.replace('"style": null', '"style": "x"'), text[:100]):
        (path / "adapter.json").write_text(damaged)
        with pytest.raises(ClipVQAError, match="damaged"):
            base(models["vit"], adapter=path)
    run(models["vit"], labelled, path, epochs=1)
    assert (path / "adapter.json").read_text() == text


def test_every_kind_of_question_gets_demonstrations_and_the_adapter_says_so(models, swatches, tmp_path):
    asked = [("What color is ring {}?", "red"), ("How many rings has tree {}?", "2"), ("Is ring {} warm?", "yes")]
    labels = [(Item(swatches[3 * n + k][0], q.format(n)), a) for n in range(4) for k, (q, a) in enumerate(asked)]
    options = {"vocab": ["red", "blue", "1", "2"], "keep": 2}
    how = {"force": True, "epochs": 1, "demonstrations": "yes", "scope": "all", "towers": "image"}
    result = tune(labels, tmp_path / "a", pipeline=base(models["vit"], **options), **how)
    assert result.demonstrations == {"open": 3, "count": 3, "yes/no": 3}
    assert json.loads((tmp_path / "a" / "adapter.json").read_text())["demonstrations"] == result.demonstrations
    for question, _ in asked:
        plain, shown = (
            base(models["vit"], adapter=path, **options).compile([Item("", question.format("nine"))])[0].candidates
            for path in (None, tmp_path / "a")
        )
        assert shown.log_priors != plain.log_priors


def test_held_out_photos_are_scored_with_several_threads(models, swatches, tmp_path, monkeypatch):
    workers, start = [], ThreadPoolExecutor.__init__
    labels = [(Item(path, **QUESTION), color) for path, color in swatches]
    base(models["siglip"]).embed_images([path for path, _ in swatches])
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(
        ThreadPoolExecutor, "__init__", lambda *given, **how: workers.append(how) or start(*given, **how)
    )
    assert len(run(models["siglip"], labels, tmp_path / "a", last_blocks=1, epochs=1).query) == 9
    assert not any("initializer" in how for how in workers)  # passes at once would swap each other's blocks
