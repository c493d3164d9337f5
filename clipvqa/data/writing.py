"""Writing a file whole or not at all, and knowing beforehand that it can be written."""

import errno
import glob
import io
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TextIO

import psutil

from clipvqa.data.progress import log
from clipvqa.data.terminal import printable
from clipvqa.data.text import PathLike, user_path
from clipvqa.errors import ClipVQAError, first_line

_FULL = (errno.ENOSPC, errno.EDQUOT)


def check_outputs(outputs: Sequence[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """Before long work: each can be written, and none is another file of the command under any name."""
    taken = [user_path(path).resolve() for path in inputs if path]
    written = [(path, user_path(path).resolve()) for path in outputs if path]
    for path, resolved in written:
        if outer := next((other for other, place in written if place in resolved.parents), None):
            raise ClipVQAError(f"{path} lies inside {outer}, which this command also writes. Put it elsewhere.")
        if any(_is_same(resolved, other) for other in taken):
            raise ClipVQAError(f"Writing {path} would replace another file of this command. Give another name.")
        taken.append(resolved)
        check_writable(path)


def check_writable(path: PathLike) -> None:
    """A file, or a folder that files will go into. Nothing is left behind."""
    place = Path(os.path.realpath(user_path(path)))
    with _explaining(path):
        _check_replaceable(place)
        nearest = next(
            folder for folder in (place, *place.parents) if folder.is_dir() or (folder != place and folder.exists())
        )
        tempfile.TemporaryFile(dir=nearest).close()
    if any(map(os.path.exists, (place.parent / f"~${place.name}", place.parent / f".~lock.{place.name}#"))):
        log.warning("%s seems to be open in a spreadsheet. Close it, or it may not be replaced.", printable(str(path)))


@contextmanager
def replacing(path: PathLike) -> Iterator[TextIO]:
    """`replacing_bytes` for text, in UTF-8."""
    with replacing_bytes(path) as file:
        text = io.TextIOWrapper(file, "utf-8", errors="backslashreplace", newline="", write_through=True)
        yield text
        text.detach()


@contextmanager
def replacing_bytes(path: PathLike) -> Iterator[BinaryIO]:
    """Write beside `path` and move into place at the end, so that a partial file never looks finished.

    A file that is replaced keeps its permissions, and a link stays a link.
    """
    place = Path(os.path.realpath(user_path(path)))
    partial = place.parent / f".{place.name}.{os.getpid()}.partial"
    try:
        with _explaining(path):
            if place.is_dir():
                raise IsADirectoryError("it is a folder")
            _check_replaceable(place)
            place.parent.mkdir(parents=True, exist_ok=True)
            _delete_leftovers(place)
            with partial.open("wb") as file:
                with suppress(OSError):
                    shutil.copymode(place, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            _move(partial, place)
    finally:
        with suppress(OSError):
            partial.unlink()


def _move(partial: Path, place: Path) -> None:
    try:
        partial.replace(place)
    except PermissionError as error:
        partial.rename(spare := place.with_stem(f"{place.stem} (new {os.getpid()})"))
        raise ClipVQAError(
            f"{place} is in use, so the new file is {spare}. Close the old one, and rename that."
        ) from error


def _check_replaceable(place: Path) -> None:
    """A rename would heed neither. Windows refuses to open a file that Excel has."""
    if place.is_file():
        if not place.stat().st_mode & 0o222:
            raise ClipVQAError(f"{place} is read-only. Allow writing to it, or give another name.")
        place.open("r+b").close()


@contextmanager
def _explaining(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "Free some space, or give" if error.errno in _FULL else "Give"
        if isinstance(error, PermissionError):
            remedy = "Close any program that has it open, allow yourself to write there, or give"
        raise ClipVQAError(f"Can't write {path}: {first_line(error)}. {remedy} another path.") from error


def _is_same(one: Path, other: Path) -> bool:
    """Names may ignore case."""
    with suppress(OSError):
        return one.samefile(other)
    return one == other


def _delete_leftovers(path: Path) -> None:
    """The partial files of processes that were killed."""
    for leftover in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        process = leftover.name[len(path.name) + 2 : -len(".partial")]
        if process.isdecimal() and not psutil.pid_exists(int(process)):
            with suppress(OSError):
                leftover.unlink()
