"""A folder's index: its photos' vectors, kept in step with its files."""

import hashlib
import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from clipvqa.base.arrays import Floats
from clipvqa.base.batches import batched
from clipvqa.errors import ClipVQAError, RowError
from clipvqa.photos.image_formats import RAW_SUFFIXES
from clipvqa.photos.images import Picture, open_picture
from clipvqa.store.catalog import FILE_NAME, Catalog
from clipvqa.store.database import marks
from clipvqa.store.segments import Halves

SEGMENT = 128  # photos of an Arrow file
ABSENT_DAYS = 90  # that vectors outlive their photo, which may be on a share that is offline, or have moved
_SECONDS_AT_RISK, _FEWEST = 3.0, 4  # of work between two writes; and photos
# The stamp of a file that is absent starts with "-", the day from which it was missed in six digits, and a space.
_IS_ABSENT = "stamp LIKE '-%'"
_READ_ANEW = (".tif", ".tiff", *RAW_SUFFIXES)  # some of these have other digests than in an index of 0.1.0
_COARSEST_TICK = 2.1e9  # nanoseconds: some file systems count in two seconds

Embed = Callable[[list[Picture]], Sequence[Floats | RowError]]
Tick = Callable[[int], None]  # hears how many more photos were embedded and stored, and may raise to stop


@dataclass(frozen=True)
class IndexInfo:
    folder: str
    model: str
    precision: str
    photos: int
    bytes: int  # of its vectors, some of which other folders may share
    absent: int  # photos that the last scan missed, whose vectors are still kept


class FolderIndex:
    """One pass over a folder: `read` every photo, a block at a time, then `finish`."""

    def __init__(self, place: Path, folder: Path, model: str, precision: str) -> None:
        self.catalog = Catalog(place)
        self._prefix = os.path.join(folder, "").removeprefix(f".{os.sep}")  # noqa: PTH118, as photos_in's paths start
        self._row = os.fsencode(folder.resolve()), model.encode(errors="backslashreplace").decode(), precision
        self._step = 2 * _FEWEST  # photos between two writes

    def read(
        self, paths: Sequence[str], embed: Embed, digests: Sequence[str | RowError] = (), tick: Tick | None = None
    ) -> list[Halves | RowError]:
        """Each photo's vectors, or its fault. Only content that the index lacks goes to `embed`."""
        digests = digests or self.digests(paths)
        found: dict[str, Halves] = self.catalog.vectors([digest for digest in digests if isinstance(digest, str)])
        faults: dict[str, RowError] = {}
        while missing := pictures_of(paths, digests, {*found, *faults}):  # again for the copies of a faulty file
            for part in batched(missing, SEGMENT):
                results = dict(zip(part, self._embed_and_store(part, embed, tick), strict=True))
                faults |= {picture.name: fault for picture, fault in results.items() if isinstance(fault, RowError)}
                fresh = {p.digest: v.astype(np.float16) for p, v in results.items() if not isinstance(v, RowError)}
                found |= fresh | self.catalog.vectors(list(fresh))
        return [
            digest if isinstance(digest, RowError) else faults.get(path) or found[digest]
            for path, digest in zip(paths, digests, strict=True)
        ]

    def _embed_and_store(self, pictures: list[Picture], embed: Embed, tick: Tick | None) -> list[Floats | RowError]:
        """A few seconds' work at a time, so that a kill loses no more. The small files are then joined."""
        found, segments = list[Floats | RowError](), list[str]()
        while part := pictures[len(found) : len(found) + self._step]:
            start = time.monotonic()
            found += (results := embed(part))
            if (seconds := time.monotonic() - start) > _SECONDS_AT_RISK:
                self._step = max(_FEWEST, self._step // 2)
            elif 2 * seconds < _SECONDS_AT_RISK and len(part) == self._step:
                self._step *= 2
            pairs = zip(part, results, strict=True)
            segments += self.catalog.add({p.digest: v.astype("f2") for p, v in pairs if not isinstance(v, RowError)})
            if tick:
                tick(len(part))
        if len(segments) > 1:
            self.catalog.rewrite(segments)
        return found

    def digests(self, paths: Sequence[str]) -> list[str | RowError]:
        """Only a file whose size or times have changed is read."""
        names = [os.fsencode(path.removeprefix(self._prefix)) for path in paths]
        known: dict[bytes, tuple[str, str]] = {}
        with self.catalog.guard(), self.catalog.transaction() as database:
            for part in batched(names, 500):
                stamp = f"substr(stamp, 1 + 8 * ({_IS_ABSENT}))"
                query = f"SELECT path, {stamp}, digest FROM files WHERE folder = ? AND path IN ({marks(part)})"
                known |= {name: tuple(rest) for name, *rest in database.execute(query, [self._id(database), *part])}
            database.execute("CREATE TEMP TABLE IF NOT EXISTS seen (path BLOB PRIMARY KEY) WITHOUT ROWID")
            database.executemany("INSERT OR IGNORE INTO seen VALUES (?)", zip(names))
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

    def finish(self, days: int = ABSENT_DAYS) -> None:
        """The photos that were not read are absent, and go after so many days. After a fault, which is not known."""
        if not self.catalog.faults:
            with self.catalog.guard():
                with self.catalog.transaction() as database:
                    database.execute("CREATE TEMP TABLE IF NOT EXISTS seen (path BLOB)")
                    own, today = f"folder = {self._id(database) or 0}", int(time.time() // 86400)
                absent, present = f"{own} AND {_IS_ABSENT}", f"{own} AND NOT {_IS_ABSENT}"
                self.catalog.change("UPDATE files SET stamp = substr(stamp, 9)", f"{absent} AND path IN seen")
                self.catalog.change(
                    f"UPDATE files SET stamp = '-{today:06} ' || stamp", f"{present} AND path NOT IN seen"
                )
                self.catalog.change("DELETE FROM files", f"{absent} AND substr(stamp, 2, 6) <= '{today - days:06}'")
                self.catalog.tidy()
        self.catalog.close()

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


def pictures_of(paths: Sequence[str], digests: Sequence[str | RowError], done: set[str]) -> list[Picture]:
    """One for each distinct content. `done` holds digests and paths to leave out."""
    pairs = zip(paths, digests, strict=True)
    left = {d: path for path, d in pairs if isinstance(d, str) and d not in done and path not in done}
    return [Picture(path, digest, Path(path)) for digest, path in left.items()]


def list_indexes(top: Path, folder: Path | None = None, only: Path | None = None) -> list[IndexInfo]:
    found = []
    for catalog in _catalogs(top, only):
        with catalog.guard(), catalog.transaction() as database:
            size = sum(file.stat().st_size for file in catalog.folder.glob("*.arrow"))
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
