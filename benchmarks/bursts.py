"""Near-copies as one scene: python benchmarks/bursts.py rule | verdicts | groups ...

rule      counts the scenes of bursts that are made from training photos, of distinct photos, and of a fixed camera.
verdicts  tunes a head on bursts of 3 to 10 frames, whose labels are drawn at random for each scene.
groups    runs `duplicates` on scenes/val, where 40 photos have become bursts of two to four, with times and without.
"""

import random
import shutil
import sys
import tempfile
from collections import Counter
from itertools import combinations
from math import comb
from pathlib import Path

import numpy as np
from altered import WORK
from PIL import Image, ImageEnhance
from public_data import labelled, save_result, sized

from clipvqa import Item, Pipeline, duplicates, tune
from clipvqa.learning.labels.scenes import scenes_of_pictures
from clipvqa.photos.images import open_picture

FILE = "bursts.json"
SETS = sized(("vqa", "scenes", "site", "aquarium", "waste"), ("vqa", "waste"))
FRAMES = 10
QUESTIONS = {
    "Is it ready?": ("yes", "no"),
    "Is there a zebra?": ("yes", "no"),
    "Is it north or south?": ("north", "south"),
}
PLAIN = Pipeline()


def photos_of(name: str) -> list[str]:
    return sorted({str(item.source) for item, _ in labelled(name, "train")})


def frame_of(image: Image.Image, rng: random.Random) -> Image.Image:
    """Zoomed by up to 5%, shifted within that, up to 15% darker or brighter, and with noise."""
    zoom = rng.uniform(0.01, 0.05)
    left, top = (rng.uniform(0, zoom) * side for side in image.size)
    box = left, top, left + (1 - zoom) * image.width, top + (1 - zoom) * image.height
    moved = ImageEnhance.Brightness(image.resize(image.size, box=box)).enhance(rng.uniform(0.85, 1.15))
    noise = np.random.default_rng(rng.getrandbits(32)).normal(0, rng.uniform(0, 8), (image.height, image.width, 3))
    return Image.fromarray((np.asarray(moved) + noise).clip(0, 255).astype(np.uint8))


def made_bursts() -> list[list[Path]]:
    """Of a few photos from each set, as JPEGs of several qualities."""
    folder, bursts = WORK / "bursts", []
    folder.mkdir(parents=True, exist_ok=True)
    for name in SETS:
        for path in random.Random(0).sample(photos_of(name), sized(6, 2)):
            image, rng = Image.open(path).convert("RGB"), random.Random(Path(path).name)
            bursts.append([folder / f"{name} {Path(path).stem} {n}.jpg" for n in range(FRAMES)])
            for frame in bursts[-1]:
                frame_of(image, rng).save(frame, quality=rng.randint(60, 95))
    return bursts


def fixed_camera() -> list[Path]:
    """One view, with a thing a third as wide in every second frame."""
    (folder := WORK / "fixed camera").mkdir(parents=True, exist_ok=True)
    rng, frames = random.Random(0), [folder / f"{n}.jpg" for n in range(sized(40, 4))]
    view, *things = (Image.open(path).convert("RGB") for path in photos_of("vqa")[: len(frames) + 1])
    for n, (frame, thing) in enumerate(zip(frames, things, strict=True)):
        image, (width, height) = view.copy(), (side // 3 for side in view.size)
        if n % 2:
            image.paste(thing.resize((width, height)), (rng.randrange(2 * width), rng.randrange(2 * height)))
        frame_of(image, rng).save(frame, quality=85)
    return frames


def scenes_among(paths: list) -> list[str]:
    return scenes_of_pictures(list(map(open_picture, paths)), PLAIN.embed_images(paths))


def rule() -> dict:
    bursts = made_bursts()
    threes = [burst[start : start + 3] for burst in bursts for start in (0, 3, 6)]
    found = {
        f"bursts of {len(own[0])}": {"bursts": len(own), "whole": sum(len(set(scenes_among(b))) == 1 for b in own)}
        for own in (threes, bursts)
    }

    for name, paths in {"waste": photos_of("waste"), "fixed camera": fixed_camera()}.items():
        sizes = Counter(scenes_among(paths))
        found[name] = {"photos": len(paths), "scenes": len(sizes), "largest": max(sizes.values())}
    return found


def verdicts() -> dict:
    """How often each outcome is the question's own, and that of all rows."""
    bursts, found = made_bursts(), {}
    for question, answers in QUESTIONS.items():
        own, pooled = Counter(), Counter()
        for seed in range(sized(20, 1)):
            rng, labels = random.Random(seed), []
            for burst in rng.sample(bursts, rng.randint(min(10, len(bursts)), len(bursts))):
                answer = rng.choice(answers)
                labels += [(Item(frame, question), answer) for frame in rng.sample(burst, rng.randint(3, FRAMES))]
            with tempfile.TemporaryDirectory() as folder:
                tuning = tune(labels, Path(folder, "adapter"), pipeline=PLAIN, method="head", seed=seed)
            own[tuning.questions[0].outcome] += 1
            pooled[tuning.verdict.outcome] += 1
        found[question] = {"question": dict(own), "all rows": dict(pooled)}
    return found


def groups() -> dict:
    """The other photos say nothing of when they were taken, so their times rule no pair out."""
    photos, found = sorted({str(item.source) for item, _ in labelled("scenes", "val")}), {}
    chosen = random.Random(0).sample(photos, sized(40, 2))
    for has_times in (True, False):
        with tempfile.TemporaryDirectory() as folder:
            for path in set(photos) - set(chosen):
                shutil.copy(path, folder)
            for number, path in enumerate(chosen):
                image, rng, exif = Image.open(path).convert("RGB"), random.Random(number), Image.Exif()
                for n in range(2 + number % 3):
                    exif.get_ifd(0x8769)[0x9003] = f"2024:05:31 12:{number:02}:{n:02}"
                    name = f"{folder}/{rng.getrandbits(32)} burst{number}.jpg"
                    frame_of(image, rng).save(name, quality=rng.randint(60, 95), exif=exif.tobytes() * has_times)
            rows = duplicates(folder, pipeline=PLAIN)
        pairs = [(a.image, b.image) for a, b in combinations(rows, 2) if a.group == b.group]
        right = sum(a.partition(" burst")[2] == b.partition(" burst")[2] != "" for a, b in pairs)
        true = sum(comb(2 + number % 3, 2) for number in range(len(chosen)))
        figures = {
            "pairs": true,
            "precision": round(100 * right / max(1, len(pairs)), 1),
            "recall": round(100 * right / true, 1),
        }
        found["with times" if has_times else "without"] = figures
    return found


if __name__ == "__main__":
    for step in sys.argv[1:] or sys.exit(__doc__):
        save_result(FILE, step, result := {"rule": rule, "verdicts": verdicts, "groups": groups}[step]())
        print(result)
