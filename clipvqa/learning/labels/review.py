"""A result under review: its rows, their labels, and their answers since the last Teach. The result never changes."""

import os
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from clipvqa.base.arrays import Array, Doubles
from clipvqa.base.text import PathLike, user_path
from clipvqa.errors import ClipVQAError, RowError
from clipvqa.evaluation.marks import as_meant
from clipvqa.learning.labels.examples import checked_label
from clipvqa.learning.labels.label_files import asked_row
from clipvqa.learning.labels.label_table import Entry, LabelTable, Place
from clipvqa.learning.labels.review_files import ReviewFiles
from clipvqa.learning.labels.sample import OF_THE_DRAW, Sample, label_cells
from clipvqa.prompting.query import Query, is_yes_no
from clipvqa.prompting.reading import default_query
from clipvqa.tables import box_labels
from clipvqa.tables.answers import NOT_THERE, answer_key
from clipvqa.tables.box_labels import BoxLabel
from clipvqa.tables.cells import cell_list, cell_text
from clipvqa.tables.items import Item, Label, real_path
from clipvqa.tables.result_files import CANNOT_TELL, Column, ResultFile
from clipvqa.tables.vocabulary import distinct


class Said(NamedTuple):
    """A column's answers."""

    names: dict[str | None, int]  # each answer's code
    codes: Array
    confidences: Doubles
    is_sound: Array

    @classmethod
    def of(cls, column: Column) -> "Said":
        kinds, like = np.unique(column.part.said.codes[column.rows], return_inverse=True)
        names: dict[str | None, int] = {None: 0}
        codes = np.array([names.setdefault(own, len(names)) for own in column.part.answers[kinds]], np.int32)[like]
        return cls(names, codes, confidences := column.confidences, (codes > 0) & ~np.isnan(confidences))

    def counts(self, rows: Array) -> Counter[str]:
        found = np.bincount(self.codes[rows], minlength=len(self.names)).tolist()
        return Counter({name: count for name, count in zip(self.names, found, strict=True) if name and count})


class Review:
    def __init__(self, results: PathLike, images: PathLike | None = None) -> None:
        self.files = ReviewFiles.of(user_path(results).absolute())
        self.results = ResultFile(self.files.results, images, with_details=True)
        if not any(column.is_sound.any() for column in self.results.columns):
            raise ClipVQAError(f"No row of {results} has an answer and a confidence. Give what a scan wrote.")
        self.results.require_photos()
        self.lock = threading.RLock()
        self.table = LabelTable(self.files.labels, self.results)  # which Teach learns from
        self.sample = Sample(self.files.audit, self.results, self.table)  # which judges the answers
        self._gather()
        self.read_taught()

    def read_taught(self) -> None:
        """`current` has each column as it is answered now. Taught answers count unless the results have changed."""
        files, columns, answered = self.files, self.results.columns, self.results
        if files.is_current:
            taught = ResultFile(files.taught, self.results.images, with_details=True)
            if list(map(_shape, taught.columns)) == list(map(_shape, columns)):
                answered = taught
        with self.lock:
            self.answered, self._said = answered, dict[Column, Said]()
            self.is_outdated = not self.is_taught and files.has_own_adapter and files.taught != files.results
            self.current = dict(zip(columns, answered.columns, strict=True))

    @property
    def is_taught(self) -> bool:
        return self.answered is not self.results

    @property
    def entries(self) -> list[Entry]:
        """The rows of both tables that are among the results."""
        return [own for own in (*self.sample.table.entries, *self.table.entries) if own.places]

    @property
    def labelled(self) -> list[tuple[Item, Label]]:
        return [(own.item, own.label) for own in self.entries]

    @property
    def strays(self) -> int:
        """Labels that are of no row of the results."""
        return sum(bool(own.answer and not own.places) for own in self.table.entries)

    def final(self, column: Column) -> Said:
        """The model's answers now, overridden by the labels. The confidences stay the model's."""
        if (now := self.current[column]) not in self._said:
            self._said[now] = Said.of(now)
        said, labels = self._said[now], self.labels[column]
        names, codes = dict(said.names), said.codes.copy()
        spelled = {answer_key(name): name for name in names if name} if labels else {}
        codes[list(labels)] = [
            names.setdefault(spelled.setdefault(answer_key(own), own), len(names)) for own in labels.values()
        ]
        return said._replace(names=names, codes=codes)

    def select(self, column: Column, shown: str, at_most: float = 1.0) -> Array:
        """The rows that are unlabelled, labelled, changed by Teach, or all; and no more confident than that."""
        said = self.final(column)
        passes = said.is_sound & (said.confidences <= at_most)
        if shown in ("labelled", "unlabelled"):
            is_labelled = np.zeros_like(passes)
            is_labelled[list(self.labels[column])] = True
            passes &= is_labelled == (shown == "labelled")
        if shown == "changed":
            now = self.current[column]
            passes &= now is not column and now.answer(slice(None)) != column.answer(slice(None))
        return np.flatnonzero(passes)

    def candidates(self, column: Column, n: int) -> list[str]:
        """A question's own answers keep their order, so that a key keeps its meaning."""
        if allowed := _allowed(column.item(n)):
            return list(allowed)
        now, final = self.current[column], self.final(column)
        given = [answer for answer, _ in Counter(self.labels[column].values()).most_common(4)]
        common = [answer for answer, _ in final.counts(final.is_sound).most_common(10)]
        offered = [now.guess(n) or "", *now.candidates(n)[:5], *given, *common]
        return list(distinct(answer for answer in offered if answer and answer != CANNOT_TELL))

    def label(
        self, column: Column, n: int, answer: str | None, boxes: Iterable[BoxLabel] = (), is_sampled: bool = False
    ) -> None:
        """It is on disk when this returns. None takes the label back. Edits made elsewhere stay.

        A row that `is_sampled` was shown in the order of its question's sample, and its label goes there.
        """
        place, checked = Place(column, n), None if answer is None else self._checked(column, n, answer)
        cells = {"answer": checked or "", box_labels.COLUMN: box_labels.box_labels_cell(boxes if checked else ())}
        with self.lock:
            self.refresh()
            earlier = [own for own in self.table.entries if place in own.places]
            if not cells[box_labels.COLUMN] and not any(own.label.boxes for own in earlier or self.sample.at(place)):
                del cells[box_labels.COLUMN]
            try:
                in_sample = self.sample.label(place, cells, is_sampled)
                if earlier or (checked and not in_sample):
                    kept = [own for own in self.table.entries if place not in own.places]
                    self.table.write([*kept, *(self._entry(place, cells, earlier) if checked else ())])
            finally:
                self._gather()

    def draw_sample(self, column: Column, count: int) -> None:
        with self.lock:
            self.refresh()
            self.sample.draw(column, self.current[column], count)
            self._gather()

    def refresh(self) -> None:
        """The labels may have been edited elsewhere."""
        with self.lock:
            before = self.table.stamp, self.sample.table.stamp
            self.table.refresh()
            self.sample.table.refresh()
            if before != (self.table.stamp, self.sample.table.stamp):
                self._gather()

    def adopt(self, other: "Review") -> int:
        """Take over the labels that these results' rows lack, and the samples that its questions lack. How many."""
        before = sum(map(len, self.labels.values()))
        unsampled = {column for column in self.results.columns if not self.sample.of(column)}
        for source, table in (
            (other.sample.table, self.sample.table),
            (other.table, self.table),
            (other.sample.table, self.table),
        ):
            entries, is_sample = [own for own in source.entries if own.places], table is self.sample.table
            rows = [
                {name: cell for name, cell in own.row.items() if name in OF_THE_DRAW and is_sample}
                | asked_row(self.results, column, n, table.path)
                | label_cells(own)
                for own, places in zip(entries, self.results.places(own.item for own in entries), strict=True)
                for column, n in places[:1]
                if (column in unsampled if is_sample else own.answer and n not in self.labels[column])
            ]
            if rows:
                table.write([*table.entries, *table.new_entries(rows)])
                self._gather()
        return sum(map(len, self.labels.values())) - before

    def follow_wordings(self) -> None:
        """The labels of a question that is gone pass to one that is read the same way."""
        readings = {query.question.text: c.asked for c in self.results.columns if (query := query_of(c.asked))}

        def followed(table: LabelTable, own: Entry) -> Entry:
            query = None if own.places else query_of(own.item)
            if not (asked := query and readings.get(query.question.text)) or asked.question == own.item.question:
                return own
            (new,) = table.new_entries([own.row | {"question": asked.question, "template": None, "negated": None}])
            return new if new.places else own

        for table in (self.table, self.sample.table):
            if (entries := [followed(table, own) for own in table.entries]) != table.entries:
                table.write(entries)
        self._gather()

    def _gather(self) -> None:
        labels, boxes = {column: dict[int, str]() for column in self.results.columns}, {}
        for own in (*self.sample.table.entries, *self.table.entries):
            for place in own.places if (answer := own.answer) else ():
                labels[place.column][place.row], boxes[place] = str(answer), own.label.boxes
        self.labels, self.box_labels = labels, boxes

    def _entry(self, place: Place, cells: dict[str, str | None], earlier: Sequence[Entry]) -> list[Entry]:
        others = {name: cell for own in earlier[-1:] for name, cell in own.row.items() if name != "answers"}
        return self.table.new_entries([others | asked_row(self.results, *place, self.files.labels) | cells])

    def _checked(self, column: Column, n: int, answer: str) -> str:
        item, answer = column.item(n), " ".join(answer.split())
        if not answer:
            raise ClipVQAError("The answer is empty. Type one, or pick a candidate.")
        if not os.path.isfile(str(item.source)):  # noqa: PTH113, since Path.is_file raises on a long name
            raise ClipVQAError(f"There is no image file {real_path(item)} to learn from. Go on to another row.")
        (label,) = as_meant([item], [Label((answer,))])
        allowed, meant = {answer_key(own): own for own in _allowed(item)}, next(iter(label.answers), None)
        if allowed and answer_key(meant or "") not in allowed and answer not in self.current[column].candidates(n):
            raise ClipVQAError(f"{answer[:40]!r} is none of {', '.join(allowed.values())[:200]}. Pick one of those.")
        if not meant:
            raise ClipVQAError(f"{answer[:40]!r} is no answer. Type one, or go on to another row.")
        if not allowed and (query := query_of(item)):
            checked_label(label, query)
        return allowed.get(answer_key(meant), meant)


def query_of(item: Item) -> Query | None:
    own = (item.template, item.negated) if item.negated else (None, None)
    return _query(item.question, tuple(map(cell_text, cell_list(item.choices))), *own)


@lru_cache(maxsize=4096)
def _query(question: str, choices: tuple[str, ...], template: str | None, negated: str | None) -> Query | None:
    try:
        return default_query(Item("", question, choices or None, template, negated))
    except RowError:
        return None


def _shape(column: Column) -> tuple[object, ...]:
    return column.asked.question, len(column), column.photo(0), column.photo(-1)


def _allowed(item: Item) -> tuple[str, ...]:
    if not (query := query_of(item)):
        return ()
    may_lack = query.meaning and query.meaning.subject and not is_yes_no(query.fixed_answers)
    return (*query.fixed_answers, NOT_THERE) if query.fixed_answers and may_lack else query.fixed_answers
