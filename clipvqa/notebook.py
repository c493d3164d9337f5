"""An answer as a notebook shows it."""

from contextlib import suppress
from dataclasses import asdict
from html import escape
from typing import TYPE_CHECKING

from clipvqa.errors import RowError
from clipvqa.photos.crops import full_size
from clipvqa.photos.fingerprints import fingerprint_of
from clipvqa.photos.images import Picture, open_picture
from clipvqa.photos.thumbnails import data_address, small_jpeg, with_boxes

if TYPE_CHECKING:
    from clipvqa.results import Answer

_SIDE = 400


def answer_html(answer: "Answer", picture: Picture | None) -> str:
    """Without a `picture`, the photo is shown if it is still at its path."""
    said = answer.error or f"{answer.answer} ({answer.confidence:.0%})"
    others = ", ".join(
        f"{own.answer} ({own.confidence:.0%})" for own in answer.candidates if own.answer != answer.answer
    )
    notes = [f"Read as: {answer.reading}."] * bool(answer.reading) + [f"Also: {others}."] * bool(others)
    html = f"<p>{escape(str(answer.question))} <b>{escape(said)}</b><br><small>{escape(' '.join(notes))}</small></p>"
    with suppress(RowError):
        if fingerprint_of((picture := picture or open_picture(answer.image or "")).digest) == answer.fingerprint:
            shown = with_boxes(picture.decode(), full_size(picture), list(map(asdict, answer.objects)), side=_SIDE)
            html += f'<img alt="The photo" src="{data_address(small_jpeg(shown, _SIDE))}">'
    return html
