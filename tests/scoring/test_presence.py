"""Questions about a folder, with the default models and public photos."""

import csv
import shutil

import numpy as np
import pytest
from conftest import QUESTION, SMALL_T5, VOCABULARY, base, read_rows, write_rows
from PIL import Image, ImageEnhance, ImageFilter
from skimage import data

from clipvqa import Item, Pipeline, tune
from clipvqa.encoders.registry import DEFAULT_MODEL
from clipvqa.scoring.compiled import with_absence
from clipvqa.scoring.profile import UNFITTED


@pytest.fixture(scope="module")
def labels(shared):
    """The first 60 photos of objects/train, and all with a dog or a wine glass."""
    table = shared / "data" / "objects" / "train.csv"
    rows = list(csv.DictReader(table.read_text().splitlines()))
    kept = [r for n, r in enumerate(rows) if n < 60 or "yes" in (r["Is there a dog?"], r["Is there a wine glass?"])]
    return {table.parent / row.pop("image"): row for row in kept}


@pytest.fixture(scope="module")
def ask(pipeline, labels):
    return lambda question: [answers[0] for answers in pipeline.scan(labels, [question])]


def said(answers, answer="yes"):
    return np.array([found.answer == answer for found in answers])


def truth(labels, question):
    return np.array([row[question] == "yes" for row in labels.values()])


def f1(given, true):
    return 2 * (given & true).sum() / (given.sum() + true.sum())


def test_forty_things_are_found_more_accurately_than_by_always_saying_no(pipeline, labels):
    questions = list(next(iter(labels.values())))
    given = np.array(list(map(said, pipeline.scan(labels, questions))))
    true = np.array([truth(labels, question) for question in questions]).T
    assert f1(given, true) > 0.63
    assert (given == true).mean() > (~true).mean()


@pytest.mark.parametrize("question", ["Is there a person?", "Is there a person in the photo?", "Can you see anyone?"])
def test_people_are_found_in_any_wording(ask, labels, question):
    assert f1(said(ask(question)), truth(labels, "Is there a person?")) > 0.8


def test_a_face_that_fills_the_frame_is_one_person(pipeline):
    face = Image.fromarray(data.astronaut()).crop((150, 30, 300, 200))
    assert [pipeline.answer(face, q).answer for q in ("Is there a person?", "How many people are there?")] == [
        "yes",
        "1",
    ]


def test_a_rare_thing_is_seldom_claimed(ask, labels):
    given, true = said(ask("Is there a wine glass?")), truth(labels, "Is there a wine glass?")
    assert (given & ~true).sum() <= 3 < (given & true).sum()


def test_logic_agrees_with_its_parts(ask, labels):
    dog, cat, person = (said(ask(f"Is there a {thing}?")) for thing in ("dog", "cat", "person"))
    assert f1(dog, truth(labels, "Is there a dog?")) >= 0.6
    expected = {
        "Is there a dog or a cat?": dog | cat,
        "Is this a photo without a dog?": ~dog,
        "Is there a dog but no person?": dog & ~person,
        "Are there both a dog and a person?": dog & person,
        "Is there neither a dog nor a cat?": ~dog & ~cat,
        "Is there a dog? Please answer yes or no.": dog,
    }
    assert [question for question, given in expected.items() if (said(ask(question)) != given).any()] == []


def test_a_catch_all_wins_when_none_of_the_rest_is_there(ask, pipeline, photos):
    dog, bear = (said(ask(f"Is there a {thing}?")) for thing in ("dog", "bear"))
    for last in ("neither", "other", "something else"):
        answers = ask(f"Is it a dog, a bear, or {last}?")
        assert (said(answers, last) == ~(dog | bear)).all()
        assert said(answers, "dog")[dog & ~bear].all()
    colors = "What color is the bus? | red, green, other"
    assert [pipeline.answer(photos / name, colors).answer for name in ("bus.png", "blue_bus.png")] == ["red", "other"]


def test_a_count_of_0_agrees_with_presence_and_1_is_given(ask):
    counts = ask("How many people are there?")
    assert (said(counts, "0") == said(ask("Is there a person?"), "no")).all()
    assert said(counts, "1").sum() >= 5


def test_absence_wins_only_below_even_odds():
    log_probs = with_absence(np.zeros((2, 4)), [True, False, False, False], np.array([0.49, 0.51]))
    assert log_probs.argmax(1).tolist() == [0, 1]
    assert np.exp(log_probs).sum(1) == pytest.approx(1)


def test_general_words_and_colors(pipeline, photos):
    cases = [
        ("cat.jpg", "Is there an animal?", "yes"),
        ("coffee.jpg", "Is there an animal?", "no"),
        ("bus.png", "Are there any vehicles?", "yes"),
        ("cat.jpg", "Are there any vehicles?", "no"),
        ("coffee.jpg", "Is there a drink?", "yes"),
        ("bus.png", "Is there a red bus?", "yes"),
        ("blue_bus.png", "Is there a red bus?", "no"),
    ]
    assert [(name, q, pipeline.answer(photos / name, q).answer) for name, q, _ in cases] == cases


@pytest.mark.parametrize(
    ("question", "alter"),
    [
        ("Is the photo blurry?", lambda image: image.filter(ImageFilter.GaussianBlur(4))),
        ("Is the photo dark?", lambda image: ImageEnhance.Brightness(image).enhance(0.2)),
        ("Is the photo black and white?", lambda image: image.convert("L")),
    ],
)
def test_qualities_of_the_whole_photo(pipeline, labels, question, alter):
    plain = list(labels)[:10]
    found = said(a for (a,) in pipeline.scan([*plain, *(alter(Image.open(path)) for path in plain)], [question]))
    assert found[:10].sum() <= 2
    assert found[10:].sum() >= 8


def test_most_everyday_photos_are_by_day(ask, pipeline, photos):
    assert said(ask("Is it day or night?"), "day").mean() > 0.85
    assert pipeline.answer(Image.fromarray(data.hubble_deep_field()), "Is it day or night?").answer == "night"


@pytest.mark.parametrize(
    "question", ["What animal is this? | dog, cat", "Is this a dog or a cat?", "What animal is this?"]
)
def test_choices_of_things_that_are_absent_get_a_low_confidence(pipeline, photos, question):
    there, absent = (pipeline.answer(photos / name, question) for name in ("cat.jpg", "coffee.jpg"))
    assert (there.answer, there.confidence > 0.6, absent.confidence < 0.2) == ("cat", True, True)


def test_explain_and_the_heat_map_show_what_was_sought_and_where(cli, small, photos, tmp_path):
    scene = Image.open(photos / "rocket.jpg")
    scene.paste(Image.open(photos / "cat.jpg").resize((230, 150)), (410, 277))
    scene.save(tmp_path / "scene.png")
    command = ["answer", tmp_path / "scene.png", "Is there a dog or a cat?", "--explain", *small]
    result = cli(*command, "--json", "--heatmap", tmp_path / "heat.png").json
    dog, cat = result["sought"]
    assert (result["answer"], result["logic"], dog["thing"], cat["thing"]) == ("yes", "dog or cat", "dog", "cat")
    assert dog["probability"] < 0.5 < cat["probability"] == pytest.approx(result["confidence"], abs=1e-4)
    outline = (np.asarray(Image.open(tmp_path / "heat.png")) == (0, 255, 255)).all(2)
    assert outline[270:, 400:].sum() > 0.68 * outline.sum() > 0
    assert f"region {cat['region']}" in cli(*command).out


def test_results_and_templates_fed_back_give_the_same_answers(cli, small, photos, tmp_path):
    asked = [
        "Is there a cat or a bus in this photo?",
        "Is it blurry?",
        "Is it day or night?",
        "Is it a cat or neither?",
    ]
    (tmp_path / "q.txt").write_text("\n".join(asked))
    scan = ["scan", photos, "--questions", tmp_path / "q.txt", *small]
    cli(*scan, "-o", tmp_path / "scan.jsonl")
    cli("batch", tmp_path / "scan.jsonl", "-o", tmp_path / "batch.jsonl", *small)
    cli("templates", tmp_path / "q.txt", "-o", tmp_path / "templates.csv", "--t5", SMALL_T5)
    cli(*scan, "--templates", tmp_path / "templates.csv", "-o", tmp_path / "again.jsonl")
    first, *others = (
        [row["confidence"] for row in read_rows(tmp_path / f"{n}.jsonl")] for n in ("scan", "batch", "again")
    )
    assert others == [pytest.approx(first, abs=1e-4)] * 2


@pytest.mark.parametrize("method", ["head", "binor"])
def test_labels_in_one_wording_teach_every_wording(models, swatches, tmp_path, method):
    labels = [(Item(path, "Is there a tomato?"), "yes" if color == "red" else "no") for path, color in swatches[:8]]
    tune(labels, tmp_path / "a", pipeline=base(models["siglip"]), method=method, force=True)
    tuned = Pipeline(adapter=tmp_path / "a", precision="fp32", t5=SMALL_T5)  # which brings its model
    first, second = (tuned.answer(swatches[9][0], q) for q in ("Is there a tomato?", "Do you see any tomatoes here?"))
    assert (
        first.candidates
        == second.candidates
        != base(models["siglip"]).answer(swatches[9][0], first.question).candidates
    )


def test_a_profile_goes_with_the_weights_whatever_the_folders_name(pipeline, models, tmp_path):
    (tmp_path / "copy").symlink_to(pipeline.recipe.embedder.model.path)
    assert Pipeline(model=tmp_path / "copy").recipe.profile == pipeline.recipe.profile != UNFITTED
    impostor = shutil.copytree(models["siglip"], tmp_path / DEFAULT_MODEL)
    assert Pipeline(model=impostor).recipe.profile is UNFITTED


def test_profile_fit_calibrates_a_model(cli, models, swatches, tmp_path):
    asked = {
        "Is there a tomato?": ("yes", "no"),
        "Is there a whale?": ("no", "no"),
        "What color is it?": ("red", "blue"),
    }
    rows = [{"image": str(path)} | {q: a[color == "blue"] for q, a in asked.items()} for path, color in swatches]
    rows += [{"image": str(path), "Which color is it?": color} for path, color in swatches]
    (tmp_path / "words.txt").write_text("\n".join(VOCABULARY))
    options = ["--t5", SMALL_T5, "--vocab", tmp_path / "words.txt"]
    table, fitted = write_rows(tmp_path / "labels.jsonl", rows), tmp_path / "profile.json"
    run = cli("profile", "fit", table, "--model", models["siglip"], "-o", fitted, *options)
    assert run.status == 0, run.err
    assert [line.split()[0] for line in run.out.splitlines() if "fitted" in line] == [
        "presence",
        "shortlist",
        "open",
        "choice",
        "fit",
    ]

    def chance_of_yes(**settings):
        found = Pipeline(**settings).scan([path for path, _ in swatches], list(asked)[:2])
        return np.mean([a.confidence if a.answer == "yes" else 1 - a.confidence for answers in found for a in answers])

    assert chance_of_yes(profile=fitted) == pytest.approx(0.25, abs=0.06) != chance_of_yes(model=models["siglip"])
    few = write_rows(table, [{"image": str(swatches[0][0]), **QUESTION, "answer": "red"}])
    assert "nothing can be fitted" in cli("profile", "fit", few, "--model", models["siglip"], "-o", fitted).err


def test_a_large_blocks_cached_background_gives_the_same_logits(pipeline, photos):
    images = np.tile(pipeline.embed_images([photos / "cat.jpg", photos / "bus.png"], regions=True), (64, 1, 1))
    question = pipeline.recipe.compile("Is there a cat?")
    for block in (images, images, images[::-1]):
        assert question.logits(block)[:2] == pytest.approx(question.logits(block[:2]), abs=1e-3)
