"""Wide tables: a photo a row, and a question a column."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from clipvqa.base.progress import log
from clipvqa.base.text import PathLike
from clipvqa.errors import ClipVQAError
from clipvqa.tables.cells import Row

ASKED = ("question", "choices", "template", "negated")  # what a column's name may not say; one row holds them
OF_THE_ROW = ("image", "error", "fingerprint", "learned", "made_with")  # the columns that are of no one question
KEYWORDS, TAKEN = "keywords", "taken"  # columns that some tables have, and that are never read back

_OPENS_A_QUESTION = re.compile(r"(?:is|are|was|were|do|does|did|can|has|have|what|which|who|where|how)\s\w+\s\w", re.I)
_ENDINGS = ("confidence", "source", "model_answer", "reading", "objects", *ASKED)
_COMPANION = re.compile(rf"(.+)[ _]({'|'.join(_ENDINGS)})", re.I | re.S)
_ORPHAN = re.compile(
    r"\?[ _](confidence|source|model_answer|reading|objects)$", re.I
)  # of a question whose own column was deleted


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
        own |= {"model_answer": self.model_answer, "objects": f"{self.name} objects"} | {
            name: name for name in OF_THE_ROW
        }
        return {name: row.get(column) for name, column in own.items()} | self.asked | {"column": self.name}


def is_question(header: str) -> bool:
    words = [part for part in header.rpartition("?")[0].split() if re.search(r"\w", part)]
    return len(words) > 1 or bool(_OPENS_A_QUESTION.match(header))


def without_ending(header: str) -> str:
    """The name of the column that this one may stand beside."""
    return found[1] if (found := _COMPANION.fullmatch(header)) else header


def written_columns(header: Collection[str]) -> dict[str, tuple[str, str]]:
    """The columns that clipvqa wrote for a question or an id, which mean nothing else, however they are spelled.

    Each has the name that it belongs to, and its ending or "".
    """
    given = {}
    for column in header:  # a name may have ended in a space
        name, _, ending = column.rpartition(" ")
        given[name.strip(), ending] = column
    names = [n for n in header if (n, "confidence") in given and ((n, "question") in given or is_question(n))]
    beside = {given[name, end]: (name, end) for name in names for end in _ENDINGS if (name, end) in given}
    return beside | {name: (name, "") for name in names}


def keywords_cells(tags: Sequence[str], answers: Mapping[str, Iterable[Any]]) -> list[str | None]:
    """For each photo, the tags whose answer is yes."""
    rows = zip(*(answers[tag] for tag in tags), strict=True)
    return ["; ".join(tag for tag, own in zip(tags, row, strict=True) if own == "yes") or None for row in rows]


def check_names(names: Sequence[str], *others: str) -> None:
    """Before a wide table is written: these questions and ids would each read back from it."""
    taken = {"", *OF_THE_ROW, *others}
    for column in (f"{name.strip()} {ending}".strip() for name in names for ending in ("", *_ENDINGS)):
        if column in taken:
            raise ClipVQAError(f"Two columns would be named {column!r}. Give each question its own `id`.")
        taken.add(column)


def is_long(columns: Collection[str]) -> bool:
    return any(
        name in columns and f"{name} question" not in columns and f"{name}_question" not in columns
        for name in ("question", "answer", "answers")
    )


def lacks_notes(first: Row) -> bool:
    """Whether a column such as `NAME question` has no cell yet."""
    found = (_COMPANION.fullmatch(name) for name, cell in first.items() if cell is None)
    return any(part and part[2].lower() in ASKED for part in found)


def question_columns(first: Row, path: PathLike) -> list[WideColumn]:
    """None unless the table is wide. `first` has each column's first filled cell, or None.

    A column counts if its header is a question, or if it has a confidence beside it, as `scan --wide` writes an id's.
    """
    if is_long(columns := list(first)):
        return []
    known, written = set(columns), written_columns(columns)
    found = (_COMPANION.fullmatch(name) for name in columns if name not in written)
    parts = {part[0]: (part[1], part[2].lower()) for part in found if part and part[1] in known}
    parts |= {name: part for name, part in written.items() if part[1]}
    companions = {part: name for name, part in parts.items()}
    names = [
        name
        for name in columns
        if name not in parts
        and ((name, "confidence") in companions or is_question(name) or name.endswith("?"))
        and (name in written or not _ORPHAN.search(name))
    ]
    if not names:
        return []
    if "image" not in columns:
        raise ClipVQAError(f"{path} has questions as columns, and no column named image. Add it, or rename one.")
    used = {*names, *parts, *OF_THE_ROW, KEYWORDS, TAKEN}
    if others := [name for name in columns if name not in used]:
        log.warning("These columns of %s are ignored, since they are no questions: %r.", path, ", ".join(others))

    def asked(name: str) -> Row:
        given = {part: first[companions[name, part]] for part in ASKED if (name, part) in companions}
        return {"question": name} | {part: value for part, value in given.items() if value}

    def column(name: str) -> WideColumn:
        confidence, source, earlier = (companions.get((name, p), "") for p in ("confidence", "source", "model_answer"))
        return WideColumn(name, confidence, source, earlier, asked(name))

    return list(map(column, names))
