"""CSV and TSV, a workbook's sheet, and lists with one entry a line: finding the header, and the rows under it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, zip_longest
from pathlib import Path

from clipvqa.base.progress import log
from clipvqa.errors import ClipVQAError
from clipvqa.photos.image_formats import photo_suffixes
from clipvqa.tables.cells import UNSAVED, Row, guarded, unguarded
from clipvqa.tables.headers import column_name, column_names, lacks, needs_met
from clipvqa.tables.sheets import Sheet, read_sheets
from clipvqa.tables.wide import is_question, written_columns

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # rows that a title and notes may take
_HEADER_LINES = 1000  # that the line breaks in a header's cells may spread it over
_TOTAL = re.compile(r"(?:(?:grand |sub)?totals?|sum)(?: \(\w+\))?[\s:=]*(?:\d+(?: \w+)?)?", re.IGNORECASE)
_MARKUP = re.compile(r"(?:```\w*|sep=.?)\s*$")  # a code fence, or Excel's hint at the separator
_FIGURE = re.compile(rf"[\d\s.,%]+(?: [a-z]+)?|{UNSAVED}")

csv.field_size_limit(max(csv.field_size_limit(), 1 << 26))  # a cell may hold thousands of candidates


def delimited_rows(
    rest: Iterator[str], path: Path, needs: Sequence[str], or_lines: bool, is_table: bool
) -> Iterator[Row]:
    top = list(islice(rest, _HEADER_WITHIN + _HEADER_LINES))
    lines = chain(top, rest)
    found = _find_header(top, needs, first_line_only=or_lines and not is_table)
    if found and or_lines and len(found[2]) == 1:
        is_a_word = needs[0] == "answer" != column_name(found[2][0])  # "label" and "truth" may be answers
        found = None if is_a_word or not _has_a_title(top[: found[0] - 1], needs[0], path) else found
    if found is None:
        listed = list(lines) if or_lines else top
        filled = [line.strip() for line in listed if line.strip() and not _is_a_note([line], needs[:1], path)]
        first = max((_first_record(filled or [""], mark)[0] for mark in _SEPARATORS), key=len)
        # A table whose header is merely unknown must not pass for a list.
        is_list = "\t" not in "".join(filled) if not is_table else len(first) <= 1 or _is_one_question(first)
        if needs[0] == "question" and len(first) == 1 and needs_met(column_names(first), ["id|image|answer|choices"]):
            is_list = False
        if filled and not (or_lines and is_list):
            raise lacks(path, needs[0], first)
        if not filled or not is_table:
            return ({needs[0]: line} for line in filled)
        log.warning("%s has no header named %s, so its first line counts as one of them.", path, needs[0])
        return _records(listed, 0, ",", [needs[0]], path)
    start, separator, cells = found
    if repeated := [name for name, count in Counter(column_names(cells)).items() if name and count > 1]:
        raise ClipVQAError(f"{path} has two columns named {repeated[0]}. Rename or delete one.")
    return _records(islice(lines, start, None), start, separator, cells, path)


def sheet_as_csv(path: Path, needs: Sequence[str]) -> Iterator[str]:
    """The records of the first sheet that has the most of the needed columns."""
    best, met = Sheet(), dict[str, tuple[int, int]]()
    for name, sheet in read_sheets(path):
        if rows := [column_names(row.values()) for row in islice(sheet.values(), _HEADER_WITHIN)]:
            fit = max(_fit(row, needs) for row in rows)
            best = sheet if all(fit > other for other in met.values()) else best
            met[name] = fit
    if len(fitting := [name for name in met if met[name] == max(met.values()) and met[name][0] == len(needs)]) > 1:
        log.warning("%s has several such sheets. Only %r is read, not %r.", path, *fitting[:2])
    top = list(islice(rest := _as_csv(best), _HEADER_WITHIN))
    first = next(filter(None, csv.reader(top)), [])
    if len(first) > 1 and not _find_header(top, needs):  # in CSV, a comma might be part of a question
        raise lacks(path, needs[0], first)
    return chain(top, rest)


def _as_csv(sheet: Sheet) -> Iterator[str]:
    """It empties the sheet as it goes. One empty line stands for any number of empty rows."""
    used, last = sorted(set().union(*sheet.values())), 0
    for number in sorted(sheet):
        row, out = sheet.pop(number), io.StringIO()
        csv.writer(out).writerow(guarded(row.get(column, "")) for column in used)
        yield from ["\r\n"] * (number > last + 1)
        yield out.getvalue()
        last = number


def _find_header(
    lines: list[str], needs: Sequence[str], first_line_only: bool = False
) -> tuple[int, str, list[str]] | None:
    """The line after the header that meets most needs, its separator and its cells.

    A title such as "Questions" loses to a fuller line.
    """
    best, found = (0, 0, False, 0), None
    for at, line in enumerate(lines[:_HEADER_WITHIN]):
        for separator in _SEPARATORS:
            cells, length = _first_record(lines[at : at + _HEADER_LINES], separator)
            header = column_names(cells := list(map(unguarded, cells)))
            if "image" in header and written_columns(header):  # wide results, whose answers may be any words
                return at + length, separator, cells
            rank = *_fit(header, needs), not line.startswith("# "), sum(map(bool, header))
            if rank[0] and not _is_one_question(cells) and rank > best:
                best, found = rank, (at + length, separator, cells)
        if first_line_only and line.strip() and not line.startswith("# "):
            break
    return found


def _fit(header: Sequence[str], needs: Sequence[str]) -> tuple[int, int]:
    """The needs that it meets, and those that it meets by their own names."""
    return needs_met(header, needs), sum(not set(header).isdisjoint(need.split("|")) for need in needs)


def _is_one_question(cells: Sequence[str]) -> bool:
    """Whether these are the parts of "Is it a statement, question, or order?" rather than columns."""
    sentence = bool(cells) and " " in cells[0].strip() and "?" in cells[-1][-3:]
    return sentence and not needs_met(list(map(column_name, cells)), ["image"])


def _has_a_title(above: Sequence[str], column: str, path: Path) -> bool:
    """Whether the lines above a list's header are no entries. A vocabulary may hold the very word "answer"."""
    above = [line.strip(' ,;"\r\n') for line in above if not _is_a_comment(line, column) and not _MARKUP.match(line)]
    filled = list(filter(None, above))
    if not filled or column != "answer":
        return not any(line.endswith("?") for line in filled)
    if is_title := not above[-1] or (len(filled) <= 2 and all(" " in line for line in filled)):
        log.warning("What stands above the header of %s is taken for a title: %r.", path, filled[0])
    return is_title


def _is_a_note(cells: Sequence[str], columns: Sequence[str], path: Path) -> bool:
    """A comment, or a spreadsheet's row of totals."""
    first, *others = [cell.strip() for cell in cells if cell.strip()] or [""]
    if _MARKUP.match(first) and not others:
        return True
    if first.startswith("#"):
        if len(columns) == 1 or not others:
            return _is_a_comment(first, columns[0])
        names_no_photo = needs_met(columns[:1], ["image"]) and not re.search(r"\.\w{2,4}$", first)
        return cells[0].strip() == first and bool(len(cells) != len(columns) or names_no_photo)
    if is_total := bool(_TOTAL.fullmatch(first)) and all(map(_FIGURE.fullmatch, others)):
        is_total = not needs_met(columns[[cell.strip() for cell in cells].index(first) :][:1], ["answers|answer"])
    if is_total:
        log.warning("The row %r of %s is left out.", first, path)
    return is_total


def _is_a_comment(line: str, column: str) -> bool:
    """Unlike the answer "#1 dad" and the question "# of dogs?", but like "#Is it wet?"."""
    if column == "answer" or not line.startswith("#"):
        return line.startswith("# ")
    text = line.lstrip("# ").rstrip()
    return is_question(text.rstrip("?")) if text.endswith("?") else not re.match(r"\d|of |\S+\.\w{2,4}$", text)


def _records(lines: Iterable[str], start: int, separator: str, titles: list[str], path: Path) -> Iterator[Row]:
    header = column_names(titles)
    photos = [n for n, name in enumerate(header) if needs_met([name], ["image"])]
    padded = [n for n in photos if titles[n] != titles[n].strip()]  # as in "question, image": so are its cells
    suffixes = tuple(photo_suffixes()) if photos else ()
    taken: list[str] = []

    def noted() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    reader = csv.reader(noted(), delimiter=separator, skipinitialspace=len(header) > 1)
    try:
        for cells in reader:
            record = "".join(taken)
            taken.clear()
            if "\n" in record.strip() and _has_stray_quote(record, separator):
                raise csv.Error("a quotation mark above is never closed")
            if len(header) == 1:
                cells = [_whole(record)]
            elif photos and (record[0] == " " or f"{separator} " in record):
                cells = _with_spaces(cells, record, separator, photos)
            is_whole = len(cells) == len(header) > 1
            for n in padded if is_whole else ():
                cells[n] = cells[n].strip()
            names_a_photo = is_whole and any(cells[n].rstrip().lower().endswith(suffixes) for n in photos)
            if not names_a_photo and _is_a_note(cells, header, path):
                continue
            if any(cell.strip() for cell in cells[len(header) :]):
                raise csv.Error(f"it has {len(cells)} cells under a header of {len(header)}")
            is_header = all(
                cell == name or column_name(cell) in ("", name) for name, cell in zip(header, cells, strict=False)
            )
            if not is_header or header == ["answer"]:  # joined files repeat theirs
                yield {name: unguarded(cell) for name, cell in zip_longest(header, cells, fillvalue="") if name}
    except csv.Error as error:
        raise ClipVQAError(
            f"Can't read line {start + reader.line_num} of {path}: {error}. "
            f'Put a cell that holds {separator!r} or a quotation mark in double quotes, and write " inside it as "".'
        ) from error


def _has_stray_quote(record: str, separator: str) -> bool:
    with suppress(csv.Error):
        return not list(csv.reader(io.StringIO(record), delimiter=separator, skipinitialspace=True, strict=True))
    return True


def _with_spaces(cells: list[str], record: str, separator: str, columns: Sequence[int]) -> list[str]:
    """Give these columns back the spaces that were skipped before them. A file's name may start with one."""
    spaced = next(csv.reader(io.StringIO(record, newline=""), delimiter=separator))
    for n in columns:
        if n < len(cells) == len(spaced) and spaced[n].lstrip(" ") == cells[n]:
            cells[n] = spaced[n]
    return cells


def _first_record(lines: Sequence[str], separator: str) -> tuple[list[str], int]:
    """Its cells, and how many lines it takes. A quotation mark that is never closed takes no further line."""
    with suppress(csv.Error):
        reader = csv.reader(lines[:_HEADER_LINES], delimiter=separator, skipinitialspace=True, strict=True)
        cells, record = next(reader, []), "".join(lines[: reader.line_num])
        return _with_spaces(cells, record, separator, range(len(cells))) if cells else [], reader.line_num
    line = re.sub(r"[\r\n]+", " ", lines[0][: csv.field_size_limit()]).rstrip()
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), []), 1


def _whole(record: str) -> str:
    """The only cell of a one-column table, whose commas are not separators."""
    record = record.strip()
    return record[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")*"', record) else record.strip(",;")
