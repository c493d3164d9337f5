"""A scan, from a folder to a file."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from clipvqa.base.text import PathLike, user_path
from clipvqa.encoders.blocks import Tick
from clipvqa.learning.adapters.adapter import Adapters
from clipvqa.photos.folders import Listing
from clipvqa.pipeline import DEFAULT_TOP_K
from clipvqa.results import Block, result_columns, wide_columns, wide_notes
from clipvqa.tables.items import Item, path_from
from clipvqa.tables.output import writing_rows


class Scanner(Protocol):
    """A pipeline, perhaps one that adapts."""

    @property
    def adapters(self) -> Adapters: ...

    def scan_blocks(self, folder: Listing, questions: Sequence[Item], tick: Tick | None, /) -> Iterator[Block]: ...

    def made_with(self) -> dict[str, Any]: ...


def list_photos(folder: PathLike) -> Listing:
    return Listing.of(user_path(folder).absolute()).with_photos()


def write_scan(
    scanner: Scanner,
    photos: Listing,
    asked: Sequence[Item],
    output: PathLike,
    *,
    wide: bool,
    relative: bool,
    top_k: int = DEFAULT_TOP_K,
    explain: bool = False,
    tick: Tick | None = None,
    prepare: Callable[[], None] = lambda: None,
) -> Iterator[tuple[int, list[str | None]]]:
    """For each block, its number of photos and its rows' errors. `prepare` runs once the file can be written.

    `relative` paths start from the output's folder, so that the results serve as a table of items.
    """
    notes, adapted = wide_notes(asked) if wide else {}, bool(scanner.adapters.each)
    columns = (
        wide_columns(asked, adapted) | dict.fromkeys(notes, str) if wide else result_columns(asked, explain, adapted)
    )
    shown = Path(path_from(photos.top, output) if relative else photos.top, "_").as_posix()[:-1]
    start, is_first = len(str(photos.top / "_")) - 1, True
    with writing_rows(output, columns, len(photos.paths) * (1 if wide else len(asked))) as write:
        prepare()
        for block in scanner.scan_blocks(photos, asked, tick):
            long, errors = (answer.to_dict(explain) for answers in block.answers(top_k) for answer in answers), []
            for row in block.wide_rows() if wide else long:
                row |= notes | {"made_with": json.dumps(scanner.made_with())} if is_first else {}
                write(row | {"image": shown + row["image"][start:].replace(os.sep, "/")})
                errors.append(row["error"])
                is_first = False
            yield len(block.images), errors
