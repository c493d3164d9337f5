"""One value for every photo of a folder, cached for the whole, and for each block in case the folder changes."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from clipvqa.base.arrays import Floats
from clipvqa.base.batches import batched, in_turns
from clipvqa.base.digests import digest
from clipvqa.base.progress import progress_bar
from clipvqa.encoders.blocks import Tick
from clipvqa.encoders.embedder import Embedder
from clipvqa.errors import RowError
from clipvqa.photos.images import open_picture
from clipvqa.store.cache import vector_stage
from clipvqa.store.index import FolderIndex, folder_state
from clipvqa.store.segments import widened

_VALUES = vector_stage("search", 2)
_SMALLEST, _LARGEST = 128, 512  # photos of a block

Entry = tuple[str, str | RowError]  # a path and its digest


@dataclass(frozen=True)
class Measure:
    embedder: Embedder
    name: str  # that differs whenever its values would
    values: Callable[[Floats], Floats]  # of a block of photos


def sweep(
    top: Path,
    paths: list[str],
    measure: Measure,
    lock: AbstractContextManager[object],
    tick: Tick | None,
) -> tuple[Floats, list[str]]:
    """A value for each of the folder's paths, or NaN, and the faults of those with none."""
    cache, state = measure.embedder.cache, folder_state(paths)
    name = digest([measure.embedder.index(top).catalog.folder.name, measure.name, state])
    for values in cache.peek(_VALUES, None, [name]).values():
        faults = [_fault(paths[n]) for n in np.flatnonzero(np.isnan(values))]
        if all(faults):  # else an extra has been installed, say
            return values, faults
    found, faults = dict[str, float](), []
    with progress_bar("photos", len(paths)) as bar:
        for sound, values, errors in in_turns(_by_blocks(top, paths, measure, tick), lock):
            found.update(zip(sound, values.tolist(), strict=True))
            faults += errors
            bar.update(len(sound) + len(errors))
            if tick:
                tick(0)
    values = np.array([found.get(path, np.nan) for path in paths], np.float32)
    if state:
        cache.remember(_VALUES, name, lambda: values)
    return values, faults


def _fault(path: str) -> str:
    try:
        open_picture(path).decode()
    except RowError as error:
        return str(error)
    return ""


def _by_blocks(
    top: Path, photos: list[str], measure: Measure, tick: Tick | None
) -> Iterator[tuple[list[str], Floats, list[str]]]:
    """The sound photos, their values, and the faults of the others."""
    embedder = measure.embedder.owner("image")
    index = embedder.index(top)

    def name(digests: list[str]) -> str:
        return digest([index.catalog.folder.name, measure.name, digest("".join(digests).encode())])

    for block in _blocks(photos, index):
        faults = [str(found) for _, found in block if not isinstance(found, str)]
        paths, digests = [p for p, d in block if isinstance(d, str)], [d for _, d in block if isinstance(d, str)]
        values = next(iter(embedder.cache.peek(_VALUES, None, [name(digests)]).values()), np.empty(0, np.float32))
        if len(values) < len(paths):
            rows = index.read(paths, embedder.embed_for_index, digests, tick)
            faults += [str(row) for row in rows if isinstance(row, RowError)]
            sound = {n: row for n, row in enumerate(rows) if not isinstance(row, RowError)}
            if paths := [paths[n] for n in sound]:
                compute = partial(measure.values, widened(list(sound.values())))
                values = embedder.cache.remember(_VALUES, name([digests[n] for n in sound]), compute)
        yield paths, values, faults
    index.finish()


def _blocks(photos: list[str], index: FolderIndex) -> Iterator[list[Entry]]:
    """A photo's content says whether a block ends with it, so that a new photo doesn't shift all later blocks."""
    block: list[Entry] = []
    for paths in batched(photos, 4 * _LARGEST):
        for entry in zip(paths, index.digests(paths), strict=True):
            block.append(entry)
            if len(block) >= _LARGEST or (len(block) >= _SMALLEST and str(entry[1]) < "02"):
                yield block
                block = []
    yield block
