"""Final answers as one HTML file, which needs no network and runs no script."""

import os
from collections.abc import Iterator, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from clipvqa.base.progress import progress_bar
from clipvqa.base.text import PathLike
from clipvqa.base.writing import replacing
from clipvqa.errors import RowError
from clipvqa.jobs.final import LABEL, Final, FinalColumn
from clipvqa.jobs.summary import facts_of, trust_of
from clipvqa.photos.fingerprints import fingerprint_of, marks_of
from clipvqa.photos.images import open_picture
from clipvqa.photos.thumbnails import data_address, small_jpeg

THUMBNAILS = 24  # for each answer, by default
MOST_THUMBNAILS = 2000  # in a file, which keeps it small enough to mail
_ANSWERS, _SIDE = 12, 176  # of a question that get thumbnails; pixels


def write_report(final: Final, output: PathLike, thumbnails: int, made: Mapping[str, Any]) -> None:
    import jinja2

    columns, top = [own for own in final.columns if own.counts], final.results.top
    sizes = np.array([count for own in columns for answer, count in own.counts[:_ANSWERS] if answer], int)
    each = next(
        n for n in range(min(thumbnails, MOST_THUMBNAILS), -1, -1) if sizes.clip(max=n).sum() <= MOST_THUMBNAILS
    )
    pages = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined)
    pages.filters["grouped"] = "{:,}".format
    page = pages.from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))
    shown = {"name": top.name or "the photos", "facts": facts_of(final, made), "each": each, "listed": _ANSWERS}
    shown |= {"trust_of": trust_of, "figures": partial(_figures, each, top)}

    def counted() -> Iterator[FinalColumn]:
        for own in columns:
            yield own
            bar.update()

    with replacing(output) as file, progress_bar("questions", len(columns)) as bar:
        file.writelines(page.generate(shown, columns=counted()))
    _thumbnail.cache_clear()


def _figures(each: int, top: Path, own: FinalColumn, answer: str) -> Iterator[tuple[str, str, tuple[str, str]]]:
    """The name, the note and the thumbnail of some of an answer's photos, from the most to the least confident."""
    cells, kept = own.cells, own.kept
    rows = sorted(
        np.flatnonzero(cells["answer"] == np.array(answer, object)), key=lambda n: -(cells["confidence"][n] or 0)
    )
    for n in (rows[round(at)] for at in np.linspace(0, len(rows) - 1, min(each, len(rows)))):
        photo, confidence = own.column.photo(kept[n]), cells["confidence"][n]
        name = os.path.relpath(Path(photo).parent.resolve() / Path(photo).name, top)
        note = "labelled" if cells["source"][n] == LABEL else "" if confidence is None else f"{confidence:.0%}"
        yield name, note, _thumbnail(photo, own.column.item(kept[n]).fingerprint)


@lru_cache(maxsize=MOST_THUMBNAILS)
def _thumbnail(path: str, fingerprint: str | None) -> tuple[str, str]:
    """Its address, or why there is none."""
    try:
        picture = open_picture(path)
        if fingerprint and fingerprint_of(picture.digest) not in marks_of(fingerprint):
            return "", "This photo has changed since it was scanned."
        return data_address(small_jpeg(picture.decode(), _SIDE)), ""
    except RowError:
        return "", "This photo can't be read."
