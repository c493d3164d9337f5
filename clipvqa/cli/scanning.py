"""The commands that take a folder: scan and index."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Option

from clipvqa.base.progress import log, progress_bar
from clipvqa.base.terminal import printable
from clipvqa.base.text import user_path
from clipvqa.cli.answering import open_answerer, save_adapter
from clipvqa.cli.options import (
    ENCODER_OPTIONS,
    Explain,
    Folder,
    Output,
    Overwrite,
    Settings,
    TopK,
    adapt_options,
    given_choices,
    outputs_of,
    pipeline_options,
)
from clipvqa.cli.summary import RunSummary
from clipvqa.errors import ClipVQAError, RowError
from clipvqa.jobs import cluster
from clipvqa.jobs.cluster_looks import look_closer
from clipvqa.jobs.forecast import roughly, seconds_of_scan
from clipvqa.jobs.scan import list_photos, write_scan
from clipvqa.photos.folders import Listing
from clipvqa.pipeline import DEFAULT_TOP_K, Pipeline
from clipvqa.store.index import ABSENT_DAYS, drop_indexes, list_indexes
from clipvqa.store.views import photo_blocks
from clipvqa.tables.items import Item, read_questions


@adapt_options
@pipeline_options()
def scan(
    settings: Settings,
    adapting: Settings,
    folder: Folder,
    output: Output,
    question: Annotated[
        list[str] | None,
        Option("--question", "-q", help='Repeat it for each. Choices follow a bar: "What color is it? | red, green".'),
    ] = None,
    questions: Annotated[list[Path] | None, Option(help="A table with the column question, or one a line.")] = None,
    choices: Annotated[list[str] | None, Option(help="The only possible answers, if there is one question.")] = None,
    wide: Annotated[bool, Option("--wide", help="One row for each photo, with a column for each question.")] = False,
    ray: Annotated[bool, Option("--ray", help="Embed on the Ray cluster at RAY_ADDRESS, or on a local one.")] = False,
    sample: Annotated[int | None, Option(min=1, help="A trial: only so many photos, drawn at random.")] = None,
    top_k: TopK = DEFAULT_TOP_K,
    explain: Explain = False,
    overwrite: Overwrite = False,
) -> None:
    """Ask every question of every photo. After an interruption, the same command goes on from the index."""
    table = outputs_of(
        settings, [*(questions or []), *filter(os.path.isfile, [settings.get("tags", "")])], overwrite, adapting
    ).file(output)
    if wide and (explain or top_k != DEFAULT_TOP_K):
        raise ClipVQAError("The wide form has no candidates. Leave out --wide, or --explain and --top-k.")
    asked = _questions(question or [], questions or [], given_choices(choices, settings), "tags" in settings)
    photos, relative = list_photos(folder), not user_path(folder).is_absolute()
    photos, summary = photos.sample(sample) if sample else photos, RunSummary(is_partial=bool(photos.skipped.folders))

    with open_answerer(_for_ray(settings) if ray else settings, adapting) as answerer:
        pipeline, adaptive = (answerer, None) if isinstance(answerer, Pipeline) else (answerer.pipeline, answerer)
        asked = [*asked, *pipeline.tag_questions()]
        how: Settings = {"wide": wide, "relative": relative, "top_k": top_k, "explain": explain, "adaptive": adaptive}
        for item, reading in zip(asked, pipeline.readings(asked), strict=True):
            log.warning("%s", printable(f"{item.question}  Read as: {reading}."))
        if ray:
            how["prepare"] = partial(_index_on_ray, pipeline, asked, photos, settings)
        elif not adaptive:
            how["prepare"] = partial(_say_how_long, pipeline, photos, asked)
        with progress_bar("photos", len(photos.paths)) as bar:
            for errors in write_scan(pipeline, photos, asked, table, **how):
                summary.add(*errors, rows=1 if wide else len(asked))
                bar.update(len(errors))
    save_adapter(answerer, adapting)
    summary.finish(output)


@pipeline_options(*ENCODER_OPTIONS)
def index(
    settings: Settings,
    folder: Folder,
    drop: Annotated[bool, Option("--drop", help="Delete its index: that of --model, or else every one.")] = False,
    prune: Annotated[bool, Option("--prune", help="Delete the vectors of absent photos now.")] = False,
) -> None:
    """Embed a folder's new and changed photos now. `scan` does the same as it goes."""
    embedder, top = Pipeline(**settings).recipe.embedder, user_path(folder).absolute()
    if drop:
        only = embedder.photos.of_folder(top).catalog.folder if settings.keys() & {"model", "precision"} else None
        if not drop_indexes(embedder.cache.indexes, top, only):
            raise ClipVQAError(f"{folder} has no such index. `clipvqa cache info` lists those that there are.")
        log.warning("Dropped the index of %s. Its photos are untouched.", printable(str(folder)))
        return
    photos = list_photos(folder)
    if prune and photos.skipped.folders:
        raise ClipVQAError("The photos of a subfolder that can't be listed may be there. Prune when it can be.")
    summary = RunSummary(noun="photo", is_partial=bool(photos.skipped.folders))
    with progress_bar("photos", len(photos.paths)) as bar:
        for _, errors, *_ in photo_blocks(photos, [embedder.photos], days=0 if prune else ABSENT_DAYS):
            summary.add(*errors)
            bar.update(len(errors))
    stored = sum(
        info.photos for info in list_indexes(embedder.cache.indexes, top, embedder.photos.of_folder(top).catalog.folder)
    )
    if not stored and summary.rows > summary.failed:
        raise ClipVQAError(
            f"Nothing could be stored in {embedder.cache.indexes}. Free some space, or give --cache-dir."
        )
    log.warning("Photos in the index of %s: %d.", printable(str(folder)), stored)
    summary.finish(None)


def _say_how_long(pipeline: Pipeline, photos: Listing, asked: Sequence[Item]) -> None:
    with suppress(RowError):  # which the scan will meet again
        if (seconds := seconds_of_scan(pipeline, photos, asked)) > 30:
            log.warning("This takes roughly %s. If it is stopped, the same command goes on.", roughly(seconds))


def _for_ray(settings: Settings) -> Settings:
    """The cluster embeds, and this machine scores."""
    cluster.check_usable(device := settings.get("device", "auto").lower())
    return settings | {
        "device": "cpu" if device == "cpu" or settings.get("precision", "").lower() == "int8" else "auto"
    }


def _index_on_ray(pipeline: Pipeline, questions: Sequence[Item], photos: Listing, settings: Settings) -> None:
    for embedder in dict.fromkeys(q.embedder.tower("image") for q in pipeline.compile_for_scan(questions)):
        cluster.fill_index(embedder, photos, settings.get("device", "auto").lower())
    look_closer(pipeline, questions, photos, settings)


def _questions(
    typed: Sequence[str], files: Sequence[Path], choices: str | list[str] | None, has_tags: bool
) -> list[Item]:
    if file := next(filter(os.path.isfile, typed), None):
        raise ClipVQAError(f"{file} is a file, and -q takes a question. Use --questions {file}.")
    given = [*(Item("", text) for text in typed), *chain(*map(read_questions, files))]
    asked = list({repr(item): item for item in given}.values())
    if not asked and not has_tags:
        raise ClipVQAError('There is no question to ask. Add -q "What is this?", --questions FILE or --tags.')
    if not choices:
        return asked
    if len(asked) != 1 or asked[0].choices:
        raise ClipVQAError('--choices is for one question that has none. Give each its own: -q "Which? | red, green".')
    return [replace(asked[0], choices=choices)]
