"""JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from clipvqa.errors import ClipVQAError
from clipvqa.tables.cells import Row
from clipvqa.tables.headers import column_name, needs_met

_VALUE = re.compile(r"[^\s,]")
_LINES = 256  # that are read at once


def json_rows(lines: Iterator[str], path: Path, list_of: str | None) -> Iterator[Row]:
    """A list, one value, or one a line. Plain values are those of the column `list_of`."""
    opening = re.match(r"\s*\[", text := "".join(islice(lines, _LINES)))
    first = list(islice(rest := _values(lines, path, text, opening), 2))
    is_wrapped = len(first) == 1 and not opening
    for number, value in enumerate(_unwrapped(first[0], path) if is_wrapped else chain(first, rest), 1):
        if not isinstance(value, dict) and not (list_of and isinstance(value, str | int | float)):
            raise ClipVQAError(f'Row {number} of {path} is not an object. Write each row as {{"column": value}}.')
        yield value if isinstance(value, dict) else {str(list_of): value}


def _values(lines: Iterator[str], path: Path, text: str, opening: re.Match[str] | None) -> Iterator[Any]:
    """From `text` and the lines after it, or from the list that has its `opening` there."""
    decoder, passed = json.JSONDecoder(parse_constant=lambda _: None), 0
    at, is_open = (opening.end(), True) if opening else (0, False)
    while True:
        at = start.start() if (start := _VALUE.search(text, at)) else len(text)
        if is_open and text.startswith("]", at):
            at, is_open = at + 1, False
            continue
        try:
            value, at = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:  # a value that is cut short fails at the very end
            whole = text.rfind("\n", 0, at) + 1
            if error.pos == len(text) and (more := "".join(islice(lines, _LINES + text.count("\n", whole)))):
                text, at, passed = text[whole:] + more, at - whole, passed + text.count("\n", 0, whole)
                continue
            if start or is_open:
                place = f"{error.msg}: line {passed + error.lineno} column {error.colno}"
                raise ClipVQAError(f"{path} is not valid JSON: {place}. Mend that place.") from error
            return
        except (ValueError, RecursionError) as error:
            raise ClipVQAError(f"{path} is not valid JSON: {error}. Mend that place.") from error
        yield value


def _unwrapped(whole: Any, path: Path) -> list[Any]:
    """The official VQA files wrap their list in an object."""
    if isinstance(whole, dict) and not {"question", "answer", "answers"} & set(map(str.lower, whole)):
        lists = [value for value in whole.values() if isinstance(value, list)]
        is_a_row = needs_met(list(map(column_name, whole)), ["image"]) and not any(
            isinstance(v, dict) for own in lists for v in own
        )
        whole = lists[0] if len(lists) == 1 and not is_a_row else whole
    if isinstance(whole, dict) and {type(value) for value in whole.values()} == {dict}:
        raise ClipVQAError(f'{path} holds columns, not rows. In pandas, save it with orient="records".')
    return whole if isinstance(whole, list) else [whole]
