"""The tab Ask."""

import re

import pytest
from browsing import DROP, PHONE, browser, page, start, tab  # noqa: F401
from PIL import Image
from playwright.sync_api import expect

CAT, COLOR = "Is there a cat?", "What color is the bus?"
CONTRASTS = """() => [...document.querySelectorAll("#ask .hint, #ask-now, #ask label, [role=tab]")].map((element) => {
  const light = (color) => color.match(/[\\d.]+/g).slice(0, 3).map((v) => ((v / 255 + 0.055) / 1.055) ** 2.4)
    .reduce((sum, v, n) => sum + v * [0.2126, 0.7152, 0.0722][n], 0.05);
  let ground = element;
  while (getComputedStyle(ground).backgroundColor === "rgba(0, 0, 0, 0)") ground = ground.parentElement;
  const ratio = light(getComputedStyle(element).color) / light(getComputedStyle(ground).backgroundColor);
  return Math.max(ratio, 1 / ratio);
})"""


@pytest.fixture
def ask(page, start, photos):
    start()
    tab(page, "Ask")

    def asking(question=None, photo=None, answer=None, **fields):
        if photo:
            page.locator("#photo").set_input_files(photos / photo)
        for name, text in (({"question": question} if question else {}) | fields).items():
            page.locator(f"#{name}").fill(text)
        page.locator("#question").press("Enter")
        if answer:
            expect(page.locator("#answer h2")).to_have_text(answer)

    return asking


def is_cleared(page):
    expect(page.locator("#answer")).to_be_empty()
    expect(page.locator("#heat")).to_be_empty()
    expect(page.locator("#template")).to_be_hidden()
    expect(page.locator("#template")).to_have_value("")


def test_a_new_question_a_new_photo_and_an_error_clear_the_answer(page, ask, photos):
    ask(CAT, "cat.jpg", "yes")
    expect(page.locator("#heat h3")).to_have_text("Where it found: cat")
    page.locator("#question").fill("Is there a giraffe?")
    is_cleared(page)
    ask(answer="no")
    expect(page.locator("#heat h3")).to_have_text("No giraffe was found")
    expect(page.locator("#answer")).to_contain_text(re.compile("The prior is .* The image score is"))
    page.locator("#photo").set_input_files(photos / "bus.png")
    is_cleared(page)
    ask(COLOR, choices="red")
    expect(page.get_by_role("alert")).to_contain_text("Choices: Give 2 to")
    expect(page.locator("#choices")).to_have_attribute("aria-invalid", "true")
    is_cleared(page)


def test_the_last_enter_counts_and_a_late_answer_is_dropped(page, ask, photos):
    held = []
    page.route("**/api/ask", held.append, times=1)
    with page.expect_request("**/api/ask"):
        ask(COLOR, "bus.png")
    ask(CAT, answer="no")
    with page.expect_response("**/api/ask") as late:
        held[0].continue_()
    late.value.finished()
    expect(page.locator("#heat h3")).to_be_visible()
    expect(page.locator("#answer h2")).to_have_text("no")

    page.route("**/api/ask", held.append, times=1)
    with page.expect_request("**/api/ask"):
        ask()
    page.locator("#photo").set_input_files(photos / "cat.jpg")
    is_cleared(page)
    with page.expect_response("**/api/ask") as late:
        held[1].continue_()
    late.value.finished()
    page.wait_for_timeout(200)
    is_cleared(page)


def test_the_button_keeps_an_edited_template_and_choices_go_with_their_question(page, ask, photos):
    ask(COLOR, "bus.png", "red", choices="red, blue")
    before = page.locator("#answer table").inner_text()
    page.locator("#template").fill("A <u>[mask]</u> dog.")
    page.locator("#ask-now").click()
    expect(page.locator("#answer table")).not_to_have_text(before, use_inner_text=True)
    expect(page.locator("#template")).to_have_value("A <u>[mask]</u> dog.")
    assert page.locator("u").count() == 0
    page.locator("#choices").fill("red, white")
    page.locator("#photo").set_input_files(photos / "cat.jpg")
    ask()
    expect(page.locator("#answer")).to_contain_text("white")
    expect(page.locator("#template")).to_have_value("A <u>[mask]</u> dog.")
    ask("How many cats are there?", answer="1")
    expect(page.locator("#choices")).to_have_value("")
    page.locator("#question").fill(COLOR)
    expect(page.locator("#choices")).to_have_value("red, white")


def test_on_a_phone_the_answer_and_a_message_are_in_view(page, ask):
    page.set_viewport_size(PHONE)
    ask(COLOR, "bus.png", "red")
    expect(page.locator("#answer h2")).to_be_in_viewport()
    ask(choices="red")
    expect(page.get_by_role("alert").locator("p")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_ask_through_the_parser(page, start, photos, with_parser):
    start(template_method="parse")
    tab(page, "Ask")
    page.locator("#photo").set_input_files(photos / "bus.png")
    page.locator("#question").fill(COLOR)
    with page.expect_response("**/api/ask") as reply:
        page.locator("#ask-now").click()
    expect(page.locator("#answer h2")).to_have_text("red")
    assert reply.value.json()["decided_by"] == "parser"


def test_a_drop_anywhere_is_taken_and_a_file_that_is_no_photo_changes_nothing(page, ask, photos, tmp_path):
    ask(CAT)
    expect(page.get_by_role("alert")).to_contain_text("Photo: There is no photo yet")
    Image.open(photos / "cat.jpg").reduce(4).save(tmp_path / "cat.tif")
    tab(page, "Folder")
    assert page.evaluate(DROP, ["cat.tif", list((tmp_path / "cat.tif").read_bytes())]) == [False, False]
    expect(page.locator("#preview img")).to_be_visible()
    expect(page.locator("#preview img")).to_have_js_property("naturalWidth", 113)
    ask(answer="yes")
    page.evaluate(DROP, ["letter.pdf", list(b"%PDF-1.4")])
    expect(page.get_by_role("alert")).to_contain_text(re.compile("letter.pdf is not an image.*earlier photo stays"))
    expect(page.locator("#preview img")).to_be_visible()
    expect(page.locator("#answer h2")).to_have_text("yes")


def test_a_heic_photo_has_a_preview(page, ask, shared):
    page.locator("#photo").set_input_files(next((shared / "data" / "image_formats").rglob("*.hei[cf]")))
    expect(page.locator("#preview img")).to_be_visible()
    expect(page.locator("#preview img")).not_to_have_js_property("naturalWidth", 0)


def test_cannot_tell_is_the_headline(page, ask, pipeline, monkeypatch):
    monkeypatch.setattr(pipeline, "min_confidence", 0.9)
    ask(COLOR, "cat.jpg", "cannot tell")
    expect(page.locator("#answer")).to_contain_text("No answer reaches the least confidence, 90%.")
    expect(page.locator("#heat")).to_be_empty()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_enough_contrast(page, ask, scheme):
    page.emulate_media(color_scheme=scheme)
    assert min(page.evaluate(CONTRASTS)) >= 4.5
