"""Scans beside release 4a901b2's, on Linux: python benchmarks/index_speed.py [PART ...] [--scale 0.01]

cold    1,000 photos from an empty cache. Then, under both, 10,000 indexed ones and a 21st question.
growth  a warm scan of 20,000 photos, and of 200,000.
feed    photos a second on one core, with an image tower that takes no time.
tower   images a second by precision, with one worker and with a worker for each core.

Every scan is the whole command, with twenty questions and --wide to Parquet. Beyond the first 1,000, the files are
generated, and take those photos' vectors in turn. The release comes from git. Run nothing else meanwhile.
"""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
from PIL import Image
from public_data import QUESTIONS, ROOT, TRIAL, VQA, released, save_result, timed, whole

from clipvqa import Pipeline
from clipvqa.base.batches import batched
from clipvqa.cli import app
from clipvqa.encoders import feeding
from clipvqa.encoders.embedder import IMAGE_VECTORS
from clipvqa.encoders.registry import SIGLIP
from clipvqa.photos.folders import photos_in
from clipvqa.photos.images import open_picture

ONE_MORE = "Is there a bicycle?"


def sample(count: int) -> list[Path]:
    return sorted((VQA / "images").glob("*.jpg"))[:count]


def arguments(folder: Path, cache: Path | None, questions=QUESTIONS) -> list[str]:
    options = [f"--question={q}" for q in questions] + ([f"--cache-dir={cache}"] if cache else [])
    return ["scan", str(folder), "--wide", "-o", str(folder.with_suffix(".parquet")), *options]


def scan(code: Path, folder: Path, cache: Path, questions=QUESTIONS, **environment: str) -> dict[str, float]:
    return whole(*arguments(folder, cache, questions), checkout=code, **environment)


def generated(folder: Path, count: int, vectors: np.ndarray, cache: Path) -> Path:
    """A folder of small distinct files, indexed with the given vectors."""
    folder.mkdir()
    for n in range(count):
        (folder / f"{n:06}.jpg").write_text(f"{folder.name} {n}")
    embedder, turns = Pipeline(cache_dir=cache).recipe.embedder, cycle(vectors)
    index = embedder.index(folder)
    for paths in batched(photos_in(folder), 256):
        index.read(paths, lambda part: list(islice(turns, len(part))))
    index.finish()
    return folder


def cold(top: Path, scale: float) -> dict:
    release = released(top / "release")
    (first := top / "first").mkdir()
    photos = [Path(shutil.copy(photo, first)) for photo in sample(round(1000 * scale))]
    old, new = top / "old cache", top / "cache"
    found = {"cold, release": scan(release, first, old), "cold": scan(ROOT, first, new)}
    pictures, first_model = list(map(open_picture, photos)), Pipeline(cache_dir=old, model=SIGLIP).recipe.embedder
    vectors = Pipeline(cache_dir=new).recipe.embedder.photos.of(pictures).vectors
    many = generated(top / "many", round(10_000 * scale), vectors, new)
    settings, turns = (
        [first_model.model.revision, first_model.hardware.precision],
        cycle(first_model.embed_images(pictures)),
    )
    for paths in batched(photos_in(many), 256):
        digests = [hashlib.sha256(Path(path).read_bytes()).hexdigest() for path in paths]
        first_model.cache.through(
            IMAGE_VECTORS, settings, digests, lambda p: list(islice(turns, len(p))), batch_size=256
        )
    scan(ROOT, many, new)
    segments = sorted(new.glob("*/*/*.arrow"))
    warm = [scan(ROOT, many, new, CLIPVQA_CACHE_LIMIT_GB="0.05") for _ in range(3)]  # a fifth of their vectors
    return found | {
        "warm": sorted(warm, key=lambda run: run["seconds"])[1],
        "warm scans added no vector": sorted(new.glob("*/*/*.arrow")) == segments,
        "warm, release": scan(release, many, old),
        "a 21st question": scan(ROOT, many, new, [ONE_MORE]),
    }


def growth(top: Path, scale: float) -> dict:
    pipeline, found = Pipeline(), {}
    vectors = pipeline.recipe.embedder.photos.of(list(map(open_picture, sample(round(1000 * scale))))).vectors
    list(pipeline.scan(sample(round(1000 * scale)), QUESTIONS))  # which embeds the texts
    for count in (round(20_000 * scale), round(200_000 * scale)):
        (cache := top / f"cache {count}").mkdir()
        shutil.copy(pipeline.recipe.embedder.cache.path, cache)
        folder = generated(top / str(count), count, vectors, cache)
        scan(ROOT, folder, cache)
        found[str(count)] = scan(ROOT, folder, cache)
        shutil.rmtree(cache)
    return found


def feed(top: Path, scale: float) -> dict:
    """It runs again in a process that is held to one core."""
    if len(os.sched_getaffinity(0)) > 1 and not TRIAL:
        subprocess.run(["taskset", "-c", "0", sys.executable, __file__, "feed", f"--scale={scale}"], check=True)
        return {}
    import torch

    pipeline, photos = Pipeline(), sample(round(1000 * scale))
    list(pipeline.scan(photos, QUESTIONS))
    turns = cycle(torch.tensor(pipeline.recipe.embedder.photos.of(list(map(open_picture, photos))).vectors))
    encoder = pipeline.recipe.embedder.encoder
    encoder.encode_image = lambda pixels: torch.stack(list(islice(turns, len(pixels))))
    (folder := top / "fed").mkdir()
    for quality in (88, 90, 92):
        for n, photo in enumerate(photos):
            Image.open(photo).convert("RGB").resize((384, 288)).save(folder / f"{quality} {n}.jpg", quality=quality)
    shutil.copy(pipeline.recipe.embedder.cache.path, top)
    with patch.object(type(pipeline.recipe.embedder), "load", lambda _: encoder), patch.object(encoder, "pack"):
        _, seconds = timed(lambda: app(arguments(folder, top), standalone_mode=False))
    return {"photos a second": round(3 * len(photos) / seconds)}


def tower(_: Path, scale: float) -> dict:
    """Medians of three rounds, in turns."""
    pictures = list(map(open_picture, sample(max(8, round(48 * scale)))))
    embedders = {name: Pipeline(precision=name).recipe.embedder for name in ("fp32", "bf16", "int8")}

    def rate(embedder, workers: int) -> float:
        with patch.object(feeding, "MOST_WORKERS", workers):
            embedder.encode_images(pictures[:8])
            return len(pictures) / timed(lambda: embedder.encode_images(pictures))[1]

    runs = {f"{name}, workers: {n}": (e, n) for name, e in embedders.items() for n in (1, os.cpu_count())}
    rounds = [{name: rate(*run) for name, run in runs.items()} for _ in range(3)]
    return {name: round(median(found[name] for found in rounds), 1) for name in runs}


PARTS = {part.__name__: part for part in (cold, growth, feed, tower)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--scale", type=float, default=1, help="of the numbers of photos; only 1 is saved")
    options = parser.parse_args()
    for name in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            if found := PARTS[name](Path(folder), options.scale):
                print(name, found, flush=True)
                if options.scale == 1:
                    save_result("index_speed.json", name, found)
