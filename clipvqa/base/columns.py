"""Columns of any length in a fixed amount of memory: past their first block, they lie in temporary files."""

import sqlite3
import weakref
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain, compress, count, islice
from tempfile import TemporaryFile
from typing import IO, Any, TypeVar

import numpy as np

from clipvqa.base.arrays import Array

BLOCK = 1 << 16  # rows

Value = TypeVar("Value")
Other = TypeVar("Other")


class Numbers(Sequence[Any]):
    """`kind` is a type code of the module array."""

    def __init__(self, kind: str, values: Iterable[float] = ()) -> None:
        self._last: array[Any] = array(kind)
        self._file: IO[bytes] | None = None
        self._stored, rest = 0, iter(values)
        for value in rest:
            self.append(value)
            self._last.extend(islice(rest, BLOCK - 1))

    def append(self, value: float) -> None:
        if len(self._last) == BLOCK:
            if not self._file:
                self._file = TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self._file.seek(0, 2)
            self._file.write(self._last)
            self._last, self._stored = self._last[:0], self._stored + BLOCK
        self._last.append(value)

    def __len__(self) -> int:
        return self._stored + len(self._last)

    def __getitem__(self, n: Any) -> Any:
        return self._read(range(len(self))[n], 1)[0]

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(self._read(start, BLOCK) for start in range(0, len(self), BLOCK))

    def blocks(self) -> Iterator[Array]:
        return (np.asarray(self._read(start, BLOCK)) for start in range(0, len(self), BLOCK))

    def _read(self, start: int, rows: int) -> "array[Any]":
        if not self._file or start >= self._stored:
            return self._last[start - self._stored : start - self._stored + rows]
        self._file.seek(start * self._last.itemsize)
        return array(self._last.typecode, self._file.read(rows * self._last.itemsize))


class Mapped(Sequence[Value]):
    """As `map`, but it can be read again."""

    def __init__(self, make: Callable[..., Value], *columns: Sequence[Any]) -> None:
        self._make, self._columns = make, columns

    def __len__(self) -> int:
        return len(self._columns[0])

    def __getitem__(self, n: Any) -> Any:
        if isinstance(n, slice):
            return [self[row] for row in range(len(self))[n]]
        return self._make(*(column[n] for column in self._columns))

    def __iter__(self) -> Iterator[Value]:
        return map(self._make, *self._columns)


class Coded(Mapped[Value]):
    """A column with few different values: those, and for each row the place of its own among them."""

    def __init__(self, values: Sequence[Value], codes: Numbers) -> None:
        super().__init__(values.__getitem__, codes)
        self.values, self.codes = values, codes

    def map(self, change: Callable[[Value], Other]) -> "Coded[Other]":
        return Coded(list(map(change, self.values)), self.codes)

    def merged(self) -> "Coded[Value]":
        """With equal values as one."""
        return coded(iter(self))

    def paired(self, other: "Coded[Other]") -> "Coded[tuple[Value, Other]]":
        """Its values are the pairs that occur, in the order of their first rows."""
        return coded(zip(self.codes, other.codes, strict=True)).map(lambda c: (self.values[c[0]], other.values[c[1]]))

    def where(self, keeps: Iterable[object]) -> "Coded[Value]":
        return Coded(self.values, Numbers("I", compress(self.codes, keeps)))

    def counted(self) -> list[tuple[Value, int]]:
        """The values that occur, in the order of their first rows, and how often."""
        return [(self.values[code], rows) for code, rows in Counter(self.codes).items()]

    def blocks(self) -> Iterator[Array]:
        values = np.array(self.values)
        return (values[codes] for codes in self.codes.blocks())


class Coder:
    """Builds a `Coded` row by row."""

    def __init__(self) -> None:
        self._known: dict[Hashable, int] = {}
        self._values: list[Any] = []
        self.column: Coded[Any] = Coded(self._values, Numbers("I"))

    def append(self, value: Any, key: Hashable = None) -> int:
        """Its code. Values with one `key` count as the same."""
        if (code := self._known.setdefault(value if key is None else key, len(self._values))) == len(self._values):
            self._values.append(value)
        self.column.codes.append(code)
        return code


def coded(values: Iterable[Value]) -> Coded[Value]:
    if isinstance(values, Coded):
        return values
    known = defaultdict[Value, int](count().__next__)
    codes = Numbers("I", map(known.__getitem__, values))
    return Coded(list(known), codes)


def blocks_of(numbers: Iterable[float]) -> Iterator[Array]:
    if isinstance(numbers, np.ndarray):
        return (numbers[start : start + BLOCK] for start in range(0, len(numbers), BLOCK))
    return (numbers if isinstance(numbers, Numbers | Coded) else Numbers("d", numbers)).blocks()


class Lookup:
    """A dict from text to a whole number, with a fraction beside it."""

    def __init__(self, pairs: Iterable[tuple[str, int]] = ()) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)  # without a name, it is a temporary file
        weakref.finalize(self, self._db.close)
        self._db.executescript("PRAGMA cache_size = -512; CREATE TABLE t (k PRIMARY KEY, n, x) WITHOUT ROWID")
        self._db.executemany("REPLACE INTO t VALUES (?, ?, 0)", ((_bytes(key), n) for key, n in pairs))

    def get(self, key: str) -> Any:
        return self._db.execute("SELECT n, x FROM t WHERE k = ?", [_bytes(key)]).fetchone()

    def setdefault(self, key: str, *value: float) -> Any:
        is_new = self._db.execute("INSERT OR IGNORE INTO t VALUES (?, ?, ?)", [_bytes(key), *value]).rowcount
        return value if is_new else self.get(key)

    def numbers(self) -> Iterator[int]:
        return (n for (n,) in self._db.execute("SELECT n FROM t ORDER BY n"))


def _bytes(key: str) -> bytes:
    return key.encode(errors="surrogatepass")
