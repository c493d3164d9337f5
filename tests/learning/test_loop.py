"""Pick, label, tune and pick again, on real photos."""

import csv
import json
from pathlib import Path

import pytest
from conftest import SMALL_T5, read_rows, write_rows

from clipvqa import Item, Pipeline, tune

ANIMAL, ZEBRA = "What animal is this?", "Is there a zebra?"
ANIMALS = ["zebra", "elephant"]


@pytest.fixture(scope="module")
def folder(shared, tmp_path_factory):
    """Photos that are named for their animal: twelve with one, and 24 with none."""
    data, top = shared / "data", tmp_path_factory.mktemp("animals")
    objects, logic = (list(csv.DictReader((data / name / "train.csv").open())) for name in ("objects", "logic"))
    (top / "photos").mkdir()
    for animal in [*ANIMALS, "none"]:
        question = next((name for name in objects[0] if name.endswith(f" {animal}?")), None)
        rows = (
            [r for r in objects if r[question] == "yes"]
            if question
            else [r for r in logic if r["Are there any animals?"] == "no"]
        )
        for n, row in enumerate(rows[: 6 if question else 24]):
            (top / "photos" / f"{animal} {n}.jpg").write_bytes((data / "objects" / row["image"]).read_bytes())
    (top / "vocab.txt").write_text("\n".join([*ANIMALS, "dog", "cat", "bird"]))
    return top


@pytest.fixture
def options(folder):
    return ["--t5", SMALL_T5, "--vocab", folder / "vocab.txt"]


def truth(row):
    animal = Path(row["image"]).name.split()[0]
    return animal if row["question"] == ANIMAL else "yes" if animal == "zebra" else "no"


def fill(path):
    return write_rows(path, [row | {"answer": truth(row)} for row in read_rows(path)])


def test_none_on_doubtful_rows_spares_the_clear_ones(cli, folder, options, tmp_path):
    assert cli("scan", folder / "photos", "-q", ANIMAL, "-o", tmp_path / "all.jsonl", *options).status == 0
    rows = sorted(read_rows(tmp_path / "all.jsonl"), key=lambda row: row["confidence"])
    labels = [(Item(row["image"], ANIMAL), "none") for row in rows if truth(row) == "none"][:14]
    settings = {"t5": SMALL_T5, "vocab": folder / "vocab.txt"}
    for results in (None, tmp_path / "all.jsonl"):
        done = tune(labels, tmp_path / "a", pipeline=Pipeline(**settings), method="head", results=results)
        after = Pipeline(adapter=done.adapter, **settings).answer_many(Item(row["image"], ANIMAL) for row in rows)
        pairs = [(truth(row), row["answer"], new.answer) for row, new in zip(rows, after, strict=True)]
        right = [new == old for true, old, new in pairs if old == true]
        assert (len(right) >= 10, all(right)) == (True, True)
        assert sum(new == "none" for true, _, new in pairs if true == "none") >= 17
        assert (done.questions[0].outcome, "Every label of" in done.cautions[0]) == ("one answer", True)
    assert (done.questions[0].unlabelled, {change.after for change in done.questions[0].changes}) == (22, {"none"})


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "json"])
def test_two_rounds_from_a_wide_scan(cli, folder, options, tmp_path, suffix):
    choices = f"{ANIMAL} | {', '.join(ANIMALS)}, none"
    write_rows(asked := tmp_path / "q.jsonl", [{"id": "Z", "question": ZEBRA}, {"question": choices}])
    results, first, second = tmp_path / f"all.{suffix}", tmp_path / "1" / "picks.jsonl", tmp_path / "2.jsonl"
    assert cli("scan", folder / "photos", "--questions", asked, "--wide", "-o", results, *options).status == 0
    assert cli("pick", results, "-n", 8, "--each", "-o", first).status == 0
    picked = read_rows(fill(first))
    assert [row["question"] for row in picked] == [ZEBRA] * 8 + [ANIMAL] * 8
    assert ({row["suggestion"] for row in picked[:8]}, json.dumps(picked[8]["choices"]).count(",")) == (
        {"yes", "no"},
        2,
    )

    run = cli("tune", first, "--method", "head", "-o", tmp_path / "a", "--force", *options)
    assert [line.split()[5:7] for line in run.out.splitlines()[1:2]] == [["F1", "100.0"]]
    assert ("not the folder's" in run.out, "0 of 28" in run.out, "--adapter" in run.err) == (True, True, True)
    assert (
        cli("pick", results, "-q", "z", "--labelled", first, "--adapter", tmp_path / "a", "-o", second, *options).status
        == 0
    )
    rest = read_rows(second)
    assert len({Path(row["image"]).name for row in rest + picked[:8]}) == len(rest) + 8 == 36
    (now,) = Pipeline(adapter=tmp_path / "a").answer_many([Item(rest[0]["image"], ZEBRA)])
    assert rest[0]["confidence"] == pytest.approx(now.confidence, abs=1e-3)
    judged = cli("eval", first, "--predictions", results)
    assert judged.out.startswith("These rows were picked")


def test_picks_carry_a_users_template(cli, models, swatches, tmp_path):
    asked = {"question": "Is it day?", "template": "it is day", "negated": "it is night"}
    items = write_rows(tmp_path / "items.jsonl", [{"image": str(path), **asked} for path, _ in swatches[:3]])
    cli("batch", items, "-o", tmp_path / "out.csv", "--model", models["clip"], "--t5", SMALL_T5)
    cli("pick", tmp_path / "out.csv", "-o", tmp_path / "picks.jsonl", "--model", models["clip"])
    assert [{name: row[name] for name in asked} for row in read_rows(tmp_path / "picks.jsonl")] == [asked] * 3


def test_a_folder_for_each_answer(cli, small, swatches, tmp_path):
    for path, color in swatches[:8]:
        (place := tmp_path / "sorted" / f"the_{color}s").mkdir(parents=True, exist_ok=True)
        (place / path.name).write_bytes(path.read_bytes())
    command, team = (
        ["tune", tmp_path / "sorted", "--method", "head", "-o", tmp_path / "a", *small],
        "Which team is this?",
    )
    assert "Say which question" in cli(*command).err
    assert cli(*command, "-q", team).status == 0
    assert cli("answer", swatches[21][0], team, "--adapter", tmp_path / "a", *small).out.startswith("the blues")
    judged = cli("eval", tmp_path / "sorted", "-q", team, "--adapter", tmp_path / "a", "--json", *small)
    assert judged.json["overall"]["accuracy"] == 100
