"""Writing rows in the format that a file's extension names."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from clipvqa.data.tables import Row
from clipvqa.data.text import PathLike, replacing, user_path
from clipvqa.errors import ClipVQAError

FORMATS = (".jsonl", ".json", ".csv", ".tsv")


@contextmanager
def writing_rows(path: PathLike, columns: Sequence[str]) -> Iterator[Callable[[Row], None]]:
    """A function that writes one row. The file appears, whole, when the block ends without an error."""
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise ClipVQAError(f"Can't tell a format from the name {path}. End it in one of: {', '.join(FORMATS)}.")
    with replacing(path) as file:
        table = csv.writer(file, delimiter="\t" if suffix == ".tsv" else ",")
        written = 0

        def write(row: Row) -> None:
            nonlocal written
            if suffix == ".jsonl":
                file.write(_json(row) + "\n")
            elif suffix == ".json":
                file.write((",\n" if written else "\n") + _json(row))
            else:
                table.writerow(_cell(row.get(column)) for column in columns)
            written += 1

        if suffix in (".csv", ".tsv"):
            table.writerow(columns)
        file.write("[" if suffix == ".json" else "")
        yield write
        file.write("\n]\n" if suffix == ".json" else "")


def refuse_to_overwrite(outputs: Sequence[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    taken = {user_path(path).resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if (resolved := user_path(path).resolve()) in taken:
            raise ClipVQAError(f"Writing {path} would replace another file of this command. Give another name.")
        taken.add(resolved)


def _json(value: object) -> str:
    # These three end a line for str.splitlines, and JSON leaves them as they are.
    return re.sub("[\x85\u2028\u2029]", lambda m: f"\\u{ord(m[0]):04x}", json.dumps(value, ensure_ascii=False))


def _cell(value: object) -> object:
    """An apostrophe keeps text from becoming a formula in a spreadsheet."""
    if isinstance(value, str):
        return "'" + value if re.match(r"'*[=+\-@]|[\t\r]", value) else value
    return _json(value) if isinstance(value, list | tuple | dict) else value
