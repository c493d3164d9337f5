"""Writing a table, a block of columns at a time, in the format that a file's extension names."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from clipvqa.base.text import PathLike
from clipvqa.base.writing import replacing, replacing_bytes
from clipvqa.errors import ClipVQAError
from clipvqa.tables import workbooks
from clipvqa.tables.cells import Row, guarded

Block = Mapping[str, Sequence[Any]]
Types = Mapping[str, object]  # each is str, int, float or bool, a list that holds one type, or a dict of types
Write = Callable[[Block], None]

_ROWS_PER_BLOCK, _BYTES_PER_GROUP = 1000, 1 << 23
_ABSENT = object()  # a key that a row of JSON lacks
_ENCODER = json.JSONEncoder(ensure_ascii=False, default=str)


@contextmanager
def writing_columns(
    path: PathLike,
    columns: Sequence[str] | Types,
    count: int = 0,
    extras: workbooks.Extras | None = None,
    *,
    for_spreadsheet: bool = False,
) -> Iterator[Write]:
    """A function that writes some rows, given as a list for each column. The file appears, whole, at the end.

    Columns may come with their types, or else are text. `count` is the number of rows, if it is known.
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
def writing_rows(
    path: PathLike, columns: Sequence[str] | Types, count: int = 0, *, for_spreadsheet: bool = False
) -> Iterator[Callable[[Row], None]]:
    """As `writing_columns`, for one row at a time. In JSON, each row keeps its own keys."""
    waiting, gap = list[Row](), _ABSENT if check_format(path).startswith(".json") else None

    def flush() -> None:
        names = dict.fromkeys(chain(columns, *waiting)) if gap else columns
        write({name: [row.get(name, gap) for row in waiting] for name in names})
        waiting.clear()

    def add(row: Row) -> None:
        waiting.append(row)
        if len(waiting) == _ROWS_PER_BLOCK:
            flush()

    with writing_columns(path, columns, count, for_spreadsheet=for_spreadsheet) as write:
        yield add
        flush()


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
def _json_lines(path: PathLike, _types: Types) -> Iterator[Write]:
    with replacing(path) as file:
        yield lambda block: file.writelines(f"{row}\n" for row in _objects(block))


@contextmanager
def _json_list(path: PathLike, _types: Types) -> Iterator[Write]:
    with replacing(path) as file:
        separators = chain(["\n"], repeat(",\n"))
        file.write("[")
        yield lambda block: file.writelines(next(separators) + row for row in _objects(block))
        file.write("\n]\n")


@contextmanager
def _delimited(path: PathLike, types: Types, marked: bool) -> Iterator[Write]:
    """Arrow's own writer would put every text in quotation marks."""
    import pyarrow
    from pyarrow import compute

    separator, join = "\t" if Path(path).suffix.lower() == ".tsv" else ",", compute.binary_join_element_wise

    def cells(values: Sequence[Any], kind: object) -> Any:
        if kind is float:
            with suppress(UnicodeError, pyarrow.ArrowException):
                numbers = pyarrow.array(values, pyarrow.float64()).cast("string")
                return compute.if_else(compute.ascii_is_decimal(numbers), join(numbers, ".0", ""), numbers)
        try:
            texts = pyarrow.array(values, pyarrow.string()).dictionary_encode()
            own = compute.replace_substring_regex(texts.dictionary, r"^('*[=+\-@\t\r])", r"'\1", max_replacements=1)
        except (UnicodeError, pyarrow.ArrowException):
            flat = [value if value is None else _encodable(str(guarded(_flat(value)))) for value in values]
            own = (texts := pyarrow.array(flat, pyarrow.string()).dictionary_encode()).dictionary
        quoted = join('"', compute.replace_substring(own, '"', '""'), '"', "")
        needs_quotes = compute.match_substring_regex(own, f'["\r\n{separator}]')
        return compute.if_else(needs_quotes, quoted, own).take(texts.indices)

    def write(block: Block) -> None:
        columns = (cells(block[name], kind).fill_null("") for name, kind in types.items())
        file.write("\r\n".join([*join(*columns, separator).to_pylist(), ""]))

    with replacing(path) as file:
        file.write("\ufeff" * marked + separator.join(cells(list(types), str).to_pylist()) + "\r\n")
        yield write


@contextmanager
def _workbook(path: PathLike, types: Types, extras: workbooks.Extras | None) -> Iterator[Write]:
    def write(block: Block) -> None:
        for row in zip(*(map(_flat, block[name]) for name in types), strict=True):
            append(row)

    with replacing_bytes(path) as file, workbooks.writing_sheet(file, list(types), extras) as append:
        yield write


@contextmanager
def _parquet(path: PathLike, types: Types) -> Iterator[Write]:
    import pyarrow
    from pyarrow import parquet

    def arrow(kind: Any) -> Any:
        if isinstance(kind, list):
            return pyarrow.list_(arrow(kind[0]))
        if isinstance(kind, Mapping):
            return pyarrow.struct({_encodable(name): arrow(inner) for name, inner in kind.items()})
        return {str: pyarrow.string(), int: pyarrow.int64(), float: pyarrow.float64(), bool: pyarrow.bool_()}[kind]

    def column(values: Sequence[Any], kind: Any) -> Any:
        try:
            return pyarrow.array(values, kind)
        except (UnicodeError, pyarrow.ArrowTypeError):
            texts = [value if value is None or kind != "string" else str(_flat(value)) for value in values]
            return pyarrow.array(_encodable(texts), kind)

    def flush() -> None:
        if any(waiting):
            writer.write_table(pyarrow.Table.from_batches(waiting))
        del waiting[:], sizes[:]

    def write(block: Block) -> None:
        columns = map(column, (block[name] for name in types), schema.types)
        waiting.append(pyarrow.record_batch(list(columns), schema=schema))
        sizes.append(waiting[-1].get_total_buffer_size())
        if sum(sizes) >= _BYTES_PER_GROUP:
            flush()

    schema, waiting, sizes = pyarrow.schema(arrow(types)), list[Any](), list[int]()
    with replacing_bytes(path) as file, parquet.ParquetWriter(file, schema) as writer:
        yield write
        flush()


FORMATS: dict[str, Callable[..., AbstractContextManager[Write]]] = {
    ".jsonl": _json_lines,
    ".json": _json_list,
    ".csv": _delimited,
    ".tsv": _delimited,
    ".xlsx": _workbook,
    ".parquet": _parquet,
}


def _objects(block: Block) -> Iterator[str]:
    for row in zip(*block.values(), strict=True):
        yield _json({name: value for name, value in zip(block, row, strict=True) if value is not _ABSENT})


def _json(value: object) -> str:
    # These three end a line for str.splitlines, and JSON leaves them as they are.
    text = _ENCODER.encode(value)
    return text if text.isascii() else re.sub("[\x85\u2028\u2029]", lambda m: f"\\u{ord(m[0]):04x}", text)


def _flat(value: object) -> object:
    """Text, a number or nothing."""
    if isinstance(value, list | tuple | dict):
        return _json(value)
    return value if value is None or isinstance(value, int | float) else str(value)


def _encodable(value: Any) -> Any:
    """A file's name may hold bytes that are not UTF-8."""
    if isinstance(value, dict):
        return {_encodable(name): _encodable(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_encodable, value))
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
