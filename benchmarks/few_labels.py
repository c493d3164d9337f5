"""Which method to pick for 300 labels of rubbish: python benchmarks/few_labels.py search | accuracy | cost ...

search    tries BiNor's rates and towers on half of waste/train, and scores the other half.
accuracy  tunes on all of it, and scores waste/val.
cost      times the command `tune` with default options, once the base model's vectors are cached, and BiNor.
          Run nothing else meanwhile.
"""

import sys
import tempfile
from pathlib import Path

from experiments import compared, once, points, share_frozen_blocks, tuned
from public_data import labelled, save_result, sized, whole
from shifts import rows_of

from clipvqa import Pipeline
from clipvqa.learning.training.settings import LAST_BLOCKS
from clipvqa.tables.output import writing_rows

FILE = "few_labels.json"
TRIED = [{"learning_rate": rate, "epochs": 6} for rate in (5e-4, 2e-3, 5e-3, 2e-2)]
TRIED += [{"learning_rate": 5e-3, "epochs": 6, "towers": "text"}]
PLAIN = Pipeline()


def gain(name: str, train: list, rows: list, **options) -> dict:
    return compared(rows, points(PLAIN, rows), points(tuned(name, train, PLAIN, **options), rows))


def search() -> None:
    rows = rows_of("waste", "train")
    for how in sized(TRIED, TRIED[:1]):
        name = f"waste, train, {how}"
        once(FILE, name, lambda name=name, how=how: gain(name, rows[::2], rows[1::2], last_blocks=LAST_BLOCKS, **how))


def accuracy() -> None:
    train, val = labelled("waste", "train"), labelled("waste", "val")
    for method in ("head", "binor"):
        name = f"waste, val, {method}"
        once(FILE, name, lambda name=name, method=method: gain(name, train, val, method=method))


def cost() -> None:
    found = {"precision": PLAIN.recipe.embedder.hardware.precision}
    with tempfile.TemporaryDirectory() as name:
        with writing_rows(table := Path(name, "labels.jsonl"), []) as write:
            for item, label in labelled("waste", "train"):
                write(
                    {
                        "image": str(item.source),
                        "question": item.question,
                        "choices": item.choices,
                        "answer": label.answers[0],
                    }
                )
        for run, options in {"default": (), "binor": ("--method", "binor")}.items():
            whole("batch", table, "-o", Path(name, "warm.jsonl"))
            found[run] = whole("tune", table, "-o", Path(name, run), "--force", *options)
            print(run, found[run], flush=True)
    save_result(FILE, "cost", found)


if __name__ == "__main__":
    share_frozen_blocks(PLAIN)
    for step in sys.argv[1:] or sys.exit(__doc__):
        {"search": search, "accuracy": accuracy, "cost": cost}[step]()
