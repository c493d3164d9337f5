"""Where the benchmarks find their data, how they time, and where they keep their results."""

import json
import os
import time
from pathlib import Path

SHARED = Path(os.environ.get("CLIPVQA_SHARED", Path(__file__).parents[2] / "shared"))
VQA = SHARED / "data" / "vqa"
RESULTS = Path(__file__).parent / "results"

os.environ.setdefault("STANZA_RESOURCES_DIR", str(SHARED / "stanza-test-model"))


def save_result(file_name: str, name: str, result: dict) -> None:
    path = RESULTS / file_name
    saved = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(saved | {name: result}, indent=2) + "\n")


def timed(run) -> tuple[object, float]:
    """What `run` returns, and its seconds."""
    start = time.perf_counter()
    return run(), round(time.perf_counter() - start, 4)
