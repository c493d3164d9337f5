"""Where the benchmarks find their data."""

import os
from pathlib import Path

SHARED = Path(os.environ.get("CLIPVQA_SHARED", Path(__file__).parents[2] / "shared"))
VQA = SHARED / "data" / "vqa"
RESULTS = Path(__file__).parent / "results"

os.environ.setdefault("STANZA_RESOURCES_DIR", str(SHARED / "stanza-test-model"))
