import dataclasses
import json
import shutil
import socket

import numpy as np
import pytest
from conftest import QUESTION, SMALL_T5, VOCABULARY, base
from PIL import Image

from clipvqa import ClipVQAError, Item, Pipeline
from clipvqa.encoders.registry import SIGLIP
from clipvqa.encoders.transformers_encoder import TransformersEncoder
from clipvqa.prompting.t5 import T5
from clipvqa.scoring.matching import BACKGROUND_WORDS
from clipvqa.scoring.profile import UNFITTED

ANSWERED = [
    ("bus.png", "What color is the bus?", "red"),
    ("blue_bus.png", "what colour is the bus", "blue"),
    ("cat.jpg", "What animal is this?", "cat"),
    ("cat.jpg", "Is this a cat?", "yes"),
    ("coffee.jpg", "Is there a cat?", "no"),
    ("coffee.jpg", "Is there no cat?", "yes"),
    ("cat.jpg", "Is this not a cat?", "no"),
    ("bus.png", "Is the bus red or blue?", "red"),
    ("blue_bus.png", "Is the bus red or blue?", "blue"),
    ("cat.jpg", "How many cats are there?", "1"),
    ("coffee.jpg", "How many giraffes are there?", "0"),
]


@pytest.mark.parametrize(("name", "question", "expected"), ANSWERED)
def test_real_answers(pipeline, photos, name, question, expected):
    result = pipeline.answer(photos / name, question, top_k=100)
    assert result.answer == expected
    confidences = [candidate.confidence for candidate in result.candidates]
    assert confidences == sorted(confidences, reverse=True)
    assert sum(confidences) < 1 if result.kind == "open" else sum(confidences) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("recipe", "keep", "prompt"),
    [("tapc", 6, "the color of the bus is red."), ("qip", None, "question: what color is the bus? answer: red")],
)
def test_the_published_recipes_take_the_nearest_prompt(photos, recipe, keep, prompt):
    pipeline = Pipeline(recipe, t5=keep and "google-t5/t5-small", vocab=VOCABULARY, keep=keep)
    result = pipeline.answer(photos / "bus.png", "What color is the bus?", top_k=100)
    assert result.candidates[0].prompt == prompt
    assert len(result.candidates) == (keep or len(VOCABULARY))
    assert result.candidates[0].image_score == max(candidate.image_score for candidate in result.candidates)
    assert pipeline.answer(photos / "blue_bus.png", "Is the bus red or blue?").answer == "blue"


def test_models_that_are_on_disk_load_without_any_call_to_the_network(photos, with_parser, monkeypatch):
    options = {"t5": SMALL_T5, "vocab": VOCABULARY, "keep": 2, "template_method": "parse"}
    Pipeline(**options).download()
    calls = []

    def refuse(*given, **_):
        calls.append(given)
        raise OSError("no network")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    photo = Image.open(photos / "cat.jpg").resize((333, 222))  # which is as new to the cache as the question
    result = Pipeline(**options).answer(photo, "What animal is staring?")
    assert (result.answer, result.source, calls) == ("cat", "parse", [])


def test_an_image_is_a_path_bytes_or_a_pil_image(pipeline, photos, tmp_path):
    """The photo is its own: one that another test embedded within a batch is cached with other rounding."""
    Image.open(photos / "bus.png").resize((301, 203)).save(path := tmp_path / "bus.png")
    results = [
        pipeline.answer(image, "What color is the bus?") for image in (path, path.read_bytes(), Image.open(path))
    ]
    assert [result.image for result in results] == [str(path), None, None]
    assert results[0].candidates == results[1].candidates == results[2].candidates
    with pytest.raises(dataclasses.FrozenInstanceError):
        results[0].answer = "green"


def test_choices_bypass_the_filter_and_the_vocabulary(photos, monkeypatch):
    monkeypatch.setattr(T5, "rank", lambda *_: pytest.fail("T5 ran"))
    result = Pipeline().answer(photos / "cat.jpg", "What is it?", choices=" Tabby Cat , axolotl", template="A [mask].")
    assert [candidate.answer for candidate in result.candidates] == ["Tabby Cat", "axolotl"]


@pytest.mark.parametrize(
    ("question", "choices"),
    [
        ("Is this a cat?", "sure,never"),
        ("A cat?", "Yes,No"),
        ("How many cats?", "few,many"),
        ("How many cats?", "1,40"),
    ],
)
def test_choices_bind_every_kind_of_question(pipeline, photos, question, choices):
    result = pipeline.answer(photos / "cat.jpg", question, choices=choices)
    assert {candidate.answer for candidate in result.candidates} == set(choices.split(","))


@pytest.mark.parametrize("choices", ["1.5,15", "8:35,835", "-5,5", "c++,c", "c#,c", "1/2,1-2", "$5,5%"])
def test_different_choices_get_different_prompts(pipeline, photos, choices):
    first, second = pipeline.answer(photos / "cat.jpg", "What is the number?", choices=choices).candidates
    assert first.image_score != second.image_score


@pytest.mark.parametrize(("choices", "cause"), [("cat!,cat?", "same text"), ("cat, Cat", "different choices")])
def test_choices_that_are_one_are_refused(photos, choices, cause):
    with pytest.raises(ClipVQAError, match=cause):
        Pipeline(model=SIGLIP).answer(photos / "cat.jpg", "What is it?", choices=choices, template="A [mask].")


@pytest.mark.parametrize("text", ["<extra_id_0>", "[mask]", "{0}", "{answer}", "[bold]", "</s>"])
def test_markup_in_a_question_is_plain_text(pipeline, photos, text):
    result = pipeline.answer(photos / "bus.png", f"What color is the {text} bus?")
    assert (result.answer, result.template.count("[mask]")) == ("red", 1)


def test_faulty_rows_fail_alone(pipeline, photos, tmp_path):
    (tmp_path / "empty.jpg").touch()
    good = Item(photos / "bus.png", "What color is the bus?")
    long = Item(good.image, "Is the bus " + "very " * 70 + "red?")
    items = [good, Item(tmp_path / "empty.jpg", good.question), long, good, Item(good.image, ""), good]
    results = list(pipeline.answer_many(items))
    assert [result.answer for result in results] == ["red", None, None, "red", None, "red"]
    assert "tokens" in results[2].error
    assert "at most 64" in results[2].error


def test_a_vocabulary_gives_the_counts(photos):
    result = Pipeline(t5=SMALL_T5, vocab=["0", "12", "24", "cat"]).answer(photos / "cat.jpg", "How many cats?")
    assert {candidate.answer for candidate in result.candidates} == {"0", "12", "24"}


def test_empty_cells_of_a_data_frame_count_as_absent(pipeline, photos):
    nan = float("nan")
    assert (
        next(pipeline.answer_many([Item(photos / "bus.png", "What color is the bus?", nan, nan, nan)])).answer == "red"
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"choices": "wet,dry", "template": "It rains."},
        {"negated": "No rain."},
        {"template": "[mask]", "negated": "No."},
    ],
)
def test_a_users_statement_is_never_ignored(pipeline, photos, fields):
    assert "[mask]" in next(pipeline.answer_many([Item(photos / "bus.png", "Is it raining?", **fields)])).error


def test_a_photo_edited_in_place_gets_a_new_answer(pipeline, photos, tmp_path):
    for name, color in (("bus.png", "red"), ("blue_bus.png", "blue")):
        shutil.copy(photos / name, tmp_path / "photo.png")
        assert pipeline.answer(tmp_path / "photo.png", "What color is the bus?").answer == color


def test_another_vocabulary_gets_its_own_answers(photos):
    for vocabulary in (["red", "green", "cat"], ["crimson", "teal", "cat"]):
        result = Pipeline(t5=SMALL_T5, vocab=vocabulary).answer(photos / "bus.png", "What color is the bus?")
        assert {candidate.answer for candidate in result.candidates} == set(vocabulary)


def test_a_fresh_batch_agrees_with_single_answers_and_embeds_each_thing_once(models, photos, tmp_path, monkeypatch):
    options = {"model": models["siglip"], "t5": SMALL_T5, "vocab": VOCABULARY, "keep": 8, "precision": "fp32"}
    pipeline = Pipeline(**options)
    singles = [pipeline.answer(photos / name, question) for name, question, _ in ANSWERED]
    texts, images = [], []
    encode_text, encode_image = TransformersEncoder.encode_text, TransformersEncoder.encode_views
    monkeypatch.setattr(TransformersEncoder, "encode_text", lambda e, x: texts.extend(x) or encode_text(e, x))
    monkeypatch.setattr(TransformersEncoder, "encode_views", lambda e, x: images.extend(x) or encode_image(e, x))
    fresh = Pipeline(**options, cache_dir=tmp_path)

    fresh.answer(photos / "cat.jpg", "Is there a cat?")
    assert (len(images), len(texts), {"cat", "a photo of a cat"} < set(texts)) == (1, 2 + BACKGROUND_WORDS, True)

    batch = list(fresh.answer_many(Item(photos / name, question) for name, question, _ in ANSWERED))
    assert (len(images), len(texts)) == (4, len(set(texts)))
    assert [result.answer for result in batch] == [result.answer for result in singles]
    assert [r.confidence for r in batch] == pytest.approx([r.confidence for r in singles], abs=1e-3)


@pytest.mark.parametrize(
    ("typed", "question", "choices"),
    [
        ("What is this? | tram, truck", "What is this?", ("tram", "truck")),
        ("what is this|tram|truck", "what is this", ("tram", "truck")),
        ("Is this a | or a bus?", "Is this a | or a bus?", None),
    ],
)
def test_choices_may_follow_any_question(pipeline, photos, typed, question, choices):
    result = pipeline.answer(photos / "bus.png", typed)
    assert (result.question, result.choices) == (question, choices)
    with pytest.raises(ClipVQAError, match="Keep one list"):
        pipeline.answer(photos / "bus.png", "What is this? | tram, truck", choices="car,van")


def test_a_tie_goes_to_the_earlier_candidate(pipeline, photos):
    ((*_, scores),) = pipeline.score([Item(photos / "bus.png", "What is this?", "tram,truck,van")])
    assert dataclasses.replace(scores, log_probs=np.log([0.2, 0.4, 0.4 + 1e-9])).ranking.tolist() == [1, 2, 0]


def test_a_vector_that_is_not_finite_is_an_error_and_is_not_cached(models, photos, tmp_path, monkeypatch):
    encode = TransformersEncoder.encode_views
    with monkeypatch.context() as patch, pytest.raises(ClipVQAError, match="not finite"):
        patch.setattr(
            TransformersEncoder,
            "encode_views",
            lambda encoder, pixels: [own * np.nan for own in encode(encoder, pixels)],
        )
        base(models["clip"], cache_dir=tmp_path).answer(photos / "bus.png", **QUESTION)
    assert 0.5 <= base(models["clip"], cache_dir=tmp_path).answer(photos / "bus.png", **QUESTION).confidence <= 1


def test_a_profile_sets_the_scalars_and_a_faulty_one_is_refused(photos, tmp_path):
    path = tmp_path / "profile.json"
    path.write_text(json.dumps({"version": 1, **UNFITTED, "yes/no": UNFITTED["yes/no"] | {"yes": -1000}}))
    assert Pipeline(t5=SMALL_T5, profile=path).answer(photos / "cat.jpg", "Is this a cat?").answer == "no"
    for content, cause in (
        ({"version": 3}, "version is 3"),
        ({"version": 1}, "lacks 'shortlist'"),
        ({"version": 1, **UNFITTED, "sharpness": {"yes/no": 0}}, "sharpness"),
    ):
        path.write_text(json.dumps(content))
        with pytest.raises(ClipVQAError, match=cause):
            Pipeline(profile=path)
