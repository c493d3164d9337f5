"""What the experiments on the papers' methods share: saved runs and adapters, paired figures, and frozen blocks."""

import json
import math
import os
import re
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

import numpy as np
import safetensors.torch
from public_data import RESULTS, save_result

from clipvqa import Pipeline, tune
from clipvqa.base.digests import digest
from clipvqa.encoders.embedder import Embedder
from clipvqa.evaluation.intervals import Resampler
from clipvqa.evaluation.metrics import MIX, answer_type, score
from clipvqa.learning.training import frozen_blocks
from clipvqa.learning.training.settings import LAST_BLOCKS
from clipvqa.store.cache import Cache


def once(file_name: str, name: str, measure) -> dict:
    """A run that is saved is not repeated, so a script goes on where it stopped. Delete its file to start anew."""
    path = RESULTS / file_name
    if not path.exists() or name not in json.loads(path.read_text()):
        save_result(file_name, name, measure())
    found = json.loads(path.read_text())[name]
    print(f"{name}: {shown(found)}", flush=True)
    return found


def shown(found: object) -> str:
    if not isinstance(found, dict):
        return str(found)
    if "low" in found:
        return "{accuracy:.1f} ({low:.1f} to {high:.1f})".format(**found)
    return "[" + "; ".join(f"{name} {shown(value)}" for name, value in found.items()) + "]"


def tuned(name: str, rows: list, pipeline: Pipeline, **options) -> Pipeline:
    """With an adapter that is tuned once, whatever its verdict, and kept beside the cache."""
    path = Cache().path.parent / "benchmark adapters" / re.sub(r"[^\w.]+", "-", f"{name} {options.get('seed', '')}")
    if not (path / "adapter.json").exists():
        tune(rows, path, pipeline=pipeline, force=True, **options)
    return pipeline.with_adapter(path)


def points(answerer, rows: list) -> np.ndarray:
    items, labels = zip(*rows, strict=True)
    return np.array([score(a.answer, label) for a, label in zip(answerer.answer_many(items), labels, strict=True)])


def figure(rows: list, scores: np.ndarray) -> dict:
    """VQA's mix if the rows have its three answer types, and otherwise the mean. The interval resamples photos."""
    resampler = Resampler([digest(i.image if isinstance(i.image, bytes) else str(i.image)) for i, _ in rows])
    types = [answer_type(label) for _, label in rows]
    is_vqa = set(MIX) <= set(types) and len(rows[0][1].answers) > 1
    return asdict(resampler.figure(scores, types, MIX) if is_vqa else resampler.mean(scores))


def compared(rows: list, before: np.ndarray, after: np.ndarray) -> dict:
    return {"before": figure(rows, before), "after": figure(rows, after), "gain": figure(rows, after - before)}


class OnDisk:
    """As much of a dict of tensors as `FrozenBlocks` needs."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def __contains__(self, key: str) -> bool:
        return (self._folder / digest(key)).exists()

    def __getitem__(self, key: str):
        return safetensors.torch.load((self._folder / digest(key)).read_bytes())["output"]

    def __setitem__(self, key: str, output) -> None:
        (partial := self._folder / str(os.getpid())).write_bytes(
            safetensors.torch.save({"output": output.contiguous()})
        )
        partial.replace(self._folder / digest(key))


def share_frozen_blocks(pipeline: Pipeline) -> None:
    """Every encoder of this process computes the early blocks once for each input, whichever run meets it first.

    This holds while all have the pipeline's model, and none trains more than BiNor's default blocks. The outputs take
    some gigabytes beside the cache, in the folder "benchmark blocks", which can be deleted.
    """
    own, load = pipeline.recipe.embedder, Embedder.encoder.func
    top = own.cache.path.parent / "benchmark blocks" / f"{own.weights_digest[:8]} {own.hardware.precision}"

    class Shared(frozen_blocks.FrozenBlocks):
        budget = math.inf

        def __init__(self, blocks, encode, is_text):
            super().__init__(blocks, encode, is_text)
            self.outputs = OnDisk(top / str(len(blocks)))

        def make_room(self):
            pass

    def encoder(embedder: Embedder):
        frozen_blocks.freeze_early_blocks(loaded := load(embedder), LAST_BLOCKS)
        return loaded

    frozen_blocks.FrozenBlocks, Embedder.encoder = Shared, cached_property(encoder)
    Embedder.is_shareable = False
    Embedder.encoder.__set_name__(Embedder, "encoder")
