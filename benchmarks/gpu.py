"""The folder job on a GPU, on Linux: python benchmarks/gpu.py [tower] [t5] [scan] [tune]

tower  images a second through the image tower alone, with the pixels already on the device.
t5     seconds for the answer filter to rank the vocabulary for one open question.
scan   whole commands with twenty questions: new small photos, the same again, and new ones of 12 megapixels.
tune   the command `tune`, for two epochs of BiNor on 96 labels.

The models have their full size and random weights, and the photos are drawn, so it needs no network and no data.
A random T5 rules out other answers than a trained one, so its times are only a guide. Run nothing else meanwhile.
"""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
import torch
from PIL import Image
from public_data import QUESTIONS, TRIAL, save_result, sized, timed, whole
from random_models import random_models

from clipvqa import Pipeline
from clipvqa.encoders.feeding import GPU_PASS
from clipvqa.tables.vocabulary import default_vocabulary

SMALL, LARGE = (640, 480), sized((4000, 3000), (800, 600))
_DRAWN = 100


def made(folder: Path, count: int, size: tuple[int, int]) -> Path:
    """Distinct files of a hundred pictures, red and blue in turn, with a grain that gives them a camera's file size."""
    folder.mkdir()

    def write(number: int) -> None:
        random = np.random.default_rng(number)
        patches = random.integers(12, 150, (6, 8, 3), np.uint8)
        patches[..., 2 * (number % 2)] += 90
        grain = random.integers(-12, 13, (size[1], size[0], 1), np.int16)
        pixels = (np.asarray(Image.fromarray(patches).resize(size)) + grain).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(first := folder / f"{number}.jpg", quality=90)
        for n in range(number + _DRAWN, count, _DRAWN):
            (folder / f"{n}.jpg").write_bytes(first.read_bytes() + str(n).encode())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(min(count, _DRAWN))))
    return folder


def flags(options: dict) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def tower(_: Path, options: dict) -> dict:
    embedder = Pipeline(**options).recipe.embedder
    one = embedder.encoder.preprocess(Image.new("RGB", SMALL))
    pixels = torch.randn(GPU_PASS, *one.shape, device=embedder.hardware.device)
    with torch.inference_mode():
        rounds = [timed(lambda: embedder.encoder.encode_views(pixels)[0].sum().item())[1] for _ in range(sized(15, 1))]
    return {"images a second": round(GPU_PASS / median(rounds)), "precision": embedder.hardware.precision}


def t5(_: Path, options: dict) -> dict:
    recipe = Pipeline(**options).recipe
    model = recipe.answer_filter.t5
    trie = model.trie(recipe.answer_filter.vocabulary)
    rounds = [timed(lambda q=q: model.rank([(q, "")], [trie], recipe.keep))[1] for q in QUESTIONS[-5:]]
    return {"seconds a question": median(rounds)}


def scan(top: Path, options: dict) -> dict:
    first, small = made(top / "first", 2, (64, 48)), made(top / "small", sized(3000, 3), SMALL)
    large = made(top / "large", sized(200, 2), LARGE)
    runs = {"2 photos, empty cache": first, "3,000 small": small, "the same again": small, "200 large": large}
    asked = [f"--question={question}" for question in QUESTIONS]
    return {
        name: whole("scan", folder, "--wide", "-o", folder.with_suffix(".parquet"), *asked, *flags(options))
        for name, folder in runs.items()
    }


def tune(top: Path, options: dict) -> dict:
    made(top / "labelled", count := sized(96, 16), SMALL)
    rows = [f'labelled/{n}.jpg,What color is it?,"red,blue",{("red", "blue")[n % 2]}\n' for n in range(count)]
    (labels := top / "labels.csv").write_text("".join(["image,question,choices,answer\n", *rows]))
    return whole("tune", labels, "-o", top / "adapter", "--force", "--method=binor", "--epochs=2", *flags(options))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tower, t5, scan, tune)}
    if not parts.keys() >= set(sys.argv[1:]):
        sys.exit(__doc__)
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder)
        (words := top / "words.txt").write_text("\n".join(default_vocabulary()[: sized(None, 40)]))
        options = random_models(top, tiny=bool(TRIAL)) | {"cache_dir": top / "cache", "vocab": words}
        for name in sys.argv[1:] or parts:
            print(device, name, found := parts[name](top, options), flush=True)
            save_result("gpu.json", f"{device}, {name}", found)
            torch.cuda.empty_cache()
