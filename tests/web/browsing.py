"""Headless Chromium on the page. Import the fixtures that a test file needs."""

import csv
import os
import shutil
from contextlib import ExitStack, contextmanager

import pytest
from conftest import SMALL_T5, VOCABULARY
from playwright.sync_api import expect, sync_playwright

from clipvqa.web.server import serving
from clipvqa.web.workspace import Workspace

SETTINGS = {"t5": SMALL_T5, "vocab": VOCABULARY, "keep": 8}
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-sync"]
PHONE, WAIT = {"width": 375, "height": 667}, int(os.environ.get("CLIPVQA_TEST_WAIT", 200)) * 1000
RED, BLUE = "Is there a red circle?", "Is there a blue circle?"
DROP = """([name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  const options = {dataTransfer, bubbles: true, cancelable: true};
  const events = ["dragover", "drop"].map((type) => new DragEvent(type, options));
  return events.map((event) => document.querySelector("header").dispatchEvent(event));
}"""
expect.set_options(timeout=WAIT)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CLIPVQA_REQUIRE_SHARED") else pytest.skip)("chromium is not on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@contextmanager
def window(browser, address=None):
    """It fails its test if a script fails, or if it asks for anything beyond this machine."""
    faults, page = [], browser.new_page(viewport={"width": 1280, "height": 800})
    page.set_default_timeout(WAIT)
    page.on("pageerror", faults.append)
    page.on(
        "request",
        lambda asked: asked.url.startswith(("http://127.0.0.1:", "data:", "file:")) or faults.append(asked.url),
    )
    if address:
        visit(page, address)
    yield page
    page.close()
    assert not faults


@pytest.fixture
def page(browser):
    with window(browser) as page:
        yield page


@pytest.fixture
def start(page, pipeline):
    """Serves the page anew, as after a restart, and opens it. With the usual settings, the models stay loaded."""
    with ExitStack() as servers:

        def serve(path=None, **settings):
            servers.close()
            space = Workspace(SETTINGS | settings, None)
            space.given = space.given if settings else pipeline
            if path:
                space.open(path)
            visit(page, servers.enter_context(serving(space, None)))
            return space

        yield serve


@pytest.fixture
def folder(swatches, tmp_path):
    return filled(tmp_path / "photos", swatches[:24])


def filled(folder, swatches):
    for n, (path, color) in enumerate(swatches):
        (place := folder / f"day {n % 3}").mkdir(parents=True, exist_ok=True)
        shutil.copy(path, place / f"{color}{n}.png")
    return folder


def visit(page, address):
    page.goto("about:blank")
    page.goto(address)
    expect(page.locator("[aria-selected=true]")).to_be_visible()


def tab(page, name):
    page.get_by_role("tab", name=name).click()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def says(page, text):
    expect(page.get_by_role("alert")).to_contain_text(text)


def settle(page):
    """Until every label is saved, no job runs, and the page knows it."""
    page.evaluate("""async () => {
      const { call, refresh, state } = await import("./static/state.js");
      await state.pending;
      while ((await call("pulse")).job.running) await new Promise((resolve) => setTimeout(resolve, 30));
      await refresh();
    }""")


def open_folder(page, path):
    tab(page, "Folder")
    page.locator("#path").fill(str(path))
    press(page, "Open")
    expect(page.locator("#opened")).to_have_text(str(path).strip('"'))


def scan(page, questions="", tags=""):
    tab(page, "Folder")
    page.locator("#questions").fill(questions)
    page.locator("#tags").fill(tags)
    page.locator("#scanned").evaluate("(element) => element.replaceChildren()")
    press(page, "Scan")
    expect(page.locator("#scanned")).to_contain_text("Scanned")


def listed(page):
    return page.locator("#asked strong")


def card(page, text):
    return page.locator("#asked li", has=page.get_by_text(text, exact=True))


def choose(page, question, show=None):
    tab(page, "Review")
    page.get_by_label("Only this question").select_option(label=question)
    if show:
        page.get_by_label("Show").select_option(show)
    expect(page.locator("#gallery img").first).to_be_visible()


def label(page, count, right=lambda name: "1" if "red" in name else "2"):
    for _ in range(count):
        expect(page.locator("#row")).to_be_visible()
        page.keyboard.press(right(page.locator("#row-name").inner_text()))


def has_labels(page, count):
    expect(page.locator("#status")).to_contain_text(f"Labels: {count}.")


def teach(page, outcome="now use what was taught"):
    tab(page, "Teach")
    with page.expect_response("**/api/teach"):
        page.locator("#teach-now").click()
    settle(page)
    if outcome:
        expect(page.locator("#outcome")).to_be_visible()
        expect(page.locator("#outcome")).to_contain_text(outcome)


def saved(path):
    with path.open(encoding="utf-8-sig") as file:
        return [(row["image"].rpartition("/")[2], row["answer"]) for row in csv.DictReader(file)]
