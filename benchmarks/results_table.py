"""The default recipe's accuracy on VQA: python benchmarks/results_table.py [ROW ...] [--split train]

The cache makes a run resumable. Each finished row is saved in results/accuracy.json, and the table is printed
from that file. `not there` counts as wrong.
"""

import argparse
import json
import random
from dataclasses import replace

import numpy as np
from experiments import figure, points
from public_data import RESULTS, labelled, save_result

from clipvqa import Item, Pipeline
from clipvqa.evaluation.metrics import MIX, answer_type, score
from clipvqa.tables.answers import NOT_THERE

ROWS = {"fused": {}, "fused, --detector none": {"detector": "none"}, "fused, shuffled images": {"detector": "none"}}


def with_wrong_images(items: list[Item]) -> list[Item]:
    names = sorted({str(item.image) for item in items})
    random.Random(0).shuffle(names)
    following = dict(zip(names, names[1:] + names[:1], strict=True))
    return [replace(item, image=following[str(item.image)]) for item in items]


def measure(name: str, split: str) -> dict:
    items, labels = map(list, zip(*(rows := labelled("vqa", split)), strict=True))
    answers = list(Pipeline(**ROWS[name]).answer_many(with_wrong_images(items) if "shuffled" in name else items))
    scores = np.array([score(found.answer, label) for found, label in zip(answers, labels, strict=True)])
    types = np.array(list(map(answer_type, labels)))
    by_type = {kind: round(100 * float(scores[types == kind].mean()), 1) for kind in MIX if kind in types}
    return by_type | {
        "mix": figure(rows, scores),
        "against fused": figure(rows, scores - points(Pipeline(), rows)),
        "not there": sum(own.answer == NOT_THERE for own in answers),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"default: all of {list(ROWS)}")
    parser.add_argument("--split", choices=["train", "val"], default="val", help="train is for choosing settings")
    options = parser.parse_args()
    file_name = "accuracy.json" if options.split == "val" else "accuracy_train.json"
    for name in options.rows or ROWS:
        save_result(file_name, name, measure(name, options.split))
    print("| run | mix | yes/no | number | other | mix against `fused`, paired |\n" + "| --- " * 6 + "|")
    for name, row in json.loads((RESULTS / file_name).read_text()).items():
        mix = "{accuracy:.1f} ({low:.1f} to {high:.1f})".format(**row["mix"])
        gap = "{accuracy:+.1f} ({low:+.1f} to {high:+.1f})".format(**row["against fused"]) * (name != "fused")
        print(f"| {name} | {mix} | {' | '.join(str(row.get(kind, '-')) for kind in MIX)} | {gap} |")


if __name__ == "__main__":
    main()
