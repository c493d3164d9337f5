"""What callers from Python give a pipeline: checked, and brought to one form."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from inspect import signature
from typing import Any, TypeVar

import numpy as np

from clipvqa.base.text import PathLike
from clipvqa.errors import ClipVQAError
from clipvqa.photos.images import ImageInput
from clipvqa.photos.pixels import is_array
from clipvqa.tables.items import Item, as_item, names_a_file, read_questions

_T = TypeVar("_T")
Questions = PathLike | Mapping[int | str, str | Item] | Iterable[str | Item]


def name_of(option: str, given: object) -> str:
    """Empty if none is given."""
    if not isinstance(given, str | os.PathLike | None):
        raise ClipVQAError(f"`{option}` can't be of type {type(given).__name__}. Give its name as a text.")
    return str(given or "")


def each_path(given: Any) -> list[PathLike]:
    """What is no path is refused when it is opened."""
    return [] if not given else [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)


def of_keywords(kind: Callable[..., _T], caller: str, keywords: Mapping[str, Any]) -> _T:
    if unknown := keywords.keys() - signature(kind).parameters.keys():
        raise ClipVQAError(f"`{caller}` has no option {min(unknown)!r}. Check its spelling.")
    return kind(**keywords)


def question_items(questions: Questions) -> Iterator[Item]:
    if isinstance(questions, os.PathLike) or (isinstance(questions, str) and names_a_file(questions)):
        return iter(read_questions(questions))
    if isinstance(questions, Mapping):
        items = question_items(questions.values())
        return (replace(item, id=name) for name, item in zip(questions, items, strict=True))
    given = [questions] if isinstance(questions, str | Item) or not isinstance(questions, Iterable) else questions
    return map(_question_item, given)


def _question_item(given: Any) -> Item:
    """A tuple has the question and its choices."""
    if isinstance(given, tuple | list | Mapping):
        return as_item({"image": "", **given} if isinstance(given, Mapping) else ("", *given))
    return given if isinstance(given, Item) else Item("", given)


def each_image(images: ImageInput | Iterable[ImageInput]) -> Iterable[ImageInput]:
    """An array of four axes holds several, and so does one of paths."""
    given: Any = images
    is_one = is_array(given) and len(given.shape) in (2, 3)
    return [given] if is_one or isinstance(given, str | bytes) or not isinstance(given, Iterable) else given


def each_text(texts: str | Iterable[str]) -> list[str]:
    each = list(texts) if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts]
    if not all(isinstance(text, str) for text in each):
        raise ClipVQAError("Only texts can be embedded as texts. Give a text, or a list of them.")
    return each


def check_keep(keep: object) -> None:
    if keep is not None and (not isinstance(keep, int | np.integer) or keep < 1):
        raise ClipVQAError(f"The filter can't keep {keep} answers. Give 1 or more.")


def check_min_confidence(least: object) -> None:
    if not isinstance(least, int | float | np.floating) or not 0 <= least <= 1:
        raise ClipVQAError(f"A confidence lies between 0 and 1, so {least} can't be the least. Try 0.5.")


def check_top_k(top_k: object) -> None:
    if not isinstance(top_k, int | np.integer) or top_k < 1:
        raise ClipVQAError(f"Can't show the top {top_k} candidates. Give 1 or more.")
