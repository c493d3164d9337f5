"""An export from end to end."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Any

from clipvqa.base.text import PathLike, user_path
from clipvqa.base.writing import check_writable
from clipvqa.errors import ClipVQAError
from clipvqa.jobs.boxes import write_coco
from clipvqa.jobs.copying import copy_photos, others_in, take_back, write_sidecars
from clipvqa.jobs.final import Final, Where, final_answers
from clipvqa.jobs.keywords import keywords_of, require_writer
from clipvqa.jobs.report import write_report
from clipvqa.jobs.shots import Shots, in_period
from clipvqa.jobs.table import write_table
from clipvqa.learning.labels.label_files import read_label_files, say_contradictions
from clipvqa.photos.times import Period
from clipvqa.store.cache import Cache
from clipvqa.store.outputs import Outputs
from clipvqa.store.provenance import provenance_of
from clipvqa.tables.items import items_of, real_path
from clipvqa.tables.output import check_format
from clipvqa.tables.reading import rows_of
from clipvqa.tables.result_files import ResultFile


@dataclass(frozen=True)
class Export:
    photos: list[str]  # the paths of those that match
    labels: int  # of their answers that are labels
    rows: int = 0  # of the table
    copied: int = 0
    present: int = 0  # photos that the folder had already
    failed: dict[str, str] = field(default_factory=dict)  # the photos that were not copied or tagged, with the cause
    sidecars: int = 0  # that were written or changed
    boxes: int = 0
    others: int = 0  # photos in the folder of the copies that are none of these


def export(
    results: PathLike | ResultFile,
    output: PathLike | None = None,
    *,
    labels: PathLike | Iterable[PathLike] = (),
    where: Where = (),
    photos: PathLike | Iterable[PathLike] | None = None,
    min_confidence: float = 0.0,
    copy_to: PathLike | None = None,
    xmp: bool = False,
    coco: PathLike | None = None,
    since: str | None = None,
    until: str | None = None,
    distinct: bool = False,
    taken: bool = False,
    title: str | None = None,
    wide: bool | None = None,
    thumbnails: int | None = None,
    blank: str | None = None,
    question: str | None = None,
    images: PathLike | None = None,
    cache_dir: PathLike | None = None,
    overwrite: bool = False,
) -> Export:
    """Write the final answers to a table, an HTML file, keywords or boxes, or copy the photos that match.

    The keywords are the command line's options. `where` may also be a dict from questions to answers, and
    `photos` a list of paths.
    """
    if not (output or copy_to or xmp or coco):
        raise ClipVQAError("There is nothing to write. Give an output file, --copy-to, --xmp or --coco.")
    if thumbnails and thumbnails < 0:
        raise ClipVQAError(f"Can't show {thumbnails} thumbnails. Give 0 or more.")
    tables: Sequence[PathLike] = [labels] if isinstance(labels, str | os.PathLike) else list(labels or ())
    is_page = bool(output) and check_format(output or "", ".html", ".htm").startswith(".htm")
    inputs: list[Any] = [
        results.path if isinstance(results, ResultFile) else results,
        *tables,
        *[photos] * isinstance(photos, str | os.PathLike),
    ]
    outputs, period = Outputs(inputs, overwrite, cache_dir), Period(since, until)
    written, boxes_file = outputs.optional(output), outputs.optional(coco)
    if xmp and copy_to:
        require_writer()
    if copy_to:
        check_writable(copy_to)
    file = results if isinstance(results, ResultFile) else ResultFile(results, images)
    if copy_to or xmp or coco or period or distinct or taken or (is_page and thumbnails != 0):
        file.require_photos()
    say_contradictions(labelled := read_label_files(tables, None, question, blank, file))
    final = final_answers(file, labelled, where or (), min_confidence)
    final = final if photos is None else _among(final, photos)
    made, rows = provenance_of(file, Cache(cache_dir)), 0
    shots = Shots(final, made, cache_dir) if period or distinct or taken or is_page else None
    if shots and period:
        final = final.only(list(compress(shots.times, in_period(period, list(shots.times.values())))), str(period))
    if shots and distinct:
        final = final.only(shots.one_of_each(final.photos.tolist()), "one photo of each shot")
    every = final.of_all()
    tagged = keywords_of(every) if xmp else {}
    keywords = [tagged.pop(code) for code in final.photos.tolist()] if xmp else []
    others = (
        [item for code, item in zip(every.photos.tolist(), every.items(), strict=True) if code in tagged]
        if tagged
        else []
    )
    boxes = write_coco(final, boxes_file) if boxes_file else 0
    if written and shots and is_page:
        write_report(final, written, thumbnails, made, title, shots if shots.is_indexed and not distinct else None)
    elif written:
        rows = write_table(
            final, written, file.is_wide if wide is None else wide, made, shots.times if shots and taken else None
        )
    done = Export(
        [os.path.normpath(file.photos.path(code)) for code in final.photos], final.label_count, rows, boxes=boxes
    )
    taken_back = (
        take_back(others, file.top, user_path(copy_to) if copy_to else None, list(tagged.values())) if others else 0
    )
    if copy_to:
        copied, present, failed = copy_photos(final.items(), file.top, user_path(copy_to), keywords)
        return replace(
            done,
            copied=copied,
            present=present,
            failed=failed,
            others=others_in(user_path(copy_to), final.items(), file.top),
        )
    sidecars, _, failed = write_sidecars(final.items(), file.top, keywords) if xmp else (0, 0, {})
    return replace(done, sidecars=sidecars + taken_back, failed=failed)


def _among(final: Final, photos: PathLike | Iterable[PathLike]) -> Final:
    is_table = isinstance(photos, str | os.PathLike)
    listed = map(real_path, items_of(rows_of(photos, ["image"]), photos, None)) if is_table else photos  # type: ignore[arg-type]
    wanted = set(map(os.path.realpath, listed))  # type: ignore[arg-type]
    names, paths = set(map(os.path.basename, wanted)), enumerate(final.results.photos.paths())
    found = {code: os.path.realpath(own) for code, own in paths if Path(own).name in names or Path(own).is_symlink()}
    if lacking := wanted - set(found.values()):
        raise ClipVQAError(f"{min(lacking)} is not among the results. Scan its folder again, or leave it out.")
    return final.only([code for code, own in found.items() if own in wanted], "among the chosen photos")
