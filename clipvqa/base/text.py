"""Paths and text files: the user's, and those that ship with the package."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from math import inf
from pathlib import Path
from typing import Any, BinaryIO
from unicodedata import normalize

import charset_normalizer

from clipvqa.errors import ClipVQAError, first_line

PathLike = str | os.PathLike[str]

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BLOCK = 1 << 20  # bytes


def user_path(path: PathLike) -> Path:
    """With "~" expanded, and as it is stored. Path.expanduser would raise on a name such as Excel's "~$table.csv"."""
    if not isinstance(path, str | os.PathLike):
        raise ClipVQAError(f"{path!r:.60} is no path. Give a text or a Path.")
    return Path(as_stored(os.path.expanduser(path), in_a_cell=False))  # noqa: PTH111


def as_stored(path: str, in_a_cell: bool = True) -> str:
    """A path as the disk spells it, if that differs. Accents may be composed or not, and a table writes a byte that
    is not UTF-8 as an escape. In a cell, spaces around a name are stray unless the disk has them too.
    """
    is_padded = in_a_cell and re.search(r"(?:^|[/\\])\s|\s(?:$|[/\\])", path)
    if (path.isascii() and "\\udc" not in path and not is_padded) or os.path.lexists(path):
        return path
    stored = ""
    for part in Path(unescaped(path)).parts:
        names = [part, part.strip()] if is_padded else [part]
        forms = [form for name in names for form in (name, normalize("NFD", name), normalize("NFC", name))]
        there = (form for form in forms if os.path.lexists(os.path.join(stored, form)))  # noqa: PTH118
        stored = os.path.join(stored, next(there, names[-1]))  # noqa: PTH118
    return stored if is_padded or os.path.lexists(os.path.dirname(stored) or ".") else path  # noqa: PTH120


def shared_start(sequences: Iterable[Sequence[str]]) -> int:
    """How many of their first parts are the same in all."""
    return sum(1 for _ in takewhile(lambda parts: len(set(parts)) == 1, zip(*sequences, strict=False)))


def unescaped(path: str) -> str:
    return re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda found: chr(int(found[1], 16)), path)


def bundled(folder: str) -> Path:
    """`templates` or `answer_vocab`: inside the package once installed, beside it in a checkout."""
    package = Path(__file__).parent.parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def read_text(path: PathLike) -> str:
    return "".join(read_lines(path))


def read_lines(path: PathLike) -> Iterator[str]:
    """With their ends, from a file in UTF-8, UTF-16 or Windows-1252, which is unzipped if its name ends in .gz."""
    path = user_path(path)
    try:
        with path.open("rb") as stored:
            file: Any = stored if stored.seekable() else io.BytesIO(stored.read())
            file = gzip.GzipFile(fileobj=file) if path.suffix.lower() == ".gz" else file
            matches = charset_normalizer.from_bytes(_telling_block(file), cp_isolation=_ENCODINGS, threshold=inf)
            match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)  # it fits most bytes
            if match is None:
                raise UnicodeError
            file.seek(0)
            with io.TextIOWrapper(file, match.encoding.replace("utf_8", "utf_8_sig"), newline="") as text:
                yield from text
    except UnicodeError as error:
        raise ClipVQAError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.") from error
    except (OSError, EOFError, zlib.error) as error:
        raise ClipVQAError(f"Can't read {path}: {first_line(error)}. Check the path and the file.") from error


def _telling_block(file: BinaryIO) -> bytearray:
    """The first that is not all ASCII. It ends in two ASCII bytes, and so never inside a character."""
    while (block := bytearray(file.read(_BLOCK))) and block.isascii():
        pass
    while not block[-2:].isascii() and (pair := file.read(2)):
        block += pair
    return block
