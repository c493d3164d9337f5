"""Fit a bundled profile, on the training splits alone: python benchmarks/fit_profile.py MODEL

It runs `clipvqa profile fit` from the unfitted scalars, and writes the result into the model's data file, with the
digest of its weights and the mean vector of 128 photos.
"""

import json
import sys
import tempfile
from pathlib import Path

from altered import altered_table
from public_data import RESULTS, SHARED, VQA, command, sized

from clipvqa import Pipeline
from clipvqa.encoders.registry import MODELS_FOLDER
from clipvqa.research.entailment.vectors import mean_image
from clipvqa.scoring.profile import UNFITTED, content_of
from clipvqa.tables.items import read_items

CENTER_PHOTOS = 128

model = sys.argv[1]
tables = [
    SHARED / "data/objects/train.csv",
    VQA / "train.jsonl",
    SHARED / "data/waste/train.csv",
    altered_table("train"),
]
with tempfile.TemporaryDirectory() as folder:
    (profile := Path(folder, "start.json")).write_text(json.dumps(content_of(UNFITTED)))
    options = ["--model", model, "--profile", profile, "-o", fitted := Path(folder, "fitted.json")]
    command("profile", "fit", *tables, *options)
    scalars = json.loads(fitted.read_text())

path, embedder = sized(MODELS_FOLDER, RESULTS) / f"{Path(model).name}.json", Pipeline(model=model).recipe.embedder
photos = list(dict.fromkeys(str(item.source) for item in read_items(VQA / "train.jsonl")))[:CENTER_PHOTOS]
kept = json.loads(path.read_text()) if path.exists() else {}
center = kept.pop("image_center", None) or [round(float(value), 5) for value in mean_image(embedder, photos)]
content = {"model": model, "weights": embedder.weights_digest} | scalars | {"version 1": kept.get("version 1")}
lines = [
    f" {json.dumps(key)}: {json.dumps(value)}" for key, value in (content | {"image_center": center}).items() if value
]
path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
