"""Where the benchmarks find their data, how they time, and where they keep their results."""

import io
import json
import os
import subprocess
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("CLIPVQA_SHARED", ROOT.parent / "shared")).absolute()
VQA = SHARED / "data" / "vqa"
TRIAL = os.environ.get("CLIPVQA_BENCHMARK_TRIAL")  # a folder for the results of a run at a tiny size
RESULTS = Path(TRIAL or Path(__file__).parent / "results")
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
QUESTIONS = QUESTIONS[:: 6 if TRIAL else 1]
_PEAK = """import resource, subprocess, sys
assert subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL) in (0, 3)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""

if (SHARED / "stanza-test-model").is_dir():
    os.environ.setdefault("STANZA_RESOURCES_DIR", str(SHARED / "stanza-test-model"))


def sized(full, tiny):
    return tiny if TRIAL else full


def labelled(data: str, split: str) -> list:
    """Pairs of an item and its label."""
    from clipvqa.tables.items import read_labelled

    (path,) = (SHARED / "data" / data).glob(f"{split}.[jc]s[ov]*")  # .jsonl or .csv
    return read_labelled(path)


def save_result(file_name: str, name: str, result: dict) -> None:
    path = RESULTS / file_name
    saved = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(saved | {name: result}, indent=2) + "\n")


def timed(run) -> tuple[object, float]:
    """What `run` returns, and its seconds."""
    start = time.perf_counter()
    return run(), round(time.perf_counter() - start, 4)


def command(*arguments: object) -> None:
    """Runs in this process, without printing."""
    from clipvqa.cli import app

    with redirect_stdout(io.TextIOWrapper(io.BytesIO())):
        app(list(map(str, arguments)), standalone_mode=False)


def whole(*arguments: object, **environment: str) -> dict[str, float]:
    """The seconds and peak memory of a command, in a process of its own. On Linux."""
    if TRIAL:
        return {"seconds": timed(lambda: command(*arguments))[1], "GB": 0.0}
    # A child of this process would start at its peak, so a small one stands between.
    line = [sys.executable, "-S", "-c", _PEAK, sys.executable, "-m", "clipvqa", *map(str, arguments)]
    own = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    peak, seconds = timed(lambda: subprocess.check_output(line, cwd=ROOT, env=own))
    return {"seconds": round(seconds, 2), "GB": round(int(peak) * 1024 / 1e9, 3)}
