"""Final answers, as tables, as a page and as copies."""

import re
import shutil

import openpyxl
import pytest
from conftest import read_rows, write_rows

from clipvqa import ClipVQAError, export, to_pandas
from clipvqa.jobs import table
from clipvqa.store.unsealed import looks_unedited

DOG, ROOM = "Is there a dog?", "Which <b>room</b> is this?"
ANSWERS = {
    "a/1.png": ("yes", 0.9, "kitchen"),
    "a/2 #.png": ("yes", 0.55, "=1+1"),
    "b/1.png": ("no", 0.6, "kitchen"),
    "b/4.png": ("no", 0.99, "kitchen"),
}


@pytest.fixture
def results(swatches, tmp_path):
    rows = []
    for (name, (dog, confidence, room)), (path, _) in zip(ANSWERS.items(), swatches, strict=False):
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tmp_path / "photos" / name)
        rows.append({"image": f"photos/{name}", "question": DOG, "answer": dog, "confidence": confidence})
        rows.append(rows[-1] | {"question": ROOM, "choices": ["kitchen", "=1+1"], "answer": room, "confidence": 0.8})
    (tmp_path / "labels.csv").write_text(f"Image;{DOG};{ROOM}\nphotos/b/1.png;TRUE;\nphotos/a/1.png;F;Kitchen\n")
    return write_rows(tmp_path / "all.jsonl", [*rows, {"image": "photos/b/bad.png", "question": DOG, "error": "Bad."}])


@pytest.fixture
def exported(cli, results):
    return lambda *flags: cli("export", results, "--labels", results.with_name("labels.csv"), *flags)


def test_labels_override_the_model_and_a_column_says_so(exported, tmp_path):
    assert exported("-o", tmp_path / "out" / "final.jsonl", "--min-confidence", 0.58).status == 0
    rows = read_rows(tmp_path / "out" / "final.jsonl")
    assert [(r["answer"], r["source"], r["confidence"], r["model_answer"]) for r in rows[::2]] == [
        ("no", "label", 1, "yes"),
        ("cannot tell", "model", 0.55, "yes"),
        ("yes", "label", 1, "no"),
        ("no", "model", 0.99, "no"),
        (None, None, None, None),
    ]
    assert (rows[0]["image"], rows[1]["answer"], rows[-1]["error"]) == ("../photos/a/1.png", "kitchen", "Bad.")


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet", "json", "jsonl"])
def test_a_wide_export_reads_back_as_the_long_one(cli, exported, tmp_path, suffix):
    exported("-o", tmp_path / "long.jsonl")
    assert exported("-o", tmp_path / f"wide.{suffix}", "--wide").status == 0
    assert cli("export", tmp_path / f"wide.{suffix}", "--long", "-o", tmp_path / "again.jsonl").status == 0
    first, again = (
        [row | {"model_answer": 0} for row in read_rows(tmp_path / f"{n}.jsonl")[:9]] for n in ("long", "again")
    )
    assert again == first
    assert to_pandas(tmp_path / f"wide.{suffix}")["answer"].tolist()[:4] == ["no", "kitchen", "yes", "=1+1"]


@pytest.mark.parametrize("where", [{}, {DOG: "no"}])
def test_the_size_of_a_block_changes_nothing(results, tmp_path, monkeypatch, where):
    def texts():
        for source, wide in ((results, False), (results, True), (tmp_path / "True.csv", False)):
            export(source, tmp_path / f"{wide}.csv", labels=tmp_path / "labels.csv", where=where, wide=wide)
            yield (tmp_path / f"{wide}.csv").read_text()

    whole = list(texts())
    monkeypatch.setattr(table, "_ANSWERS", 1)
    monkeypatch.setattr(table, "_FEWEST_PHOTOS", 1)
    assert list(texts()) == whole


def test_a_correction_in_an_export_outlasts_the_least_confidence(results, tmp_path):
    export(results, tmp_path / "first.jsonl")
    write_rows(tmp_path / "back.jsonl", [read_rows(tmp_path / "first.jsonl")[2] | {"answer": "no"}])
    export(tmp_path / "back.jsonl", tmp_path / "final.jsonl", min_confidence=0.9)
    (row,) = read_rows(tmp_path / "final.jsonl")
    assert (row["answer"], row["source"], row["model_answer"]) == ("no", "label", "yes")


def test_a_workbook(cli, exported, results, tmp_path):
    cli("pick", results, "--audit", "-q", DOG, "-o", tmp_path / "audit.jsonl")
    write_rows(tmp_path / "audit.jsonl", [row | {"answer": "yes"} for row in read_rows(tmp_path / "audit.jsonl")])
    assert exported("--labels", tmp_path / "audit.jsonl", "--wide", "-o", tmp_path / "final.xlsx").status == 0
    book = openpyxl.load_workbook(tmp_path / "final.xlsx")
    sheet, about = book["Answers"], "\n".join(" ".join(map(str, row)) for row in book["About"].values)
    assert (sheet.freeze_panes, sheet.auto_filter.ref) == ("A2", "A1:K6")
    assert (sheet["A3"].hyperlink.target, sheet["F3"].value, sheet["F3"].data_type) == (
        "photos/a/2%20%23.png",
        "=1+1",
        "s",
    )
    assert ("precision 100% (100 to 100); recall 50% (50 to 50)" in about, "Not audited" in about) == (True, True)


def test_an_export_names_the_model_that_scanned(cli, models, results, tmp_path):
    cli("scan", tmp_path / "photos", "-q", DOG, "--model", models["clip"], "-o", tmp_path / "scan.csv")
    for path, model in ((tmp_path / "scan.csv", str(models["clip"])), (results, "not recorded")):
        export(path, tmp_path / "page.html", thumbnails=0)
        assert f"<th>Model<td>{model}" in (tmp_path / "page.html").read_text()


def test_a_page_holds_its_thumbnails_and_users_text_as_text(exported, cache, tmp_path):
    assert exported("-o", tmp_path / "page.html", "--thumbnails", 2).status == 0
    page = (tmp_path / "page.html").read_text()
    assert ("Which &lt;b&gt;room" in page, "<b>room" in page, "up to 2 of its photos" in page) == (True, False, True)
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * 7
    assert "<th>yes<td>2<td>40.0%" in page
    assert not looks_unedited(tmp_path / "page.html", cache)  # which would replace a report that has been edited


def test_copies_match_every_condition_and_replace_nothing(exported, results, tmp_path):
    def copies():
        return sorted(path.relative_to(tmp_path / "out").as_posix() for path in (tmp_path / "out").rglob("*.*"))

    assert (
        exported("--where", "is there a dog=Y", "--where", f"{ROOM}=Kitchen", "--copy-to", tmp_path / "out").status == 0
    )
    assert copies() == ["b/1.png"]
    (tmp_path / "out" / "a").mkdir()
    (mine := tmp_path / "out" / "a" / "2 #.png").write_text("mine")
    run = exported("--where", f"{DOG}=yes", "--copy-to", tmp_path / "out")
    assert (run.status, "There already: 1" in run.err, mine.read_text(), len(copies())) == (3, True, "mine", 2)
    assert export(results, copy_to=tmp_path / "sums", where=f"{ROOM}==1+1").copied == 1
    assert export(results, copy_to=tmp_path / "dogs", where={DOG: True}, min_confidence=0.6).copied == 1
    assert len(list((tmp_path / "photos").rglob("*.png"))) == 4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"where": "Is there a cat?=yes"}, "has no question"),
        ({"where": f"{ROOM}=kitchn"}, "never has the answer"),
        ({"where": DOG}, "Write it as"),
        ({"output": "all.jsonl"}, "would replace"),
        ({"output": None}, "nothing to write"),
        ({"output": None, "copy_to": "photos"}, "the photos themselves"),
        ({"labels": "photos", "question": "What is it?"}, "No label is of a row"),
    ],
)
def test_unusable_options(results, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ClipVQAError, match=cause):
        export(results, **{"output": "final.csv"} | options)
    assert not (tmp_path / "final.csv").exists()


def test_a_total_row_and_a_deleted_column_are_no_data(cli, tmp_path):
    (tmp_path / "w.csv").write_text(f"image,{DOG},{DOG} confidence,{ROOM} confidence\na.jpg,no,90%,0.5\nTotal,,0.9,\n")
    run = cli("export", tmp_path / "w.csv", "--long", "-o", tmp_path / "final.jsonl")
    assert [(row["question"], row["confidence"]) for row in read_rows(tmp_path / "final.jsonl")] == [(DOG, 0.9)]
    assert ("'Total'" in run.err, "are ignored" in run.err) == (True, True)


def test_an_export_that_comes_back_has_only_its_labels_and_corrections(exported, results, tmp_path):
    exported("-o", tmp_path / "final.jsonl", "--min-confidence", 0.58)
    rows = read_rows(tmp_path / "final.jsonl")
    rows[6]["answer"] = "yes"
    assert export(results, tmp_path / "again.csv", labels=write_rows(tmp_path / "final.jsonl", rows)).labels == 3 + 1


@pytest.mark.parametrize("name", ["has dog", "Is Blurry", "question", "answer", "7"])
def test_any_id_of_a_wide_scan_reads_back(cli, models, results, tmp_path, name):
    asked = write_rows(tmp_path / "asked.jsonl", [{"id": name, "question": DOG}])
    cli(
        "scan", tmp_path / "photos", "--questions", asked, "--model", models["clip"], "--wide", "-o", tmp_path / "w.csv"
    )
    table = to_pandas(tmp_path / "w.csv")
    assert (table.question.tolist(), set(table.answer) <= {"yes", "no"}) == ([DOG] * 4, True)


def test_only_the_photos_of_a_table_and_what_else_their_folder_holds(exported, tmp_path):
    assert exported("--copy-to", tmp_path / "out", "--where", f"{DOG}=no").status == 0
    (table := tmp_path / "found.csv").write_text("image,score\nphotos/b/1.png,0.9\n")
    run = exported("--copy-to", tmp_path / "out", "--photos", table)
    assert (": 1." in run.err, "also holds 2 photos" in run.err) == (True, True)
    table.write_text("image\nphotos/other.png\n")
    assert "other.png is not among the results" in exported("-o", tmp_path / "a.csv", "--photos", table).err
