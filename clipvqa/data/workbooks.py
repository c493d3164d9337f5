"""Excel's xlsx files."""

import datetime
import io
import os
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

from clipvqa.errors import ClipVQAError, first_line

MAX_ROWS, MAX_COLUMNS, _MAX_CHARACTERS = 1_048_576, 16_384, 32_767  # Excel's own
MAX_LINKS = 65_000
_ESCAPED = re.compile("_x(00[01][0-9A-Fa-f])_")  # a control character
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """Each visible sheet's cells as text, by the sheet's name. A formula gives the value that was saved with it,
    and a cell that is merged over several rows counts in each that has a cell of its own.
    """
    from openpyxl import load_workbook

    sheets = {}
    try:
        is_plain = not _has_merged_cells(path)  # which openpyxl's quick reader doesn't report
        with warnings.catch_warnings(action="ignore"), closing(load_workbook(path, is_plain, data_only=True)) as book:
            for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
                if is_plain:
                    sheet.reset_dimensions()  # some programs write a wrong size
                rows = sheets[sheet.title] = [list(map(_shown, row)) for row in sheet.iter_rows()]
                for merged in () if is_plain else sheet.merged_cells.ranges:
                    for row in filter(any, rows[merged.min_row : merged.max_row]):
                        row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    except Exception as error:  # openpyxl passes on those of zipfile and of XML
        raise ClipVQAError(f"Can't read {path}: {first_line(error)}. Check the path, or save it again.") from error
    return sheets


@dataclass(frozen=True)
class Extras:
    """What a workbook that is handed over has, beyond its rows."""

    linked: str  # the column whose paths open their files
    sheets: Mapping[str, Sequence[Sequence[object]]]


@contextmanager
def writing_sheet(
    file: BinaryIO, header: Sequence[str], extras: Extras | None = None
) -> Iterator[Callable[[Sequence[object]], None]]:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter

    book, rows = Workbook(write_only=True), 0
    sheet = book.create_sheet("Answers" if extras else None)
    sheet.freeze_panes = "A2"
    for n, name in enumerate(header if extras else (), 1):
        sheet.column_dimensions[get_column_letter(n)].width = (
            36 if name in ("image", "question") else min(40, len(name) + 5)
        )

    def cell(value: object) -> Any:
        if isinstance(value, int) and abs(value) >= 10**15:  # Excel keeps 15 digits
            value = str(value)
        if not isinstance(value, str):
            return value
        if len(value) > _MAX_CHARACTERS:
            raise ClipVQAError(f"An xlsx cell holds {_MAX_CHARACTERS:,} characters. Lower --top-k, or write .jsonl.")
        text = WriteOnlyCell(sheet, _NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], value))
        text.data_type = "s"  # never a formula, nor an error value
        return text

    def append(values: Sequence[object]) -> None:
        nonlocal rows
        cells, rows = list(map(cell, values)), rows + 1
        if extras and rows <= MAX_LINKS and (path := values[at := header.index(extras.linked)]):
            target = Path(str(path)).as_uri() if Path(str(path)).is_absolute() else quote(os.fsencode(str(path)))
            cells[at].hyperlink, cells[at].style = target, "Hyperlink"
        sheet.append(cells)

    try:
        titles = list(map(cell, header))
        for title in titles:
            title.font = Font(bold=True)
        sheet.append(titles)
        yield append
        if extras:
            sheet.auto_filter.ref = f"A1:{get_column_letter(len(header))}{rows + 1}"
            unlinked = [[], [f"Only the first {MAX_LINKS:,} rows link to their photos: Excel takes no more."]]
            for name, lines in extras.sheets.items():
                other = book.create_sheet(name)
                for letter, width in zip("ABCD", (44, 44, 8, 100), strict=True):
                    other.column_dimensions[letter].width = width
                for line in [*lines, *unlinked * (rows > MAX_LINKS)]:
                    other.append(list(map(cell, line)))
        book.save(zipped := io.BytesIO())  # a zip file that meets a full disk complains again as it is deleted
        file.write(zipped.getbuffer())
    finally:
        for unsaved in book.worksheets:
            _discard(unsaved)


def _discard(sheet: Any) -> None:
    """openpyxl keeps a sheet's rows in a temporary file, which only a finished save deletes."""
    with suppress(Exception):
        sheet.close()
    with suppress(Exception):
        vars(sheet)["_writer"].cleanup()


def _has_merged_cells(path: Path) -> bool:
    with zipfile.ZipFile(path) as book:
        for name in (name for name in book.namelist() if "worksheets/" in name):
            with book.open(name) as sheet:
                if any(b"mergeCell " in chunk for chunk in iter(lambda: sheet.read(1 << 22), b"")):
                    return True
    return False


def _shown(cell: Any) -> str:
    """As it was typed, where Excel took "8:35" for a time, or "007" or "50%" for a number."""
    value = cell.value
    if isinstance(value, datetime.time) and "AM/PM" in cell.number_format:
        return f"{value:%I:%M:%S}".removeprefix("0").removesuffix(":00") + (" AM" if value.hour < 12 else " PM")
    if isinstance(value, datetime.time):
        return f"{value.hour}:{value:%M:%S}".removesuffix(":00")
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if type(value) is int and set(cell.number_format) == {"0"}:
        return str(value).zfill(len(cell.number_format))
    if type(value) in (int, float) and cell.number_format.endswith("0%"):
        return f"{value * 100:.12g}%"
    return (
        ""
        if value is None
        else _ESCAPED.sub(lambda found: chr(int(found[1], 16)), str(value).replace("_x000D_\n", "\n"))
    )
