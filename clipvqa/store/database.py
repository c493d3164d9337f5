"""A SQLite file whose faults are notices: what it held is computed again.

Its rollback journal makes each write atomic under a kill and between processes.
"""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from clipvqa.data.progress import log
from clipvqa.errors import first_line

_DAMAGE = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT
_PATIENCE, _ONCE_LOCKED = 15.0, 0.02  # seconds to wait for a lock


class Database:
    def __init__(self, path: Path, name: str, create: Callable[[sqlite3.Connection], None]) -> None:
        """`create` runs once on a new file, under the write lock."""
        self.path, self._name, self._create = path, name, create
        self.lock, self.faults = threading.RLock(), 0
        self._connection: sqlite3.Connection | None = None
        self._said: set[str] = set()
        self._patience = _PATIENCE

    @contextmanager
    def transaction(self, kind: str = "DEFERRED") -> Iterator[sqlite3.Connection]:
        """IMMEDIATE takes the write lock first, so that two writers wait in turn instead of deadlocking."""
        connection = self._connection or self._connect()
        connection.execute(f"BEGIN {kind}")
        with connection:
            yield connection

    @contextmanager
    def guard(self) -> Iterator[None]:
        with self.lock:
            try:
                yield
            except (sqlite3.Error, OSError, UnicodeError, TypeError) as error:
                self.faults += 1
                self.close()  # the next call tries afresh: another process may have cleared the cache
                code = getattr(error, "sqlite_errorcode", _DAMAGE[0]) & 0xFF  # stray bytes give errors that have none
                if code == sqlite3.SQLITE_BUSY:
                    self._patience = _ONCE_LOCKED
                    self.notice("is locked by another program, so results are computed, and not kept, until it is free")
                    return
                if isinstance(error, OSError) or code not in _DAMAGE:
                    self.notice(f"can't be written ({first_line(error)}), so new results are not kept")
                    return
                self.notice("is damaged, and is rebuilt")
                with suppress(sqlite3.Error, OSError):
                    self.delete()
                    self._connect()

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def delete(self) -> None:
        self.close()
        for path in (self.path, self.path.with_name(self.path.name + "-journal")):
            path.unlink(missing_ok=True)

    def notice(self, what: str) -> None:
        if what not in self._said:
            self._said.add(what)
            log.warning("The %s %s %s.", self._name, self.path, what)

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._connection = connection = sqlite3.connect(
            self.path, self._patience, isolation_level=None, check_same_thread=False
        )
        if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            with self.transaction("IMMEDIATE"):
                self._create(connection)
        return connection


def marks(values: Sequence[object]) -> str:
    return ",".join("?" * len(values))
