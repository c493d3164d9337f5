"""The tab Ask: one photo, one question, and the reasons for the answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from clipvqa.errors import ClipVQAError
from clipvqa.evaluation.marks import is_polar
from clipvqa.photos.images import Picture, open_upload
from clipvqa.photos.thumbnails import data_address, small_jpeg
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
    """The photo stays in memory. Its preview is a JPEG, since a browser can't show every format."""
    picture = open_upload(name, data)
    preview = data_address(small_jpeg(picture.decode(), 768))
    space.uploads[picture.digest] = picture
    return {"photo": picture.digest, "preview": preview}


def ask(space: Workspace, photo: str, question: str, choices: str, template: str, old_choices: bool) -> Reply:
    """`old_choices` were typed for another question, and don't bind one that asks for yes or no."""
    choices = "" if old_choices and (is_polar(Item("", question)) or Item("", question).choices) else choices
    result = _answer(space, photo, question, choices, template)
    return result.to_dict(explain=True) | {
        "typed_choices": choices,
        "unsure": result.answer == CANNOT_TELL and result.candidates[0].answer != CANNOT_TELL,
        "least": space.pipeline.min_confidence,
        "taught": _is_taught(space, result),
        "sought": [] if _is_taught(space, result) else list(map(asdict, result.sought)),
    }


def heat(space: Workspace, photo: str, question: str, choices: str, template: str) -> Reply:
    """Its title says no more than it shows."""
    result = _answer(space, photo, question, choices, template)
    try:
        picture = space.pipeline.heatmap(_uploaded(space, photo).source, result)
    except ClipVQAError:  # a model that doesn't pool by attention has none
        return {"picture": None}
    best = max(result.sought, key=lambda match: match.probability) if result.logic else None
    if result.answer == NOT_THERE:
        title = (
            f"No {space.pipeline.adapters.queries([Item('', question, choices or None)])[0].meaning.subject} was found"  # type: ignore[union-attr]
        )
    elif result.objects:
        title = f"Found: {len(result.objects)}. Of those, as asked: {sum(own.meets for own in result.objects)}"
    elif best and _is_taught(space, result):  # its probability is from before the correction
        title = f"What is most like: {best.thing}"
    elif best and best.probability < 0.5:
        title = f"No {best.thing} was found"
    else:
        title = f"Where it found: {best.thing}" if best else f"What best matches: {result.candidates[0].prompt}"
    return {"picture": data_address(small_jpeg(picture, 768)), "title": title}


def _answer(space: Workspace, photo: str, question: str, choices: str, template: str) -> Answer:
    image, pipeline = _uploaded(space, photo).source, space.pipeline
    if not question.strip():
        raise FieldError("question", "There is no question yet. Type one.")
    with _field("question"):
        pipeline.recipe.queries([Item("", question)])
    with _field("choices"):
        read_choices(choices)
    with _field("choices" if choices.strip() else "question"):
        result = pipeline.answer(image, question, choices=choices or None)
    if template.strip() in ("", result.template):  # an unchanged template keeps its negation
        return result
    with _field("template"):
        return pipeline.answer(image, question, choices=choices or None, template=template)


def _is_taught(space: Workspace, result: Answer) -> bool:
    return any(space.pipeline.adapters.responsible([Item("", result.question, result.choices)]))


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
