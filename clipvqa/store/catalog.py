"""What the indexes of one model and precision hold: each folder's files, and where each photo's vectors lie.

The folders share the vectors, so a copy in another folder costs neither an image pass nor room. SQLite's locks order
the processes: Arrow files are written and deleted under its write lock, and opened under its read lock. No fault of
an index is ever an error: the photo is just embedded again.
"""

import os
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from clipvqa.store.database import Database, among
from clipvqa.store.segments import Embedded, read_segment, write_segment

FILE_NAME = "catalog.sqlite"
_SCHEMA = [
    "TABLE IF NOT EXISTS folders (id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB UNIQUE, model TEXT, precision TEXT)",
    "TABLE IF NOT EXISTS files (folder INT, path BLOB, stamp TEXT, digest TEXT NOT NULL, PRIMARY KEY (folder, path))",
    "INDEX IF NOT EXISTS files_by_digest ON files (digest)",
    "TABLE IF NOT EXISTS vectors (digest TEXT PRIMARY KEY, segment TEXT) WITHOUT ROWID",
    "INDEX IF NOT EXISTS vectors_by_segment ON vectors (segment)",
    "TABLE IF NOT EXISTS segments (name TEXT PRIMARY KEY, rows INT)",
    "TABLE IF NOT EXISTS unclaimed (digest TEXT PRIMARY KEY)",  # from a lost catalog, until their folder is read again
]
# Made on first need, since a catalog of 0.1.0 lacks it, and may be read-only.
_DERIVED = "CREATE TABLE derived (name TEXT, digest TEXT, checksum INT, value BLOB, PRIMARY KEY (digest, name))"
_CLAIMED = "digest IN (SELECT digest FROM files)"
_UNUSED = "digest NOT IN (SELECT digest FROM files) AND digest NOT IN unclaimed"
_LEFT = "(SELECT count(*) FROM vectors WHERE segment = name)"
_THINNED = f"SELECT name FROM segments WHERE rows > {_LEFT} ORDER BY {_LEFT}"  # the empty first, which need no room


class Catalog(Database):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder / FILE_NAME, "index", _create)
        self.folder = folder

    def vectors(self, digests: Sequence[str]) -> dict[str, Embedded]:
        """Those that are there and sound."""
        found: dict[str, Embedded] = {}
        wanted, damaged = defaultdict[str, set[str]](set), list[tuple[str, str]]()
        if digests and self.path.exists():
            with self.guard(), self.transaction() as database:
                for digest, segment in among(database, "SELECT digest, segment FROM vectors WHERE digest", digests):
                    wanted[str(segment)].add(digest)
                for segment, own in wanted.items():
                    found |= (read := read_segment(self.folder / segment, own))
                    damaged += [(digest, segment) for digest in own - read.keys()]
        if damaged:
            self.notice("is damaged, so some photos are embedded again")
            with self.guard(), self.transaction("IMMEDIATE") as database:
                database.executemany("DELETE FROM vectors WHERE digest = ? AND segment = ?", damaged)
        return found

    def add(self, vectors: Mapping[str, Embedded]) -> list[str]:
        """The name of the new Arrow file, if there is one. Where another process was quicker, its vectors stay."""
        if vectors:
            with self.guard(), self.transaction("IMMEDIATE") as database:
                _register(database, name := write_segment(self.folder, vectors), list(vectors))
                return [name]
        return []

    def held(self, digests: Sequence[str]) -> set[str]:
        """Those whose vectors it lists."""
        with self.guard(), self.transaction() as database:
            return {own for (own,) in among(database, "SELECT digest FROM vectors WHERE digest", digests)}
        return set()

    def derived(self, name: str, digests: Sequence[str]) -> dict[str, bytes]:
        """What was computed from these photos, and stored under that name."""
        with self.guard(), self.transaction() as database:
            query = "SELECT digest, checksum, value FROM derived WHERE name = ? AND digest"
            rows = among(database, query, digests, name) if _has_derived(database) else []
            return {digest: value for digest, checksum, value in rows if checksum == _checksum(name, digest, value)}
        return {}

    def all_derived(self, digests: Sequence[str]) -> dict[tuple[str, str], bytes]:
        with self.guard(), self.transaction() as database:
            query = "SELECT name, digest, checksum, value FROM derived WHERE digest"
            rows = among(database, query, digests) if _has_derived(database) else []
            return {
                (name, own): value for name, own, checksum, value in rows if checksum == _checksum(name, own, value)
            }
        return {}

    def add_derived(self, values: Mapping[tuple[str, str], bytes]) -> None:
        """By their name and their photo's digest."""
        with self.guard(), self.transaction("IMMEDIATE") as database:
            if not _has_derived(database):
                database.execute("DROP TABLE IF EXISTS derived")
                database.execute(_DERIVED)
            rows = [(*key, _checksum(*key, value), value) for key, value in values.items()]
            database.executemany("INSERT OR REPLACE INTO derived VALUES (?, ?, ?, ?)", rows)

    def rewrite(self, segments: Sequence[str]) -> None:
        """These Arrow files as one, without the vectors that the catalog has let go."""
        with self.guard():
            with self.transaction("IMMEDIATE") as database:
                kept: dict[str, Embedded] = {}
                for name in segments:
                    if left := database.execute("SELECT digest FROM vectors WHERE segment = ?", [name]).fetchall():
                        kept |= read_segment(self.folder / name, {digest for (digest,) in left})
                    database.execute("DELETE FROM vectors WHERE segment = ?", [name])
                    database.execute("DELETE FROM segments WHERE name = ?", [name])
                if kept:
                    _register(database, write_segment(self.folder, kept), list(kept))
            self._delete_strays(segments)

    def tidy(self) -> None:
        """Delete the vectors that no file has, and the Arrow files that a kill left."""
        with self.guard():
            self.change("DELETE FROM unclaimed", _CLAIMED)
            self.change("DELETE FROM vectors", _UNUSED)
            with self.transaction() as database:
                thinned, stray = database.execute(_THINNED).fetchall(), self._strays(database)
                has_derived = _has_derived(database)
            if thinned and has_derived:
                self.change("DELETE FROM derived", "digest NOT IN (SELECT digest FROM vectors)")
            for (name,) in thinned:
                self.rewrite([name])
            if stray:
                self._delete_strays(stray)

    def change(self, action: str, where: str) -> None:
        """A DELETE or an UPDATE. The write lock is taken only if any row needs it, so a read-only index is no fault."""
        table = action.removeprefix("DELETE FROM ").removeprefix("UPDATE ").split()[0]
        with self.transaction() as database:
            found = database.execute(f"SELECT 1 FROM {table} WHERE {where}").fetchone()
        if found:
            with self.transaction("IMMEDIATE") as database:
                database.execute(f"{action} WHERE {where}")

    def _start(self, database: sqlite3.Connection) -> None:
        """A new catalog takes over any Arrow files that are there, so that losing one costs no image pass."""
        _create(database)
        for name in self._strays(database):
            self.notice("is damaged, and is rebuilt")
            if digests := list(read_segment(self.folder / name)):
                _register(database, name, digests)
                database.executemany("INSERT OR IGNORE INTO unclaimed VALUES (?)", zip(digests))

    def _strays(self, database: sqlite3.Connection) -> list[str]:
        listed = {name for (name,) in database.execute("SELECT name FROM segments")}
        return [name for name in os.listdir(self.folder) if name.endswith(".arrow") and name not in listed]  # noqa: PTH208

    def _delete_strays(self, names: Sequence[str]) -> None:
        with self.transaction("IMMEDIATE") as database:
            for name in names:
                if not database.execute("SELECT 1 FROM segments WHERE name = ?", [name]).fetchone():
                    with suppress(OSError):  # Windows keeps a file that is mapped; it goes next time
                        (self.folder / Path(name).name).unlink()


def _create(database: sqlite3.Connection) -> None:
    for statement in _SCHEMA:
        database.execute(f"CREATE {statement}")


def _has_derived(database: sqlite3.Connection) -> bool:
    return bool(database.execute("SELECT 1 FROM sqlite_master WHERE sql = ?", [_DERIVED]).fetchone())


def _checksum(name: str, digest: str, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(f"{name}{digest}".encode()))


def _register(database: sqlite3.Connection, segment: str, digests: list[str]) -> None:
    database.execute("INSERT INTO segments VALUES (?, ?)", [segment, len(digests)])
    database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", [(digest, segment) for digest in digests])
