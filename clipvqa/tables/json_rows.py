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


def json_rows(text: str, path: Path, list_of: str | None) -> Iterator[Row]:
    """One value, or one a line. Plain values are those of the column `list_of`."""
    first = list(islice(rest := _values(text, path), 2))
    for number, value in enumerate(_unwrapped(first[0], path) if len(first) == 1 else chain(first, rest), 1):
        if not isinstance(value, dict) and not (list_of and isinstance(value, str | int | float)):
            raise ClipVQAError(f'Row {number} of {path} is not an object. Write each row as {{"column": value}}.')
        yield value if isinstance(value, dict) else {str(list_of): value}


def _values(text: str, path: Path) -> Iterator[Any]:
    at, decoder = 0, json.JSONDecoder(parse_constant=lambda _: None)
    try:
        while start := _VALUE.search(text, at):
            value, at = decoder.raw_decode(text, start.start())
            yield value
    except (ValueError, RecursionError) as error:
        raise ClipVQAError(f"{path} is not valid JSON: {error}. Mend that place.") from error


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
