"""Boxes as [..., 4] arrays of x0, y0, x1, y1, from 0 to 1: how they overlap, and how they lie to one another."""

import numpy as np

from clipvqa.base.arrays import Array, Floats, sigmoid
from clipvqa.photos.crops import Box

_SAME = 0.3  # the overlap from which two boxes are of one thing


def areas(boxes: Array) -> Array:
    return (boxes[..., 2:] - boxes[..., :2]).clip(min=0).prod(-1)


def log_sizes(boxes: Array) -> Array:
    return np.log(areas(boxes) + 1e-5) / 2


def shared(one: Array, other: Array) -> Array:
    """[one, other]: the area that they have in common."""
    corners = np.maximum(one[:, None, :2], other[:, :2]), np.minimum(one[:, None, 2:], other[:, 2:])
    return areas(np.concatenate(corners, -1))


def overlaps(one: Array, other: Array) -> Array:
    """[one, other]: intersection over union."""
    both = shared(one, other)
    return both / (areas(one)[:, None] + areas(other) - both).clip(min=1e-9)


def inside(inner: Array, outer: Array) -> Array:
    """[inner, outer]: the share of the one that lies in the other."""
    return shared(inner, outer) / areas(inner)[:, None].clip(min=1e-9)


def distinct(boxes: Floats, logits: Floats) -> list[int]:
    """The best box of each thing, best first."""
    same, kept, is_left = overlaps(boxes, boxes) > _SAME, [], np.ones(len(boxes), bool)
    for n in np.argsort(-logits, kind="stable").tolist():
        if is_left[n]:
            kept.append(n)
            is_left &= ~same[n]
    return kept


def widened(box: Array, factor: float, size: Array = None) -> Box:
    """Around the same center. With the photo's `size`, it is a square."""
    center, half = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]) * factor / 2
    half = half if size is None else (half * size).max() / size
    x0, y0, x1, y1 = np.concatenate([center - half, center + half]).clip(0, 1).tolist()
    return x0, y0, x1, y1


def lies(relation: str, one: Array, other: Array) -> Array:
    """[one, other]: how surely the one lies so to the other."""
    mine, theirs = ((boxes[:, :2] + boxes[:, 2:]) / 2 for boxes in (one, other))
    across, down = (mine[:, None] - theirs).transpose(2, 0, 1)
    gap = np.maximum(one[:, None, :2] - other[:, 2:], other[:, :2] - one[:, None, 2:]).clip(min=0).max(-1)
    size = np.sqrt(areas(one))[:, None].clip(min=1e-3)
    feet = one * [1, 0, 1, 1] + (one[:, 3] - (one[:, 3] - one[:, 1]) / 5)[:, None] * [0, 1, 0, 0]
    margin = {
        "left of": lambda: -across * 40,
        "right of": lambda: across * 40,
        "above": lambda: -down * 40,
        "below": lambda: down * 40,
        "on": lambda: (inside(feet, other) - 0.3) * 10,
        "in": lambda: (np.maximum(inside(one, other), inside(feet, other)) - 0.3) * 10,
        "near": lambda: (1 - gap / size) * 4,
    }[relation]()
    return sigmoid(margin.clip(-3, 3)) * (overlaps(one, other) < 0.9)  # nothing lies beside itself
