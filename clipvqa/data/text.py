"""Text files: the user's, and those that ship with the package."""

import glob
import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TextIO

import charset_normalizer
import psutil

from clipvqa.errors import ClipVQAError, first_line

PathLike = str | os.PathLike[str]


def user_path(path: PathLike) -> Path:
    """With "~" expanded. Path.expanduser would raise on a name such as Excel's "~$table.csv"."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def bundled(folder: str) -> Path:
    """`templates` or `answer_vocab`: inside the package once installed, beside it in a checkout."""
    package = Path(__file__).parent.parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def read_text(path: PathLike) -> str:
    """A file in UTF-8, UTF-16 or Windows-1252, unzipped if its name ends in .gz."""
    path = user_path(path)
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
    except (OSError, EOFError, zlib.error) as error:
        raise ClipVQAError(f"Can't read {path}: {first_line(error)}. Check the path and the file.") from error
    matches = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0)
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)  # which fits almost any bytes
    if match is None:
        raise ClipVQAError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(match)


@contextmanager
def replacing(path: PathLike) -> Iterator[TextIO]:
    """`replacing_bytes` for text, in UTF-8."""
    with replacing_bytes(path) as file:
        text = io.TextIOWrapper(file, "utf-8", errors="backslashreplace", newline="", write_through=True)
        yield text
        text.detach()


@contextmanager
def replacing_bytes(path: PathLike) -> Iterator[BinaryIO]:
    """Write beside `path` and move into place at the end, so that a partial file never looks finished."""
    path = user_path(path)
    partial = path.parent / f".{path.name}.{os.getpid()}.partial"
    try:
        if path.is_dir():
            raise IsADirectoryError("it is a folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        _delete_leftovers(path)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise ClipVQAError(f"Can't write {path}: {first_line(error)}. Free some space or give another path.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def _delete_leftovers(path: Path) -> None:
    """The partial files of processes that were killed."""
    for leftover in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        process = leftover.name[len(path.name) + 2 : -len(".partial")]
        if process.isdecimal() and not psutil.pid_exists(int(process)):
            with suppress(OSError):
                leftover.unlink()
