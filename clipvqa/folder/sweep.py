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

Entry = tuple[str, str | RowError]  # a path and its digest


@dataclass(frozen=True)
class Measure:
    embedder: Embedder
    name: str  # that differs whenever its values would
    values: Callable[[Floats], Floats]  # of a block of photos


def sweep(top: Path, measure: Measure, tick: Tick | None) -> Iterator[tuple[list[str], Floats, list[str]]]:
    """For each block: the sound photos, their values, and the faults of the others."""
    embedder = measure.embedder.owner("image")
    index = embedder.index(top)

    def name(digests: list[str]) -> str:
        return digest([index.catalog.folder.name, measure.name, digest("".join(digests).encode())])

    for block in _blocks(top, index):
        faults = [str(found) for _, found in block if not isinstance(found, str)]
        paths, digests = [p for p, d in block if isinstance(d, str)], [d for _, d in block if isinstance(d, str)]
        values = next(iter(embedder.cache.peek(_VALUES, None, [name(digests)], None).values()), np.empty(0, np.float32))
        if len(values) < len(paths):
            rows = index.read(paths, partial(embed_new, embedder, tick), digests)
            faults += [str(row) for row in rows if isinstance(row, RowError)]
            sound = {n: row for n, row in enumerate(rows) if not isinstance(row, RowError)}
            if paths := [paths[n] for n in sound]:
                compute = partial(measure.values, widened(list(sound.values())))
                values = embedder.cache.remember(_VALUES, name([digests[n] for n in sound]), compute)
        yield paths, values, faults
    index.finish()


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
