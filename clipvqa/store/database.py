"""A SQLite file whose faults are notices: what it held is computed again.

Its rollback journal makes each write atomic under a kill and between processes. WAL is avoided, since SQLite
before 3.51.3 has a rare corruption race in it.
"""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from clipvqa.base.progress import log
from clipvqa.errors import first_line

_PATIENCE, _ONCE_LOCKED = 15.0, 0.02  # seconds to wait for a lock


class Database:
    def __init__(self, path: Path, name: str, create: Callable[[sqlite3.Connection], None]) -> None:
        """`create` makes the tables of a new file."""
        self.path, self._name, self._create = path, name, create
        self.lock, self.faults, self.last_fault = threading.RLock(), 0, ""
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
                self.faults, self.last_fault = self.faults + 1, first_line(error)
                self.close()  # the next call tries afresh: another process may have cleared the cache
                if _code(error) == sqlite3.SQLITE_BUSY:
                    self._patience = _ONCE_LOCKED
                    self.notice("is locked by another program, so results are computed, and not kept, until it is free")
                    return
                if not self._is_damaged(error):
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
                self._start(connection)
        return connection

    def _start(self, database: sqlite3.Connection) -> None:
        """Runs once on a new file, under the write lock."""
        self._create(database)

    def _is_damaged(self, error: Exception) -> bool:
        """A statement may also fail because this SQLite is old, so the file itself must show the damage."""
        if _is_from_stray_bytes(error):
            return True
        if isinstance(error, OSError) or _code(error) not in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT):
            return False
        try:
            with closing(sqlite3.connect(self.path)) as file, closing(sqlite3.connect(":memory:")) as new:
                self._create(new)
                wanted, found = (set(own.execute("SELECT sql FROM sqlite_master")) for own in (new, file))
                return not wanted <= found or file.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",)
        except (sqlite3.Error, UnicodeError) as other:
            return _is_from_stray_bytes(other) or "file format" in str(other)


def _code(error: Exception) -> int:
    return int(getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)) & 0xFF


def _is_from_stray_bytes(error: Exception) -> bool:
    """They may also turn a value into one of another type, or into text that is no UTF-8."""
    is_garbled = isinstance(error, UnicodeError | TypeError) or "Could not decode" in str(error)
    return is_garbled or _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def among(database: sqlite3.Connection, query: str, values: Sequence[object], *first: object) -> list[Any]:
    """The rows of a query that ends in a column, where that has one of the values. An old SQLite takes only 999."""
    parts = (values[at : at + 900] for at in range(0, len(values), 900))
    return [
        row for part in parts for row in database.execute(f"{query} IN ({','.join('?' * len(part))})", [*first, *part])
    ]
