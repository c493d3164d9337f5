"""Wide tables: a photo a row, and a question a column."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from clipvqa.data.cells import Row
from clipvqa.data.progress import log
from clipvqa.data.text import PathLike
from clipvqa.errors import ClipVQAError

ASKED = ("question", "choices", "template", "negated")  # what a column's name may not say; one row holds them
OF_THE_ROW = ("image", "error", "fingerprint", "learned", "made_with")  # the columns that are of no one question

_OPENS_A_QUESTION = re.compile(r"(?:is|are|was|were|do|does|did|can|has|have|what|which|who|where|how) \w+ \w", re.I)
_COMPANION = re.compile(rf"(.+)[ _](confidence|source|model_answer|{'|'.join(ASKED)})", re.I | re.S)
_ORPHAN = re.compile(r"\?[ _](confidence|source|model_answer)$", re.I)  # of a question whose own column was deleted


@dataclass(frozen=True)
class WideColumn:
    name: str
    confidence: str  # the name of that column, or ""
    source: str  # likewise
    model_answer: str  # likewise
    asked: Row  # its question, and any choices and template

    def cell(self, row: Row) -> Row:
        """As a row of a long table."""
        own = {"answer": self.name, "confidence": self.confidence, "source": self.source}
        own |= {"model_answer": self.model_answer} | {name: name for name in OF_THE_ROW}
        return {name: row.get(column) for name, column in own.items()} | self.asked | {"column": self.name}


def is_question(header: str) -> bool:
    words = [part for part in header.rpartition("?")[0].split(" ") if re.search(r"\w", part)]
    return len(words) > 1 or bool(_OPENS_A_QUESTION.match(header))


def without_ending(header: str) -> str:
    """The name of the column that this one may stand beside."""
    return found[1] if (found := _COMPANION.fullmatch(header)) else header


def is_long(columns: Sequence[str]) -> bool:
    return any(name in columns and f"{name}_question" not in columns for name in ("question", "answer", "answers"))


def question_columns(columns: Sequence[str], rows: Sequence[Row], path: PathLike) -> list[WideColumn]:
    """None unless the table is wide.

    A column counts if its header is a question, or if it has a confidence beside it, as `scan --wide` writes an id's.
    """
    if is_long(columns):
        return []
    parts = {name: found for name in columns if (found := _COMPANION.fullmatch(name)) and found[1] in columns}
    companions = {(found[1], found[2].lower()): name for name, found in parts.items()}
    names = [
        name
        for name in columns
        if name not in parts
        and not _ORPHAN.search(name)
        and ((name, "confidence") in companions or is_question(name) or name.endswith("?"))
    ]
    if not names:
        return []
    if "image" not in columns:
        raise ClipVQAError(f"{path} has questions as columns, and no column named image. Add it, or rename one.")
    if others := [name for name in columns if name not in (*names, *parts, *OF_THE_ROW)]:
        log.warning("These columns of %s are ignored, since they are no questions: %r.", path, ", ".join(others))
    if not any(row.get(name) not in (None, "") for row in rows for name in (*names, "error")):
        raise ClipVQAError(f"No question's column of {path} is filled. Fill in the answers, and save the file.")

    def asked(name: str) -> Row:
        own = {part: companions[name, part] for part in ASKED if (name, part) in companions}
        given = {part: next(filter(None, (row.get(column) for row in rows)), None) for part, column in own.items()}
        return {"question": name} | {part: value for part, value in given.items() if value}

    def column(name: str) -> WideColumn:
        confidence, source, earlier = (companions.get((name, p), "") for p in ("confidence", "source", "model_answer"))
        return WideColumn(name, confidence, source, earlier, asked(name))

    return list(map(column, names))
