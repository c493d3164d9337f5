"""The whole job on the page, and what its server refuses."""

import subprocess
import sys
import urllib.error
import urllib.request
import webbrowser
from contextlib import contextmanager
from pathlib import Path

import openpyxl
from browsing import RED, browser, folder, has_labels, page, press, start, tab  # noqa: F401
from playwright.sync_api import expect

from clipvqa.web import server


@contextmanager
def running(page, where):
    with subprocess.Popen([sys.executable, "-m", "clipvqa", "ui"], cwd=where, stdout=subprocess.PIPE, text=True) as ui:
        try:
            page.goto("about:blank")
            page.goto(ui.stdout.readline().strip())
            yield
        finally:
            ui.terminate()


def status(url, data=None, **headers):
    try:
        return urllib.request.urlopen(urllib.request.Request(url, data, headers)).status
    except urllib.error.HTTPError as error:
        return error.code


def test_from_a_new_folder_to_a_spreadsheet_and_matches_with_a_restart(page, folder, tmp_path):
    with running(page, tmp_path):
        press(page, "Browse")
        press(page, "photos")
        expect(page.locator("#path")).to_have_value(str(folder))
        page.locator("#questions").fill(RED)
        press(page, "Scan")
        expect(page.locator("#scanned")).to_contain_text("Scanned 24 photos.")
        tab(page, "Find")
        page.locator("#query").fill("a red circle")
        page.keyboard.press("Enter")
        expect(page.locator("#found .tile").first).to_contain_text("/red")
        tab(page, "Review")
        page.get_by_label("Show").select_option("all")
        page.get_by_label("Only this answer").select_option("no")
        expect(page.locator("#status")).to_contain_text("Row 1 of 12.")
        corrected = page.locator("#row-name").inner_text()
        page.keyboard.press("1")
        has_labels(page, 1)

    with running(page, tmp_path):
        has_labels(page, 1)
        tab(page, "Export")
        press(page, "Save spreadsheet")
        expect(page.locator("#exported")).to_contain_text("24 photos, with 1 label of yours")
        press(page, "Only photos where…")
        page.get_by_label("has the answer").select_option("yes")
        press(page, "Copy photos")
        expect(page.locator("#exported")).to_contain_text("Copied 13 photos")
    rows = {row[0]: row[1:4] for row in openpyxl.load_workbook(tmp_path / "photos.answers.final.xlsx").active.values}
    assert rows[f"photos/{corrected}"] == ("yes", 1, "label")
    matches = tmp_path / "photos.answers.matches"
    assert [path.relative_to(matches).as_posix() for path in matches.rglob("blue*")] == [corrected]


def test_it_serves_this_machine_alone_and_no_file(page, start, folder):
    space, photo = start(folder), next(folder.rglob("*.png"))
    address = page.url.partition("#")[0]
    assert address.startswith("http://127.0.0.1:")
    assert status(address, Host="photos.example") == 400
    assert status(f"{address}api/state", b"{}") == 403
    assert [status(f"{address}{path}") for path in ("static/..%2Fserver.py", f"photo/{photo.name}")] == [404, 404]
    with urllib.request.urlopen(f"{address}photo/{space.token(str(photo))}") as response:
        assert response.read().startswith(b"\xff\xd8")  # a JPEG copy of the PNG


def test_without_the_token_nothing_is_read_or_done(page, start, folder):
    space = start(folder)
    address, photo = page.url.partition("#")[0], f"photo/{space.token(str(next(folder.rglob('*.png'))))}"
    root = "/".join(address.split("/")[:3]) + "/"
    asked = [("", None), ("static/main.js", None), (photo, None), ("api/state", b"{}")]
    for base, code in ((root, 403), (f"{root}{'0' * 48}/", 403), (f"{root}%C3%A9/", 403), (address, 200)):
        assert [status(base + path, data, **{"X-Clipvqa": "1"}) for path, data in asked] == [code] * 4
    page.reload()
    expect(page.locator("#opened")).to_have_text(str(folder))
    assert page.context.cookies() == []
    start()
    assert page.url.split("/")[3] != address.split("/")[3]


def test_the_browser_is_opened_without_the_token_in_its_arguments(page, start, folder, monkeypatch):
    start(folder)
    address, opened = page.url.partition("#")[0], []
    monkeypatch.setattr(webbrowser, "open", opened.append)
    with server.in_browser(address):
        path = Path(urllib.request.url2pathname(opened[0].removeprefix("file://")))
        assert address.split("/")[3] not in opened[0]
        assert path.parent.stat().st_mode & 0o077 == 0
        page.goto(opened[0], wait_until="commit")
        expect(page.locator("#opened")).to_have_text(str(folder))
    assert not path.exists()
