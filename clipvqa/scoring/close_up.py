"""One thing's crop in place of the whole photo, for a question about its color or its material.

On training photos, even a doubtful box does no worse than none. For "what kind of", "where" and what someone does or
holds, a crop gains nothing.
"""

from collections.abc import Sequence

import numpy as np

from clipvqa.base.arrays import Array, Floats, like, sigmoid, to_numpy
from clipvqa.prompting.meaning import Surface
from clipvqa.scoring import geometry
from clipvqa.scoring.compiled import Object
from clipvqa.scoring.conditions import AROUND
from clipvqa.scoring.sight import Sight


def close_up(sight: Sight, images: Array, thing: Surface, photos: Sequence[int]) -> tuple[Array, Array]:
    """The block with that crop as these photos' first view, and its objects, as `Scores` has them.

    The regions stay the photo's, so that a wrong box doesn't decide alone.
    """
    closer, objects = np.array(to_numpy(images)), np.empty((len(images), 1), object)
    found = dict(zip(photos, sight.instances(thing.name, photos), strict=True))
    places = {n: _meant(own.boxes, thing) for n, own in found.items() if _can_tell(own.boxes, thing)}
    if boxes := {n: found[n].boxes[place] for n, place in places.items()}:
        crops = sight.details.crops([(n, geometry.widened(box, AROUND)) for n, box in boxes.items()])
        closer[list(boxes), 0] = crops[:, 0]
        whole = sight.first(thing.name)[1][list(boxes)]
        chances = sigmoid(np.maximum(whole, sight.in_crops(thing.name, crops)))
        given = sight.given(thing.name, list(boxes))
        for (n, box), seen in zip(boxes.items(), chances, strict=True):
            chance = sigmoid(found[n].logits[places[n]]) if n in given else seen
            objects[n, 0] = [Object.at(thing.name, box, sight.details.sizes[n], chance, chance >= 0.5)]
    return like(images, closer), objects


def _can_tell(boxes: Floats, thing: Surface) -> bool:
    return len(boxes) == 1 or (len(boxes) > 1 and not thing.must_be_alone)


def _meant(boxes: Floats, thing: Surface) -> int:
    """The likeliest, unless the question names a side."""
    across = boxes[:, 0] + boxes[:, 2]
    return int(0 if not thing.side else across.argmin() if thing.side == "left" else across.argmax())
