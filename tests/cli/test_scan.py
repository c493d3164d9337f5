import csv
import os
import re
import shutil
from collections import Counter

import pytest
from conftest import SMALL_T5, VOCABULARY, read_rows
from tiny_models import tiny_model

from clipvqa import Item, Pipeline, tune
from clipvqa.encoders.transformers_encoder import TransformersEncoder
from clipvqa.photos.folders import Skipped, photos_in
from clipvqa.tables.items import read_questions

COLOR, CAT = "What color is the bus?", "Is this a cat?"
QUESTIONS = [COLOR, CAT, "How many dogs are there?", "Is it a cat or a bus?"]


@pytest.fixture
def folder(photos, tmp_path):
    (tmp_path / "photos" / "trips").mkdir(parents=True)
    shutil.copy(photos / "cat.jpg", tmp_path / "photos" / "CAT.JPG")
    shutil.copy(photos / "bus.png", tmp_path / "photos" / "trips")
    return tmp_path / "photos"


def test_a_scan_answers_as_single_questions_do(pipeline, folder):
    expected = [[pipeline.answer(path, question) for question in QUESTIONS] for path in photos_in(folder)]
    assert list(pipeline.scan(folder, QUESTIONS)) == expected
    assert [answer.answer for answer in expected[1][:2]] == ["red", "no"]


def test_an_adapter_answers_its_own_questions_in_a_scan(pipeline, swatches, tmp_path):
    team, teams = "Which team is this?", {"red": "Otters", "blue": "Owls"}
    labels = [(Item(path, team), teams[color]) for path, color in swatches[:32]]
    adapter = tune(labels, tmp_path / "teams", pipeline=pipeline, method="head").adapter
    tuned = Pipeline(t5=SMALL_T5, vocab=VOCABULARY, keep=8, adapter=adapter)
    for (path, color), found in zip(swatches[32:], tuned.scan([p for p, _ in swatches[32:]], [CAT, team]), strict=True):
        plain = pipeline.answer(path, CAT)
        assert [answer.answer for answer in found] == [plain.answer, teams[color]]
        assert found[0].confidence == pytest.approx(plain.confidence, abs=1e-3)


def test_each_photo_and_each_prompt_is_encoded_once(swatches, tmp_path, monkeypatch):
    images, texts = [], Counter()
    encode_image, encode_text = TransformersEncoder.encode_views, TransformersEncoder.encode_text
    monkeypatch.setattr(TransformersEncoder, "encode_views", lambda e, x: images.extend(x) or encode_image(e, x))
    monkeypatch.setattr(TransformersEncoder, "encode_text", lambda e, x: texts.update(x) or encode_text(e, x))
    model = tiny_model("siglip", tmp_path / "model")
    pipeline = Pipeline(model=model, t5=SMALL_T5, vocab=VOCABULARY, keep=8, cache_dir=tmp_path)
    paths = [path for path, _ in swatches]
    found = list(pipeline.scan([paths[0].read_bytes(), b"no image", *paths, *paths], QUESTIONS))
    assert [n for n, answers in enumerate(found) if answers[0].error] == [1]
    assert (len(images), set(texts.values())) == (len(paths), {1})


def test_the_walk_is_ordered_and_skips_clutter(tmp_path):
    for name in ("b.png", "a.JPEG", "._a.jpg", "notes.txt", "x/c.heic", ".thumbs/d.jpg", "__MACOSX/e.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "x" / "loop").symlink_to(tmp_path)
    (tmp_path / "latest").symlink_to(tmp_path / "x")
    (tmp_path / "unmounted").symlink_to(tmp_path / "gone")
    skipped = Skipped()
    assert [os.path.relpath(path, tmp_path) for path in photos_in(tmp_path, skipped)] == ["a.JPEG", "b.png", "x/c.heic"]
    assert skipped.files == {".txt": 1, "broken link": 1}


def test_long_results_are_batchs_and_serve_as_its_input(cli, small, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("scan", "photos", "-q", f"{COLOR} | red, green", "-q", CAT, "-o", "out/a.jsonl", *small).status == 0
    rows = read_rows(tmp_path / "out" / "a.jsonl")
    assert [(row["image"], row["answer"]) for row in rows[1:3]] == [
        ("../photos/CAT.JPG", "yes"),
        ("../photos/trips/bus.png", "red"),
    ]
    assert cli("batch", "out/a.jsonl", "-o", "out/b.jsonl", *small).status == 0
    again = read_rows(tmp_path / "out" / "b.jsonl")
    assert [(row["answer"], row.get("choices")) for row in again] == [(r["answer"], r.get("choices")) for r in rows]


def test_eval_finds_a_scans_rows_by_photo_and_question(cli, small, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text(f"id,question\n1,{CAT}\n")
    (tmp_path / "b.csv").write_text(f"id,question\n2,{COLOR}\n")
    rows = [f"1,photos/trips/bus.png,{COLOR},red", f"2,photos/CAT.JPG,{CAT},yes", f"3,photos/trips/bus.png,{CAT},no"]
    (tmp_path / "labels.csv").write_text("\n".join(["id,image,question,answer", *rows]))
    assert cli("scan", "photos", "--questions", "a.csv", "--questions", "b.csv", "-o", "out/a.csv", *small).status == 0
    assert cli("eval", "labels.csv", "--predictions", "out/a.csv", "--json").json["overall"]["accuracy"] == 100


def test_a_failed_row_keeps_what_was_asked(pipeline, photos):
    questions = [f"{COLOR} | red, green", Item("", COLOR, template="A [mask] bus.")]
    (failed,) = pipeline.scan(b"", questions)
    assert [(a.question, a.choices, a.template) for a in failed] == [
        (COLOR, ("red", "green"), None),
        (COLOR, None, "A [mask] bus."),
    ]
    assert "is empty" in failed[0].error


def test_a_name_too_long_for_a_file_fails_only_its_row(pipeline, photos):
    found = pipeline.answer_many([Item("a\\" + "b" * 5000, CAT, folder=photos), Item("cat.jpg", CAT, folder=photos)])
    assert [answer.answer for answer in found] == [None, "yes"]


def test_the_wide_form_has_a_row_for_a_bad_photo(cli, small, folder, tmp_path):
    (folder / "broken.jpg").write_bytes(b"<html>")
    (tmp_path / "q.csv").write_text(f"ID;Question;Choices\ncolor;{COLOR};red|green\n;{CAT};\n")
    run = cli("scan", folder, "--questions", tmp_path / "q.csv", "--wide", "-o", tmp_path / "out.csv", *small)
    cat, broken, bus = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert run.status == 3
    assert list(cat)[:6] == ["image", "color", "color confidence", CAT, f"{CAT} confidence", "error"]
    assert (list(cat)[6:], cat["color question"]) == (
        ["fingerprint", "made_with", "color question", "color choices", "color reading", f"{CAT} reading"],
        COLOR,
    )
    assert (cat[CAT], bus["color"], broken["color"]) == ("yes", "red", "")
    assert broken["error"].count("not an image") == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.txt", "Which? | red, green\n\nIs it big?\n"),
        ("q.txt", "Questions\nWhich?|red|green\nIs it big?"),
        ("q.csv", 'question,choices\nWhich?,"red, green"\nIs it big?,\n'),
        ("q.json", '[{"question": "Which?", "choices": ["red", "green"]}, {"question": "Is it big?"}]'),
    ],
)
def test_files_of_questions(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    requests = Pipeline().recipe.queries(read_questions(tmp_path / name))
    assert [(r.question.text, r.choices) for r in requests] == [("which?", ("red", "green")), ("is it big?", ())]


@pytest.mark.parametrize(
    ("place", "options", "cause"),
    [
        ("photos", [], "no question"),
        ("photos", ["-q", "Which? | red"], "Which.*2 to"),
        ("photos", ["-q", CAT, "-q", COLOR, "--choices", "a,b"], "one question"),
        ("photos", ["-q", f"{COLOR} | a, b", "-q", COLOR, "--wide"], "own `id`"),
        ("photos", ["-q", __file__], "Use --questions"),
        ("photos", ["-q", f"Is it {'very ' * 70}big? | a bit, a lot"], "Can't ask.*tokens"),
        ("nowhere", ["-q", CAT], "no folder"),
        ("documents", ["-q", CAT], r"(?s)\.pdf .*no photos"),
    ],
)
def test_an_unusable_scan_leaves_the_old_output(cli, folder, tmp_path, place, options, cause):
    (tmp_path / "documents").mkdir()
    (tmp_path / "documents" / "a.pdf").touch()
    (tmp_path / "out.csv").write_text("old")
    run = cli("scan", tmp_path / place, "-o", tmp_path / "out.csv", "--overwrite", *options)
    assert (run.status, (tmp_path / "out.csv").read_text()) == (2, "old")
    assert re.search(cause, run.err)


def test_a_sample_leaves_the_other_photos_in_the_index(cli, models, swatches, tmp_path):
    where = ["--model", models["clip"], "--cache-dir", tmp_path / "cache"]
    scan = ["scan", swatches[0][0].parent, "-q", "Is there a dot?", "-o", tmp_path / "out.jsonl", *where]
    assert (cli(*scan).status, cli(*scan, "--sample", 5).status) == (0, 0)
    (index,) = cli("cache", "info", "--json", *where[2:]).json["indexes"]
    assert (len(read_rows(tmp_path / "out.jsonl")), index["photos"]) == (5, 36)
