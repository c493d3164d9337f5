"""Reading the sheets of an xlsx file.

openpyxl fills in every cell of a merged range and of a sheet's extent, and its quick reader tells neither merged cells
nor a formula that has no value. So the XML is read here, and only cells that hold something are kept.
"""

import datetime
import posixpath
import re
import zipfile
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from xml.etree.ElementTree import Element, iterparse

from clipvqa.errors import ClipVQAError, first_line
from clipvqa.tables.cells import UNSAVED
from clipvqa.tables.workbooks import MAX_CHARACTERS, from_xml

Sheet = dict[int, dict[int, str]]  # the cells that are filled, by row and column

_CHARACTERS_A_CELL = 20  # so much XML or text counts as one cell's work
_PROLOG = 1 << 21  # bytes in which a document type is looked for; expat limits the entities of a later one
_TOO_MUCH = "it unpacks to far more than a workbook of its size holds"


def read_sheets(path: Path) -> Iterator[tuple[str, Sheet]]:
    """Each visible sheet's name and cells. A formula gives the value that was saved with it, and a cell that is merged
    over several rows counts in each that has a cell of its own.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            yield from _Book(archive, path.stat().st_size).sheets()
    except Exception as error:  # those of zipfile, of zlib and of XML, and any value that is out of place
        raise ClipVQAError(f"Can't read {path}: {first_line(error)}. Check the path, or save it again.") from error


class _Book:
    def __init__(self, archive: zipfile.ZipFile, size: int) -> None:
        self.archive = archive
        # In cells. A full sheet takes a few for each byte of its file, and a sparse one some dozens.
        self.allowance = 40_000.0 + size * min(size / 500, 100)
        self.strings: list[str] = []
        self.formats: list[str] = []
        self.from_1904 = False

    def sheets(self) -> Iterator[tuple[str, Sheet]]:
        main = next(part for kind, part in self._related("").values() if kind == "officeDocument")
        related = self._related(main)
        parts = dict(related.values())
        if "sharedStrings" in parts:
            self.strings = list(map(_text, self._elements(parts["sharedStrings"], "si")))
        if "styles" in parts:
            self.formats = self._formats(parts["styles"])
        self.from_1904 = any(own.get("date1904") in ("1", "true") for own in self._elements(main, "workbookPr"))
        for sheet in self._elements(main, "sheet"):
            kind, part = related.get(next((v for key, v in sheet.items() if key.endswith("}id")), ""), ("", ""))
            if kind == "worksheet" and sheet.get("state", "visible") == "visible":
                yield sheet.get("name", ""), self._sheet(part)

    def _spend(self, cells: float) -> None:
        self.allowance -= cells
        if self.allowance < 0:
            raise ValueError(_TOO_MUCH)

    def _elements(self, part: str, *names: str) -> Iterator[Element]:
        """Each is emptied once it has been looked at."""
        entry = self.archive.getinfo(part)
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile unpacks others unbounded
            raise ValueError("it is not packed as a workbook is")
        self._spend(entry.file_size / _CHARACTERS_A_CELL)
        endings = tuple("}" + name for name in names)
        with self.archive.open(entry) as file:
            if b"<!DOCTYPE" in file.read(_PROLOG).replace(b"\0", b""):  # its entities would multiply the text
                raise ValueError("its XML has a document type, which no workbook has")
            file.seek(0)
            for _, element in iterparse(file):
                if element.tag.endswith(endings):
                    yield element
                    element.clear()

    def _related(self, part: str) -> dict[str, tuple[str, str]]:
        """The kind and the name of each part that this one refers to, by its id."""
        folder, name = posixpath.split(part)
        stored, found = {name.lower(): name for name in self.archive.namelist()}, {}
        for link in self._elements(posixpath.join(folder, "_rels", f"{name}.rels"), "Relationship"):
            target = posixpath.normpath(posixpath.join(folder, link.attrib["Target"].replace("\\", "/"))).lstrip("/")
            if target.lower() in stored:
                found[link.attrib["Id"]] = posixpath.basename(link.attrib["Type"]), stored[target.lower()]
        return found

    def _formats(self, part: str) -> list[str]:
        """Each style's number format."""
        from openpyxl.styles.numbers import BUILTIN_FORMATS

        codes, used = dict(BUILTIN_FORMATS), []
        for group in self._elements(part, "numFmts", "cellXfs"):
            if group.tag.endswith("numFmts"):
                codes |= {int(own.attrib["numFmtId"]): own.get("formatCode", "")[:255] for own in group}
            else:
                used = [int(style.get("numFmtId", 0)) for style in group]
        return [codes.get(number, "") for number in used]

    def _sheet(self, part: str) -> Sheet:
        from openpyxl.utils import column_index_from_string, range_boundaries

        rows, merged, number = Sheet(), [], 0
        texts: dict[str, str] = {}  # one copy of each
        for element in self._elements(part, "row", "mergeCell"):
            if element.tag.endswith("mergeCell"):
                merged.append(range_boundaries(element.attrib["ref"]))
                continue
            number, column, space = int(float(element.get("r", number + 1))), 0, element.tag.removesuffix("row")
            for cell in element:
                column = column_index_from_string(at.rstrip("0123456789")) if (at := cell.get("r")) else column + 1
                if len(cell) and (text := self._shown(cell, space)).strip():
                    self._spend(len(text) / _CHARACTERS_A_CELL)
                    rows.setdefault(number, {})[column] = texts.setdefault(text, text)
        numbers = sorted(rows)
        self._spend(len(rows) * len(set().union(*rows.values())))  # as a table has them, with the empty ones
        for left, top, _, bottom in merged:
            if text := rows.get(top, {}).get(left, ""):
                below = numbers[bisect_right(numbers, top) : bisect_right(numbers, bottom)]
                self._spend(len(below) * (1 + len(text) / _CHARACTERS_A_CELL))
                for number in below:
                    rows[number][left] = text
        return rows

    def _shown(self, cell: Element, space: str) -> str:
        kind, value = cell.get("t", "n"), cell.findtext(space + "v")
        if kind == "inlineStr" and (inline := cell.find(space + "is")) is not None:
            return _text(inline)
        if not value:  # a formula that gave "" has saved that as text
            return UNSAVED if cell.find(space + "f") is not None and (value is None or kind != "str") else ""
        if kind == "s":
            return self.strings[int(value)]
        if kind == "b":
            return str(value in ("1", "true"))
        if kind not in ("n", "d"):
            return _checked(value)
        style = int(cell.get("s") or 0)
        return _typed(value, kind == "d", self.formats[style] if style < len(self.formats) else "", self.from_1904)


def _text(string: Element) -> str:
    """Plain or in runs, without the hints at its pronunciation."""
    space = string.tag[:-2]
    return _checked("".join(run.findtext(space + "t", "") for run in (string, *string.findall(space + "r"))))


def _checked(written: str) -> str:
    if len(text := from_xml(written)) > MAX_CHARACTERS:
        raise ValueError(f"a cell has over {MAX_CHARACTERS:,} characters, which Excel doesn't allow")
    return text


@lru_cache(maxsize=1024)
def _typed(stored: str, is_iso: bool, shown_as: str, from_1904: bool) -> str:
    """As it was typed, where Excel took "8:35" for a time, or "007" or "50%" for a number."""
    from openpyxl.styles.numbers import is_date_format, is_timedelta_format
    from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel, from_ISO8601

    value = from_ISO8601(stored) if is_iso else int(stored) if re.fullmatch(r"-?\d+", stored) else float(stored)
    if not is_iso and is_date_format(shown_as):
        try:
            value = from_excel(value, MAC_EPOCH if from_1904 else WINDOWS_EPOCH, is_timedelta_format(shown_as))
        except (OverflowError, ValueError):
            return "#VALUE!"
    if isinstance(value, datetime.time) and "AM/PM" in shown_as:
        return f"{value:%I:%M:%S}".removeprefix("0").removesuffix(":00") + (" AM" if value.hour < 12 else " PM")
    if isinstance(value, datetime.time):
        return f"{value.hour}:{value:%M:%S}".removesuffix(":00")
    if isinstance(value, int) and set(shown_as) == {"0"}:
        return str(value).zfill(len(shown_as))
    if isinstance(value, int | float) and shown_as.endswith("0%"):
        return f"{value * 100:.12g}%"
    return str(value).removesuffix(" 00:00:00")
