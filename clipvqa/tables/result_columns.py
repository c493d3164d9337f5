"""A result's rows in memory, as codes and numbers: about 15 bytes an answer, and each photo once."""

import os
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from clipvqa.base.arrays import Array, Doubles
from clipvqa.base.text import as_stored
from clipvqa.tables.cells import Row, cell_list, cell_text, is_blank
from clipvqa.tables.items import Item, is_the_models, item_of
from clipvqa.tables.predictions import answer_of
from clipvqa.tables.result_blocks import Block, Irregular
from clipvqa.tables.wide import ASKED, WideColumn

CANNOT_TELL = "cannot tell"
DIGITS = 6  # of the confidences that clipvqa writes

Rows = Array | list[int] | int | slice
Objects = list[dict[str, Any]]


def objects_in(cell: object) -> Objects:
    """Without any that an edit has damaged."""

    def is_sound(one: Any) -> bool:
        box: Any = one.get("box") if isinstance(one, dict) else None
        is_box = isinstance(box, list) and len(box) == 4 and all(isinstance(edge, int | float) for edge in box)
        return is_box and box[0] <= box[2] and box[1] <= box[3] and isinstance(one.get("name"), str)

    return [one | {"meets": bool(one.get("meets"))} for one in cell_list(cell) if is_sound(one)]


class Distinct:
    """Some columns of a table: each combination of their cells once, and for each row the code of its own."""

    def __init__(self, *names: str) -> None:
        self.names, self.values = names, list[tuple[Any, ...]]()
        self._known, self._codes = dict[tuple[Any, ...], int](), array("B")

    def read(self, block: Block) -> None:
        at, like = block.distinct(self.names)
        self.add(zip(*(map(_hashable, block.cells(name, at)) for name in self.names), strict=True), like)

    def add(self, values: Iterable[tuple[Any, ...]], like: Array) -> None:
        codes = np.array([self._known.setdefault(value, len(self._known)) for value in values])
        if len(self._known) > 256**self._codes.itemsize:
            self._codes = array("H" if len(self._known) <= 256**2 else "I", self._codes)
        self._codes.frombytes(codes[like].astype(self._codes.typecode).tobytes())

    def close(self) -> None:
        self.values, self._known, self.codes = list(self._known), {}, np.asarray(self._codes)

    def at(self, row: int) -> tuple[Any, ...]:
        return self.values[int(self.codes[row])]


def _hashable(cell: object) -> object:
    """True would pass for 1."""
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, list | dict):
        return tuple(map(_hashable, cell.values() if isinstance(cell, dict) else cell))
    return cell_text(cell) if isinstance(cell, bool) else None if is_blank(cell) else cell


class Photos(Distinct):
    """Each row's image and fingerprint."""

    def __init__(self, folder: Path) -> None:
        super().__init__("image", "fingerprint")
        self.folder = folder  # what the images' paths start from

    def path(self, code: int) -> str:
        image = str(self.values[code][0] or "")
        if image and image.isascii() and "\\" not in image:  # quicker than a Path
            return as_stored(os.path.join(self.folder, image))  # noqa: PTH118
        return str(Item(image, "", folder=self.folder).source)

    def paths(self) -> Iterator[str]:
        return map(self.path, range(len(self.values)))

    def folders(self) -> set[str]:
        by_folder = {str(image).replace("\\", "/").rpartition("/")[:2]: n for n, (image, _) in enumerate(self.values)}
        return {os.path.dirname(self.path(code)) for code in by_folder.values()}  # noqa: PTH120


class Answers:
    """All the answers of a long table, or those to one question of a wide one. Rows are numbered as in the file."""

    def __init__(self, wide: WideColumn | None, with_details: bool) -> None:
        own = (wide.name, wide.source, wide.model_answer) if wide else ("answer", "source", "model_answer", *ASKED)
        self.wide, self._with_details = wide, with_details
        self.said, self.ids, self.candidates = Distinct(*own, "error", "learned"), Distinct("id"), Distinct()
        self._confidences, self._starts, self._objects = array("f"), list[int](), list[Block]()
        self._objects_column = f"{wide.name} objects" if wide else "objects"

    def read(self, block: Block) -> None:
        self.said.read(block)
        if self._with_details:
            self._starts.append(len(self._confidences))
            self._objects.append(block.only(self._objects_column))
        values = block.confidences(self.wide.confidence if self.wide else "confidence")
        if self._confidences.typecode == "f" and not np.array_equal(_restored(values), values, equal_nan=True):
            self._confidences = array("d", self.confidences(slice(None)).tobytes())
        self._confidences.frombytes(values.astype(self._confidences.typecode).tobytes())
        if not self.wide:
            self.ids.read(block)
            self._read_candidates(block)

    def close(self) -> None:
        for part in (self.said, self.ids, self.candidates):
            part.close()

    def cells(self, code: int) -> Row:
        """Those that are filled, under the names of a long table."""
        row = dict(zip(self.said.names, self.said.values[code], strict=True))
        cells = (self.wide.cell(row) if self.wide else row).items()
        return {name: list(cell) if isinstance(cell, tuple) else cell for name, cell in cells if not is_blank(cell)}

    def objects(self, row: int) -> Objects:
        """Of a file that was read with its details."""
        at = bisect_right(self._starts, row) - 1
        with suppress(Irregular):
            return objects_in(*self._objects[at].cells(self._objects_column, np.array([row - self._starts[at]])))
        return []

    def by_code(self, read: Callable[[Row], object], kind: type = object) -> Array:
        return np.fromiter((read(self.cells(code)) for code in range(len(self.said.values))), kind)

    def confidences(self, rows: Rows) -> Doubles:
        """NaN where there is none from 0 to 1."""
        values = np.asarray(self._confidences)[rows]
        return _restored(values) if self._confidences.typecode == "f" else values

    @cached_property
    def answers(self) -> Array:
        """By code. None where the row failed."""
        return self.by_code(answer_of)

    @cached_property
    def is_answer(self) -> Array:
        return self.answers.astype(bool)

    @cached_property
    def is_label(self) -> Array:
        """By code. In an export that comes back: a label then, or corrected since."""

        def read(row: Row) -> bool:
            source = cell_text(row.get("source")).lower()
            return source == "label" or (source == "model" and "answer" in row and not is_the_models(row))

        return self.by_code(read, bool)

    def _read_candidates(self, block: Block) -> None:
        """Unless all are wanted, only the best one behind each "cannot tell"."""
        at, like = block.distinct(["answer"])
        wanted = np.array([self._with_details or cell_text(a) == CANNOT_TELL for a in block.cells("answer", at)])[like]
        listed = map(cell_list, block.cells("candidates", np.flatnonzero(wanted)))
        most = None if self._with_details else 1
        found = (tuple(filter(None, (answer_of(c) for c in own[:most] if isinstance(c, dict)))) for own in listed)
        self.candidates.add([(), *found], wanted.cumsum() * wanted)


def _restored(values: Array) -> Doubles:
    """What float32 gives back: a number of six digits exactly."""
    return values.astype(np.float32).astype(float).round(DIGITS)


@dataclass(frozen=True, eq=False)
class Column:
    """One question's rows. `answers`, `confidences` and `sound` are made anew each time, so a loop takes them once."""

    photos: Photos
    part: Answers
    rows: Array  # their numbers in the file

    def __len__(self) -> int:
        return len(self.rows)

    def row(self, n: int) -> Row:
        """As a row of a long table, without its candidates."""
        at = self.rows[n]
        image, fingerprint = self.photos.at(at)
        own = {"image": image, "fingerprint": fingerprint, "confidence": self.confidence(n)}
        own["id"] = None if self.part.wide else self.part.ids.at(at)[0]
        return self.part.cells(self.part.said.codes[at]) | {k: cell for k, cell in own.items() if not is_blank(cell)}

    def item(self, n: int) -> Item:
        return item_of(self.row(n), self.photos.folder, {})

    def photo(self, n: int) -> str:
        return self.photos.path(self.photos.codes[self.rows[n]])

    def answer(self, n: Rows) -> Any:
        """Of one row, or an array for several. None where the row failed."""
        return self.part.answers[self.part.said.codes[self.rows[n]]]

    def confidence(self, n: int) -> float:
        return float(self.part.confidences(self.rows[n]))

    def candidates(self, n: int) -> Sequence[str]:
        """Of a file that was read with its details."""
        return () if self.part.wide else self.part.candidates.at(self.rows[n])

    def objects(self, n: int) -> Objects:
        return self.part.objects(int(self.rows[n]))

    def guess(self, n: int) -> str | None:
        """The best candidate, where the answer is "cannot tell" and the file has it."""
        answer: str | None = self.answer(n)
        return next(iter(self.candidates(n)), answer) if answer == CANNOT_TELL else answer

    @property
    def answers(self) -> list[str | None]:
        return list(self.answer(slice(None)))

    @property
    def confidences(self) -> Doubles:
        return self.part.confidences(self.rows)

    @property
    def is_sound(self) -> Array:
        """For each row, whether it has an answer and a confidence."""
        return self.part.is_answer[self.part.said.codes[self.rows]] & ~np.isnan(self.confidences)

    @property
    def sound(self) -> list[int]:
        return np.flatnonzero(self.is_sound).tolist()

    @cached_property
    def asked(self) -> Item:
        """Without an image. A row that failed has no template, so it is the first sound one's."""
        first = next((n for n in range(len(self)) if self.answer(n)), 0)
        return replace(self.item(first), image="", id=None, folder=None)

    @cached_property
    def name(self) -> str:
        """Its id, if it has one for all rows, and else its question."""
        if self.part.wide:
            return self.part.wide.name
        ids = {cell_text(self.part.ids.values[code][0]) for code in np.unique(self.part.ids.codes[self.rows])}
        return ids.pop() or self.asked.question if len(ids) == 1 and len(self) > 1 else self.asked.question
