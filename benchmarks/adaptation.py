"""Adapting while answering: python benchmarks/adaptation.py bias | read | waste ...

bias   tunes on `objects` with skewed answers, then streams the opposite skew. Settings are chosen on train.
read   streams 400 questions of vqa/val in 100 steps, with the photos or the questions damaged.
waste  compares every method on waste/val, and on folders drawn from it that are 80% one class.
"""

import random
import sys
from collections import Counter, defaultdict
from dataclasses import asdict
from functools import partial

import numpy as np
from experiments import compared, once, points, share_frozen_blocks, tuned
from public_data import labelled, sized
from shifts import biased, mistyped, noisy, rows_of

from clipvqa import Adaptive, Pipeline
from clipvqa.learning.training.settings import LAST_BLOCKS
from clipvqa.research.tta.neighbours import FEWEST
from clipvqa.research.tta.options import OBJECTIVES, methods

FILE = "adaptation.json"
TRIED = {"tent": [{"learning_rate": rate} for rate in (0.02, 0.1, 0.5, 0.005)]}
TRIED["tds"] = TRIED["tent"] + [{"learning_rate": rate, "quantile": 1} for rate in (0.02, 0.005)]
PLAIN = Pipeline()


def adapted(base: Pipeline, rows: list, method: str, **options) -> dict:
    blocks = {"last_blocks": LAST_BLOCKS} if method in OBJECTIVES and method != "read" else {}
    adaptive = Adaptive(method, base, **blocks, **options)
    return compared(rows, points(base, rows), points(adaptive, rows)) | asdict(adaptive.report)


def hardest(rows: list, count: int) -> list:
    """Each question's rows whose label the model believes least: those that a user who fixes mistakes would label."""
    by_question = defaultdict(list)
    for row, found in zip(rows, PLAIN.answer_many(item for item, _ in rows), strict=True):
        belief = next(c.confidence for c in found.candidates if c.answer == row[1].answers[0])
        by_question[found.question].append((belief, row))
    return [row for own in by_question.values() for _, row in sorted(own, key=lambda pair: pair[0])[:count]]


def bias() -> None:
    """The text tower alone learns the bias, and it alone adapts."""
    train, val = labelled("objects", "train"), labelled("objects", "val")
    source = hardest(biased(train, 0, 1, 100), 6)
    used = {(item.image, item.question) for item, _ in source}
    search = biased([row for row in train if (row[0].image, row[0].question) not in used], 1, 0.8)
    skewed, stream = (
        tuned("skewed", source, PLAIN, towers="text", epochs=sized(10, 1), scope="all"),
        biased(val, 1, 0.8),
    )
    for name, rows in {
        "train, shifted": search,
        "val, as trained": biased(val, 0, 0.8),
        "val, shifted": stream,
    }.items():
        once(FILE, f"bias, {name}, tuning", lambda r=rows: compared(r, points(PLAIN, r), points(skewed, r)))

    def gain(split: str, rows: list, method: str, how: dict) -> float:
        tower, name = {"towers": "text"} if method in OBJECTIVES else {}, f"bias, {split}, {method}, {how}"
        return once(FILE, name, lambda: adapted(skewed, rows, method, **tower, **how))["gain"]["accuracy"]

    best = {m: max(sized(own, own[:1]), key=partial(gain, "train", search, m)) for m, own in TRIED.items()}
    for method in methods()[1:]:
        gain("val", stream, method, best.get(method, {}))


def read() -> None:
    rows = rows_of("vqa", "val")[:400]
    once(FILE, "read, clean", lambda: adapted(PLAIN, rows, "read", batch_size=4))
    for severity in sized((5, 3, 1), (5,)):
        for name, damage in {"noise": noisy, "typos": mistyped}.items():
            name = f"read, {name} {severity}"
            once(FILE, name, lambda d=damage, s=severity: adapted(PLAIN, d(rows, s), "read", batch_size=4))


def waste() -> None:
    once(FILE, "waste, train, folder", lambda: adapted(PLAIN, rows_of("waste", "train"), "folder"))
    rows = rows_of("waste", "val")
    for method in methods():
        once(FILE, f"waste, val, {method}", lambda method=method: adapted(PLAIN, rows, method))

    def mostly(kind: str) -> dict:
        """All of one class's photos and a quarter as many others, drawn ten times."""
        own, others = ([row for row in rows if (row[1].answers[0] == kind) is side] for side in (True, False))
        folders = [own + random.Random(seed).sample(others, len(own) // 4) for seed in range(sized(10, 1))]
        gains = [points(Adaptive("folder", PLAIN), folder) - points(PLAIN, folder) for folder in folders]
        return {"photos": len(folders[0]), "gain": round(100 * float(np.mean(gains)), 1)}

    for kind, count in sorted(Counter(label.answers[0] for _, label in rows).items()):
        if count + count // 4 >= sized(FEWEST, 0):
            once(FILE, f"waste, val, 80% {kind}, folder", lambda kind=kind: mostly(kind))


if __name__ == "__main__":
    share_frozen_blocks(PLAIN)
    for step in sys.argv[1:] or sys.exit(__doc__):
        {"bias": bias, "read": read, "waste": waste}[step]()
