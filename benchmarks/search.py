"""Finding and refitting, on Linux: python benchmarks/search.py [quality] [refit] [--scale 0.01]

quality  precision in `find`'s top ten for each noun of `objects` with ten positives or more, beside the cosine of the
         whole image with "a photo of ...". Choose settings with --split train.
refit    over 100,000, `tune` on 50 labels and a scan of that question, beside a warm scan of twenty.

Times are those of whole commands. Run nothing else meanwhile.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from folder_job import wide
from index_speed import FP32, generated, scan
from public_data import QUESTIONS, command, save_result, sized, whole

from clipvqa import Pipeline, find
from clipvqa.encoders.registry import SIGLIP


def quality(top: Path, options: argparse.Namespace) -> dict:
    photos, labels = wide("objects", options.split)
    photos = photos[: max(20, round(options.scale * len(photos)))]
    for photo in photos:
        (top / photo.name).symlink_to(photo.resolve())
    pipeline, names = Pipeline(), np.array([photo.name for photo in photos])
    peers = {"plain SigLIP 2": pipeline, "plain SigLIP": Pipeline(model=SIGLIP)}
    images, found = {name: peer.embed_images(photos) for name, peer in peers.items()}, {}
    for question, own in labels.items():
        true, thing = set(names[np.array(own[: len(names)]) == "yes"]), question.removeprefix("Is there ")[:-1]
        if len(true) >= sized(10, 1):
            tops = {
                "find": [Path(f.image).name for f in find(top, thing.partition(" ")[2], count=10, pipeline=pipeline)]
            }
            for name, peer in peers.items():
                tops[name] = names[np.argsort(-images[name] @ peer.embed_texts(f"a photo of {thing}")[0])[:10]]
            found[thing] = {name: 10 * len(true.intersection(best)) for name, best in tops.items()}
    command("index", top, "--drop")
    return {"nouns": len(found)} | {name: round(np.mean([f[name] for f in found.values()]), 1) for name in tops}


def refit(top: Path, options: argparse.Namespace) -> dict:
    folder, own = generated(round(100_000 * options.scale)), FP32
    scan(folder, QUESTIONS, "--wide", *own)
    found = {"twenty questions": scan(folder, QUESTIONS, "--wide", *own)}
    found["pick"] = whole("pick", folder.with_suffix(".parquet"), "-q", QUESTIONS[0], "-o", top / "picks.json", *own)
    picks = [row | {"answer": row["suggestion"]} for row in json.loads((top / "picks.json").read_text())]
    (top / "picks.json").write_text(json.dumps(picks))
    found["tune"] = whole("tune", top / "picks.json", "--method", "head", "--force", "-o", top / "adapter", *own)
    again = "-q", QUESTIONS[0], "--adapter", top / "adapter", "--wide", "-o", top / "again.parquet"
    return found | {"one question": whole("scan", folder, *again, *own)}


PARTS = {part.__name__: part for part in (quality, refit)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--split", choices=["train", "val"], default="val")
    parser.add_argument("--scale", type=float, default=1, help="of the numbers of photos; only 1 is saved")
    options = parser.parse_args()
    for name in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            print(name, found := PARTS[name](Path(folder), options), flush=True)
        if options.scale == 1 and options.split == "val":
            save_result("search.json", name, found)
