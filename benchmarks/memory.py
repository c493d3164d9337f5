"""Peak memory and awkward files, on Linux: python benchmarks/memory.py batch | photos | awkward ...

batch    answers the first 64 rows of vqa/val from an empty cache: two chunks, with every model and the parser loaded.
photos   decodes an ordinary photo, a JPEG of 200 megapixels and a PNG of 170, without a model.
awkward  compares the vector of each file in `awkward` with plain.jpg's, and asks what the white drawing is.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from public_data import SHARED, VQA, save_result, sized, whole

from clipvqa import Pipeline

DECODE = """import re, sys
from clipvqa.photos.images import open_picture
open_picture(sys.argv[1]).decode()
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])"""


def batch(top: Path) -> dict:
    (top / "items.jsonl").write_text("".join((VQA / "val.jsonl").read_text().splitlines(True)[: sized(64, 2)]))
    return whole("batch", top / "items.jsonl", "-o", top / "out.jsonl", "--images", VQA, "--cache-dir", top)


def photos(top: Path) -> dict:
    found, photo = {}, Image.open(next((VQA / "images").glob("*.jpg"))).convert("RGB")
    for name, size in {"ordinary.jpg": (4000, 3000), "200.jpg": (16320, 12240), "170.png": (15000, 11300)}.items():
        photo.resize(sized(size, (64, 48)), Image.Resampling.NEAREST).save(top / name, compress_level=1)
        found[f"{name}, GB"] = round(
            int(subprocess.check_output([sys.executable, "-c", DECODE, top / name])) * 1024 / 1e9, 3
        )
    return found


def awkward(_: Path) -> dict:
    pipeline, folder = Pipeline(), SHARED / "data" / "awkward"
    files = sorted(folder.iterdir())
    cosines = pipeline.embed_images(files) @ pipeline.embed_images(folder / "plain.jpg")[0]
    answer = pipeline.answer(folder / "white_bus.png", "What is this?").answer
    return {file.name: round(float(cosine), 4) for file, cosine in zip(files, cosines, strict=True)} | {"white": answer}


if __name__ == "__main__":
    for part in sys.argv[1:] or sys.exit(__doc__):
        with tempfile.TemporaryDirectory() as folder:
            result = {"batch": batch, "photos": photos, "awkward": awkward}[part](Path(folder))
        save_result("memory.json", part, result)
        print(part, result)
