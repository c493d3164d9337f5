"""Labels of single boxes, as the cell `box_labels` beside a photo's own label holds them."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from clipvqa.errors import ClipVQAError

COLUMN, VERSION = "box_labels", 1


class BoxLabel(NamedTuple):
    box: tuple[int, ...]  # x0, y0, x1, y1, as in a result's objects
    meets: bool  # whether it truly is what the question seeks


def box_labels_cell(labels: Iterable[BoxLabel]) -> str | None:
    boxes = [own._asdict() for own in labels]
    return json.dumps({"version": VERSION, "boxes": boxes}) if boxes else None


def box_labels_of(cell: object) -> tuple[BoxLabel, ...]:
    if not cell:
        return ()
    try:
        content = cell if isinstance(cell, dict) else json.loads(str(cell))
        if content["version"] != VERSION:
            raise ClipVQAError(f"The column {COLUMN} is in version {content['version']!r:.20}. Upgrade clipvqa.")
        boxes = [(own["box"], own["meets"]) for own in content["boxes"]]
        return tuple(BoxLabel(tuple(map(int, (a, b, c, d))), meets is True) for (a, b, c, d), meets in boxes)
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise ClipVQAError(f"Can't read {str(cell)[:40]!r} in the column {COLUMN}. Empty that cell.") from error
