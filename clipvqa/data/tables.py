"""Reading tables as people save them: CSV, TSV, JSON, JSON Lines, xlsx and Parquet, and lists with one entry a line."""

import ast
import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from math import isnan
from pathlib import Path
from typing import Any

from clipvqa.data.parquet import read_parquet
from clipvqa.data.progress import log
from clipvqa.data.text import PathLike, read_text, user_path
from clipvqa.data.wide import WideColumn, is_question, question_columns, without_ending
from clipvqa.data.workbooks import read_sheets
from clipvqa.errors import ClipVQAError

Row = dict[str, Any]

_ALIASES = {"question_id": "id", "questions": "question", "images": "image", "image_path": "image"}
_ALIASES |= {"pair_id": "pairid", "flickr30kid": "flickr30k_id", "flickr_30k_id": "flickr30k_id"}
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # rows that a title and notes may take
_HEADER_LINES = 10  # that the line breaks in a header's cells may spread it over
_JSON_VALUE = re.compile(r"[^\s,]")
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_UNREAD = (".xls", ".xlsb", ".ods", ".numbers")


def read_table(
    path: PathLike, needs: Sequence[str], *, or_lines: bool = False, or_empty: bool = False, or_wide: bool = False
) -> list[Row]:
    """Rows with lower-case keys and without blank cells. `needs` lists the columns; "a|b" means either one.

    With `or_lines`, a file without a header is a list of values for the first needed column. With `or_wide`, a table
    with a question in each header gives a row for each photo and question.
    """
    if not or_wide:
        return _checked(_raw_rows(user_path(path), needs, or_lines), path, needs, or_empty)
    rows, columns = read_long_or_wide(path, needs)
    return _checked([column.cell(row) for row in rows for column in columns], path, needs) if columns else rows


def read_long_or_wide(path: PathLike, needs: Sequence[str]) -> tuple[list[Row], list[WideColumn]]:
    """A long table's rows and no columns, or a wide one's rows and question columns. `needs` is the long form's."""
    raw = _raw_rows(user_path(path), needs if "image" in "".join(needs) else [*needs, "image"], False)
    names = {name: _column(name) for name in dict.fromkeys(chain.from_iterable(raw))}
    # Millions of cells are slow to tidy, so a wide table's stay as they are until they are looked at.
    rows = raw if list(names) == list(names.values()) else list(map(_tidy, raw))
    if not (columns := question_columns(list(dict.fromkeys(names.values())), rows, path)):
        return _checked(raw, path, needs), []
    rows = [row for row in rows if not all(map(is_blank, row.values()))]
    for row in rows:
        row["image"] = image.strip() if isinstance(image := row.get("image") or "", str) else image
    return rows, columns


def _checked(raw: list[Row], path: PathLike, needs: Sequence[str], or_empty: bool = False) -> list[Row]:
    if not (rows := [row for row in map(_tidy, raw) if row]):
        if or_empty:
            return []
        raise ClipVQAError(f"{path} has no rows. Give a file with at least one.")
    columns = list(dict.fromkeys(key for row in rows for key in row))
    for need in needs:
        if not _needs_met(columns, [need]):
            if empty := next((name for row in raw for name in row if _needs_met([_column(name)], [need])), None):
                raise ClipVQAError(f"The column {empty} of {path} is empty. Fill it in, and save the file.")
            raise _lacks(path, need, columns)
    return rows


def cell_text(value: object) -> str:
    """A cell as text. A spreadsheet's 2.0 is "2"; "007" and "None" stay as they are."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = "" if value is None else str(value).strip()
    return text[:-2] if text.endswith(".0") and text[:-2].removeprefix("-").isdecimal() else text


def cell_list(value: object) -> list[Any]:
    """A list, a list written out by JSON, Python or NumPy, or values separated by "|", ";" or ","."""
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
        separator = next((mark for mark in "|;\n" if mark in value), ",")
        return [part.strip() for part in value.split(separator) if part.strip()]
    return list(value) if isinstance(value, Iterable) else [] if is_blank(value) else [value]


def confidence_of(cell: object) -> float | None:
    """A number from 0 to 1, perhaps with a decimal comma, or a percentage with its sign."""
    try:
        text = "" if isinstance(cell, float) else cell_text(cell).replace(",", ".")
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
    return "'" + value if isinstance(value, str) and re.match(r"'*[=+\-@]|[\t\r]", value) else value


def _raw_rows(path: Path, needs: Sequence[str], or_lines: bool) -> list[Row]:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _UNREAD:
        raise ClipVQAError(f"Can't read {suffix} files such as {path}. Save it as xlsx or CSV.")
    if suffix == ".parquet":
        return read_parquet(path)
    is_workbook = suffix in (".xlsx", ".xlsm")
    text = _sheet_as_csv(path, needs) if is_workbook else read_text(path)
    is_table = is_workbook or suffix in (".csv", ".tsv")
    if suffix in (".json", ".jsonl", ".ndjson") or (not is_table and re.match(r'\s*\[?\s*\{\s*"', text)):
        return _json_rows(text, path, needs[0] if or_lines else None)
    return _delimited_rows(text, path, needs, or_lines, is_table)


def _sheet_as_csv(path: Path, needs: Sequence[str]) -> str:
    """The first sheet that has the most of the needed columns."""
    texts, met = {}, {}
    for name, rows in read_sheets(path).items():
        if used := sorted({n for row in rows for n, cell in enumerate(row) if cell.strip()}):
            out = io.StringIO()
            for row in rows:
                csv.writer(out).writerow(guarded(row[n].strip()) if n < len(row) else "" for n in used * any(row))
            texts[name] = out.getvalue()
            met[name] = max(_needs_met(list(map(_column, row)), needs) for row in rows[:_HEADER_WITHIN])
    if len(fitting := [name for name in met if met[name] == len(needs)]) > 1:
        log.warning("%s has several such sheets. Only %r is read, not %r.", path, *fitting[:2])
    text = texts[max(met, key=met.__getitem__)] if met else ""
    first = next(filter(None, csv.reader(io.StringIO(text, newline=""))), [])
    if len(first) > 1 and not _find_header(_lines(text), needs):  # in CSV, a comma might be part of a question
        raise _lacks(path, needs[0], first)
    return text


def _needs_met(header: Sequence[str], needs: Sequence[str]) -> int:
    return sum(bool(set(need.split("|")).intersection(header)) for need in needs)


@lru_cache(maxsize=1024, typed=True)
def _column(name: object) -> str:
    """A question keeps its spelling."""
    text = str(name).strip()
    if is_question(text) and is_question(without_ending(text)):  # "has dog confidence" is an id's
        return text
    key = re.sub(r"[\s-]+", "_", str(name).strip().lstrip("\ufeff").lower())
    return _ALIASES.get(key, key)


def _tidy(raw: Row) -> Row:
    row = {}
    for key, value in raw.items():
        if isinstance(value, str):
            value = value.strip()
        is_filled = value is not None and value == value and value not in ("", [])  # NaN differs from itself
        if is_filled and ((name := _column(key)) not in row or key == "id"):
            row[name] = value
    return row


def _json_rows(text: str, path: Path, list_of: str | None) -> list[Row]:
    """One value, or one a line. The official VQA files wrap their list in an object."""
    values, at, decoder = [], 0, json.JSONDecoder(parse_constant=lambda _: None)
    try:
        while start := _JSON_VALUE.search(text, at):
            value, at = decoder.raw_decode(text, start.start())
            values.append(value)
    except (ValueError, RecursionError) as error:
        raise ClipVQAError(f"{path} is not valid JSON: {error}. Mend that place.") from error
    if (
        len(values) == 1
        and isinstance(values[0], dict)
        and not {"question", "answer", "answers"} & set(map(str.lower, values[0]))
    ):
        lists = [value for value in values[0].values() if isinstance(value, list)]
        values = lists if len(lists) == 1 else values
    if len(values) == 1 and isinstance(values[0], dict) and {type(value) for value in values[0].values()} == {dict}:
        raise ClipVQAError(f'{path} holds columns, not rows. In pandas, save it with orient="records".')
    if len(values) == 1 and isinstance(values[0], list):
        values = values[0]
    for number, value in enumerate(values, 1):
        if not isinstance(value, dict) and not (list_of and isinstance(value, str | int | float)):
            raise ClipVQAError(f'Row {number} of {path} is not an object. Write each row as {{"column": value}}.')
    return [value if isinstance(value, dict) else {str(list_of): value} for value in values]


def _delimited_rows(text: str, path: Path, needs: Sequence[str], or_lines: bool, is_table: bool) -> list[Row]:
    lines = _lines(text)
    filled = [line.strip() for line in lines if line.strip()]
    found = _find_header(lines, needs, first_line_only=or_lines and not is_table)
    if found is None:
        first = max((_first_record(filled, mark)[0] for mark in _SEPARATORS), key=len)
        # A table whose header is merely unknown must not pass for a list.
        is_list = "\t" not in "".join(filled) if not is_table else len(first) <= 1 or _is_one_question(first)
        if filled and not (or_lines and is_list):
            raise _lacks(path, needs[0], first)
        if not filled or not is_table:
            return [{needs[0]: line} for line in filled]
        log.warning("%s has no header named %s, so its first line counts as one of them.", path, needs[0])
        found = 0, ",", [needs[0]]
    start, separator, header = found
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise ClipVQAError(f"{path} has two columns named {repeated[0]}. Rename or delete one.")
    return _records(lines, start, separator, header, path)


def _find_header(
    lines: list[str], needs: Sequence[str], first_line_only: bool = False
) -> tuple[int, str, list[str]] | None:
    """The line after the header that meets most needs, its separator and its names.

    A title such as "Questions" loses to a fuller line.
    """
    best, found = (0, 0), None
    for at, line in enumerate(lines[:_HEADER_WITHIN]):
        for separator in _SEPARATORS:
            cells, length = _first_record(lines[at : at + _HEADER_LINES], separator)
            header = list(map(_column, cells))
            met = _needs_met(header, needs)
            if met and not _is_one_question(cells) and (rank := (met, sum(map(bool, header)))) > best:
                best, found = rank, (at + length, separator, header)
        if first_line_only and line.strip():
            break
    return found


def _is_one_question(cells: Sequence[str]) -> bool:
    """Whether these are the parts of "Is it a statement, question, or order?" rather than columns."""
    sentence = bool(cells) and " " in cells[0].strip() and "?" in cells[-1][-3:]
    return sentence and "image" not in map(_column, cells)


def _records(lines: list[str], start: int, separator: str, header: list[str], path: Path) -> list[Row]:
    rows: list[Row] = []
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=len(header) > 1)
    done = start
    try:
        for cells in reader:
            record, done = "".join(lines[done : start + reader.line_num]), start + reader.line_num
            if "\n" in record.strip() and _has_stray_quote(record, separator):
                raise csv.Error("a quotation mark above is never closed")
            if len(header) == 1:
                cells = [_whole(record)]
            if any(cell.strip() for cell in cells[len(header) :]):
                raise csv.Error(f"it has {len(cells)} cells under a header of {len(header)}")
            is_header = all(_column(cell) in ("", name) for name, cell in zip(header, cells, strict=False))
            if len(header) == 1 or not is_header:  # joined files repeat their header
                rows.append({name: _unguard(cell) for name, cell in zip(header, cells, strict=False) if name})
    except csv.Error as error:
        raise ClipVQAError(
            f"Can't read line {start + reader.line_num} of {path}: {error}. "
            f'Put a cell that holds {separator!r} or a quotation mark in double quotes, and write " inside it as "".'
        ) from error
    return rows


def _has_stray_quote(record: str, separator: str) -> bool:
    with suppress(csv.Error):
        return not list(csv.reader(io.StringIO(record), delimiter=separator, skipinitialspace=True, strict=True))
    return True


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="").readlines()


def _first_record(lines: Sequence[str], separator: str) -> tuple[list[str], int]:
    """Its cells, and how many lines it takes. A quotation mark that is never closed takes no further line."""
    short = [line[:10_000] for line in lines[:_HEADER_LINES]]
    with suppress(csv.Error):
        reader = csv.reader(short, delimiter=separator, skipinitialspace=True, strict=True)
        return next(reader, []), reader.line_num
    return next(csv.reader([short[0].rstrip("\r\n")], delimiter=separator, skipinitialspace=True), []), 1


def _whole(record: str) -> str:
    """The only cell of a one-column table, whose commas are not separators."""
    record = record.strip()
    return record[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")*"', record) else record.strip(",;")


def _unguard(cell: str) -> str:
    """Undo the apostrophe that keeps a written cell from becoming a formula."""
    return cell[1:] if cell.startswith("'") and cell.lstrip("'").startswith(("=", "+", "-", "@")) else cell


def _lacks(path: PathLike, need: str, columns: Sequence[str]) -> ClipVQAError:
    wanted, found = need.replace("|", " or "), ", ".join(columns)[:200]
    return ClipVQAError(f"{path} has no filled column named {wanted}; it has: {found}. Add it, or rename one.")
