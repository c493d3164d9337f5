"""Record a release: PYTHONPATH=ITS_CHECKOUT python tests/release/record.py SHARED

What is stored must never be recorded again by later code. A new release gets a new folder, as `STORED`.
"""

import csv
import gzip
import io
import json
import os
import shutil
import sqlite3
import sys
import tempfile
import time
from contextlib import chdir, closing, redirect_stdout
from functools import partial
from pathlib import Path

import release_cases as cases
from clipvqa.entailment import fit
from release_cases import OPTIONS, PHOTOS, QUESTIONS, SCANNED, SENTENCES, SETTINGS, STORED

import clipvqa
from clipvqa import Pipeline, train_entailment, tune
from clipvqa.cli import app
from clipvqa.web import folder, review
from clipvqa.web.workspace import Workspace

# Methods that the release's pages for users don't show, and that it doesn't promise.
UNSHOWN = "check_savable compile compile_for_scan lacks predict_pairs result scan_blocks score sign".split()
YES_NO, PLACES = ["yes", "no", "no"], ["zoo", "street"]
LABELS = {
    SCANNED[0]: YES_NO,
    SCANNED[1]: ["cat", "okapi", "dog"],
    SCANNED[2]: PLACES,
    "Is the photo blurry?": ["no", "yes"],
    "How many animals are there?": ["2", "0", "12"],
}


def command(*arguments):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")) as printed:
        assert not app(list(map(str, arguments)), standalone_mode=False), arguments
    printed.seek(0)
    return printed.read()


def write_table(path, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def write_inputs():
    shutil.copytree(cases.FIRST / "model", "model")
    cases.pictures(Path("photos"))
    Path("one").mkdir()
    shutil.copy(PHOTOS[0], "one")
    Path("words.txt").write_text("\n".join(cases.WORDS))
    rows = [
        (photo.as_posix(), *question.partition(" | ")[::2], answers[n % len(answers)])
        for n, photo in enumerate(PHOTOS[:8])
        for question, answers in LABELS.items()
    ]
    write_table("labels.csv", [("image", "question", "choices", "answer"), *rows])
    things = [f"Is there a {thing}?" for thing in ("cat", "dog", "bus", "vase", "horse")]
    rows = [(photo.as_posix(), *(YES_NO[(n + k) % 3] for k in range(5))) for n, photo in enumerate(PHOTOS)]
    write_table("things.csv", [("image", *things), *rows])
    pairs = [(a, b, "entailment" if a == b else "contradiction") for a in SENTENCES for b in SENTENCES]
    write_table("pairs.csv", [("sentence1", "sentence2", "gold_label"), *pairs])


def write_learned():
    tiny = partial(Pipeline, model="model", **SETTINGS)
    learn = partial(tune, "labels.csv", pipeline=tiny(), force=True)
    learn("adapters/probe", method="head")
    learn("adapters/head", method="head", scope="all")
    learn("adapters/binor", method="binor", epochs=1, learning_rate=0.01, demonstrations="yes")
    learn("adapters/stacked", method="head", pipeline=tiny(adapter="adapters/binor"))
    command("profile", "fit", "things.csv", "-o", "profile.json", *OPTIONS)
    fit.Fitting = partial(fit.Fitting, hidden=32, members=2)  # to keep the file small
    train_entailment("pairs.csv", "entailment.head", pipeline=tiny(), center="photos")


def write_results():
    for suffix in cases.FORMATS:
        command(*cases.SCAN, "--top-k", "2", "-o", f"long.{suffix}")
        command(*cases.SCAN, "--wide", "-o", f"wide.{suffix}")
    command(*cases.SCAN, "--wide", "--adapter", "adapters/binor", "-o", "adapted.csv")
    command("index", "one", "--precision", "fp32")
    command("pick", "long.csv", "-n", "6", "-o", "picked.csv", *OPTIONS)
    command("pick", "long.csv", "--audit", "-n", "24", "-o", "audit.csv")
    header, *rows = csv.reader(Path("audit.csv").read_text().splitlines())
    answers = {question.partition(" | ")[0]: own for question, own in LABELS.items()}
    write_table("audit.csv", [header, *([*row[:-1], answers[row[1]][n % 2]] for n, row in enumerate(rows))])
    for name, arguments in (cases.EXPORTS | {"report.html": cases.REPORT}).items():
        command(*arguments, "-o", name)


def use_page():
    """Open the folder, scan it, label ten rows against the model, and teach."""

    def wait():
        while space.jobs.last.running:
            time.sleep(0.1)
        assert not space.jobs.last.error, space.jobs.last.error

    space = Workspace({"model": "model", **SETTINGS}, None)
    folder.open_path(space, "photos")
    folder.scan(space, "\n".join(SCANNED), replace=False)
    wait()
    rarest = min(("zoo", "kitchen", "street"), key=space.review.results.columns[2].answers.count)
    for n in range(10):
        review.label(space, space.version, [2, n], rarest)
    review.teach(space, space.version)
    wait()
    assert space.review.is_taught


def store(path, data):
    packed = gzip.compress(data, mtime=0)
    is_worth_it = len(data) > max(3000, 1.5 * len(packed))
    path.parent.mkdir(parents=True, exist_ok=True)
    Path(f"{path}{'.gz' * is_worth_it}").write_bytes(packed if is_worth_it else data)


def store_job(work):
    """Of the stage cache, only what made each file of results. Learning curves are left out for their size."""
    shutil.copytree(work, copy := work.with_name("copy"), ignore=shutil.ignore_patterns("model", "*.curve.png"))
    for path in copy.rglob("*.sqlite"):
        with closing(sqlite3.connect(path)) as database:
            thin = "DELETE FROM entries WHERE stage != 'provenance';" * path.name.startswith("cache")
            database.executescript(f"{thin} PRAGMA page_size = 512; VACUUM")
    for path in filter(Path.is_file, copy.rglob("*")):
        store(STORED / "job" / path.relative_to(copy), path.read_bytes())


def store_json(name, content):
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
    store(STORED / f"{name}.json", f"{{\n{lines}\n}}\n".encode())


def store_answers(name, pipeline, photos):
    answers = {"answer_many": cases.replies(pipeline, sorted(photos.iterdir())), "find": cases.found(pipeline, photos)}
    assert len(answers["answer_many"]) == 12 * len(QUESTIONS)
    assert all(answers["answer_many"])
    cases.assert_same_answers(cases.scanned(pipeline, photos), answers["answer_many"])  # so one record serves both
    store_json(f"answers/{name}", answers)


def main(shared, work):
    STORED.mkdir()
    write_inputs()
    write_learned()
    write_results()
    use_page()
    store_job(work)
    for name, options in cases.TINY.items():
        store_answers(name, Pipeline(**SETTINGS, **options), Path("photos"))
    store_answers("default", Pipeline(**SETTINGS), cases.real_photos(shared, work / "real"))
    entailments = cases.entailments("entailment.head", Pipeline(precision="fp32"), PHOTOS)
    store_json("answers/entailment", {"predict": entailments})
    store_json("audit", json.loads(command(*cases.AUDIT)))
    store_json("interface", {n: parts for n, parts in cases.interface().items() if n.split(".")[-1] not in UNSHOWN})
    store_json("fields", cases.output_fields(command))


if __name__ == "__main__":
    print("Recording", Path(clipvqa.__file__).parent)
    shared = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as temporary:
        (work := Path(temporary, "job")).mkdir()
        os.environ["CLIPVQA_CACHE_DIR"] = str(work / "cache")
        with chdir(work):
            main(shared, work)
