"""The two promises: what release 441e5bb's docs show keeps working, and what it stored opens whole."""

import csv
import gzip
import hashlib
import json
import os
import random
import re
import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import openpyxl
import pytest
import release_cases as cases
import torch
from conftest import ROOT, read_rows
from release_cases import FORMATS, OPTIONS, PHOTOS, QUESTIONS, SCANNED, SETTINGS, STORED, assert_same_answers

from clipvqa import Item, Pipeline, tune
from clipvqa.jobs.plan import line_of
from clipvqa.learning.training.teaching import apply_again
from clipvqa.web.state import state
from clipvqa.web.workspace import Workspace

REMOVED = ["--train-mixing", "--skip-unreachable"]


def recorded(name):
    """Larger files are stored in gzip."""
    (path,) = STORED.glob(f"{name}.json*")
    return json.loads(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())


@pytest.fixture
def job(tmp_path, monkeypatch):
    """The working folder as the release left it, moved to here. Its cache is used only where a test names it."""
    job = shutil.copytree(STORED / "job", tmp_path.resolve() / "job")
    shutil.copytree(cases.FIRST / "model", job / "model")
    for packed in list(job.rglob("*.gz")):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
        packed.unlink()
    (memory,) = job.glob("cache/page/*.json")
    last = json.loads(memory.read_bytes()) | dict.fromkeys(("path", "folder"), str(job / "photos"))
    memory.write_text(json.dumps(last))
    memory.rename(memory.with_stem(hashlib.sha256(json.dumps(str(job)).encode()).hexdigest()[:16]))
    for path in job.glob("cache/*/*/catalog.sqlite"):
        with closing(sqlite3.connect(path)) as catalog, catalog:
            for number, folder in catalog.execute("SELECT id, path FROM folders").fetchall():
                moved = os.fsencode(job / Path(os.fsdecode(folder)).name)
                catalog.execute("UPDATE folders SET path = ? WHERE id = ?", [moved, number])
    monkeypatch.chdir(job)
    return job


@pytest.fixture
def run(cli, job):
    def run(*arguments):
        done = cli(*arguments)
        assert done.status == 0, done.err
        return done.out

    return run


@contextmanager
def image_passes():
    """The photos of each batch that any model cuts into patches."""
    batches = []

    def count(module, inputs):
        if isinstance(module, torch.nn.Conv2d):
            batches.append(len(inputs[0]))

    with torch.nn.modules.module.register_module_forward_pre_hook(count):
        yield batches


def table(path):
    """Read without clipvqa."""
    if path.endswith(".xlsx"):
        header, *rows = openpyxl.load_workbook(path).worksheets[0].values
        return [dict(zip(header, row, strict=True)) for row in rows]
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8-sig").splitlines()))


def assert_holds(now, then):
    """All that was there is there still. Fields may have been added."""
    if isinstance(then, dict):
        for name, value in then.items():
            assert_holds(now[name], value)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair)
    else:
        assert now == (pytest.approx(then, abs=0.002) if isinstance(then, float) else then)


def assert_recorded_answers(pipeline, folder, name):
    """The release's `find` left out an adapter's calibration, so a question's scores are those of its `scan`."""
    then = recorded(f"answers/{name}")
    rows, scores = then["answer_many"], then["find"]
    assert_same_answers(cases.replies(pipeline, sorted(folder.iterdir())), rows)
    assert_same_answers(cases.scanned(pipeline, folder), rows)
    for query, question in cases.SOUGHT.items() if name in ("head", "binor", "stacked") else ():
        scores[query] = [row["yes"] for row in rows[QUESTIONS.index(question) :: len(QUESTIONS)]]
    names = sorted(path.name for path in folder.iterdir())
    for query, found in cases.found(pipeline, folder).items():
        then = dict(zip(names, scores[query], strict=True))
        assert_holds({name: then[name] for name in found}, found)
        is_question = query in (*cases.SOUGHT, "blurry")  # which now gives only the photos that match
        assert set(found) >= {name for name in names if not is_question or then[name] > 0.502}


def test_every_name_parameter_command_and_flag_is_still_there_or_in_the_changelog():
    now = cases.interface()
    for name, parts in recorded("interface").items():
        if name in REMOVED:
            continue
        assert set(parts) - set(REMOVED) <= set(now[name]), name
        in_order = [part for part in parts if not part.startswith("-") and "KEYWORD_ONLY" not in part]
        in_order = [part for part in in_order if "VAR_KEYWORD" not in part]
        assert [part for part in now[name] if not part.startswith("-")][: len(in_order)] == in_order, name
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    assert [removal for removal in REMOVED if removal not in changelog] == []


def test_every_field_of_every_output_is_still_there(run):
    now = cases.output_fields(run)
    assert {name: set(paths) - set(now[name]) for name, paths in recorded("fields").items()} == {
        name: set() for name in now
    }


def test_the_default_model_gives_the_releases_answers(shared, tmp_path):
    assert_recorded_answers(Pipeline(**SETTINGS), cases.real_photos(shared, tmp_path / "real"), "default")


@pytest.mark.parametrize("name", cases.TINY)
def test_each_stored_adapter_and_profile_brings_its_model_and_gives_the_releases_answers(job, caplog, name):
    assert_recorded_answers(Pipeline(**SETTINGS, **cases.TINY[name]), Path("photos"), name)
    assert "another" not in caplog.text
    others = [recorded(f"answers/{other}")["answer_many"] for other in cases.TINY if other != name]
    assert recorded(f"answers/{name}")["answer_many"] not in others


def test_a_stored_entailment_head_gives_the_releases_labels(job):
    found = cases.entailments("entailment.head", Pipeline(precision="fp32"), PHOTOS)
    assert_same_answers(found, recorded("answers/entailment")["predict"])


@pytest.mark.parametrize(("stored", "adapter"), [("wide.csv", []), ("adapted.csv", ["--adapter", "adapters/binor"])])
def test_a_stored_index_serves_a_scan_and_a_search_with_no_image_pass(run, stored, adapter):
    options = [*adapter, "--cache-dir", "cache"]
    with image_passes() as batches:
        run(*cases.SCAN, "--wide", "-o", "again.csv", *options)
        assert len(run("find", "photos", "--like", PHOTOS[0], *OPTIONS, *options).splitlines()) == len(PHOTOS)
        assert batches == []
        Path("photos/new.png").write_bytes(PHOTOS[0].read_bytes() + b"\0")
        run(*cases.SCAN, "-o", "more.csv", *options)
        assert batches == [1]
    then = [{k: float(v) if k.endswith("confidence") else v for k, v in row.items()} for row in table(stored)]
    now = [{k: float(v) if k.endswith("confidence") else v for k, v in row.items()} for row in table("again.csv")]
    assert_holds(now, then)


def test_a_stored_index_of_the_default_model_stays_in_use(run):
    with image_passes() as batches:
        run("index", "one", "--precision", "fp32", "--cache-dir", "cache")
        stored = Pipeline(precision="fp32", cache_dir="cache").embed_images(PHOTOS[0], regions=True)
    assert batches == []
    assert stored == pytest.approx(Pipeline(precision="fp32").embed_images(PHOTOS[0], regions=True), abs=0.001)


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("shape", ["long", "wide"])
def test_stored_results_open_whole(run, job, shape, suffix):
    run("export", f"{shape}.{suffix}", "--long", "-o", "out.jsonl")
    names = ("image", "question", "choices", "answer", "confidence")
    now, then = ([[row.get(n) for n in names] for row in read_rows(job / file)] for file in ("out.jsonl", "long.jsonl"))
    assert len(then) == len(PHOTOS) * len(SCANNED)
    assert now == then


def test_stored_outputs_are_replaced_and_a_filled_audit_is_not(cli, run):
    for name, command in (cases.EXPORTS | {"report.html": cases.REPORT}).items():
        run(*command, "-o", name, "--cache-dir", "cache")
    for suffix in FORMATS:
        run(*cases.SCAN, "-o", f"wide.{suffix}", "--cache-dir", "cache")
    filled = Path("audit.csv").read_bytes()
    assert cli(*cases.SCAN, "-o", "audit.csv", "--cache-dir", "cache").status == 2
    assert Path("audit.csv").read_bytes() == filled


def test_what_made_stored_results_is_still_known(run):
    run("export", "adapted.csv", "-o", "adapted.html", "--thumbnails", "0", "--cache-dir", "cache")
    assert "binor" in Path("adapted.html").read_text(encoding="utf-8")
    tuning = ["tune", "labels.csv", "-o", "new", "--method", "head", "--force", "--results", "adapted.csv", "--json"]
    assert "--adapter binor" in " ".join(json.loads(run(*tuning, *OPTIONS, "--cache-dir", "cache"))["cautions"])


@pytest.mark.parametrize("name", cases.EXPORTS)
def test_a_stored_export_is_made_again_and_opens_whole(run, name):
    run(*cases.EXPORTS[name], "-o", f"again-{name}")
    assert_holds(table(f"again-{name}"), table(name))
    run("export", name, "--long", "-o", "out.csv")
    names = ("image", "question", "choices", "answer", "source", "confidence")
    assert_holds(table("out.csv"), [{n: row[n] for n in names} for row in table("export-long.csv")])


def test_a_stored_report_is_made_again(run):
    run(*cases.REPORT, "-o", "again.html")
    now, then = (
        re.findall(r"<(?:h2|h3|figcaption)>.*?</(?:h2|h3|figcaption)>", Path(name).read_text(encoding="utf-8"))
        for name in ("again.html", "report.html")
    )
    assert now == then != []


def test_a_stored_audit_gives_the_releases_figures(run):
    assert_holds(json.loads(run(*cases.AUDIT)), recorded("audit"))


def test_stored_picks_teach_once_filled_in(job, caplog):
    picked = table("picked.csv")
    with Path("picked.csv").open("w", newline="") as file:
        (writer := csv.DictWriter(file, list(picked[0]))).writeheader()
        writer.writerows(row | {"answer": row["suggestion"]} for row in picked)
    result = tune("picked.csv", "new", pipeline=Pipeline(model="model", **SETTINGS), method="head", force=True)
    assert (sorted(result.support), result.failed, result.picked) == ([1, 2, 3, 4, 5, 6], {}, True)
    assert "unlabelled rows are not used" not in caplog.text


def test_the_page_reopens_its_folder_with_its_labels_and_what_was_taught(job):
    space = Workspace({"model": "model", "cache_dir": "cache", **SETTINGS}, None)
    work = space.reopen()
    shown, review = state(space, None), work.review
    assert (shown["at"], shown["warnings"], shown["round"]) == (str(job / "photos"), [], 1)
    assert [question["text"] for question in shown["questions"]] == list(
        map(line_of, (Item("", q) for q in cases.SCANNED))
    )
    column, taught = review.results.columns[2], table("photos.answers.taught.csv")
    assert review.labels[column] == {n: row["answer"] for n, row in enumerate(table("photos.answers.labels.csv"))}
    assert review.current[column].answers == [row[column.name] for row in taught] != column.answers
    assert_same_answers(cases.replies(work.pipeline, PHOTOS), recorded("answers/taught")["answer_many"])


def test_a_label_that_the_release_taught_can_be_taken_back(job):
    work = Workspace({"model": "model", "cache_dir": "cache", **SETTINGS}, None).reopen()
    review, column = work.review, work.review.results.columns[2]
    assert review.current[column].answer(0) != column.answer(0)
    review.label(column, 0, None)
    apply_again(review, work.base)
    assert review.current[column].answer(0) == column.answer(0)


@pytest.mark.slow
def test_the_default_models_are_no_less_accurate(cli, shared, tmp_path):
    """Than the release is in fp32. One of the thirty rows may change sides, as it can between precisions."""
    rows = random.Random(0).sample((shared / "data" / "vqa" / "val.jsonl").read_text().splitlines(), 30)
    (tmp_path / "vqa.jsonl").write_text("\n".join(rows))
    report = cli("eval", tmp_path / "vqa.jsonl", "--images", shared / "data" / "vqa", "--json").json
    assert report["overall"]["accuracy"] >= 48.33 - 100 / 30
