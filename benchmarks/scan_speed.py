"""Time `clipvqa scan` beside trained VQA models: python benchmarks/scan_speed.py [--photos N] [--device D]

The scans are whole commands, so their times include starting Python and loading the models. The peers and the stock
image tower run in the device's best floating-point precision, on a sample, after a warm-up.
A run is saved under its device and precision. Run nothing else meanwhile.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean, median

import torch
from peers import Blip, Vilt
from PIL import Image
from public_data import QUESTIONS, VQA, save_result, timed
from transformers import AutoImageProcessor, AutoModel

from clipvqa import Pipeline
from clipvqa.data.images import open_picture
from clipvqa.encoders.device import Hardware, dtype_of, has_onednn
from clipvqa.encoders.embedder import TEXT_VECTORS, Embedder
from clipvqa.encoders.registry import DEFAULT_MODEL
from clipvqa.store.cache import Cache, NoCache

ONE_MORE = "What kind of vehicle is this?"
# Two of each kind: yes/no, count, "A or B" and open.
NEW_QUESTIONS = [
    "Is the man wearing a hat?",
    "Are the lights on?",
    "How many windows does the building have?",
    "How many plates are on the table?",
    "Is the door open or closed?",
    "Is the food hot or cold?",
    "What color is the woman's shirt?",
    "What is the boy eating?",
]
SAMPLES = {"cpu": (3, 32), "cuda": (50, 512)}  # photos for the peers, and for the image tower


def seconds(run, repeats: int = 1) -> float:
    return mean(timed(run)[1] for _ in range(repeats))


def scans(photos: list[Path], device: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name, "photos")).mkdir()
        for n, photo in enumerate(photos):
            (folder / f"{n}.jpg").symlink_to(photo.resolve())

        def scan(questions: list[str]) -> float:
            command = [sys.executable, "-m", "clipvqa", "scan", folder, "-o", f"{name}/out.jsonl", "--cache-dir", name]
            options = ["--device", device, *(f"--question={q}" for q in questions)]
            return seconds(partial(subprocess.run, [*command, *options], check=True))

        return {"empty cache": scan(QUESTIONS), "one more question": scan([ONE_MORE]), "all cached": scan(QUESTIONS)}


def peer_seconds(peer: Vilt | Blip, repeats: int) -> float:
    """For a photo's twenty questions: in one batch or in four, whichever is faster."""
    peer.answer_one_photo(1)
    return min(parts * seconds(partial(peer.answer_one_photo, len(QUESTIONS) // parts), repeats) for parts in (1, 4))


def images_a_second(photos: list[Path], hardware: Hardware) -> dict[str, float]:
    """From the files to the vectors. The stock tower gets two batch sizes. Medians of three rounds, in turns."""
    embedder = Embedder(DEFAULT_MODEL, NoCache(), hardware)
    model = AutoModel.from_pretrained(DEFAULT_MODEL, dtype=dtype_of(hardware.precision)).to(hardware.device)
    processor = AutoImageProcessor.from_pretrained(DEFAULT_MODEL)

    def ours(paths: list[Path], using: Embedder = embedder) -> None:
        using.embed_images(list(map(open_picture, paths)))

    @torch.inference_mode()
    def stock(paths: list[Path], size: int) -> None:
        for start in range(0, len(paths), size):
            images = [Image.open(path).convert("RGB") for path in paths[start : start + size]]
            pixels = processor(images=images, return_tensors="pt").to(model.device, model.dtype)
            model.get_image_features(**pixels).pooler_output.cpu()

    def rate(run) -> float:
        run(photos[: len(photos) // 16])
        return len(photos) / seconds(partial(run, photos))

    runs = {"clipvqa": ours, "stock, 4": partial(stock, size=4), "stock, 32": partial(stock, size=32)}
    if has_onednn(hardware.device):
        runs["int8"] = partial(
            ours, using=Embedder(DEFAULT_MODEL, NoCache(), replace(hardware, wanted_precision="int8"))
        )
    rounds = [{name: rate(run) for name, run in runs.items()} for _ in range(3)]
    return {name: median(found[name] for found in rounds) for name in runs}


def new_question(photos: list[Path], blip: Blip, device: str) -> dict[str, float]:
    """With the models loaded, and nothing cached but "a photo of {answer}" for the question's candidates."""
    times = []
    with tempfile.TemporaryDirectory() as folder:
        pipeline = Pipeline(device=device, cache_dir=folder)
        recipe = pipeline.recipe
        embedder = recipe.embedder
        for question, photo in zip(NEW_QUESTIONS, photos[1:], strict=False):
            first = pipeline.answer(photos[0], question)
            captions = recipe.compile(question).captions if first.kind in ("open", "a-or-b") else []
            vectors = embedder.embed_texts(captions)
            embedder.cache.clear()
            settings = embedder._settings["text"][0]
            embedder.cache.through(TEXT_VECTORS, settings, captions, lambda _, v=vectors: v, batch_size=1000)
            times.append(seconds(partial(pipeline.answer, photo, question)))
    blip.answer_one_photo(1)
    return {"clipvqa": mean(times), "Blip": seconds(partial(blip.answer_one_photo, 1), len(times))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=1000)
    parser.add_argument("--device", choices=SAMPLES, default="cpu")
    options = parser.parse_args()
    photos = sorted((VQA / "images").rglob("*.jpg"))[: options.photos]
    hardware, (peer_photos, tower_photos) = Hardware(Cache(), options.device), SAMPLES[options.device]
    on = hardware.device, dtype_of(hardware.precision)
    measures = {
        "setting": lambda: {"photos": len(photos), "threads": torch.get_num_threads()},
        "scan, seconds": lambda: scans(photos, options.device),
        "peers, seconds": lambda: {p.__name__: len(photos) * peer_seconds(p(*on), peer_photos) for p in (Vilt, Blip)},
        "images a second": lambda: images_a_second(photos[:tower_photos], hardware),
        "a new question on a new photo, seconds": lambda: new_question(photos, Blip(*on), options.device),
    }
    found = {}
    for name, measure in measures.items():
        found[name] = {key: round(value, 3) for key, value in measure().items()}
        save_result("scan_speed.json", f"{options.device}, {hardware.precision}", found)
        print(name, found[name])


if __name__ == "__main__":
    main()
