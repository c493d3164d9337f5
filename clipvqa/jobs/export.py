"""An export from end to end."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from clipvqa.base.text import PathLike, user_path
from clipvqa.base.writing import check_writable
from clipvqa.errors import ClipVQAError
from clipvqa.jobs.copying import copy_photos
from clipvqa.jobs.final import Where, final_answers
from clipvqa.jobs.report import THUMBNAILS, write_report
from clipvqa.jobs.table import write_table
from clipvqa.learning.labels.label_files import read_label_files, say_contradictions
from clipvqa.store.cache import Cache
from clipvqa.store.outputs import Outputs
from clipvqa.store.provenance import provenance_of
from clipvqa.tables.output import check_format
from clipvqa.tables.result_files import ResultFile


@dataclass(frozen=True)
class Export:
    photos: list[str]  # the paths of those that match
    labels: int  # of their answers that are labels
    rows: int = 0  # of the table
    copied: int = 0
    present: int = 0  # photos that the folder had already
    failed: dict[str, str] = field(default_factory=dict)  # the photos that were not copied, with the cause


def export(
    results: PathLike | ResultFile,
    output: PathLike | None = None,
    *,
    labels: PathLike | Iterable[PathLike] = (),
    where: Where = (),
    min_confidence: float = 0.0,
    copy_to: PathLike | None = None,
    wide: bool | None = None,
    thumbnails: int = THUMBNAILS,
    blank: str | None = None,
    question: str | None = None,
    images: PathLike | None = None,
    cache_dir: PathLike | None = None,
    overwrite: bool = False,
) -> Export:
    """Write the final answers to a table or an HTML file, or copy the photos that match.

    The keywords are the command line's options. `where` may also be a dict from questions to answers.
    """
    if not output and not copy_to:
        raise ClipVQAError("There is nothing to write. Give an output file, or a folder to copy the photos to.")
    if thumbnails < 0:
        raise ClipVQAError(f"Can't show {thumbnails} thumbnails. Give 0 or more.")
    tables: Sequence[PathLike] = [labels] if isinstance(labels, str | os.PathLike) else list(labels or ())
    is_page = bool(output) and check_format(output or "", ".html", ".htm").startswith(".htm")
    inputs = [results.path if isinstance(results, ResultFile) else results, *tables]
    written = Outputs(inputs, overwrite, cache_dir).optional(output)
    if copy_to:
        check_writable(copy_to)
    file = results if isinstance(results, ResultFile) else ResultFile(results, images)
    if copy_to or (is_page and thumbnails):
        file.require_photos()
    say_contradictions(labelled := read_label_files(tables, None, question, blank, file))
    final = final_answers(file, labelled, where or (), min_confidence)
    made, rows = provenance_of(file, Cache(cache_dir)), 0
    if written and is_page:
        write_report(final, written, thumbnails, made)
    elif written:
        rows = write_table(final, written, file.is_wide if wide is None else wide, made)
    copies = copy_photos(final.items(), file.top, user_path(copy_to)) if copy_to else (0, 0, {})
    return Export([os.path.normpath(file.photos.path(code)) for code in final.photos], final.label_count, rows, *copies)
