"""The second look, with the default detector, on a few photos. Its figures are in benchmarks/single_things.py."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import SMALL_T5, VOCABULARY, read_rows
from PIL import Image

from clipvqa import Adaptive, ClipVQAError, Item, Pipeline, export, find, to_pandas, tune
from clipvqa.encoders.detector import DEFAULT_DETECTOR
from clipvqa.encoders.passes import Passes
from clipvqa.tables.box_labels import BoxLabel
from clipvqa.tables.items import Label, read_labelled

HELMET, PEOPLE = "Is there a worker without a helmet?", "How many people are there?"
OPTIONS = {"detector": DEFAULT_DETECTOR, "t5": SMALL_T5, "vocab": VOCABULARY, "keep": 8}


@pytest.fixture(scope="module")
def close(cache_dir):
    return Pipeline(**OPTIONS)


@pytest.fixture(autouse=True)
def by_default(monkeypatch):
    monkeypatch.delenv("CLIPVQA_DETECTOR")


@pytest.fixture(scope="module")
def site(shared, tmp_path_factory):
    """Two people in helmets; four, of whom two have none; and one in a helmet."""
    folder = tmp_path_factory.mktemp("site")
    for number in (3, 4, 6):
        shutil.copy(shared / "data" / "site" / "images" / f"train00{number}.jpg", folder)
    return folder


def answers(pipeline, photos, *questions):
    return [[found.answer for found in column] for column in zip(*pipeline.scan(photos, questions), strict=True)]


def test_each_person_is_asked_about_and_counted(close, site):
    asked = HELMET, "Is everyone wearing a helmet?", PEOPLE, "How many workers have no helmet?", "Are there two people?"
    assert answers(close, site, *asked) == [
        ["no", "yes", "no"],
        ["yes", "no", "yes"],
        ["2", "4", "1"],
        ["0", "2", "0"],
        ["yes", "no", "no"],
    ]


def test_a_person_too_may_be_absent(close, site, shared):
    rubbish = [item.source for item, _ in read_labelled(shared / "data" / "waste" / "train.csv")[::30]]
    for question in ("Is the man old or young?", "Are the workers wearing helmets?"):
        assert answers(close, rubbish, question)[0].count("not there") >= 5
        assert "not there" not in answers(close, site, question)[0]


def test_adapting_to_a_folder_keeps_the_answers_about_single_things(close, site):
    items = [Item(photo, text) for photo in sorted(site.iterdir()) for text in (HELMET, "Is the dog black or white?")]
    found = [own.answer for own in Adaptive("folder", close).answer_many(items)]
    assert (found[::2], found[1::2]) == (["no", "yes", "no"], ["not there"] * 3)


def test_the_boxes_that_meet_the_condition_are_on_the_offenders(close, site, shared):
    coco = json.loads((shared / "data" / "site" / "train.boxes.json").read_bytes())
    heads = [own["bbox"] for own in coco["annotations"] if (own["image_id"], own["category_id"]) == (4, 2)]
    found = close.answer(site / "train004.jpg", HELMET)

    def holds_a_bare_head(box):
        return any(box[0] < x + w / 2 < box[2] and box[1] - h < y < box[3] for x, y, w, h in heads)

    assert [own.meets for own in found.objects] == [holds_a_bare_head(own.box) for own in found.objects]
    assert found.reading == "yes if there is a person without a helmet"
    drawn, (x0, y0, *_) = close.heatmap(site / "train004.jpg", found), next(o.box for o in found.objects if o.meets)
    assert drawn.getpixel((x0, y0)) == (255, 200, 0)


def test_boxes_are_in_pixels_of_the_upright_photo_at_its_full_size(close, site, tmp_path):
    image, exif = Image.open(site / "train006.jpg"), Image.Exif()
    exif[0x0112] = 6
    large = image.resize((image.width * 4, image.height * 4)).transpose(Image.Transpose.ROTATE_90)
    large.save(tmp_path / "turned.jpg", exif=exif, quality=95)
    (small,), (turned,) = (
        close.answer(path, PEOPLE).objects for path in (site / "train006.jpg", tmp_path / "turned.jpg")
    )
    assert turned.box == pytest.approx([4 * edge for edge in small.box], abs=40)


def test_a_rescan_and_a_question_that_needs_no_new_crop_make_no_image_pass(close, site, monkeypatch):
    first = answers(close, site, HELMET)
    monkeypatch.setattr("clipvqa.encoders.detector.feed", lambda *_: pytest.fail("a pass of the detector"))
    monkeypatch.setattr("clipvqa.encoders.embedder.feed", lambda *_, **__: pytest.fail("an image pass"))
    before = Passes.inputs
    assert (answers(Pipeline(**OPTIONS), site, HELMET), Passes.inputs) == (first, before)
    assert answers(close, site, "Is anyone wearing a helmet?") == [["yes"] * 3]


def test_every_command_gives_one_probability_whatever_else_is_asked(close, site, caplog):
    scanned = [own[1].confidence for own in close.scan(site, [PEOPLE, HELMET])]
    alone = [close.answer(path, HELMET).confidence for path in sorted(site.iterdir())]
    assert scanned == pytest.approx(alone, abs=1e-4)
    (found,) = find(site, "a worker without a helmet", pipeline=close)
    assert (Path(found.image).name, found.score) == ("train004.jpg", pytest.approx(alone[1], abs=1e-4))
    assert find(site, "an elephant", pipeline=close) == []


def test_an_absent_subject_is_not_there_and_lights_nothing(close, photos):
    for question in (
        "Is the dog in the bathroom?",
        "What color is the elephant?",
        "What color is the bus? | red, blue",
    ):
        found = close.answer(photos / "cat.jpg", question)
        assert (found.answer, found.candidates[0].answer, found.objects) == ("not there", "not there", ())
        assert sum(own.confidence for own in found.candidates) <= 1.0001
    assert np.asarray(close.heatmap(photos / "cat.jpg", found)).max() < 128
    assert close.answer(photos / "bus.png", "What color is the bus? | red, blue").answer == "red"
    assert close.answer(photos / "cat.jpg", "What color is the bus? | red, blue, none").answer == "none"
    assert close.answer(photos / "cat.jpg", "Is the bus on a road? | yes, no, neither").answer == "neither"


def test_a_color_is_that_of_the_things_own_crop(cli, close, photos, tmp_path):
    (folder := tmp_path / "street").mkdir()
    street = Image.new("RGB", (800, 400), "green")
    for at, name in enumerate(("blue_bus.png", "bus.png")):
        street.paste(Image.open(photos / name).resize((240, 180)), (60 + 440 * at, 110))
    street.save(folder / "both.png")
    left, right = (close.answer(street, f"What color is the bus on the {side}?") for side in ("left", "right"))
    assert (left.answer, right.answer) == ("blue", "red")
    assert left.objects[0].box[2] < 400 < right.objects[0].box[0]
    assert close.answer(street, "What color is the school's bus?").objects == ()
    shutil.copy(photos / "cat.jpg", folder)
    cli("scan", folder, "-q", question := "Is the bus on the right red or blue?", "--wide", "-o", tmp_path / "a.jsonl")
    found = [(row[question], bool(row[f"{question} objects"])) for row in read_rows(tmp_path / "a.jsonl")]
    assert found == [("red", True), ("not there", False)]


def test_not_there_counts_as_no_and_may_be_a_label(cli, photos, tmp_path):
    question = "Is the elephant wearing a hat?"
    (tmp_path / "labels.csv").write_text(
        f"image,question,answer\n{photos}/cat.jpg,{question},no\n{photos}/bus.png,{question},not there\n"
    )
    report = cli("eval", tmp_path / "labels.csv", "-o", tmp_path / "out.jsonl", "--json").json
    assert ([row["answer"] for row in read_rows(tmp_path / "out.jsonl")], report["overall"]["accuracy"]) == (
        ["not there"] * 2,
        100,
    )
    again = cli("eval", tmp_path / "labels.csv", "--predictions", tmp_path / "out.jsonl", "--json").json
    assert again["overall"]["accuracy"] == 100
    for answer, count in {"no": 2, "not there": 2, "yes": 0}.items():
        assert len(export(tmp_path / "out.jsonl", tmp_path / "a.csv", where={question: answer}).photos) == count


def test_where_things_lie_and_what_else_there_is(close, photos):
    both = Image.new("RGB", (800, 400))
    for at, name in enumerate(("cat.jpg", "coffee.jpg")):
        both.paste(Image.open(photos / name).resize((400, 400)), (400 * at, 0))
    asked = (
        "Is the cat to the left of the cup?",
        "Is the cat to the right of the cup?",
        "Is there an animal except a cat?",
    )
    assert answers(close, [both], *asked, "Is there an animal other than a dog?") == [["yes"], ["no"], ["no"], ["yes"]]


def test_a_small_part_of_a_long_photo_is_seen(close, photos):
    long = Image.open(photos / "rocket.jpg").crop((0, 0, 200, 200)).resize((1800, 200))
    long.paste(Image.open(photos / "cat.jpg").resize((160, 160)), (1300, 20))
    assert close.answer(long, "Is there a cat?").answer == "yes"


def test_a_guess_says_so_once_and_is_not_confident(close, photos, caplog):
    found = [close.answer(photos / "bus.png", f"What does the {thing} say? | stop, go") for thing in ("sign", "bus")]
    assert caplog.text.count("can't read text") == 1
    assert max(own.confidence for own in found) <= 0.5


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.xlsx"])
def test_a_scan_shows_its_readings_and_its_results_carry_the_boxes(cli, site, tmp_path, name):
    for form in (["--wide"], []):
        run = cli("scan", site, "-q", HELMET, "-q", PEOPLE, "-o", tmp_path / name, *form)
        assert (run.status, "Read as: count each person." in run.err) == (0, True)
        frame = to_pandas(tmp_path / name)
        assert [len(own) for own in frame["objects"]] == [2, 2, 4, 4, 1, 1]
        assert sorted(frame["objects"][0][0]) == ["box", "meets", "name", "probability"]


def test_eval_judges_counts_by_their_mean_error(cli, site, tmp_path):
    rows = [f"{path},{PEOPLE},{count}" for path, count in zip(sorted(site.iterdir()), (2, 7, 1), strict=True)]
    (tmp_path / "labels.csv").write_text("\n".join(["image,question,answer", *rows]))
    assert cli("eval", tmp_path / "labels.csv", "--json").json["by_question"][0]["mean_error"] == 1
    assert "mean error" in cli("eval", tmp_path / "labels.csv").out


def test_labels_of_whole_photos_teach_single_things(cli, close, site, tmp_path):
    """Under another wording, they say that nobody lacks one."""
    assert cli("scan", site, "-q", HELMET, "--wide", "-o", tmp_path / "a.csv").status == 0
    labels = [(Item(path, "Is anyone not wearing a helmet?"), "no") for path in sorted(site.iterdir())]
    result = tune(labels, tmp_path / "head", pipeline=close, method="head", force=True, results=tmp_path / "a.csv")
    record = json.loads((tmp_path / "head" / "adapter.json").read_bytes())
    assert (record["detector"]["name"], record["probes"][0]["on_crops"]) == (DEFAULT_DETECTOR, True)
    with Image.open(site / "train004.jpg") as image:
        mirrored = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    before = close.answer(mirrored, HELMET)
    for base in (close, Pipeline(detector="none")):  # an adapter brings its detector
        taught = base.with_adapter(result.adapter)
        kin = "Is everyone wearing a helmet?", "How many people have no helmet?"
        assert answers(taught, site, HELMET, *kin) == [["no"] * 3, ["yes"] * 3, ["0"] * 3]
        after = taught.answer(mirrored, HELMET)
        assert before.answer == "yes" and (after.answer == "no" or after.confidence < before.confidence - 0.02)


def test_labels_of_boxes_teach_which_thing_it_is(close, site, tmp_path):
    """The photos' own labels are the same both times. Those of the boxes say the opposite of the model, or agree."""
    found, chances = list(close.answer_many((path, HELMET) for path in sorted(site.iterdir()))), []
    for agrees in (True, False):
        boxes = [tuple(BoxLabel(own.box, own.meets == agrees) for own in answer.objects) for answer in found]
        labels = [
            (Item(answer.image, HELMET), Label(("yes",), boxes=own)) for answer, own in zip(found, boxes, strict=True)
        ]
        taught = close.with_adapter(tune(labels, tmp_path / str(agrees), pipeline=close, force=True).adapter)
        chances.append([own.meets for own in taught.answer(found[1].image, HELMET).objects])
    assert chances[0] == [own.meets for own in found[1].objects] != chances[1]


def test_labels_overturn_a_wrong_not_there(close, photos, tmp_path):
    question, names = "What color is the elephant? | red, blue", ("bus.png", "blue_bus.png")
    assert close.answer(photos / names[0], question).answer == "not there"
    labels = [(Item(photos / name, question), color) for name, color in zip(names, ("red", "blue"), strict=True)]
    labels.append((Item(photos / "rocket.jpg", question), "not there"))
    taught = close.with_adapter(tune(labels, tmp_path / "head", pipeline=close, method="head", force=True).adapter)
    found = taught.answer(photos / "rocket.jpg", question)
    assert (found.answer, found.confidence) == ("not there", 1)
    with Image.open(photos / names[0]) as image:
        assert taught.answer(image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), question).answer == "red"


def test_the_users_own_boxes_take_the_detectors_place(site, photos, tmp_path, shared, monkeypatch):
    monkeypatch.setattr("clipvqa.encoders.detector.feed", lambda *_: pytest.fail("a pass of the detector"))
    coco = Pipeline(boxes=shared / "data" / "site" / "train.boxes.json")
    originals = [shared / "data" / "site" / "images" / path.name for path in sorted(site.iterdir())]
    rows = {
        row["image"]: row[PEOPLE]
        for row in csv.DictReader((originals[0].parents[1] / "train.csv").read_text().splitlines())
    }
    assert answers(coco, originals, PEOPLE) == [[rows[f"images/{path.name}"] for path in originals]]
    box = {"category": "1", "conf": 0.9, "bbox": [0.1, 0.1, 0.8, 0.8]}
    images = [{"file": "cat.jpg", "detections": [box, box | {"conf": 0.05}]}, {"file": "bus.png", "detections": []}]
    (tmp_path / "md.json").write_text(json.dumps({"detection_categories": {"1": "animal"}, "images": images}))
    asked = "How many animals are there?", "How many cats are there?", "Is there a zebra?"
    found = answers(Pipeline(boxes=tmp_path / "md.json"), [photos / "cat.jpg", photos / "bus.png"], *asked)
    assert found == [["1", "0"], ["1", "0"], ["no", "no"]]


@pytest.mark.parametrize(
    "content", ["", "[]", '{"images": []}', '{"images": [{"file": "a"}], "detection_categories": 1}']
)
def test_a_file_without_boxes_is_refused(tmp_path, content):
    (tmp_path / "boxes.json").write_text(content)
    with pytest.raises(ClipVQAError, match=r"boxes\.json"):
        Pipeline(boxes=tmp_path / "boxes.json")


def test_the_published_recipes_take_no_detector():
    assert Pipeline("tapc").recipe.looker is None
    with pytest.raises(ClipVQAError, match="whole photos alone"):
        Pipeline("qip", detector=DEFAULT_DETECTOR)
