"""The vectors of photos that a table names. An indexed photo is known by its size and times, and is not read."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from cachetools import LRUCache

from clipvqa.base.arrays import Array, Floats
from clipvqa.base.batches import batched, results_or_errors
from clipvqa.encoders.blocks import BLOCK, embed_all
from clipvqa.encoders.embedder import Embedder
from clipvqa.store.index import indexed_folders

_KEPT = 4096  # photos, since several questions ask about the same ones


class ListedPhotos:
    """For one job: a photo that is edited meanwhile keeps its vectors."""

    def __init__(self) -> None:
        self._kept: LRUCache[tuple[Embedder, str], Array] = LRUCache(_KEPT)
        self._real = lru_cache(maxsize=1024)(os.path.realpath)

    def vectors(self, paths: Sequence[str], embedder: Embedder) -> tuple[Floats, list[str | None]]:
        """The sound photos' [photos, views, width], and what is wrong with each photo."""
        embedder = embedder.owner("image")
        found = {path: self._kept[embedder, path] for path in paths if (embedder, path) in self._kept}
        if missing := [path for path in dict.fromkeys(paths) if path not in found]:
            found |= (fresh := self._read(missing, embedder))
            self._kept.update({(embedder, path): entry for path, entry in fresh.items()})
        errors = [None if isinstance(found[path], np.ndarray) else str(found[path]) for path in paths]
        return np.array(
            [found[path] for path, error in zip(paths, errors, strict=True) if not error], np.float32
        ), errors

    def _read(self, paths: Sequence[str], embedder: Embedder) -> dict[str, Array]:
        folders = [os.path.join(folder, "") for folder in indexed_folders(embedder.index(Path()).catalog)]  # noqa: PTH118
        by_folder: dict[str, dict[str, str]] = defaultdict(dict)
        for path in paths:
            parent, name = os.path.split(path)
            real = "" if "\0" in path else os.path.join(self._real(parent), name)  # noqa: PTH118
            by_folder[next(filter(real.startswith, folders), "")][path] = real
        loose = list(by_folder.pop("", ()))
        found: dict[str, Array] = dict(zip(loose, results_or_errors(loose, partial(embed_all, embedder)), strict=True))
        for folder, own in by_folder.items():
            index = embedder.index(Path(folder))
            for part in batched(sorted(own), BLOCK):
                entries = index.read([own[path] for path in part], embedder.embed_for_index)
                found |= {p: e.copy() if isinstance(e, np.ndarray) else e for p, e in zip(part, entries, strict=True)}
            index.catalog.close()
        return found
