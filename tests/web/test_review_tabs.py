"""The tabs Review and Teach."""

import json
import re
import shutil

import pytest
from browsing import SETTINGS, browser, page, press, saved, start, tab  # noqa: F401
from conftest import read_rows, write_rows
from playwright.sync_api import expect

from clipvqa import Item, Pipeline, tune

TEAM, RED = "Which <b>team</b> is this?", "Is there a red circle?"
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


def choose(page, question, show=None):
    page.get_by_label("Only this question").select_option(label=question)
    if show:
        page.get_by_label("Show").select_option(show)
    expect(page.locator("#gallery img").first).to_be_visible()


def label(page, count, right=lambda name: "1" if name.startswith("red") else "2"):
    for _ in range(count):
        expect(page.locator("#row")).to_be_visible()
        page.keyboard.press(right(page.locator("#row-name").inner_text()))


def teach(page):
    tab(page, "Teach")
    page.locator("#teach-now").click()


def has_labels(page, count):
    expect(page.locator("#status")).to_contain_text(f".labels.csv: {count}.")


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
    space = start(results)
    choose(page, RED)
    label(page, 24)
    expect(page.get_by_text("That was the last row.")).to_be_visible()
    has_labels(page, 24)
    before = saved(space.review.files.labels)
    page.keyboard.press("1")
    page.keyboard.press("2")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#row-label")).to_have_text(f"Your label: {before[-1][1]}.")
    assert (len(dict(before)), saved(space.review.files.labels)) == (24, before)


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


def test_teach_shows_its_changes_outlasts_a_restart_and_can_be_undone(page, start, results, swatches):
    start(results)
    choose(page, CHOICES, "all")
    label(page, 1)
    has_labels(page, 1)
    teach(page)
    expect(page.get_by_role("alert")).to_contain_text("too little to learn from")
    assert not results.with_name("out.adapter").exists()

    tab(page, "Review")
    label(page, 11)
    has_labels(page, 12)
    choose(page, RED, "all")
    label(page, 1)
    teach(page)
    expect(page.locator("#verdict")).to_contain_text("balanced accuracy")
    expect(page.locator("#verdict .caution")).to_contain_text([f"{RED!r} is left as it was"])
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
    expect(page.locator("#verdict")).to_contain_text("balanced accuracy")
    press(page, "Undo the last Teach")
    expect(page.locator("#verdict")).to_have_text("Nothing is taught: the answers are those of the scan.")
    assert sorted(path.name for path in results.parent.iterdir()) == ["out.jsonl", "out.labels.csv", "photos"]


def test_a_withheld_teach_puts_the_earlier_files_aside(page, start, results, monkeypatch):
    start(results)
    choose(page, RED, "all")
    label(page, 10)
    teach(page)
    expect(page.locator("#verdict")).to_contain_text("now use what was taught")
    monkeypatch.setattr("clipvqa.learning.labels.question_verdicts._figures", falling := Falling())
    page.locator("#teach-now").click()
    expect(page.locator("#verdict")).to_contain_text("It did worse on the held-out labels")
    assert (falling.calls, list(results.parent.glob("out.adapter")), list(results.parent.glob("out.taught*"))) == (
        4,  # before, after, majority and chance
        [],
        [],
    )
    press(page, "Undo the last Teach")
    expect(page.locator("#verdict")).to_contain_text("now use what was taught")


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
    expect(page.locator("#verdict")).to_contain_text("now use what was taught")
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
    expect(page.locator("#verdict")).to_contain_text("now use what was taught")
    tab(page, "Folder")
    page.locator("#path").fill(f'"{other}"')
    press(page, "Open")
    expect(page.locator("#opened")).to_have_text(str(other))
    tab(page, "Teach")
    expect(page.locator("#verdict")).to_have_text("Nothing is taught: the answers are those of the scan.")
    tab(page, "Review")
    expect(page.locator("#status")).to_contain_text("Labels in out.json.labels.csv: 0.")


def test_a_scan_takes_the_labels_along_keeps_what_was_taught_and_spares_an_edited_file(page, start, results):
    def scan(questions):
        tab(page, "Folder")
        page.locator("#questions").fill(questions)
        press(page, "Scan")

    space = start(results)
    choose(page, RED)
    label(page, 8)
    scan(RED)
    expect(page.get_by_role("alert")).to_contain_text("8 labels were copied")
    teach(page)
    expect(page.locator("#verdict")).to_contain_text("now use what was taught")
    scan(f"{RED}\nIs there a blue circle?")
    expect(page.locator("#scanned")).to_contain_text("Scanned 24 photos")
    assert (space.review.is_taught, len(space.review.current)) == (True, 2)
    (own := space.review.files.results).write_text(edited := own.read_text() + "\n")
    page.on("dialog", lambda dialog: dialog.dismiss())  # a click waits for as long as one is open
    with page.expect_event("dialog"):
        scan(RED)
    assert own.read_text() == edited
