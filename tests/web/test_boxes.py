"""Single things on the page, with the real detector."""

import json
import shutil

from browsing import browser, choose, has_labels, page, press, scan, settle, start, tab  # noqa: F401
from playwright.sync_api import expect

from clipvqa.encoders.detector import DEFAULT_DETECTOR
from clipvqa.tables.items import read_labels

CATS = "How many cats are there?"


def test_boxes_are_drawn_judged_and_exported(page, start, photos, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    shutil.copy(photos / "cat.jpg", folder)
    start(folder, detector=DEFAULT_DETECTOR)
    scan(page, CATS)
    tab(page, "Find")
    page.locator("#query").fill("Is there exactly one cat?")
    page.keyboard.press("Enter")
    expect(page.locator("#found rect.meets")).to_have_count(1)

    choose(page, CATS, "all")
    for look, answer, meets in (("wrong", "0", [False]), ("right", "1", [True])):
        page.locator("#row-photo rect").click()
        expect(page.locator(f"#row-photo rect.{look}")).to_have_count(1)
        settle(page)
        (label,) = read_labels(tmp_path / "photos.answers.labels.csv")
        assert (label.answers, [box.meets for box in label.boxes]) == ((answer,), meets)
    page.locator("#row-photo rect").click()
    has_labels(page, 0)
    page.keyboard.press("z")
    has_labels(page, 1)
    page.reload()
    press(page, "Enlarge")
    expect(page.locator("dialog rect.right")).to_be_visible()
    press(page, "Close")
    tab(page, "Export")
    press(page, "Save boxes")
    expect(page.locator("#exported")).to_contain_text("Saved")
    assert len(json.loads((tmp_path / "photos.answers.boxes.json").read_text())["annotations"]) == 1

    tab(page, "Ask")
    page.locator("#photo").set_input_files(photos / "cat.jpg")
    for question, headline, boxes in ((CATS, "1", 1), ("Is the elephant asleep?", "No elephant was found", 0)):
        page.locator("#question").fill(question)
        page.locator("#ask-now").click()
        expect(page.locator("#answer h2")).to_have_text(headline)
        expect(page.locator("#preview rect")).to_have_count(boxes)
