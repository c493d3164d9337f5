"""One rule for replacing a file, in every command."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from conftest import QUESTION, ROOT, SMALL_T5, base, write_rows

from clipvqa import ClipVQAError, export
from clipvqa.base.writing import replacing
from clipvqa.store.outputs import Outputs
from clipvqa.tables.result_files import ResultFile


@pytest.fixture
def run(cli, models, swatches, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    for path, _ in swatches[:4]:
        shutil.copy(path, "photos")
    write_rows(tmp_path / "q.jsonl", [QUESTION])
    write_rows(tmp_path / "items.jsonl", [QUESTION | {"image": "photos/0.png", "answer": a, "id": 1} for a in ["red"]])
    write_rows(tmp_path / "words.jsonl", [{"answer": "red"}, {"answer": "blue"}])

    def run(line, *more):
        model = ["--model", models["siglip"], "--t5", SMALL_T5] * (
            line.split()[0] not in ("export", "vocab", "templates")
        )
        return cli(*line.split(), *model, *more)

    assert run("scan photos --questions q.jsonl -o results.csv").status == 0
    return run


@pytest.mark.parametrize(
    "line",
    [
        "scan photos --questions q.jsonl -o out.csv",
        "scan photos --questions q.jsonl --wide -o out.xlsx",
        "batch items.jsonl -o out.parquet",
        "batch items.jsonl -o other.csv --vqa-results out.json",
        "eval items.jsonl -o out.jsonl",
        "eval items.jsonl --plot out.png",
        "find photos --like photos/0.png -o out.csv",
        "pick results.csv -o out.csv",
        "export results.csv -o out.xlsx",
        "export results.csv -o out.html",
        "templates q.jsonl -o out.csv",
        "vocab build words.jsonl -o out.txt",
        "answer photos/0.png Which? --choices red,blue --template a[mask] --heatmap out.png",
    ],
)
def test_only_an_empty_file_or_our_own_unedited_one_is_replaced(run, tmp_path, line):
    out = tmp_path / line.split()[-1]
    out.touch()
    assert (run(line).status, run(line).status) == (0, 0)
    for content in (out.read_bytes() + b"\nchecked by me", b"image,question,answer\nphotos/0.png,Which?,red\n"):
        out.write_bytes(content)
        done = run(line)
        assert (done.status, "--overwrite" in done.err, out.read_bytes()) == (2, True, content)
    assert (run(line, "--overwrite").status, out.read_bytes() == content) == (0, False)


def test_a_filled_in_audit_and_the_files_of_an_adapter_stay(run, tmp_path):
    assert run("pick results.csv --audit -o audit.csv").status == 0
    (audit := tmp_path / "audit.csv").write_bytes(filled := audit.read_bytes().replace(b",\r\n", b",red\r\n"))
    assert (run("scan photos --questions q.jsonl -o audit.csv").status, audit.read_bytes()) == (2, filled)
    assert run("tune audit.csv --method head --force -o fixes").status == 0
    done = run("scan photos --questions q.jsonl --adapter fixes -o fixes/adapter.json --overwrite")
    assert (done.status, "checksum" in (tmp_path / "fixes" / "adapter.json").read_text()) == (2, True)


def test_a_picture_in_the_place_of_the_learning_curve_stays(run, tmp_path):
    mine = Path(shutil.copy("photos/0.png", "fixes.curve.png"))
    assert (run("tune items.jsonl --method head --force -o fixes").status, mine.stat().st_size < 2000) == (2, True)
    mine.unlink()
    assert [run("tune items.jsonl --method head --force -o fixes").status for _ in range(2)] == [0, 0]


def test_an_edit_during_the_work_is_kept_and_so_is_the_work(tmp_path):
    output = Outputs([], overwrite=False).file(tmp_path / "out.csv")
    with pytest.raises(ClipVQAError, match="changed meanwhile"), replacing(output) as file:
        file.write("ours")
        (tmp_path / "out.csv").write_text("mine")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.csv": "mine", "out (new).csv": "ours"}


def test_what_made_results_stays_with_them(run, cli, models, tmp_path):
    """Also when they are sorted, renamed and taken to another cache."""
    header, *rows = csv.reader((tmp_path / "results.csv").read_text().splitlines())
    with (tmp_path / "sorted.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows[::-1]])
    export("sorted.csv", "report.html", cache_dir="other")
    assert models["siglip"] in (tmp_path / "report.html").read_text()
    assert base(models["clip"], cache_dir="other").lacks(ResultFile("sorted.csv")) == f"--model {models['siglip']}"
    assert not base(shutil.copytree(models["siglip"], "copy"), cache_dir="other").lacks(ResultFile("sorted.csv"))


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "xlsx", "parquet"])
def test_a_releases_results_are_replaced_unless_they_show_an_edit(tmp_path, suffix):
    old = ROOT / "tests" / "release" / "4a901b2" / "tables" / f"results.{suffix}"
    outputs = Outputs([], False, tmp_path / "cache")
    with replacing(outputs.file(shutil.copy(old, tmp_path))) as file:
        file.write("new")
    assert (tmp_path / f"results (earlier).{suffix}").read_bytes() == old.read_bytes()
    rows = [json.loads(line) for line in old.with_suffix(".jsonl").read_text().splitlines()]
    for n, edit in enumerate([{"answer": "okapi"}, {"note": "looked at"}]):
        with pytest.raises(ClipVQAError, match="--overwrite"):
            outputs.file(write_rows(tmp_path / f"{n}.jsonl", [*rows[:-1], rows[-1] | edit]))
