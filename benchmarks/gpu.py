"""The folder job on a GPU, on Linux: python benchmarks/gpu.py tower | scan | tune ...

tower  images a second through the image tower alone, with the pixels already on the device.
scan   whole commands with twenty questions: new small photos, the same again, and new ones of 12 megapixels.
tune   the command `tune` with default options on 300 labels, once the base model's vectors are cached.

Run nothing else meanwhile.
"""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
import torch
from index_speed import sample, scan
from PIL import Image
from public_data import ROOT, SHARED, save_result, sized, timed, whole

from clipvqa import Pipeline
from clipvqa.encoders.feeding import GPU_PASS

SMALL, LARGE = (640, 480), sized((4000, 3000), (800, 600))


def made(folder: Path, count: int, size: tuple[int, int]) -> Path:
    """Distinct files of a hundred real photos, with a grain that gives them a camera's file size."""
    folder.mkdir()

    def write(number: int, photo: Path) -> None:
        pixels = np.asarray(Image.open(photo).convert("RGB").resize(size))
        grain = np.random.default_rng(number).integers(-12, 13, (*pixels.shape[:2], 1), np.int16)
        Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(
            first := folder / f"{number}.jpg", quality=90
        )
        for n in range(number + len(photos), count, len(photos)):
            (folder / f"{n}.jpg").write_bytes(first.read_bytes() + f"{folder.name} {n}".encode())

    photos = sample(min(count, 100))
    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(len(photos)), photos))
    return folder


def tower(_: Path) -> dict:
    embedder = Pipeline().recipe.embedder
    one = embedder.encoder.preprocess(Image.open(sample(1)[0]).convert("RGB"))
    pixels = torch.randn(GPU_PASS, *one.shape, device=embedder.hardware.device)
    with torch.inference_mode():
        rounds = [timed(lambda: embedder.encoder.encode_views(pixels)[0].sum().item())[1] for _ in range(sized(30, 1))]
    return {"images a second": round(GPU_PASS / median(rounds))}


def scans(top: Path) -> dict:
    cache, count = top / "cache", sized(20_000, 3)
    first, small = made(top / "first", sized(500, 2), SMALL), made(top / "small", count, SMALL)
    large = made(top / "large", sized(2000, 2), LARGE)
    runs = {"500 small, empty cache": first, "20,000 small": small, "the same again": small, "2,000 large": large}
    return {name: scan(ROOT, folder, cache) for name, folder in runs.items()}


def tune(top: Path) -> dict:
    labels, cache = SHARED / "data" / "waste" / "train.csv", f"--cache-dir={top}"
    whole("eval", labels, cache)
    return whole("tune", labels, "-o", top / "adapter", "--force", cache)


if __name__ == "__main__":
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    for step in sys.argv[1:] or sys.exit(__doc__):
        with tempfile.TemporaryDirectory() as folder:
            found = {"tower": tower, "scan": scans, "tune": tune}[step](Path(folder))
        print(device, step, found, flush=True)
        save_result("gpu.json", f"{device}, {step}", found)
