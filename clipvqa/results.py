"""What a pipeline returns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from clipvqa.base.arrays import Floats, softmax
from clipvqa.encoders.embedder import Embedder
from clipvqa.photos.images import ImageInput
from clipvqa.prompting.query import Query
from clipvqa.prompting.template import as_typed
from clipvqa.scoring.compiled import Scores
from clipvqa.scoring.sighting import Detector
from clipvqa.tables.cells import cell_list, cell_text, is_blank
from clipvqa.tables.items import Item
from clipvqa.tables.result_files import CANNOT_TELL
from clipvqa.tables.wide import ASKED, OF_THE_ROW, check_names, is_question

Marks = dict[str, Any]  # a photo's fingerprint, and whether it was learned from

_DIGITS = 6
_OPTIONAL_COLUMNS = ("id", "choices", "learned")  # only where they have a value
_COLUMNS = ("id", "image", "question", "choices", "answer", "confidence", "candidates", "template", "error")
_OF_THE_PHOTO = ("fingerprint", "learned")
_EXPLAINED_COLUMNS = ("kind", "source", "negated", "logic", "sought", "decided_by")
_MATCH = {"thing": str, "probability": float, "word": str, "region": int, "prompt": str}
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
class Match:
    """A thing that was looked for."""

    thing: str
    probability: float  # that it is there
    word: str  # that matched best: the thing's own, or for a general word a narrower one
    region: int  # where it matched best, from 1; 0 is the whole photo
    prompt: str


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
    decided_by: str | None = None  # t5, demonstration, parser, rules, user or fallback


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
    logic: str | None = None  # for a question of presence, what yes means: "animal and no person"
    sought: tuple[Match, ...] = ()
    decided_by: str | None = None  # what chose the template
    fingerprint: str | None = None  # of the photo's content
    learned: str | None = None  # if an adapter learned from this photo: LABELLED or TUNED

    def to_dict(self, explain: bool = False) -> dict[str, Any]:
        """The result as `answer --json` prints it."""
        row = {name: getattr(self, name) for name in _COLUMNS + _EXPLAINED_COLUMNS * explain + _OF_THE_PHOTO}
        shown = _EXPLAINED_CANDIDATE if explain else _CANDIDATE
        row["candidates"] = [{name: getattr(candidate, name) for name in shown} for candidate in self.candidates]
        if explain:
            row["sought"] = list(map(asdict, self.sought))
        if self.negated and self.source in ("user", None):
            row["negated"] = self.negated  # so that the row can be asked again
        row["choices"] = self.choices and list(self.choices)
        return {name: value for name, value in row.items() if name not in _OPTIONAL_COLUMNS or value is not None}


def result_columns(items: Sequence[Item], explain: bool, adapted: bool = False) -> dict[str, object]:
    """The columns of these items' results, each with its type."""
    skipped = [name for name in ("id", "choices") if all(getattr(item, name) is None for item in items)]
    numbered = all(item.id is None or (type(item.id) is int and abs(item.id) < 2**63) for item in items)
    types = {
        "id": int if numbered else str,
        "choices": [str],
        "confidence": float,
        "sought": [_MATCH],
        "candidates": [_EXPLAINED_CANDIDATE if explain else _CANDIDATE],
    }
    more = _EXPLAINED_COLUMNS if explain else ("negated",) * any(item.negated for item in items)
    return {name: types.get(name, str) for name in _COLUMNS + more if name not in skipped} | _last_columns(adapted)


def wide_columns(questions: Sequence[Item], adapted: bool = False) -> dict[str, object]:
    """A photo's row has an answer and a confidence for each question."""
    columns: dict[str, object] = {"image": str}
    check_names(names := list(map(_column_name, questions)))
    for name in names:
        columns |= {name: str, f"{name} confidence": float}
    return columns | {"error": str} | _last_columns(adapted)


def _last_columns(adapted: bool) -> dict[str, object]:
    """The first row alone has `made_with`."""
    return dict.fromkeys(["fingerprint", *["learned"] * adapted, "made_with"], str)


def wide_notes(questions: Sequence[Item]) -> dict[str, Any]:
    """What the columns' names leave out of their questions. The first row holds it, so that the table reads back."""
    notes: dict[str, Any] = {}
    for asked in questions:
        name, parts = _column_name(asked), {part: getattr(asked, part) for part in ASKED}
        parts["choices"] = list(map(cell_text, cell_list(asked.choices))) or None
        parts["question"] = None if name == asked.question and is_question(name) else asked.question
        notes |= {f"{name} {part}": value for part, value in parts.items() if not is_blank(value)}
    return notes


@dataclass(frozen=True)
class Block:
    """Some photos of a scan, with every question's scores for those that could be read."""

    images: Sequence[ImageInput]
    errors: Sequence[str | None]
    questions: Sequence[Item]
    scores: Sequence[Scores]  # none if no photo could be read
    min_confidence: float
    marks: Sequence[Marks]  # of those that could be read
    vectors: Mapping[Embedder, Floats] = field(default_factory=dict, repr=False)

    def answers(self, top_k: int) -> Iterator[list[Answer]]:
        """Each photo's."""
        paths = [Item(image, "").path for image in self.images]
        read = [path for path, error in zip(paths, self.errors, strict=True) if not error]
        columns = [
            answers_of(question, read, self.marks, scores, top_k, self.min_confidence)
            for question, scores in zip(self.questions, self.scores, strict=False)
        ]
        rows = map(list, zip(*columns, strict=True))
        for image, error in zip(self.images, self.errors, strict=True):
            yield [failed_answer(replace(q, image=image), error) for q in self.questions] if error else next(rows)

    def wide_rows(self) -> Iterator[dict[str, Any]]:
        names = [name for name in wide_columns(self.questions) if name not in OF_THE_ROW]
        columns: list[list[Any]] = []
        for scores in self.scores:
            best, answers = scores.best, (*scores.question.answers, CANNOT_TELL)
            confidences = scores.confidences[np.arange(len(best)), best].round(_DIGITS)
            given = np.where(confidences >= self.min_confidence, best, -1)
            columns += [[answers[n] for n in given.tolist()], confidences.tolist()]
        rows, marks = zip(*columns, strict=True), iter(self.marks)
        for image, error in zip(self.images, self.errors, strict=True):
            cells = dict.fromkeys(names) if error else dict(zip(names, next(rows), strict=True))
            yield {"image": image, **cells, "error": error, **({"fingerprint": None} if error else next(marks))}


def answers_of(
    item: Item, images: Sequence[str | None], marks: Sequence[Marks], scores: Scores, top_k: int, min_confidence: float
) -> Iterator[Answer]:
    """One question's answer for each photo of a block, or for one photo's scores."""
    question, kept = scores.question, scores.question.candidates
    priors = softmax(kept.log_priors).round(_DIGITS).tolist() if kept.log_priors else [None] * len(kept.answers)
    said, ranking = statement_of(item, question.query), np.atleast_2d(scores.ranking)[:, :top_k]
    shared: dict[str, Any] = {
        name: getattr(said, name) for name in ("template", "kind", "source", "negated", "decided_by")
    }
    shared |= {
        "id": item.id,
        "choices": question.query.choices or None,
        "logic": str(question.query.sought or "") or None,
    }
    arrays = scores.confidences.round(_DIGITS), scores.cosines.round(_DIGITS), scores.shortlisted
    ranked = (np.take_along_axis(np.atleast_2d(array), ranking, 1).tolist() for array in arrays)
    found = scores.found.astype(float).round(_DIGITS).reshape(len(ranking), len(question.things), 3).tolist()
    for image, own, shortlist, things, *row in zip(
        images, marks, np.atleast_2d(scores.shortlisted), found, ranking.tolist(), *ranked, strict=True
    ):
        best = tuple(
            Candidate(kept.answers[n], confidence, question.prompt(n, stated), priors[n], cosine)
            for n, confidence, cosine, stated in zip(*row, strict=True)
        )
        answer = best[0].answer if best[0].confidence >= min_confidence else CANNOT_TELL
        trace = Trace(kept.pool, kept.answers, question.finalists(shortlist))
        sought = tuple(
            _match(question.detector, name, *seen) for name, seen in zip(question.things, things, strict=True)
        )
        yield Answer(
            image, item.question, answer, best[0].confidence, best, trace=trace, sought=sought, **shared, **own
        )


def _match(detector: Detector, thing: str, probability: float, view: float, word: float) -> Match:
    name = detector.lexicon.words(thing)[int(word)]
    return Match(thing, probability, name, int(view), detector.caption(name))


def failed_answer(item: Item, error: str) -> Answer:
    """It keeps the choices and the template, so that `batch` can ask the same again from the results."""
    choices = tuple(map(cell_text, cell_list(item.choices))) or None
    template, negated = (None if is_blank(text) else str(text) for text in (item.template, item.negated))
    return Answer(
        item.path, item.question, template=template, negated=negated, id=item.id, error=error, choices=choices
    )


def statement_of(item: Item, query: Query) -> Statement:
    template = query.template
    text, negated = template.text, template.negated
    if template.source != "user":
        text, negated = as_typed(text, item.question), negated and as_typed(negated, item.question)
    confidence = round(template.confidence, _DIGITS) if template.source == "t5" else None
    kind, decider = query.question.kind.value, template.decided_by or template.source
    return Statement(item.question, kind, text, template.source, negated, confidence, decided_by=decider)


def _column_name(asked: Item) -> str:
    return asked.question if asked.id is None else str(asked.id)
