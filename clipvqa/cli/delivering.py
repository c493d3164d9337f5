"""The commands that end the job: find and export."""

import os
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from clipvqa.base.progress import log
from clipvqa.base.terminal import amount, printable
from clipvqa.base.text import user_path
from clipvqa.base.writing import check_writable
from clipvqa.cli.options import (
    ENCODER_OPTIONS,
    Asked,
    Blank,
    CacheDir,
    Folder,
    Images,
    Output,
    Overwrite,
    Settings,
    outputs_of,
    pipeline_options,
)
from clipvqa.errors import ClipVQAError
from clipvqa.jobs import duplicates as grouping
from clipvqa.jobs import export as exporting
from clipvqa.jobs import find as finding
from clipvqa.jobs.copying import copy_photos, others_in
from clipvqa.learning.labels.review_files import ReviewFiles
from clipvqa.pipeline import Pipeline
from clipvqa.tables.items import Item, image_path_from
from clipvqa.tables.output import check_format, writing_rows

CopyTo = Annotated[Path | None, Option(help="Copy the photos that match into this folder.")]
Since = Annotated[str | None, Option(help="Only photos taken then or later, such as 2024 or 2024-05-31.")]
Until = Annotated[str | None, Option(help="Only photos taken then or earlier.")]
Distinct = Annotated[bool, Option("--distinct", help="Keep only the best photo of each group of duplicates.")]


@pipeline_options(without=("min_confidence",))
def find(
    settings: Settings,
    folder: Folder,
    query: Annotated[str | None, Argument(help="A word, a description or a yes/no question.")] = None,
    like: Annotated[list[Path] | None, Option(help="An example photo. Repeat it for several.")] = None,
    count: Annotated[
        int | None, Option("--count", "-n", min=1, help="How many photos. [default: 20; with --copy-to, every match]")
    ] = None,
    copy_to: CopyTo = None,
    since: Since = None,
    until: Until = None,
    distinct: Distinct = False,
    output: Annotated[Path | None, Option("--output", "-o", help="Also write a table of image and score.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Print the paths of the photos that match best, best first."""
    table = outputs_of(settings, like or [], overwrite).optional(output)
    if output:
        check_format(output)
    if copy_to:
        check_writable(copy_to)
    only: Settings = {"count": count or (None if copy_to else finding.FOUND), "since": since, "until": until}
    found = finding.find(folder, query, like=like or (), distinct=distinct, pipeline=Pipeline(**settings), **only)
    if not found:
        log.warning("No photo matches.")
    if output and table:
        with writing_rows(table, {"image": str, "score": float}, len(found)) as write:
            for photo in found:
                write({"image": Path(image_path_from(Item(photo.image, ""), output)).as_posix(), "score": photo.score})
    for photo in found:  # a pipe gets a name's own bytes, unless it would make two lines
        as_it_is = not sys.stdout.isatty() and "\n" not in photo.image
        sys.stdout.buffer.write(os.fsencode(photo.image if as_it_is else printable(photo.image)) + b"\n")
    if copy_to and found:
        photos = [Item(os.path.abspath(photo.image), "") for photo in found]  # noqa: PTH100
        top, destination = user_path(folder).resolve(), user_path(copy_to)
        _say_copies(copy_to, *copy_photos(photos, top, destination), others_in(destination, photos, top))


@pipeline_options(*ENCODER_OPTIONS)
def duplicates(settings: Settings, folder: Folder, output: Output, overwrite: Overwrite = False) -> None:
    """List the copies, RAW and JPEG pairs and bursts of a folder, with the best of each. Nothing is deleted."""
    table = outputs_of(settings, [], overwrite).file(output)
    check_format(output)
    found = grouping.duplicates(folder, pipeline=Pipeline(**settings))
    with writing_rows(table, {"image": str, "group": int, "kind": str, "best": bool}, len(found)) as write:
        for photo in found:
            write(asdict(photo) | {"image": Path(image_path_from(Item(photo.image, ""), output)).as_posix()})
    groups = sum(photo.best for photo in found)
    log.warning("Wrote %s: %s in %s.", printable(str(output)), amount(len(found), "photo"), amount(groups, "group"))


def export(
    results: Annotated[Path, Argument(help="A file of results, as `scan` or `batch` writes it.")],
    output: Annotated[Path | None, Option("--output", "-o", help="A table to write, or an .html file.")] = None,
    copy_to: CopyTo = None,
    xmp: Annotated[
        bool, Option("--xmp", help="Write keywords: in sidecars, or with --copy-to inside the copies.")
    ] = False,
    coco: Annotated[Path | None, Option(help="Write the boxes to this file, in COCO's JSON.")] = None,
    labels: Annotated[list[Path] | None, Option(help="Labels that override the model, or an audit. Repeat it.")] = None,
    where: Annotated[list[str] | None, Option(help='Only the photos with "QUESTION=ANSWER". Repeat it.')] = None,
    photos: Annotated[Path | None, Option(help="Only the photos of this table, as `find -o` writes it.")] = None,
    since: Since = None,
    until: Until = None,
    distinct: Distinct = False,
    taken: Annotated[bool, Option("--taken", help="Add the time when each photo was taken, as a column.")] = False,
    title: Annotated[str | None, Option(help="Of an .html file.")] = None,
    min_confidence: Annotated[float, Option(help='Below this, the model\'s answer is "cannot tell".')] = 0.0,
    wide: Annotated[
        bool | None, Option("--wide/--long", help="A row for each photo, or for each answer. [default: as RESULTS]")
    ] = None,
    thumbnails: Annotated[
        int | None, Option(min=0, help="In an .html file. [default: 24 for each answer; with --where, all]")
    ] = None,
    question: Asked = None,
    blank: Blank = None,
    images: Images = None,
    cache_dir: CacheDir = None,
    overwrite: Overwrite = False,
) -> None:
    """Hand over the final answers: the model's, overridden by your labels."""
    chosen: Settings = {"labels": labels or (), "where": where or (), "min_confidence": min_confidence, "blank": blank}
    chosen |= {"wide": wide, "thumbnails": thumbnails, "question": question, "images": images, "cache_dir": cache_dir}
    chosen |= {
        "xmp": xmp,
        "photos": photos,
        "coco": coco,
        "since": since,
        "until": until,
        "distinct": distinct,
        "taken": taken,
        "title": title,
    }
    done = exporting.export(results, output, copy_to=copy_to, overwrite=overwrite, **chosen)
    _say_what_the_page_left(user_path(results).absolute(), bool(labels))
    if output:
        log.warning(
            "Wrote %s. Photos: %d. Answers that are labels: %d.", printable(str(output)), len(done.photos), done.labels
        )
    if coco:
        log.warning("Wrote %s. Boxes: %d.", printable(str(coco)), done.boxes)
    if copy_to:
        _say_copies(copy_to, done.copied, done.present, done.failed, done.others)
    elif xmp:
        log.warning("Sidecars that were written or changed: %d.", done.sidecars)
        _say_failures("Without keywords", done.failed)


def _say_copies(folder: Path, copied: int, present: int, failed: dict[str, str], others: int) -> None:
    log.warning(
        "Photos copied to %s: %d.%s", printable(str(folder)), copied, f" There already: {present}." * bool(present)
    )
    if others:
        log.warning("That folder also holds %s that these conditions don't choose.", amount(others, "photo"))
    _say_failures("Not copied", failed)


def _say_failures(what: str, failed: dict[str, str]) -> None:
    if failed:
        first, *others = (printable(f"{photo}: {cause}.") for photo, cause in list(failed.items())[:20])
        log.warning("%s: %d. The first is %s", what, len(failed), "\n".join([first, *others]))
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
