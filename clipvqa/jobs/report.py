"""Final answers as one HTML file, which needs no network and runs no script."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clipvqa.base.arrays import Array
from clipvqa.base.progress import progress_bar
from clipvqa.base.text import PathLike
from clipvqa.base.writing import replacing
from clipvqa.errors import RowError
from clipvqa.jobs.boxes import Objects, boxes_of
from clipvqa.jobs.final import LABEL, Final, FinalColumn
from clipvqa.jobs.shots import Shots
from clipvqa.jobs.summary import facts_of, finding_of, model_lines, trust_of
from clipvqa.photos.crops import full_size
from clipvqa.photos.fingerprints import fingerprint_of, marks_of
from clipvqa.photos.images import open_picture
from clipvqa.photos.thumbnails import data_address, small_jpeg, with_boxes
from clipvqa.prompting.meaning import MAX_COUNT
from clipvqa.tables.answers import count_of
from clipvqa.tables.items import Item
from clipvqa.tables.result_columns import Column

THUMBNAILS = 24  # for each answer, by default
MOST_THUMBNAILS = 2000  # in a file, which keeps it small enough to mail
_ANSWERS = 12  # of a question that get thumbnails
_SIDE, _LARGE = 176, 320  # pixels


class Figure(NamedTuple):
    name: str
    note: str
    address: str  # of its thumbnail
    fault: str  # why there is none


def write_report(
    final: Final,
    output: PathLike,
    thumbnails: int | None,
    made: Mapping[str, Any],
    title: str | None,
    shots: Shots | None,
) -> None:
    """With conditions, it shows each photo that meets them, once. Without, it shows some photos of each answer."""
    import jinja2

    columns, top = [own for own in final.columns if own.counts], final.results.top
    most = min(
        (MOST_THUMBNAILS if final.conditions else THUMBNAILS) if thumbnails is None else thumbnails, MOST_THUMBNAILS
    )
    sizes = np.array([count for own in columns for answer, count in _listed(own) if answer], int)
    each = 0 if final.conditions else next(n for n in range(most, -1, -1) if sizes.clip(max=n).sum() <= MOST_THUMBNAILS)
    samples = {(own.column, a): _sample(own, a, each) for own in columns for a, _ in _listed(own) if a and each}
    matches = _matches(final, most) if final.conditions else {}
    codes = {code for rows in samples.values() for code, _ in rows} | matches.keys()
    boxes, items = boxes_of(final, codes), dict(zip(final.photos.tolist(), final.items(), strict=True))

    def figure(code: int, note: str, column: Column | None = None) -> Figure:
        photo, found = Path(str(items[code].image)), boxes.get(code, {})
        asked = [c for c in found if c in final.named] or list(found)
        objects = found.get(column, []) if column else [one for own in asked for one in found[own]]
        bar.update()
        name = os.path.relpath(photo.parent.resolve() / photo.name, top)
        return Figure(name, note, *_thumbnail(items[code], objects, _SIDE if column else _LARGE))

    pages = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined)
    pages.filters["grouped"] = "{:,}".format
    page = pages.from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))
    shown = {
        "title": title or f"Answers about {top.name or 'the photos'}",
        "facts": facts_of(final, made),
        "final": final,
    }
    shown |= {"shots": shots and len(shots.one_of_each(final.photos.tolist())), "columns": columns, "each": each}
    shown |= {
        "finding_of": finding_of,
        "trust_of": trust_of,
        "model_lines": model_lines,
        "listed": _listed,
        "number": count_of,
    }
    shown |= {"samples": samples, "matches": matches, "figure": figure}
    with replacing(output) as file, progress_bar("photos", len(matches) + sum(map(len, samples.values()))) as bar:
        file.writelines(page.generate(shown))


def _listed(own: FinalColumn) -> list[tuple[str | None, int]]:
    return own.counts[: MAX_COUNT + 3 if own.is_count else _ANSWERS]


def _note(cells: Mapping[str, Array], n: int) -> str:
    confidence = cells["confidence"][n]
    return "labelled" if cells["source"][n] == LABEL else "" if confidence is None else f"{confidence:.0%}"


def _sample(own: FinalColumn, answer: str, each: int) -> list[tuple[int, str]]:
    """Some of an answer's photos, each with its note, from the most to the least confident."""
    cells, codes = own.cells, own.codes
    rows = sorted(
        np.flatnonzero(cells["answer"] == np.array(answer, object)), key=lambda n: -(cells["confidence"][n] or 0)
    )
    return [
        (codes[n], _note(cells, n))
        for n in (rows[round(at)] for at in np.linspace(0, len(rows) - 1, min(each, len(rows))))
    ]


def _matches(final: Final, most: int) -> dict[int, str]:
    """Each photo's note, by its code. The surest come first."""
    sureness, notes = dict.fromkeys(final.photos.tolist(), 1.0), defaultdict(list)
    for own in (own for own in final.columns if own.column in final.named):
        cells = own.cells
        for n, code in enumerate(own.codes):
            sureness[code] = min(sureness[code], cells["confidence"][n] or 0)
            notes[code].append(_note(cells, n))
    return {code: ", ".join(notes[code]) for code in sorted(sureness, key=lambda code: -sureness[code])[:most]}


def _thumbnail(item: Item, objects: Objects, side: int) -> tuple[str, str]:
    """Its address, or why there is none."""
    try:
        picture = open_picture(item.source)
        if item.fingerprint and fingerprint_of(picture.digest) not in marks_of(item.fingerprint):
            return "", "This photo has changed since it was scanned."
        image = with_boxes(picture.decode(), full_size(picture), objects, side=side) if objects else picture.decode()
        return data_address(small_jpeg(image, side)), ""
    except RowError:
        return "", "This photo can't be read."
