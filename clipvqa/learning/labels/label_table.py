"""A table of labels that is kept in step with its file, which another program may edit too."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from clipvqa.base.writing import explaining
from clipvqa.evaluation.marks import as_meant
from clipvqa.learning.labels.review_files import label_rows
from clipvqa.tables.cells import Row
from clipvqa.tables.items import Item, Label, items_of, label_of
from clipvqa.tables.locating import located
from clipvqa.tables.output import writing_rows
from clipvqa.tables.result_files import Column, ResultFile


class Place(NamedTuple):
    column: Column
    row: int


class Entry(NamedTuple):
    row: Row
    item: Item
    label: Label
    places: list[Place]  # in the results

    @property
    def answer(self) -> str | None:
        return max(self.label.answers, key=self.label.answers.count, default=None)

    def with_cells(self, cells: Row) -> "Entry":
        row = {name: cell for name, cell in self.row.items() if name != "answers"} | cells
        return self._replace(row=row, label=label_of(row))


class LabelTable:
    def __init__(self, path: Path, results: ResultFile) -> None:
        self.path, self._results, self.entries = path, results, list[Entry]()
        self.stamp: object = None
        self.refresh()

    def refresh(self) -> None:
        if self.stamp != (stamp := self._content()):
            rows = label_rows(self.path)
            self.entries = self._entries(rows, located(items_of(rows, self.path, None), lambda: self._results.top))
            self.stamp = stamp

    def new_entries(self, rows: Sequence[Row]) -> list[Entry]:
        return self._entries(rows, items_of(rows, self.path, None))

    def write(self, entries: Iterable[Entry]) -> None:
        """The table is on disk when this returns, or else as it was."""
        written = list(map(_spelled_out, entries))
        columns = dict.fromkeys(["image", "question", "answer", *(name for own in written for name in own.row)])
        with writing_rows(self.path, list(columns), for_spreadsheet=True) as write:
            for own in written:
                write(own.row)
        self.entries, self.stamp = written, self._content()

    def _entries(self, rows: Sequence[Row], items: Sequence[Item]) -> list[Entry]:
        places = ([Place(*place) for place in own] for own in self._results.places(items))
        return list(map(Entry, rows, items, as_meant(items, list(map(label_of, rows))), places))

    def _content(self) -> object:
        with explaining(self.path):
            return self.path.exists() and self.path.read_bytes()


def _spelled_out(entry: Entry) -> Entry:
    """Marks are written as yes and no, since a later yes would change what an x means. A typed row gains its photo."""
    row, item, label, places = entry
    if places and not row.get("fingerprint") and (mark := places[0].column.item(places[0].row).fingerprint):
        row, item = row | {"fingerprint": mark}, replace(item, fingerprint=mark)
    row = row | {"answer": label.answers[0]} if len(label.answers) == 1 and "answer" in row else row
    return Entry(row, item, label, places)
