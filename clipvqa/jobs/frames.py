"""Results as a pandas DataFrame. pandas is the user's own: clipvqa doesn't depend on it."""

import os
from collections.abc import Iterable
from dataclasses import asdict, is_dataclass
from typing import Any

from clipvqa.base.text import PathLike
from clipvqa.errors import ClipVQAError
from clipvqa.results import Answer
from clipvqa.tables.cells import Row, cell_list, cell_text, confidence_of
from clipvqa.tables.result_files import ResultFile


def to_pandas(results: PathLike | Answer | Iterable[Any]) -> Any:
    """A row for each answer of a file of results, or of what `answer_many`, `scan` or `find` gave."""
    try:
        import pandas
    except ImportError as error:
        raise ClipVQAError("to_pandas needs pandas. Run: pip install pandas") from error
    return pandas.DataFrame(_of_file(ResultFile(results)) if isinstance(results, str | os.PathLike) else _rows(results))


def _rows(results: Any) -> list[Row]:
    if isinstance(results, Answer):
        return [results.to_dict()]
    if is_dataclass(results) and not isinstance(results, type):
        return [asdict(results)]
    if isinstance(results, str) or not isinstance(results, Iterable):
        raise ClipVQAError(f"Can't make a row of {results!r:.60}. Give answers, or the path of a file of them.")
    return [row for part in results for row in _rows(part)]


def _of_file(file: ResultFile) -> list[Row]:
    """Long, whatever the file's form. Answers stay text, where pandas itself would read "None" or "007" otherwise."""
    rows = [c.row(n) for n in range(len(file.rows)) for c in file.columns] if file.is_wide else file.rows
    return [
        {
            name: cell_list(value) if name in ("candidates", "choices") else value
            for name, value in row.items()
            if name not in ("column", "made_with")
        }
        | {"answer": cell_text(row.get("answer")) or None, "confidence": confidence_of(row.get("confidence"))}
        | {"error": row.get("error")}
        for row in rows
    ]
