"""Runs benchmarks with small models, each in a fork: benchmark_trial.py MODEL "SCRIPT ARGUMENT ..." ..."""

import os
import runpy
import sys
import time
import traceback
from pathlib import Path

import stanza  # noqa: F401, imported once for all
from transformers import T5ForConditionalGeneration  # noqa: F401

from clipvqa.encoders import registry, transformers_encoder  # noqa: F401
from clipvqa.scoring.profile import UNFITTED
from clipvqa.scoring.registry import RECIPES

FOLDER = Path(__file__).parents[1] / "benchmarks"

model, *runs = sys.argv[1:]
registry.DEFAULT_MODEL = registry.SIGLIP = model
for recipe in RECIPES.values():
    recipe.default_model, recipe.default_t5, recipe.default_keep = model, "google/flan-t5-small", 4
sys.path.insert(0, str(FOLDER))
for run in runs:
    if not (child := os.fork()):
        sys.argv, status = run.split(), 0
        if sys.argv[0] in ("fit_things.py", "reviews.py", "single_things.py"):
            os.environ["CLIPVQA_DETECTOR"] = os.environ["TRIAL_DETECTOR"]
            UNFITTED["presence"]["bias"] = 0  # so that the random model is in doubt
        try:
            runpy.run_path(str(FOLDER / sys.argv[0]), run_name="__main__")
        except BaseException:
            status = 1
            traceback.print_exc()
        os._exit(status)
    print("failed:" if os.waitpid(child, 0)[1] else "done:", run, time.strftime("%X"), file=sys.stderr)
