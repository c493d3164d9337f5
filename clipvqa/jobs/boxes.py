"""The boxes behind the final answers, and COCO's JSON of them."""

import json
import os
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

from clipvqa.base.progress import log
from clipvqa.base.terminal import printable
from clipvqa.base.text import PathLike
from clipvqa.base.writing import replacing
from clipvqa.errors import ClipVQAError, RowError
from clipvqa.jobs.final import Final, FinalColumn
from clipvqa.photos.crops import full_size
from clipvqa.photos.fingerprints import fingerprint_of, marks_of
from clipvqa.photos.images import open_picture
from clipvqa.prompting.reading import default_query
from clipvqa.tables.answers import NOT_THERE, answer_key
from clipvqa.tables.result_columns import Column, Objects, objects_in


def boxes_of(final: Final, photos: Collection[int]) -> dict[int, dict[Column, Objects]]:
    """By these photos' codes. A box's own label counts, and where the photo's says that there is none, no box meets."""
    found: dict[int, dict[Column, Objects]] = defaultdict(dict)
    wanted: dict[int, list[tuple[FinalColumn, int, bool]]] = defaultdict(list)
    for own in final.columns:
        rows, cells = own.column.rows[own.kept], own.cells
        for row, code, now, was in zip(rows.tolist(), own.codes, cells["answer"], cells["model_answer"], strict=True):
            if code in photos:
                wanted[row].append((own, code, _has_none(own.column, now) and not _has_none(own.column, was)))
    for at, row in enumerate(final.results.rows() if wanted else ()):
        for own, code, is_cleared in wanted.get(at, ()):
            if objects := objects_in((wide.cell(row) if (wide := own.column.part.wide) else row).get("objects")):
                said = {label.box: label.meets for label in own.box_labels.get(at, ())}
                found[code][own.column] = [
                    one | {"meets": said.get(tuple(one["box"]), one["meets"]) and not is_cleared} for one in objects
                ]
    return found


def _has_none(column: Column, answer: str | None) -> bool:
    key = answer_key(answer or "")
    return key in ("0", NOT_THERE) or (key in ("yes", "no") and (key == "yes") == _is_negative(column))


def _is_negative(column: Column) -> bool:
    return default_query(column.asked).question.negative


def write_coco(final: Final, output: PathLike) -> int:
    """The number of boxes. Paths start from the photos' folder. A condition that a box meets is in its class."""
    found, top = boxes_of(final, set(final.photos.tolist())), final.results.top
    if not found and not any(boxes_of(every := final.of_all(), set(every.photos.tolist()))):
        raise ClipVQAError("This file has no boxes. Give the results of a scan that counts things, or asks about each.")
    images, boxes, classes, faults = (
        list[dict[str, Any]](),
        dict[object, dict[str, Any]](),
        dict[str, int](),
        list[str](),
    )
    for code, item in zip(final.photos.tolist(), final.items(), strict=True):
        try:
            picture = open_picture(item.source)
            if item.fingerprint and fingerprint_of(picture.digest) not in marks_of(item.fingerprint):
                raise RowError(f"{item.path} has changed since the scan.")
            (width, height), path = full_size(picture), Path(str(item.image))
        except RowError as error:
            faults.append(str(error))
            continue
        name = Path(os.path.relpath(path.parent.resolve() / path.name, top)).as_posix()
        images.append({"id": len(images) + 1, "file_name": name, "width": width, "height": height})
        for column, objects in found.get(code, {}).items():
            meaning = default_query(column.asked).meaning
            things = {own.name: own for own in meaning.sought.things} if meaning and meaning.sought else {}
            for one in objects:
                thing, (x0, y0, x1, y1) = things.get(one["name"]), one["box"]
                if one["meets"] or (thing and thing.condition):
                    kind = classes.setdefault(str(thing) if thing and one["meets"] else one["name"], len(classes) + 1)
                    own = {
                        "image_id": len(images),
                        "category_id": kind,
                        "bbox": [x0, y0, x1 - x0, y1 - y0],
                        "iscrowd": 0,
                    }
                    own |= {"area": (x1 - x0) * (y1 - y0), "segmentation": [], "score": one.get("probability", 1)}
                    boxes.setdefault((len(images), kind, *one["box"]), {"id": len(boxes) + 1, **own})
    if faults:
        log.warning("Photos that are left out of the boxes: %d. %s", len(faults), printable(faults[0]))
    categories = [{"id": number, "name": name, "supercategory": ""} for name, number in classes.items()]
    with replacing(output) as file:
        about = {"info": {"description": "Boxes found by clipvqa", "version": "1"}, "licenses": []}
        json.dump(about | {"images": images, "annotations": list(boxes.values()), "categories": categories}, file)
    return len(boxes)
