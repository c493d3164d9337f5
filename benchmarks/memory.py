"""Peak resident memory of the default `clipvqa batch` from an empty cache, on Linux: python benchmarks/memory.py

It answers the first 64 rows of vqa/val: two chunks, with every model and the parser loaded.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from public_data import VQA

with tempfile.TemporaryDirectory() as folder:
    items = Path(folder) / "items.jsonl"
    items.write_text("".join((VQA / "val.jsonl").read_text().splitlines(keepends=True)[:64]))
    options = ["-o", f"{folder}/out.jsonl", "--images", VQA, "--cache-dir", folder]
    subprocess.run([sys.executable, "-m", "clipvqa", "batch", items, *options], check=True)
print(f"{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9:.2f} GB")
