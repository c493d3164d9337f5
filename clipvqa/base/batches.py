"""Working through rows in batches, such that a faulty row fails alone."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import islice
from typing import TypeVar

from clipvqa.errors import RowError

_CHUNK = 32  # rows that go through each stage together

Input = TypeVar("Input")
Result = TypeVar("Result")


def batched(items: Iterable[Input], size: int) -> Iterator[list[Input]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def in_turns(items: Iterator[Input], lock: AbstractContextManager[object]) -> Iterator[Input]:
    """Each is made under the lock, which is free while the reader has it."""
    while True:
        with lock:
            taken = list(islice(items, 1))
        if not taken:
            return
        yield taken[0]


def row_by_row(
    items: Iterable[Input],
    run: Callable[[list[Input]], list[Result]],
    failed: Callable[[Input, str], Result],
    size: int = _CHUNK,
) -> Iterator[Result]:
    """One result for each item, in order, computed in chunks. A faulty row gets `failed`'s."""

    def apart(chunk: list[Input]) -> list[Result]:
        """Halve a chunk until its faulty rows stand alone. What the others have computed stays in the cache."""
        try:
            return run(chunk)
        except RowError as error:
            if len(chunk) == 1:
                return [failed(chunk[0], str(error))]
        return apart(chunk[: len(chunk) // 2]) + apart(chunk[len(chunk) // 2 :])

    for chunk in batched(items, size):
        yield from apart(chunk)


def results_or_errors(
    items: Iterable[Input], run: Callable[[list[Input]], list[Result]], size: int = _CHUNK
) -> Iterator[Result | str]:
    """As `row_by_row`, with a faulty row's message in place of its result."""
    return row_by_row(items, lambda chunk: list[Result | str](run(chunk)), lambda _, error: error, size)
