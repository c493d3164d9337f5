"""Tuning toward a target without labels."""

from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import QUESTION, base, tensors, write_rows
from PIL import Image
from tiny_models import ARCHITECTURES

from clipvqa import ClipVQAError, Item, tune
from clipvqa.encoders.pooling import pooling_of
from clipvqa.learning.training.trainer import Trainer
from clipvqa.research import alignment


@pytest.fixture
def target(photos):
    return [Item(photos / name, "What is it?") for name in ("cat.jpg", "coffee.jpg", "gone.jpg", "rocket.jpg")]


def run(model, labelled, path, **options):
    tune(labelled, path, pipeline=base(model), force=True, **{"epochs": 2} | options)
    return tensors(path)


def differ(first, second):
    return any(not np.array_equal(first[name], second[name]) for name in first)


def test_pooling_with_siglips_own_query_gives_its_image_vector(models, photos):
    encoder = base(models["siglip"]).recipe.embedder.load()
    pooling = pooling_of(encoder.model)
    with pooling.watching() as seen:
        whole = encoder.encode_views(encoder.preprocess(Image.open(photos / "cat.jpg"))[None])[0][:, 0]
    torch.testing.assert_close(pooling.read(*pooling.split(seen[0])), whole, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_udam_changes_what_is_learned_and_adds_nothing_to_the_adapter(models, labelled, target, tmp_path, architecture):
    alone, aligned = (
        run(models[architecture], labelled, tmp_path / name, target=target, alignment=name) for name in ("none", "udam")
    )
    assert set(alone) == set(aligned)
    assert differ(alone, aligned)


@pytest.mark.parametrize("name", ["udam", "dann"])
def test_the_model_ascends_the_domain_loss_and_all_else_descends_it(name, monkeypatch):
    def gradients():
        torch.manual_seed(0)
        loss_of, rows = alignment.ALIGNMENTS[name](8, 0.5), torch.randn(4, 5, 8, requires_grad=True)
        loss = loss_of(alignment.Features(rows[0], rows[1], rows[2][:, None].abs(), rows[3]), alignment.TARGET)
        return torch.autograd.grad(loss, [rows, *loss_of.parameters()])

    of_model, *of_discriminators = gradients()
    monkeypatch.setattr(alignment, "reversed_gradient", lambda features, _: features)
    true, *true_of_discriminators = gradients()
    torch.testing.assert_close(of_model, -0.5 * true)
    torch.testing.assert_close(of_discriminators, true_of_discriminators)
    assert all(gradient.any() for gradient in [true, *true_of_discriminators])


@pytest.mark.parametrize(
    ("name", "shifted"),
    [("udam", "question"), ("udam", "tokens"), ("udam", "queried"), ("dann", "image"), ("mmd", "image")],
)
def test_after_an_alignment_a_fresh_probe_hardly_tells_the_domains_apart(name, shifted):
    def drawn(domain, count):
        return torch.nn.functional.normalize(torch.randn(count, 8) + domain * shift, dim=-1)

    def probe():
        with torch.no_grad():
            rows, domains = torch.cat([drawn(0, 500), drawn(1, 500)]), torch.tensor([-1.0] * 500 + [1.0] * 500)
            rows = torch.nn.functional.pad(rows, (0, 1), value=1)
            weights = torch.linalg.lstsq(rows[::2], domains[::2, None]).solution[:, 0]
            return ((rows[1::2] @ weights).sign() == domains[1::2]).float().mean()

    torch.manual_seed(0)
    shift, loss_of = torch.tensor([0.9, -0.9] * 4, requires_grad=True), alignment.ALIGNMENTS[name](8, 1.0)
    optimizer, before = (
        torch.optim.Adam([{"params": [shift], "lr": 0.02}, {"params": loss_of.parameters()}], 0.003, (0.0, 0.99)),
        probe(),
    )
    for _ in range(200):
        for domain in (alignment.SOURCE, alignment.TARGET):
            own = {part: drawn(domain * (part == shifted), 16) for part in ("image", "question", "tokens", "queried")}
            loss_of(alignment.Features(**own | {"tokens": own["tokens"][:, None]}), domain).backward()
        optimizer.step()
        optimizer.zero_grad()
    assert probe() < 0.7 < 0.85 < before


def test_the_tokens_weigh_as_much_however_many_there_are():
    assert {alignment.sqfa(torch.ones(n), torch.ones(n) / n).item() for n in (32, 256)} == {1 / 32}


def test_both_domains_questions_get_the_task_and_their_own_style(models, labelled, target, tmp_path, monkeypatch):
    seen, texts = set(), Trainer.texts
    monkeypatch.setattr(Trainer, "texts", lambda trainer, prompts: seen.update(prompts) or texts(trainer, prompts))
    run(models["vit"], labelled, tmp_path / "a", target=target, target_style="a drawing", epochs=1)
    task = "visual question answering"
    assert {f"{task}, a photo: what color is it?", f"{task}, a drawing: what is it?"} < seen


def test_the_targets_labels_are_never_read(cli, models, labelled, target, tmp_path):
    source = write_rows(tmp_path / "s.jsonl", [{"image": str(i.image), **QUESTION, "answer": a} for i, a in labelled])
    for name, label in {"a": {}, "b": {"answer": "red"}}.items():
        rows = write_rows(
            tmp_path / "t.jsonl", [{"image": Path(i.image).name, "question": i.question, **label} for i in target]
        )
        options = ["--model", models["clip"], "--epochs", 1, "--force", "--alignment", "dann"]
        done = cli(
            "tune", source, "-o", tmp_path / name, "--target", rows, "--target-images", target[0].image.parent, *options
        )
        assert (done.status, "Left out 1 row of the target" in done.err) == (0, True)
    assert not differ(tensors(tmp_path / "a"), tensors(tmp_path / "b"))


def test_training_uses_the_sources_style_and_prediction_the_targets(models, labelled, target, tmp_path, monkeypatch):
    prompts, step = set(), Trainer.step
    monkeypatch.setattr(
        Trainer, "step", lambda t, batch, *rest: (prompts.update(batch[0].prompts), step(t, batch, *rest))
    )
    run(models["clip"], labelled, tmp_path / "a", target=target, target_style="A drawing", epochs=1)
    answer = base(models["clip"], adapter=tmp_path / "a").answer(target[0].image, **QUESTION)
    assert prompts == {"a photo: it is red", "a photo: it is blue"}
    assert {c.prompt for c in answer.candidates} == {"a drawing: it is red", "a drawing: it is blue"}


@pytest.mark.parametrize("name", ["udam", "mmd"])
def test_an_interrupted_run_goes_on_to_the_same_weights(models, labelled, target, tmp_path, monkeypatch, name):
    monkeypatch.setattr("clipvqa.learning.training.resume._WORK_PER_SAVE", 0)
    options, step = {"target": target, "alignment": name, "last_blocks": 1}, Trainer.step
    whole = run(models["vit"], labelled, tmp_path / "whole", **options)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Trainer, "step", lambda trainer, *given: 1 / (given[-1] - 2) and step(trainer, *given))
        run(models["vit"], labelled, tmp_path / "cut", **options)
    assert not differ(run(models["vit"], labelled, tmp_path / "cut", **options), whole)


def test_options_for_a_target_are_checked(labelled, target, tmp_path):
    for options, message in [
        ({"alignment": "dann"}, "without --target"),
        ({"target": target, "method": "head"}, "trains the image tower"),
        ({"target": target[2:3]}, "No row of the target"),
        ({"target": tmp_path}, "is a folder"),
        ({"target_images": tmp_path}, "without --target"),
        ({"target": []}, "has no rows"),
    ]:
        with pytest.raises(ClipVQAError, match=message):
            tune(labelled, tmp_path / "a", **options)
