"""Parquet files."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from clipvqa.base.progress import log
from clipvqa.errors import ClipVQAError, first_line

_BLOCK = 1024  # rows
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def parquet_parts(folder: Path) -> list[Path]:
    """The files of a table that was saved as a folder, with part 2 before part 10."""
    if folder.suffix.lower() != ".parquet" and any(
        "=" not in f.name and f.name[0] not in "._" for f in folder.glob("*/")
    ):
        return []  # a folder of photos, with results in it
    found = chain(folder.glob("*.parquet"), *(inner.rglob("*.parquet") for inner in folder.glob("*=*")))
    parts = [part for part in found if not part.name.startswith((".", "_"))]
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda number: number[0].zfill(20), str(part)))


def read_parquet(path: Path) -> Iterator[dict[str, Any]]:
    import pyarrow
    from pyarrow import parquet

    parts, left_out = parquet_parts(path) or [path], set[str]()
    try:
        empty = dict.fromkeys(name for part in parts for name in _column_names(part))
        for part in parts:
            folders = (folder.partition("=") for folder in part.relative_to(path).parts[:-1])  # Spark's partitions
            named = {name: None if value == _NULL_PARTITION else unquote(value) for name, _, value in folders if value}
            with part.open("rb") as file:
                blocks = parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
                for block in blocks.iter_batches(_BLOCK, use_threads=False):
                    rows = _rows(_with_doubles(block), left_out, path)
                    yield from (empty | named | row for row in rows) if part != path else rows
    except (OSError, pyarrow.ArrowException) as error:
        raise ClipVQAError(f"Can't read {path}: {first_line(error)}. Check the path, or save it again.") from error


def _column_names(part: Path) -> list[str]:
    from pyarrow import parquet

    with part.open("rb") as file:
        return list(parquet.read_schema(file).names)


def _rows(block: Any, left_out: set[str], path: Path) -> list[dict[str, Any]]:
    import pyarrow

    columns = {}
    for name, column in zip(block.column_names, block.columns, strict=True):
        as_text = pyarrow.types.is_temporal(column.type) or column.type in (pyarrow.binary(), pyarrow.large_binary())
        try:
            if name not in left_out:
                columns[name] = column.cast(pyarrow.large_string()) if as_text else column
        except (ValueError, OverflowError, pyarrow.ArrowException):
            left_out.add(name)
            log.warning("The column %r of %s is left out: it holds %s data, not text.", name, path, column.type)
    try:
        return list(pyarrow.table(columns).to_pylist())
    except (ValueError, OverflowError, pyarrow.ArrowException) as error:
        raise ClipVQAError(f"Can't read {path}: {first_line(error)}. Save it with text and numbers alone.") from error


def _with_doubles(table: Any) -> Any:
    """A float32, alone or in a list, becomes the number that it prints as: 0.1, and not 0.10000000149."""
    import pyarrow

    for n, field in enumerate(table.schema):
        is_list = pyarrow.types.is_list(field.type) or pyarrow.types.is_large_list(field.type)
        if (field.type.value_type if is_list else field.type) == pyarrow.float32():
            text, double = (pyarrow.list_(own) if is_list else own for own in (pyarrow.string(), pyarrow.float64()))
            table = table.set_column(n, field.name, table.column(n).cast(text).cast(double))
    return table
