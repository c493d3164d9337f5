"""Where the benchmarks find their data, how they time, and where they keep their results."""

import io
import json
import os
import time
from contextlib import redirect_stdout
from pathlib import Path

SHARED = Path(os.environ.get("CLIPVQA_SHARED", Path(__file__).parents[2] / "shared"))
VQA = SHARED / "data" / "vqa"
RESULTS = Path(__file__).parent / "results"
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

os.environ.setdefault("STANZA_RESOURCES_DIR", str(SHARED / "stanza-test-model"))


def save_result(file_name: str, name: str, result: dict) -> None:
    path = RESULTS / file_name
    saved = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(saved | {name: result}, indent=2) + "\n")


def timed(run) -> tuple[object, float]:
    """What `run` returns, and its seconds."""
    start = time.perf_counter()
    return run(), round(time.perf_counter() - start, 4)


def command(*arguments: object) -> str:
    """What a command of clipvqa prints. It runs in this process."""
    from clipvqa.cli import app

    with redirect_stdout(io.StringIO()) as printed:
        app(list(map(str, arguments)), standalone_mode=False)
    return printed.getvalue()
