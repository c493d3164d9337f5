"""Results of every stage in one SQLite file, keyed by content.

SQLite's rollback journal makes each write atomic under a kill and between processes. A checksum on each
value catches damage that SQLite can't see. No fault of the cache is ever an error: the stage just runs again.
"""

import hashlib
import json
import os
import sqlite3
import threading
import time
import zlib
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import platformdirs
from numpy.typing import NDArray

from clipvqa.errors import ClipVQAError, RowError, first_line
from clipvqa.progress import log, progress_bar

FILE_NAME = "cache-v1.sqlite"  # a new layout takes a new name, so that an old file is never misread
DEFAULT_LIMIT_GB = 10.0
_MEMORY_BYTES = 64 << 20
_SCHEMA = """
CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, stage TEXT, day INTEGER, checksum INTEGER, value BLOB);
CREATE INDEX IF NOT EXISTS by_day ON entries (day);
"""

Input = TypeVar("Input")
Value = TypeVar("Value")
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]


def digest(content: object) -> str:
    """A name for bytes, or for anything that JSON can hold."""
    data = content if isinstance(content, bytes) else json.dumps(content, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()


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


def matrix_stage(name: str, version: int) -> Stage[Floats]:
    """A row count in one byte, then the rows in half precision, which moves a cosine by about 0.00001."""
    return Stage(
        name,
        version,
        lambda value: bytes([len(value)]) + value.astype("<f2").tobytes(),
        lambda data: np.frombuffer(data[1:], "<f2").astype(np.float32).reshape(data[0], -1),
    )


class Cache:
    def __init__(self, folder: str | os.PathLike[str] | None = None, limit_gb: float | None = None) -> None:
        folder = folder or os.environ.get("CLIPVQA_CACHE_DIR") or platformdirs.user_cache_dir("clipvqa")
        self.path = Path(folder).expanduser() / FILE_NAME
        self.limit_bytes = int((limit_gb or _limit_from_environment()) * 1e9)
        self._memory: OrderedDict[bytes, bytes] = OrderedDict()  # keeps a run quick when the disk fails
        self._memory_bytes = 0
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()
        self._noticed = False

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
        prefix = digest([stage.name, stage.version, settings])
        keys = [bytes.fromhex(digest([prefix, content(item)])) for item in inputs]
        found = self._read(list(dict.fromkeys(keys)))
        missing = list({key: item for key, item in zip(keys, inputs, strict=True) if key not in found}.items())
        if missing:
            with progress_bar(stage.name, len(missing)) as bar:
                for start in range(0, len(missing), batch_size):
                    batch = dict(missing[start : start + batch_size])
                    values = dict(zip(batch, compute(list(batch.values())), strict=True))
                    fresh = {key: stage.dump(value) for key, value in values.items() if not isinstance(value, RowError)}
                    self._write(stage.name, fresh)
                    if fault := next((value for value in values.values() if isinstance(value, RowError)), None):
                        raise fault
                    found |= fresh
                    bar.update(len(batch))
        return [stage.load(found[key]) for key in keys]

    def remember(self, stage: Stage[Value], content: object, compute: Callable[[], Value]) -> Value:
        return self.through(stage, None, [content], lambda _: [compute()])[0]

    def usage(self) -> dict[str, tuple[int, int]]:
        """Entries and bytes for each stage."""
        if self.path.exists():
            with self._guard():
                rows = self._database().execute("SELECT stage, count(*), sum(length(value)) FROM entries GROUP BY 1")
                return {stage: (count, size) for stage, count, size in rows}
        return {}

    def clear(self) -> None:
        with self._lock:
            self._memory.clear()
            self._memory_bytes = 0
            try:
                self._delete_file()
            except OSError as error:
                raise ClipVQAError(f"Can't delete {self.path}: {first_line(error)}. Check its permissions.") from error

    def _read(self, keys: list[bytes]) -> dict[bytes, bytes]:
        with self._lock:
            found = {key: self._memory[key] for key in keys if key in self._memory}
            wanted = [key for key in keys if key not in found]
            stale = []
            with self._guard():
                for start in range(0, len(wanted), 500):
                    part = wanted[start : start + 500]
                    query = f"SELECT key, day, checksum, value FROM entries WHERE key IN ({','.join('?' * len(part))})"
                    for key, day, checksum, value in self._database().execute(query, part).fetchall():
                        if not isinstance(value, bytes) or checksum != zlib.crc32(key + value):
                            self._notice("holds damaged entries, which are computed again")
                            continue
                        found[key] = value
                        if day != _today():
                            stale.append((_today(), key))
                if stale:
                    with self._database() as database:
                        database.executemany("UPDATE entries SET day = ? WHERE key = ?", stale)
            self._keep_in_memory(found)
            return found

    def _write(self, stage: str, values: dict[bytes, bytes]) -> None:
        with self._guard():
            self._keep_in_memory(values)
            rows = [(key, stage, _today(), zlib.crc32(key + value), value) for key, value in values.items()]
            with self._database() as database:
                database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?)", rows)
                self._evict(database)

    def _evict(self, database: sqlite3.Connection) -> None:
        """Drop the entries unused for longest until the rest fit the limit."""
        size = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, "
        oldest = "DELETE FROM entries WHERE rowid IN (SELECT rowid FROM entries ORDER BY day, rowid LIMIT 16)"
        while database.execute(size + "pragma_page_size").fetchone()[0] > self.limit_bytes:
            if not database.execute(oldest).rowcount:
                break

    def _keep_in_memory(self, values: dict[bytes, bytes]) -> None:
        for key, value in values.items():
            self._memory_bytes += len(value) - len(self._memory.pop(key, b""))
            self._memory[key] = value
        while self._memory_bytes > _MEMORY_BYTES:
            self._memory_bytes -= len(self._memory.popitem(last=False)[1])

    def _database(self) -> sqlite3.Connection:
        if self._connection is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            # IMMEDIATE takes the write lock first, so that two writers wait in turn instead of deadlocking.
            connection = sqlite3.connect(self.path, timeout=60, isolation_level="IMMEDIATE", check_same_thread=False)
            connection.executescript(_SCHEMA)
            self._connection = connection
        return self._connection

    @contextmanager
    def _guard(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except (sqlite3.Error, OSError) as error:
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                    self._notice("is damaged, and starts again empty")
                    with suppress(OSError):
                        self._delete_file()
                else:
                    self._disconnect()  # the next call tries afresh: another process may have cleared the cache
                    self._notice(f"can't be written ({first_line(error)}), so new results are not kept")

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _delete_file(self) -> None:
        self._disconnect()
        for path in (self.path, self.path.with_name(FILE_NAME + "-journal")):
            path.unlink(missing_ok=True)

    def _notice(self, what: str) -> None:
        if not self._noticed:
            self._noticed = True
            log.warning("The cache %s %s.", self.path, what)


class NoCache(Cache):
    """For weights that are still changing: nothing is kept, and nothing found."""

    def _read(self, keys: list[bytes]) -> dict[bytes, bytes]:
        return {}

    def _write(self, stage: str, values: dict[bytes, bytes]) -> None:
        pass


def _today() -> int:
    return int(time.time() // 86400)


def _limit_from_environment() -> float:
    text = os.environ.get("CLIPVQA_CACHE_LIMIT_GB") or str(DEFAULT_LIMIT_GB)
    with suppress(ValueError):
        if 0 < float(text) < float("inf"):
            return float(text)
    raise ClipVQAError(f"CLIPVQA_CACHE_LIMIT_GB is {text!r}. Set it to a positive number of gigabytes, such as 10.")
