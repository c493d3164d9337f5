"""Blurred, darkened and grey copies of the public photos, which come with their labels."""

import csv
import random
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter
from public_data import SHARED, TRIAL

WORK = Path(TRIAL or Path(__file__).parent) / "work"
ALTERATIONS = {  # each at a seeded strength
    "Is the photo blurry?": lambda image, rng: image.filter(ImageFilter.GaussianBlur(rng.uniform(2, 5))),
    "Is the photo dark?": lambda image, rng: ImageEnhance.Brightness(image).enhance(rng.uniform(0.15, 0.35)),
    "Is the photo black and white?": lambda image, _: image.convert("L"),
}


def altered_table(split: str, count: int = 100) -> Path:
    """A labelled table of photos and their copies. A photo that is grey or dark already is passed over."""
    folder, rng = WORK / f"altered {split} {count}", random.Random(0)
    if not (table := folder / "labels.csv").exists():
        source = SHARED / "data" / "objects" / f"{split}.csv"
        paths = [(source.parent / row["image"]).resolve() for row in csv.DictReader(source.read_text().splitlines())]
        rng.shuffle(paths)
        folder.mkdir(parents=True, exist_ok=True)
        rows = []
        for path in paths:
            pixels = np.asarray(image := Image.open(path).convert("RGB"))
            if len(rows) < 2 * count * len(ALTERATIONS) and np.ptp(pixels, axis=2).mean() > 3 and pixels.mean() > 50:
                for n, (question, alter) in enumerate(ALTERATIONS.items()):
                    alter(image, rng).save(copy := folder / f"{n} {path.name}", quality=92)
                    rows += [(path, question, "no"), (copy.name, question, "yes")]
        with table.open("w", newline="") as file:
            csv.writer(file).writerows([("image", "question", "answer"), *rows])
    return table
