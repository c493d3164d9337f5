"""A block of a result's rows: from Arrow if the file is as clipvqa writes it, or else from the tolerant reader."""

import csv
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from clipvqa.base.arrays import Array, Doubles
from clipvqa.base.progress import log
from clipvqa.base.text import PathLike
from clipvqa.errors import ClipVQAError
from clipvqa.photos.image_formats import photo_suffixes
from clipvqa.tables.cells import Row, confidence_of, unguarded
from clipvqa.tables.items import items_of
from clipvqa.tables.reading import read_long_or_wide
from clipvqa.tables.wide import (
    ASKED,
    KEYWORDS,
    OF_THE_ROW,
    TAKEN,
    WideColumn,
    is_long,
    question_columns,
    written_columns,
)

_ROWS, _BYTES = 4096, 1 << 20  # of a block of Parquet, and of text
_NO_CELLS: Row = {}
_ALWAYS = {"image", "question", "answer", "confidence"}
_LONG = {
    *_ALWAYS,
    *ASKED,
    *OF_THE_ROW,
    *"id candidates source model_answer kind logic sought decided_by reading objects taken".split(),
}


class Irregular(ValueError):
    """Something that only the tolerant reader understands, or can explain."""


@dataclass(frozen=True)
class RowBlock:
    rows: Sequence[Row]

    def distinct(self, names: Sequence[str]) -> tuple[Array, Array]:
        """Rows that between them have every combination of these columns' cells, and which of them each row is like."""
        return np.arange(len(self.rows)), np.arange(len(self.rows))

    def cells(self, name: str, at: Array) -> list[Any]:
        return [self.rows[n].get(name) for n in at.tolist()]

    def only(self, name: str) -> "RowBlock":
        return RowBlock([{name: row[name]} if name in row else _NO_CELLS for row in self.rows])

    def confidences(self, name: str) -> Doubles:
        return np.array([confidence_of(row.get(name)) for row in self.rows], float)


@dataclass(frozen=True)
class ArrowBlock:
    """As a RowBlock, with Python objects for the distinct cells alone."""

    table: Any
    is_text: bool

    def distinct(self, names: Sequence[str]) -> tuple[Array, Array]:
        from pyarrow import compute, types

        columns = [self.table[name] for name in names if name in self.table.schema.names]
        if not columns:
            return np.zeros(1, int), np.zeros(len(self.table), int)
        texts = (compute.binary_join(c, "\1") if types.is_list(c.type) else c.cast("string") for c in columns)
        joined = compute.binary_join_element_wise(*texts, "\0", null_handling="replace")
        codes = joined.dictionary_encode().indices.to_numpy()
        return np.unique(codes, return_index=True)[1], codes

    def cells(self, name: str, at: Array) -> list[Any]:
        if name not in self.table.schema.names:
            return [None] * len(at)
        cells = self.table[name].take(at).to_pylist()
        cells = [cell and unguarded(cell) for cell in cells] if self.is_text else cells
        if any(isinstance(cell, str) and cell != cell.strip() for cell in cells):
            raise Irregular
        return [None if cell in ("", []) else cell for cell in cells]

    def only(self, name: str) -> "ArrowBlock":
        return ArrowBlock(self.table.select([name] if name in self.table.schema.names else []), self.is_text)

    def confidences(self, name: str) -> Doubles:
        values: Doubles = self.table[name].cast("float64").to_numpy(zero_copy_only=False)
        if (values < 0).any() or (values > 1).any():
            raise Irregular
        return values


Block = RowBlock | ArrowBlock


def result_rows(path: PathLike, folder: Path) -> tuple[Iterator[Row], list[WideColumn]]:
    """Of any table, with all their cells; and a wide one's questions. Its images' paths start from `folder`."""

    def without_notes(rows: Iterable[Row]) -> Iterator[Row]:
        """Such as a spreadsheet's "Total"."""
        note, has_rows = None, False
        for row in rows:
            if not isinstance(image := row.get("image", ""), str):
                image = str(items_of([row], path, None)[0].image)  # which refuses a picture
            if "." in image.strip(".") or row.get("error") or os.path.isfile(folder / image):  # noqa: PTH113
                has_rows = True
                yield row
            elif note is None:
                note = image
        if note is not None:
            log.warning("Rows of %s that name no photo are left out, such as %r.", path, note)
        if not has_rows:
            raise ClipVQAError(f"No row of {path} names a photo. Give each one's path in the column image.")

    rows, wide = read_long_or_wide(path, ["image", "question", "answer|error"])
    return without_notes(rows), wide


def own_blocks(path: Path) -> tuple[Iterator[Block], list[WideColumn]]:
    """With a wide table's questions. Here or at any block, `Irregular` or one of Arrow's errors may end it."""
    if not path.is_file() or (suffix := path.suffix.lower()) not in (".csv", ".tsv", ".parquet"):
        raise Irregular
    tables = _parquet_tables(path) if suffix == ".parquet" else _text_tables(path, "\t" if suffix == ".tsv" else ",")
    blocks = (ArrowBlock(table, suffix != ".parquet") for table in tables if len(table))
    if not (top := next(blocks, None)):
        raise Irregular
    header, written = top.table.schema.names, written_columns(top.table.schema.names)
    if is_wide := not is_long(header):
        is_ours = written and "image" in header and set(header) <= {*written, *OF_THE_ROW, KEYWORDS, TAKEN}
    else:
        is_ours = _ALWAYS <= set(header) <= _LONG
    if not is_ours or len(set(header)) < len(header) or any(name != name.strip() for name in header):
        raise Irregular
    first = {name: top.cells(name, np.zeros(1, int))[0] for name in header}
    wide = question_columns(first, path) if is_wide else []
    answers, notes = [c.name for c in wide] or ["answer"], [name for name in written if written[name][1] in ASKED]
    if not any(map(first.get, ["error", *answers])) or not all(map(first.get, notes if wide else ["question"])):
        raise Irregular
    return map(_with_photos, chain([top], blocks)), wide


def _with_photos(block: ArrowBlock) -> ArrowBlock:
    """Any other row may be a note, or a header."""
    from pyarrow import compute

    photo = rf"[^.]({'|'.join(map(re.escape, photo_suffixes()))})$"
    if compute.match_substring_regex(block.table["image"], photo, ignore_case=True).true_count < len(block.table):
        raise Irregular
    return block


def _text_tables(path: Path, separator: str) -> Iterator[Any]:
    """A row is a line, since a cell with a line break may owe it to a stray quotation mark."""
    import pyarrow
    from pyarrow import csv as arrow

    with path.open("rb") as file:
        line = file.readline(_BYTES).decode("utf-8-sig")
        header = list(map(unguarded, next(csv.reader([line], delimiter=separator, strict=True), [])))
        types = dict.fromkeys(header, "string")
        options = (
            arrow.ReadOptions(column_names=header, use_threads=False),
            arrow.ParseOptions(delimiter=separator),
            arrow.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True),
        )
        while text := file.read(_BYTES) + file.readline():
            table = arrow.read_csv(pyarrow.BufferReader(text), *options)
            if len(table) != text.count(b"\n") or text.startswith("\ufeff".encode()):
                raise Irregular
            yield from table.combine_chunks().to_batches()


def _parquet_tables(path: Path) -> Iterator[Any]:
    from pyarrow import parquet

    with path.open("rb") as file:
        table = parquet.ParquetFile(file, pre_buffer=False, buffer_size=_BYTES)
        kinds = {"id": "int64", "confidence": "double"}
        for name, kind in zip(table.schema_arrow.names, map(str, table.schema_arrow.types), strict=True):
            if kind not in ("string", kinds.get(name.rpartition(" ")[2])) and not re.match(
                r"list<\w+: (string|struct)", kind
            ):
                raise Irregular
        yield from table.iter_batches(_ROWS, use_threads=False)
