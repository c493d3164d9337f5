"""Checking a question's answers on the page, and reviewing until nearly all its yeses are caught."""

import re

from browsing import RED, browser, card, label, page, press, saved, settle, start, tab  # noqa: F401
from conftest import write_rows
from PIL import Image
from playwright.sync_api import expect


def label_all(page):
    expect(page.locator("#status")).to_contain_text("Row 1 of")
    label(page, total := int(re.search(r"Row 1 of (\d+)", page.locator("#status").inner_text())[1]))
    return total


def test_a_sample_narrows_the_figures_and_the_review_ends(page, start, cli, models, tmp_path):
    rows = []
    for n in range(400):  # the model misses a tenth of the red ones, and is in doubt about those
        name, is_missed = f"{'red' if n < 240 else 'blue'}{n}.png", n < 24
        Image.new("RGB", (8, 8), (n % 256, n // 256, 0)).save(tmp_path / name)
        said = {"answer": "yes" if 24 <= n < 240 else "no", "confidence": (0.6 if is_missed else 0.9) + n / 5000}
        rows.append({"image": name, "question": RED} | said)
    start(results := write_rows(tmp_path / "out.jsonl", rows), model=models["clip"])
    tab(page, "Folder")
    expect(card(page, RED)).to_contain_text("Nobody has checked")
    press(page, "Check the answers")
    widths = []
    for count in (40, 60):
        label(page, count)
        expect(page.locator("#trust")).to_contain_text(f"{40 * bool(widths) + count} of all 400 answers were checked")
        low, high = map(int, re.search(r"photos \((\d+) to (\d+)\)", page.locator("#trust").inner_text()).groups())
        assert low <= 240 <= high
        widths.append(high - low)
    assert widths[1] < widths[0]
    assert not (tmp_path / "out.labels.csv").exists()
    assert "100 labels for 400 photos" in cli("eval", tmp_path / "out.sample.csv", "--predictions", results).out
    press(page, "Review until 95% are caught")
    expect(page.locator("#no-row")).to_contain_text("too few yeses to promise 95%")
    page.get_by_role("button", name="Enlarge the sample").click()
    label_all(page)
    press(page, "Review until 95% are caught")
    expect(page.locator("#status")).to_contain_text("likeliest")
    total = label_all(page)
    expect(page.locator("#no-row")).to_contain_text(re.compile("Done: with 95% confidence at least 9[5-9]%"))
    settle(page)
    caught = {
        name for own in ("sample", "labels") for name, said in saved(tmp_path / f"out.{own}.csv") if said == "yes"
    }
    assert (len(caught) >= 0.95 * 240, total < 200) == (True, True)
