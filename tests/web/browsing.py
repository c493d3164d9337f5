"""Headless Chromium on the page. Import the fixtures that a test file needs."""

import csv
import os
import shutil
from contextlib import ExitStack

import pytest
from conftest import SMALL_T5, VOCABULARY
from playwright.sync_api import expect, sync_playwright

from clipvqa.web.server import serving
from clipvqa.web.workspace import Workspace

SETTINGS = {"t5": SMALL_T5, "vocab": VOCABULARY, "keep": 8}
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-sync"]
expect.set_options(timeout=300_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CLIPVQA_REQUIRE_SHARED") else pytest.skip)("chromium is not on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    """It fails its test if a script fails, or if it asks for anything beyond this machine."""
    faults, page = [], browser.new_page(viewport={"width": 1280, "height": 800})
    page.set_default_timeout(300_000)
    page.on("pageerror", faults.append)
    page.on(
        "request",
        lambda asked: asked.url.startswith(("http://127.0.0.1:", "data:", "file:")) or faults.append(asked.url),
    )
    yield page
    page.close()
    assert not faults


@pytest.fixture
def start(page):
    """Serves the page anew, as after a restart, and opens it."""
    with ExitStack() as servers:

        def serve(path=None, space=None, **settings):
            servers.close()
            space = space or Workspace(SETTINGS | settings, None)
            if path:
                space.open(path)
            page.goto("about:blank")
            page.goto(servers.enter_context(serving(space, None)))
            expect(page.locator("[aria-selected=true]")).to_be_visible()
            return space

        yield serve


def tab(page, name):
    page.get_by_role("tab", name=name).click()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def saved(path):
    with path.open(encoding="utf-8-sig") as file:
        return [(row["image"].rpartition("/")[2], row["answer"]) for row in csv.DictReader(file)]
