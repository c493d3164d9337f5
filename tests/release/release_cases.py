"""What is asked of a release. `record.py` saves its replies, and `test_release.py` asks today's code the same.

Only public names are used, so that this runs on every release.
"""

import dataclasses
import inspect
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import typer
from PIL import Image

import clipvqa
from clipvqa import Entailer, Item, Pipeline
from clipvqa.cli import app

STORED = Path(os.path.relpath(Path(__file__).parent / "4a901b2"))  # an adapter records its model's path
SIGLIP, SMALL_T5 = "google/siglip-base-patch16-224", "google/flan-t5-small"
WORDS = (
    "red|green|blue|white|black|brown|cat|dog|giraffe|zebra|horse|bus|train|pizza|vase|flowers|tennis|baseball|"
    "kitchen|street|field|man|woman|grass|table|0|1|2|3|4|5"
).split("|")
QUESTIONS = [
    "Is there a giraffe?",
    "Is there no person?",
    "Is the sky blue?",
    "How many animals are there?",
    "Is it day or night?",
    "What animal is this?",
    "What color is the wall?",
    "What place is this? | zoo, kitchen, street",
    "How many people are there? | 0, 1, 2",
]
RECIPES = {
    "fused": {"t5": SMALL_T5, "vocab": WORDS, "keep": 16, "profile": STORED / "profile.json"},
    "tapc": {"t5": "google-t5/t5-small", "vocab": WORDS, "keep": 6},
    "qip": {"vocab": WORDS[4:16]},
}
ADAPTERS = ("head", "binor", "bitfit", "full", "udam", "tds", "read")
SENTENCES = ["a red dot", "a blue dot", "nothing"]


def tiny(**options):
    """The stored model is a SigLIP of a few kilobytes, with random weights."""
    settings = {"t5": SMALL_T5, "vocab": WORDS, "keep": 16, "profile": STORED / "profile.json", "precision": "fp32"}
    return Pipeline(model=str(STORED / "model"), template_method="t5", **settings | options)


def pictures(folder):
    (folder / "photos").mkdir(exist_ok=True)
    for n in range(12):
        rng = np.random.RandomState(n)  # whose stream NumPy promises to keep
        blocks = np.kron(rng.randint(0, 256, (2, 2, 3)), np.ones((8, 8, 1)))
        Image.fromarray((0.8 * blocks + rng.randint(0, 50, (16, 16, 3))).astype(np.uint8)).save(
            folder / "photos" / f"{n}.png"
        )
    return [folder / "photos" / f"{n}.png" for n in range(12)]


def replies(pipeline, photos):
    found = pipeline.answer_many((Item(photo, question) for photo in photos for question in QUESTIONS), top_k=3)
    return [{c.answer: c.confidence for c in result.candidates} for result in found]


def real_replies(recipe, shared):
    photos = sorted((shared / "data" / "vqa" / "images").glob("*.jpg"))[:5]
    route = {} if recipe == "qip" else {"template_method": "t5"}
    return replies(Pipeline(recipe, model=SIGLIP, precision="fp32", **route, **RECIPES[recipe]), photos)


def default_model_replies(shared, **options):
    """With a head that was tuned on the release's default model and profile, neither of which is named here."""
    photos = sorted((shared / "data" / "vqa" / "images").glob("*.jpg"))[:3]
    settings = {"t5": SMALL_T5, "vocab": WORDS, "keep": 16, "template_method": "t5", "precision": "fp32"} | options
    if not (adapter := STORED / "adapters" / "default").exists():
        labels = [(Item(photos[0], QUESTIONS[0]), "yes"), (Item(photos[1], QUESTIONS[5]), "none")]
        clipvqa.tune(labels, adapter, pipeline=Pipeline(**settings), method="head", force=True)
        adapter.with_name("default.curve.png").unlink()
    return replies(Pipeline(adapter=adapter, **settings), photos)


def adapter_replies(name, photos):
    """The first of these photos was among the labelled ones."""
    return replies(tiny(adapter=name and STORED / "adapters" / name), photos[7:11])


def entailments(photos):
    entailer = Entailer(STORED / "entailment.head", tiny())
    found = [entailer.predict(photo, sentence) for photo in photos for sentence in SENTENCES]
    return [{result.label: result.confidence} for result in found]


def sample_of_vqa(shared):
    return random.Random(0).sample((shared / "data" / "vqa" / "val.jsonl").read_text().splitlines(), 60)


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
        found[name] = [] if name == "ClipVQAError" else parameters(value)
        for member, inner in vars(value).items() if inspect.isclass(value) else []:
            if not member.startswith("_") or member == "__call__":
                if inspect.isfunction(inner):
                    found[f"{name}.{member}"] = parameters(inner)
                elif isinstance(inner, property) and not dataclasses.is_dataclass(value):
                    found[f"{name}.{member}"] = []
    return found


def command(*arguments):
    done = subprocess.run([sys.executable, "-m", "clipvqa", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def output_fields(folder, run):
    """The fields of each command's output, as paths. `folder` has the pictures, and the stored tables."""

    def paths(value, prefix=""):
        if isinstance(value, list):
            return {path for inner in value for path in paths(inner, prefix)}
        inner = value.items() if isinstance(value, dict) else []
        return {prefix} | {path for name, part in inner for path in paths(part, f"{prefix}/{name}")}

    def written(name, *arguments):
        run(*arguments, "-o", folder / f"{name}.json")
        return json.loads((folder / f"{name}.json").read_text())

    model, photo, labels = ["--model", STORED / "model"], folder / "photos" / "0.png", folder / "labels.csv"
    text = ["--t5", SMALL_T5, "--template-method", "t5"]
    both, scan = [*model, *text, "--keep", "4"], ["scan", folder / "photos", "-q", QUESTIONS[0], "-q", QUESTIONS[7]]
    printed = {
        "answer": ["answer", photo, QUESTIONS[5], "--explain", *both],
        "eval": ["eval", labels, *both],
        "eval --adapt": ["eval", labels, "--adapt", "tent", *both],
        "tune": ["tune", labels, "-o", folder / "new", "--method", "head", "--force", *both],
        "entail train": ["entail", "train", folder / "pairs.csv", "-o", folder / "new.head", *model],
        "entail predict": ["entail", "predict", STORED / "entailment.head", photo, "a dot", *model],
        "cache info": ["cache", "info", "--cache-dir", folder / "empty"],
    }
    outputs = {name: json.loads(run(*arguments, "--json")) for name, arguments in printed.items()} | {
        "batch": written("batch", "batch", labels, *both),
        "scan": written("scan", *scan, "--explain", *both),
        "scan --wide": written("wide", *scan, "--wide", *both),
        "templates": written("templates", "templates", labels, *text),
        "pick": written("pick", "pick", folder / "results.jsonl", *model),
    }
    return {name: sorted(paths(output)) for name, output in outputs.items()}
