"""One value for every photo of a folder. A block's values are cached, so only new photos cost a repeated search."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from clipvqa.data.arrays import Floats
from clipvqa.data.batches import batched
from clipvqa.data.digests import digest
from clipvqa.data.folders import photos_in
from clipvqa.encoders.blocks import Tick, embed_new
from clipvqa.encoders.embedder import Embedder
from clipvqa.errors import RowError
from clipvqa.store.cache import vector_stage
from clipvqa.store.index import FolderIndex
from clipvqa.store.segments import widened

_VALUES = vector_stage("search", 1)
_SMALLEST, _LARGEST = 128, 512  # photos of a block

Stored = Callable[[str, Callable[[], Floats]], Floats]  # a block's array by its name, computed if it is not there
Entry = tuple[str, str | RowError]  # a path and its digest


@dataclass(frozen=True)
class Measure:
    embedder: Embedder
    name: str  # that differs whenever its values would
    values: Callable[[Floats, Stored], Floats]  # of a block of photos


def sweep(top: Path, measure: Measure, tick: Tick | None) -> Iterator[tuple[list[str], Floats, list[str]]]:
    """For each block: the sound photos, their values, and the faults of the others."""
    embedder = measure.embedder.owner("image")
    index = embedder.index(top)
    model, cache = index.catalog.folder.name, embedder.cache
    for block in _blocks(top, index):
        faults = [str(found) for _, found in block if not isinstance(found, str)]
        paths, digests = [p for p, d in block if isinstance(d, str)], [d for _, d in block if isinstance(d, str)]
        content = digest("".join(digests).encode())
        values = [*cache.peek(_VALUES, None, [digest([model, content, measure.name])], None).values()]
        if paths and not values:
            rows = index.read(paths, partial(embed_new, embedder, tick), digests)
            faults += [str(row) for row in rows if isinstance(row, RowError)]
            sound = [n for n, row in enumerate(rows) if not isinstance(row, RowError)]
            paths, content = [paths[n] for n in sound], digest("".join(digests[n] for n in sound).encode())
            stored = partial(_stored, embedder, [model, content])
            images = [row for row in rows if not isinstance(row, RowError)]
            values = [stored(measure.name, partial(measure.values, widened(images), stored))] if paths else []
        yield paths, next(iter(values), np.empty(0, np.float32)), faults
    index.finish()


def _stored(embedder: Embedder, block: list[str], name: str, compute: Callable[[], Floats]) -> Floats:
    return embedder.cache.remember(_VALUES, digest([*block, name]), compute)


def _blocks(top: Path, index: FolderIndex) -> Iterator[list[Entry]]:
    """A photo's content says whether a block ends with it, so that a new photo doesn't shift all later blocks."""
    block: list[Entry] = []
    for paths in batched(photos_in(top), 4 * _LARGEST):
        for entry in zip(paths, index.digests(paths), strict=True):
            block.append(entry)
            if len(block) >= _LARGEST or (len(block) >= _SMALLEST and str(entry[1]) < "02"):
                yield block
                block = []
    yield block
