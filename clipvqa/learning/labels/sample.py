"""An audit that is labelled row by row, in the table that `pick --audit` would write."""

from pathlib import Path

import numpy as np

from clipvqa.learning.labels.audit import audit_cells, draw_audit
from clipvqa.learning.labels.label_files import asked_row
from clipvqa.learning.labels.label_table import Entry, LabelTable, Place
from clipvqa.tables.cells import Row
from clipvqa.tables.items import asked_key
from clipvqa.tables.result_files import Column, ResultFile

OF_THE_DRAW = ("stratum", "stratum_size", "chance", "suggestion", "confidence")


class Sample:
    """Its labels are kept apart from the `others`, since answers can't be judged by what they were taught."""

    def __init__(self, path: Path, results: ResultFile, others: LabelTable) -> None:
        self.table, self._results, self._others = LabelTable(path, results), results, others

    def of(self, column: Column) -> list[Entry]:
        """In the order of the draw."""
        return [own for own in self.table.entries if any(place.column is column for place in own.places)]

    def at(self, place: Place) -> list[Entry]:
        return [own for own in self.table.entries if place in own.places]

    def draw(self, column: Column, answered: Column, count: int) -> None:
        """In place of that question's earlier sample. Labels that are not drawn again join the others."""
        question = asked_key(column.asked)[0]
        is_own = [asked_key(own.item)[0] == question and column in _columns(own, column) for own in self.table.entries]
        earlier = [own for own, mine in zip(self.table.entries, is_own, strict=True) if mine and own.answer]
        answers = {place: label_cells(own) for own in earlier for place in own.places}
        draws = {Place(column, own.place): own for own in draw_audit(answered, count, np.random.default_rng(0))}
        rows = [
            asked_row(self._results, *place, self.table.path) | audit_cells(answered, own) | answers.get(place, {})
            for place, own in draws.items()
        ]
        known = {*draws, *(place for own in self._others.entries if own.answer for place in own.places)}
        if left := [own for own in earlier if known.isdisjoint(own.places)]:
            plain = [{name: cell for name, cell in own.row.items() if name not in OF_THE_DRAW} for own in left]
            self._others.write([*self._others.entries, *self._others.new_entries(plain)])
        kept = [own for own, mine in zip(self.table.entries, is_own, strict=True) if not mine]
        drawn = sorted(self.table.new_entries(rows), key=lambda own: not own.answer)
        self.table.write(self._filled([*kept, *drawn], column))

    def label(self, place: Place, cells: Row, is_in_turn: bool) -> bool:
        """Whether it took the label. Out of turn it takes only a correction, as the order keeps a part of it fair."""
        if not any(is_in_turn or own.answer for own in self.at(place)):
            return False
        entries = [own.with_cells(cells) if place in own.places else own for own in self.table.entries]
        self.table.write(self._filled(entries, place.column) if cells["answer"] else entries)
        return True

    def _filled(self, entries: list[Entry], column: Column) -> list[Entry]:
        """A row that has a label among the others takes it when its turn has come."""
        known = {place: own for own in self._others.entries if own.answer for place in own.places}
        turns = [n for n, own in enumerate(entries) if any(place.column is column for place in own.places)]
        last = max((n for n in turns if entries[n].answer), default=-1)
        for n in (n for n in turns if not entries[n].answer):
            if other := known.get(entries[n].places[0]):
                entries[n] = entries[n].with_cells(label_cells(other))
            elif n > last:
                break
        return entries


def _columns(entry: Entry, otherwise: Column) -> list[Column]:
    return [place.column for place in entry.places] or [otherwise]


def label_cells(entry: Entry) -> Row:
    return {"answer": entry.answer} | ({"box_labels": entry.row["box_labels"]} if entry.label.boxes else {})
