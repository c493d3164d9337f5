"""A scan on Ray Data. Each actor holds a pipeline of its own, and turns blocks of photos into rows."""

import json
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from itertools import islice
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from clipvqa.cluster.connection import connected, ray_address
from clipvqa.data.items import Item
from clipvqa.data.tables import Row
from clipvqa.errors import ClipVQAError, first_line, missing_extra
from clipvqa.pipeline import Pipeline
from clipvqa.progress import log
from clipvqa.result import Answer

_BATCH = 128  # photos
_MOST_BLOCKS = 10_000  # about; Ray keeps a record of each
_ACTOR_BYTES = 3e9  # the default models in fp32


@dataclass
class Job:
    settings: dict[str, Any]  # the Pipeline's
    questions: Sequence[Item]
    top_k: int
    rows_of: Callable[[list[Answer]], list[Row]]  # from one photo's answers

    @cached_property
    def pipeline(self) -> Pipeline:
        return Pipeline(**self.settings)

    def here(self, photos: Iterable[str]) -> Iterator[list[Row]]:
        """Each photo's rows."""
        return map(self.rows_of, self.pipeline.scan(photos, self.questions, top_k=self.top_k))

    def on_ray(self, photos: Iterable[str], count: int) -> Iterator[list[Row]]:
        """The same, from the cluster at RAY_ADDRESS or else from a Ray instance that lasts as long as the scan."""
        if not find_spec("ray"):
            raise missing_extra("--ray", "ray")
        if (device := self.settings.get("device", "auto").lower()) not in ("auto", "cpu", "cuda"):
            raise ClipVQAError(f"Ray hands out the devices, so --device can't be {device}. Use auto, cpu or cuda.")
        # A faulty question or option is refused before Ray starts, and without taking an actor's GPU.
        on_cpu = self.settings | {"device": "cpu"}
        list(replace(self, settings=on_cpu).here([]))
        settings = on_cpu if self.settings.get("precision", "").lower() == "int8" else self.settings
        job, said = replace(self, settings={key: _absolute(key, value) for key, value in settings.items()}), set()
        with connected() as ray:
            try:
                dataset = _dataset(ray, job, iter(photos), count)
                for batch in dataset.iter_batches(batch_size=None, batch_format="pyarrow"):
                    for kind, content in map(json.loads, batch["json"].to_pylist()):
                        if kind == "error":
                            raise ClipVQAError(content)
                        if kind == "rows":
                            yield content
                        elif content not in said:
                            said.add(content)
                            log.warning("%s", content)
            except ray.exceptions.RayError as error:
                raise ClipVQAError(
                    f"Ray failed: {first_line(getattr(error, 'cause', error))}. Check that each machine has clipvqa "
                    "and free memory, and run the same command again."
                ) from error


class _Actor:
    def __init__(self, job: Job) -> None:
        self._job, self._notices = job, BufferingHandler(sys.maxsize)
        log.addHandler(self._notices)

    def __call__(self, block: Any) -> dict[str, list[str]]:
        """Messages in JSON: each photo's rows or an error that ends the job, and any notices."""
        messages: list[tuple[str, object]]
        try:
            messages = [("rows", rows) for rows in self._job.here(map(os.fsdecode, block["path"].to_pylist()))]
        except ClipVQAError as error:
            messages = [("error", str(error))]
        messages += [("notice", record.getMessage()) for record in self._notices.buffer]
        self._notices.flush()
        return {"json": list(map(json.dumps, messages))}


def _dataset(ray: Any, job: Job, photos: Iterator[str], count: int) -> Any:
    import pyarrow

    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    blocks = []  # in Ray's store, which spills to disk
    while paths := list(islice(photos, max(_BATCH, count // _MOST_BLOCKS))):
        blocks.append(ray.put(pyarrow.table({"path": list(map(os.fsencode, paths))})))
    has = ray.cluster_resources()
    gpus = has.get("GPU", 0) if job.settings.get("device", "auto").lower() != "cpu" else 0
    actors = max(1, int(min(gpus or has.get("CPU", 0), has.get("memory", 0) / _ACTOR_BYTES, len(blocks))))
    return ray.data.from_arrow_refs(blocks).map_batches(
        _Actor,
        fn_constructor_args=[job],
        batch_size=_BATCH,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(size=actors),
        num_cpus=1,
        num_gpus=min(gpus, 1),
        max_restarts=0 if ray_address() == "local" else -1,  # on one machine, the same command goes on from the cache
    )


def _absolute(key: str, value: Any) -> Any:
    """An actor works in another folder."""
    if key == "model" and value.startswith("open_clip:"):
        architecture, _, weights = value.partition("/")
        return f"{architecture}/{Path(weights).absolute()}" if Path(weights).is_file() else value
    is_path = isinstance(value, Path) or (key in ("model", "t5") and Path(value).is_dir())
    return Path(value).expanduser().absolute() if is_path else value
