"""The tuning table of docs/results.md: python benchmarks/few_labels.py [PATTERN ...] [--seeds N]

A run tunes on a seeded sample of a train split, and answers val with and without the adapter. PATTERN picks runs by
name, as in "vqa*binor"; "none" only prints the table. Each finished run is saved in results/few_labels.json, and
an interrupted one resumes. Seconds and memory are those of `tune` alone, after the base model's vectors are cached.
A run computes in the processor's best floating-point precision, and is saved under that.
"""

import argparse
import json
import random
import re
import resource
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatch
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from public_data import RESULTS, SHARED, save_result, timed

from clipvqa import Pipeline, tune
from clipvqa.data.items import read_labelled
from clipvqa.encoders.device import Hardware
from clipvqa.evaluation.intervals import Resampler
from clipvqa.evaluation.metrics import MIX, answer_type, score
from clipvqa.labeling.examples import Faults, examples_of, k_shot
from clipvqa.store.cache import Cache

PRECISION = Hardware(Cache()).t5_precision


@dataclass(frozen=True)
class Run:
    data: str
    labels: int | None = None  # None: every row, or the shots
    options: dict = field(default_factory=dict)

    def rows(self, split: str) -> list:
        return read_labelled(SHARED / "data" / self.data / f"{split}.jsonl")

    def sample(self, seed: int) -> list:
        rows = self.rows("train")
        random.Random(seed).shuffle(rows)
        return rows[: self.labels]


RUNS = {
    "shapes, 300 labels, binor": Run("shapes", 300),
    **{f"vqa, K = {k}, binor": Run("vqa", options={"shots": k}) for k in (1, 4, 16)},
    **{f"vqa, K = 4, {m}": Run("vqa", options={"shots": 4, "method": m}) for m in ("bitfit", "full", "head")},
}


def timed_tune(run: Run, seed: int, adapter: Path) -> dict:
    options = {"pipeline": Pipeline(precision=PRECISION), "seed": seed, "force": True, **run.options}
    result, seconds = timed(lambda: tune(run.sample(seed), adapter, **options))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return {
        "seconds": round(seconds, 1),
        "GB": round(peak, 2),
        "verdict": result.verdict.outcome,
        "curve": result.curve,
    }


def warm(run: Run, seed: int) -> None:
    pipeline = Pipeline(precision=PRECISION)
    examples = examples_of(run.sample(seed), pipeline.recipe, Faults())
    list(pipeline.answer_many(e.item for e in k_shot(examples, run.options.get("shots", len(examples)), seed)))


def points(run: Run, adapter: Path | None) -> np.ndarray:
    items, labels = zip(*run.rows("val"), strict=True)
    answers = Pipeline(adapter=adapter, precision=PRECISION).answer_many(items)
    return np.array([score(result.answer, label) for result, label in zip(answers, labels, strict=True)])


def alone(work, *arguments):
    """In a process of its own, so that peak memory is this work's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def measure(name: str, seeds: int) -> dict:
    run, runs, after = RUNS[name], [], []
    for seed in range(seeds):
        adapter = Cache().path.parent / "benchmark adapters" / re.sub(r"\W+", "-", f"{name} {seed}")
        alone(warm, run, seed)
        runs.append(alone(timed_tune, run, seed, adapter))
        after.append(alone(points, run, adapter))
    before, (items, labels) = alone(points, run, None), zip(*run.rows("val"), strict=True)
    resampler, types = Resampler([str(item.image) for item in items]), list(map(answer_type, labels))

    def figure(scores: np.ndarray) -> dict:
        return asdict(resampler.figure(scores, types, MIX) if run.data == "vqa" else resampler.mean(scores))

    runs = [found | {"accuracy": figure(scores)["accuracy"]} for found, scores in zip(runs, after, strict=True)]
    mean = np.mean(after, axis=0)
    return {"before": figure(before), "after": figure(mean), "gain": figure(mean - before), "seeds": runs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help=f"of {list(RUNS)}")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in RUNS:
        if any(fnmatch(name, pattern) for pattern in options.patterns):
            save_result("few_labels.json", f"{name}, {PRECISION}", measure(name, options.seeds))
    saved = json.loads((RESULTS / "few_labels.json").read_text())
    print("| run | seeds | val questions | zero-shot | tuned | gain, paired |\n" + "| --- " * 6 + "|")
    for name, row in sorted(saved.items(), key=lambda entry: list(RUNS).index(entry[0].rpartition(", ")[0])):
        gain = "{accuracy:+.1f} ({low:+.1f} to {high:+.1f})".format(**row["gain"])
        before, after = (f"{row[key]['accuracy']:.1f}" for key in ("before", "after"))
        print(f"| {name} | {len(row['seeds'])} | {row['gain']['questions']} | {before} | {after} | {gain} |")


if __name__ == "__main__":
    main()
