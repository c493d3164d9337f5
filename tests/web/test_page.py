"""The page, in headless Chromium."""

import csv
import os
import re
import shutil
import subprocess
import sys
import urllib.error
import urllib.request

import pytest
from conftest import read_rows
from playwright.sync_api import expect, sync_playwright

TEAM, TEAMS = "Which <b>team</b> is this?", {"red": "Otters", "blue": "Owls"}
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-sync"]
expect.set_options(timeout=120_000)


@pytest.fixture
def address(cli, small, swatches, tmp_path):
    (tmp_path / "photos").mkdir()
    for n, (path, color) in enumerate(swatches[:14]):
        shutil.copy(path, tmp_path / "photos" / f"{color} <i>{n}.png")
    assert cli("scan", tmp_path / "photos", "-q", TEAM, "-o", tmp_path / "out.jsonl", *small).status == 0
    command = [sys.executable, "-m", "clipvqa", "ui", "out.jsonl", *map(str, small)]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


@pytest.fixture
def page(address):
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CLIPVQA_REQUIRE_SHARED") else pytest.skip)("chromium is not on the PATH.")
    outside = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        page.route(
            lambda url: not url.startswith(address), lambda route: (outside.append(route.request.url), route.abort())
        )
        page.goto(address)
        yield page
    assert not outside


def status(url, **headers):
    try:
        return urllib.request.urlopen(urllib.request.Request(url, headers=headers)).status
    except urllib.error.HTTPError as error:
        return error.code


def test_ask_correct_and_teach(page, address, photos, tmp_path):
    assert address.startswith("http://127.0.0.1:")
    assert status(f"{address}gradio_api/file={tmp_path}/out.jsonl") == 403
    assert status(address, Host="photos.example") == 400

    asked, other = page.locator("#asked textarea"), page.get_by_label("Another answer")
    expect(page.locator("#gallery img")).to_have_count(12)
    assert asked.input_value().startswith(TEAM)
    first = asked.input_value()
    with page.expect_response(re.compile("queue/join")):
        page.get_by_label("Only this question").click()
        page.get_by_role("option", name="team").click()
    expect(page.get_by_label("Only this question")).not_to_be_focused()
    page.evaluate(
        "for (const key of '21') document.body.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}))"
    )
    expect(asked).not_to_have_value(first)
    page.locator("#gallery img").first.click()
    expect(asked).to_have_value(re.compile("✓"))
    expect(page.locator("#status textarea")).to_have_value("Page 1 of 2, 14 rows. Labels in out.labels.csv: 1.")
    for _ in range(10):
        shown = asked.input_value()
        other.fill(TEAMS["red" if "red <i>" in shown else "blue"])
        other.press("Enter")
        expect(asked).not_to_have_value(shown)
    with (tmp_path / "out.labels.csv").open() as file:
        assert [row["answer"] in TEAMS.values() for row in csv.DictReader(file)] == [True] * 10

    page.get_by_role("tab", name="Teach").click()
    page.locator("button#teach").click()
    expect(page.locator("#verdict textarea")).to_have_value(re.compile("held-out.*new answers", re.DOTALL))
    taught = read_rows(tmp_path / "out.taught.jsonl")
    assert [row["answer"] for row in taught] == [
        TEAMS["red" if "red <i>" in row["image"] else "blue"] for row in taught
    ]

    page.get_by_role("tab", name="Ask").click()
    page.locator("button#ask").click()
    expect(page.get_by_text("There is no photo yet")).to_be_visible()
    page.get_by_label("Question", exact=True).fill("What color is the bus?")
    (tmp_path / "page.jpg").write_text("<html>")
    page.locator("input[type=file]").first.set_input_files(tmp_path / "page.jpg")
    expect(page.locator("img[src*='page.jpg']")).to_be_attached()
    page.locator("button#ask").click()
    expect(page.get_by_text("page.jpg is not an image")).to_be_visible()
    page.get_by_label("Remove Image").click()
    page.locator("input[type=file]").first.set_input_files(photos / "bus.png")
    expect(page.locator("img[src*='bus.png']")).to_be_visible()
    page.locator("button#ask").click()
    expect(page.locator("#answer h2")).to_have_text("red")
    bars = page.locator("#answer").inner_text()
    page.get_by_label("Template").fill("A <u>[mask]</u> dog.")
    page.get_by_label("Template").press("Enter")
    expect(page.locator("#answer")).not_to_have_text(bars, use_inner_text=True)
    assert page.locator("b, i, u").count() == 0
