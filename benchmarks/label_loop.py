"""What picked labels teach: python benchmarks/label_loop.py [objects] [waste] [none] [shapes] [daquar] [--seeds N]

Each run scans or answers a train split, labels what `pick` asks for from that split's labels, runs `tune`, and
answers val with the adapter. Picking and fitting have no chance in them, so a seed leaves out a tenth of the train
photos. Each finished run is saved in results/label_loop.json.
"""

import argparse
import csv
import json
import random
import tempfile
from pathlib import Path
from statistics import mean

import numpy as np
from folder_job import asked, entries, means, wide
from public_data import SHARED, command, save_result, sized

from clipvqa import Pipeline
from clipvqa.evaluation.metrics import score
from clipvqa.tables.items import read_labelled

ANIMAL = "What animal is this?"


def scanned(top: Path, photos: list[Path], questions: list[str], seed: int) -> Path:
    (top / "photos").mkdir()
    for photo in random.Random(seed).sample(photos, round(0.9 * len(photos))):
        (top / "photos" / photo.name).symlink_to(photo.resolve())
    Pipeline().embed_images(photos)  # into the stage cache, where they outlast this folder's index
    command("scan", top / "photos", *(f"--question={text}" for text in questions), "--wide", "-o", top / "all.parquet")
    command("index", top / "photos", "--drop")
    return top / "all.parquet"


def taught(results: Path, rounds: list[int], truth, *picking: str) -> Path | None:
    """`truth` gives a picked row's label."""
    adapter, files = results.with_name("adapter"), []
    for number, count in enumerate(rounds):
        earlier = [*(f"--labelled={file}" for file in files), *[f"--adapter={adapter}"] * adapter.exists()]
        command("pick", results, "-n", count, "-o", picks := results.with_name(f"{number}.csv"), *picking, *earlier)
        rows = [row | {"answer": truth(row)} for row in csv.DictReader(picks.read_text("utf-8-sig").splitlines())]
        with picks.open("w", newline="") as file:
            (table := csv.DictWriter(file, list(rows[0]))).writeheader()
            table.writerows(rows)
        files.append(picks)
        command("tune", *files, "--method", "head", "-o", adapter, "--json")
    return adapter if adapter.exists() else None


def folder_run(name: str, rounds: list[int], top: Path, seed: int) -> tuple[list[dict], list[dict]]:
    """Each question's figures on val, before and after."""
    photos, labels = wide(name, "train")
    truths = {(p.name, q.split(" |")[0]): own[n] for q, own in labels.items() for n, p in enumerate(photos)}
    results = scanned(top, photos, list(labels), seed)
    adapter = taught(results, rounds, lambda row: truths[Path(row["image"]).name, row["question"]], "--each")
    photos, labels = wide(name, "val")
    before, after = (asked(Pipeline(adapter=path), photos, list(labels)) for path in (None, adapter))
    return entries(before, list(labels.values())), entries(after, list(labels.values()))


def objects(top: Path, seed: int) -> dict:
    before, after = folder_run("objects", [10] * sized(5, 2), top, seed)
    pairs = [(old, new) for old, new in zip(before, after, strict=True) if old["positives"] >= 15]
    losses = {old["question"]: round(new["f1"] - old["f1"], 1) for old, new in pairs if new["f1"] < old["f1"] - 5}
    figures = {f"{name} before": value for name, value in means(before).items()} | means(after)
    return figures | {"common questions": len(pairs), "losing 5 points": len(losses), "losses": losses}


def waste(top: Path, seed: int) -> dict:
    found = {}
    for rounds in ([18], [10] * sized(5, 1)):
        (top / str(sum(rounds))).mkdir()
        (before,), (after,) = folder_run("waste", rounds, top / str(sum(rounds)), seed)
        found |= {name: before[key] for name, key in (("majority", "majority"), ("before", "accuracy"))}
        found[f"{sum(rounds)} labels"] = after["accuracy"]
    return found


def none(top: Path, seed: int) -> dict:
    """The twenty most doubtful photos without an animal. An answer is right if `objects` has that animal there."""
    photos, labels = wide("logic", "train")
    empty = {p.name for p, label in zip(photos, labels["Are there any animals?"], strict=True) if label == "no"}
    command("pick", results := scanned(top, photos, [ANIMAL], seed), "-n", len(photos), "-o", top / "all.json")
    rows = [row for row in json.loads((top / "all.json").read_text()) if Path(row["image"]).name in empty]
    doubtful = sorted(rows, key=lambda row: row["confidence"])[:20]
    (top / "labels.json").write_text(json.dumps([row | {"answer": "none"} for row in doubtful]))
    command("tune", top / "labels.json", "--results", results, "--method", "head", "--force", "-o", top / "adapter")
    (photos, things), animals = wide("objects", "val"), wide("logic", "val")[1]["Are there any animals?"]
    there, present = np.array(animals) == "yes", {q.split()[-1][:-1]: own for q, own in things.items()}
    pipelines = Pipeline(), Pipeline(adapter=top / "adapter")
    before, after = (np.array([a.answer for a in asked(pipeline, photos, [ANIMAL])[0]]) for pipeline in pipelines)
    right = there & [answer in present and present[answer][n] == "yes" for n, answer in enumerate(before)]
    shares = {"right answers kept": (after == before)[right], "none without an animal": (after == "none")[~there]}
    return {"right answers": int(right.sum())} | {name: 100 * float(share.mean()) for name, share in shares.items()}


def table_run(name: str, count: int, top: Path, seed: int) -> dict:
    rows, val = (read_labelled(SHARED / "data" / name / f"{split}.jsonl") for split in ("train", "val"))
    rows = random.Random(seed).sample(rows, max(min(count, len(rows)), round(0.9 * len(rows))))
    truths = {(Path(item.image).name, item.question): label.answers[0] for item, label in rows}
    (top / "items.json").write_text(json.dumps([{"image": str(i.source), "question": i.question} for i, _ in rows]))
    command("batch", top / "items.json", "-o", top / "all.jsonl")
    adapter = taught(top / "all.jsonl", [count], lambda row: truths[Path(row["image"]).name, row["question"]])

    def accuracy(path: Path | None) -> float:
        answers = Pipeline(adapter=path).answer_many(item for item, _ in val)
        return 100 * mean(score(found.answer, label) for found, (_, label) in zip(answers, val, strict=True))

    return {"before": accuracy(None), "after": accuracy(adapter)}


RUNS = {
    "objects": objects,
    "waste": waste,
    "none": none,
    "shapes": lambda top, seed: table_run("shapes", 300, top, seed),
    "daquar": lambda top, seed: table_run("daquar", 1568, top, seed),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", default=list(RUNS))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in options.runs:
        seeds = []
        for seed in range(options.seeds):
            with tempfile.TemporaryDirectory() as top:
                seeds.append(RUNS[name](Path(top), seed))
        found = {key: round(mean(s[key] for s in seeds), 1) for key in seeds[0] if key != "losses"}
        save_result("label_loop.json", name, {"mean": found, "seeds": seeds})
        print(name, found, flush=True)
