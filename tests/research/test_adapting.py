"""Test-time adaptation, mostly on small random models."""

import json
import shutil
from types import SimpleNamespace

import pytest
import torch
from conftest import QUESTION, base, confidences, read_rows, tensors, write_rows
from tiny_models import ARCHITECTURES

from clipvqa import Adaptive, ClipVQAError, Item, tune
from clipvqa.learning.training.trainable import TrainableEncoder, TrainingExample
from clipvqa.photos.images import open_picture
from clipvqa.research.tta.collapse import CollapseWatch
from clipvqa.research.tta.objective import Loss, entropy
from clipvqa.research.tta.stream import wrong_pictures
from clipvqa.research.tta.tent import Tent


def moved(adaptive):
    """The names of the parameters that differ from the checkpoint's."""
    before = adaptive._start.recipe.embedder.load().model.state_dict()
    now = adaptive._method._stream._trainable.encoder.model.state_dict()
    return {name for name in now if not torch.equal(now[name], before[name])}


@pytest.fixture
def few(labelled):
    return labelled[:8]  # too few for a collapse


@pytest.mark.parametrize("method", ["tds", "read", "tent", "eta", "cotta"])
def test_a_saved_adapter_answers_as_the_stream_did_and_the_base_stays(models, few, tmp_path, method):
    plain = base(models["clip"], cache_dir=tmp_path)
    before, usage = confidences(plain, few), plain.recipe.embedder.cache.usage()
    adaptive = Adaptive(method, plain, towers="both", **({"alpha": 1.0} if method == "eta" else {}))
    after = confidences(adaptive, few)
    assert after != pytest.approx(before, abs=1e-4)
    assert (confidences(plain, few), plain.recipe.embedder.cache.usage()) == (before, usage)
    adaptive.save(tmp_path / "a")
    assert confidences(base(models["clip"], adapter=tmp_path / "a"), few) == pytest.approx(after, abs=5e-3)


@pytest.mark.parametrize(
    ("architecture", "attention"),
    {"vit": "resblocks.1.attn.in_", "resnet": "attnpool", "clip": "layers.1.self_attn", "siglip": "head.att"}.items(),
)
def test_read_moves_the_pooling_attention_and_the_balance_alone(models, few, architecture, attention):
    adaptive = Adaptive("read", base(models[architecture]))
    confidences(adaptive, few)
    assert moved(adaptive)
    assert all(
        n.startswith("vis") and attention in n and "out_" not in n and "c_proj" not in n for n in moved(adaptive)
    )
    assert adaptive.report.image_weight != 1


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_tds_moves_norms_and_biases_alone(models, few, architecture):
    adaptive = Adaptive("tds", base(models[architecture]), quantile=1.0)
    confidences(adaptive, few)
    assert moved(adaptive)
    assert all(n.endswith("bias") or any(part in n for part in ("norm", "ln_", "bn", "downs")) for n in moved(adaptive))


def test_a_gradient_that_is_carried_in_passes_equals_the_direct_one(models, few, monkeypatch):
    pipeline, found = base(models["clip"]), {}
    monkeypatch.setattr(
        TrainableEncoder, "update", lambda self, *_: found.update({n: m.grad for n, m in self.masters.items()})
    )
    confidences(Adaptive("tent", pipeline, towers="both"), few)
    trainable, total = TrainableEncoder(pipeline.recipe, "binor", ("image", "text"), 2), 0
    for item, _ in few:
        ((picture, _, s),) = pipeline.score([item])
        example = TrainingExample(picture, s.question, [0, 1])
        total += entropy(example.log_probs(trainable.images([picture])[0], trainable.texts(example.prompts)))
    trainable.backward(total / len(few))
    torch.testing.assert_close(found, {n: m.grad for n, m in trainable.masters.items()}, atol=1e-3, rtol=1e-2)


def test_a_wrong_image_is_another_photo_or_else_noise(swatches):
    a, b = (open_picture(path) for path, _ in swatches[:2])
    assert wrong_pictures([a, a, b]) == [b, b, a]
    assert wrong_pictures([a, a])[0].digest not in (a.digest, b.digest)


def test_the_order_of_answering_and_learning(models, few):
    pipeline = base(models["clip"])
    plain = confidences(pipeline, few)
    first = confidences(Adaptive("tent", pipeline, predict_first=True, batch_size=4, learning_rate=0.1), few)
    assert first[:4] == pytest.approx(plain[:4], abs=5e-3)
    assert first[4:] != pytest.approx(plain[4:], abs=5e-3)
    episodic = Adaptive("tds", pipeline, episodic=True)
    once, again = (episodic.answer(few[0][0].image, **QUESTION) for _ in range(2))
    assert once == again != pipeline.answer(few[0][0].image, **QUESTION)
    assert not moved(episodic)


@pytest.mark.parametrize("fault", ["collapse", "not finite", "overflow"])
def test_a_fault_rolls_back_with_a_notice(models, few, monkeypatch, caplog, fault):
    pipeline = base(models["clip"])
    adaptive = Adaptive("tent", pipeline, learning_rate=1e38 if fault == "overflow" else None)
    if fault == "collapse":
        monkeypatch.setattr(CollapseWatch, "sees_collapse", lambda *_: True)
    if fault == "not finite":
        monkeypatch.setattr(Tent, "loss", lambda _, batch: Loss(batch.own[0].sum() * torch.inf))
    assert confidences(adaptive, few) == confidences(pipeline, few)
    assert (adaptive.report.rollbacks, moved(adaptive), "rolled back" in caplog.text) == (1, set(), True)


def test_the_real_model_is_rolled_back_when_it_collapses(pipeline, labelled):
    adaptive = Adaptive("tent", pipeline, last_blocks=1, learning_rate=1e5)
    assert confidences(adaptive, labelled) == confidences(pipeline, labelled)
    assert adaptive.report.rollbacks == 1


def test_an_exception_restores_the_weights(models, few, monkeypatch):
    adaptive = Adaptive("tent", base(models["clip"]))
    monkeypatch.setattr(CollapseWatch, "sees_collapse", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        confidences(adaptive, few)
    assert not moved(adaptive)


def test_a_stream_reuses_the_cached_prompts_of_its_adapter(models, labelled, few, tmp_path, monkeypatch):
    tune(labelled, tmp_path / "a", pipeline=base(models["clip"]), force=True, epochs=1, learning_rate=1e-2)
    tuned = base(models["clip"], adapter=tmp_path / "a")
    before, adaptive = confidences(tuned, few), Adaptive("tent", tuned, learning_rate=1e-12)
    monkeypatch.setattr(
        adaptive._method._stream._trainable.encoder, "encode_text", lambda _: pytest.fail("encoded again")
    )
    assert confidences(adaptive, few) == pytest.approx(before, abs=5e-3)


def test_a_stream_goes_on_from_an_adapter(models, labelled, few, tmp_path):
    tune(labelled, tmp_path / "a", pipeline=base(models["clip"]), force=True, epochs=1, learning_rate=1e-2)
    adaptive = Adaptive("tent", base(models["clip"], adapter=tmp_path / "a"), last_blocks=1)
    after = confidences(adaptive, few)
    adaptive.save(tmp_path / "b")
    assert set(tensors(tmp_path / "b")) == set(tensors(tmp_path / "a"))
    assert confidences(base(models["clip"], adapter=tmp_path / "b"), few) == pytest.approx(after, abs=5e-3)
    tune(labelled, tmp_path / "h", pipeline=base(models["clip"]), force=True, method="head")
    with pytest.raises(ClipVQAError, match="A head"):
        Adaptive("tent", base(models["clip"], adapter=tmp_path / "h"))


def test_the_commands_adapt_and_keep_a_bad_row_in_its_place(cli, models, few, tmp_path):
    rows = [
        {"image": str(item.image), **QUESTION, "answer": color} for item, color in [(Item("gone", ""), "red"), *few]
    ]
    items, options = write_rows(tmp_path / "items.jsonl", rows), ["--model", models["clip"], "--adapt", "TDS"]
    run = cli("batch", items, "-o", tmp_path / "out.jsonl", *options, "--save-adapter", tmp_path / "a")
    assert (run.status, "8 rows: 4 were confident" in run.err) == (3, True)
    assert [bool(row["error"]) for row in read_rows(tmp_path / "out.jsonl")] == [True] + [False] * 8
    assert tensors(tmp_path / "a")
    assert json.loads(cli("eval", items, *options, "--json").out)["adaptation"]["selected"] == 4
    saved = {file: file.read_bytes() for file in (tmp_path / "a").iterdir()}
    run = cli(
        "batch", write_rows(items, rows[:1]), "-o", tmp_path / "out.jsonl", *options, "--save-adapter", tmp_path / "a"
    )
    assert (run.status, "No adapter is written" in run.err) == (2, True)
    assert {file: file.read_bytes() for file in (tmp_path / "a").iterdir()} == saved
    assert (
        "lies inside"
        in cli("batch", items, "-o", tmp_path / "b/out.csv", *options, "--save-adapter", tmp_path / "b").err
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--adapt", "sar"], "tds, read, tent, eta"),
        (["--adapt", "folder", "--learning-rate", "1"], "no effect on --adapt folder"),
        (["--adapt", "lame", "--save-adapter", "a"], "keeps no weights"),
        (["--adapt", "tds", "--predict-first"], "before the only step"),
        (["--episodic"], "without --adapt"),
        (["--save-adapter", "a"], "without --adapt"),
        (["--adapt", "tent", "--alpha", "0.2"], "no effect on --adapt tent"),
        (["--adapt", "tds", "--alpha", "0.2", "--quantile", "0.5"], "Give one"),
        (["--adapt", "tds", "--episodic", "--save-adapter", "a"], "keeps no weights"),
        (["--adapt", "tds", "--save-adapter", "."], "is not an adapter"),
        (["--adapt", "tds", "--precision", "fp16"], "vanish"),
        (["--adapt", "tds", "--precision", "int8"], "can't train in int8"),
    ],
)
def test_options_that_would_do_nothing_are_refused(cli, photos, options, message):
    run = cli("answer", photos / "cat.jpg", "Is it a cat?", *options)
    assert (run.status, message in run.err) == (2, True), run.err


def test_questions_that_each_collapse_to_their_own_answer_are_noticed():
    def rows(question, answers):
        return [SimpleNamespace(question=SimpleNamespace(form="open", query=question), answer=a) for a in answers]

    before = rows("color", ["red", "blue"] * 6) + rows("pet", ["cat", "dog"] * 6)
    assert CollapseWatch().sees_collapse(before, rows("color", ["red"] * 12) + rows("pet", ["cat"] * 12))
    assert not CollapseWatch().sees_collapse(before, before)


def test_the_last_step_of_predicting_first_is_checked_before_saving(models, few, tmp_path):
    adaptive = Adaptive("tent", base(models["clip"]), predict_first=True, learning_rate=1e30)
    confidences(adaptive, few)
    with pytest.raises(ClipVQAError, match="rolled back"):
        adaptive.save(tmp_path / "a")
    assert (adaptive.report.rollbacks, moved(adaptive), (tmp_path / "a").exists()) == (1, set(), False)


def test_tpt_starts_anew_for_each_photo_and_needs_regions(models, few):
    pipeline = base(models["siglip"])
    adaptive = Adaptive("tpt", pipeline)
    after = confidences(adaptive, few[:3])
    assert after == pytest.approx(confidences(adaptive, few[2::-1])[::-1], abs=1e-5)
    assert after != pytest.approx(confidences(pipeline, few[:3]), abs=1e-3)
    with pytest.raises(ClipVQAError, match="has none"):
        confidences(Adaptive("tpt", base(models["clip"])), few)


def test_cotta_restores_a_hundredth_of_the_weights_and_its_teacher_lags(models, few):
    adaptive = Adaptive("cotta", base(models["clip"]), batch_size=2)
    confidences(adaptive, few)
    objective, weights = adaptive._method._stream._objective, {"new": torch.ones(20_000)}
    assert objective.teacher.keys() == adaptive._method._stream._trainable.masters.keys()
    objective.after_step(weights, {"new": torch.zeros(20_000)})
    assert weights["new"].mean() == pytest.approx(0.99, abs=0.003)
    assert objective.teacher["new"].mean() == pytest.approx(0.001)


def test_a_scan_adapts_as_the_same_rows_in_a_table_do(cli, models, few, tmp_path):
    (tmp_path / "photos").mkdir()
    rows = [{"image": shutil.copy(item.image, tmp_path / "photos"), **QUESTION} for item, _ in few]
    options = ["--model", models["clip"], "--precision", "fp32", "--adapt", "tent", "--batch-size", 4]
    cli("batch", write_rows(tmp_path / "items.jsonl", rows), "-o", tmp_path / "a.jsonl", *options)
    run = cli(
        "scan", tmp_path / "photos", "--questions", tmp_path / "items.jsonl", "-o", tmp_path / "b.jsonl", *options
    )
    table, scanned = ([row["confidence"] for row in read_rows(tmp_path / name)] for name in ("a.jsonl", "b.jsonl"))
    assert (scanned, "tent adapted on 8 rows" in run.err) == (pytest.approx(table, abs=5e-3), True)
