"""Writing rows in the format that a file's extension names."""

import csv
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import chain, repeat
from pathlib import Path
from typing import Any, BinaryIO

from clipvqa.base.text import PathLike
from clipvqa.base.writing import replacing, replacing_bytes
from clipvqa.errors import ClipVQAError
from clipvqa.tables import workbooks
from clipvqa.tables.cells import Row, guarded

_ROWS_PER_GROUP = 10_000
Write = Callable[[Row], None]


@contextmanager
def writing_rows(
    path: PathLike,
    columns: Sequence[str] | Mapping[str, object],
    count: int = 0,
    extras: workbooks.Extras | None = None,
    *,
    for_spreadsheet: bool = False,
) -> Iterator[Write]:
    """A function that writes one row. The file appears, whole, when the block ends without an error.

    Columns may come with their types for Parquet, or else are text. `count` is the number of rows, if it is known.
    Only a workbook has `extras`. CSV and TSV `for_spreadsheet` get the byte order mark by which Excel knows UTF-8.
    """
    suffix = check_format(path)
    if suffix == ".xlsx" and (count >= workbooks.MAX_ROWS or len(columns) > workbooks.MAX_COLUMNS):
        raise ClipVQAError(
            f"{count:,} rows of {len(columns):,} columns don't fit in a sheet, which has {workbooks.MAX_ROWS:,} "
            f"of {workbooks.MAX_COLUMNS:,}. Write .parquet or .csv instead."
        )
    types = columns if isinstance(columns, Mapping) else dict.fromkeys(columns, str)
    options = {".xlsx": (extras,), ".csv": (for_spreadsheet,), ".tsv": (for_spreadsheet,)}.get(suffix, ())
    with FORMATS[suffix](path, types, *options) as write:
        yield write


@contextmanager
def writing_columns(
    path: PathLike, types: Mapping[str, object], count: int = 0
) -> Iterator[Callable[[Mapping[str, Sequence[Any]]], None]]:
    """As `writing_rows`, for a block of rows at a time."""
    with writing_rows(path, types, count) as write:

        def write_block(columns: Mapping[str, Sequence[Any]]) -> None:
            for row in zip(*columns.values(), strict=True):
                write(dict(zip(columns, row, strict=True)))

        yield write_block


def check_format(path: PathLike, *others: str) -> str:
    """Its extension, which must be a table's or one of the others."""
    if (suffix := Path(path).suffix.lower()) not in (known := [*FORMATS, *others]):
        raise ClipVQAError(f"Can't tell a format from the name {path}. End it in one of: {', '.join(known)}.")
    return suffix


def picture_format(path: Path) -> str:
    """Pillow's name for the format that a picture's extension names."""
    formats = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}
    if path.suffix.lower() not in formats:
        raise ClipVQAError(f"Can't tell a picture's format from the name {path}. End it in .png, .jpg or .webp.")
    return formats[path.suffix.lower()]


@contextmanager
def _json_lines(path: PathLike, _types: Mapping[str, object]) -> Iterator[Write]:
    with replacing(path) as file:
        yield lambda row: print(_json(row), file=file)


@contextmanager
def _json_list(path: PathLike, _types: Mapping[str, object]) -> Iterator[Write]:
    with replacing(path) as file:
        separators = chain(["\n"], repeat(",\n"))
        file.write("[")
        yield lambda row: print(next(separators) + _json(row), end="", file=file)
        file.write("\n]\n")


@contextmanager
def _delimited(path: PathLike, types: Mapping[str, object], marked: bool) -> Iterator[Write]:
    with replacing(path) as file:
        file.write("\ufeff" * marked)
        table = csv.writer(file, delimiter="\t" if Path(path).suffix.lower() == ".tsv" else ",")
        table.writerow(map(guarded, types))
        yield lambda row: table.writerow(guarded(_flat(row.get(column))) for column in types)


@contextmanager
def _workbook(path: PathLike, types: Mapping[str, object], extras: workbooks.Extras | None) -> Iterator[Write]:
    with replacing_bytes(path) as file, workbooks.writing_sheet(file, list(types), extras) as append:
        yield lambda row: append([_flat(row.get(column)) for column in types])


@contextmanager
def _parquet(path: PathLike, types: Mapping[str, object]) -> Iterator[Write]:
    with replacing_bytes(path) as file, writing_parquet(file, types, lambda value: str(_flat(value))) as write:
        yield write


FORMATS: dict[str, Callable[..., AbstractContextManager[Write]]] = {
    ".jsonl": _json_lines,
    ".json": _json_list,
    ".csv": _delimited,
    ".tsv": _delimited,
    ".xlsx": _workbook,
    ".parquet": _parquet,
}


def _json(value: object) -> str:
    # These three end a line for str.splitlines, and JSON leaves them as they are.
    text = json.dumps(value, ensure_ascii=False, default=str)
    return re.sub("[\x85\u2028\u2029]", lambda m: f"\\u{ord(m[0]):04x}", text)


def _flat(value: object) -> object:
    """Text, a number or nothing."""
    if isinstance(value, list | tuple | dict):
        return _json(value)
    return value if value is None or isinstance(value, int | float) else str(value)


@contextmanager
def writing_parquet(
    file: BinaryIO, types: Mapping[str, object], as_text: Callable[[object], str]
) -> Iterator[Callable[[dict[str, Any]], None]]:
    """A column's type is str, int or float, a list that holds one type, or a dict of types."""
    import pyarrow
    from pyarrow import parquet

    def arrow(kind: Any) -> Any:
        if isinstance(kind, list):
            return pyarrow.list_(arrow(kind[0]))
        if isinstance(kind, Mapping):
            return pyarrow.struct({_encodable(name): arrow(inner) for name, inner in kind.items()})
        return {str: pyarrow.string(), int: pyarrow.int64(), float: pyarrow.float64()}[kind]

    schema = pyarrow.schema(arrow(types))
    waiting: list[dict[str, Any]] = []

    def column(name: str, kind: Any) -> Any:
        values = [row.get(name) for row in waiting]
        try:
            return pyarrow.array(values, kind)
        except (UnicodeError, pyarrow.ArrowTypeError):
            texts = [value if value is None or types[name] is not str else as_text(value) for value in values]
            return pyarrow.array(_encodable(texts), kind)

    def flush() -> None:
        writer.write_table(pyarrow.table(list(map(column, types, schema.types)), schema=schema))
        waiting.clear()

    def write(row: dict[str, Any]) -> None:
        waiting.append(row)
        if len(waiting) == _ROWS_PER_GROUP:
            flush()

    with parquet.ParquetWriter(file, schema) as writer:
        yield write
        if waiting:
            flush()


def _encodable(value: Any) -> Any:
    """A file's name may hold bytes that are not UTF-8."""
    if isinstance(value, dict):
        return {_encodable(name): _encodable(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_encodable, value))
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
