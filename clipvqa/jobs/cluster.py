"""Filling a folder's index on Ray Data. Each actor holds an image tower, and turns blocks of photos into vectors."""

import logging
import os
import platform
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import chain, islice
from pathlib import Path
from typing import Any

from clipvqa.base.batches import batched
from clipvqa.base.progress import log, progress_bar
from clipvqa.encoders.device import Hardware
from clipvqa.encoders.embedder import Embedder, Weights
from clipvqa.errors import ClipVQAError, RowError, first_line, missing_extra
from clipvqa.jobs.ray_session import connected, ray_address
from clipvqa.photos.folders import Listing
from clipvqa.photos.images import Picture
from clipvqa.store.cache import Cache
from clipvqa.store.index import FolderIndex
from clipvqa.store.views import SEGMENT, ViewSource, from_bytes, lacking, to_bytes

_MOST_BLOCKS = 10_000  # about; Ray keeps a record of each
_RESTARTS = 2
_ACTOR_BYTES = 2e9  # the default model in fp32


@dataclass(frozen=True)
class _Tower:
    """What an actor needs to embed as this machine would."""

    model: str
    content: str
    weights: Weights
    cache_dir: Path
    device: str
    precision: str
    floats: str


def check_usable(device: str) -> None:
    if not find_spec("ray"):
        raise missing_extra("--ray", "ray")
    if device not in ("auto", "cpu", "cuda"):
        raise ClipVQAError(f"Ray hands out the devices, so --device can't be {device}. Use auto, cpu or cuda.")


def fill_index(embedder: Embedder, photos: Listing, device: str) -> None:
    """Embed what the index lacks, on the cluster at RAY_ADDRESS or else on a Ray instance that lasts as long."""
    own, hardware = embedder.tower("image"), embedder.hardware
    source = own.photos.of_folder(photos.top)
    missing = _missing(source, index := source.index(photos.top), photos)
    first = list(islice(missing, SEGMENT))
    if len(first) < SEGMENT and not any(map(_is_readable, first)):  # a faulty photo is never in the index
        return
    floats = "fp32" if source.precision == "fp32" else hardware.precision
    how = ("cpu", "int8") if source.precision == "int8" else (device, floats)
    cache_dir = own.cache.path.parent.absolute()
    tower = _Tower(absolute(own.name), own.content("image"), own.weights, cache_dir, *how, floats)
    unread, total, size = 0, 0, max(SEGMENT, len(photos.paths) // _MOST_BLOCKS)
    blocks: Iterable[dict[str, list[Any]]] = (
        {"path": [os.fsencode(p.name) for p in part], "digest": [p.digest for p in part]}
        for part in batched(chain(first, missing), size)
    )
    for rows in on_cluster("image vectors", _Actor, tower, tower.device, blocks, SEGMENT):
        index.catalog.add({row["digest"]: from_bytes(row["views"]) for row in rows if row["views"]})
        unread, total = unread + sum(not row["views"] for row in rows), total + len(rows)
    if unread:
        log.warning("Ray's machines could not read %d of %d photos, so this one tries them.", unread, total)


def on_cluster(
    label: str, actor: type, argument: object, device: str, blocks: Iterable[dict[str, list[Any]]], size: int
) -> Iterator[list[dict[str, Any]]]:
    """What actors make of these columns, `size` rows at a time. A row's `error` ends the job."""
    with connected() as ray:
        try:
            dataset, total = _dataset(ray, actor, argument, device, blocks, size)
            with progress_bar(label, total) as bar:
                for block in dataset.iter_batches(batch_size=size, batch_format="pyarrow"):
                    rows = block.to_pylist()
                    if error := next(filter(None, (row["error"] for row in rows)), None):
                        raise ClipVQAError(error)
                    yield rows
                    bar.update(len(rows))
        except ray.exceptions.RayError as error:
            raise ClipVQAError(
                f"Ray failed: {first_line(getattr(error, 'cause', error)).rstrip('.')}. Check that each machine "
                "has clipvqa and free memory, and run the same command again."
            ) from error


def _missing(source: ViewSource, index: FolderIndex, photos: Listing) -> Iterator[Picture]:
    given: set[str] = set()
    for paths in batched(photos.paths, SEGMENT):
        digests = index.digests(paths)
        stored = index.catalog.vectors([digest for digest in digests if isinstance(digest, str)])
        pictures = lacking(paths, digests, set(stored))
        cached = source.cached(pictures)
        yield from (picture for picture in pictures if picture.digest not in cached and picture.digest not in given)
        given.update(picture.digest for picture in pictures)


def _is_readable(picture: Picture) -> bool:
    with suppress(RowError):
        return bool(picture.decode())
    return False


class _Actor:
    def __init__(self, tower: _Tower) -> None:
        cache = Cache(tower.cache_dir)
        hardware = Hardware(cache, tower.device, tower.precision)
        vars(hardware)["precision"] = tower.floats  # beside int8, this machine might choose other floats
        self._embedder = Embedder(tower.model, cache, hardware).tuned(tower.weights)
        self._is_same = self._embedder.content("image") == tower.content

    def __call__(self, block: Any) -> Any:
        """A photo that fails gets no vectors: the scan finds its fault again. An `error` ends the job."""
        import pyarrow

        digests, paths = block["digest"].to_pylist(), list(map(os.fsdecode, block["path"].to_pylist()))
        try:
            if not self._is_same:
                raise ClipVQAError(
                    f"The model {self._embedder.name} on {platform.node()} has other files than on this machine. "
                    "Give every machine the same, or name one of the hub's revisions as NAME@REVISION."
                )
            results, error = self._embedder.photos.encode(list(map(Picture, paths, digests, map(Path, paths)))), ""
        except ClipVQAError as fault:
            results, error = [RowError()] * len(paths), str(fault)
        views = [b"" if isinstance(result, RowError) else to_bytes(result) for result in results]
        return pyarrow.table({"digest": digests, "views": views, "error": [error] * len(paths)})


def _dataset(
    ray: Any, actor: type, argument: object, device: str, columns: Iterable[dict[str, list[Any]]], size: int
) -> tuple[Any, int]:
    import pyarrow

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)  # an error comes back to us
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
    blocks, total = [], 0  # in Ray's store, which spills to disk
    for table in map(pyarrow.table, columns):
        blocks.append(ray.put(table))
        total += len(table)
    has = ray.cluster_resources()
    gpus = has.get("GPU", 0) if device != "cpu" else 0
    actors = max(1, int(min(gpus or has.get("CPU", 0), has.get("memory", 0) / _ACTOR_BYTES, len(blocks))))
    restarts = 0 if ray_address() == "local" else _RESTARTS
    dataset = ray.data.from_arrow_refs(blocks).map_batches(
        actor,
        fn_constructor_args=[argument],
        batch_size=size,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(size=actors),
        num_cpus=1,
        num_gpus=min(gpus, 1),
        memory=min(_ACTOR_BYTES, has.get("memory", 0)),
        # Ray's default is for ever, even for a batch that kills its worker. The same command goes on from the index.
        max_restarts=restarts,
        max_task_retries=restarts,
    )
    return dataset, total


def absolute(model: str) -> str:
    """An actor works in another folder."""
    if model.startswith("open_clip:"):
        architecture, _, weights = model.partition("/")
        return f"{architecture}/{Path(weights).absolute()}" if Path(weights).is_file() else model
    return str(Path(model).absolute()) if Path(model).is_dir() else model
