"""Reviewing results, the heat map, and the call that stands in for transformers' pipeline."""

import json
import shutil

import numpy as np
import pytest
from conftest import QUESTION, SMALL_T5, VOCABULARY, base, read_rows, write_rows
from PIL import Image
from tiny_models import ARCHITECTURES

from clipvqa import ClipVQAError, Pipeline, VisualQuestionAnswering
from clipvqa.encoders.heatmap import support
from clipvqa.learning.labels.review import Review
from clipvqa.learning.training.teaching import teach
from clipvqa.tables.items import read_labels
from clipvqa.tables.output import writing_rows


@pytest.fixture
def results(swatches, tmp_path):
    rows = [
        {"image": str(path), "question": question, "answer": answer, "confidence": 0.9 - n / 10}
        for n, (path, _) in enumerate(swatches[:3])
        for question, answer in (("Is it red?", "yes"), ("What is it?", "dot"))
    ]
    return write_rows(tmp_path / "out.jsonl", [*rows, {"image": "gone", "question": "What?", "error": "Gone."}])


def taught_with(results, models, labelled):
    """`labelled` gives a column's label for a row, or None."""
    review = Review(results)
    for column in review.results.columns:
        for n in column.sound:
            if answer := labelled(column, n):
                review.label(column, n, answer)
    teach(review, Pipeline(model=models["clip"], t5=SMALL_T5))
    assert review.is_taught
    return review


def test_filters(results):
    review = Review(results)
    red, what, _ = review.results.columns
    review.label(what, 1, "ball")
    assert review.select(what, "all", 0.85).tolist() == [1, 2]
    assert [review.select(own, "unlabelled").tolist() for own in (red, what)] == [[0, 1, 2], [0, 2]]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet", "jsonl"])
def test_explained_candidates_without_a_prior_are_offered(tmp_path, suffix):
    (tmp_path / "a.png").touch()
    candidates = [{"answer": answer, "confidence": 0.4, "prior": None} for answer in ("dog 🐕", "cat")]
    row = {"image": "a.png", "question": "What?", "answer": "cannot tell", "confidence": 0.4, "candidates": candidates}
    with writing_rows(tmp_path / f"out.{suffix}", list(row)) as write:
        write(row)
    review = Review(tmp_path / f"out.{suffix}")
    assert review.candidates(review.results.columns[0], 0) == ["dog 🐕", "cat"]


def test_a_label_is_on_disk_at_once_and_keeps_edits_made_elsewhere(results):
    review = Review(results)
    (red, what, _), path = review.results.columns, review.files.labels
    review.label(red, 0, "Y")
    with path.open("a") as file:
        file.write("other.png,Who?,Rex\n")
    for answer in ("ball", "=1+1"):
        review.label(what, 0, answer)
    assert [label.answers for label in read_labels(path)] == [("yes",), ("Rex",), ("=1+1",)]
    assert ("'=1+1" in path.read_text(), list(Review(results).labels.values())[1]) == (True, {0: "=1+1"})
    with pytest.raises(ClipVQAError, match="none of yes, no"):
        review.label(red, 0, "maybe")


def test_the_labels_that_release_4a901b2_kept_beside_a_result_stay_its_own(results, pipeline):
    labels = results.with_name("out.labels.csv")
    labels.write_text("image,question,answer\n")
    with pytest.raises(ClipVQAError, match="too little to learn"):
        teach(Review(results), pipeline)
    labels.write_text(f"image,question,answers\n{read_rows(results)[0]['image']},Is it red?,no|yes|yes\n")
    review = Review(results)
    red = review.results.columns[0]
    assert review.labels[red] == {0: "yes"}
    review.label(red, 0, "no")
    assert [label.answers for label in read_labels(labels)] == [("no",)]


def test_labels_outlast_another_choice_and_a_later_yes(results):
    rows = read_rows(results)[:2]
    results.with_name("out.labels.csv").write_text(
        f"image,question,choices,answer\n{rows[0]['image']},Is it red?,,x\n"
        f"{rows[0]['image']},What is it?,dot;ball,ball\nother.png,Who?,,Rex\n"
    )
    review = Review(
        write_rows(
            results,
            [
                row | {"choices": ["dot", "ball", "egg"]} if "What" in row["question"] else row
                for row in read_rows(results)[:4]
            ],
        )
    )
    review.label(review.results.columns[0], 1, "yes")
    assert (list(review.labels.values()), review.strays) == ([{0: "yes", 1: "yes"}, {0: "ball"}], 1)


def test_teach_spares_a_users_adapter_and_knows_what_made_its_results(cli, models, swatches, tmp_path):
    flags, out = ["--model", models["clip"], "--t5", SMALL_T5], tmp_path / "out.csv"
    scan = ["scan", swatches[0][0].parent, "-q", "Which? | red, blue", "-o", out, *flags]
    cli(*scan)
    (tmp_path / "out.adapter").mkdir()
    with pytest.raises(ClipVQAError, match="no Teach wrote it"):
        taught_with(out, models, lambda _, n: n < 8 and "red")
    (tmp_path / "out.adapter").rmdir()
    taught_with(out, models, lambda *_: None)
    out.touch()
    assert Review(out).is_taught
    assert "The taught ones are in out.taught.csv" in cli("export", out, "-o", tmp_path / "final.csv").err
    cli(*scan, "--top-k", 1, "--adapter", shutil.copytree(tmp_path / "out.adapter", tmp_path / "mine"))
    assert Review(out).is_outdated
    with pytest.raises(ClipVQAError, match="made with --adapter mine"):
        taught_with(out, models, lambda *_: None)
    run = cli(
        "tune",
        tmp_path / "out.labels.csv",
        "--method",
        "head",
        "--adapter",
        tmp_path / "mine",
        "-o",
        tmp_path / "a",
        *flags,
    )
    assert "learned from the photos of 8 labels" in run.err


def test_missing_answers_and_missing_photos_name_their_cause(swatches, tmp_path):
    with pytest.raises(ClipVQAError, match="an answer and a confidence"):
        Review(write_rows(tmp_path / "wide.jsonl", [{"image": "0.png", "Is it red?": "yes"}]))
    rows = [{"image": name, "question": "What?", "answer": "dot", "confidence": 0.5} for name in ("gone.png", "0.png")]
    with pytest.raises(ClipVQAError, match="--images"):
        Review(results := write_rows(tmp_path / "out.jsonl", rows))
    review = Review(results, swatches[0][0].parent)
    with pytest.raises(ClipVQAError, match="no image file"):
        review.label(review.results.columns[0], 0, "ball")
    assert not review.files.labels.exists()


@pytest.mark.parametrize(
    ("name", "form"), [("out.jsonl", []), ("out.parquet", ["--explain"]), ("out.xlsx", ["--wide"])]
)
def test_teaching_changes_no_question_without_labels(cli, models, swatches, tmp_path, name, form):
    asked = ["-q", "Which? | red, blue", "-q", "Dot present? | yes, no", "-q", "Is it round? | a lot, a bit"]
    flags = ["--model", models["clip"], "--t5", SMALL_T5, *form]
    assert cli("scan", swatches[0][0].parent, *asked, "-o", tmp_path / name, *flags).status == 0
    review = taught_with(tmp_path / name, models, lambda c, n: c.asked.question == "Which?" and n < 8 and "red")
    (first, taught), *others = review.current.items()
    assert (taught.answers[:8], taught.asked.choices) == (["red"] * 8, first.asked.choices)
    for old, new in others:
        assert [(new.row(n), new.candidates(n)) for n in range(36)] == [
            (old.row(n) | ({"learned": "labelled"} if n < 8 else {}), old.candidates(n)) for n in range(36)
        ]
    assert Review(review.files.taught).files == review.files


def test_teaching_keeps_ids_templates_a_faulty_question_and_other_choices(cli, models, swatches, tmp_path):
    asked = [
        {"question": "Is it day?", "template": "it is day", "negated": "it is night"},
        QUESTION,
        QUESTION | {"choices": "pink,teal"},
        QUESTION | {"choices": "only"},
    ]
    rows = [{"image": str(path), **question} for path, _ in swatches[:8] for question in asked]
    items = write_rows(tmp_path / "items.jsonl", [row | {"id": n} for n, row in enumerate(rows)])
    assert cli("batch", items, "-o", tmp_path / "out.jsonl", "--model", models["clip"], "--t5", SMALL_T5).status == 3
    review = taught_with(
        tmp_path / "out.jsonl", models, lambda c, _: "color" in c.asked.question and c.asked.choices[1]
    )
    before, after = read_rows(tmp_path / "out.jsonl"), read_rows(review.files.taught)
    assert [(row["id"], row["template"], row["error"]) for row in after] == [
        (row["id"], row["template"], row["error"]) for row in before
    ]
    assert json.loads(after[0]["made_with"])["adapters"] == ["out.adapter"]
    assert [row | {"made_with": None} for row in after[::4]] == [
        row | {"choices": None, "learned": "labelled", "made_with": None} for row in before[::4]
    ]
    assert {row["answer"] for row in after[1::4] + after[2::4]} == {"blue", "teal"}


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
