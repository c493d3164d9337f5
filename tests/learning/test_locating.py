"""Labels and results follow their photos, and never pass to another."""

import csv
import os
import shutil
from pathlib import Path

import pytest
from conftest import QUESTION, SMALL_T5, read_rows, write_rows
from PIL import Image, PngImagePlugin

from clipvqa import export
from clipvqa.learning.labels.review import Review
from clipvqa.learning.labels.review_files import label_rows

NAMES = ["cam1/a.png", "cam1/b c.png", "cam2/a.png", "cam2/d.png"]


@pytest.fixture
def run(cli, models, swatches, tmp_path, monkeypatch):
    """`picks.jsonl` labels cam1/a.png, alone, as green."""
    monkeypatch.chdir(tmp_path)
    for name, (path, _) in zip(NAMES, swatches, strict=False):
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, Path("photos", name))
    write_rows(tmp_path / "q.jsonl", [QUESTION | {"choices": "red,blue,green"}])

    def run(line):
        done = cli(*line.split(), *["--model", models["siglip"], "--t5", SMALL_T5] * ("--predictions" not in line))
        assert done.status == 0, done.err
        return done

    run.scan = lambda: run("scan photos --questions q.jsonl -o results.csv")
    run.scan(), run("pick results.csv -o all.jsonl")
    rows = [row | {"answer": "green"} for row in read_rows(tmp_path / "all.jsonl") if row["image"].endswith(NAMES[0])]
    write_rows(tmp_path / "picks.jsonl", rows)
    return run


def labelled(labels="picks.jsonl", **options):
    export("results.csv", "final.jsonl", labels=labels, **options)
    rows = read_rows(Path("final.jsonl"))
    return [row["image"].partition("/")[2] for row in rows if row["source"] == "label"]


@pytest.mark.parametrize("place", ["cam2/new/a.png", "cam2/renamed.png"])
def test_a_label_follows_a_moved_photo_and_not_the_one_saved_in_its_place(run, swatches, place):
    os.renames("photos/cam1/a.png", f"photos/{place}")
    shutil.copy(swatches[9][0], "photos/cam1/a.png")
    run.scan()
    assert labelled() == [place]
    run("eval picks.jsonl -o asked.jsonl")
    assert read_rows(Path("asked.jsonl"))[0]["image"].endswith(place)
    assert run("eval picks.jsonl --predictions results.csv --json").json["unanswered"] == 0


def test_the_label_of_a_photo_that_is_gone_passes_to_no_other(run, cli, swatches):
    shutil.copy(swatches[9][0], "photos/cam1/a.png")
    assert labelled() == [NAMES[0]]  # these results are still of the labelled photo
    run.scan()
    with pytest.raises(Exception, match="No label is of a row"):
        labelled()
    done = cli("tune", "picks.jsonl", "--method", "head", "-o", "fixes")
    assert (done.status, "another photo has replaced" in done.err) == (2, True)


def test_a_rating_written_into_the_file_keeps_the_label(run):
    (notes := PngImagePlugin.PngInfo()).add_text("Rating", "5")
    Image.open("photos/cam1/a.png").copy().save("photos/cam1/a.png", pnginfo=notes)
    run.scan()
    assert labelled() == [NAMES[0]]


def test_an_export_copies_the_photos_that_were_scanned(run, swatches):
    wanted = {name: Path("photos", name).read_bytes() for name in NAMES[:3]}
    os.renames("photos/cam1/a.png", "photos/spare")
    os.renames("photos/cam2/a.png", "photos/cam1/a.png")
    os.renames("photos/spare", "photos/cam2/a.png")
    shutil.copy(swatches[9][0], "photos/cam2/d.png")
    done = export("results.csv", "report.html", copy_to="out")
    assert {path.relative_to("out").as_posix(): path.read_bytes() for path in Path("out").glob("*/*")} == wanted
    assert list(done.failed.values()) == ["it has changed since the scan"]
    assert Path("report.html").read_text().count("<img") == 1


def test_images_names_a_renamed_folder(run):
    Path("photos").rename("archive")
    assert labelled(images="archive", copy_to="out") == [NAMES[0]]
    assert len(list(Path("out").glob("*/*"))) == len(NAMES)
    run("pick results.csv --images archive -o again.csv")
    run("tune picks.jsonl --images archive --method head --force -o fixes")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["/data/upload/1/4e5f6a7b-b_c.png", "/data/upload/2/0a1b2c3d-d.png"], [NAMES[1], NAMES[3]]),
        (["/data/upload/1/4e5f6a7b-a.png", "/data/upload/1/4e5f6a7c-d.png"], [NAMES[3]]),  # a.png is there twice
        (["/data/local-files/?d=x/cam1/b%20c.png"], [NAMES[1]]),
        (["D:\\Traps\\cam2\\a.png", "D:\\Traps\\cam1\\b c.png"], [NAMES[1], NAMES[2]]),
        (["/home/kim/cam3/d.png", "/home/kim/cam1/a.png"], [NAMES[0]]),  # cam3's is not cam2's
        (["/data/local-files/?d=cam1/a.png"], [NAMES[0]]),
        (["Photos/CAM2/A.PNG", "photos/cam1/d.png"], [NAMES[2]]),
    ],
)
def test_foreign_paths_are_matched_where_just_one_photo_fits(run, written, meant):
    with Path("labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("image", "answer"), *((path, "green") for path in written)])
    assert labelled("labels.csv", question=QUESTION["question"]) == meant


def test_rows_that_contradict_each_other_are_named(run, caplog):
    rows = [{"image": "photos/cam2/d.png", "question": QUESTION["question"], "answer": a} for a in ("red", "blue")]
    assert labelled(write_rows(Path("labels.jsonl"), rows)) == [NAMES[3]]
    assert "photos/cam2/d.png has 'red' and 'blue'" in caplog.text


def test_a_correction_typed_into_a_wide_export_is_a_label(run):
    export("results.csv", "wide.csv", wide=True)
    text = Path("wide.csv").read_text()
    assert text.startswith("\ufeff")
    table = list(csv.reader(text.splitlines()))
    table[2][1] = "green" if table[2][1] != "green" else "red"
    with Path("wide.csv").open("w", newline="") as file:
        csv.writer(file).writerows(table)
    assert labelled("wide.csv") == [NAMES[1]]
    assert export("wide.csv", "again.csv").labels == 1


def test_copies_need_no_chmod_and_leave_no_partial_file(run, monkeypatch):
    def refused(*_, **__):
        raise PermissionError(1, "Operation not permitted")

    Path("out/cam1").mkdir(parents=True)
    Path("out/cam1/.clipvqa.4194305.partial").write_text("of a process that was killed")
    monkeypatch.setattr(os, "chmod", refused)
    assert export("results.csv", copy_to="out").copied == len(list(Path("out").glob("*/*"))) == len(NAMES)


def test_a_destination_that_cannot_be_written_is_named(run):
    Path("out").mkdir()
    Path("out/cam2").touch()
    assert ["write out/cam2/" in cause for cause in export("results.csv", copy_to="out").failed.values()] == [True] * 2


@pytest.mark.parametrize("method", ["head", "binor --epochs 1"])
def test_an_audit_leaves_out_the_photos_that_the_adapter_learned_from(run, swatches, method):
    """Each taught row is right, and each other one wrong."""
    for path, _ in swatches[4:12]:
        shutil.copy(path, "photos")
    asked = QUESTION | {"choices": "red,blue,green"}
    write_rows(Path("taught.jsonl"), [asked | {"image": f"photos/{n}.png", "answer": "red"} for n in range(4, 10)])
    support = run(f"tune taught.jsonl --method {method} --force --json -o fixes").json["support"]
    run("scan photos --questions q.jsonl --adapter fixes -o better.jsonl"), run("pick better.jsonl --audit -o a.jsonl")
    taught = {f"photos/{row + 3}.png" for row in support}
    rows = read_rows(Path("a.jsonl"))
    wrong = {"red": "blue", "blue": "red", "green": "red"}
    filled = [r | {"answer": r["suggestion"] if r["image"] in taught else wrong[r["suggestion"]]} for r in rows]
    (audit,) = run(f"eval {write_rows(Path('audit.jsonl'), filled)} --predictions better.jsonl --json").json["audit"]
    assert {own[name]["value"] or 0 for own in audit["answers"] for name in ("precision", "recall")} == {0}
    assert f"leave out {len(taught)} rows" in audit["cautions"][0]


def typed(*paths):
    rows = [{"image": path, "question": QUESTION["question"], "answer": "green"} for path in paths]
    return write_rows(Path("typed.jsonl"), rows)


@pytest.mark.parametrize("path", ["photos/cam3/d.png", "{top}/photos/cam3/d.png", "/mnt/away/cam3/d.png"])
def test_the_labels_of_a_camera_that_is_offline_pass_to_no_other(run, tmp_path, path):
    with pytest.raises(Exception, match="No label is of a row"):
        labelled(typed(path.format(top=tmp_path)))


def test_a_folder_may_have_another_name_on_another_machine(run):
    run("scan photos/cam2 --questions q.jsonl -o results.csv")
    assert labelled(typed("C:\\Users\\kim\\shots\\d.png")) == [NAMES[3]]


def test_tables_that_agree_match_wherever_the_photos_are(run):
    same = typed("d.png", "a.png", "b c.png")
    assert run(f"eval {same} --predictions {same} --json").json["overall"]["accuracy"] == 100
    Path("photos").rename("archive")
    assert labelled(typed("photos/cam2/d.png", "photos/cam1/a.png")) == [NAMES[0], NAMES[3]]
    assert run("eval typed.jsonl --predictions results.csv --json").json["unanswered"] == 0


def test_a_row_that_was_copied_with_its_fingerprint_changes_no_other(run, caplog):
    (row,) = read_rows(Path("picks.jsonl"))
    labelled(write_rows(Path("two.jsonl"), [row, row | {"image": "photos/cam2/d.png", "answer": "blue"}]))
    assert (read_rows(Path("final.jsonl"))[0]["answer"], "photos/cam2/d.png" in caplog.text) == ("green", True)


def test_the_users_own_columns_folder_and_fingerprint_change_nothing(run):
    row = {"image": "d.png", "folder": "train", "fingerprint": "9e107d9d", "question": QUESTION["question"]}
    assert labelled(write_rows(Path("photos/cam2/own.jsonl"), [row | {"answer": "green"}])) == [NAMES[3]]


def test_an_audit_takes_no_correction_in_an_export_for_the_models_answer(run):
    run("pick results.csv --audit -o a.jsonl"), export("results.csv", "final.jsonl")
    for name in ("a.jsonl", "final.jsonl"):
        write_rows(Path(name), [row | {"answer": "purple"} for row in read_rows(Path(name))])
    (audit,) = run("eval a.jsonl --predictions final.jsonl --json").json["audit"]
    assert audit["answers"][0]["precision"]["value"] is None


def test_a_label_without_a_fingerprint_gets_one_from_the_page(run):
    Path("results.labels.csv").write_text(f"image,question,answer\nphotos/cam2/d.png,{QUESTION['question']},green\n")
    review = Review("results.csv")
    review.label(review.results.columns[0], 0, "red")
    assert [row["fingerprint"][:3] for row in label_rows(review.files.labels)] == ["sha", "sha"]
