"""What is asked of a release. `record.py` saves its replies, and the tests ask today's code the same.

Only public names are used, so that this runs on every release.
"""

import dataclasses
import inspect
import json
from pathlib import Path

import numpy as np
import pytest
import typer
from PIL import Image

import clipvqa
from clipvqa import Entailer, Item
from clipvqa.cli import app

FIRST, STORED = Path(__file__).parent / "4a901b2", Path(__file__).parent / "441e5bb"
SMALL_T5 = "google/flan-t5-small"
WORDS = (
    "red|green|blue|white|black|brown|cat|dog|giraffe|zebra|horse|bus|train|pizza|vase|flowers|tennis|baseball|"
    "kitchen|street|field|man|woman|grass|table|0|1|2|3|4|5"
).split("|")
KINDS = {
    "presence": ["Is there a person?", "Is there a chair?", "Can you see any vehicles?"],
    "logic": ["Is there a dog or a cat?", "Is there no person?", "Is there a person but no car?"],
    "quality": ["Is the photo blurry?", "Is the photo dark?", "Is it day or night?"],
    "yes/no": ["Is it raining?", "Was this taken in winter?", "Is it crowded?"],
    "count": ["How many people are there?", "How many animals are there?", "How many chairs are there? | 0, 1, 2"],
    "open": ["What animal is this?", "What is in the picture?", "What sport is this?"],
    "choices": [
        "What place is this? | zoo, kitchen, street",
        "Is this a dog or a cat?",
        "What color is it? | red, blue",
    ],
    "catch-all": [
        "Is it a dog, a bus, or neither?",
        "What color is it? | red, green, other",
        "Is it a kitchen, a street, or something else?",
    ],
}
QUESTIONS = [question for own in KINDS.values() for question in own]
SOUGHT = {"a person": QUESTIONS[0], "Is there a dog or a cat?": QUESTIONS[3]}  # by `find`, and as `scan` asks it
DESCRIBED = ["blurry", "two men walk down a wet street"]
SENTENCES = ["a red dot", "a blue dot", "nothing"]

# The paths below start from a job: a folder with the first release's tiny model, and what `record.py` made of it.
PHOTOS = sorted(Path("photos", f"{n}.png") for n in range(12))
SETTINGS = {"t5": SMALL_T5, "vocab": WORDS, "keep": 16, "template_method": "t5", "precision": "fp32"}
TINY = {
    "tiny": {"model": "model"},
    "profile": {"profile": "profile.json"},
    "probe": {"adapter": "adapters/probe"},
    "head": {"adapter": "adapters/head"},
    "binor": {"adapter": "adapters/binor"},
    "stacked": {"adapter": ["adapters/binor", "adapters/stacked"]},
    "taught": {"adapter": "photos.answers.adapter"},
}
SCANNED = [QUESTIONS[0], QUESTIONS[15], QUESTIONS[18]]
FORMATS = ("jsonl", "json", "csv", "tsv", "xlsx", "parquet")
EXPORTS = {
    f"export-{shape}.{suffix}": ["export", "long.csv", "--labels", "audit.csv", f"--{shape}"]
    for shape in ("long", "wide")
    for suffix in ("csv", "xlsx")
}
OPTIONS = ["--model", "model", "--precision", "fp32", "--vocab", "words.txt", "--keep", "16"]
OPTIONS += ["--t5", SMALL_T5, "--template-method", "t5"]
SCAN = ["scan", "photos", *(part for question in SCANNED for part in ("-q", question)), *OPTIONS]
REPORT = ["export", "long.csv", "--labels", "audit.csv", "--thumbnails", "1"]
AUDIT = ["eval", "audit.csv", "--predictions", "long.csv", "--json"]


def real_photos(shared, folder):
    """A folder with a dozen public photos."""
    folder.mkdir()
    for photo in sorted((shared / "data" / "vqa" / "images").glob("*.jpg"))[:12]:
        (folder / photo.name).write_bytes(photo.read_bytes())
    return folder


def pictures(folder):
    folder.mkdir()
    for n in range(12):
        rng = np.random.RandomState(n)  # whose stream NumPy promises to keep
        blocks = np.kron(rng.randint(0, 256, (2, 2, 3)), np.ones((8, 8, 1)))
        Image.fromarray((0.8 * blocks + rng.randint(0, 50, (16, 16, 3))).astype(np.uint8)).save(folder / f"{n}.png")
    return [folder / f"{n}.png" for n in range(12)]


def ranked(results):
    return [{c.answer: c.confidence for c in result.candidates} for result in results]


def assert_same_answers(found, recorded):
    """The same candidates in the same order, but for ties."""
    for number, (now, then) in enumerate(zip(found, recorded, strict=True)):
        assert list(now.values()) == pytest.approx(list(then.values()), abs=0.002), (number, now, then)
        for answer, confidence in now.items():
            assert confidence == pytest.approx(then.get(answer, min(then.values())), abs=0.002), (number, now, then)


def replies(pipeline, photos, questions=QUESTIONS):
    return ranked(pipeline.answer_many((Item(photo, question) for photo in photos for question in questions), top_k=3))


def scanned(pipeline, folder):
    return ranked(result for results in pipeline.scan(folder, QUESTIONS, top_k=3) for result in results)


def found(pipeline, folder):
    """For each search, each photo's score by its name. The records of 441e5bb list them in the order of the names."""
    searches = {query: {"query": query} for query in (*SOUGHT, *DESCRIBED)} | {"like": {"like": min(folder.iterdir())}}
    return {
        name: {Path(f.image).name: f.score for f in clipvqa.find(folder, **search, pipeline=pipeline)}
        for name, search in searches.items()
    }


def entailments(head, pipeline, photos):
    entailer = Entailer(head, pipeline)
    results = [entailer.predict(photo, sentence) for photo in photos for sentence in SENTENCES]
    return [{result.label: result.confidence} for result in results]


def interface():
    """Each public callable's parameters, each record's fields, and each command's arguments and flags."""

    def parameters(function):
        return [f"{p.name}: {p.kind.name}" for p in inspect.signature(function).parameters.values()]

    def commands(group, prefix):
        for name, command in group.commands.items():
            if hasattr(command, "commands"):
                yield from commands(command, f"{prefix} {name}")
            else:
                yield f"{prefix} {name}", [flag for parameter in command.params for flag in parameter.opts]

    found = dict(commands(typer.main.get_command(app), "clipvqa"))
    for name in clipvqa.__all__:
        value = getattr(clipvqa, name)
        found[name] = parameters(value) if callable(value) and name != "ClipVQAError" else []
        for member, inner in vars(value).items() if inspect.isclass(value) else []:
            if not member.startswith("_") or member == "__call__":
                if inspect.isfunction(inner):
                    found[f"{name}.{member}"] = parameters(inner)
                elif isinstance(inner, property) and not dataclasses.is_dataclass(value):
                    found[f"{name}.{member}"] = []
    return found


def output_fields(run):
    """The fields of each command's output in a job, as paths."""

    def paths(value, prefix=""):
        if isinstance(value, list):
            return {path for inner in value for path in paths(inner, prefix)}
        inner = value.items() if isinstance(value, dict) else []
        return {prefix} | {path for name, part in inner for path in paths(part, f"{prefix}/{name}")}

    def written(name, *arguments):
        run(*arguments, "-o", f"new-{name}.json")
        return json.loads(Path(f"new-{name}.json").read_bytes())

    model = ["--model", "model"]
    printed = {
        "answer": ["answer", PHOTOS[0], SCANNED[1], "--explain", *OPTIONS],
        "answer, presence": ["answer", PHOTOS[0], QUESTIONS[3], "--explain", *OPTIONS],
        "eval": ["eval", "labels.csv", *OPTIONS],
        "eval --adapt": ["eval", "labels.csv", "--adapt", "tent", *OPTIONS],
        "tune": ["tune", "labels.csv", "-o", "new", "--method", "head", "--force", *OPTIONS],
        "entail train": ["entail", "train", "pairs.csv", "-o", "new.head", *model],
        "entail predict": ["entail", "predict", "entailment.head", PHOTOS[0], "a dot", *model],
        "cache info": ["cache", "info", "--cache-dir", "empty"],
    }
    outputs = {name: json.loads(run(*arguments, "--json")) for name, arguments in printed.items()} | {
        "batch": written("batch", "batch", "labels.csv", *OPTIONS),
        "scan": written("scan", *SCAN, "--explain"),
        "scan --wide": written("wide", *SCAN, "--wide"),
        "templates": written("templates", "templates", "labels.csv", "--t5", SMALL_T5, "--template-method", "t5"),
        "pick": written("pick", "pick", "long.jsonl", *model),
        "export": written("export", "export", "long.jsonl"),
        "find": written("find", "find", "photos", "a person", *OPTIONS),
    }
    return {name: sorted(paths(output)) for name, output in outputs.items()}
