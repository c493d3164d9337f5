"""A review that knows when to stop, and what its sheet is then worth."""

import csv
from pathlib import Path

import numpy as np
import pytest
from conftest import write_rows

from clipvqa import export
from clipvqa.learning.labels.recall import cut_for, rows_needed

QUESTION = "Is there a zebra?"


@pytest.mark.parametrize(("yeses", "promises"), [(26, False), (32, True)])
def test_a_simple_random_sample_needs_about_29_yeses_for_90_percent(yeses, promises):
    sample = np.linspace(0, 1, 200), np.arange(200) >= 200 - yeses, np.full(200, 50.0)
    assert bool(cut_for(0.9, *sample)) == promises
    assert promises or 200 < rows_needed(0.9, *sample) < 300


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Results whose chances are calibrated, and the truth."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    chances = 1 / (1 + np.exp(-random.normal(-4, 4, 3000)))
    rows = [
        {
            "image": f"{n}.jpg",
            "question": QUESTION,
            "answer": "yes" if p > 0.5 else "no",
            "confidence": round(max(p, 1 - p), 6),
        }
        for n, p in enumerate(chances)
    ]
    write_rows(Path("a.jsonl"), rows)
    return {f"{n}.jpg": "yes" if own else "no" for n, own in enumerate(random.random(3000) < chances)}


def fill(name, truth):
    rows = list(csv.DictReader(Path(name).read_text(encoding="utf-8-sig").splitlines()))
    with Path(name).open("w", newline="") as file:
        (table := csv.DictWriter(file, list(rows[0]))).writeheader()
        table.writerows(row | {"answer": truth[row["image"]]} for row in rows)
    return rows


def test_the_review_catches_its_share_and_the_report_judges_the_delivered_sheet(cli, job):
    assert cli("pick", "a.jsonl", "--audit", "-n", 600, "-o", "audit.csv").status == 0
    audit = fill("audit.csv", job)
    run = cli("pick", "a.jsonl", "--recall", 0.85, "--labelled", "audit.csv", "-o", "review.csv")
    review = fill("review.csv", job)
    assert (run.status, f"Look at {len(review):,} rows" in run.out, "95% confidence" in run.out) == (0, True, True)
    chances = [
        float(row["confidence"]) if row["suggestion"] == "yes" else 1 - float(row["confidence"]) for row in review
    ]
    seen = [row["image"] for row in audit + review]
    caught = sum(job[image] == "yes" for image in seen) / list(job.values()).count("yes")
    assert (chances, len(set(seen))) == (sorted(chances, reverse=True), len(seen))
    assert caught >= 0.85 and len(seen) < 1500
    export("a.jsonl", "r.html", labels=["audit.csv", "review.csv"], thumbnails=0)
    page = Path("r.html").read_text()
    assert page.index("the share that is right: 100% (100 to 100)") < page.index("for the model&#39;s answers")


def test_an_audit_that_is_too_small_says_by_how_much(cli, job):
    wanted = ["pick", "a.jsonl", "--recall", 0.95, "-o", "review.csv"]
    assert "has no audit" in cli(*wanted).err
    cli("pick", "a.jsonl", "--audit", "-n", 40, "-o", "audit.csv")
    fill("audit.csv", job)
    run = cli(*wanted, "--labelled", "audit.csv")
    assert (run.status, "That takes about" in run.err, Path("review.csv").exists()) == (2, True, False)


def test_a_later_label_of_an_audited_row_counts(cli, job):
    cli("pick", "a.jsonl", "--audit", "-n", 400, "-o", "audit.csv")
    sure = [
        row["image"] for row in fill("audit.csv", job) if row["suggestion"] == "no" and float(row["confidence"]) > 0.999
    ]
    Path("fix.csv").write_text("\n".join(["image,question,answer", *(f"{image},{QUESTION},yes" for image in sure)]))
    wanted = ["pick", "a.jsonl", "--recall", 0.85, "--labelled", "audit.csv"]
    cli(*wanted, "-o", "before.csv"), cli(*wanted, "--labelled", "fix.csv", "-o", "after.csv")
    assert len(fill("after.csv", job)) > 1.5 * len(fill("before.csv", job))
