"""BiNor as its paper has it: python benchmarks/few_shot.py search | shots | methods | fused ...

TAP-C, with Flan-T5-base keeping 12 answers, learns K shots a way from vqa/train, which T5 also sees as demonstrations.
Each tower's last two blocks train.

search   tries rates at K = 16, on other photos of train.
shots    scores K = 1, 4, 16 and 32 on 600 questions of val, with the demonstrations and the weights also alone.
methods  compares BitFit and full tuning there, at K = 4 and 16.
fused    gives a head on the default recipe 16 shots instead, and scores all of val.
"""

import sys
from copy import copy
from dataclasses import replace

import numpy as np
from experiments import compared, figure, once, points, share_frozen_blocks, tuned
from public_data import sized
from shifts import rows_of

from clipvqa import Pipeline
from clipvqa.evaluation.metrics import MIX, answer_type
from clipvqa.learning.adapters.adapter import Adapters
from clipvqa.learning.labels.examples import Faults, examples_of, k_shot
from clipvqa.learning.training.settings import LAST_BLOCKS

FILE = "few_shot.json"
RATES, CHOSEN = (5e-4, 2e-3, 5e-3), 5e-3
TRAIN, VAL = rows_of("vqa", "train"), rows_of("vqa", "val")[:600]
TAPC = Pipeline("tapc", t5="google/flan-t5-base", keep=12)


def learned(base: Pipeline, shots: int, **given) -> Pipeline:
    options = {"shots": shots, "last_blocks": LAST_BLOCKS, "demonstrations": "yes", "method": "binor"} | given
    options["learning_rate"] = given.get("learning_rate", 1e-4 if options["method"] == "full" else CHOSEN)
    return tuned(f"{base.recipe.name} {sorted(options.items())}", TRAIN, base, **options)


def held_out(base: Pipeline, shots: int) -> list:
    used = {example.item.image for example in k_shot(examples_of(TRAIN, base.recipe, Faults()), shots, 0)}
    return [row for row in TRAIN if row[0].image not in used][:300] or TRAIN


def against(base: Pipeline, other: Pipeline, rows: list) -> dict:
    before, after = points(base, rows), points(other, rows)
    types = np.array([answer_type(label) for _, label in rows])
    by_type = {name: round(100 * (after - before)[types == name].mean(), 1) for name in MIX if name in types}
    return compared(rows, before, after) | {"gain by type": by_type}


def without(pipeline: Pipeline, **parts) -> Pipeline:
    other = copy(pipeline)
    other.adapters = Adapters(pipeline.recipe, [replace(pipeline.adapters.each[0].adapter, **parts)])
    return other


def search() -> None:
    rows = held_out(TAPC, 16)
    for how in ({"learning_rate": rate} for rate in sized(RATES, RATES[:1])):
        once(FILE, f"train, K = 16, {how}", lambda how=how: against(TAPC, learned(TAPC, 16, **how), rows))


def shots() -> None:
    def measure(k: int) -> dict:
        both, before = learned(TAPC, k), points(TAPC, VAL)
        alone = {"demonstrations alone": without(both, weights=None), "weights alone": without(both, shots=())}
        return against(TAPC, both, VAL) | {name: figure(VAL, points(p, VAL) - before) for name, p in alone.items()}

    for k in sized((16, 4, 1, 32), (1,)):
        once(FILE, f"val, K = {k}, binor", lambda k=k: measure(k))


def methods() -> None:
    for k in sized((4, 16), (1,)):
        for name in ("bitfit", "full"):
            once(FILE, f"val, K = {k}, {name}", lambda k=k, m=name: against(TAPC, learned(TAPC, k, method=m), VAL))


def fused() -> None:
    plain, rows, name = Pipeline(), rows_of("vqa", "val"), "fused, val, K = 16, head"
    once(FILE, name, lambda: against(plain, tuned(name, TRAIN, plain, method="head", shots=16), rows))


if __name__ == "__main__":
    if "fused" not in sys.argv:  # which has another model
        share_frozen_blocks(TAPC)
    for step in sys.argv[1:] or sys.exit(__doc__):
        {"search": search, "shots": shots, "methods": methods, "fused": fused}[step]()
