"""How often an audit's intervals hold the truth: python benchmarks/audits.py [--split train] [--draws N]

For each question of `objects` with five positives or more, it simulates audits of 100 labels. The width for a simple
random sample is that of Wilson's interval, with the correction for a finite folder. Choose settings with --split train.
"""

import argparse

import numpy as np
from folder_job import asked, wide
from public_data import save_result, sized

from clipvqa import Pipeline
from clipvqa.evaluation.estimates import estimate
from clipvqa.evaluation.questions import wilson
from clipvqa.learning.labels.audit import stratified

LABELS = sized(100, 20)


def simulate(answers: list[str], confidences: np.ndarray, labels: list[str], draws: int) -> dict:
    random, true, said = np.random.default_rng(0), np.array(labels) == "yes", np.array(answers) == "yes"
    hits = 100 * (true & said).sum()
    truths = {"count": true.sum(), "precision": hits / max(1, said.sum()), "recall": hits / true.sum()}
    held, widths = {name: [] for name in truths}, []
    for _ in range(draws):
        strata = {}
        for draw in stratified(answers, confidences, LABELS, random):
            strata.setdefault(draw.stratum, (draw.size, []))[1].append((labels[draw.place], answers[draw.place]))
        found = estimate(list(strata.values()), "yes")
        for name, truth in truths.items():
            held[name].append(getattr(found, name).low <= round(truth, 1) <= getattr(found, name).high)
        low, high = wilson(random.choice(true, LABELS, replace=False).sum(), LABELS)
        widths.append((found.count.high - found.count.low, (high - low) * (len(true) * (len(true) - LABELS)) ** 0.5))
    ours, simple = np.mean(widths, axis=0)
    return {name: 100 * np.mean(own) for name, own in held.items()} | {"width": ours / simple, "share": true.mean()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["train", "val"], default="val")
    parser.add_argument("--draws", type=int, default=200)
    options = parser.parse_args()
    photos, labels = wide("objects", options.split)
    each = {
        question: simulate(
            [a.answer for a in own], np.array([a.confidence for a in own]), labels[question], options.draws
        )
        for question, own in zip(labels, asked(Pipeline(), photos, list(labels)), strict=True)
        if labels[question].count("yes") >= 5
    }
    found = {f"{n} held, %": round(np.mean([e[n] for e in each.values()]), 1) for n in ("count", "precision", "recall")}
    found["width, under 10% true"] = round(np.mean([e["width"] for e in each.values() if e["share"] < 0.1]), 2)
    found["count held least, %"] = {q: each[q]["count"] for q in sorted(each, key=lambda q: each[q]["count"])[:5]}
    print(found := {"questions": len(each), "draws": options.draws} | found)
    save_result("audits.json", options.split, found)
