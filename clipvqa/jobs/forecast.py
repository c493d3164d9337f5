"""How long a scan will take, from a few of its photos. What they cost is stored, and so not spent twice."""

import random
import time
from collections.abc import Sequence

from clipvqa.encoders.passes import Passes
from clipvqa.photos.folders import Listing
from clipvqa.pipeline import Pipeline
from clipvqa.scoring.engine import score
from clipvqa.store.views import Tick, photo_blocks
from clipvqa.tables.items import Item

_FEWEST_PHOTOS, _FIRST, _ENOUGH = 100, 8, 4.0  # in a folder; in the first trial; and seconds of the last


def seconds_of_scan(pipeline: Pipeline, photos: Listing, asked: Sequence[Item], tick: Tick | None = None) -> float:
    """0 for a small folder, and for one whose trial photos need no image pass."""
    paths, size, seconds = photos.paths, _FIRST, 0.0
    questions = pipeline.compile_for_scan(asked) if len(paths) >= _FEWEST_PHOTOS else []
    sources = [question.embedder.photos for question in questions]
    for turn in range(6 * bool(questions)):
        trial = photos.sample(size, random.getrandbits(32))
        start, before = time.monotonic(), Passes.inputs
        with pipeline.lock:
            score(questions, next(photo_blocks(trial, sources, tick)).views)
        if Passes.inputs == before:
            return 0.0
        seconds = time.monotonic() - start
        if (turn and seconds > _ENOUGH) or 8 * size > len(paths) or turn == 5:  # the first also loads the models
            break
        size *= 1 + (seconds < _ENOUGH / 2)
    return seconds * len(paths) / size


def roughly(seconds: float) -> str:
    minutes = max(1, round(seconds / 60))
    return f"{minutes} minute{'s' * (minutes > 1)}" if minutes < 100 else f"{round(minutes / 60):,} hours"
