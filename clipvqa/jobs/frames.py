"""Results as a pandas DataFrame. pandas is the user's own: clipvqa doesn't depend on it."""

import os
from collections.abc import Iterable
from dataclasses import asdict, is_dataclass
from typing import Any

from clipvqa.base.text import PathLike, user_path
from clipvqa.errors import ClipVQAError
from clipvqa.results import Answer
from clipvqa.tables.cells import Row, cell_list, cell_text, confidence_of, is_blank
from clipvqa.tables.result_blocks import result_rows


def to_pandas(results: PathLike | Answer | Iterable[Any]) -> Any:
    """A row for each answer of a file of results, or of what `answer_many`, `scan` or `find` gave."""
    try:
        import pandas
    except ImportError as error:
        raise ClipVQAError("to_pandas needs pandas. Run: pip install pandas") from error
    return pandas.DataFrame(_of_file(results) if isinstance(results, str | os.PathLike) else _rows(results))


def _rows(results: Any) -> list[Row]:
    if isinstance(results, Answer):
        return [results.to_dict()]
    if is_dataclass(results) and not isinstance(results, type):
        return [asdict(results)]
    if isinstance(results, str) or not isinstance(results, Iterable):
        raise ClipVQAError(f"Can't make a row of {results!r:.60}. Give answers, or the path of a file of them.")
    return [row for part in results for row in _rows(part)]


def _of_file(path: PathLike) -> list[Row]:
    """Long, whatever the file's form. Answers stay text, where pandas itself would read "None" or "007" otherwise."""
    rows, wide = result_rows(path, user_path(path).parent)
    return [
        {
            name: cell_list(value) if name in ("candidates", "choices", "objects") else value
            for name, value in row.items()
            if name not in ("column", "made_with") and not is_blank(value)
        }
        | {"answer": cell_text(row.get("answer")) or None, "confidence": confidence_of(row.get("confidence"))}
        | {"error": row.get("error") or None}
        for row in ((column.cell(row) for row in rows for column in wide) if wide else rows)
    ]
