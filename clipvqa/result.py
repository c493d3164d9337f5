"""What a pipeline returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from clipvqa.data.items import Item
from clipvqa.errors import ClipVQAError

CANNOT_TELL = "cannot tell"
_OPTIONAL_COLUMNS = ("id", "choices")  # only where the input had them
_COLUMNS = ("id", "image", "question", "choices", "answer", "confidence", "candidates", "template", "error")
_EXPLAINED_COLUMNS = ("kind", "source", "negated")
_CANDIDATE = {"answer": str, "confidence": float}
_EXPLAINED_CANDIDATE = _CANDIDATE | {"prompt": str, "prior": float, "image_score": float}


@dataclass(frozen=True)
class Candidate:
    answer: str
    confidence: float
    prompt: str  # the last text that was compared with the image
    prior: float | None  # its probability before the image is seen; None where all candidates start level
    image_score: float  # the cosine between the image and the prompt


@dataclass(frozen=True)
class Statement:
    """A question's template. Only `question` and `error` are set if the question is unusable."""

    question: str
    kind: str | None = None
    template: str | None = None
    source: str | None = None
    negated: str | None = None
    confidence: float | None = None  # T5's, for its own templates
    error: str | None = None


@dataclass(frozen=True)
class Trace:
    """The answers that were still in the running after each stage."""

    pool: tuple[str, ...]
    kept: tuple[str, ...]
    shortlist: tuple[str, ...]


@dataclass(frozen=True)
class Answer:
    image: str | None  # the path as given; None for bytes or a PIL image
    question: str
    answer: str | None = None  # None only with an error; CANNOT_TELL below the least confidence asked for
    confidence: float | None = None
    candidates: tuple[Candidate, ...] = ()
    template: str | None = None
    error: str | None = None
    id: int | str | None = None
    kind: str | None = None
    source: str | None = None  # of the template
    negated: str | None = None
    trace: Trace | None = field(default=None, repr=False)
    choices: tuple[str, ...] | None = None

    def to_dict(self, explain: bool = False) -> dict[str, Any]:
        """The result as `answer --json` prints it."""
        row = {name: getattr(self, name) for name in _COLUMNS + _EXPLAINED_COLUMNS * explain}
        shown = _EXPLAINED_CANDIDATE if explain else _CANDIDATE
        row["candidates"] = [{name: getattr(candidate, name) for name in shown} for candidate in self.candidates]
        if self.negated and self.source in ("user", None):
            row["negated"] = self.negated  # so that the row can be asked again
        row["choices"] = self.choices and list(self.choices)
        return {name: value for name, value in row.items() if name not in _OPTIONAL_COLUMNS or value is not None}


def result_columns(items: Sequence[Item], explain: bool) -> dict[str, object]:
    """The columns of these items' results, each with its type."""
    skipped = [name for name in _OPTIONAL_COLUMNS if all(getattr(item, name) is None for item in items)]
    numbered = all(item.id is None or (type(item.id) is int and abs(item.id) < 2**63) for item in items)
    types = {
        "id": int if numbered else str,
        "choices": [str],
        "confidence": float,
        "candidates": [_EXPLAINED_CANDIDATE if explain else _CANDIDATE],
    }
    more = _EXPLAINED_COLUMNS if explain else ("negated",) * any(item.negated for item in items)
    return {name: types.get(name, str) for name in _COLUMNS + more if name not in skipped}


def wide_columns(questions: Sequence[Item]) -> dict[str, object]:
    """A photo's row has an answer and a confidence for each question."""
    columns: dict[str, object] = {"image": str}
    for name in map(_column_name, questions):
        for column, kind in ((name, str), (f"{name} confidence", float)):
            if column in (*columns, "error"):
                raise ClipVQAError(f"Two columns would be named {column!r}. Give each question its own `id`.")
            columns[column] = kind
    return columns | {"error": str}


def wide_row(answers: Sequence[Answer]) -> dict[str, Any]:
    row: dict[str, Any] = {"image": answers[0].image}
    for answer in answers:
        row |= {(name := _column_name(answer)): answer.answer, f"{name} confidence": answer.confidence}
    return row | {"error": " ".join(dict.fromkeys(answer.error for answer in answers if answer.error)) or None}


def _column_name(asked: Item | Answer) -> str:
    return asked.question if asked.id is None else str(asked.id)
