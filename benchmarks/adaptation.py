"""Adaptation under shift: python benchmarks/adaptation.py [PATTERN ...] [--split train] [--learning-rate R]

PATTERN picks runs such as "noise, tds" or "daquar, *". A run is one stream and one seed, and its gain is paired with
the unadapted model's answers, or for a target domain with source-only tuning's. Choose settings with --split train.
Each finished run is saved in results/adaptation.json. "none" only prints the table.
"""

import argparse
import json
import tempfile
from dataclasses import asdict
from fnmatch import fnmatch
from functools import partial

import numpy as np
from public_data import RESULTS, save_result, timed
from shifts import STREAMS, rows_of, side

from clipvqa import Adaptive, Pipeline, tune
from clipvqa.data.digests import digest
from clipvqa.evaluation.intervals import Resampler
from clipvqa.evaluation.metrics import MIX, answer_type, score
from clipvqa.store.cache import Cache
from clipvqa.training.alignment import ALIGNMENTS
from clipvqa.tta.options import OBJECTIVES

STYLES = {"daquar": "a dim photo of a room", "shapes": "an abstract drawing"}
SOURCE_ROWS, LAST_BLOCKS = 300, 2  # with every block, the eight tunings take hours


def adapter(name: str, rows: list, **options):
    """AdaptedRecipe once, and kept beside the cache."""
    path = Cache().path.parent / "benchmark adapters" / name
    if not (path / "adapter.json").exists():
        tune(rows, path, force=True, scope="all", last_blocks=LAST_BLOCKS, **options)
    return path


def compare(rows: list, base, other) -> dict:
    items, labels = zip(*rows, strict=True)
    before, after = (
        np.array([score(result.answer, label) for result, label in zip(p.answer_many(items), labels, strict=True)])
        for p in (base, other)
    )
    resampler = Resampler([digest(i.image if isinstance(i.image, bytes) else str(i.image)) for i in items])
    types = list(map(answer_type, labels))

    def figure(scores: np.ndarray) -> dict:
        return asdict(resampler.figure(scores, types, MIX) if set(MIX) <= set(types) else resampler.mean(scores))

    return {"before": figure(before), "after": figure(after), "gain": figure(after - before)}


def stream(name: str, method: str, options) -> dict:
    rows, tuned = rows_of("vqa", options.split), None
    if name == "priors":
        rows, tuned = side(rows, 1), adapter("priors", side(rows_of("vqa", "train"), 0)[:SOURCE_ROWS])
    base = Pipeline(adapter=tuned)
    if method == "untuned":
        return compare(rows[: options.questions], base, Pipeline())
    last_blocks = None if options.towers == "image" else LAST_BLOCKS
    how = {name: getattr(options, name) for name in ("learning_rate", "towers", "quantile", "episodic")}
    adaptive = Adaptive(method, base, last_blocks=last_blocks, **how)
    return compare(STREAMS[name](rows[: options.questions]), base, adaptive) | asdict(adaptive.report)


def domain(target: str, name: str, options) -> dict:
    """Every row is against source-only tuning. "styles" is UDAM's prompts without its alignments."""
    source, unlabelled = rows_of("vqa", "train")[:SOURCE_ROWS], [item for item, _ in rows_of(target, "train")]
    tuned, other = partial(adapter, rows=source, towers=options.towers), None
    if name != "untuned":
        how = {"alignment": "none"} if name == "styles" else {"alignment": name, "alignment_weight": options.weight}
        style = STYLES[target] if name in ("udam", "styles") else None
        other = tuned(
            f"{target} {name}, {options.towers}, {options.weight}", target=unlabelled, target_style=style, **how
        )
    pipelines = Pipeline(adapter=tuned(f"source only, {options.towers}")), Pipeline(adapter=other)
    return compare(rows_of(target, options.split)[: options.questions], *pipelines)


def cost(_: str, method: str, options) -> dict:
    """A batch of 16 from an empty cache, with the models loaded. Run nothing else meanwhile."""
    warm_up, *items = (item for item, _ in rows_of("vqa", options.split)[:17])
    with tempfile.TemporaryDirectory() as folder:
        plain, found = Pipeline(cache_dir=folder), {}
        for name, answerer in {"plain": plain, method: Adaptive(method, plain)}.items():
            list(answerer.answer_many([warm_up]))
            list(plain.answer_many(items))
            plain.recipe.embedder.cache.clear()
            found[name] = timed(lambda answerer=answerer: list(answerer.answer_many(items)))[1]
    return found


def print_table() -> None:
    print("| run | before | after | gain, paired | selected | moved | rollbacks |\n" + "| --- " * 7 + "|")
    for name, row in json.loads((RESULTS / "adaptation.json").read_text()).items():
        if "gain" in row:
            cells = [f"{row[key]['accuracy']:.1f}" for key in ("before", "after")]
            cells.append("{accuracy:+.1f} ({low:+.1f} to {high:+.1f})".format(**row["gain"]))
            if "rows" in row:
                cells += [*(f"{row[key] / row['rows']:.0%}" for key in ("selected", "moved")), row["rollbacks"]]
            print("|", name, *(f"| {cell}" for cell in cells), "|")


RUNS = {
    **{f"{name}, {method}": stream for name in STREAMS for method in OBJECTIVES},
    "priors, untuned": stream,
    **{f"{target}, {name}": domain for target in STYLES for name in ("untuned", "styles", *ALIGNMENTS)},
    **{f"cost, {method}": cost for method in ("tds", "read")},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help=f"of {list(RUNS)}")
    parser.add_argument("--split", choices=["train", "val"], default="val")
    parser.add_argument("--questions", type=int, default=600)
    parser.add_argument("--learning-rate", type=float)
    parser.add_argument("--quantile", type=float)
    parser.add_argument("--episodic", action="store_true")
    parser.add_argument("--towers", default="image", help="that adapt")
    parser.add_argument("--weight", type=float, help="of the alignment")
    options = parser.parse_args()
    sample = f"{options.split}, {options.questions} questions"
    settings = {
        stream: f"{sample}, rate {options.learning_rate or 'default'}"
        + f", towers {options.towers}" * (options.towers != "image")
        + f", quantile {options.quantile}" * bool(options.quantile)
        + ", episodic" * options.episodic,
        domain: f"{sample}, towers {options.towers}, weight {options.weight or 'default'}",
        cost: options.split,
    }
    for name, measure in RUNS.items():
        if any(fnmatch(name, pattern) for pattern in options.patterns):
            found = measure(*name.split(", "), options) | {"precision": Pipeline().recipe.embedder.hardware.precision}
            save_result("adaptation.json", f"{name}, {settings[measure]}", found)
            print(name, found, flush=True)
    print_table()
