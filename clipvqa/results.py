"""Results: in columns for files, and as objects for Python callers."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from clipvqa.base.arrays import Array, softmax
from clipvqa.photos.images import Picture
from clipvqa.photos.notebook import answer_html, photo_html
from clipvqa.prompting.query import Query
from clipvqa.prompting.reading import reading_of
from clipvqa.prompting.template import as_typed
from clipvqa.scoring.compiled import Object, Scores
from clipvqa.scoring.matching import Matcher
from clipvqa.tables.answers import NOT_THERE
from clipvqa.tables.cells import cell_list, cell_text, is_blank
from clipvqa.tables.items import Item
from clipvqa.tables.result_columns import DIGITS
from clipvqa.tables.wide import ASKED, check_names, is_question

Columns = dict[str, list[Any]]

_OPTIONAL_COLUMNS = ("id", "choices", "learned")  # only where they have a value
_COLUMNS = ("id", "image", "question", "choices", "answer", "confidence", "candidates", "template", "error")
_OF_THE_PHOTO = ("fingerprint", "learned")
_OF_THE_READING = {"reading": str, "objects": [{"name": str, "box": [int], "probability": float, "meets": bool}]}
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
    reading: str | None = None  # how the question was understood
    objects: tuple[Object, ...] = ()  # the single things that the answer rests on

    def showing(self, picture: Picture) -> "Answer":
        """A notebook can then draw a photo that has no path. It is no field, so that answers compare without it."""
        vars(self)["_picture"] = picture
        return self

    def _repr_html_(self) -> str:
        others = ", ".join(f"{c.answer} ({c.confidence:.0%})" for c in self.candidates if c.answer != self.answer)
        notes = [f"Read as: {self.reading}."] * bool(self.reading) + [f"Also: {others}."] * bool(others)
        said = answer_html(str(self.question), self.error or f"{self.answer} ({self.confidence:.0%})", notes)
        photo = vars(self).get("_picture") or self.image or ""
        return said + photo_html(photo, self.fingerprint, list(map(asdict, self.objects)))

    def to_dict(self, explain: bool = False) -> dict[str, Any]:
        """The result as `answer --json` prints it."""
        row = {name: getattr(self, name) for name in _COLUMNS + _EXPLAINED_COLUMNS * explain + _OF_THE_PHOTO}
        shown = _EXPLAINED_CANDIDATE if explain else _CANDIDATE
        row["candidates"] = [{name: getattr(candidate, name) for name in shown} for candidate in self.candidates]
        row |= {"reading": self.reading, "objects": _objects(self.objects)}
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
    return (
        {name: types.get(name, str) for name in _COLUMNS + more if name not in skipped}
        | _last_columns(adapted)
        | _OF_THE_READING
    )


def wide_columns(questions: Sequence[Item], adapted: bool = False) -> dict[str, object]:
    """A photo's row has an answer and a confidence for each question."""
    columns: dict[str, object] = {"image": str}
    check_names(names := list(map(column_name, questions)))
    for name in names:
        columns |= {name: str, f"{name} confidence": float}
    return columns | {"error": str} | _last_columns(adapted)


def reading_columns(name: str, query: Query) -> dict[str, object]:
    """Of a wide table, after all its others. The first row alone has the reading."""
    return {f"{name} {part}": kind for part, kind in _OF_THE_READING.items() if part == "reading" or query.has_boxes}


def objects_of(scores: Scores) -> list[list[dict[str, Any]] | None]:
    """For each photo of a block."""
    return [None if absent else _objects(own) for (own,), absent in zip(scores.objects, scores.absent, strict=True)]


def _objects(objects: Sequence[Object] | None) -> list[dict[str, Any]] | None:
    return [vars(own) | {"box": list(own.box)} for own in objects] if objects else None


def _last_columns(adapted: bool) -> dict[str, object]:
    """The first row alone has `made_with`."""
    return dict.fromkeys(["fingerprint", *["learned"] * adapted, "made_with"], str)


def wide_notes(questions: Sequence[Item]) -> dict[str, Any]:
    """What the columns' names leave out of their questions. The first row holds it, so that the table reads back."""
    notes: dict[str, Any] = {}
    for asked in questions:
        name, parts = column_name(asked), {part: getattr(asked, part) for part in ASKED}
        parts["choices"] = list(map(cell_text, cell_list(asked.choices))) or None
        parts["question"] = None if name == asked.question and is_question(name) else asked.question
        notes |= {f"{name} {part}": value for part, value in parts.items() if not is_blank(value)}
    return notes


def long_cells(item: Item, scores: Scores, top_k: int, min_confidence: float, explain: bool) -> Columns:
    """One question's rows, for each photo of a block."""
    question, kept, ranking = scores.question, scores.question.candidates, scores.ranking[:, :top_k]

    def ranked(array: Array) -> list[list[Any]]:
        return list(np.take_along_axis(np.broadcast_to(array, scores.log_probs.shape), ranking, 1).tolist())

    parts = {"answer": ranked(np.array(kept.answers, object)), "confidence": ranked(scores.confidences.round(DIGITS))}
    said = statement_of(item, question.query)
    shared = {"id": item.id, "question": item.question, "choices": list(question.query.choices) or None}
    shared |= {"template": said.template, "negated": said.negated if explain or said.source == "user" else None}
    shared["reading"] = reading_of(question.query)
    found: Columns = {"objects": objects_of(scores)}
    if explain:
        prompts = zip(ranking.tolist(), ranked(scores.shortlisted), strict=True)
        parts["prompt"] = [list(map(question.prompt, *row)) for row in prompts]
        parts["prior"] = ranked(softmax(kept.log_priors).round(DIGITS) if kept.log_priors else np.array(None))
        parts["image_score"] = ranked(scores.cosines.round(DIGITS))
        shared |= {name: getattr(said, name) for name in ("kind", "source", "decided_by")}
        shared["logic"] = str(question.query.sought or "") or None
        seen = scores.found.astype(float).round(DIGITS).tolist()
        found["sought"] = [
            [_match(question.matcher, *own) for own in zip(question.things, row, strict=True)] for row in seen
        ]
    rows = zip(*parts.values(), strict=True)
    found["candidates"] = [[dict(zip(parts, own, strict=True)) for own in zip(*row, strict=True)] for row in rows]
    for n in np.flatnonzero(scores.absent).tolist():
        absent = found["candidates"][n][0] | {"answer": NOT_THERE, "confidence": round(scores.absent[n], DIGITS)}
        found["candidates"][n] = [absent, *found["candidates"][n]][:top_k]
    found |= scores.cells(min_confidence)
    return found | {name: [value] * len(ranking) for name, value in shared.items()}


def answers_of(item: Item, scores: Scores, top_k: int, min_confidence: float, photos: Columns) -> Iterator[Answer]:
    """The same rows for a Python caller. `photos` are their photos' own cells."""
    cells, question = long_cells(item, scores, top_k, min_confidence, explain=True) | photos, scores.question
    for shortlisted, *values in zip(scores.shortlisted, *cells.values(), strict=True):
        row = dict(zip(cells, values, strict=True))
        row["candidates"] = tuple(Candidate(**own) for own in row["candidates"])
        row |= {"sought": tuple(Match(**own) for own in row["sought"]), "choices": question.query.choices or None}
        row["objects"] = tuple(Object(**own | {"box": tuple(own["box"])}) for own in row["objects"] or ())
        yield Answer(**row, trace=Trace(question.candidates.pool, question.answers, question.finalists(shortlisted)))


def _match(matcher: Matcher, thing: str, found: list[float]) -> dict[str, Any]:
    probability, view, word = found
    name = matcher.lexicon.words(thing)[int(word)]
    return dict(zip(_MATCH, (thing, probability, name, int(view), matcher.caption(name)), strict=True))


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
    confidence = round(template.confidence, DIGITS) if template.source == "t5" else None
    kind, decider = query.question.kind.value, template.decided_by or template.source
    return Statement(item.question, kind, text, template.source, negated, confidence, decided_by=decider)


def column_name(asked: Item) -> str:
    return asked.question if asked.id is None else str(asked.id)
