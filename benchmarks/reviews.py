"""Simulated reviews to a recall of 0.9: python benchmarks/reviews.py [--draws 200] [--split train]

A folder of 20,000 rows is resampled from the answers on scenes or site, with 2% or 20% yes. The review starts with an
audit of 2,000 rows. If that is too small, it draws another, a quarter larger than it is told, of 6,000 rows at most.
"""

import argparse
from collections import Counter

import numpy as np
from folder_job import asked, wide
from public_data import save_result, sized
from single_things import CLOSE, chances

from clipvqa.evaluation.delivered import delivered
from clipvqa.learning.labels.audit import stratified
from clipvqa.learning.labels.recall import cut_for, rows_needed

ROWS, WANTED, FIRST, MOST = sized(20_000, 400), 0.9, sized(2000, 100), sized(6000, 200)


def answered(name: str, split: str) -> tuple[np.ndarray, np.ndarray]:
    photos, labels = wide(name, split)
    labels = {question: own for question, own in labels.items() if not question.startswith("How many")}
    return chances(asked(CLOSE, photos, list(labels))).ravel(), np.array(list(labels.values())).ravel() == "yes"


def review(chance: np.ndarray, true: np.ndarray, random: np.random.Generator) -> dict:
    said, confidences = np.where(chance >= 0.5, "yes", "no").astype(object), np.maximum(chance, 1 - chance)
    seen, size, seed = np.zeros(ROWS, bool), FIRST, random.integers(2**32)
    for _ in range(2):
        draws = stratified(said.tolist(), confidences, size, np.random.default_rng(seed))
        seen[places := [draw.place for draw in draws]] = True
        sample = chance[places], true[places], np.array([1 / draw.chance for draw in draws])
        if cut := cut_for(WANTED, *sample):
            seen |= chance >= cut.least
            break
        size = min(MOST, round(1.25 * (rows_needed(WANTED, *sample) or MOST)))
    labels = {n: "yes" if true[n] else "no" for n in np.flatnonzero(seen).tolist()}
    (sheet,) = delivered(said, confidences, labels, {draw.place: draw.stratum for draw in draws}, ["yes"])
    final = np.where(seen, true, said == "yes")
    hits = (final & true).sum()
    truths = {"count": true.sum(), "precision": 100 * hits / max(1, final.sum()), "recall": 100 * hits / true.sum()}
    holds = {
        name: getattr(sheet, name).low - 0.05 <= own <= getattr(sheet, name).high + 0.05 for name, own in truths.items()
    }
    return holds | {
        "promised": bool(cut),
        "reached": bool(cut) and true[seen].mean() * seen.sum() >= WANTED * true.sum(),
        "seen": bool(cut) * seen.mean(),
    }


def simulate(chance: np.ndarray, true: np.ndarray, share: float, count: int) -> dict:
    random, totals = np.random.default_rng(0), Counter()
    for _ in range(count):
        sides = zip((true, ~true), (yeses := round(share * ROWS), ROWS - yeses), strict=True)
        rows = random.permutation(np.concatenate([random.choice(np.flatnonzero(side), size) for side, size in sides]))
        totals.update({name: float(own) for name, own in review(chance[rows], true[rows], random).items()})
    promised = max(1, totals["promised"])
    found = {"promise, %": totals["promised"] / count, "of those, reach it, %": totals["reached"] / promised}
    found |= {"their rows looked at, %": totals["seen"] / promised}
    found |= {
        f"the sheet's interval holds its {name}, %": totals[name] / count for name in ("count", "precision", "recall")
    }
    return {name: round(100 * own, 1) for name, own in found.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--split", choices=["train", "val"], default="val")
    options = parser.parse_args()
    for name in ("scenes", "site"):
        rows = answered(name, options.split)
        for share in (0.02, 0.2):
            print(name, share, found := simulate(*rows, share, options.draws), flush=True)
            if options.split == "val":
                save_result("reviews.json", f"{name}, {share:.0%} yes", found)
