"""A scan, from a folder to a file."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clipvqa.base.text import PathLike, user_path
from clipvqa.errors import RowError
from clipvqa.photos.folders import Listing
from clipvqa.pipeline import DEFAULT_TOP_K, Pipeline
from clipvqa.results import (
    Columns,
    column_name,
    failed_answer,
    long_cells,
    objects_of,
    reading_columns,
    result_columns,
    wide_columns,
    wide_notes,
)
from clipvqa.scoring.compiled import Scores
from clipvqa.scoring.engine import score
from clipvqa.store.views import Tick, photo_blocks, photo_cells
from clipvqa.tables.items import Item, path_from
from clipvqa.tables.output import writing_columns
from clipvqa.tables.wide import KEYWORDS, check_names, keywords_cells

if TYPE_CHECKING:
    from clipvqa.research.tta.adaptive import Adaptive


def list_photos(folder: PathLike) -> Listing:
    return Listing.of(user_path(folder).absolute()).with_photos()


def write_scan(
    pipeline: Pipeline,
    photos: Listing,
    asked: Sequence[Item],
    output: PathLike,
    *,
    wide: bool,
    relative: bool,
    top_k: int = DEFAULT_TOP_K,
    explain: bool = False,
    tick: Tick | None = None,
    adaptive: "Adaptive | None" = None,
    prepare: Callable[[], None] = lambda: None,
) -> Iterator[list[str | None]]:
    """For each block, what is wrong with each of its photos. `prepare` runs once the file can be written.

    `relative` paths start from the output's folder, so that the results serve as a table of items.
    """
    first, adapted = wide_notes(asked) if wide else {}, bool(pipeline.adapters.each)  # what the first row alone has
    types = (
        wide_columns(asked, adapted) | dict.fromkeys(first, str) if wide else result_columns(asked, explain, adapted)
    )
    shown = Path(path_from(photos.top, output) if relative else photos.top, "_").as_posix()[:-1]
    start, least, learned = len(str(photos.top / "_")) - 1, pipeline.min_confidence, pipeline.learned()
    failed: list[dict[str, Any]] = [{}] if wide else [failed_answer(item, "").to_dict(explain) for item in asked]
    headers = list(map(column_name, asked))
    for name, reading, query in zip(headers, pipeline.readings(asked), pipeline.adapters.queries(asked), strict=True):
        types |= reading_columns(name, query) if wide else {}
        first |= {f"{name} reading": reading} if wide else {}
    tags = [tag for tag in pipeline.recipe.tags if wide and tag in headers]
    if tags:
        check_names(headers, KEYWORDS)
        types[KEYWORDS] = str
    with writing_columns(output, types, len(photos.paths) * len(failed)) as write:
        questions = pipeline.compile_for_scan(asked)
        prepare()
        adapt = adaptive.for_folder(photos, asked, tick) if adaptive else None
        first["made_with"] = json.dumps((adaptive or pipeline).made_with())
        blocks = photo_blocks(photos, sources := [question.embedder.photos for question in questions], tick)
        while True:
            with pipeline.lock:
                if not (block := next(blocks, None)):  # views: [photos, views, width], from the index
                    return
                try:
                    scored = score(questions, block.views)  # for each question, [photos, answers]
                except RowError:  # a photo went or changed before its second look, and now fails by itself
                    (block,) = photo_blocks(block.images, sources, tick)
                    scored = score(questions, block.views)
                scored = adapt(block, scored) if adapt and scored else scored
            if wide:
                parts = [wide_cells(headers, scored, least)]
                parts[0] |= {KEYWORDS: keywords_cells(tags, parts[0])} if tags and scored else {}
            else:
                parts = [long_cells(*own, top_k, least, explain) for own in zip(asked, scored, strict=False)]
            of_photos = photo_cells(block.digests, learned)
            columns = _in_order([part | of_photos for part in parts], block.errors, failed, list(types))
            names = [shown + str(path)[start:].replace(os.sep, "/") for path in block.images]
            columns["image"] = [name for name in names for _ in failed]
            for name in list(first):
                columns[name][0] = first.pop(name)
            write(columns)
            yield block.errors


def wide_cells(names: Sequence[str], scored: Sequence[Scores], min_confidence: float) -> Columns:
    """A row for each photo of a block."""
    found: Columns = {}
    for name, scores in zip(names, scored, strict=False):
        cells = scores.cells(min_confidence)
        found |= {name: cells["answer"], f"{name} confidence": cells["confidence"]}
        found |= {f"{name} objects": objects_of(scores)} if scores.question.query.has_boxes else {}
    return found


def _in_order(
    parts: list[Columns], errors: list[str | None], failed: list[dict[str, Any]], names: list[str]
) -> Columns:
    """Each photo's rows together: one from each part, or if it has an error, those of `failed`."""
    rows, step = len(errors) * len(failed), len(failed)
    found: Columns = {name: [None] * (errors.count(None) * step) for name in names}
    for at, part in enumerate(parts):
        for name in part.keys() & found.keys():
            found[name][at::step] = part[name]
    for at in (n for n in range(0, rows, step) if errors[n // step]):
        for name, column in found.items():
            column[at:at] = [errors[at // step] if name == "error" else row.get(name) for row in failed]
    return found
