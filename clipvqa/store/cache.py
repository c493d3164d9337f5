"""Results of every stage in one SQLite file, keyed by content.

A checksum on each value catches damage that SQLite can't see.
"""

import json
import os
import shutil
import sqlite3
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import platformdirs
from cachetools import LRUCache

from clipvqa.base.arrays import Floats
from clipvqa.base.batches import batched
from clipvqa.base.digests import digest
from clipvqa.base.progress import progress_bar
from clipvqa.errors import ClipVQAError, RowError, first_line
from clipvqa.store.database import Database, among

FILE_NAME = "cache-v1.sqlite"  # a new layout takes a new name, so that an old file is never misread
DEFAULT_LIMIT_GB = 10.0
_MEMORY_BYTES = 64 << 20

Input = TypeVar("Input")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Stage(Generic[Value]):
    """How a stage's results are stored. Raise `version` whenever the same input would give another result."""

    name: str
    version: int
    dump: Callable[[Value], bytes]
    load: Callable[[bytes], Value]


def json_stage(name: str, version: int) -> Stage[Any]:
    return Stage(name, version, lambda value: json.dumps(value, allow_nan=False).encode(), json.loads)


def vector_stage(name: str, version: int) -> Stage[Floats]:
    return Stage(name, version, lambda value: value.astype("<f4").tobytes(), lambda data: np.frombuffer(data, "<f4"))


class Cache:
    def __init__(self, folder: str | os.PathLike[str] | None = None, limit_gb: float | None = None) -> None:
        folder = folder or os.environ.get("CLIPVQA_CACHE_DIR") or platformdirs.user_cache_dir("clipvqa")
        self.path = Path(folder).expanduser() / FILE_NAME
        self.indexes = self.path.with_name("indexes-v1")  # which don't count toward the limit
        self.limit_bytes = int((limit_gb or _limit_from_environment()) * 1e9)
        self.database = Database(self.path, "cache", _create)
        self._memory: LRUCache[bytes, bytes] = LRUCache(_MEMORY_BYTES, len)  # keeps a run quick when the disk fails

    def through(
        self,
        stage: Stage[Value],
        settings: object,
        inputs: Sequence[Input],
        compute: Callable[[list[Input]], Sequence[Value | RowError]],
        *,
        content: Callable[[Input], object] = lambda item: item,
        batch_size: int = 16,
    ) -> list[Value]:
        """The value of each input. Distinct misses go to `compute` in batches, and each batch is stored at once.

        `compute` may return an error in place of a value. It is raised once the batch's other values are stored.
        """
        keys, found = self._look_up(stage, settings, list(map(content, inputs)))
        missing = list({key: item for key, item in zip(keys, inputs, strict=True) if key not in found}.items())
        if missing:
            with progress_bar(stage.name, len(missing)) as bar:
                for batch in map(dict, batched(missing, batch_size)):
                    values = dict(zip(batch, compute(list(batch.values())), strict=True))
                    fresh = {key: stage.dump(value) for key, value in values.items() if not isinstance(value, RowError)}
                    self._write(stage.name, fresh)
                    if fault := next((value for value in values.values() if isinstance(value, RowError)), None):
                        raise fault
                    found |= fresh
                    bar.update(len(batch))
        return [stage.load(found[key]) for key in keys]

    def peek(self, stage: Stage[Value], settings: object, contents: Sequence[str]) -> dict[str, Value]:
        """The values that are there, by their content."""
        keys, found = self._look_up(stage, settings, contents)
        return {content: stage.load(found[key]) for content, key in zip(contents, keys, strict=True) if key in found}

    def put(self, stage: Stage[Value], settings: object, values: Mapping[str, Value]) -> None:
        """By their content."""
        self._write(
            stage.name, dict(zip(_keys(stage, settings, list(values)), map(stage.dump, values.values()), strict=True))
        )

    def remember(self, stage: Stage[Value], content: object, compute: Callable[[], Value]) -> Value:
        return self.through(stage, None, [content], lambda _: [compute()])[0]

    def usage(self) -> dict[str, tuple[int, int]]:
        """Entries and bytes for each stage."""
        if self.path.exists():
            with self.database.guard(), self.database.transaction() as database:
                rows = database.execute("SELECT stage, count(*), sum(length(value)) FROM entries GROUP BY 1")
                return {stage: (count, size) for stage, count, size in rows}
        return {}

    def clear(self) -> None:
        with self.database.lock:
            self._memory.clear()
            try:
                self.database.delete()
                if self.indexes.exists():
                    shutil.rmtree(self.indexes)
            except OSError as error:
                cause = first_line(error)
                raise ClipVQAError(f"Can't delete {error.filename}: {cause}. Check its permissions.") from error

    def _look_up(
        self, stage: Stage[Value], settings: object, contents: Sequence[object]
    ) -> tuple[list[bytes], dict[bytes, bytes]]:
        """Each content's key, and the values found."""
        keys = _keys(stage, settings, contents)
        return keys, self._read(list(dict.fromkeys(keys)))

    def _read(self, keys: list[bytes]) -> dict[bytes, bytes]:
        with self.database.guard():
            found, stale = {key: self._memory[key] for key in keys if key in self._memory}, []
            for part in batched([key for key in keys if key not in found], 500):
                with self.database.transaction() as database:
                    rows = among(database, "SELECT key, day, checksum, value FROM entries WHERE key", part)
                for key, day, checksum, value in rows:
                    if not isinstance(value, bytes) or checksum != zlib.crc32(key + value):
                        self.database.notice("holds damaged entries, which are computed again")
                        continue
                    found[key] = self._memory[key] = value
                    stale += [(_today(), key)] * (day != _today())
            if stale:
                with self.database.transaction("IMMEDIATE") as database:
                    database.executemany("UPDATE entries SET day = ? WHERE key = ?", stale)
        return found

    def _write(self, stage: str, values: dict[bytes, bytes]) -> None:
        with self.database.guard():
            self._memory.update(values)
            rows = [(key, stage, _today(), zlib.crc32(key + value), value) for key, value in values.items()]
            with self.database.transaction("IMMEDIATE") as database:
                database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?)", rows)
                self._evict(database)

    def _evict(self, database: sqlite3.Connection) -> None:
        """Drop the entries unused for longest until the rest fit the limit."""
        size = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, "
        oldest = "DELETE FROM entries WHERE rowid IN (SELECT rowid FROM entries ORDER BY day, rowid LIMIT 16)"
        while database.execute(size + "pragma_page_size").fetchone()[0] > self.limit_bytes:
            if not database.execute(oldest).rowcount:
                break


class NoCache(Cache):
    """For weights that are still changing: nothing is kept, and nothing found."""

    def _read(self, keys: list[bytes]) -> dict[bytes, bytes]:
        return {}

    def _write(self, stage: str, values: dict[bytes, bytes]) -> None:
        pass


def _keys(stage: Stage[Value], settings: object, contents: Sequence[object]) -> list[bytes]:
    prefix = digest([stage.name, stage.version, settings])
    return [bytes.fromhex(digest([prefix, content])) for content in contents]


def _create(database: sqlite3.Connection) -> None:
    columns = "key BLOB PRIMARY KEY, stage TEXT, day INTEGER, checksum INTEGER, value BLOB"
    database.execute(f"CREATE TABLE IF NOT EXISTS entries ({columns})")
    database.execute("CREATE INDEX IF NOT EXISTS by_day ON entries (day)")


def _today() -> int:
    return int(time.time() // 86400)


def _limit_from_environment() -> float:
    text = os.environ.get("CLIPVQA_CACHE_LIMIT_GB") or str(DEFAULT_LIMIT_GB)
    with suppress(ValueError):
        if 0 < float(text) < float("inf"):
            return float(text)
    raise ClipVQAError(f"CLIPVQA_CACHE_LIMIT_GB is {text!r}. Set it to a positive number of gigabytes, such as 10.")
