"""What a pipeline returns."""

from dataclasses import dataclass, field
from typing import Any

CANNOT_TELL = "cannot tell"
OPTIONAL_COLUMNS = ("id", "choices")  # only where the input had them
COLUMNS = ("id", "image", "question", "choices", "answer", "confidence", "candidates", "template", "error")
EXPLAINED_COLUMNS = ("kind", "source", "negated")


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
        row = {name: getattr(self, name) for name in COLUMNS + EXPLAINED_COLUMNS * explain}
        shown = ("answer", "confidence") + ("prompt", "prior", "image_score") * explain
        row["candidates"] = [{name: getattr(candidate, name) for name in shown} for candidate in self.candidates]
        row["choices"] = self.choices and list(self.choices)
        return {name: value for name, value in row.items() if name not in OPTIONAL_COLUMNS or value is not None}
