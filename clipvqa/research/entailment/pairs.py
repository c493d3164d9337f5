"""Premises and hypotheses in SNLI-VE's fields, and, apart from them, their labels."""

import re
from dataclasses import dataclass

from clipvqa.base.text import PathLike
from clipvqa.errors import ClipVQAError
from clipvqa.tables.cells import Row, cell_text
from clipvqa.tables.items import Item, items_of
from clipvqa.tables.reading import read_table

LABELS = ("entailment", "neutral", "contradiction")
PREMISES = ("text", "image")
_IMAGE_COLUMNS = "image|flickr30k_id"


@dataclass(frozen=True)
class Pair:
    premise: str | Item  # a sentence, or an item that names an image
    hypothesis: str
    id: int | str | None = None


def read_pairs(path: PathLike, premise: str | None = None, images: PathLike | None = None) -> list[Pair]:
    """Unless `premise` says which, it is the image if the table names images, and else `sentence1`."""
    return _pairs_of(_read(path, premise, images), path, premise, images)


def read_labelled_pairs(
    path: PathLike, premise: str | None = None, images: PathLike | None = None
) -> list[tuple[Pair, str | None]]:
    """A label is None where a row has none, or has SNLI's "-" for annotators who disagreed."""
    rows = _read(path, premise, images, "gold_label")
    labels = [cell_text(row.get("gold_label")).lower() for row in rows]
    for number, label in enumerate(labels, 1):
        if label not in (*LABELS, "", "-"):
            raise ClipVQAError(f"Row {number} of {path} has the gold_label {label[:40]!r}. Use {', '.join(LABELS)}.")
    pairs = _pairs_of(rows, path, premise, images)
    return [(pair, label if label in LABELS else None) for pair, label in zip(pairs, labels, strict=True)]


def _read(path: PathLike, premise: str | None, images: PathLike | None, *others: str) -> list[Row]:
    if premise not in (None, *PREMISES):
        raise ClipVQAError(f"Unknown --premise {premise!r}. Use text or image.")
    if premise == "text" and images:
        raise ClipVQAError("--images has no effect when the premise is text. Leave it out, or add --premise image.")
    needs = _IMAGE_COLUMNS if premise == "image" or images else f"sentence1|{_IMAGE_COLUMNS}"
    rows = read_table(path, ["sentence2", needs, *others])
    if premise == "text" and not any("sentence1" in row for row in rows):
        raise ClipVQAError(f"{path} names images, and has no filled column sentence1. Add --premise image.")
    return rows


def _pairs_of(rows: list[Row], path: PathLike, premise: str | None, images: PathLike | None) -> list[Pair]:
    premises: list[str | Item] = []
    if premise != "text" and any("image" in row or "flickr30k_id" in row for row in rows):
        premises += items_of([row | {"image_id": _number(row)} for row in rows], path, images)
    else:
        premises += [cell_text(row.get("sentence1")) for row in rows]
    return [
        Pair(given, cell_text(row.get("sentence2")), cell_text(row.get("id", row.get("pairid"))) or None)
        for given, row in zip(premises, rows, strict=True)
    ]


def _number(row: Row) -> str:
    return re.sub(r"(?i)\.jpg$", "", cell_text(row.get("flickr30k_id")))
