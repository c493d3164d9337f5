"""Answers given elsewhere, and the results file of the official VQA tools."""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache

from clipvqa.base.text import PathLike, user_path
from clipvqa.errors import ClipVQAError
from clipvqa.photos.fingerprints import marks_of
from clipvqa.tables.cells import Row, cell_list, cell_text, confidence_of
from clipvqa.tables.items import Item, asked_key, real_path
from clipvqa.tables.reading import rows_of
from clipvqa.tables.workbooks import MAX_COLUMNS

LABELLED, TUNED = "labelled", "tuned"  # what `learned` says: the photo gets its labels back; or weights learned from it
CERTAIN = 0.99999

Guess = tuple[str, float]  # the best candidate and its confidence, even where the answer is "cannot tell"


@dataclass(slots=True)
class Prediction:
    """All that is kept of a row."""

    answer: str | None = None
    guess: Guess | None = None
    is_empty: bool = False  # its row is there, with neither an answer nor an error
    id: str = ""
    image: str = ""
    question: str | None = None
    fingerprint: str = ""
    is_given_back: bool = False


_MISSING = Prediction()


def read_predictions(path: PathLike, items: Sequence[Item]) -> list[Prediction]:
    """Each item's, found by id where that tells the items apart, else by image and question."""
    rows = list(_predictions(path, items))
    if not any(row.answer for row in rows) and any(row.is_empty for row in rows):
        raise ClipVQAError(f"{path} has no answers. Give them in a column named answer.")
    by_id = all(cell_text(item.id) for item in items) and len({cell_text(item.id) for item in items}) == len(items)
    if by_id := by_id and _ids_name_rows(rows):
        asked = {cell_text(item.id): item.question for item in items}
        for row in rows:
            if row.question and row.id in asked and _plain(asked[row.id]) != _plain(row.question):
                raise ClipVQAError(f"The id {row.id} has another question in {path}. Give this table's predictions.")
    elif not any(row.question for row in rows):
        raise ClipVQAError(f"To match {path} by id, every row of both files needs its own. Fill in the ids.")

    def key(row: Item | Prediction) -> tuple[str, ...]:
        return (cell_text(row.id),) if by_id else (str(row.image).replace("\\", "/"), _plain(row.question or ""))

    rows = rows if by_id else list(_with_images_as_in(items, rows, path))
    if len(rows) == len(items) and all(key(row) == key(item) for row, item in zip(rows, items, strict=True)):
        return rows
    found: dict[tuple[str, ...], Prediction] = {}
    for row in rows:
        if found.setdefault(key(row), row).answer != row.answer:
            raise ClipVQAError(f"{path} has two different answers for {', '.join(key(row))}. Keep one.")
    if not any(key(item) in found for item in items):
        raise ClipVQAError(f"No row of {path} matches a question by id, or by image and question. Check both files.")
    return [found.get(key(item), _MISSING) for item in items]


def answer_of(row: Row) -> str | None:
    return sys.intern(cell_text(row.get("answer"))) or None


def guess_of(row: Row) -> Guess | None:
    """None unless the row has an answer and a confidence."""
    if (confidence := confidence_of(row.get("confidence"))) is None:
        return None
    best = next(iter(cell_list(row.get("candidates"))), None)
    answer = answer_of(best if isinstance(best, dict) else row)
    return (answer, confidence) if answer else None


def is_given_back(row: Row) -> bool:
    """Whether its answer owes something to a label of this very photo, and so says nothing of the model."""
    learned, source = cell_text(row.get("learned")).lower(), cell_text(row.get("source")).lower()
    is_certain = learned == LABELLED and (confidence_of(row.get("confidence")) or 0) >= CERTAIN
    return is_certain or learned == TUNED or source == "label"


def official_ids(items: Sequence[Item]) -> list[int]:
    ids = [cell_text(item.id) for item in items]
    for number, text in enumerate(ids, 1):
        if not text.isdecimal():
            raise ClipVQAError(f"The official results file needs a whole number as id, and row {number} has {text!r}.")
    return [int(text) for text in ids]


def _predictions(path: PathLike, items: Sequence[Item]) -> Iterator[Prediction]:
    """A wide table may name a question by its id."""
    by_id = {re.sub(r"[\s-]+", "_", cell_text(i.id).lower()): i.question for i in items if isinstance(i.id, str)}
    by_id |= {str(i.id): i.question for i in items[:MAX_COLUMNS] if isinstance(i.id, int)}
    for row in rows_of(path, ["answer|error", "id|question"], or_wide=True):
        answer, question = answer_of(row), sys.intern(cell_text(row.get("question")))
        image = str(row.get("image") or cell_text(row.get("image_id")))
        is_empty, asked = not answer and "error" not in row, by_id.get(question, question or None)
        mark, given_back = sys.intern(cell_text(row.get("fingerprint")).lower()), is_given_back(row)
        yield Prediction(answer, guess_of(row), is_empty, cell_text(row.get("id")), image, asked, mark, given_back)


def _ids_name_rows(rows: Sequence[Prediction]) -> bool:
    """A scan's id names a question, and so comes back with every photo."""
    images: dict[str, str] = {}
    return all(row.id and images.setdefault(row.id, row.image) == row.image for row in rows)


def _with_images_as_in(items: Sequence[Item], rows: Sequence[Prediction], path: PathLike) -> Iterator[Prediction]:
    """`batch` repeats the items' paths, but `scan` starts them from its output's folder."""
    named, folder = {str(item.image): item for item in items}, user_path(path).parent
    by_file = cache(lambda: {real_path(item): image for image, item in named.items()})

    @lru_cache(maxsize=16)
    def in_items(image: str) -> str:
        return by_file().get(real_path(Item(image, "", folder=folder)), image)

    by_mark = {mark: image for image, item in named.items() for mark in marks_of(item.fingerprint)}
    for row in rows:
        image = row.image if row.image in named else in_items(row.image)
        marks = marks_of(named[image].fingerprint) if image in named else set()
        if row.fingerprint and row.fingerprint not in marks:  # the photo has moved, or another has taken its path
            image = by_mark.get(row.fingerprint, f"another photo at {image}" if marks else image)
        yield row if image == row.image else replace(row, image=image)


@lru_cache(maxsize=4096)
def _plain(question: str) -> str:
    return asked_key(Item("", question))[0]
