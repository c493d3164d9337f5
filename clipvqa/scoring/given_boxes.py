"""The user's own boxes, from COCO's JSON or MegaDetector's."""

import json
import os
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clipvqa.base.arrays import Array, Floats, logit
from clipvqa.base.digests import digest
from clipvqa.base.progress import log
from clipvqa.base.text import PathLike, read_text, user_path
from clipvqa.errors import ClipVQAError, first_line
from clipvqa.prompting.english import singular
from clipvqa.prompting.lexicon import Lexicon
from clipvqa.prompting.logic import read_thing
from clipvqa.prompting.nouns import PEOPLE, Nouns
from clipvqa.tables.answers import folded

LEAST = 0.2  # the confidence from which a box counts, as MegaDetector's makers advise
_SURE = 0.99  # of a box that has no confidence
_Parts = tuple[str, ...]


class _Photo(NamedTuple):
    classes: list[str]
    rows: list[list[float]]  # x, y, width, height and confidence
    size: tuple[float, float] | None  # that the rows are measured in; None for the photo's own


class GivenBoxes:
    def __init__(self, path: PathLike) -> None:
        self._folder, self.name, self._warned = user_path(path).absolute().parent, os.fspath(path), False
        text = read_text(path)
        try:
            content = json.loads(text)
            photos = _megadetector(content) if "detection_categories" in content else _coco(content)
            self._classes = set(map(_class, content.get("detection_categories", {}).values()))
            self._classes |= {_class(own["name"]) for own in content.get("categories", ())}
            if not all(
                np.isfinite(np.array(own.rows, float).reshape(len(own.rows), 5)).all() for own in photos.values()
            ):
                raise ValueError("a box is not finite")
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
            raise ClipVQAError(f"{path} holds no boxes in COCO's or MegaDetector's format: {cause}.") from error
        self.digest, self._photos = digest(text.encode())[:16], {_parts(name): own for name, own in photos.items()}

    def classes_of(self, name: str, lexicon: Lexicon, nouns: Nouns) -> dict[str, bool]:
        """The file's classes that may hold such a thing, each with whether all of its boxes are one."""
        sort, own = nouns.sort(name), {name, *lexicon.words(name)}
        exact = {c for c in self._classes if nouns.plain(c) in own or nouns.sort(c) == name == "animal"}
        exact |= {c for c in self._classes if nouns.sort(c) in PEOPLE and name == "person"}
        wider = {c for c in self._classes if name in lexicon.words(c) or name.endswith(f" {c}")}
        wider |= {c for c in self._classes if c == ("person" if sort in PEOPLE else sort)}
        return dict.fromkeys(exact, True) or dict.fromkeys(wider, False)

    def of(self, path: Path | None, size: Array, classes: dict[str, bool]) -> tuple[Floats, Floats, Array] | None:
        """A photo's boxes of these classes, their logits, and which are exact. None if the file lacks the photo."""
        if (photo := self._photo(path) if path else None) is None:
            if not self._warned:
                log.warning(
                    "%s doesn't list %s, so the detector looks at that photo, and any like it.", self.name, path
                )
            self._warned = True
            return None
        own = [n for n, name in enumerate(photo.classes) if name in classes and min(photo.rows[n][2:4]) > 0]
        rows = np.array([photo.rows[n] for n in own], np.float32).reshape(-1, 5)
        boxes = np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:4]]) / np.tile(photo.size or size, 2)
        logits = logit(rows[:, 4].clip(0, _SURE)) - logit(LEAST) + 1e-3
        return boxes.clip(0, 1).astype(np.float32), logits, np.array([classes[photo.classes[n]] for n in own], bool)

    def _photo(self, path: Path) -> _Photo | None:
        """The entry whose name ends its path. A name that two photos would fit is taken from the file's own folder."""
        parts = _parts(os.path.abspath(path))  # noqa: PTH100
        for start in range(len(parts)):
            if (found := self._photos.get(parts[start:])) is not None:
                beside = self._folder.joinpath(*parts[start:])
                return None if start and beside.is_file() and not beside.samefile(path) else found
        moved = [name for name in self._by_name.get(parts[-1], ()) if name[-2:] == parts[-2:]]
        return self._photos[moved[0]] if len(moved) == 1 else None

    @cached_property
    def _by_name(self) -> dict[str, list[_Parts]]:
        """For whole paths of another machine."""
        found = defaultdict(list)
        for parts in self._photos:
            found[parts[-1]].append(parts)
        return found


def _parts(name: str) -> _Parts:
    return tuple(part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")) or ("",)


def _class(name: str) -> str:
    words = folded(name).replace("_", " ")
    return read_thing(words) or singular(words)


def _megadetector(content: dict[str, Any]) -> dict[str, _Photo]:
    """A photo that it failed on has no list of detections."""
    names, found = {str(key): _class(name) for key, name in content["detection_categories"].items()}, {}
    for image in content["images"]:
        if (own := image.get("detections")) is not None:
            rows = [[*box["bbox"], box["conf"]] for box in own]
            if max((edge for row in rows for edge in row[:4]), default=0) > 1.5:
                raise ValueError("MegaDetector's boxes run from 0 to 1, and these are in pixels")
            found[image["file"]] = _Photo([names[str(box["category"])] for box in own], rows, (1, 1))
    return found


def _coco(content: dict[str, Any]) -> dict[str, _Photo]:
    names = {own["id"]: _class(own["name"]) for own in content["categories"]}
    photos = {
        own["id"]: _Photo(
            [], [], (float(own["width"]), float(own["height"])) if own.get("width") and own.get("height") else None
        )
        for own in content["images"]
    }
    for box in content["annotations"]:
        if box.get("bbox"):
            photos[box["image_id"]].classes.append(names[box["category_id"]])
            photos[box["image_id"]].rows.append([*box["bbox"], box.get("score", _SURE)])
    return {own["file_name"]: photos[own["id"]] for own in content["images"]}
