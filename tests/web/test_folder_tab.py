"""A folder's work on the page: its questions, its scan, and what outlasts a reload, a restart and a second window."""

import shutil
import threading

import pytest
from browsing import (  # noqa: F401
    BLUE,
    DROP,
    RED,
    browser,
    card,
    choose,
    filled,
    folder,
    has_labels,
    label,
    listed,
    open_folder,
    page,
    press,
    says,
    scan,
    settle,
    start,
    tab,
    teach,
    window,
)
from PIL import Image
from playwright.sync_api import expect

from clipvqa.tables.result_files import ResultFile

TEAM = "Which team is this? | Otters, Owls"


def asked(folder):
    return [column.name for column in ResultFile(folder.with_name(f"{folder.name}.answers.csv")).columns]


def test_questions_go_only_when_they_are_removed(page, start, folder):
    start(folder)
    scan(page, RED, "ball")
    expect(card(page, RED)).to_contain_text("Read as: yes if there is a red circle.Yes for 12 of 24 photos. 0 labels.")
    start()
    page.locator("#questions").fill(BLUE)
    page.reload()
    page.locator("#path").fill(str(folder))
    press(page, "Scan")
    expect(page.locator("#scanned")).to_contain_text("Scanned")
    assert asked(folder) == [RED, BLUE, "ball"]
    card(page, RED).get_by_role("button", name="Remove").click()
    expect(card(page, RED)).to_contain_text("Its answers go with the next scan")
    page.locator("#questions").fill("is there a BLUE circle")
    press(page, "Add")
    says(page, "in the list already")
    scan(page)
    expect(listed(page)).to_have_text(["Tag: ball", BLUE])
    assert asked(folder) == [BLUE, "ball"]


def test_each_window_scans_its_own_folder(page, browser, start, folder, swatches):
    start(folder)
    with window(browser, page.url) as second:
        open_folder(second, other := filled(folder.with_name("other"), swatches[:3]))
        scan(second, BLUE)
        scan(page, RED)
        assert (asked(folder), asked(other)) == ([RED], [BLUE])
        open_folder(second, folder)
        scan(page, BLUE)
        expect(listed(second)).to_have_text([RED, BLUE])


def test_a_long_scan_is_announced_tried_stopped_reloaded_and_resumed(page, start, models, tmp_path, monkeypatch):
    (folder := tmp_path / "photos").mkdir()
    for n in range(300):
        Image.new("RGB", (32, 32), (n % 256, n // 256, 77)).save(folder / f"{n}.png")
    space, go_on, seen = start(folder, model=models["clip"], cache_dir=tmp_path / "cache"), threading.Event(), []
    source = space.given.recipe.embedder.photos
    encode = source.encode

    def slowly(pictures):
        assert len(seen) < 120 or go_on.wait(120)
        seen.extend(picture.name for picture in pictures)
        return encode(pictures)

    monkeypatch.setattr(source, "encode", slowly)
    monkeypatch.setattr("clipvqa.web.folder.seconds_of_scan", lambda *_: 7200)
    page.locator("#questions").fill(RED)
    press(page, "Scan")
    expect(page.locator("#scanned")).to_contain_text("Scanning 300 photos takes roughly 2 hours")
    press(page, "Try 50 photos first")
    expect(page.locator("#scanned")).to_contain_text("of 50 photos")
    assert len(seen) == 50
    press(page, "Scan")
    press(page, "Scan them all")
    expect(page.locator("#job-text")).to_contain_text("of 300 photos")
    page.reload()
    expect(listed(page)).to_have_text([RED])
    press(page, "Stop")
    expect(page.locator("#job-text")).to_contain_text("stopping")
    go_on.set()
    says(page, "The scan was stopped")
    assert (len(seen) < 300, list(tmp_path.glob("*.csv"))) == (True, [])
    monkeypatch.undo()
    source = start(folder, model=models["clip"], cache_dir=tmp_path / "cache").given.recipe.embedder.photos
    monkeypatch.setattr(source, "encode", slowly)
    expect(page.locator("#unfinished")).to_be_visible()
    scan(page)
    page.reload()
    expect(page.locator("#scanned")).to_contain_text("Scanned 300 photos")
    expect(page.locator("#unfinished")).to_be_hidden()
    assert len(seen) == len(set(seen)) == 300


def test_old_results_lock_nobody_out(page, start, folder):
    start(folder)
    scan(page, RED)
    choose(page, RED)
    label(page, 2)
    has_labels(page, 2)
    folder.rename(moved := folder.with_name("2024"))
    folder.mkdir()
    moved.rename(folder / "2024")
    start(folder)
    expect(page.locator("#warnings")).to_contain_text("Scan again")
    scan(page)
    expect(card(page, RED)).to_contain_text("2 labels")
    shutil.rmtree(folder / "2024")
    (folder / "torn.jpg").write_text("no photo")
    scan(page)
    start(folder)
    expect(listed(page)).to_have_text([RED])


def test_what_is_no_folder_and_a_photo_that_fails_are_named(page, start, folder):
    (folder / "torn.jpg").write_text("no photo")
    start(folder)
    scan(page, RED)
    expect(page.locator("#failures")).to_contain_text("1 photo without an answer, such as torn.jpg")
    for path, cause in ((folder / "torn.jpg", "torn.jpg is one photo. Open its folder"), ("x" * 5000, "too long")):
        page.locator("#path").fill(str(path))
        press(page, "Open")
        says(page, cause)
    dragged = {"x": 200, "y": 200, "data": {"items": [], "files": [str(folder)], "dragOperationsMask": 1}}
    for kind in ("dragEnter", "dragOver", "drop"):
        page.context.new_cdp_session(page).send("Input.dispatchDragEvent", {"type": kind, **dragged})
    says(page, "photos is a folder")


@pytest.mark.parametrize("is_given", [False, True])
def test_what_was_taught_is_shown_and_carried_over(page, start, folder, swatches, is_given):
    def taught(more):
        choose(page, TEAM, "unlabelled")
        label(page, more, lambda name: "2" if "red" in name else "1")
        teach(page)

    start(folder)
    scan(page, TEAM)
    taught(12)
    if is_given:
        start(folder, adapter=[folder.with_name("photos.answers.adapter")])
    taught(4)
    open_folder(page, other := filled(folder.with_name("other"), swatches[24:]))
    if not is_given:
        expect(page.locator("#answering")).to_have_text("Answers come from the base model.")
        tab(page, "Teach")
        press(page, "teaching 2 of photos")
    name = "photos.answers.adapter" if is_given else "teaching 2 of photos"
    expect(page.locator("#answering")).to_have_text(f"Answers come from {name}.")
    scan(page, TEAM)
    results, own = (
        ResultFile(path) for path in (other.with_suffix(".answers.csv"), folder.with_suffix(".answers.taught.csv"))
    )
    assert results.made_with["adapter_digests"] == own.made_with["adapter_digests"]
    assert results.columns[0].answers == [
        "Owls" if "red" in path[-10:] else "Otters" for path in results.photos.paths()
    ]


def test_find_says_what_matches_takes_a_dropped_example_and_hands_over(page, start, folder, swatches):
    shutil.copy(swatches[1][0], folder / "again.png")
    start(folder)
    tab(page, "Find")
    page.locator("#query").fill("a giraffe")
    page.keyboard.press("Enter")
    expect(page.locator("#found-note")).to_have_text("No photo matches.")
    page.locator("#query").fill("")
    page.evaluate(DROP, ["mine.png", list(swatches[2][0].read_bytes())])
    expect(page.locator("#found .tile").first).to_contain_text("the most alikeday 2/red2.png")
    press(page, "Like mine.png ✕")
    press(page, "Show duplicates")
    expect(page.locator("#found")).to_contain_text("again.png")
    scan(page, BLUE)
    tab(page, "Find")
    page.locator("#query").fill("a red circle")
    page.keyboard.press("Enter")
    expect(page.locator("#found-note")).to_contain_text("12 photos that match")
    expect(page.locator("#found .tile").first).to_contain_text("almost surely")
    press(page, "Export these")
    for name, done in (("Copy photos", "Copied 12 photos"), ("Save spreadsheet", ": 12 photos")):
        press(page, name)
        expect(page.locator("#exported")).to_contain_text(done)
    assert {path.name[:3] for path in folder.with_suffix(".answers.matches").rglob("*.png")} == {"red"}


def test_conditions_outlast_a_rescan_and_keywords_are_written(page, start, folder):
    start(folder)
    scan(page, RED)
    tab(page, "Export")
    press(page, "Only photos where…")
    scan(page, BLUE)
    page.reload()
    tab(page, "Export")
    for name, done in (("Copy photos", "Copied 12 photos"), ("Write keywords", "12 sidecars")):
        press(page, name)
        expect(page.locator("#exported")).to_contain_text(done)
    assert {path.name[:3] for path in folder.rglob("*.xmp")} == {"red"}
