"""A result under review: its rows, their labels, and their answers since the last Teach. The result never changes."""

import os
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import starmap
from typing import NamedTuple

import numpy as np

from clipvqa.base.arrays import Array
from clipvqa.base.text import PathLike, user_path
from clipvqa.errors import ClipVQAError, RowError
from clipvqa.evaluation.marks import as_meant
from clipvqa.learning.labels.examples import checked_label
from clipvqa.learning.labels.label_files import asked_row
from clipvqa.learning.labels.review_files import ReviewFiles
from clipvqa.prompting.query import Query, is_yes_no
from clipvqa.prompting.reading import default_query
from clipvqa.tables.answers import NOT_THERE, answer_key
from clipvqa.tables.cells import Row
from clipvqa.tables.items import Item, Label, items_of, label_of, real_path
from clipvqa.tables.locating import located
from clipvqa.tables.output import writing_rows
from clipvqa.tables.result_files import CANNOT_TELL, Column, ResultFile
from clipvqa.tables.vocabulary import distinct

SHOWN = ("unlabelled", "labelled", "changed", "all")


class Place(NamedTuple):
    column: Column
    row: int


class Review:
    def __init__(self, results: PathLike, images: PathLike | None = None) -> None:
        self.files = ReviewFiles.of(user_path(results).absolute())
        self.results = ResultFile(self.files.results, images, with_candidates=True)
        if not any(column.sound for column in self.results.columns):
            raise ClipVQAError(f"No row of {results} has an answer and a confidence. Give what a scan wrote.")
        self.results.require_photos()
        self._lock = threading.RLock()
        self.read_labels()
        self.read_taught()

    def read_labels(self) -> None:
        with self._lock:
            stamp, rows = self._labels_stamp(), self.files.read_labels()
            items = located(items_of(rows, self.files.labels, None), lambda: self.results.top)
            self.labelled = list(zip(items, as_meant(items, list(map(label_of, rows))), strict=True))
            self.labels, self._rows, self._stamp = self.results.labelled(self.labelled), rows, stamp

    def read_taught(self) -> None:
        """`current` has each column as it is answered now. Taught answers count unless the results have changed."""
        files, columns = self.files, self.results.columns
        self.answered = self.results
        self.is_outdated = files.has_own_adapter and files.taught != files.results
        if files.is_current:
            taught = ResultFile(files.taught, self.results.images, with_candidates=True)
            if list(map(_shape, taught.columns)) == list(map(_shape, columns)):
                self.answered, self.is_outdated = taught, False
        self.current = dict(zip(columns, self.answered.columns, strict=True))

    @property
    def is_taught(self) -> bool:
        return self.answered is not self.results

    def select(self, columns: Sequence[Column], shown: str, at_most: float = 1.0) -> dict[Column, Array]:
        """The rows that are in one of the states of SHOWN, and no more confident than that."""
        found = {}
        for column in columns:
            now, labels = self.current[column], self.labels[column]
            rows = np.array(now.sound, int)
            rows = rows[now.confidences[rows] <= at_most]
            if shown in ("labelled", "unlabelled"):
                rows = rows[np.isin(rows, list(labels), invert=shown == "unlabelled")]
            if shown == "changed":
                rows = rows[now.answer(rows) != column.answer(rows)]
            found[column] = rows
        return found

    def candidates(self, column: Column, n: int) -> list[str]:
        """A question's own answers keep their order, so that a key keeps its meaning."""
        if allowed := _allowed(column.item(n)):
            return list(allowed)
        now = self.current[column]
        given = [answer for answer, _ in Counter(self.labels[column].values()).most_common(4)]
        offered = [now.guess(n) or "", *now.candidates(n)[:5], *given, *now.commonest]
        return list(distinct(answer for answer in offered if answer and answer != CANNOT_TELL))

    def label(self, column: Column, n: int, answer: str | None) -> None:
        """It is on disk when this returns. None takes the label back. Edits made elsewhere stay."""
        checked = None if answer is None else self._checked(column, n, answer)
        with self._lock:
            self.refresh()
            self._write({Place(column, n): checked})
            self.read_labels()

    def refresh(self) -> None:
        """The labels may have been edited elsewhere."""
        if self._stamp != self._labels_stamp():
            self.read_labels()

    def adopt(self, other: "Review") -> int:
        """Take over those of its labels that these results' rows lack. How many that is."""
        found = self.results.labelled(other.labelled)
        new = {Place(c, n): label for c, own in found.items() for n, label in own.items() if n not in self.labels[c]}
        if new:
            self._write(new)
            self.read_labels()
        return len(new)

    @property
    def strays(self) -> int:
        """Labels that are of no row of the results."""
        return self.results.places(item for item, label in self.labelled if label.answers).count([])

    def _write(self, changes: Mapping[Place, str | None]) -> None:
        """Marks are written out as yes and no, since a later yes would change what an x means."""
        rows, earlier = [], dict[Place, Row]()
        for row, (_, label), found in zip(
            self._rows, self.labelled, self.results.places(i for i, _ in self.labelled), strict=True
        ):
            if own := [place for place in starmap(Place, found) if place in changes]:
                earlier[own[0]] = {name: value for name, value in row.items() if name != "answers"}
            else:
                if found and not row.get("fingerprint") and (mark := found[0][0].item(found[0][1]).fingerprint):
                    row = row | {"fingerprint": mark}  # a label of 0.1.0, or a typed one
                rows.append(row | {"answer": label.answers[0]} if len(label.answers) == 1 and "answer" in row else row)
        for place, answer in changes.items():
            if answer:
                asked = asked_row(self.results, *place, self.files.labels)
                rows.append(earlier.get(place, {}) | asked | {"answer": answer})
        columns = dict.fromkeys(["image", "question", "answer", *(name for row in rows for name in row)])
        with writing_rows(self.files.labels, list(columns), for_spreadsheet=True) as write:
            for row in rows:
                write(row)

    def _checked(self, column: Column, n: int, answer: str) -> str:
        item, answer = column.item(n), " ".join(answer.split())
        if not answer:
            raise ClipVQAError("The answer is empty. Type one, or pick a candidate.")
        if not os.path.isfile(str(item.source)):  # noqa: PTH113, since Path.is_file raises on a long name
            raise ClipVQAError(f"There is no image file {real_path(item)} to learn from. Go on to another row.")
        (label,) = as_meant([item], [Label((answer,))])
        allowed = {answer_key(own): own for own in _allowed(item)}
        if allowed and answer_key(label.answers[0]) not in allowed and answer not in self.current[column].candidates(n):
            raise ClipVQAError(f"{answer[:40]!r} is none of {', '.join(allowed.values())[:200]}. Pick one of those.")
        if not allowed and (query := _query(item)):
            checked_label(label, query)
        return allowed.get(answer_key(label.answers[0]), label.answers[0])

    def _labels_stamp(self) -> object:
        return self.files.labels.exists() and self.files.labels.read_bytes()


def _shape(column: Column) -> tuple[object, ...]:
    return column.asked.question, len(column), column.photo(0), column.photo(-1)


def _query(item: Item) -> Query | None:
    try:
        return default_query(item if item.negated else replace(item, template=None))
    except RowError:
        return None


def _allowed(item: Item) -> tuple[str, ...]:
    if not (query := _query(item)):
        return ()
    may_lack = query.meaning and query.meaning.subject and not is_yes_no(query.fixed_answers)
    return (*query.fixed_answers, NOT_THERE) if query.fixed_answers and may_lack else query.fixed_answers
