"""Accuracy on VQA: python benchmarks/results_table.py [ROW ...] [--slow-questions N] [--split train]

The cache makes a run resumable. Each finished row is saved in results/accuracy.json, and the table is printed
from that file. The slow rows take the first N questions of one seeded order, so a larger N extends a smaller one.
"""

import argparse
import json
import random
from dataclasses import asdict, replace

import numpy as np
from public_data import RESULTS, VQA, save_result

from clipvqa import Item, Pipeline
from clipvqa.encoders.registry import SIGLIP
from clipvqa.evaluation.intervals import Resampler
from clipvqa.evaluation.metrics import MIX, answer_type, evaluate, score
from clipvqa.scoring.profile import UNFITTED
from clipvqa.tables.items import read_labelled
from clipvqa.tables.vocabulary import default_vocabulary

FREQUENT = [answer for answer in default_vocabulary() if answer not in ("yes", "no")][:200]
FAST_ROWS = {
    "fused": {},
    "fused, SigLIP": {"model": SIGLIP},
    "fused, no profile": {},
    "fused, shuffled images": {},
    "fused, fp32": {"precision": "fp32"},
    "fused, int8": {"precision": "int8"},
}
SLOW_ROWS = {
    "tapc": {"recipe": "tapc"},
    "tapc, no filter": {"recipe": "tapc", "vocab": FREQUENT},
    "qip": {"recipe": "qip", "vocab": FREQUENT},
}


def with_wrong_images(items: list[Item]) -> list[Item]:
    names = sorted({str(item.image) for item in items})
    random.Random(0).shuffle(names)
    following = dict(zip(names, names[1:] + names[:1], strict=True))
    return [replace(item, image=following[str(item.image)]) for item in items]


def measure(name: str, slow_questions: int, split: str) -> dict:
    rows = read_labelled(VQA / f"{split}.jsonl")
    if name in SLOW_ROWS:
        random.Random(0).shuffle(rows)
        rows = rows[:slow_questions]
    items, labels = map(list, zip(*rows, strict=True))
    pipeline = Pipeline(**(FAST_ROWS | SLOW_ROWS)[name])
    if name == "fused, no profile":
        pipeline.recipe = replace(pipeline.recipe, profile=UNFITTED)
    asked = with_wrong_images(items) if name == "fused, shuffled images" else items
    answers = [result.answer for result in pipeline.answer_many(asked)]
    defaults = answers if name in SLOW_ROWS else [result.answer for result in Pipeline().answer_many(items)]
    gaps = [score(a, label) - score(b, label) for a, b, label in zip(answers, defaults, labels, strict=True)]
    resampler = Resampler([str(item.image) for item in items])
    report = evaluate(items, labels, answers)
    gap = resampler.figure(np.array(gaps), [answer_type(label) for label in labels], MIX)
    by_type = {kind: figure.accuracy for kind, figure in report.answer_types.items()}
    precision = pipeline.recipe.embedder.hardware.precision
    return {"mix": asdict(report.mix), **by_type, "floats": precision} | (
        {} if name in SLOW_ROWS else {"against fused": asdict(gap)}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"default: all of {[*FAST_ROWS, *SLOW_ROWS]}")
    parser.add_argument("--slow-questions", type=int, default=200)
    parser.add_argument("--split", choices=["train", "val"], default="val", help="train is for choosing settings")
    options = parser.parse_args()
    file_name = "accuracy.json" if options.split == "val" else "accuracy_train.json"
    for name in options.rows or FAST_ROWS | SLOW_ROWS:
        save_result(file_name, name, measure(name, options.slow_questions, options.split))
    saved = json.loads((RESULTS / file_name).read_text())
    print("| run | questions | mix | yes/no | number | other | mix against `fused`, paired |\n" + "| --- " * 7 + "|")
    for name in (name for name in FAST_ROWS | SLOW_ROWS if name in saved):
        row = saved[name]
        mix = "{questions} | {accuracy:.1f} ({low:.1f} to {high:.1f})".format(**row["mix"])
        gap = (
            ""
            if name == "fused" or name in SLOW_ROWS
            else "{accuracy:+.1f} ({low:+.1f} to {high:+.1f})".format(**row["against fused"])
        )
        print(f"| {name} | {mix} | {' | '.join(f'{row[kind]:.1f}' for kind in MIX)} | {gap} |")


if __name__ == "__main__":
    main()
