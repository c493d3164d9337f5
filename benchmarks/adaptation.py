"""Adapting while answering: python benchmarks/adaptation.py bias | read | waste ...

bias   tunes on `objects` with skewed answers, then streams the opposite skew. Each method's rate is chosen on train.
read   streams 600 questions of vqa/val in 100 steps, with the photos or the questions damaged.
waste  compares every method on waste/val, and on folders drawn from it that are 80% one class.
"""

import random
import sys
from dataclasses import asdict

import numpy as np
from experiments import compared, once, points, share_frozen_blocks, tuned
from public_data import labelled, sized
from shifts import biased, mistyped, noisy, rows_of

from clipvqa import Adaptive, Pipeline
from clipvqa.training.settings import LAST_BLOCKS
from clipvqa.tta.options import OBJECTIVES, methods

FILE = "adaptation.json"
RATES = {"read": (1e-4, 1e-3, 1e-2), "tpt": (5e-3, 5e-2)}
SGD_RATES = (0.02, 0.1, 0.5, 2.5)
PLAIN = Pipeline()


def adapted(base: Pipeline, rows: list, method: str, **options) -> dict:
    blocks = {"last_blocks": LAST_BLOCKS} if method in OBJECTIVES and method != "read" else {}
    adaptive = Adaptive(method, base, **blocks, **options)
    return compared(rows, points(base, rows), points(adaptive, rows)) | asdict(adaptive.report)


def bias() -> None:
    """The text tower alone learns the bias, and it alone adapts."""
    train, val = labelled("objects", "train"), labelled("objects", "val")
    source = biased(train, 0)
    used = {(item.image, item.question) for item, _ in source}
    search, stream = biased([row for row in train if (row[0].image, row[0].question) not in used], 1), biased(val, 1)
    skewed = tuned("skewed", source, PLAIN, towers="text", epochs=sized(6, 1), scope="all")
    for name, rows in {"train, shifted": search, "val, as trained": biased(val, 0), "val, shifted": stream}.items():
        once(FILE, f"bias, {name}, tuning", lambda r=rows: compared(r, points(PLAIN, r), points(skewed, r)))
    once(FILE, "bias, val, lame", lambda: adapted(skewed, stream, "lame"))
    for method in OBJECTIVES:

        def run(split: str, rows: list, rate: float, method: str = method) -> float:
            name, how = f"bias, {split}, {method}, rate {rate}", {"towers": "text", "learning_rate": rate}
            return once(FILE, name, lambda: adapted(skewed, rows, method, **how))["gain"]["accuracy"]

        rates = RATES.get(method, SGD_RATES)
        run("val", stream, max(sized(rates, rates[:1]), key=lambda rate: run("train", search, rate)))


def read() -> None:
    rows = rows_of("vqa", "val")[:600]
    once(FILE, "read, clean", lambda: adapted(PLAIN, rows, "read", batch_size=6))
    for severity in sized((5, 3, 1), (5,)):
        for name, damage in {"noise": noisy, "typos": mistyped}.items():
            name = f"read, {name} {severity}"
            once(FILE, name, lambda d=damage, s=severity: adapted(PLAIN, d(rows, s), "read", batch_size=6))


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

    for kind in sorted({label.answers[0] for _, label in rows}):
        once(FILE, f"waste, val, 80% {kind}, folder", lambda kind=kind: mostly(kind))


if __name__ == "__main__":
    share_frozen_blocks(PLAIN)
    for step in sys.argv[1:] or sys.exit(__doc__):
        {"bias": bias, "read": read, "waste": waste}[step]()
