"""The second look, beside whole photos alone: python benchmarks/single_things.py [PART ...] [--split train] [--rows N]

presence  scenes, aquarium: each noun of each photo. `objects` and `logic` are parts of their own.
tags      the same nouns as --tags.
site      someone without a helmet or a vest, in several wordings; its boxes; and 50 labels from train.
counts    scenes and aquarium; and left or right.
absent    VQA's questions about a noun of `objects`, asked of photos that lack it.
colors    the questions of color and material in vqa, daquar and shapes, which a crop answers.
vqa       the change in accuracy, from the rows that the second look answers otherwise. Also `shapes` and `daquar`.
time      a first scan of one question and of twenty, against --detector none. Run nothing else meanwhile.

Choose settings with --split train. A run can be stopped, and goes on from the cache.
"""

import argparse
import json
import random
import re
import shutil
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from experiments import compared, points
from folder_job import asked, entries, means, wide
from public_data import QUESTIONS, SHARED, labelled, save_result, sized, timed

from clipvqa import Item, Pipeline, tune
from clipvqa.evaluation.metrics import MIX, answer_type, score
from clipvqa.evaluation.questions import count_error
from clipvqa.photos.images import open_picture
from clipvqa.scoring.engine import meet
from clipvqa.scoring.geometry import inside
from clipvqa.tables.answers import NOT_THERE
from clipvqa.tables.box_labels import BoxLabel
from clipvqa.tables.items import read_labelled

WORDINGS = [
    "Is there a person without a {}?",
    "Is there a worker without a {}?",
    "Is anyone not wearing a {}?",
    "Can you see someone with no {} in this photo?",
    "Does any worker lack a {}?",
]
OPPOSITES = ["Is everyone wearing a {}?", "Do all the workers have a {} on?"]
CLOSE, WHOLE = Pipeline(), Pipeline(detector="none")
BOTH = {"whole photos": WHOLE, "second look": CLOSE}


def true_boxes(name: str, split: str) -> dict[tuple[str, str], np.ndarray]:
    """By a photo's name and a class: x0, y0, x1, y1 in pixels."""
    coco, found = json.loads((SHARED / "data" / name / f"{split}.boxes.json").read_bytes()), {}
    photos = {own["id"]: Path(own["file_name"]).name for own in coco["images"]}
    classes = {own["id"]: own["name"] for own in coco["categories"]}
    for own in coco["annotations"]:
        x, y, width, height = own["bbox"]
        found.setdefault((photos[own["image_id"]], classes[own["category_id"]]), []).append(
            [x, y, x + width, y + height]
        )
    return {key: np.array(boxes, float) for key, boxes in found.items()}


def chances(answers: list[tuple]) -> np.ndarray:
    return np.array([[a.confidence if a.answer == "yes" else 1 - a.confidence for a in column] for column in answers])


def calibration_error(chance: np.ndarray, true: np.ndarray) -> float:
    bins = (chance * 10).astype(int).clip(max=9)
    return round(float(abs(np.bincount(bins, chance - true)).sum() / max(1, len(chance))), 3)


def of_table(name: str, split: str, rows: int | None) -> dict:
    photos, labels = wide(name, split)
    true = [own[:rows] for own in labels.values()]
    answers = {kind: asked(pipeline, photos[:rows], list(labels)) for kind, pipeline in BOTH.items()}
    first, second = map(chances, answers.values())
    doubtful = abs(first - second) > 1e-4
    error = calibration_error(second[doubtful], (np.array(true) == "yes")[doubtful])
    closer = {"rows looked at, %": round(100 * doubtful.mean(), 1), "their calibration error": error}
    return {kind: means(entries(own, true)) for kind, own in answers.items()} | closer | {"photos": len(true[0])}


def presence(split: str, rows: int | None) -> dict:
    return {name: of_table(name, split, rows) for name in ("scenes", "aquarium")}


def tags(split: str, rows: int | None) -> dict:
    found = {}
    for name in ("aquarium", "scenes"):
        photos, labels = wide(name, split)
        listed, true = (
            [re.sub(r"(Is|Are) there (an? )?|\?", "", question) for question in labels],
            [own[:rows] for own in labels.values()],
        )
        answers = {
            "questions": asked(CLOSE, photos[:rows], list(labels)),
            "tags": asked(Pipeline(tags=listed), photos[:rows], []),
        }
        found[name] = {kind: means(entries(own, true)) for kind, own in answers.items()}
    return found


def site(split: str, rows: int | None) -> dict:
    (photos, labels), found = wide("site", split), {}
    for thing in ("helmet", "safety vest"):
        true = labels[question := WORDINGS[0].format(thing)]
        for kind, pipeline in BOTH.items():
            found[f"{thing}, {kind}"] = figures(asked(pipeline, photos, [question]), true)
        said = chances(asked(CLOSE, photos, [own.format(thing) for own in WORDINGS + OPPOSITES])) >= 0.5
        said[len(WORDINGS) :] ^= True
        found[f"{thing}, wordings alike, %"] = round(100 * float((said == said[0]).all(0).mean()), 1)
    question, offenders = WORDINGS[0].format("helmet"), true_boxes("site", split)
    (answers,) = asked(CLOSE, photos, [question])
    hits = [
        (inside(offenders[photo.name, "no-helmet"], np.array([o.box for o in found.objects if o.meets])) > 0.5).any()
        for photo, found, label in zip(photos, answers, labels[question], strict=True)
        if found.answer == label == "yes"
    ]
    found["helmet, right yeses with a box on an offender, %"] = round(100 * sum(hits) / max(1, len(hits)), 1)
    pool = [(item, label) for item, label in labelled("site", "train") if item.question == question]

    def taught(sample: list) -> float:
        with tempfile.TemporaryDirectory() as folder:
            adapter = tune(sample, f"{folder}/head", pipeline=CLOSE).adapter
            answers = asked(CLOSE.with_adapter(adapter) if adapter else CLOSE, photos, [question])
        return figures(answers, labels[question])["f1"]

    for name, rows in {"labels": pool, "labels with their boxes": with_box_labels(pool)}.items():
        samples = (random.Random(seed).sample(rows, min(50, len(rows))) for seed in range(sized(5, 1)))
        found[f"helmet, F1 after 50 {name}, by seed"] = list(map(taught, samples))
    people = [
        (Item(photo, "How many people are there?"), n)
        for photo, n in zip(photos, labels["How many people are there?"], strict=True)
    ]
    return found | {"people": counted(people)}


def with_box_labels(rows: list) -> list:
    """A found person meets the condition if a head that the data marks as bare lies in the top half of the box."""
    heads, found = true_boxes("site", "train"), []
    for (item, label), answer in zip(rows, CLOSE.answer_many(item for item, _ in rows), strict=True):
        bare = heads.get((Path(item.image).name, "no-helmet"), np.empty((0, 4)))
        tops = [(x0, y0, x1, (y0 + y1) / 2) for x0, y0, x1, y1 in (own.box for own in answer.objects)]
        meets = (inside(bare, np.array(tops).reshape(-1, 4)) > 0.5).any(0).tolist()
        found.append((item, replace(label, boxes=tuple(map(BoxLabel, (own.box for own in answer.objects), meets)))))
    return found


def figures(answers: list[tuple], true: list[str]) -> dict:
    (entry,) = entries(answers, [true])
    return {name: entry.get(name) for name in ("precision", "recall", "f1", "average_precision")}


def rows_of(name: str, rows: int | None) -> list[tuple[Item, str]]:
    return [(item, label.answers[0]) for item, label in read_labelled(SHARED / "data" / f"{name}.jsonl")][:rows]


def counted(rows: list[tuple[Item, str]]) -> dict:
    answers = [found.answer for found in CLOSE.answer_many(item for item, _ in rows)]
    true = np.array([int(label) for _, label in rows])
    errors = np.array([count_error(answer, label) for answer, (_, label) in zip(answers, rows, strict=True)])
    return {
        "rows": len(rows),
        "exactly right, %": round(100 * float((errors == 0).mean()), 1),
        "mean error": round(float(errors.mean()), 2),
        "answered 0, %": round(100 * answers.count("0") / len(rows), 1),
        "of two or more, exactly right, %": round(100 * (errors[true > 1] == 0).sum() / max(1, (true > 1).sum()), 1),
        "of five or more, error over count, %": round(100 * errors[true > 4].sum() / max(1, true[true > 4].sum()), 1),
    }


def counts(split: str, rows: int | None) -> dict:
    found = {name: counted(rows_of(f"{name}/{split}.counts", rows)) for name in ("scenes", "aquarium")}
    items, true = zip(*rows_of(f"scenes/{split}.positions", rows), strict=True)
    right = [
        (found.answer == "yes") == (label == "yes") for found, label in zip(CLOSE.answer_many(items), true, strict=True)
    ]
    return found | {"left or right, %": round(100 * float(np.mean(right)), 1)}


def is_absent(items: list[Item]) -> list[bool]:
    """Whether the answer is `not there`, which needs neither T5 nor the candidates."""
    subjects, found = [query.meaning.subject for query in CLOSE.recipe.queries(items)], {}
    for subject in filter(None, dict.fromkeys(subjects)):
        own = [n for n in range(len(items)) if subjects[n] == subject]
        question = CLOSE.recipe.compile(f"Is there a {subject}?")
        images = meet([question], question.embedder.photos.of([open_picture(items[n].source) for n in own]))
        found.update(zip(own, question.sight(images).taken_for_granted(subject) < 0, strict=True))
    return [bool(found.get(n)) for n in range(len(items))]


def absent(split: str, rows: int | None) -> dict:
    (photos, labels), draw, items = wide("objects", split), random.Random(0), []
    questions = [
        item.question for item, _ in labelled("vqa", split) if not item.question.lower().startswith("how many")
    ]
    for asks, true in labels.items():
        noun = re.sub(r"Is there an? (pair of )?|\?", "", asks)
        about = [question for question in questions if re.search(rf"\bthe {noun}s?\b", question.lower())]
        lacking = [photo for photo, label in zip(photos[:rows], true, strict=False) if label == "no"]
        items += [Item(draw.choice(lacking), question) for question in about if lacking]
    return {"rows": len(items), "not there, %": round(100 * sum(is_absent(items)) / max(1, len(items)), 1)}


def changed(name: str, split: str, rows: int | None) -> dict:
    """`not there` counts as wrong. The other rows have the same answers with and without the detector."""
    every = labelled(name, split)
    items, labels = zip(*(random.Random(0).sample(every, min(rows, len(every))) if rows else every), strict=True)
    queries, gone = CLOSE.recipe.queries(items), is_absent(list(items))
    differ = [n for n, query in enumerate(queries) if gone[n] or query.has_boxes]
    before = WHOLE.answer_many(items[n] for n in differ)
    after = iter(CLOSE.answer_many(items[n] for n in differ if not gone[n]))
    gains, types = np.zeros(len(items)), np.array(list(map(answer_type, labels)))
    for n, old in zip(differ, before, strict=True):
        gains[n] = 100 * (score(NOT_THERE if gone[n] else next(after).answer, labels[n]) - score(old.answer, labels[n]))
    found = {kind: round(float(gains[types == kind].mean()), 2) for kind in MIX if kind in types}
    if name == "vqa" and len(found) == len(MIX):
        gains = gains * [MIX[kind] / (types == kind).mean() for kind in types]
    total = {
        "gain": round(float(gains.mean()), 2),
        "its standard error": round(float(gains.std() / len(gains) ** 0.5), 2),
    }
    return total | found | {"rows": len(items), "answered otherwise": len(differ), "not there": sum(gone)}


def colors(split: str, rows: int | None) -> dict:
    found = {}
    for name in ("vqa", "daquar", "shapes"):
        every = labelled(name, split)
        queries = CLOSE.recipe.queries([item for item, _ in every])
        if own := [row for row, query in zip(every, queries, strict=True) if query.meaning.surface][:rows]:
            found[name] = compared(own, points(WHOLE, own), points(CLOSE, own))
    return found


def time(split: str, rows: int | None) -> dict:
    """The models are loaded, and the questions' texts cached, by a scan of other photos."""
    photos, found = wide("scenes", split)[0], {}
    nouns = random.Random(0).sample(list(wide("scenes", split)[1]), sized(20, 2))
    for name, questions in {"one question": QUESTIONS[:1], "twenty of presence": nouns}.items():
        for kind, detector in {"whole photos": "none", "second look": None}.items():
            with tempfile.TemporaryDirectory() as top:
                pipeline, folder = Pipeline(detector=detector, cache_dir=f"{top}/cache"), Path(top, "photos")
                folder.mkdir()
                for photo in photos[: rows or 100]:
                    shutil.copy(photo, folder)
                list(
                    pipeline.scan(
                        photos[-2:], [*questions, "How many people are there?"][: None if not detector else -1]
                    )
                )
                first, again = (timed(lambda: list(pipeline.scan(folder, questions)))[1] for _ in range(2))  # noqa: B023
                size = sum(file.stat().st_size for file in pipeline.recipe.embedder.cache.indexes.rglob("*.*"))
                count = len(list(folder.iterdir()))
                found[f"{name}, {kind}"] = {
                    "seconds": first,
                    "again": again,
                    "KB a photo": round(size / count / 1e3),
                    "photos": count,
                }
    return found


PARTS = {part.__name__: part for part in (presence, tags, site, counts, absent, colors, time)}
PARTS |= {name: partial(of_table, name) for name in ("objects", "logic")}
PARTS |= {name: partial(changed, name) for name in ("vqa", "shapes", "daquar")}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--split", choices=["train", "val"], default="val")
    parser.add_argument("--rows", type=int, help="only so many photos or questions")
    options = parser.parse_args()
    for part in options.parts:
        print(part, json.dumps(result := PARTS[part](options.split, options.rows), indent=1), flush=True)
        if options.split == "val":
            save_result("single_things.json", part, result)
