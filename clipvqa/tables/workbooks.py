"""Writing Excel's xlsx files, and how their XML spells text."""

import errno
import io
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

from clipvqa.base.writing import delete_leftovers
from clipvqa.errors import ClipVQAError

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 1_048_576, 16_384, 32_767  # Excel's own
MAX_LINKS = 65_000
# Many programs leave other such text as it was typed. Excel writes a line break that was pasted with its CR.
_ESCAPED = re.compile("_x000D_\n|_x(00[01][0-9A-F]|005F|FFF[EF])_", re.IGNORECASE)
_TO_ESCAPE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|(?<=\r)\n|_(?=[xX][0-9A-Fa-f]{4})")


def from_xml(text: str) -> str:
    return _ESCAPED.sub(lambda found: chr(int(found[1], 16)) if found[1] else "\n", text)


def _for_xml(text: str) -> str:
    """With Excel's escapes. A name's bytes that are not UTF-8 are spelled as in CSV."""
    return _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", text).encode(errors="backslashreplace").decode()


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

    _start(sheet)

    def cell(value: object) -> Any:
        if isinstance(value, int) and abs(value) >= 10**15:  # Excel keeps 15 digits
            value = str(value)
        if not isinstance(value, str):
            return value
        if len(value := _for_xml(value)) > MAX_CHARACTERS:
            raise ClipVQAError(f"An xlsx cell holds {MAX_CHARACTERS:,} characters. Lower --top-k, or write .jsonl.")
        text = WriteOnlyCell(sheet, value)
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
    except Exception as error:
        if type(error).__name__ != "SerialisationError":  # as openpyxl fails to write where lxml is installed
            raise
        code = getattr(errno, str(error).removeprefix("IO_"), errno.EIO)
        raise OSError(code, os.strerror(code)) from error
    finally:
        for unsaved in book.worksheets:
            _discard(unsaved)


def _start(sheet: Any) -> None:
    """With a temporary file that is named for this process, so that a later one can delete it after a kill."""
    from openpyxl.worksheet._writer import ALL_TEMP_FILES, WorksheetWriter

    delete_leftovers(Path(tempfile.gettempdir()).glob("clipvqa.*.partial"), "clipvqa.")
    handle, name = tempfile.mkstemp(".partial", f"clipvqa.{os.getpid()}.")
    os.close(handle)
    ALL_TEMP_FILES.append(name)
    vars(sheet)["_writer"] = writer = WorksheetWriter(sheet, name)
    writer.write_top()


def _discard(sheet: Any) -> None:
    """openpyxl keeps a sheet's rows in a temporary file, which only a finished save deletes."""
    with suppress(Exception):
        sheet.close()
    with suppress(Exception):
        vars(sheet)["_writer"].cleanup()
