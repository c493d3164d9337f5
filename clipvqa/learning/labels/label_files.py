"""The tables of a labelling round: the picks that go out, and the labels that come back."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import ceil
from pathlib import Path

import numpy as np

from clipvqa.base.columns import BLOCK, Coded, Numbers
from clipvqa.base.progress import log
from clipvqa.base.terminal import printable
from clipvqa.base.text import PathLike, user_path
from clipvqa.errors import ClipVQAError
from clipvqa.evaluation.marks import as_meant, say_odd_marks
from clipvqa.photos.fingerprints import file_mark, marks_of, pixel_mark
from clipvqa.tables.answers import answer_key
from clipvqa.tables.cells import Row
from clipvqa.tables.item_columns import Items, in_columns
from clipvqa.tables.items import Item, Label, identity, image_path_from, labelled_rows, path_from
from clipvqa.tables.output import writing_rows
from clipvqa.tables.result_files import Column, ResultFile

_ASKED = ("id", "image", "question", "choices", "template", "negated")
_COLUMNS: dict[str, object] = dict.fromkeys([*_ASKED, "fingerprint", "picked_from", "stratum"], str)
_COLUMNS |= {"stratum_size": int, "chance": float, "suggestion": str, "confidence": float, "answer": str}


def read_label_files(
    paths: PathLike | Iterable[PathLike],
    images: PathLike | None = None,
    question: str | None = None,
    blank: str | None = None,
    near: ResultFile | None = None,
) -> list[tuple[Item, Label]]:
    """Tables or folders, each with its own marks for yes and no."""
    tables = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [pair for path in tables for pair in zip(*read_label_file(path, images, question, blank, near), strict=True)]


def read_label_file(
    path: PathLike, images: PathLike | None, question: str | None, blank: str | None, near: ResultFile | None = None
) -> tuple[Items, Coded[Label]]:
    """A wide table's empty cells are left out.

    A photo that is not at its path is sought, first among those of the results that are `near`.
    """

    def with_whole_path(label: Label) -> Label:
        results = label.results and str(user_path(path).parent / label.results.replace("\\", "/"))
        return replace(label, results=results) if results else label

    items, labels = in_columns(labelled_rows(path, images, question))
    items = items.located((lambda: near.top) if near else None, bool(images or (near and near.images)))
    labels = as_meant(items, labels, blank).map(with_whole_path)
    keeps = labels.map(lambda label: label.answers or not label.is_cell)
    items, labels = items.where(keeps), labels.where(keeps)
    say_odd_marks(items, labels)
    return items, labels


def of_present_photos(labelled: list[tuple[Item, Label]]) -> list[tuple[Item, Label]]:
    """For work that reads the photos: a label must not pass to another photo that has taken its photo's path."""
    if not (replaced := [item.path for item, label in labelled if item.replaced_by and label.answers]):
        return labelled
    log.warning(
        "Labels that are left out, since another photo has replaced theirs: %d, such as that of %s.",
        len(replaced),
        printable(str(replaced[0])),
    )
    return [(item, replace(label, answers=()) if item.replaced_by else label) for item, label in labelled]


def say_contradictions(labelled: Sequence[tuple[Item, Label]]) -> None:
    """Rows that give one photo and question two labels."""
    keys = Numbers("q", (hash((item.path, item.question.casefold())) for item, _ in labelled))
    repeated = set[int]()
    for part in range(parts := ceil(len(keys) / BLOCK)):
        own = np.sort(np.concatenate([block[block % parts == part] for block in keys.blocks()]))
        repeated.update(own[1:][own[1:] == own[:-1]].tolist())
    seen, found = dict[tuple[str, ...], str](), []
    for item, label in (labelled[n] for n, key in enumerate(keys) if key in repeated):
        if len(label.answers) == 1 and answer_key(
            first := seen.setdefault(identity(item), label.answers[0])
        ) != answer_key(label.answers[0]):
            found.append(f"{item.path} has {first!r} and {label.answers[0]!r} for {item.question!r}")
    if found:
        log.warning("Labels that contradict an earlier one: %d. %s.", len(found), printable("; ".join(found[:5])))


def asked_row(results: ResultFile, column: Column, place: int, table: Path) -> Row:
    """A row of the results, as a table of labels asks it."""
    item = column.item(place)
    row = {name: getattr(item, name) for name in _ASKED} | {"image": image_path_from(item, table)}
    if (now := file_mark(str(item.source))) and (marks := marks_of(item.fingerprint)) and now not in marks:
        raise ClipVQAError(f"{item.path} has changed since {results.path.name} was written. Scan again.")
    row["fingerprint"] = " ".join(filter(None, [now or item.fingerprint, pixel_mark(str(item.source))])) or None
    return {name: value for name, value in row.items() if value is not None} | {
        "picked_from": path_from(results.path, table)
    }


def write_picks(path: PathLike, rows: Sequence[Row]) -> None:
    """`answer` comes last, and is empty unless a row has it."""
    columns = {name: kind for name, kind in _COLUMNS.items() if name == "answer" or any(name in row for row in rows)}
    with writing_rows(path, columns, len(rows), for_spreadsheet=True) as write:
        for row in rows:
            write({name: row.get(name, "" if name == "answer" else None) for name in columns})
