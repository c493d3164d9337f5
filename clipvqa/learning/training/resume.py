"""A run's state on disk, so that the same command goes on after an interruption."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open

from clipvqa.base.progress import log
from clipvqa.base.writing import replacing_bytes
from clipvqa.learning.training.trainer import Trainer

_WORK_PER_SAVE = 30  # a large state is saved seldom enough to cost a thirtieth of the time


class Progress:
    """`run` names everything that the result depends on. The state of another run is ignored."""

    def __init__(self, path: Path, run: str, trainer: Trainer) -> None:
        self._path, self._run, self._trainer = path, run, trainer
        self._next_save = 0.0
        self.steps = 0
        self.curve: list[Any] = []
        with suppress(OSError, SafetensorError), safe_open(path, "pt") as file:
            if (saved := file.metadata() or {}).get("run") == run:
                trainer.restore(safetensors.torch.load_file(path))
                self.steps, self.curve = json.loads(saved["progress"])
                log.warning("Going on after step %d of an earlier run.", self.steps)

    def save(self, now: bool = False) -> None:
        if (start := time.monotonic()) >= self._next_save or now:
            metadata = {"run": self._run, "progress": json.dumps([self.steps, self.curve])}
            with replacing_bytes(self._path) as file:
                file.write(
                    safetensors.torch.save({k: v.contiguous() for k, v in self._trainer.state().items()}, metadata)
                )
            self._next_save = start + _WORK_PER_SAVE * (time.monotonic() - start)
