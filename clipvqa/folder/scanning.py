"""A scan, from a folder to a file."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from clipvqa.data.folders import Skipped, photos_in
from clipvqa.data.items import Item, path_from
from clipvqa.data.output import writing_rows
from clipvqa.data.text import PathLike, user_path
from clipvqa.encoders.blocks import Tick
from clipvqa.errors import ClipVQAError
from clipvqa.pipeline import DEFAULT_TOP_K
from clipvqa.results import Block, result_columns, wide_columns, wide_notes


class Scanner(Protocol):
    """A pipeline, perhaps one that adapts."""

    def scan_blocks(self, folder: Path, questions: Sequence[Item], tick: Tick | None, /) -> Iterator[Block]: ...

    def sign(self, results: PathLike) -> None: ...


def count_photos(folder: PathLike) -> int:
    skipped = Skipped()
    count = sum(1 for _ in photos_in(folder, skipped))
    skipped.say_files()
    if not count:
        skipped.say_folders()
        raise ClipVQAError(f"{folder} holds no photos. Give a folder with files such as .jpg or .png.")
    return count


def write_scan(
    pipeline: Callable[[], Scanner],
    folder: Path,
    count: int,
    asked: Sequence[Item],
    output: Path,
    *,
    wide: bool,
    top_k: int = DEFAULT_TOP_K,
    explain: bool = False,
    relative: bool = False,
    tick: Tick | None = None,
) -> Iterator[tuple[int, list[str | None]]]:
    """For each block, its number of photos and its rows' errors. The pipeline is made once the file can be written."""
    notes, top = wide_notes(asked) if wide else {}, user_path(folder).absolute()
    columns = wide_columns(asked) | dict.fromkeys(notes, str) if wide else result_columns(asked, explain)
    # Paths start from the output's folder, so that the results serve as a table of items.
    from_there = path_from(top, output) if relative or not user_path(folder).is_absolute() else top
    shown = Path(from_there, "_").as_posix()[:-1]
    start = len(str(top / "_")) - 1
    with writing_rows(output, columns, count * (1 if wide else len(asked))) as write:
        for block in (made := pipeline()).scan_blocks(top, asked, tick):
            long, errors = (answer.to_dict(explain) for answers in block.answers(top_k) for answer in answers), []
            for row in block.wide_rows() if wide else long:
                write(row | notes | {"image": shown + row["image"][start:].replace(os.sep, "/")})
                errors.append(row["error"])
                notes = {}
            yield len(block.images), errors
    made.sign(output)
