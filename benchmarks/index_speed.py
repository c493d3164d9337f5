"""Scans and searches of large folders, on Linux: python benchmarks/index_speed.py [PART ...] [--scale 0.01]

warm    200,000 indexed photos: twenty mixed questions, --wide to Parquet. Then a first `find`, and `cat` on the index.
new     a new question of presence, on 10,000 indexed photos.
memory  scans of 10,000 and of 100,000 indexed photos, long and wide.
groups  `duplicates` on 20,000 and on 200,000 indexed photos.
first   a first scan of 1,000 photos with default options, for one question.

Each figure is of the whole command. An indexed folder has small generated files, and each takes a vector of its own,
mixed from two real photos'. So the answers come from whole photos alone. The folders stay in benchmarks/work.
Run nothing else meanwhile.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from public_data import QUESTIONS, ROOT, TRIAL, VQA, save_result, sized, timed, whole

from clipvqa import Pipeline
from clipvqa.photos.folders import Listing
from clipvqa.store.segments import Embedded
from clipvqa.store.views import photo_blocks

WORK = Path(TRIAL or ROOT / "benchmarks" / "work") / "index speed"
CACHE = WORK / "cache"
os.environ["CLIPVQA_DETECTOR"] = "none"  # the generated files have no pixels
FP32 = ["--precision=fp32", f"--cache-dir={CACHE}"]


def sample(count: int) -> list[Path]:
    return sorted((VQA / "images").glob("*.jpg"))[:count]


def generated(count: int) -> Path:
    """A folder of small distinct files, indexed."""
    folder = WORK / f"{count} photos"
    source, random = (
        (pipeline := Pipeline(cache_dir=CACHE, precision="fp32")).recipe.embedder.photos,
        np.random.default_rng(0),
    )
    real = pipeline.embed_images(sample(sized(100, 4)), regions=True)

    def mixed(_picture) -> Embedded:
        one, other = real[random.integers(len(real), size=2)]
        views = one + random.uniform(0, 0.5) * other
        return Embedded(
            (views / np.linalg.norm(views, axis=1, keepdims=True)).astype("f2"), np.zeros((len(views), 4), "f2")
        )

    if not folder.exists():
        folder.mkdir(parents=True)
        for n in range(count):
            (folder / f"{n:06}.jpg").write_text(f"{folder.name} {n}")
    source.encode = lambda pictures: list(map(mixed, pictures))
    for _ in photo_blocks(Listing.of(folder), [source]):
        pass
    return folder


def scan(folder: Path, questions: list[str], *options: str) -> dict[str, float]:
    (output := folder.with_suffix(".parquet")).unlink(missing_ok=True)
    return whole("scan", folder, "-o", output, *(f"--question={q}" for q in questions), *options)


def unasked() -> str:
    """A thing that no earlier run has asked for."""
    return f"bicycle model {np.random.default_rng().integers(10**6)}"


def warm(scale: float) -> dict:
    folder = generated(round(200_000 * scale))
    scan(folder, QUESTIONS, "--wide", *FP32)  # embeds the texts, and stores each photo's background
    scans, finds = scan(folder, QUESTIONS, "--wide", *FP32), whole("find", folder, unasked(), *FP32)
    files = list(CACHE.glob("*/*/*.arrow"))
    return {
        "scan": scans,
        "find": finds,
        "cat": timed(lambda: subprocess.run(["cat", *files], stdout=subprocess.DEVNULL))[1],
    }


def new(scale: float) -> dict:
    folder = generated(round(10_000 * scale))
    runs = [scan(folder, [f"Is there a {unasked()}?"], "--wide", *FP32) for _ in range(sized(4, 1))][-3:]
    return sorted(runs, key=lambda run: run["seconds"])[len(runs) // 2]


def memory(scale: float) -> dict:
    folders = [generated(round(n * scale)) for n in (10_000, 100_000)]
    scan(folders[1], QUESTIONS, "--wide", *FP32)  # after which no model loads
    scan(folders[0], QUESTIONS, "--wide", *FP32)
    forms = {"long": FP32, "wide": ["--wide", *FP32]}
    return {form: {own.name: scan(own, QUESTIONS, *options) for own in folders} for form, options in forms.items()}


def groups(scale: float) -> dict:
    """The files can't be decoded, so this times all but the pixels of like photos, which are read once each."""
    folders = [generated(round(n * scale)) for n in (20_000, 200_000)]
    return {own.name: whole("duplicates", own, "-o", WORK / "groups.csv", "--overwrite", *FP32) for own in folders}


def first(scale: float) -> dict:
    """The question's texts are cached beforehand."""
    with tempfile.TemporaryDirectory() as top:
        folders = [Path(top, "one"), Path(top, "many")]
        photos = sample(1 + max(1, round(1000 * scale)))
        for folder, own in zip(folders, (photos[:1], photos[1:]), strict=True):
            folder.mkdir()
            for photo in own:
                shutil.copy(photo, folder)
        runs = [scan(folder, QUESTIONS[:1], "--wide", f"--cache-dir={top}/cache") for folder in folders]
        return runs[-1] | {"photos": len(photos) - 1}


PARTS = {part.__name__: part for part in (warm, new, memory, groups, first)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--scale", type=float, default=1, help="of the numbers of photos")
    options = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    for name in options.parts:
        print(name, found := PARTS[name](options.scale) | {"scale": options.scale}, flush=True)
        save_result("index_speed.json", name, found)
