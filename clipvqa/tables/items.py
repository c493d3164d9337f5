"""What to answer, and, apart from that, the labels: an `Item` has no place for one."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from clipvqa.base.progress import log
from clipvqa.base.terminal import amount
from clipvqa.base.text import PathLike, as_stored, unescaped, user_path
from clipvqa.errors import ClipVQAError
from clipvqa.photos.folders import photos_in
from clipvqa.photos.image_formats import photo_suffixes
from clipvqa.photos.images import ImageInput
from clipvqa.tables.answers import folded
from clipvqa.tables.box_labels import BoxLabel, box_labels_of
from clipvqa.tables.cells import Row, cell_list, cell_text, confidence_of, is_blank
from clipvqa.tables.parquet import parquet_parts
from clipvqa.tables.reading import rows_of


@dataclass(frozen=True)
class Item:
    image: ImageInput
    question: str
    choices: str | Sequence[str] | None = None
    template: str | None = None
    negated: str | None = None
    id: int | str | None = None
    folder: Path | None = None  # what a relative image path starts from
    fingerprint: str | None = None  # of the photo that a table of ours means
    replaced_by: str | None = None  # the fingerprint of another photo, if that has taken its path
    written: str | None = None  # the table's own path, if the photo was found elsewhere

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
        """The image's path as given; None for an image in memory."""
        return os.fspath(self.image) if isinstance(self.image, str | os.PathLike) else None

    @property
    def as_written(self) -> "Item":
        return replace(self, image=self.written) if self.written else self

    @property
    def source(self) -> ImageInput:
        if not isinstance(self.image, str) or self.folder is None or not self.image:
            return self.image
        path = Path(as_stored(str(self.folder / self.image)))
        if "\\" not in self.image or os.path.isfile(path):  # noqa: PTH113, which no long name upsets
            return path
        return Path(as_stored(str(self.folder / unescaped(self.image).replace("\\", "/"))))  # from Windows


GivenItem = Item | tuple[Any, ...] | list[Any] | Mapping[str, Any]


def as_item(given: GivenItem) -> Item:
    """A tuple has the image, the question and any choices. A dict's other keys than an item's are ignored."""
    if isinstance(given, Item):
        return given
    if isinstance(given, tuple | list) and len(given) in (2, 3):
        return Item(*given)
    if isinstance(given, Mapping) and {"image", "question"} <= given.keys():
        return Item(**{field.name: given[field.name] for field in fields(Item) if field.name in given})
    raise ClipVQAError(f"{given!r:.60} is no item. Give an Item, (image, question), or a dict with those two keys.")


def records_of(given: Any) -> Any:
    """A data frame's rows, where iterating would give its columns' names. Anything else stays."""
    return given.to_dict("records") if hasattr(given, "columns") and hasattr(given, "to_dict") else given


def as_items(given: Iterable[GivenItem]) -> Iterator[Item]:
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise ClipVQAError(f"Give a list of items, not {given!r:.60}. `clipvqa batch` answers a table of them.")
    return map(as_item, records_of(given))


@dataclass(frozen=True)
class Label:
    answers: tuple[str, ...]  # empty where the row has none
    answer_type: str | None = None
    question_type: str | None = None
    is_cell: bool = False  # of a wide table, where most may be empty
    picked: bool = False  # for being doubtful, or for an audit: such rows are unlike their folder
    results: str | None = None  # that it was picked from, as its table names them
    stratum: tuple[str, str] | None = None  # in an audit: its name and size, as the table has them
    suggested: float | None = None  # the confidence of the answer that it was picked for
    boxes: tuple[BoxLabel, ...] = ()


shared_label = lru_cache(maxsize=4096)(Label)  # a large table has few different ones


def read_items(path: PathLike, images: PathLike | None = None) -> list[Item]:
    """A table of images and questions, or an official VQA question file."""
    return items_of(rows_of(path, ["question", "image|image_id"]), path, images)


def items_of(rows: Iterable[Row], path: PathLike, images: PathLike | None) -> list[Item]:
    return list(map(_item_reader(path, images), rows))


def _item_reader(path: PathLike, images: PathLike | None) -> Callable[[Row], Item]:
    folder = user_path(images) if images else user_path(path).parent
    if images and not folder.is_dir():
        raise ClipVQAError(f"There is no folder {images}. Check the path of the images.")
    numbered = cache(_numbered_images)

    def read(row: Row) -> Item:
        if isinstance(row.get("image"), dict | list):
            raise ClipVQAError(
                f"The column image of {path} holds no paths. Save the pictures as files, and name them there."
            )
        return item_of(row, folder, numbered(folder) if "image_id" in row and "image" not in row else {})

    return read


def item_of(row: Row, folder: Path, numbered: dict[str, str]) -> Item:
    number, given_id = cell_text(row.get("image_id")), row.get("id")
    return Item(
        image=str(row.get("image") or numbered.get(number.lstrip("0") or number, number)),
        question=sys.intern(cell_text(row.get("question"))),  # a scan repeats it for every photo
        choices=list(choices.values()) if isinstance(choices := row.get("choices"), dict) else choices,
        template=cell_text(row.get("template")) or None,
        negated=cell_text(row.get("negated")) or None,
        id=int(given_id) if isinstance(given_id, float) and given_id.is_integer() else given_id,
        folder=folder,
        fingerprint=cell_text(row.get("fingerprint")) or None,
    )


def image_path_from(item: Item, table: Path) -> str:
    """The item's image, as a table at another place must name it."""
    if Path(str(item.image)).is_absolute():
        return str(item.image)
    return path_from(str(item.source), table)


def path_from(path: PathLike, table: PathLike) -> str:
    """As a table must name a file. A file that is a link keeps its own name."""
    whole = Path(path).resolve() if Path(path).is_dir() else Path(path).parent.resolve() / Path(path).name
    try:
        return os.path.relpath(whole, user_path(table).resolve().parent)
    except ValueError:  # another drive
        return str(whole)


def real_path(item: Item) -> str:
    """The same for every spelling of one file's path."""
    return os.path.realpath(str(item.source).replace("\0", ""))


def identity(item: Item) -> tuple[str, ...]:
    """The same for one photo, question and set of choices in any table."""
    return real_path(item), *asked_key(item)


def asked_key(item: Item) -> tuple[str, ...]:
    return folded(item.question).rstrip(" ?"), *sorted(
        cell_text(choice).casefold() for choice in cell_list(item.choices)
    )


def names_a_file(text: str) -> bool:
    """Whether it is no question, but a file of them, even one that is missing."""
    is_there = os.path.isfile(user_path(text))  # noqa: PTH113, since Path.is_file raises on a long name
    return is_there or bool(re.fullmatch(r"[^?]*\.(?:[ct]sv|txt|jsonl?|xls[xm]?|parquet|gz)", text, re.IGNORECASE))


def read_questions(path: PathLike) -> list[Item]:
    """A table with the column `question`, or a list with one a line. Any images in it are ignored."""
    rows = rows_of(path, ["question"], or_lines=True)
    return [item_of(row | {"image": ""}, Path(), {}) for row in rows]


def read_labels(path: PathLike) -> list[Label]:
    return [label_of(row) for row in rows_of(path, ["answers|answer"], or_wide=True)]


def read_labelled(
    path: PathLike, images: PathLike | None = None, question: str | None = None
) -> list[tuple[Item, Label]]:
    return list(labelled_rows(path, images, question))


def labelled_rows(path: PathLike, images: PathLike | None, question: str | None) -> Iterator[tuple[Item, Label]]:
    """A table, or a folder with a subfolder for each answer. `question` is for the rows that have none.

    A table is read once, since two readings might each choose another sheet of a workbook.
    """
    if user_path(path).is_dir() and not parquet_parts(user_path(path)):
        yield from _read_classes(user_path(path), question)
        return
    item_from, found, models = _item_reader(path, images), False, 0
    for row in rows_of(path, [*["question"] * (not question), "image|image_id", "answers|answer"], or_wide=True):
        if is_the_models(row):
            models += 1
        else:
            found = True
            yield item_from({"question": question} | row if question else row), label_of(row)
    if models and not found:
        raise ClipVQAError(f"Every answer in {path} has the source model. Change that to label where you checked it.")
    if models:
        log.warning(
            "%d answers in %s have the source model, and are no labels unless you change that to label.", models, path
        )


def is_the_models(row: Row) -> bool:
    """In an export that comes back, and not corrected there."""
    answer = cell_text(row.get("answer"))
    as_it_was = answer in ("cannot tell", cell_text(row.get("model_answer", answer)))
    return cell_text(row.get("source")).lower() == "model" and as_it_was


def _read_classes(folder: Path, question: str | None) -> list[tuple[Item, Label]]:
    if not question:
        raise ClipVQAError(f'{folder} is a folder. Say which question its subfolders answer: -q "What is this?".')
    photos = [Path(photo).relative_to(folder) for photo in photos_in(folder)]
    if not (sorted_in := [photo for photo in photos if len(photo.parts) > 1]):
        raise ClipVQAError(f"{folder} has no subfolder with photos. Make one for each answer, and name it so.")
    if loose := len(photos) - len(sorted_in):
        log.warning("%s has %s in no subfolder, and so without a label.", folder, amount(loose, "photo"))
    return [
        (Item(photo.as_posix(), question, folder=folder), Label((" ".join(photo.parts[0].replace("_", " ").split()),)))
        for photo in sorted_in
    ]


def read_annotations(path: PathLike, items: Sequence[Item]) -> list[Label]:
    """The label of each item, by its id, from an official annotation file or any table with ids."""
    labels: dict[str, Label] = {}
    for row in rows_of(path, ["answers|answer", "id"]):
        name, label = cell_text(row.get("id")), label_of(row)
        if name and label.answers and labels.setdefault(name, label).answers != label.answers:
            raise ClipVQAError(
                f"{path} has two labels for the id {name}. Keep one, or list them in one cell of answers."
            )
    found = [labels.get(cell_text(item.id), Label(())) if item.id is not None else Label(()) for item in items]
    if not any(label.answers for label in found):
        raise ClipVQAError(f"No id in {path} is among the questions. Give the annotations that belong to them.")
    return found


def label_of(row: Row) -> Label:
    single = row.get("answer")
    is_list = "answers" in row or str(single).startswith("[")
    cell = row.get("answers", single)
    values = cell_list(cell) if is_list and not _is_one_number(cell) else [cell]
    answers = (cell_text(value.get("answer") if isinstance(value, dict) else value) for value in values)
    answer_type, question_type = (cell_text(row.get(key)).lower() or None for key in ("answer_type", "question_type"))
    stratum = cell_text(row.get("stratum")), cell_text(row.get("stratum_size"))
    return shared_label(
        tuple(filter(None, answers)),
        answer_type,
        question_type,
        "column" in row,
        "suggestion" in row or "picked_from" in row,
        cell_text(row.get("picked_from")) or None,
        stratum if "stratum_size" in row or {"chance", "picked_from"} <= row.keys() else None,
        confidence_of(row.get("confidence")) if "suggestion" in row else None,
        box_labels_of(row.get("box_labels")),
    )


def _is_one_number(cell: object) -> bool:
    """As "1,500" is. "250,250,300" is three votes."""
    return isinstance(cell, str) and bool(re.fullmatch(r"[$€£]?[1-9]\d?(,\d{3})+(\.\d+)?( [^,;|]+)?", cell))


def _numbered_images(folder: Path) -> dict[str, str]:
    """Official files name a photo by the number that ends its file name, as in COCO_val2014_000000000042.jpg."""
    found: dict[str, str] = {}
    paths = [*sorted(folder.glob("*")), *sorted(folder.glob("*/*"))]
    for path in sorted(paths, key=lambda path: path.suffix.lower() not in (".jpg", ".jpeg")):  # as those sets come
        if path.suffix.lower() in photo_suffixes() and (number := re.search(r"\d+$", path.stem)):
            found.setdefault(number[0].lstrip("0") or "0", path.relative_to(folder).as_posix())
    return found
