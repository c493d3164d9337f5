"""A photo and its answer, as a notebook shows them."""

from collections.abc import Sequence
from contextlib import suppress
from html import escape
from typing import Any

from clipvqa.errors import RowError
from clipvqa.photos.crops import full_size
from clipvqa.photos.fingerprints import fingerprint_of
from clipvqa.photos.images import Picture, open_picture
from clipvqa.photos.thumbnails import data_address, small_jpeg, with_boxes

_SIDE = 400


def answer_html(question: str, said: str, notes: Sequence[str]) -> str:
    return f"<p>{escape(question)} <b>{escape(said)}</b><br><small>{escape(' '.join(notes))}</small></p>"


def photo_html(photo: Picture | str, fingerprint: str | None, objects: list[dict[str, Any]]) -> str:
    """Nothing if another photo, or none, is at that path by now."""
    with suppress(RowError):
        picture = open_picture(photo) if isinstance(photo, str) else photo
        if fingerprint_of(picture.digest) == fingerprint:
            shown = with_boxes(picture.decode(), full_size(picture), objects, side=_SIDE)
            return f'<img alt="The photo" src="{data_address(small_jpeg(shown, _SIDE))}">'
    return ""
