"""The tabs Review and Teach: a gallery of doubtful rows to correct, and a head that learns from the corrections."""

import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import gradio as gr
from PIL import Image, ImageDraw

from clipvqa.data.images import open_picture
from clipvqa.errors import ClipVQAError, RowError
from clipvqa.labeling.review import Entry, Review
from clipvqa.labeling.verdict import verdict_text
from clipvqa.training.teaching import teach
from clipvqa.web.events import on

PAGE, BUTTONS = 12, 5
_MOST_OFFERED = 500  # entries of a filter's list
_SIDE = 640  # pixels
_ALL = ""


@dataclass
class View:
    """What one browser tab is looking at."""

    places: list[int] = field(default_factory=list)  # of the entries that pass the filters
    at: int = 0  # among those
    version: int = 0  # of the desk's review, to which the places belong


class Desk:
    """Holds the one result that is open. Photos reach the browser as small copies, and only those of its rows."""

    def __init__(self, review: Review | None, settings: dict[str, Any], images: Path | None) -> None:
        self._review, self._settings, self._images, self._version = review, settings, images, 0

    def build_review(self, page: gr.Blocks) -> None:
        self._view = gr.State(View())
        seen = gr.Number(visible=False, precision=0)  # the entry on the screen, which lags behind the view
        with gr.Row(equal_height=True):
            self._path = gr.Textbox(
                label="Results file", placeholder="What scan or batch wrote; press Enter", max_lines=1, scale=2
            )
            question = gr.Dropdown([("all", _ALL)], label="Only this question", interactive=True, scale=2)
            answer = gr.Dropdown([("all", _ALL)], label="Only this answer", interactive=True)
            at_most = gr.Slider(0, 1, 1, step=0.05, label="Confidence at most", buttons=[], scale=2)
        with gr.Row():
            with gr.Column(scale=2):
                self._photo = gr.Image(show_label=False, interactive=False, height=300, buttons=[])
                self._asked = gr.Textbox(label="Row", show_label=False, interactive=False, elem_id="asked")
                with gr.Row(elem_id="candidates"):
                    self._buttons = [
                        gr.Button(visible=False, elem_id=f"pick-{n + 1}", min_width=0) for n in range(BUTTONS)
                    ]
                self._other = gr.Textbox(label="Another answer", info="Keys 1 to 5 pick a candidate.", max_lines=1)
            with gr.Column(scale=3):
                self._gallery = gr.Gallery(
                    show_label=False,
                    columns=4,
                    height="auto",
                    allow_preview=False,
                    interactive=False,
                    object_fit="cover",
                    buttons=[],
                    elem_id="gallery",
                )
                with gr.Row():
                    earlier, later = gr.Button("Previous", min_width=90), gr.Button("Next", min_width=90)
                self._status = gr.Textbox(label="Status", show_label=False, interactive=False, elem_id="status")
        self._filters = [question, answer, at_most]
        shown = [self._photo, self._asked, self._other, self._gallery, self._status, *self._buttons]
        self._row = [self._view, seen, *shown]
        self._everything = [self._path, *self._filters, *self._row]
        quietly = partial(on, show_progress="hidden")
        on([page.load], self._opened, [], self._everything)
        on([self._path.submit], self._open, [self._path], self._everything)
        quietly(
            [question.input, answer.input, at_most.change],
            self._filtered,
            self._filters,
            self._row,
            trigger_mode="always_last",
        )
        gr.on([question.input, answer.input], None, js="() => document.activeElement.blur()")  # frees the keys
        quietly([self._gallery.select], self._selected, [self._view], self._row)
        quietly([self._other.submit], self._correct, [self._view, seen, self._other], self._row)
        for button, pages in ((earlier, -1), (later, 1)):
            quietly([button.click], partial(self._turn, pages), [self._view], self._row)
        for n, button in enumerate(self._buttons):
            quietly([button.click], partial(self._pick, n), [self._view, seen], self._row)

    def build_teach(self) -> None:
        gr.Markdown("Learn from the rows that you labelled, then answer every row again. Label right answers too.")
        button = gr.Button("Teach", variant="primary", elem_id="teach")
        verdict = gr.Textbox(label="Verdict", interactive=False, lines=6, elem_id="verdict")
        curve = gr.Image(label="Learning curve", interactive=False, height=360, buttons=[], format="png")
        on([button.click], self._teach, [], [verdict, curve, *self._everything], show_progress="full")

    def _open(self, path: str) -> list[Any]:
        self._review, self._version = Review(path.strip().strip('"'), self._images), self._version + 1
        return self._opened()

    def _opened(self) -> list[Any]:
        if self._review is None:
            return [gr.skip()] * len(self._everything)
        entries = self._review.entries
        lists = [_offered([e.item.question for e in entries]), _offered([e.answer for e in entries])]
        return [str(self._review.path), *lists, 1, *self._filtered(_ALL, _ALL, 1)]

    def _filtered(self, question: str, answer: str, at_most: float) -> list[Any]:
        places = self._open_review().select(question or None, answer or None, at_most)
        return self._shown(View(places, 0, self._version))

    def _selected(self, view: View, event: gr.SelectData) -> list[Any]:
        return self._shown(view, view.at // PAGE * PAGE + event.index)

    def _turn(self, pages: int, view: View) -> list[Any]:
        first = (view.at // PAGE + pages) * PAGE
        return self._shown(view, first if 0 <= first < len(view.places) else view.at)

    def _pick(self, number: int, view: View, seen: int | None) -> list[Any]:
        candidates = self._open_review(view).entries[seen].candidates if seen in view.places else ()
        return self._correct(view, seen, "".join(candidates[number : number + 1]))

    def _correct(self, view: View, seen: int | None, answer: str) -> list[Any]:
        if seen is None or seen not in view.places:
            raise ClipVQAError("No row is shown. Open a results file, or loosen the filters.")
        self._open_review(view).correct(seen, answer)
        return self._shown(view, view.places.index(seen) + 1)

    def _teach(self) -> list[Any]:
        before = self._open_review()
        tuning, after = teach(before, self._settings)
        self._review, self._version = after, self._version + 1
        done = f"Review now shows the new answers, in {after.path.name}. The adapter is {tuning.adapter}."
        notes = [done if tuning.adapter else "It did worse on held-out rows, so the answers stay. Label more rows."]
        notes += [f"Row {row} of the labels is left out: {error}" for row, error in list(tuning.failed.items())[:3]]
        return [
            "\n\n".join([verdict_text(tuning.verdict), *notes]),
            open_picture(tuning.picture).decode(),
            *self._opened(),
        ]

    def _open_review(self, view: View | None = None) -> Review:
        if self._review is None:
            raise ClipVQAError("No result is open. Under Review, give the file that scan or batch wrote.")
        if view and view.version != self._version:
            raise ClipVQAError("Another result has been opened since. Reload this page.")
        return self._review

    def _shown(self, view: View, at: int = 0) -> list[Any]:
        review, view.at = self._open_review(view), min(at, max(0, len(view.places) - 1))
        page, pages = view.at // PAGE, max(1, math.ceil(len(view.places) / PAGE))
        status = f"Page {page + 1:,} of {pages:,}, {len(view.places):,} rows."
        status += f" Labels in {review.labels_path.name}: {review.label_count:,}."
        status += f" {review.failed:,} failed rows are not shown." * bool(review.failed)
        if not view.places:
            hidden = [gr.Button(visible=False)] * BUTTONS
            return [view, None, None, "No row passes the filters.", "", [], status, *hidden]
        tiles = [(_small(review.entries[n], 256), _caption(review, n)) for n in view.places[page * PAGE :][:PAGE]]
        entry, label = review.entries[view.places[view.at]], review.label_of(view.places[view.at])
        buttons = [
            gr.Button(f"[{n + 1}] {name}", visible=bool(name), variant="primary" if name == label else "secondary")
            for n, name in enumerate([*entry.candidates, *[""] * BUTTONS][:BUTTONS])
        ]
        text = f"{entry.item.question}  {_caption(review, view.places[view.at])}\n{entry.item.path}"
        gallery = gr.Gallery(tiles, selected_index=view.at % PAGE)
        return [view, view.places[view.at], _small(entry, _SIDE), text, "", gallery, status, *buttons]


def _offered(values: list[str]) -> gr.Dropdown:
    common = Counter(values).most_common(_MOST_OFFERED)
    return gr.Dropdown([("all", _ALL), *((f"{value} ({count:,})", value) for value, count in common)], value=_ALL)


def _caption(review: Review, place: int) -> str:
    entry, label = review.entries[place], review.label_of(place)
    return f"✓ {label}" if label else f"{entry.answer} ({entry.confidence:.0%})"


def _small(entry: Entry, side: int) -> Image.Image:
    path, changed = Path(str(entry.item.source)), 0.0
    with suppress(OSError, ValueError):
        changed = path.stat().st_mtime
    image = _decoded(path, changed).copy()
    image.thumbnail((side, side))
    return image


@lru_cache(maxsize=4 * PAGE)
def _decoded(path: Path, _changed: float) -> Image.Image:
    with suppress(RowError):
        image = open_picture(path).decode()
        image.thumbnail((_SIDE, _SIDE))
        return image
    missing = Image.new("RGB", (256, 256), "lightgray")
    ImageDraw.Draw(missing).text(
        (128, 128), "Can't read this photo.\nCheck --images.", "black", anchor="mm", font_size=22
    )
    return missing
