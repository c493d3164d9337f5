"""Reading tables as people save them: CSV, TSV, JSON, JSON Lines, xlsx and Parquet, and lists with one entry a line."""

import json
import os
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from logging import LogRecord
from pathlib import Path, PureWindowsPath

from clipvqa.base.progress import log
from clipvqa.base.text import PathLike, read_lines, user_path
from clipvqa.errors import ClipVQAError
from clipvqa.photos.image_formats import photo_suffixes
from clipvqa.tables.cells import UNSAVED, Row, cell_text, confidence_of, is_blank
from clipvqa.tables.delimited import delimited_rows, sheet_as_csv
from clipvqa.tables.headers import (
    column_name,
    column_names,
    folders_and_files,
    is_label_studio,
    lacks,
    say_ignored,
    stand_ins,
)
from clipvqa.tables.json_rows import json_rows
from clipvqa.tables.parquet import parquet_parts, read_parquet
from clipvqa.tables.wide import WideColumn, is_long, is_question, lacks_notes, question_columns, written_columns

_UNREAD = (".xls", ".xlsb", ".ods", ".numbers")
_WORKBOOKS, _WITH_HEADER = (".xlsx", ".xlsm"), (".csv", ".tsv", ".parquet")
_SAMPLE = 500  # the first rows, which show what the columns are


def read_table(path: PathLike, needs: Sequence[str], **how: bool) -> list[Row]:
    return list(rows_of(path, needs, **how))


def rows_of(
    path: PathLike,
    needs: Sequence[str],
    *,
    or_lines: bool = False,
    or_empty: bool = False,
    or_wide: bool = False,
    keeps_all: bool = False,
) -> Iterator[Row]:
    """Rows with lower-case keys and without blank cells. `needs` lists the columns; "a|b" means either one.

    With `or_lines`, a file without a header is a list of values for the first needed column. With `or_wide`, a table
    with a question in each header gives a row for each photo and question. Unless the caller `keeps_all` columns, a
    notice names those that no command reads. A fault of the whole table is raised after its last row.
    """
    if not or_wide:
        return _checked(_named_rows(user_path(path), needs, or_lines)[1], path, needs, or_empty, keeps_all)
    rows, columns = _long_or_wide(path, needs)
    return _checked((column.cell(row) for row in rows for column in columns) if columns else rows, path, needs)


def read_long_or_wide(path: PathLike, needs: Sequence[str]) -> tuple[Iterator[Row], list[WideColumn]]:
    """A long table's rows and no columns, or a wide one's rows and question columns. `needs` is the long form's."""
    rows, columns = _long_or_wide(path, needs)
    return rows if columns else _checked(rows, path, needs), columns


def _long_or_wide(path: PathLike, needs: Sequence[str]) -> tuple[Iterator[Row], list[WideColumn]]:
    """A wide table is looked through beforehand if its notes are not in its first rows, or if it has no header."""
    file, needs = user_path(path), needs if "image" in "".join(needs) else [*needs, "image"]
    names, rest = _named_rows(file, needs, False)
    if is_long(names):
        return rest, []
    is_read_once = _suffix(file) in _WORKBOOKS or not (file.is_file() or file.is_dir())  # such as a pipe
    top, first = list(islice(rest, None if is_read_once else _SAMPLE)), Row()

    def look_at(row: Row) -> None:
        for name, cell in row.items():
            if first.get(name) is None:
                first[name] = None if cell in ("", []) else cell

    for row in top:
        look_at(row)
    if not is_read_once and len(top) == _SAMPLE and (lacks_notes(first) or _suffix(file) not in _WITH_HEADER):
        with _without_notices():
            for row in _named_rows(file, needs, False)[1]:
                look_at(row)
    columns = question_columns(first, path)
    return _wide_rows(chain(top, rest), columns, path) if columns else chain(top, rest), columns


def _wide_rows(rows: Iterable[Row], columns: Sequence[WideColumn], path: PathLike) -> Iterator[Row]:
    """Millions of cells are slow to tidy, so they stay as they are until they are looked at."""
    names, is_filled = ["error", *(column.name for column in columns)], False
    for row in rows:
        is_filled = is_filled or any(row.get(name) not in (None, "") for name in names)
        if not all(map(is_blank, row.values())):
            row["image"] = _tidy("image", row.get("image") or "")
            yield row
    if not is_filled:
        raise ClipVQAError(f"No question's column of {path} is filled. Fill in the answers, and save the file.")


@contextmanager
def _without_notices() -> Iterator[None]:
    thread = threading.get_ident()

    def is_of_another_thread(record: LogRecord) -> bool:
        return record.thread != thread

    log.addFilter(is_of_another_thread)
    try:
        yield
    finally:
        log.removeFilter(is_of_another_thread)


def _checked(
    rows: Iterable[Row], path: PathLike, needs: Sequence[str], or_empty: bool = False, keeps_all: bool = False
) -> Iterator[Row]:
    named, filled = Row(), Row()
    for row in rows:
        named |= row
        if tidy := {name: _tidy(name, value) for name, value in row.items() if _is_filled(name, value)}:
            filled |= tidy
            yield tidy
    if not filled and not or_empty:
        raise ClipVQAError(f"{path} has no rows. Give a file with at least one.")
    for need in needs if filled else ():
        if not filled.keys() & need.split("|"):
            if empty := sorted(named.keys() & need.split("|")):
                raise ClipVQAError(f"The column {empty[0]} of {path} is empty. Fill it in, and save the file.")
            raise lacks(path, need, list(filled))
    if not keeps_all:
        say_ignored(filled, path)


def _is_filled(name: str, value: object) -> bool:
    """A label that a formula has yet to give is not an empty one, which may mean no."""
    if isinstance(value, str):
        return bool(value.strip()) and (value != UNSAVED or name in ("answer", "answers"))
    return value is not None and not is_blank(value) and value != []


def _tidy(name: str, value: object) -> object:
    """Only the disk can tell whether the spaces around a file's name belong to it."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    return value if name == "image" and text and text != value and not Path(text).is_absolute() else text


def _named_rows(path: Path, needs: Sequence[str], or_lines: bool) -> tuple[list[str], Iterator[Row]]:
    """The columns and the rows, under the names that the commands know."""
    sample = list(islice(rest := _raw_rows(path, needs, or_lines), _SAMPLE))
    keys = dict.fromkeys(chain.from_iterable(sample))
    names = dict(zip(keys, column_names(keys), strict=True))
    written = written_columns(list(names.values()))
    free = {name: key for key, name in names.items() if name not in written}
    wants_photos, is_studio = "image" in "".join(needs), is_label_studio(free)
    pairs = ((free[folder], free[file]) for folder, file in folders_and_files(free) if wants_photos)
    folder, file = next((pair for pair in pairs if _are_paths(sample, *pair, names[pair[1]] == "image")), ("", ""))
    if folder and names[file] == "image" and "relative" not in names[folder]:  # it may be a mere note, such as "train"
        joined = (path.parent / str(_joined(row.get(folder), row.get(file))) for row in sample)
        folder = folder if any(map(os.path.isfile, joined)) else ""
    if folder:
        del free[names.pop(folder)], free[names[file]]
        names[file], free["image"] = "image", file
    renamed = stand_ins(free, needs, path)
    if "question" not in (*free, *renamed.values()) and (written or any(map(is_question, free))):
        renamed = {name: own for name, own in renamed.items() if own != "answer"}  # a wide table's "class" is none
    if written and "image" in free and not is_long(names.values()):
        renamed = {}
    names = {key: renamed.get(name, name) for key, name in names.items()}
    answered = {name for name, (_, ending) in written.items() if not ending}
    confidences = (key for key, name in names.items() if name.endswith("confidence") and name not in answered)
    percent = [key for key in confidences if _is_percent(sample, key)]
    same = {key for key, name in names.items() if key == name}

    def named(raw: Row) -> Row:
        for key in percent:
            raw[key] = confidence_of(cell_text(raw.get(key)).rstrip("%") + "%")
        if folder:
            raw[file] = _joined(raw.pop(folder, None), raw.get(file))
        if "choice" in renamed:
            raw[free["choice"]] = _chosen(raw.get(free["choice"]))
        if is_studio and wants_photos and "id" not in needs:
            raw.pop("id", None)  # its own number for the task, which would pass for a question's
        if raw.keys() <= same:
            return raw
        row = Row()
        for key, value in raw.items():
            name = names.get(key) or column_name(key)
            if is_blank(row.get(name)) or (key == "id" and not is_blank(value)):
                row[name] = value
        return row

    return list(names.values()), map(named, chain(sample, rest))


def _are_paths(rows: Sequence[Row], folder: str, file: str, is_named_image: bool) -> bool:
    """Whether one column has photos' names, and the other their folders, or else their whole paths."""
    suffixes = tuple(photo_suffixes())
    cells = [(cell_text(row.get(folder)).lower(), cell_text(row.get(file)).lower()) for row in rows]
    return any(name.endswith(suffixes) for _, name in cells) and all(
        not place.endswith(suffixes) or (place.endswith(name) and not is_named_image) for place, name in cells
    )


def _joined(folder: object, name: object) -> object:
    """A name that has a folder of its own needs none."""
    place = cell_text(folder).rstrip("/\\")
    if not place or not isinstance(name, str) or is_blank(name) or re.search(r"[/\\]", name):
        return name
    return place if PureWindowsPath(place).name == name.strip() else f"{place}/{name}"


def _chosen(cell: object) -> object:
    """Label Studio writes several choices as {"choices": [...]}."""
    if isinstance(cell, str) and cell.startswith('{"choices"'):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell)
    return cell.get("choices") if isinstance(cell, dict) else cell


def _is_percent(rows: Sequence[Row], key: str) -> bool:
    """Whether most of a column's confidences are typed as 85 for 0.85."""
    cells = [cell_text(row[key]) for row in rows if not is_blank(row.get(key))]
    over_one = [
        c for c in cells if c.endswith("%") or (confidence_of(c) is None and confidence_of(c + "%") is not None)
    ]
    return 2 * len(over_one) > len(cells)


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _raw_rows(path: Path, needs: Sequence[str], or_lines: bool) -> Iterator[Row]:
    suffix = _suffix(path)
    if suffix in _UNREAD:
        raise ClipVQAError(f"Can't read {suffix} files such as {path}. Save it as xlsx or CSV.")
    if suffix == ".parquet" or parquet_parts(path):
        return read_parquet(path)
    if suffix in _WORKBOOKS:
        return delimited_rows(sheet_as_csv(path, needs), path, needs, or_lines, is_table=True)
    top, is_table = list(islice(rest := read_lines(path), _SAMPLE)), suffix in (".csv", ".tsv")
    if suffix in (".json", ".jsonl", ".ndjson") or (not is_table and re.match(r'\s*\[?\s*\{\s*"', "".join(top))):
        return json_rows(chain(top, rest), path, needs[0] if or_lines else None)
    return delimited_rows(chain(top, rest), path, needs, or_lines, is_table)
