"""One thing's crop in place of the whole photo, for a question about its color or its material."""

from collections.abc import Sequence

import numpy as np

from clipvqa.base.arrays import Array, Floats, like, sigmoid, to_numpy
from clipvqa.prompting.meaning import Thing
from clipvqa.scoring import geometry
from clipvqa.scoring.compiled import Object
from clipvqa.scoring.conditions import AROUND
from clipvqa.scoring.sight import Sight


def close_up(sight: Sight, images: Array, thing: Thing, photos: Sequence[int]) -> tuple[Array, Array]:
    """The block with that crop as these photos' first view, and its objects, as `Scores` has them.

    The regions stay the photo's, so that a wrong box doesn't decide alone.
    """
    closer, objects = np.array(to_numpy(images)), np.empty((len(images), 1), object)
    found = zip(photos, sight.instances(thing.name, photos), strict=True)
    if boxes := {n: _meant(own.boxes, thing) for n, own in found if len(own.boxes)}:
        crops = sight.details.crops([(n, geometry.widened(box, AROUND)) for n, box in boxes.items()])
        closer[list(boxes), 0] = crops[:, 0]
        whole = sight.first(thing.name)[1][list(boxes)]
        chances = sigmoid(np.maximum(whole, sight.in_crops(thing.name, crops)))
        for (n, box), chance in zip(boxes.items(), chances, strict=True):
            objects[n, 0] = [Object.at(thing.name, box, sight.details.sizes[n], chance, chance >= 0.5)]
    return like(images, closer), objects


def _meant(boxes: Floats, thing: Thing) -> Floats:
    """The likeliest, unless the question names a side."""
    side = thing.condition and thing.condition.thing
    across = boxes[:, 0] + boxes[:, 2]
    return np.asarray(boxes[0 if not side else across.argmin() if side.relation == "left of" else across.argmax()])
