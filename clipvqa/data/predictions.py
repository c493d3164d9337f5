"""Answers given elsewhere, and the results file of the official VQA tools."""

import re
from collections.abc import Sequence

from clipvqa.data.answers import folded
from clipvqa.data.items import Item, item_of, real_path
from clipvqa.data.tables import Row, cell_list, cell_text, confidence_of, read_table
from clipvqa.data.text import PathLike, user_path
from clipvqa.errors import ClipVQAError

Guess = tuple[str, float]  # the best candidate and its confidence, even where the answer is "cannot tell"


def read_predictions(path: PathLike, items: Sequence[Item]) -> list[Row]:
    """Each item's row, or an empty one, found by id where that tells the items apart, else by image and question."""
    rows = read_table(path, ["answer|error", "id|question"], or_wide=True)
    by_id = {re.sub(r"[\s-]+", "_", cell_text(item.id).lower()): item.question for item in items if item.id is not None}
    rows = [row | {"question": by_id[name]} if (name := str(row.get("question"))) in by_id else row for row in rows]
    if not any("answer" in row for row in rows) and not all("error" in row for row in rows):
        raise ClipVQAError(f"{path} has no answers. Give them in a column named answer.")
    ids = [cell_text(item.id) for item in items]
    if all(ids) and len(set(ids)) == len(ids) and _ids_name_rows(rows):
        wanted, keys = ids, [cell_text(row["id"]) for row in rows]
        asked = {key: _pair("", item.question) for key, item in zip(ids, items, strict=True)}
        for key, row in zip(keys, rows, strict=True):
            if "question" in row and key in asked and asked[key] != _pair("", row["question"]):
                raise ClipVQAError(f"The id {key} has another question in {path}. Give the predictions for this table.")
    elif not any("question" in row for row in rows):
        raise ClipVQAError(f"To match {path} by id, every row of both files needs its own. Fill in the ids.")
    else:
        wanted = [_pair(item.image, item.question) for item in items]
        keys = list(map(_pair, _images_as_in(items, rows, path), (row.get("question", "") for row in rows)))
    if keys == wanted:
        return rows
    found: dict[str, Row] = {}
    for key, row in zip(keys, rows, strict=True):
        if answer_of(found.setdefault(key, row)) != answer_of(row):
            raise ClipVQAError(f"{path} has two different answers for {key}. Keep one.")
    if not found.keys() & set(wanted):
        raise ClipVQAError(f"No row of {path} matches a question by id, or by image and question. Check both files.")
    return [found.get(key, {}) for key in wanted]


def answer_of(row: Row) -> str | None:
    return cell_text(row.get("answer")) or None


def guess_of(row: Row) -> Guess | None:
    """None unless the row has an answer and a confidence."""
    if (confidence := confidence_of(row.get("confidence"))) is None:
        return None
    best = next(iter(cell_list(row.get("candidates"))), None)
    answer = answer_of(best if isinstance(best, dict) else row)
    return (answer, confidence) if answer else None


def official_ids(items: Sequence[Item]) -> list[int]:
    ids = [cell_text(item.id) for item in items]
    for number, text in enumerate(ids, 1):
        if not text.isdecimal():
            raise ClipVQAError(f"The official results file needs a whole number as id, and row {number} has {text!r}.")
    return [int(text) for text in ids]


def _ids_name_rows(rows: Sequence[Row]) -> bool:
    """A scan's id names a question, and so comes back with every photo."""
    pairs = {(cell_text(row.get("id")), str(row.get("image"))) for row in rows}
    return all("id" in row for row in rows) and len(pairs) == len(dict(pairs))


def _images_as_in(items: Sequence[Item], rows: Sequence[Row], path: PathLike) -> list[object]:
    """`batch` repeats the items' paths, but `scan` starts them from its output's folder."""
    images = [item_of(row, user_path(path).parent, {}) for row in rows]
    named = {str(item.image): item for item in items}
    by_file = {real_path(item): image for image, item in named.items()}
    return [item.image if item.image in named else by_file.get(real_path(item), item.image) for item in images]


def _pair(image: object, question: object) -> str:
    return str(image).replace("\\", "/") + " " + repr(folded(Item("", cell_text(question)).question).rstrip(" ?"))
