"""Why `tapc` hardly counts: python benchmarks/tapc_counts.py [--rows N] [--split train]

It asks VQA's questions that start with "How many", with the candidates that T5 keeps and with fewer of them. Only the
first `--whole` questions get all that T5 keeps, since each of those costs a pass of the text tower.
"""

import argparse
import random
from dataclasses import replace

import numpy as np
from experiments import figure, points
from public_data import labelled, save_result

from clipvqa import Pipeline
from clipvqa.evaluation.metrics import score
from clipvqa.tables.answers import count_of
from clipvqa.tables.vqa_metric import NUMBER_WORDS

TAPC = Pipeline("tapc")


def among(rows: list, choices: list) -> np.ndarray:
    """A lone candidate is the answer, and without any there is none."""
    pairs = zip(rows, choices, strict=True)
    return np.array(
        [
            points(TAPC, [(replace(item, choices=own), label)])[0] if len(own) > 1 else score("".join(own), label)
            for (item, label), own in pairs
        ]
    )


def measure(rows: list, whole: int) -> dict:
    kept = [question.answers for question in TAPC.compile([item for item, _ in rows[:whole]])]
    numbers = [[answer for answer in own if count_of(answer) is not None] for own in kept]
    answers = [found.answer for found in TAPC.answer_many(item for item, _ in rows[:whole])]
    scores = {
        "0 to 10 in digits": among(rows, [list(map(str, range(11)))] * len(rows)),
        "0 to 10 in words": among(rows, [NUMBER_WORDS[:11]] * len(rows)),
        "always 2": np.array([score("2", label) for _, label in rows]),
    }
    return {name: figure(rows, own) for name, own in scores.items()} | {
        "as it is": figure(rows[:whole], points(TAPC, rows[:whole])),
        "only the numbers that T5 keeps": figure(rows[:whole], among(rows[:whole], numbers)),
        "numbers among the candidates": round(float(np.mean(list(map(len, numbers)))), 1),
        "a right answer is among them, %": round(
            100
            * float(
                np.mean([max(score(a, label) for a in own) > 0 for own, (_, label) in zip(kept, rows, strict=False)])
            ),
            1,
        ),
        "answers": answers,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=80)
    parser.add_argument("--whole", type=int, default=15)
    parser.add_argument("--split", choices=["train", "val"], default="val")
    options = parser.parse_args()
    counts = [row for row in labelled("vqa", options.split) if row[0].question.lower().startswith("how many")]
    print(found := measure(random.Random(0).sample(counts, min(options.rows, len(counts))), options.whole))
    save_result("tapc_counts.json", options.split, found)
