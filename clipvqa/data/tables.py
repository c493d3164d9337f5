"""Reading tables as people save them: CSV, TSV, JSON, JSON Lines, xlsx and Parquet, and lists with one entry a line."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from clipvqa.data.cells import Row, cell_text, confidence_of, is_blank
from clipvqa.data.delimited import delimited_rows, sheet_as_csv
from clipvqa.data.headers import column_name, lacks, say_ignored, stand_ins
from clipvqa.data.json_rows import json_rows
from clipvqa.data.parquet import parquet_parts, read_parquet
from clipvqa.data.text import PathLike, read_text, user_path
from clipvqa.data.wide import WideColumn, is_long, is_question, question_columns
from clipvqa.errors import ClipVQAError

_UNREAD = (".xls", ".xlsb", ".ods", ".numbers")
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


def read_long_or_wide(path: PathLike, needs: Sequence[str]) -> tuple[list[Row], list[WideColumn]]:
    """A long table's rows and no columns, or a wide one's rows and question columns. `needs` is the long form's."""
    rows, columns = _long_or_wide(path, needs)
    return list(rows if columns else _checked(rows, path, needs)), columns


def _long_or_wide(path: PathLike, needs: Sequence[str]) -> tuple[Iterable[Row], list[WideColumn]]:
    names, named = _named_rows(user_path(path), needs if "image" in "".join(needs) else [*needs, "image"], False)
    if is_long(names):
        return named, []
    rows = list(named)  # millions of cells are slow to tidy, so they stay as they are until they are looked at
    if not (columns := question_columns(list(dict.fromkeys(chain.from_iterable(rows))), rows, path)):
        return rows, []
    rows = [row for row in rows if not all(map(is_blank, row.values()))]
    for row in rows:
        row["image"] = image.strip() if isinstance(image := row.get("image") or "", str) else image
    return rows, columns


def _checked(
    rows: Iterable[Row], path: PathLike, needs: Sequence[str], or_empty: bool = False, keeps_all: bool = False
) -> Iterator[Row]:
    named, filled = Row(), Row()
    for row in rows:
        named |= row
        if tidy := {name: _stripped(value) for name, value in row.items() if not is_blank(value) and value != []}:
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


def _stripped(value: object) -> object:
    return value.strip() if isinstance(value, str) else value


def _named_rows(path: Path, needs: Sequence[str], or_lines: bool) -> tuple[list[str], Iterator[Row]]:
    """The columns and the rows, under the names that the commands know."""
    sample = list(islice(rest := _raw_rows(path, needs, or_lines), _SAMPLE))
    names = {key: column_name(key) for key in chain.from_iterable(sample)}
    renamed = stand_ins(dict.fromkeys(names.values()), needs, path)
    if "question" not in (*names.values(), *renamed.values()) and any(map(is_question, names.values())):
        renamed = {name: own for name, own in renamed.items() if own != "answer"}  # a wide table's "class" is none
    names = {key: renamed.get(name, name) for key, name in names.items()}
    percent = [key for key, name in names.items() if name.endswith("confidence") and _is_percent(sample, key)]
    same = {key for key, name in names.items() if key == name}

    def named(raw: Row) -> Row:
        for key in percent:
            raw[key] = confidence_of(cell_text(raw.get(key)).rstrip("%") + "%")
        if raw.keys() <= same:
            return raw
        row = Row()
        for key, value in raw.items():
            name = names.get(key) or column_name(key)
            if is_blank(row.get(name)) or (key == "id" and not is_blank(value)):
                row[name] = value
        return row

    return list(names.values()), map(named, chain(sample, rest))


def _is_percent(rows: Sequence[Row], key: str) -> bool:
    """Whether most of a column's confidences are typed as 85 for 0.85."""
    cells = [cell_text(row[key]) for row in rows if not is_blank(row.get(key))]
    over_one = [
        c for c in cells if c.endswith("%") or (confidence_of(c) is None and confidence_of(c + "%") is not None)
    ]
    return 2 * len(over_one) > len(cells)


def _raw_rows(path: Path, needs: Sequence[str], or_lines: bool) -> Iterator[Row]:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _UNREAD:
        raise ClipVQAError(f"Can't read {suffix} files such as {path}. Save it as xlsx or CSV.")
    if suffix == ".parquet" or parquet_parts(path):
        return read_parquet(path)
    is_workbook = suffix in (".xlsx", ".xlsm")
    text = sheet_as_csv(path, needs) if is_workbook else read_text(path)
    is_table = is_workbook or suffix in (".csv", ".tsv")
    if suffix in (".json", ".jsonl", ".ndjson") or (not is_table and re.match(r'\s*\[?\s*\{\s*"', text)):
        return json_rows(text, path, needs[0] if or_lines else None)
    return delimited_rows(text, path, needs, or_lines, is_table)
