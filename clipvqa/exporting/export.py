"""An export from end to end."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from clipvqa.data.output import check_format
from clipvqa.data.result_files import ResultFile
from clipvqa.data.text import PathLike, user_path
from clipvqa.data.writing import check_outputs
from clipvqa.errors import ClipVQAError
from clipvqa.exporting.copying import copy_photos
from clipvqa.exporting.final import Where, final_answers
from clipvqa.exporting.report import THUMBNAILS, write_report
from clipvqa.exporting.table import write_table
from clipvqa.labeling.sheets import read_label_files
from clipvqa.store.cache import Cache
from clipvqa.store.provenance import provenance_of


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
    check_outputs([output], [results.path if isinstance(results, ResultFile) else results, *tables])
    file = results if isinstance(results, ResultFile) else ResultFile(results, images)
    if copy_to or (is_page and thumbnails):
        file.require_photos()
    final = final_answers(file, read_label_files(tables, None, question, blank), where or (), min_confidence)
    made, rows = provenance_of(file.path, Cache(cache_dir)), 0
    if output and is_page:
        write_report(final, user_path(output), thumbnails, made)
    elif output:
        rows = write_table(final, user_path(output), file.is_wide if wide is None else wide, made)
    copies = copy_photos(final.photos, file.top, user_path(copy_to)) if copy_to else (0, 0, {})
    return Export(list(map(os.path.normpath, final.photos)), final.label_count, rows, *copies)
