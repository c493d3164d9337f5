"""Whatever a user does in whatever order, the disk has the labels and questions as they were last shown."""

import csv
import json
import random
from collections import Counter
from contextlib import ExitStack

import pytest
from browsing import (  # noqa: F401
    BLUE,
    RED,
    browser,
    card,
    filled,
    listed,
    open_folder,
    page,
    press,
    scan,
    settle,
    start,
    tab,
    teach,
    visit,
    window,
)
from playwright.sync_api import expect

QUESTIONS = [RED, BLUE, "Which team? | Otters, Owls", "Is it round? | a lot, a bit"]
STEPS = {
    "label": 110,
    "undo": 22,
    "remove": 8,
    "teach": 8,
    "scan": 10,
    "reload": 10,
    "restart": 6,
    "switch": 12,
    "window": 14,
}


@pytest.mark.slow
def test_two_hundred_random_steps(page, browser, start, swatches, tmp_path):
    folders = [filled(tmp_path / name, own) for name, own in (("a", swatches[:18]), ("b", swatches[18:]))]
    rng, questions, labels = random.Random(0), {own: [RED] for own in folders}, {own: {} for own in folders}
    for folder in folders:
        start(folder)
        scan(page, RED)

    def shown(own):
        key = own.locator("#row-question").inner_text(), own.locator("#row-name").inner_text().rpartition("/")[2]
        return key, own.locator("#row-label").inner_text().removeprefix("Your label: ").removesuffix(".")

    def at_a_row(own):
        """With what the disk has now, since another window may have changed it."""
        if not own.locator("#row").is_visible():
            tab(own, "Review")
            own.get_by_label("Only this question").select_option(index=rng.choice([1, 1, 0]))
            own.get_by_label("Show").select_option("all")
            expect(own.locator("#row")).to_be_visible()
            own.locator("#gallery .tile").nth(rng.randrange(10)).click()

    with ExitStack() as stack:
        other = stack.enter_context(window(browser, page.url))
        now, at, undoable = page, {page: folder, other: folder}, Counter()
        steps = list(Counter(STEPS).elements())
        for step in rng.sample(steps, 200):
            if step in ("label", "remove") or (step == "undo" and undoable[now]):
                at_a_row(now)
                was = shown(now)[1]
                now.keyboard.press({"label": rng.choice("12"), "remove": "Delete", "undo": "z"}[step])
                undoable[now] += {"label": 1, "remove": bool(was), "undo": -1}[step]
                if step == "label":
                    now.keyboard.press("ArrowLeft")
                settle(now)
                if step != "remove" or was:
                    labels[at[now]].update([shown(now)])
                now.keyboard.press("ArrowRight")
            elif step == "teach":
                teach(now, None)
            elif step == "scan":
                tab(now, "Folder")
                settle(now)
                expect(listed(now)).to_have_text(questions[at[now]])
                new = [own for own in QUESTIONS if own not in questions[at[now]]][:1]
                scan(now, "".join(new))
                questions[at[now]] += new
                for own in (page, other):  # a row outlasts one scan, and the page says so after more
                    visit(own, own.url)
                undoable.clear()
            elif step == "reload":
                visit(now, now.url)
                undoable[now] = 0
            elif step == "restart":
                start(at[page])
                visit(other, page.url.partition("#")[0] + "#" + other.url.partition("#")[2])
                undoable.clear()
            elif step == "switch":
                at[now], undoable[now] = folders[at[now] is folders[0]], 0
                open_folder(now, at[now])
            elif step == "window":
                now = other if now is page else page
    for folder in folders:
        with folder.with_suffix(".answers.labels.csv").open(encoding="utf-8-sig") as file:
            stored = [
                ((row["question"], row["image"].rpartition("/")[2]), row["answer"]) for row in csv.DictReader(file)
            ]
        assert sorted(stored) == sorted((key, label) for key, label in labels[folder].items() if label)
        plan = json.loads(folder.with_name(f".{folder.name}.answers.questions.json").read_text())
        assert [own["text"] for own in plan["asked"]] == questions[folder]
    assert sum(map(len, labels.values())) > 30
