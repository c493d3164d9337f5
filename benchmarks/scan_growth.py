"""A scan's time and peak memory at ten times the photos, on Linux: python benchmarks/scan_growth.py

The photos are generated and the model is the tests' tiny random SigLIP, so that neither hides the rest of the work.
Each scan starts from an empty cache. Run nothing else meanwhile.
"""

import json
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from public_data import save_result, timed

SIZES = (2000, 20000)
QUESTIONS = [
    {"question": "What is it?", "choices": "cat,dog,bus", "template": "A [mask]."},
    {"question": "What color is it?", "choices": "red,green,blue", "template": "It is [mask]."},
]


def scan(top: Path, count: int) -> dict[str, float]:
    rng = np.random.default_rng(count)
    for n in range(count):
        (folder := top / f"photos{count}" / str(n // 1000)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (32, 32, 3), np.uint8)).save(folder / f"{n}.jpg")
    command = [sys.executable, "-m", "clipvqa", "scan", top / f"photos{count}", "--questions", top / "questions.json"]
    command += ["--model", top / "model", "--cache-dir", top / f"cache{count}", "-o", top / "out.parquet"]
    # GNU time forks the scan from a small process. A child of this one would start at this one's peak.
    measured = ["/usr/bin/time", "-f", "%M", "-o", top / "peak", *command]
    _, seconds = timed(lambda: subprocess.run(measured, check=True))
    return {"seconds": round(seconds, 1), "GB": round(int((top / "peak").read_text()) * 1024 / 1e9, 3)}


with tempfile.TemporaryDirectory() as name:
    top = Path(name)
    runpy.run_path(str(Path(__file__).parents[1] / "tests" / "tiny_models.py"))["tiny_model"]("siglip", top / "model")
    (top / "questions.json").write_text(json.dumps(QUESTIONS))
    for count in SIZES:
        save_result("scan_growth.json", str(count), found := scan(top, count))
        print(count, found)
