"""A folder's index: its files, each with the digest that leads to its vectors."""

import hashlib
import os
import sqlite3
import time
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from clipvqa.errors import ClipVQAError, RowError
from clipvqa.photos.image_formats import RAW_SUFFIXES
from clipvqa.photos.images import open_picture
from clipvqa.store.catalog import FILE_NAME, Catalog
from clipvqa.store.database import among

ABSENT_DAYS = 90  # that vectors outlive their photo, which may be on a share that is offline, or have moved
# The stamp of a file that is absent starts with "-", the day from which it was missed in six digits, and a space.
_IS_ABSENT = "stamp LIKE '-%'"
_READ_ANEW = (".tif", ".tiff", *RAW_SUFFIXES)  # some of these have other digests than in an index of 0.1.0
_COARSEST_TICK = 2.1e9  # nanoseconds: some file systems count in two seconds


@dataclass(frozen=True)
class IndexInfo:
    folder: str
    model: str
    precision: str
    photos: int
    bytes: int  # of its vectors and boxes, some of which other folders may share
    absent: int  # photos that the last scan missed, whose vectors are still kept


class FolderIndex:
    """Which content each file of a folder has."""

    def __init__(self, catalog: Catalog, folder: Path, model: str, precision: str) -> None:
        self.catalog, self._faults = catalog, catalog.faults
        self._prefix = os.path.join(folder, "").removeprefix(f".{os.sep}")  # noqa: PTH118, as photos_in's paths start
        self._row = os.fsencode(folder.resolve()), model.encode(errors="backslashreplace").decode(), precision

    def digests(self, paths: Sequence[str]) -> list[str | RowError]:
        """Only a file whose size or times have changed is read."""
        names = list(map(self._name, paths))
        known: dict[bytes, tuple[str, str]] = {}
        with self.catalog.guard(), self.catalog.transaction() as database:
            query = f"SELECT path, substr(stamp, 1 + 8 * ({_IS_ABSENT})), digest FROM files WHERE folder = ? AND path"
            known = {name: (stamp, digest) for name, stamp, digest in among(database, query, names, self._id(database))}
        states = list(map(_state, paths))  # before the hash, so that an edit in between shows next time
        found: dict[int, str | RowError] = {
            n: entry[1]
            for n, (name, state) in enumerate(zip(names, states, strict=True))
            if state and (entry := known.get(name)) and entry[0] == _stamp(state, entry[1])
        }
        if changed := [n for n in range(len(paths)) if n not in found]:
            with ThreadPoolExecutor(4) as pool:
                found.update(zip(changed, pool.map(_digest, [paths[n] for n in changed]), strict=True))
            rows = [(names[n], _stamp(states[n], d), d) for n in changed if isinstance(d := found[n], str)]
            # What a file held before counts as absent, under a name that no file has.
            before = [old[1] for n in changed if (old := known.get(names[n])) and old[1] != found[n]]
            rows += [(f"\0{digest}".encode(), "", digest) for digest in before]
            with self.catalog.guard(), self.catalog.transaction("IMMEDIATE") as database:
                if self._id(database) is None:
                    database.execute("INSERT INTO folders VALUES (NULL, ?, ?, ?)", self._row)
                database.executemany(f"INSERT OR REPLACE INTO files VALUES ({self._id(database)}, ?, ?, ?)", rows)
        return [found[n] for n in range(len(paths))]

    def finish(self, paths: Sequence[str], days: int) -> None:
        """The folder's other photos are absent, and go after so many days."""
        if self.catalog.faults == self._faults:
            with self.catalog.guard():
                with self.catalog.transaction() as database:
                    database.execute("DROP TABLE IF EXISTS temp.seen")
                    database.execute("CREATE TEMP TABLE seen (path BLOB PRIMARY KEY) WITHOUT ROWID")
                    database.executemany("INSERT OR IGNORE INTO seen VALUES (?)", zip(map(self._name, paths)))
                    own, today = f"folder = {self._id(database) or 0}", int(time.time() // 86400)
                absent, present = f"{own} AND {_IS_ABSENT}", f"{own} AND NOT {_IS_ABSENT}"
                self.catalog.change("UPDATE files SET stamp = substr(stamp, 9)", f"{absent} AND path IN seen")
                self.catalog.change(
                    f"UPDATE files SET stamp = '-{today:06} ' || stamp", f"{present} AND path NOT IN seen"
                )
                self.catalog.change("DELETE FROM files", f"{absent} AND substr(stamp, 2, 6) <= '{today - days:06}'")
                self.catalog.tidy()
        self.catalog.close()

    def _name(self, path: str) -> bytes:
        return os.fsencode(path.removeprefix(self._prefix))

    def _id(self, database: sqlite3.Connection) -> int | None:
        row = database.execute("SELECT id FROM folders WHERE path = ?", self._row[:1]).fetchone()
        return int(row[0]) if row else None


def indexed_folders(catalog: Catalog) -> list[str]:
    """Their real paths, the deepest first."""
    found = []
    if catalog.path.exists():
        with catalog.guard(), catalog.transaction() as database:
            found = [os.fsdecode(path) for (path,) in database.execute("SELECT path FROM folders")]
    return sorted(found, key=len, reverse=True)


def list_indexes(top: Path, folder: Path | None = None, only: Path | None = None) -> list[IndexInfo]:
    found = []
    for catalog in _catalogs(top, only):
        with catalog.guard(), catalog.transaction() as database:
            size = sum(file.stat().st_size for file in [*catalog.folder.glob("*.arrow"), catalog.path])
            each = size / max(1, database.execute("SELECT total(rows) FROM segments").fetchone()[0])
            count = (
                f"SELECT count(*), total({_IS_ABSENT}), count(DISTINCT digest) FROM files JOIN vectors USING (digest)"
            )
            for number, path, model, precision in database.execute("SELECT * FROM folders").fetchall():
                files, absent, distinct = database.execute(f"{count} WHERE folder = ?", [number]).fetchone()
                photos, room = files - int(absent), round(distinct * each)
                found.append(IndexInfo(os.fsdecode(path), model, precision, photos, room, int(absent)))
    return [info for info in found if folder is None or info.folder == str(folder.resolve())]


def drop_indexes(top: Path, folder: Path, only: Path | None = None) -> int:
    """Delete the folder's index under every model, or `only` that one. The folder itself may be gone."""
    return sum(_drop(catalog, os.fsencode(folder.resolve())) for catalog in _catalogs(top, only))


def _drop(catalog: Catalog, path: bytes) -> bool:
    """A full disk has no room for SQLite's journal, until the Arrow files that no other folder uses are gone."""
    own = "(SELECT id FROM folders WHERE path = ?)"
    used = "SELECT segment FROM vectors JOIN files USING (digest) WHERE folder"
    for _ in range(2):
        unshared = []
        with catalog.guard():
            with catalog.transaction() as database:
                if not database.execute(own[1:-1], [path]).fetchone():
                    return False
                unshared = database.execute(f"{used} IN {own} EXCEPT {used} NOT IN {own}", [path, path]).fetchall()
            with catalog.transaction("IMMEDIATE") as database:
                database.execute(f"DELETE FROM files WHERE folder IN {own}", [path])
                database.execute("DELETE FROM folders WHERE path = ?", [path])
                database.execute("DELETE FROM unclaimed WHERE NOT EXISTS (SELECT 1 FROM folders)")
            catalog.tidy()
            with catalog.guard(), catalog.transaction() as database:
                database.executescript("VACUUM")
            return True
        for (name,) in unshared:
            with suppress(OSError):
                (catalog.folder / Path(name).name).unlink()
    raise ClipVQAError(f"Can't change {catalog.path}: {catalog.last_fault}. Free some space, or close what uses it.")


def _catalogs(top: Path, only: Path | None) -> Iterator[Catalog]:
    for path in sorted(top.glob(f"{only.name if only else '*'}/{FILE_NAME}")):
        yield (catalog := Catalog(path.parent))
        catalog.close()


def folder_state(paths: Sequence[str]) -> str | None:
    """A name for these files as they are now. None if one changed just now, since a second change might not show."""
    fields = ((s.st_mtime_ns, s.st_ctime_ns, s.st_size, s.st_ino % 2**63) for s in map(os.stat, paths))
    try:
        states = np.fromiter(chain.from_iterable(fields), np.int64).reshape(-1, 4)
    except (OSError, ValueError, OverflowError):
        return None
    if (abs(time.time_ns() - states[:, :2]) < _COARSEST_TICK).any():
        return None
    return hashlib.sha256(os.fsencode("\0".join(paths)) + states.tobytes()).hexdigest()


def _state(path: str) -> str:
    """Empty for a file that changed just now: a second change within the same tick of its clock would not show."""
    try:
        stat = os.stat(path)  # noqa: PTH116, which is quicker
    except (OSError, ValueError):
        return ""
    now = time.time_ns()
    for moment in (stat.st_mtime_ns, stat.st_ctime_ns):
        if abs(now - moment) < (5e7 if moment % 10**9 else _COARSEST_TICK):
            return ""
    loader = " loader 3" * path.lower().endswith(_READ_ANEW)
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}{loader}"


def _stamp(state: str, digest: str) -> str:
    """With a checksum of the digest, so that a damaged one is never believed."""
    return f"{state} {zlib.crc32(str(digest).encode())}"


def _digest(path: str) -> str | RowError:
    try:
        return open_picture(path).digest
    except RowError as error:
        return error
