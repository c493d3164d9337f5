"""What to answer, and, apart from that, the labels: an `Item` has no place for one."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from clipvqa.data.answers import folded
from clipvqa.data.images import SUFFIXES, ImageInput
from clipvqa.data.tables import Row, cell_list, cell_text, is_blank, read_table
from clipvqa.data.text import PathLike, user_path
from clipvqa.errors import ClipVQAError


@dataclass(frozen=True)
class Item:
    image: ImageInput
    question: str
    choices: str | Sequence[str] | None = None
    template: str | None = None
    negated: str | None = None
    id: int | str | None = None
    folder: Path | None = None  # what a relative image path starts from

    def __post_init__(self) -> None:
        """Choices may follow the question: "What color is it? | red, green". A bar within the question is text."""
        if isinstance(self.question, str) and "|" in self.question and is_blank(self.choices):
            end = self.question.find("?") + 1
            rest, bar, choices = self.question[end:].partition("|")
            if bar:
                object.__setattr__(self, "question", (self.question[:end] + rest).strip())
                object.__setattr__(self, "choices", choices.strip() or None)

    @property
    def path(self) -> str | None:
        """The image's path as given; None for bytes or a PIL image."""
        return os.fspath(self.image) if isinstance(self.image, str | os.PathLike) else None

    @property
    def source(self) -> ImageInput:
        if not isinstance(self.image, str) or self.folder is None or not self.image:
            return self.image
        path = self.folder / self.image
        from_windows = self.folder / self.image.replace("\\", "/")
        # Path.is_file would raise on a name that is too long.
        return from_windows if from_windows != path and not os.path.isfile(path) else path  # noqa: PTH113


@dataclass(frozen=True)
class Label:
    answers: tuple[str, ...]  # empty where the row has none
    answer_type: str | None = None
    question_type: str | None = None


def read_items(path: PathLike, images: PathLike | None = None) -> list[Item]:
    """A table of images and questions, or an official VQA question file."""
    return items_of(read_table(path, ["question", "image|image_id"]), path, images)


def items_of(rows: Sequence[Row], path: PathLike, images: PathLike | None) -> list[Item]:
    folder = user_path(images) if images else user_path(path).parent
    if not folder.is_dir():
        raise ClipVQAError(f"There is no folder {images}. Check the path of the images.")
    if any(isinstance(row.get("image"), dict | list) for row in rows):
        raise ClipVQAError(
            f"The column image of {path} holds no paths. Save the pictures as files, and name them there."
        )
    numbered = {} if any("image" in row for row in rows) else _numbered_images(folder)
    return [item_of(row, folder, numbered) for row in rows]


def item_of(row: Row, folder: Path, numbered: dict[str, str]) -> Item:
    number, given_id = cell_text(row.get("image_id")), row.get("id")
    return Item(
        image=str(row.get("image") or numbered.get(number.lstrip("0") or number, number)),
        question=cell_text(row.get("question")),
        choices=row.get("choices"),
        template=cell_text(row.get("template")) or None,
        negated=cell_text(row.get("negated")) or None,
        id=int(given_id) if isinstance(given_id, float) and given_id.is_integer() else given_id,
        folder=folder,
    )


def image_path_from(item: Item, table: Path) -> str:
    """The item's image, as a table at another place must name it."""
    if Path(str(item.image)).is_absolute():
        return str(item.image)
    return os.path.relpath(Path(str(item.source)).resolve(), user_path(table).resolve().parent)


def real_path(item: Item) -> str:
    """The same for every spelling of one file's path."""
    return os.path.realpath(str(item.source).replace("\0", ""))


def identity(item: Item) -> tuple[str, ...]:
    """The same for one photo, question and set of choices in any table."""
    choices = sorted(cell_text(choice).casefold() for choice in cell_list(item.choices))
    return real_path(item), folded(item.question), *choices


def read_questions(path: PathLike) -> list[Item]:
    """A table with the column `question`, or a list with one a line. Any images in it are ignored."""
    rows = read_table(path, ["question"], or_lines=True)
    return [item_of(row | {"image": ""}, Path(), {}) for row in rows]


def read_labels(path: PathLike) -> list[Label]:
    return [label_of(row) for row in read_table(path, ["answers|answer"], or_wide=True)]


def read_labelled(path: PathLike, images: PathLike | None = None) -> list[tuple[Item, Label]]:
    """In one reading, since two might each choose another sheet of a workbook."""
    rows = read_table(path, ["question", "image|image_id", "answers|answer"], or_wide=True)
    return list(zip(items_of(rows, path, images), map(label_of, rows), strict=True))


def read_annotations(path: PathLike, items: Sequence[Item]) -> list[Label]:
    """The label of each item, by its id, from an official annotation file or any table with ids."""
    labels = {cell_text(row.get("id")): label_of(row) for row in read_table(path, ["answers|answer", "id"])}
    found = [labels.get(cell_text(item.id), Label(())) if item.id is not None else Label(()) for item in items]
    if not any(label.answers for label in found):
        raise ClipVQAError(f"No id in {path} is among the questions. Give the annotations that belong to them.")
    return found


def label_of(row: Row) -> Label:
    single = row.get("answer")
    is_list = "answers" in row or str(single).startswith("[")
    values = cell_list(row.get("answers", single)) if is_list else [single]
    answers = (cell_text(value.get("answer") if isinstance(value, dict) else value) for value in values)
    answer_type, question_type = (cell_text(row.get(key)).lower() or None for key in ("answer_type", "question_type"))
    return Label(tuple(filter(None, answers)), answer_type, question_type)


def _numbered_images(folder: Path) -> dict[str, str]:
    """Official files name a photo by the number that ends its file name, as in COCO_val2014_000000000042.jpg."""
    found: dict[str, str] = {}
    paths = [*sorted(folder.glob("*")), *sorted(folder.glob("*/*"))]
    for path in sorted(paths, key=lambda path: path.suffix.lower() not in (".jpg", ".jpeg")):  # as those sets come
        if path.suffix.lower() in SUFFIXES and (number := re.search(r"\d+$", path.stem)):
            found.setdefault(number[0].lstrip("0") or "0", path.relative_to(folder).as_posix())
    return found
