"""What a table's cell says."""

import ast
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from math import isnan
from typing import Any
from unicodedata import normalize

Row = dict[str, Any]
UNSAVED = "#UNSAVED_FORMULA!"  # stands, as an error value would, for a formula that was saved without its value

_QUOTED = r"""'(?:[^'\\]|\\.)*'?|"(?:[^"\\]|\\.)*"?"""  # or never closed, so that nothing is scanned twice
_GROUPED = re.compile(r"(?<![\d,])[1-9]\d{0,2},0\d\d\b|[$€£¥₹] ?[1-9]\d{0,2},\d{3}(?!\d)")  # commas group thousands
_SMALL_GROUP = re.compile(r"(?<![\d,])[1-9]\d?,\d{3}(?!\d)")  # likewise, where other commas have a space
_GUARDED = re.compile(r"'*[=+\-@\t\r]")


def cell_text(value: object) -> str:
    """A cell as text. A spreadsheet's 2.0 is "2"; "007" and "None" stay as they are."""
    if value is None:
        return ""
    text = ("yes" if value else "no") if isinstance(value, bool) else str(value).strip()
    return text[:-2] if text.endswith(".0") and text[:-2].removeprefix("-").isdecimal() else text


def cell_list(value: object) -> list[Any]:
    """A list, a list written out by JSON, Python or NumPy, or values separated by "|", ";" or ","."""
    if value is None:
        return []
    if isinstance(value, str) and value.startswith('[{"'):  # a result's candidates
        with suppress(ValueError, RecursionError):
            return list(json.loads(value))
    if isinstance(value, str) and re.fullmatch(r"\s*\[[^\]]*\]\s*|\s*\[\s*['\"{].*\]\s*", value, re.DOTALL):
        listed = re.sub(rf"({_QUOTED})(\s+(?=['\"]))?", lambda m: m[1] + "," * bool(m[2]), value.strip())
        try:
            value = ast.literal_eval(listed)
        except (ValueError, SyntaxError, MemoryError, RecursionError):
            value = listed[1:-1]
    if isinstance(value, str):
        separator = next((re.escape(mark) for mark in "|;\n" if mark in value), None) or _comma(value)
        return [part.strip() for part in re.split(separator, value) if part.strip()]
    return list(value) if isinstance(value, Iterable) else [] if is_blank(value) else [value]


def _comma(text: str) -> str:
    """The pattern of the commas that separate a list's values, and are not part of a number."""
    parts = text.split(", ")
    if len(parts) > 1 and all(re.fullmatch(r"[^\d,]*\d+(,\d+)+[^,]*", part[:200]) for part in parts):
        return ", "
    is_grouped = _GROUPED.search(text) or (len(parts) > 1 and _SMALL_GROUP.search(text))
    return r"(?<!\d),|,(?!\d{3}(?!\d))" if is_grouped else ","


def confidence_of(cell: object) -> float | None:
    """A number from 0 to 1, perhaps with a decimal comma, or a percentage with its sign."""
    try:
        text = "" if isinstance(cell, float) else normalize("NFKC", cell_text(cell)).replace(",", ".")
        value = cell if isinstance(cell, float) else float(text.rstrip("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return None
    return value if 0 <= value <= 1 else None


def is_blank(value: object) -> bool:
    """None, "", or the NaN that a data frame puts in an empty cell."""
    return (
        value is None or (isinstance(value, str) and not value.strip()) or (isinstance(value, float) and isnan(value))
    )


def guarded(value: object) -> object:
    """An apostrophe keeps text in a CSV cell from becoming a formula in a spreadsheet."""
    return "'" + value if isinstance(value, str) and _GUARDED.match(value) else value


def unguarded(cell: str) -> str:
    """Undo the apostrophe that keeps a written cell from becoming a formula."""
    return cell[1:] if cell.startswith("'") and _GUARDED.match(cell) else cell
