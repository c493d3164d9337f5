"""Final answers as one HTML file, which needs no network and runs no script."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from clipvqa.base.progress import progress_bar
from clipvqa.base.text import PathLike
from clipvqa.base.writing import replacing
from clipvqa.errors import RowError
from clipvqa.jobs.final import Final, FinalColumn
from clipvqa.jobs.summary import facts_of, trust_of
from clipvqa.photos.fingerprints import fingerprint_of, marks_of
from clipvqa.photos.images import open_picture
from clipvqa.photos.thumbnails import data_address, small_jpeg

THUMBNAILS = 24  # for each answer, by default
MOST_THUMBNAILS = 2000  # in a file, which keeps it small enough to mail
_ANSWERS, _SIDE = 12, 176  # of a question that get thumbnails; pixels
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.45 system-ui, sans-serif; color: #1b1f24; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
h1, h2, h3, td, p, li { overflow-wrap: anywhere }
h2 { margin-top: 2.5rem; border-top: 1px solid #ccd; padding-top: 1rem }
th, td { text-align: left; padding: .1rem 1.5rem .1rem 0; vertical-align: top } small, figcaption { color: #505a66 }
.trust { background: #f1f4f8; padding: .6rem 1rem; border-radius: .4rem } .trust p { margin: .15rem 0 }
.photos { display: grid; grid-template-columns: repeat(auto-fill, minmax(8rem, 1fr)); gap: .6rem }
figure { margin: 0; break-inside: avoid } img { width: 100%; aspect-ratio: 1; object-fit: contain; background: #f1f4f8 }
figcaption { font-size: .75rem; overflow-wrap: anywhere }
</style>"""


def write_report(final: Final, output: PathLike, thumbnails: int, made: Mapping[str, Any]) -> None:
    columns = [own for own in final.columns if own.kept]
    sizes = np.array([count for own in columns for answer, count in own.counts[:_ANSWERS] if answer], int)
    each = next(
        n for n in range(min(thumbnails, MOST_THUMBNAILS), -1, -1) if sizes.clip(max=n).sum() <= MOST_THUMBNAILS
    )
    title = escape(f"Answers about {final.results.top.name or 'the photos'}")
    facts = "".join(f"<tr><th>{name}<td>{escape(fact)}" for name, fact in facts_of(final, made).items())
    with replacing(output) as file, progress_bar("questions", len(columns)) as bar:
        file.write(f"{_HEAD}<title>{title}</title><h1>{title}</h1><table>{facts}</table>")
        file.write(
            f"<p>Each answer shows up to {each} of its photos, spread from the most to the least confident. "
            "Precision is the share of an answer's photos for which it is right. "
            "Recall is the share of the photos that should have an answer which got it.</p>"
        )
        for own in columns:
            file.writelines(_section(own, each, final.results.top))
            bar.update()
    _thumbnail.cache_clear()


def _section(own: FinalColumn, each: int, top: Path) -> Iterator[str]:
    yield f"\n<h2>{escape(own.column.asked.question)}</h2><table>"
    for answer, count in own.counts[:_ANSWERS]:
        yield f"<tr><th>{escape(answer or 'not answered')}<td>{count:,}<td>{count / len(own.kept):.1%}"
    if rest := own.counts[_ANSWERS:]:
        yield f"<tr><th>{len(rest):,} other answers<td>{sum(count for _, count in rest):,}<td>"
    yield '</table><div class="trust">' + "".join(f"<p>{escape(line)}</p>" for line in trust_of(own)) + "</div>"
    rows = defaultdict(list)
    for n in sorted(own.kept, key=lambda n: -(own.confidence(n) or 0)):
        rows[own.answers[n]].append(n)
    for answer, count in own.counts[:_ANSWERS]:
        if answer and (shown := min(each, count)):
            yield f'\n<h3>{escape(answer)} <small>{shown:,} of {count:,}</small></h3><div class="photos">'
            for n in (rows[answer][round(at)] for at in np.linspace(0, count - 1, shown)):
                photo, confidence = own.column.photo(n), own.confidence(n)
                name = escape(os.path.relpath(Path(photo).parent.resolve() / Path(photo).name, top))
                note = "labelled" if n in own.labelled else "" if confidence is None else f"{confidence:.0%}"
                picture = _thumbnail(photo, own.column.item(n).fingerprint)
                yield f"<figure>{picture}<figcaption>{name} <b>{note}</b></figcaption></figure>"
            yield "</div>"


@lru_cache(maxsize=MOST_THUMBNAILS)
def _thumbnail(path: str, fingerprint: str | None) -> str:
    try:
        picture = open_picture(path)
        if fingerprint and fingerprint_of(picture.digest) not in marks_of(fingerprint):
            return "<small>This photo has changed since it was scanned.</small>"
        return f'<img alt="" src="{data_address(small_jpeg(picture.decode(), _SIDE))}">'
    except RowError:
        return "<small>This photo can't be read.</small>"
