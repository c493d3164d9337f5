"""The tabs Review and Teach."""

import errno
import json
import os
import re
import shutil
import threading

import pytest
from browsing import (  # noqa: F401
    BLUE,
    PHONE,
    RED,
    SETTINGS,
    browser,
    card,
    choose,
    has_labels,
    label,
    listed,
    open_folder,
    page,
    press,
    saved,
    says,
    scan,
    settle,
    start,
    tab,
    teach,
)
from conftest import read_rows, write_rows
from playwright.sync_api import expect

from clipvqa import Item, Pipeline, tune

TEAM = "Which <b>team</b> is this?"
CHOICES, TEAMS = f"{TEAM} | Otters, Owls", {"red": "Otters", "blue": "Owls"}


@pytest.fixture(scope="module")
def scanned(pipeline, swatches, tmp_path_factory):
    top = tmp_path_factory.mktemp("scanned")
    (top / "photos").mkdir()
    for n, (path, color) in enumerate(swatches[:24]):
        shutil.copy(path, top / "photos" / f"{color} <i>{n}.png")
    rows = [answer.to_dict() for answers in pipeline.scan(top / "photos", [CHOICES, RED]) for answer in answers]
    unsure = {"answer": "Otters", "confidence": 0.6, "candidates": []}  # so that Teach has something to change
    rows.sort(key=lambda row: int(row["image"].partition("<i>")[2][:-4]))  # red and blue in turn
    rows = [
        row | {"image": row["image"].removeprefix(f"{top}/")} | (unsure if "choices" in row else {}) for row in rows
    ]
    write_rows(top / "out.jsonl", rows)
    return top


@pytest.fixture
def results(scanned, tmp_path):
    return shutil.copytree(scanned, tmp_path, dirs_exist_ok=True) / "out.jsonl"


def test_quick_keys_land_on_their_rows_in_order(page, start, results):
    start(results)
    choose(page, RED)
    names = page.locator("#gallery img").evaluate_all("images => images.map((image) => image.alt)")
    for key in "12211212":
        page.keyboard.press(key)
    has_labels(page, 8)
    assert saved(results.with_name("out.labels.csv")) == [
        (name, {"1": "yes", "2": "no"}[key]) for name, key in zip(names, "12211212", strict=False)
    ]
    assert page.locator("b, i").count() == 0
    status = page.locator("#status").bounding_box()
    assert status["y"] + status["height"] < page.locator("#other").bounding_box()["y"] < 760


def test_the_next_rows_are_picked_anew_and_the_last_label_stays(page, start, results):
    start(results)
    choose(page, RED)
    label(page, 24)
    expect(page.get_by_text("That was the last row.")).to_be_visible()
    has_labels(page, 24)
    before = saved(results.with_name("out.labels.csv"))
    page.keyboard.press("1")
    page.keyboard.press("2")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#row-label")).to_have_text(f"Your label: {before[-1][1]}.")
    assert (len(dict(before)), saved(results.with_name("out.labels.csv"))) == (24, before)


def test_a_label_can_be_taken_back_and_shows_beside_the_models_answer(page, start, results):
    start(results)
    choose(page, CHOICES)
    page.keyboard.press("2")
    page.keyboard.press("1")
    page.keyboard.press("z")
    has_labels(page, 1)
    expect(page.locator("#gallery .tile").first).to_have_text("Otters (60%)✓ Owls")
    page.locator("#gallery .tile").first.click()
    expect(page.locator("#row")).to_contain_text("Model: Otters (60%). Your label: Owls.")
    press(page, "Remove label")
    has_labels(page, 0)
    assert saved(results.with_name("out.labels.csv")) == []


def test_keys_work_after_a_typed_answer_and_a_wrong_one_is_named(page, start, results):
    start(results)
    choose(page, RED)
    page.get_by_label("Another answer").fill("maybe")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("'maybe' is none of yes, no")
    expect(page.locator("#status")).to_contain_text("Row 1 of")
    page.keyboard.press("Backspace")
    expect(page.get_by_label("Another answer")).to_have_value("mayb")
    page.get_by_label("Another answer").fill("TRUE")
    page.keyboard.press("Enter")
    page.keyboard.press("2")
    has_labels(page, 2)
    assert [answer for _, answer in saved(results.with_name("out.labels.csv"))] == ["yes", "no"]


def test_the_filters(page, start, results):
    start(results)
    choose(page, CHOICES, "all")
    expect(page.get_by_label("Only this answer").locator("option")).to_have_text(["all", "Otters (24)"])
    for typed, text in (("50", "0 rows."), ("", "Row 1 of 24.")):
        page.get_by_label("Confidence at most").fill(typed)
        page.keyboard.press("Enter")
        expect(page.locator("#status")).to_contain_text(text)
    expect(page.get_by_role("alert")).to_be_empty()


def test_teach_shows_its_changes_outlasts_a_restart_and_any_round_can_be_returned_to(page, start, results, swatches):
    start(results)
    choose(page, CHOICES, "all")
    label(page, 1)
    has_labels(page, 1)
    teach(page, None)
    expect(page.get_by_role("alert")).to_contain_text("too little to learn from")
    assert not results.with_name("out.adapter").exists()

    tab(page, "Review")
    label(page, 11)
    has_labels(page, 12)
    choose(page, RED, "all")
    label(page, 1)
    teach(page)
    expect(page.locator("#verdict")).to_contain_text("each answer counting the same")
    expect(page.locator("#verdict .caution")).to_contain_text([f"{RED!r} learns nothing this time"])
    expect(page.locator("#verdict")).to_contain_text("6 from Otters to Owls")
    taught = [row for row in read_rows(results.with_name("out.taught.jsonl")) if row["question"] == TEAM]
    assert [row["answer"] for row in taught] == [TEAMS["red" if "red <" in row["image"] else "blue"] for row in taught]
    press(page, "Look at them")
    expect(page.locator("#row-answer")).to_contain_text(re.compile(r"Owls \(\d+%\), before Teach Otters"))

    start(results)
    choose(page, CHOICES, "unlabelled")
    expect(page.get_by_label("Only this answer").locator("option")).to_contain_text(["Owls (6)"])
    tab(page, "Ask")
    page.locator("#photo").set_input_files(swatches[35][0])
    page.get_by_label("Question", exact=True).fill(CHOICES)
    page.locator("#ask-now").click()
    expect(page.locator("#answer")).to_contain_text(re.compile("^Owls.*It uses what was taught"))
    tab(page, "Teach")
    expect(page.locator("#verdict")).to_contain_text("each answer counting the same")
    first = results.with_name("out.taught.jsonl").read_bytes()
    choose(page, CHOICES, "unlabelled")
    label(page, 2)
    teach(page)
    expect(page.locator("#answering")).to_have_text("Answers come from teaching 2 of this folder.")
    press(page, "The scan's own")
    expect(page.locator("#answering")).to_have_text("Answers come from the base model.")
    assert sorted(path.name for path in results.parent.glob("[!.]*")) == ["out.jsonl", "out.labels.csv", "photos"]
    press(page, "Teaching 1: 13 labels")
    expect(page.locator("#answering")).to_have_text("Answers come from teaching 1 of this folder.")
    assert results.with_name("out.taught.jsonl").read_bytes() == first


def test_after_a_teach_that_does_worse_or_fails_the_best_so_far_stays(page, start, results, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    start(results)
    page.set_viewport_size(PHONE)
    choose(page, RED, "all")
    label(page, 10)
    teach(page)
    expect(page.locator("#outcome")).to_be_in_viewport()
    expect(page.locator("#verdict td").nth(1)).to_be_in_viewport()
    before = {path: path.read_bytes() for path in results.parent.rglob("*") if path.is_file()}
    with monkeypatch.context() as patch:
        patch.setattr("clipvqa.learning.labels.question_verdicts._figures", Falling())
        teach(page, "It did worse, so teaching 1 still answers")
    monkeypatch.setattr("clipvqa.learning.training.tuning.write_adapter", fail)
    teach(page, None)
    says(page, "No space left")
    assert {path: path.read_bytes() for path in results.parent.rglob("*") if path.is_file()} == before
    expect(page.locator("#answering")).to_contain_text("teaching 1")


class Falling:
    """Figures by which the adapter is worse than its base."""

    calls = 0

    def __call__(self, *arguments):
        self.calls += 1
        return 0 * arguments[-1][:, 0] + 100 / self.calls


def test_teach_builds_on_a_given_adapter(page, start, results, pipeline, swatches, tmp_path):
    labels = [(Item(path, CHOICES), TEAMS[color]) for path, color in swatches[24:]]
    given = tune(labels, tmp_path / "given", pipeline=pipeline, method="head").adapter
    start(results, adapter=[given])
    choose(page, CHOICES, "all")
    label(page, 8)
    teach(page)
    record = json.loads((tmp_path / "out.adapter" / "adapter.json").read_text())
    assert (record["questions"][0]["before"], list(record["beneath"].values())) == (100, ["given"])
    both = Pipeline(adapter=[tmp_path / "out.adapter", given], **SETTINGS)
    assert both.answer(swatches[35][0], CHOICES).answer == "Owls"


def test_another_result_has_its_own_labels_and_no_verdict(page, start, results):
    shutil.copy(results, other := results.with_suffix(".json"))
    start(results)
    choose(page, RED)
    label(page, 10)
    teach(page)
    open_folder(page, f'"{other}"')
    tab(page, "Teach")
    expect(page.locator("#outcome")).to_have_text("Nothing is taught: the answers are those of the scan.")
    tab(page, "Review")
    has_labels(page, 0)
    label(page, 1)
    has_labels(page, 1)
    assert len(saved(other.with_name("out.json.labels.csv"))) == 1


def test_a_scan_takes_the_labels_along_keeps_what_was_taught_and_spares_an_edited_file(page, start, results):
    space = start(results)
    choose(page, RED)
    label(page, 8)
    scan(page)
    says(page, "8 labels were copied")
    teach(page)
    scan(page, BLUE)
    review = space.work(results.with_name("photos")).review
    assert (review.is_taught, len(review.current)) == (True, 3)
    (own := review.files.results).write_text(edited := own.read_text() + "\n")
    page.on("dialog", lambda dialog: dialog.dismiss())  # a click waits for as long as one is open
    with page.expect_event("dialog"):
        press(page, "Scan")
    assert own.read_text() == edited


def test_labels_count_after_a_choice_is_added_and_after_a_rewording(page, start, results):
    start(results.with_name("photos"))
    scan(page, f"{CHOICES}\n{RED}")
    for question in (CHOICES, RED):
        choose(page, question, "all")
        label(page, 10)
    tab(page, "Folder")
    for old, new in ((CHOICES, f"{CHOICES}, Foxes"), (RED, "Can you see a red circle?")):
        card(page, old).get_by_role("button", name="Reword").click()
        page.get_by_label("New wording").fill(new)
        press(page, "Save")
        expect(card(page, new)).to_contain_text("Not scanned yet")
    scan(page)
    expect(page.locator("#asked li")).to_contain_text(["10 labels", "10 labels"])
    choose(page, f"{CHOICES}, Foxes", "unlabelled")
    label(page, 1)
    teach(page)
    expect(page.locator("#verdict tr td:nth-child(6)")).to_have_text(["11", "10"])


def test_a_label_that_is_removed_after_teach_is_gone(page, start, results):
    start(results)
    choose(page, RED, "all")
    wrong = page.locator("#row-name").inner_text()
    label(page, 1, lambda name: "2" if "red" in name else "1")
    label(page, 19)
    teach(page)
    choose(page, RED, "labelled")
    while page.locator("#row-name").inner_text() != wrong:
        page.keyboard.press("ArrowRight")
        expect(page.locator("#row")).to_be_visible()
    page.keyboard.press("Delete")
    expect(page.locator("#warnings")).to_contain_text("labels that you have since changed")
    tab(page, "Export")
    page.get_by_label("Spreadsheet").fill(str(out := results.with_name("final.jsonl")))
    press(page, "Save spreadsheet")
    expect(page.locator("#exported")).to_contain_text("Saved")
    (row,) = (row for row in read_rows(out) if row["image"].endswith(wrong) and row["question"] == RED)
    assert (row["answer"], row["source"], row["confidence"] < 1) == ("yes" if "red" in wrong else "no", "model", True)


def test_an_undo_after_a_change_of_filter_shows_its_photo(page, start, results):
    start(results)
    choose(page, RED)
    name = page.locator("#row-name").inner_text()
    label(page, 1)
    choose(page, CHOICES)
    page.keyboard.press("z")
    has_labels(page, 0)
    expect(page.locator("#row-question")).to_have_text(RED)
    expect(page.locator("#row-name")).to_have_text(name)


def test_labels_are_kept_while_teach_runs_and_when_clicks_come_quickly(page, start, results, monkeypatch):
    start(results)
    choose(page, RED, "all")
    label(page, 10)
    go_on = threading.Event()
    monkeypatch.setattr("clipvqa.learning.training.teaching.tune", lambda *a, **k: go_on.wait(60) and tune(*a, **k))
    tab(page, "Teach")
    page.locator("#teach-now").click()
    expect(page.locator("#job")).to_be_visible()
    choose(page, CHOICES, "next")
    place = page.locator("#candidates button").first.bounding_box()
    page.mouse.move(place["x"] + 9, place["y"] + 9)
    for clicks in (1, 2, 3):  # as a system counts them that allows half a second
        page.mouse.down(click_count=clicks)
        page.mouse.up(click_count=clicks)
        page.wait_for_timeout(400)
    go_on.set()
    label(page, 3)
    settle(page)
    label(page, 1)
    has_labels(page, 17)
    assert len(saved(results.with_name("out.labels.csv"))) == 17


def test_a_labels_file_that_another_program_edits_holds_or_has_no_room_for(page, start, results, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    start(results)
    choose(page, RED, "all")
    label(page, 2)
    has_labels(page, 2)
    (path := results.with_name("out.labels.csv")).write_text(
        f"image;question;answer;note\nphotos/red <i>0.png;{TEAM};Owls;mine\n"
    )
    label(page, 1)
    settle(page)
    assert (len(saved(path)), "mine" in (before := path.read_text())) == (2, True)
    path.chmod(0o444)
    label(page, 1)
    says(page, "was not saved. " + f"{path} is read-only")
    path.chmod(0o644)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail)
        label(page, 1)
        says(page, "Free some space")
    expect(page.locator("#gallery strong", has_text="✓")).to_have_count(3)
    assert path.read_text() == before
    label(page, 1)
    has_labels(page, 3)


def test_filters_and_export_go_by_the_final_answers(page, start, results, tmp_path):
    start(results)
    choose(page, CHOICES, "all")
    label(page, 2)
    has_labels(page, 2)
    choose(page, CHOICES, "labelled")
    page.get_by_label("Only this answer").select_option("Owls")
    expect(page.locator("#gallery .tile")).to_have_text(["Otters (60%)✓ Owls"])
    tab(page, "Export")
    press(page, "Only photos where…")
    press(page, "Copy photos")
    expect(page.locator("#exported")).to_contain_text("Copied 23 photos")
    page.get_by_label("has the answer").select_option("Owls")
    press(page, "Copy photos")
    expect(page.locator("#exported")).to_contain_text("Copied 1 photo to")
    expect(page.locator("#exported")).to_contain_text("also holds 23 other photos")
    press(page, "Only photos where…")
    press(page, "Save report")
    says(page, "No photo meets these conditions")
    page.get_by_label("Least confidence").fill("150")
    press(page, "Save report")
    says(page, "between 0 and 100%")
    assert not list(tmp_path.glob("*.html"))
