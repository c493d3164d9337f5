"""A scan on Ray Data. Each actor holds a pipeline of its own, and turns blocks of photos into rows."""

import json
import logging
import os
import secrets
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from clipvqa.data.items import Item
from clipvqa.data.tables import Row
from clipvqa.errors import ClipVQAError, first_line, missing_extra
from clipvqa.pipeline import Pipeline
from clipvqa.progress import log
from clipvqa.result import Answer

_BLOCK = 128  # photos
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

    def on_ray(self, photos: Iterable[str]) -> Iterator[list[Row]]:
        """The same, from the cluster at RAY_ADDRESS or else from a Ray instance that lasts as long as the scan."""
        if not find_spec("ray"):
            raise missing_extra("--ray", "ray")
        job = replace(self, settings={key: _absolute(key, value) for key, value in self.settings.items()})
        list(replace(self).here([]))  # a faulty question or option is refused before Ray starts
        with _connected() as ray:
            try:
                for batch in _dataset(ray, job, iter(photos)).iter_batches(batch_size=None, batch_format="pyarrow"):
                    for found in map(json.loads, batch["json"].to_pylist()):
                        if isinstance(found, str):
                            raise ClipVQAError(found)
                        yield found
            except ray.exceptions.RayError as error:
                raise ClipVQAError(
                    f"Ray failed: {first_line(getattr(error, 'cause', error))}. Check that each machine has clipvqa "
                    "and free memory, and run the same command again."
                ) from error


class _Actor:
    def __init__(self, job: Job) -> None:
        self._job = job
        log.setLevel(logging.ERROR)  # the notices are those that the command has given already

    def __call__(self, block: Any) -> dict[str, list[str]]:
        """Each photo's rows as JSON, or the text of an error that ends the job."""
        try:
            return {"json": list(map(json.dumps, self._job.here(map(os.fsdecode, block["path"].to_pylist()))))}
        except ClipVQAError as error:
            return {"json": [json.dumps(str(error))]}


def _dataset(ray: Any, job: Job, photos: Iterator[str]) -> Any:
    import pyarrow

    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    blocks = []  # in Ray's store, which spills to disk
    while paths := list(islice(photos, _BLOCK)):
        blocks.append(ray.put(pyarrow.table({"path": list(map(os.fsencode, paths))})))
    has = ray.cluster_resources()
    gpus = has.get("GPU", 0) if job.settings.get("device", "auto").lower().startswith(("auto", "cuda")) else 0
    actors = max(1, int(min(gpus or has.get("CPU", 0), has.get("memory", 0) / _ACTOR_BYTES, len(blocks))))
    return ray.data.from_arrow_refs(blocks).map_batches(
        _Actor,
        fn_constructor_args=[job],
        batch_size=None,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(size=actors),
        num_cpus=1,
        num_gpus=min(gpus, 1),
    )


@contextmanager
def _connected() -> Iterator[Any]:
    address = os.environ.get("RAY_ADDRESS") or "local"
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == "local":
        # Ray reads these as it is imported: listen on loopback alone, and serve nobody who lacks the token.
        os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_AUTH_MODE="token")
        os.environ.update(RAY_AUTH_TOKEN=secrets.token_hex(32))
    import ray

    quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        if address == "local":
            with _known_cloud() as home:
                ray.init(address, include_dashboard=False, runtime_env={"env_vars": home}, **quiet)
                yield ray
        else:
            try:
                ray.init(address, **quiet)
            except (OSError, ValueError, RuntimeError) as error:
                raise ClipVQAError(f"Can't reach Ray at {address}: {first_line(error)}. Check RAY_ADDRESS.") from error
            yield ray
    finally:
        ray.shutdown()


@contextmanager
def _known_cloud() -> Iterator[dict[str, str]]:
    """Even with usage reports off, Ray asks three clouds' metadata addresses which one it runs in, unless its home
    folder has a cluster file. So Ray gets a home that has one. This yields the real home, for the actors.
    """
    name = "USERPROFILE" if os.name == "nt" else "HOME"
    real = {name: str(Path.home())}
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ[name] = home
        try:
            yield real
        finally:
            os.environ.update(real)


def _absolute(key: str, value: Any) -> Any:
    """An actor works in another folder."""
    is_path = isinstance(value, Path) or (key in ("model", "t5") and Path(value).is_dir())
    return Path(value).expanduser().absolute() if is_path else value
