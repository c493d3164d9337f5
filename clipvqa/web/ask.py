"""The tab Ask: one photo, one question, and the reasons for the answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from clipvqa.errors import ClipVQAError
from clipvqa.photos.crops import full_size
from clipvqa.photos.images import Picture, open_upload
from clipvqa.photos.thumbnails import data_address, small_jpeg
from clipvqa.pipeline import Pipeline
from clipvqa.prompting.query import read_choices
from clipvqa.results import Answer
from clipvqa.tables.answers import NOT_THERE
from clipvqa.tables.items import Item
from clipvqa.tables.result_files import CANNOT_TELL
from clipvqa.web.workspace import Reply, Workspace


class FieldError(ClipVQAError):
    """A fault in one of the tab's fields."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


def upload(space: Workspace, name: str, data: bytes) -> Reply:
    """The photo stays in memory."""
    picture = open_upload(name, data)
    picture.decode()
    space.uploads[picture.digest] = picture
    return {"photo": picture.digest, "name": name, "size": full_size(picture)}


def ask(space: Workspace, at: str, photo: str, question: str, choices: str, template: str) -> Reply:
    pipeline = _pipeline(space, at)
    result = _answer(pipeline, _uploaded(space, photo), question, choices, template)
    is_taught = _is_taught(pipeline, result)
    return result.to_dict(explain=True) | {
        "headline": _absence(pipeline, result) or result.answer,
        "unsure": result.answer == CANNOT_TELL and result.candidates[0].answer != CANNOT_TELL,
        "least": pipeline.min_confidence,
        "taught": is_taught,
        "sought": [] if is_taught else list(map(asdict, result.sought)),
    }


def heat(space: Workspace, at: str, photo: str, question: str, choices: str, template: str) -> Reply:
    """For an answer without boxes. Its title says no more than it shows."""
    pipeline, picture = _pipeline(space, at), _uploaded(space, photo)
    result = _answer(pipeline, picture, question, choices, template)
    best = max(result.sought, key=lambda match: match.probability) if result.logic else None
    if best and _is_taught(pipeline, result):  # its probability is from before the correction
        title = f"What is most like: {best.thing}"
    elif best and best.probability < 0.5:
        return {"title": f"No {best.thing} was found"}
    else:
        title = f"Where it found: {best.thing}" if best else f"What best matches: {result.candidates[0].prompt}"
    try:
        return {"picture": data_address(small_jpeg(pipeline.heatmap(picture.source, result), 768)), "title": title}
    except ClipVQAError:  # a model that doesn't pool by attention has none
        return {}


def _pipeline(space: Workspace, at: str) -> Pipeline:
    return space.work(at).pipeline if at else space.given


def _answer(pipeline: Pipeline, picture: Picture, question: str, choices: str, template: str) -> Answer:
    if not question.strip():
        raise FieldError("question", "There is no question yet. Type one.")
    with _field("question"):
        pipeline.recipe.queries([Item("", question)])
    with _field("choices"):
        read_choices(choices)
    with _field("template" if template.strip() else "choices" if choices.strip() else "question"):
        return pipeline.answer(picture.source, question, choices=choices or None, template=template.strip() or None)


def _absence(pipeline: Pipeline, result: Answer) -> str | None:
    (query,) = pipeline.adapters.queries([Item("", result.question, result.choices)])
    subject = query.meaning and query.meaning.subject
    return f"No {subject} was found" if subject and result.answer == NOT_THERE else None


def _is_taught(pipeline: Pipeline, result: Answer) -> bool:
    return any(pipeline.adapters.responsible([Item("", result.question, result.choices)]))


def _uploaded(space: Workspace, photo: str) -> Picture:
    if photo not in space.uploads:
        raise FieldError("photo", "There is no photo yet. Choose one, or drop it anywhere on the page.")
    return space.uploads[photo]


@contextmanager
def _field(name: str) -> Iterator[None]:
    try:
        yield
    except ClipVQAError as error:
        raise FieldError(name, str(error)) from error
