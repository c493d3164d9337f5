"""A photo's content as a table names it, so that a row follows its photo and never passes to another."""

import re
from contextlib import suppress

from clipvqa.base.digests import digest
from clipvqa.errors import RowError
from clipvqa.photos.images import open_picture

PREFIX, LENGTH = "sha", 16  # the letters keep a spreadsheet from taking it for a number


def fingerprint_of(file_digest: str) -> str:
    return PREFIX + file_digest[:LENGTH]


def marks_of(fingerprint: str | None) -> set[str]:
    """A fingerprint is one mark or several. Two are of one photo if they share any. A user's own column has none."""
    return set(re.findall(rf"\b(?:{PREFIX}[0-9a-f]{{{LENGTH}}}|px[0-9a-f]{{12}})\b", (fingerprint or "").lower()))


def file_mark(path: str) -> str | None:
    """None for a file that can't be read."""
    with suppress(RowError):
        return fingerprint_of(open_picture(path).digest)
    return None


def pixel_mark(path: str) -> str | None:
    """It outlasts a rating or a keyword that a photo manager writes into the file. Only labels are worth its cost."""
    with suppress(RowError):
        return "px" + digest(open_picture(path).decode().tobytes())[:12]
    return None
