"""The commands that end the job: find and export."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from clipvqa.base.progress import log
from clipvqa.base.terminal import printable
from clipvqa.base.text import user_path
from clipvqa.cli.options import (
    Asked,
    Blank,
    CacheDir,
    Folder,
    Images,
    Overwrite,
    Settings,
    outputs_of,
    pipeline_options,
)
from clipvqa.errors import ClipVQAError
from clipvqa.jobs import export as exporting
from clipvqa.jobs import find as finding
from clipvqa.jobs.report import THUMBNAILS
from clipvqa.learning.labels.review_files import ReviewFiles
from clipvqa.pipeline import Pipeline
from clipvqa.tables.items import Item, image_path_from
from clipvqa.tables.output import check_format, writing_rows


@pipeline_options(without=("min_confidence",))
def find(
    settings: Settings,
    folder: Folder,
    query: Annotated[str | None, Argument(help="A word, a description or a yes/no question.")] = None,
    like: Annotated[list[Path] | None, Option(help="An example photo. Repeat it for several.")] = None,
    count: Annotated[int, Option("--count", "-n", min=1, help="How many photos.")] = 20,
    output: Annotated[Path | None, Option("--output", "-o", help="Also write a table of image and score.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Print the paths of the photos that match best, best first."""
    table = outputs_of(settings, like or [], overwrite).optional(output)
    if output:
        check_format(output)
    found = finding.find(folder, query, like=like or (), count=count, pipeline=Pipeline(**settings))
    if not found:
        log.warning("No photo matches.")
    if output and table:
        with writing_rows(table, {"image": str, "score": float}, len(found)) as write:
            for photo in found:
                write({"image": Path(image_path_from(Item(photo.image, ""), output)).as_posix(), "score": photo.score})
    for photo in found:  # a pipe gets a name's own bytes, unless it would make two lines
        as_it_is = not sys.stdout.isatty() and "\n" not in photo.image
        sys.stdout.buffer.write(os.fsencode(photo.image if as_it_is else printable(photo.image)) + b"\n")


def export(
    results: Annotated[Path, Argument(help="A file of results, as `scan` or `batch` writes it.")],
    output: Annotated[Path | None, Option("--output", "-o", help="A table to write, or an .html file.")] = None,
    copy_to: Annotated[Path | None, Option(help="Copy the photos that match into this folder.")] = None,
    labels: Annotated[list[Path] | None, Option(help="Labels that override the model, or an audit. Repeat it.")] = None,
    where: Annotated[list[str] | None, Option(help='Only the photos with "QUESTION=ANSWER". Repeat it.')] = None,
    min_confidence: Annotated[float, Option(help='Below this, the model\'s answer is "cannot tell".')] = 0.0,
    wide: Annotated[
        bool | None, Option("--wide/--long", help="A row for each photo, or for each answer. [default: as RESULTS]")
    ] = None,
    thumbnails: Annotated[int, Option(min=0, help="In an .html file, the most for each answer.")] = THUMBNAILS,
    question: Asked = None,
    blank: Blank = None,
    images: Images = None,
    cache_dir: CacheDir = None,
    overwrite: Overwrite = False,
) -> None:
    """Hand over the final answers: the model's, overridden by your labels."""
    chosen: Settings = {"labels": labels or (), "where": where or (), "min_confidence": min_confidence, "blank": blank}
    chosen |= {"wide": wide, "thumbnails": thumbnails, "question": question, "images": images, "cache_dir": cache_dir}
    done = exporting.export(results, output, copy_to=copy_to, overwrite=overwrite, **chosen)
    _say_what_the_page_left(user_path(results).absolute(), bool(labels))
    if output:
        log.warning(
            "Wrote %s. Photos: %d. Answers that are labels: %d.", printable(str(output)), len(done.photos), done.labels
        )
    if copy_to:
        there = f" There already: {done.present}." * bool(done.present)
        log.warning("Photos copied to %s: %d.%s", printable(str(copy_to)), done.copied, there)
    for photo, cause in list(done.failed.items())[:1]:
        log.warning("Not copied: %d. The first is %s", len(done.failed), printable(f"{photo}: {cause}."))
        raise Exit(3)


def _say_what_the_page_left(results: Path, has_labels: bool) -> None:
    with suppress(ClipVQAError):
        files = ReviewFiles.of(results)
        if not has_labels and files.labels.exists():
            log.warning(
                "The labels in %s are not used, unless you give them as --labels.", printable(files.labels.name)
            )
        if files.is_current and results != files.taught:
            log.warning(
                "These are the answers from before Teach. The taught ones are in %s.", printable(files.taught.name)
            )
