"""Wide tables: a photo a row, and a question a column."""

import re
from typing import Any

from clipvqa.data.progress import log
from clipvqa.data.text import PathLike
from clipvqa.errors import ClipVQAError

_OPENS_A_QUESTION = re.compile(r"(?:is|are|was|were|do|does|did|can|has|have|what|which|who|where|how) \w+ \w", re.I)
_CONFIDENCE = re.compile(r"[ _]confidence$", re.I)


def is_question(header: str) -> bool:
    return bool(re.search(r"\w.* .*\w.*\?", header) or _OPENS_A_QUESTION.match(header))


def long_form(rows: list[dict[str, Any]], path: PathLike) -> list[dict[str, Any]]:
    """A row for each filled cell, and for each cell of a photo that failed. Nothing unless the table is wide.

    A column counts if its header is a question, or if it has a confidence beside it, as `scan --wide` writes an id's.
    """
    columns = dict.fromkeys(name for row in rows for name in row)
    if {"question", "answer", "answers"}.intersection(columns):
        return []
    confidences = {_CONFIDENCE.sub("", name): name for name in columns if _CONFIDENCE.search(name)}
    asked = [
        name
        for name in columns
        if name not in confidences.values() and (name in confidences or is_question(name) or name.endswith("?"))
    ]
    if asked and "image" not in columns:
        raise ClipVQAError(f"{path} has questions as columns, and no column named image. Add it, or rename one.")
    if asked and (
        others := [name for name in columns if name not in (*asked, *confidences.values(), "image", "error")]
    ):
        log.warning("These columns of %s are ignored, since they are no questions: %r.", path, ", ".join(others))
    found = [
        {"image": row.get("image"), "question": name, "answer": row.get(name), "error": row.get("error")}
        | {"confidence": row.get(confidences.get(name, ""))}
        for row in rows
        for name in asked
        if row.get(name) not in (None, "") or row.get("error")
    ]
    if asked and not found:
        raise ClipVQAError(f"No question's column of {path} is filled. Fill in the answers, and save the file.")
    return found
