"""Writing a file whole or not at all, and knowing beforehand that it can be written."""

import errno
import glob
import io
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count, filterfalse
from pathlib import Path
from typing import BinaryIO, NoReturn, TextIO

import psutil

from clipvqa.base.digests import content_digest
from clipvqa.base.progress import log
from clipvqa.base.terminal import printable
from clipvqa.base.text import PathLike, user_path
from clipvqa.errors import ClipVQAError, first_line

_FULL = (errno.ENOSPC, errno.EDQUOT)


@dataclass(frozen=True)
class Output:
    """A path that the user named, and that `Outputs` has found safe to write."""

    path: PathLike
    replaces: str | None = None  # the digest of the file that is there
    keeps_it: bool = False  # under another name, since it may have been edited

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __str__(self) -> str:
        return os.fspath(self.path)


def digest_at(place: Path) -> str | None:
    """None where nothing can be lost."""
    return content_digest(place) if place.is_file() and place.stat().st_size else None


def is_sealed(place: Path, digest: str) -> bool:
    """Whether clipvqa wrote this content there. Not every format has room to say so, but a hidden file does."""
    with suppress(OSError):
        return digest.encode() in _seal_of(place).read_bytes().split()
    return False


def check_writable(path: PathLike) -> None:
    """A file, or a folder that files will go into. Nothing is left behind."""
    place = Path(os.path.realpath(user_path(path)))
    with explaining(path):
        _check_replaceable(place)
        nearest = next(
            folder for folder in (place, *place.parents) if folder.is_dir() or (folder != place and folder.exists())
        )
        # Where an ACL on Windows denies it, tempfile would try two billion names.
        (probe := nearest / f".clipvqa.{os.getpid()}.{secrets.token_hex(4)}.partial").open("xb").close()
        probe.unlink()
        delete_leftovers(nearest.glob(".clipvqa.*.partial"), ".clipvqa.")
    if any(map(os.path.exists, (place.parent / f"~${place.name}", place.parent / f".~lock.{place.name}#"))):
        log.warning("%s seems to be open in a spreadsheet. Close it, or it may not be replaced.", printable(str(path)))


def is_writable(path: PathLike) -> bool:
    """By trying, since os.access knows nothing of ACLs."""
    with suppress(ClipVQAError):
        check_writable(path)
        return True
    return False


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
        with explaining(path):
            if place.is_dir():
                raise IsADirectoryError("it is a folder")
            _check_replaceable(place)
            place.parent.mkdir(parents=True, exist_ok=True)
            delete_leftovers(place.parent.glob(f".{glob.escape(place.name)}.*.partial"), f".{place.name}.")
            with partial.open("wb") as file:
                with suppress(OSError):
                    shutil.copymode(place, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            if isinstance(path, Output):
                _seal(path, partial, place)
            _move(partial, place)
    finally:
        with suppress(OSError):
            partial.unlink()


def _seal(output: Output, partial: Path, place: Path) -> None:
    """The seal comes first and keeps the old digest, so that a kill between the two leaves a file that is ours."""
    old = digest_at(place)
    is_ours = bool(old and is_sealed(place, old))
    if old and not is_ours and old != output.replaces:
        _set_aside(partial, place, "was changed meanwhile", "Keep the one that you want")
    if old and output.keeps_it:
        keep_a_copy(place)
    with suppress(ClipVQAError), replacing(_seal_of(place)) as file:  # without it, the next run only asks
        print(content_digest(partial), *[old] * is_ours, file=file)


def keep_a_copy(place: Path) -> None:
    shutil.copyfile(place, kept := _beside(place, "earlier"))
    log.warning("%s is replaced. In case it was edited, it is kept as %s.", printable(place.name), printable(kept.name))


def _seal_of(place: Path) -> Path:
    return place.with_name(f".{place.name}.clipvqa")


def _move(partial: Path, place: Path) -> None:
    try:
        partial.replace(place)
    except PermissionError:
        _set_aside(partial, place, "is in use", "Close the old one, and rename that")


def _set_aside(partial: Path, place: Path, cause: str, remedy: str) -> NoReturn:
    partial.rename(spare := _beside(place, "new"))
    raise ClipVQAError(f"{place} {cause}, so the new file is {spare}. {remedy}.")


def _beside(place: Path, note: str) -> Path:
    names = (place.with_stem(f"{place.stem} ({note}{f' {n}' * (n > 1)})") for n in count(1))
    return next(filterfalse(os.path.lexists, names))


def _check_replaceable(place: Path) -> None:
    """A rename would heed neither. Windows refuses to open a file that Excel has."""
    if place.is_file():
        if not place.stat().st_mode & 0o222:
            raise ClipVQAError(f"{place} is read-only. Allow writing to it, or give another name.")
        place.open("r+b").close()


@contextmanager
def explaining(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "Free some space, or give" if error.errno in _FULL else "Give"
        if isinstance(error, PermissionError):
            remedy = "Close any program that has it open, allow yourself to write there, or give"
        raise ClipVQAError(f"Can't write {path}: {first_line(error)}. {remedy} another path.") from error


def delete_leftovers(partials: Iterable[Path], prefix: str) -> None:
    """Those of processes that were killed. In each name, the process's number follows the prefix."""
    for leftover in partials:
        process = leftover.name.removeprefix(prefix).partition(".")[0]
        if process.isdecimal() and not psutil.pid_exists(int(process)):
            with suppress(OSError):
                shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
