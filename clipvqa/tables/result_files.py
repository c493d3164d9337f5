"""A file of results, long or wide, as a column for each question."""

import csv
import json
import os
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from clipvqa.base.arrays import Array
from clipvqa.base.text import PathLike, shared_start, user_path
from clipvqa.errors import ClipVQAError
from clipvqa.photos.fingerprints import file_mark, marks_of
from clipvqa.tables.answers import folded
from clipvqa.tables.cells import Row, cell_text
from clipvqa.tables.items import Item, Label, asked_key, item_of, items_of, real_path
from clipvqa.tables.result_blocks import Block, RowBlock, own_blocks, result_rows
from clipvqa.tables.result_columns import CANNOT_TELL, Answers, Column, Photos
from clipvqa.tables.wide import WideColumn

__all__ = ["CANNOT_TELL", "Column", "ResultFile", "stamp_of"]

_SAMPLE = 20  # rows that show where the photos are
_ROWS = 1000  # of a block of dicts


class ResultFile:
    def __init__(self, path: PathLike, images: PathLike | None = None, *, with_details: bool = False) -> None:
        from pyarrow import ArrowException

        self.path, self.images, self._named_as = user_path(path).absolute(), images, path
        self.folder, self._stamp = items_of([{}], self.path, images)[0].folder or Path(), stamp_of(self.path)
        try:
            self._read(*own_blocks(self.path), with_details)
        except (ValueError, OSError, csv.Error, ArrowException):
            rows, wide = result_rows(self._named_as, self.folder)
            self._read(map(RowBlock, iter(lambda: list(islice(rows, _ROWS)), [])), wide, with_details)
        if images:
            self._follow_folder()
        self._folders: dict[str, str] = {}

    def rows(self) -> Iterator[Row]:
        """With all their cells, from the file again."""
        if stamp_of(self.path) != self._stamp:
            raise ClipVQAError(f"{self.path.name} has changed since it was opened. Open it again.")
        for row, code in zip(result_rows(self._named_as, self.folder)[0], self.photos.codes, strict=True):
            yield row | {"image": self.photos.values[code][0]} if self.images else row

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

        def keys_for(item: Item) -> list[int]:
            paths = [self._path_key(str(own.source)) for own in (item.as_written, item)]
            return [*paths, *map(hash, marks_of(item.fingerprint))]

        keyed = [(item, keys_for(item)) for item in items]
        if not keyed:
            return []
        by_question, of_column, found = (
            defaultdict(list),
            defaultdict(list),
            [list[tuple[Column, int]]() for _ in keyed],
        )
        for column in self.columns:
            by_question[asked_key(column.asked)[0]].append(column)
        for at, (item, _) in enumerate(keyed):
            same = by_question[asked_key(item)[0]]
            columns = [c for c in same if asked_key(c.asked) == asked_key(item)]
            for column in columns or [c for c in same if _may_be_of(item, c.asked, len(same) == 1)]:
                of_column[column].append(at)
        wanted = self._photos_with([keys for _, keys in keyed])
        keys_of, is_wanted = defaultdict(list), np.isin(np.arange(len(self.photos.values)), wanted[:, 1])
        for key, code in wanted.tolist():
            keys_of[code].append(key)
        for column in filter(of_column.get, self.columns):
            codes, rows = self.photos.codes[column.rows], defaultdict(list)
            for n in np.flatnonzero(is_wanted[codes]).tolist():
                for key in keys_of[int(codes[n])]:
                    rows[key].append(n)
            for at in of_column[column]:
                found[at] += [(column, n) for n in _rows_of(*keyed[at], column, rows)]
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
        try:
            return Path(os.path.commonpath(list(map(os.path.realpath, self.photos.folders()))))
        except ValueError as error:
            raise ClipVQAError(f"The photos of {self.path.name} are on several drives. Split it by drive.") from error

    @property
    def has_photos(self) -> bool:
        return any(map(os.path.isfile, self.photos.paths()))

    def require_photos(self) -> None:
        if not self.has_photos:
            raise ClipVQAError(
                f"No photo of {self.path.name} is there, such as {real_path(self.columns[0].item(0))}. "
                "Give the folder that holds them now as --images."
            )

    def _read(self, blocks: Iterable[Block], wide: Sequence[WideColumn], with_details: bool) -> None:
        self.is_wide, self.photos, made = bool(wide), Photos(self.folder), None
        self.parts = [Answers(column, with_details) for column in wide] or [Answers(None, with_details)]
        for block in blocks:
            self.photos.read(block)
            for part in self.parts:
                part.read(block)
            # Any row may have it, since the table may have been sorted.
            made = made or next(filter(None, block.cells("made_with", block.distinct(["made_with"])[0])), None)
        self.photos.close()
        for part in self.parts:
            part.close()
        self.made_with, self.size = _made_with(made), len(self.photos.codes)
        groups = [np.arange(self.size)] * len(wide) or self._by_question(self.parts[0])
        self.columns = [Column(self.photos, self.parts[n * bool(wide)], rows) for n, rows in enumerate(groups)]

    def _by_question(self, part: Answers) -> list[Array]:
        groups = defaultdict[tuple[str, ...], "array[int]"](lambda: array("I"))
        add = list(part.by_code(lambda row: groups[asked_key(item_of(row, self.folder, {}))].append))
        for n, code in enumerate(part.said.codes.data):
            add[code](n)
        return list(map(np.asarray, groups.values()))

    def _follow_folder(self) -> None:
        """`images` may also be the photos' folder under a new name, or on another machine."""
        photos = self.photos.values
        sample = photos[:: 1 + len(photos) // _SAMPLE]
        items = [item_of({"image": image, "fingerprint": mark}, self.folder, {}) for image, mark in sample]
        if any(os.path.isfile(str(item.source)) for item in items):  # noqa: PTH113, which no long name upsets
            return

        def inside(image: object, depth: int) -> str:
            return "/".join(str(image).replace("\\", "/").split("/")[depth:])

        def fitting(depth: int) -> int:
            found = ((file_mark(str(self.folder / inside(i.image, depth))), marks_of(i.fingerprint)) for i in items)
            return sum(bool(mark) and (mark in marks or not marks) for mark, marks in found)

        names = {str(image).replace("\\", "/").rpartition("/")[0] for image, _ in photos}
        shared = shared_start(name.split("/") for name in names)
        if shared and fitting(depth := max(range(1, shared + 1), key=fitting)):
            photos[:] = [(inside(image, depth), mark) for image, mark in photos]

    def _photos_with(self, keys: Sequence[Sequence[int]]) -> Array:
        """Pairs of one of the items' `keys` and a photo's code. Where content decides, few paths need resolving."""
        every = [key for own in keys for key in own]
        by_mark = self._mark_keys[np.isin(self._mark_keys[:, 0], every)]
        is_by_content = self._are_all_marked and all(own[2:] for own in keys)
        by_path = self._paths_of(np.unique(by_mark[:, 1]).tolist()) if is_by_content else self._path_keys
        return np.concatenate([by_path[np.isin(by_path[:, 0], every)], by_mark])

    @cached_property
    def _mark_keys(self) -> Array:
        marks = (marks_of(cell_text(cell)) for _, cell in self.photos.values)
        return np.fromiter(((hash(mark), code) for code, own in enumerate(marks) for mark in own), (np.int64, 2))

    @cached_property
    def _are_all_marked(self) -> bool:
        return len(np.unique(self._mark_keys[:, 1])) == len(self.photos.values)

    @cached_property
    def _path_keys(self) -> Array:
        return self._paths_of(range(len(self.photos.values)))

    def _paths_of(self, codes: Iterable[int]) -> Array:
        return np.fromiter(((self._path_key(self.photos.path(code)), code) for code in codes), (np.int64, 2))

    def _path_key(self, path: str) -> int:
        """By os.path.realpath, which is slow, but once for each folder."""
        parent, name = os.path.split(path := path.replace("\0", ""))
        if parent not in self._folders:
            self._folders[parent] = os.path.realpath(parent)
        is_link = os.path.islink(path)  # noqa: PTH114
        return hash(os.path.split(os.path.realpath(path)) if is_link else (self._folders[parent], name))


def _may_be_of(item: Item, asked: Item, is_alone: bool) -> bool:
    """Of one question. With wholly other choices it asks something else."""
    return not (item.choices and asked.choices) or (
        is_alone and not set(asked_key(item)[1:]).isdisjoint(asked_key(asked)[1:])
    )


def _rows_of(item: Item, keys: Sequence[int], column: Column, rows: dict[int, list[int]]) -> list[int]:
    """Where both tables know the photo's content, that decides, and its path only tells copies apart."""
    at_path, marks = rows.get(keys[0]) or rows.get(keys[1], []), keys[2:]
    if same := [n for mark in marks for n in rows.get(mark, ())]:
        return [n for n in at_path if n in same] or same
    return [] if item.replaced_by else [n for n in at_path if not (marks and marks_of(column.item(n).fingerprint))]


def stamp_of(path: Path) -> object:
    with suppress(OSError):
        return path.stat().st_size, path.stat().st_mtime_ns
    return None


def _made_with(cell: object) -> dict[str, Any]:
    with suppress(ValueError, TypeError, RecursionError):
        return dict(cell if isinstance(cell, dict) else json.loads(str(cell)))
    return {}
