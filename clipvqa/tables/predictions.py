"""Answers given elsewhere, and the results file of the official VQA tools."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain, islice
from typing import NamedTuple

from clipvqa.base.columns import Coded, Coder, Lookup, Mapped, Numbers
from clipvqa.base.text import PathLike, user_path
from clipvqa.errors import ClipVQAError
from clipvqa.photos.fingerprints import marks_of
from clipvqa.tables.cells import Row, cell_list, cell_text, confidence_of
from clipvqa.tables.item_columns import asked_of, images_of
from clipvqa.tables.items import Item, asked_key, is_the_models, real_path
from clipvqa.tables.reading import rows_of
from clipvqa.tables.workbooks import MAX_COLUMNS

LABELLED, TUNED = "labelled", "tuned"  # what `learned` says: the photo gets its labels back; or weights learned from it
CERTAIN = 0.99999
_APART = "\0"  # between an image and its question

Guess = tuple[str, float]  # the best candidate and its confidence, even where the answer is "cannot tell"


class Prediction(NamedTuple):
    answer: str | None = None
    best: str | None = None  # the best candidate, where the row has a confidence
    is_empty: bool = False  # its row is there, with neither an answer nor an error
    is_given_back: bool = False
    confidence: float = 0.0

    @property
    def guess(self) -> Guess | None:
        return (self.best, self.confidence) if self.best else None


class _Given(NamedTuple):
    """A row of the file."""

    id: str
    image: str
    question: str | None
    fingerprint: str
    prediction: Prediction


def read_predictions(path: PathLike, items: Sequence[Item]) -> Sequence[Prediction]:
    """Each item's, found by id where that tells the items apart, else by image and question."""
    asked = asked_of(items)
    by_id, rows = _with_ids_checked(_given(path, asked), asked, path)
    if by_id:
        wanted, keyed = Mapped(lambda item: cell_text(item.id), asked), ((row.id, row) for row in rows)
    else:
        wanted = Mapped(lambda image, item: _key(image, item.question), images_of(items), asked)
        image_in_items = _image_finder(items, path)
        keyed = ((_key(image_in_items(row.image, row.fingerprint), row.question), row) for row in rows)
    said, confidences, found, expected = Coder(), Numbers("d"), Lookup(), iter(wanted)
    kinds, is_in_step, has_questions, twice = said.column.values, True, False, None
    for key, row in keyed:
        code, confidence = said.append(row.prediction[:-1]), row.prediction.confidence
        confidences.append(confidence)
        is_in_step, has_questions = is_in_step and key == next(expected, None), has_questions or bool(row.question)
        if kinds[found.setdefault(key, code, confidence)[0]][0] != row.prediction.answer:
            twice = twice or key
    if not any(answer for answer, *_ in kinds) and any(Prediction(*kind).is_empty for kind in kinds):
        raise ClipVQAError(f"{path} has no answers. Give them in a column named answer.")
    if not by_id and not has_questions:
        raise ClipVQAError(f"To match {path} by id, every row of both files needs its own. Fill in the ids.")
    codes = said.column.codes
    if not is_in_step or len(codes) != len(items):
        if twice:
            raise ClipVQAError(f"{path} has two different answers for {twice.replace(_APART, ', ')}. Keep one.")
        codes, confidences = Numbers("I"), Numbers("d")
        for key in wanted:
            code, confidence = found.get(key) or (len(kinds), 0.0)
            codes.append(code)
            confidences.append(confidence)
        if all(code == len(kinds) for code in codes):
            raise ClipVQAError(
                f"No row of {path} matches a question by id, or by image and question. Check both files."
            )
    column = Coded([*kinds, Prediction()[:-1]], codes)
    return Mapped(lambda kind, sure: Prediction(kind[0], kind[1], kind[2], kind[3], sure), column, confidences)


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
    return is_certain or learned == TUNED or source == "label" or (source == "model" and not is_the_models(row))


def official_ids(items: Sequence[Item]) -> list[int]:
    ids = [cell_text(item.id) for item in items]
    for number, text in enumerate(ids, 1):
        if not text.isdecimal():
            raise ClipVQAError(f"The official results file needs a whole number as id, and row {number} has {text!r}.")
    return [int(text) for text in ids]


def _given(path: PathLike, asked: Coded[Item]) -> Iterator[_Given]:
    """A wide table may name a question by its id."""
    named = (item for item, _ in asked.counted() if isinstance(item.id, str))
    by_id = {re.sub(r"[\s-]+", "_", cell_text(item.id).lower()): item.question for item in named}
    by_id |= {str(item.id): item.question for item in islice(asked, MAX_COLUMNS) if isinstance(item.id, int)}
    for row in rows_of(path, ["answer|error", "id|question"], or_wide=True):
        answer, (best, confidence) = answer_of(row), guess_of(row) or (None, 0.0)
        image, question = str(row.get("image") or cell_text(row.get("image_id"))), cell_text(row.get("question"))
        prediction = Prediction(answer, best, not answer and "error" not in row, is_given_back(row), confidence)
        mark = cell_text(row.get("fingerprint")).lower()
        yield _Given(cell_text(row.get("id")), image, by_id.get(question, question or None), mark, prediction)


def _with_ids_checked(rows: Iterator[_Given], asked: Coded[Item], path: PathLike) -> tuple[bool, Iterable[_Given]]:
    """Whether ids name the rows of both. A scan's id names a question, and so comes back with every photo."""
    questions = {cell_text(item.id): item.question for item, _ in asked.counted()}
    if "" in questions or len(questions) < len(asked):
        return False, rows
    seen, images = [], dict[str, str]()
    for row in rows:
        seen.append(row)
        if not row.id or images.setdefault(row.id, row.image) != row.image:
            return False, chain(seen, rows)
    for row in seen:
        if row.question and row.id in questions and _plain(questions[row.id]) != _plain(row.question):
            raise ClipVQAError(f"The id {row.id} has another question in {path}. Give this table's predictions.")
    return True, seen


def _image_finder(items: Sequence[Item], path: PathLike) -> Callable[[str, str], str]:
    """`batch` repeats the items' paths, but `scan` starts them from its output's folder."""
    named, folder = Lookup((image, n) for n, image in enumerate(images_of(items))), user_path(path).parent
    moved_from = {str(items[n].written): n for n in named.numbers() if items[n].written}
    by_file = cache(
        lambda: Lookup((real_path(own), n) for n in named.numbers() for own in (items[n].as_written, items[n]))
    )
    by_mark = Lookup((mark, n) for n in named.numbers() for mark in marks_of(items[n].fingerprint))

    @lru_cache(maxsize=16)
    def in_items(image: str, fingerprint: str) -> str:
        there = (
            named.get(image)
            or (image in moved_from and (moved_from[image],))
            or by_file().get(real_path(Item(image, "", folder=folder)))
        )
        item = items[there[0]] if there else Item(image, "")
        marks = marks_of(item.fingerprint)
        if not marks_of(fingerprint) or fingerprint in marks:
            return str(item.image)
        if moved := by_mark.get(fingerprint):
            return str(items[moved[0]].image)
        return f"another photo at {item.image!s}" if marks else str(item.image)

    return in_items


def _key(image: str, question: str | None) -> str:
    return image.replace("\\", "/") + _APART + _plain(question or "")


@lru_cache(maxsize=4096)
def _plain(question: str) -> str:
    return asked_key(Item("", question))[0]
