"""The tables of a labelling round: the picks that go out, and the labels that come back."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from clipvqa.data.cells import Row
from clipvqa.data.items import Item, Label, image_path_from, path_from, read_labelled
from clipvqa.data.output import writing_rows
from clipvqa.data.result_files import Column, ResultFile
from clipvqa.data.text import PathLike, user_path
from clipvqa.evaluation.marks import as_meant, say_odd_marks

_ASKED = ("id", "image", "question", "choices", "template", "negated")
_COLUMNS: dict[str, object] = dict.fromkeys([*_ASKED, "picked_from", "stratum"], str)
_COLUMNS |= {"stratum_size": int, "chance": float, "suggestion": str, "confidence": float, "answer": str}


def read_label_files(
    paths: PathLike | Iterable[PathLike],
    images: PathLike | None = None,
    question: str | None = None,
    blank: str | None = None,
) -> list[tuple[Item, Label]]:
    """Tables or folders, each with its own marks for yes and no. A wide table's empty cells are left out."""
    found = []
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        pairs = read_labelled(path, images, question)
        items, labels = [item for item, _ in pairs], [label for _, label in pairs]
        pairs.clear()
        for item, label in zip(items, as_meant(items, labels, blank), strict=True):
            if label.answers or not label.is_cell:
                results = label.results and str(user_path(path).parent / label.results.replace("\\", "/"))
                found.append((item, replace(label, results=results) if results else label))
    say_odd_marks(found)
    return found


def asked_row(results: ResultFile, column: Column, place: int, table: Path) -> Row:
    """A row of the results, as a table of labels asks it."""
    item = column.item(place)
    row = {name: getattr(item, name) for name in _ASKED} | {"image": image_path_from(item, table)}
    return {name: value for name, value in row.items() if value is not None} | {
        "picked_from": path_from(results.path, table)
    }


def write_picks(path: Path, rows: Sequence[Row]) -> None:
    """`answer` comes last, and is empty unless a row has it."""
    columns = {name: kind for name, kind in _COLUMNS.items() if name == "answer" or any(name in row for row in rows)}
    with writing_rows(path, columns, len(rows)) as write:
        for row in rows:
            write({name: row.get(name, "" if name == "answer" else None) for name in columns})
