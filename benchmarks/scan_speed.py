"""Time `clipvqa scan` beside trained VQA models: python benchmarks/scan_speed.py [--photos N]

The scans are whole commands, so their times include starting Python and loading the models. The peers and the stock
image tower run in clipvqa's precision, on a sample, after a warm-up. Run nothing else meanwhile.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import torch
from peers import Blip, Vilt
from PIL import Image
from public_data import VQA, save_result
from transformers import AutoImageProcessor, AutoModel

from clipvqa.cache import Cache, NoCache
from clipvqa.data.images import open_picture
from clipvqa.encoders.device import Hardware, dtype_of
from clipvqa.encoders.embedder import Embedder
from clipvqa.encoders.registry import DEFAULT_MODEL

# Eight yes/no questions, three counts, two with options and seven open ones: about the mix of VQA v2.
QUESTIONS = [
    "Is there a dog?",
    "Is it raining?",
    "Are there any people?",
    "Is this a kitchen?",
    "Is the photo taken outdoors?",
    "Is anyone wearing a helmet?",
    "Is the sky cloudy?",
    "Is there food on the table?",
    "How many people are there?",
    "How many cars are in the picture?",
    "How many animals are there?",
    "Is it day or night?",
    "What season is it? | spring, summer, autumn, winter",
    "What room is this?",
    "What animal is in the picture?",
    "What sport is being played?",
    "What color is the wall?",
    "What is the person holding?",
    "What is on the table?",
    "Where was this photo taken?",
]
ONE_MORE = "What kind of vehicle is this?"
PEER_PHOTOS, TOWER_PHOTOS = 3, 64


def seconds(run, repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        run()
    return (time.perf_counter() - start) / repeats


def scans(photos: list[Path]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name, "photos")).mkdir()
        for n, photo in enumerate(photos):
            (folder / f"{n}.jpg").symlink_to(photo.resolve())

        def scan(questions: list[str]) -> float:
            command = [sys.executable, "-m", "clipvqa", "scan", folder, "-o", f"{name}/out.jsonl", "--cache-dir", name]
            return seconds(partial(subprocess.run, [*command, *(f"--question={q}" for q in questions)], check=True))

        return {"empty cache": scan(QUESTIONS), "one more question": scan([ONE_MORE]), "all cached": scan(QUESTIONS)}


def peer_seconds(peer: Vilt | Blip) -> float:
    """For a photo's twenty questions: in one batch or in four, whichever is faster."""
    peer.answer_one_photo(1)
    return min(
        parts * seconds(partial(peer.answer_one_photo, len(QUESTIONS) // parts), PEER_PHOTOS) for parts in (1, 4)
    )


def images_a_second(photos: list[Path], hardware: Hardware) -> dict[str, float]:
    """From the files to the vectors. The stock tower gets the better of two batch sizes."""
    embedder = Embedder(DEFAULT_MODEL, NoCache(), hardware)
    model = AutoModel.from_pretrained(DEFAULT_MODEL, dtype=dtype_of(hardware.precision))
    processor = AutoImageProcessor.from_pretrained(DEFAULT_MODEL)

    def ours(paths: list[Path]) -> None:
        embedder.embed_images(list(map(open_picture, paths)))

    @torch.inference_mode()
    def stock(paths: list[Path], size: int) -> None:
        for start in range(0, len(paths), size):
            images = [Image.open(path).convert("RGB") for path in paths[start : start + size]]
            model.get_image_features(**processor(images=images, return_tensors="pt").to(model.dtype))

    def rate(run) -> float:
        run(photos[:4])
        return len(photos) / seconds(partial(run, photos))

    return {"clipvqa": rate(ours), "stock": max(rate(partial(stock, size=size)) for size in (4, 32))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=1000)
    photos = sorted((VQA / "images").rglob("*.jpg"))[: parser.parse_args().photos]
    hardware = Hardware(Cache(), "cpu")
    dtype = dtype_of(hardware.precision)
    measures = {
        "setting": lambda: {"photos": len(photos), "precision": hardware.precision, "threads": torch.get_num_threads()},
        "scan, seconds": lambda: scans(photos),
        "peers, seconds": lambda: {peer.__name__: len(photos) * peer_seconds(peer(dtype)) for peer in (Vilt, Blip)},
        "images a second": lambda: images_a_second(photos[:TOWER_PHOTOS], hardware),
    }
    for name, measure in measures.items():
        found = {key: round(value, 2) if isinstance(value, float) else value for key, value in measure().items()}
        save_result("scan_speed.json", name, found)
        print(name, found)


if __name__ == "__main__":
    main()
