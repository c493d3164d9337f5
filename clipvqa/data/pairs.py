"""Premises and hypotheses in SNLI-VE's fields, and, apart from them, their labels."""

from dataclasses import dataclass

from clipvqa.data.items import Item, items_of
from clipvqa.data.tables import Row, cell_text, read_table
from clipvqa.data.text import PathLike
from clipvqa.errors import ClipVQAError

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
    if premise not in (None, *PREMISES):
        raise ClipVQAError(f"Unknown --premise {premise!r}. Use text or image.")
    if premise == "text" and images:
        raise ClipVQAError("--images has no effect when the premise is text. Leave it out, or add --premise image.")
    needs = {"text": "sentence1", "image": _IMAGE_COLUMNS}.get(premise or ("image" if images else ""))
    rows = read_table(path, ["sentence2", needs or f"{_IMAGE_COLUMNS}|sentence1"])
    premises: list[str | Item] = []
    if premise != "text" and any("image" in row or "flickr30k_id" in row for row in rows):
        premises += items_of([row | {"image_id": _number(row)} for row in rows], path, images)
    else:
        premises += [cell_text(row.get("sentence1")) for row in rows]
    return [
        Pair(given, cell_text(row.get("sentence2")), cell_text(row.get("id", row.get("pairid"))) or None)
        for given, row in zip(premises, rows, strict=True)
    ]


def read_gold_labels(path: PathLike) -> list[str | None]:
    """None where a row has none, or has SNLI's "-" for annotators who disagreed."""
    labels = [cell_text(row.get("gold_label")).lower() for row in read_table(path, ["sentence2", "gold_label"])]
    for number, label in enumerate(labels, 1):
        if label not in (*LABELS, "", "-"):
            raise ClipVQAError(f"Row {number} of {path} has the gold_label {label[:40]!r}. Use {', '.join(LABELS)}.")
    return [label if label in LABELS else None for label in labels]


def _number(row: Row) -> str:
    return cell_text(row.get("flickr30k_id")).removesuffix(".jpg")
