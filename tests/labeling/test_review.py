"""Reviewing results, the heat map, and the call that stands in for transformers' pipeline."""

import numpy as np
import pytest
from conftest import QUESTION, SMALL_T5, VOCABULARY, base, read_rows, write_rows
from PIL import Image
from tiny_models import ARCHITECTURES

from clipvqa import ClipVQAError, VisualQuestionAnswering
from clipvqa.data.items import read_labels
from clipvqa.data.output import writing_rows
from clipvqa.encoders.heatmap import support
from clipvqa.labeling.review import Review
from clipvqa.training.teaching import teach


@pytest.fixture
def results(swatches, tmp_path):
    rows = [
        {"image": str(path), "question": question, "answer": answer, "confidence": 0.9 - n / 10}
        for n, (path, _) in enumerate(swatches[:3])
        for question, answer in (("Is it red?", "yes"), ("What is it?", "dot"))
    ]
    return write_rows(tmp_path / "out.jsonl", [*rows, {"image": "gone", "question": "What?", "error": "Gone."}])


def test_filters_put_the_doubtful_first(results):
    review = Review(results)
    assert [review.entries[n].confidence for n in review.select(answer="dot", at_most=0.85)] == [0.7, 0.8]
    assert (len(review.select("Is it red?")), review.failed) == (3, 1)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet", "jsonl"])
def test_explained_candidates_without_a_prior_are_offered(tmp_path, suffix):
    (tmp_path / "a.png").touch()
    candidates = [{"answer": answer, "confidence": 0.4, "prior": None} for answer in ("dog 🐕", "cat")]
    row = {"image": "a.png", "question": "What?", "answer": "cannot tell", "confidence": 0.4, "candidates": candidates}
    with writing_rows(tmp_path / f"out.{suffix}", list(row)) as write:
        write(row)
    assert Review(tmp_path / f"out.{suffix}").entries[0].candidates == ("dog 🐕", "cat")


def test_a_correction_is_on_disk_at_once_and_keeps_edits_made_elsewhere(results):
    review = Review(results)
    review.correct(0, "Y")
    with review.labels_path.open("a") as file:
        file.write("other.png,Who?,Rex\n")
    for answer in ("ball", "=1+1"):
        review.correct(1, answer)
    assert [label.answers for label in read_labels(review.labels_path)] == [("yes",), ("Rex",), ("=1+1",)]
    assert ("'=1+1" in review.labels_path.read_text(), Review(results).label_of(1)) == (True, "=1+1")
    with pytest.raises(ClipVQAError, match="none of yes, no"):
        review.correct(0, "maybe")


def test_a_labels_file_that_was_emptied_or_has_many_answers_takes_corrections(results):
    labels = Review(results).labels_path
    labels.write_text("image,question,answer\n")
    with pytest.raises(ClipVQAError, match="nothing to learn"):
        teach(review := Review(results), {})
    labels.write_text(f"image,question,answers\n{review.entries[0].item.image},Is it red?,no|yes|yes\n")
    review = Review(results)
    assert (review.label_of(0), review.label_count) == ("yes", 1)
    review.correct(0, "no")
    assert [label.answers for label in read_labels(labels)] == [("no",)]


def test_a_wide_result_and_missing_photos_name_their_cause(swatches, tmp_path):
    with pytest.raises(ClipVQAError, match="--wide"):
        Review(write_rows(tmp_path / "wide.jsonl", [{"image": "0.png", "Is it red?": "yes"}]))
    rows = [{"image": name, "question": "What?", "answer": "dot", "confidence": 0.5} for name in ("gone.png", "0.png")]
    with pytest.raises(ClipVQAError, match="--images"):
        Review(results := write_rows(tmp_path / "out.jsonl", rows))
    review = Review(results, swatches[0][0].parent)
    with pytest.raises(ClipVQAError, match="no image file"):
        review.correct(0, "ball")
    assert not review.labels_path.exists()


def test_teaching_changes_no_question_without_labels(cli, models, swatches, tmp_path):
    options = {"model": models["clip"], "t5": SMALL_T5}
    asked = ["-q", "Which? | red, blue", "-q", "Dot present? | yes, no", "-q", "Is it round? | a lot, a bit"]
    flags = [f"--{name}={value}" for name, value in options.items()]
    assert cli("scan", swatches[0][0].parent, *asked, "-o", tmp_path / "out.jsonl", *flags).status == 0
    review = Review(tmp_path / "out.jsonl")
    review.correct(review.select("Which?")[0], "red")
    before, after = (
        [row for row in read_rows(r.path) if row["question"] != "Which?"] for r in (review, teach(review, options)[1])
    )
    assert (len(after), after) == (72, before)


def test_teaching_keeps_the_rows_of_a_batch_with_their_ids_and_templates(cli, models, swatches, tmp_path):
    rows = [{"id": n, "image": str(path), **QUESTION} for n, (path, _) in enumerate(swatches[:4])]
    cli("batch", write_rows(tmp_path / "items.jsonl", rows), "-o", tmp_path / "out.jsonl", "--model", models["clip"])
    review = Review(tmp_path / "out.jsonl")
    review.correct(0, wanted := review.entries[0].candidates[1])
    _, taught = teach(review, {"model": models["clip"], "t5": SMALL_T5})
    found = read_rows(taught.path)
    assert [(row["id"], row["template"]) for row in found] == [(n, QUESTION["template"]) for n in range(4)]
    assert (found[review.entries[0].item.id]["answer"], taught.labels_path) == (wanted, review.labels_path)


def test_the_heat_lies_on_the_thing_that_is_named(pipeline, photos):
    scene = Image.open(photos / "rocket.jpg")
    scene.paste(Image.open(photos / "cat.jpg").resize((230, 150)), (0, 0))
    embedder = pipeline.recipe.embedder
    heat = support(embedder.encoder, embedder.encoder.preprocess(scene), embedder.embed_texts(["a cat"])[0])
    assert heat[:5, :5].mean() > 4 * heat[6:, 6:].mean()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_model_that_crops_lights_only_what_it_saw(models, monkeypatch, architecture):
    pipeline, photo = base(models[architecture]), Image.new("RGB", (300, 100), "gray")
    answer = pipeline.answer(photo, **QUESTION)
    assert pipeline.heatmap(photo, answer).size == photo.size
    monkeypatch.setattr("clipvqa.encoders.heatmap.support", lambda *_: np.ones((2, 2), np.float32))
    lit = pipeline.heatmap(photo, answer)
    assert (lit.getpixel((10, 50)) == lit.getpixel((150, 50))) == (architecture == "siglip")


def test_answer_saves_the_heat_map(cli, models, photos, tmp_path):
    ask = ["answer", photos / "bus.png", "What?", "--choices", "a,b", "--template", "[mask]", "--model", models["clip"]]
    assert cli(*ask, "--heatmap", tmp_path / "heat.JPG").status == 0
    assert Image.open(tmp_path / "heat.JPG").format == "JPEG"
    assert ".png" in cli(*ask, "--heatmap", tmp_path / "heat").err
    assert "would replace" in cli(*ask, "--heatmap", photos / "bus.png").err


def test_the_call_of_the_removed_transformers_pipeline(photos):
    vqa, bus, question = (
        VisualQuestionAnswering(t5=SMALL_T5, vocab=VOCABULARY, keep=8, device=-1, batch_size=2),
        photos / "bus.png",
        "What color is the bus?",
    )
    found = vqa(image=Image.open(bus), question=question, top_k=2)
    assert [(list(entry), entry["answer"] == "red") for entry in found] == [
        (["score", "answer"], n == 0) for n in (0, 1)
    ]
    assert (
        vqa([{"image": bus, "question": question}])
        == vqa(bus, [question], top_k=None, batch_size=2)
        == vqa(iter([{"image": bus, "question": question}]))
        == [vqa({"image": bus, "question": question})]
    )
    with pytest.raises(ClipVQAError, match="Download it"):
        vqa("https://photos.example/bus.png", question)


def test_teaching_keeps_a_negation_a_faulty_question_and_labels_that_differ_in_choices(cli, models, swatches, tmp_path):
    asked = [
        {"question": "Is it day?", "template": "it is day", "negated": "it is night"},
        QUESTION,
        QUESTION | {"choices": "pink,teal"},
        QUESTION | {"choices": "only"},
    ]
    rows = [{"image": str(path), **question} for path, _ in swatches[:2] for question in asked]
    options = {"model": models["clip"], "t5": SMALL_T5}
    items, flags = write_rows(tmp_path / "items.jsonl", rows), [f"--{name}={value}" for name, value in options.items()]
    assert cli("batch", items, "-o", tmp_path / "out.csv", *flags).status == 3
    review = Review(tmp_path / "out.csv")
    for place in review.select(QUESTION["question"]):
        review.correct(place, review.entries[place].answer)
    assert review.label_count == 4
    _, taught = teach(review, options)
    before, after = ([r.entries[n].confidence for n in r.select("Is it day?")] for r in (review, taught))
    assert (after, taught.failed) == (before, 2)
