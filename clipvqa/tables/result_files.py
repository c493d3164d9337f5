"""A file of results, long or wide, as a column for each question."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from clipvqa.base.arrays import Doubles
from clipvqa.base.progress import log
from clipvqa.base.text import PathLike, as_stored, shared_start, user_path
from clipvqa.errors import ClipVQAError
from clipvqa.photos.fingerprints import file_mark, marks_of
from clipvqa.tables.answers import folded
from clipvqa.tables.cells import Row, cell_list, cell_text, confidence_of, is_blank
from clipvqa.tables.items import Item, Label, asked_key, is_the_models, item_of, items_of, real_path
from clipvqa.tables.predictions import answer_of, guess_of
from clipvqa.tables.reading import read_long_or_wide
from clipvqa.tables.wide import WideColumn

CANNOT_TELL = "cannot tell"
_SAMPLE = 20  # rows that show where the photos are


@dataclass(frozen=True, eq=False)
class Column:
    """One question's rows. A wide table's are made long only when they are looked at."""

    rows: Sequence[Row]
    folder: Path  # what their images' paths start from
    wide: WideColumn | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def row(self, n: int) -> Row:
        cells = self.wide.cell(self.rows[n]) if self.wide else self.rows[n]
        return {name: value for name, value in cells.items() if not is_blank(value)}

    def item(self, n: int) -> Item:
        return item_of(self.row(n), self.folder, {})

    def photo(self, n: int) -> str:
        image = str(self.rows[n].get("image", ""))
        if image and image.isascii() and "\\" not in image:  # quicker than a Path
            return as_stored(os.path.join(self.folder, image))  # noqa: PTH118
        return str(self.item(n).source)

    @cached_property
    def asked(self) -> Item:
        """Without an image. A row that failed has no template, so it is the first sound one's."""
        return replace(
            self.item(next((n for n in range(len(self)) if "answer" in self.row(n)), 0)), image="", id=None, folder=None
        )

    @cached_property
    def name(self) -> str:
        """Its id, if it has one for all rows, and else its question."""
        if self.wide:
            return self.wide.name
        ids = {cell_text(row.get("id")) for row in self.rows}
        return ids.pop() or self.asked.question if len(ids) == 1 and len(self) > 1 else self.asked.question

    @cached_property
    def answers(self) -> list[str | None]:
        """None where the row failed."""
        name = self.wide.name if self.wide else "answer"
        return [None if is_blank(cell := row.get(name)) else cell_text(cell) for row in self.rows]

    @cached_property
    def guesses(self) -> list[str | None]:
        """The best candidate, where the answer is "cannot tell" and the file has it."""
        behind = {n: guess_of(self.row(n)) for n, answer in enumerate(self.answers) if answer == CANNOT_TELL}
        return [guess[0] if (guess := behind.get(n)) else answer for n, answer in enumerate(self.answers)]

    @cached_property
    def confidences(self) -> Doubles:
        """NaN where there is none from 0 to 1."""
        name = self.wide.confidence if self.wide else "confidence"
        return np.array([confidence_of(row.get(name)) for row in self.rows], float)

    @cached_property
    def sound(self) -> list[int]:
        """The rows with an answer and a confidence."""
        return [n for n in np.flatnonzero(~np.isnan(self.confidences)).tolist() if self.answers[n]]

    @cached_property
    def commonest(self) -> list[str]:
        return [answer for answer, _ in Counter(filter(None, self.answers)).most_common(10)]

    def is_label(self, n: int) -> bool:
        """In an export that comes back: a label then, or corrected since."""
        source = cell_text(self.rows[n].get(self.wide.source if self.wide else "source")).lower()
        return source == "label" or (source == "model" and bool(self.answers[n]) and not is_the_models(self.row(n)))

    def candidates(self, n: int) -> list[str]:
        listed = cell_list(self.row(n).get("candidates"))
        return list(filter(None, (answer_of(candidate) for candidate in listed if isinstance(candidate, dict))))


def made_with_of(cell: object) -> dict[str, Any]:
    with suppress(ValueError, TypeError, RecursionError):
        return dict(cell if isinstance(cell, dict) else json.loads(str(cell)))
    return {}


class ResultFile:
    def __init__(self, path: PathLike, images: PathLike | None = None) -> None:
        self.path, self.images = user_path(path).absolute(), images
        read, wide = read_long_or_wide(path, ["image", "question", "answer|error"])
        rows = list(read)
        self.folder = items_of([row for row in rows if "image" in row][:1], self.path, images)[0].folder or Path()
        if notes := [row for row in rows if self._is_a_note(row)]:
            log.warning("Rows of %s that name no photo are left out, such as %r.", path, notes[0].get("image", ""))
            if not (rows := [row for row in rows if not self._is_a_note(row)]):
                raise ClipVQAError(f"No row of {path} names a photo. Give each one's path in the column image.")
        self.is_wide, self.rows = bool(wide), rows
        if images:
            self._follow_folder()
        groups: dict[tuple[str, ...], list[Row]] = defaultdict(list)
        keys: dict[tuple[str, str], tuple[str, ...]] = {}
        for row in [] if wide else rows:
            if (spelling := (str(row.get("question")), str(row.get("choices")))) not in keys:
                keys[spelling] = asked_key(item_of(row, self.folder, {}))
            groups[keys[spelling]].append(row)
        self.columns = [Column(rows, self.folder, column) for column in wide]
        self.columns += [Column(own, self.folder) for own in groups.values()]
        self._folders: dict[str, str] = {}
        self._photos: dict[int, dict[str, list[int]]] = {}  # each photo's rows, by its path and by its fingerprint

    @cached_property
    def made_with(self) -> dict[str, Any]:
        """Any row may have it, since the table may have been sorted."""
        return made_with_of(next(filter(None, (row.get("made_with") for row in self.rows)), None))

    def named(self, name: str) -> list[Column]:
        """By question or id, whatever the letter case and the question mark. Choices tell like questions apart."""
        wanted = Item("", name)

        def plain(text: str) -> str:
            return folded(text.replace("_", " ").replace("-", " ")).rstrip(" ?")

        found = [c for c in self.columns if plain(wanted.question) in (plain(c.name), plain(c.asked.question))]
        if found := [c for c in found if not wanted.choices or asked_key(c.asked)[1:] == asked_key(wanted)[1:]]:
            return found
        names = ", ".join(repr(column.name) for column in self.columns[:20])
        raise ClipVQAError(f"{self.path.name} has no question {name!r}. It has: {names}.")

    def places(self, items: Iterable[Item]) -> list[list[tuple[Column, int]]]:
        """Each item's rows. Its choices only tell apart several columns of one question."""
        by_question, found = defaultdict(list), []
        for column in self.columns:
            by_question[asked_key(column.asked)[0]].append(column)
        for item in items:
            same = by_question[asked_key(item)[0]]
            columns = [c for c in same if asked_key(c.asked) == asked_key(item)]
            columns = columns or [c for c in same if len(same) == 1 or not (c.asked.choices and item.choices)]
            found.append([(column, n) for column in columns for n in self._rows_of(item, column)])
        return found

    def labelled(self, pairs: Iterable[tuple[Item, Label]]) -> dict[Column, dict[int, str]]:
        """Each column's labels by their rows. Of two for one row, the later counts."""
        found: dict[Column, dict[int, str]] = {column: {} for column in self.columns}
        filled = [(item, label) for item, label in pairs if label.answers]
        for (_, label), places in zip(filled, self.places(item for item, _ in filled), strict=True):
            for column, n in places:
                found[column][n] = max(label.answers, key=label.answers.count)
        return found

    @cached_property
    def top(self) -> Path:
        """The deepest folder that holds all its photos."""
        columns = self.columns[:1] if self.is_wide else self.columns
        parents = {os.path.dirname(column.photo(n)) for column in columns for n in range(len(column))}  # noqa: PTH120
        try:
            return Path(os.path.commonpath(list(map(os.path.realpath, parents))))
        except ValueError as error:
            raise ClipVQAError(f"The photos of {self.path.name} are on several drives. Split it by drive.") from error

    def require_photos(self) -> None:
        items = (column.item(n) for column in self.columns for n in range(len(column)))
        if not any(os.path.isfile(str(item.source)) for item in items):  # noqa: PTH113, which no long name upsets
            raise ClipVQAError(
                f"No photo of {self.path.name} is there, such as {real_path(self.columns[0].item(0))}. "
                "Give the folder that holds them now as --images."
            )

    def _is_a_note(self, row: Row) -> bool:
        """Such as a spreadsheet's "Total"."""
        image = str(row.get("image", ""))
        return "." not in image.strip(".") and not row.get("error") and not os.path.isfile(self.folder / image)  # noqa: PTH113

    def _rows_of(self, item: Item, column: Column) -> list[int]:
        """Where both tables know the photo's content, that decides, and its path only tells copies apart."""
        rows, marks = self._by_photo(column), marks_of(item.fingerprint)
        at_path = rows.get(self._real(str(item.source).replace("\0", "")), [])
        if same := [n for mark in marks for n in rows.get(mark, ())]:
            return [n for n in at_path if n in same] or same
        return [] if item.replaced_by else [n for n in at_path if not (marks and column.rows[n].get("fingerprint"))]

    def _follow_folder(self) -> None:
        """`images` may also be the photos' folder under a new name, or on another machine."""
        items = [item_of(row, self.folder, {}) for row in self.rows[:: 1 + len(self.rows) // _SAMPLE]]
        if any(os.path.isfile(str(item.source)) for item in items):  # noqa: PTH113, which no long name upsets
            return

        def inside(image: object, depth: int) -> str:
            return "/".join(str(image).replace("\\", "/").split("/")[depth:])

        def fitting(depth: int) -> int:
            found = ((file_mark(str(self.folder / inside(i.image, depth))), marks_of(i.fingerprint)) for i in items)
            return sum(bool(mark) and (mark in marks or not marks) for mark, marks in found)

        names = {str(row.get("image")).replace("\\", "/").rpartition("/")[0] for row in self.rows}
        shared = shared_start(name.split("/") for name in names)
        if shared and fitting(depth := max(range(1, shared + 1), key=fitting)):
            for row in self.rows:
                row["image"] = inside(row.get("image"), depth)

    def _by_photo(self, column: Column) -> dict[str, list[int]]:
        if id(column.rows) not in self._photos:  # a wide table's columns share theirs
            found = self._photos[id(column.rows)] = defaultdict(list)
            for n in range(len(column)):
                found[self._real(column.photo(n).replace("\0", ""))].append(n)
                for mark in marks_of(cell_text(column.rows[n].get("fingerprint"))):
                    found[mark].append(n)
        return self._photos[id(column.rows)]

    def _real(self, path: str) -> str:
        """As os.path.realpath, which is slow, but once for each folder."""
        parent, name = os.path.split(path)
        if parent not in self._folders:
            self._folders[parent] = os.path.realpath(parent)
        is_link = os.path.islink(path)  # noqa: PTH114
        return os.path.realpath(path) if is_link else os.path.join(self._folders[parent], name)  # noqa: PTH118
