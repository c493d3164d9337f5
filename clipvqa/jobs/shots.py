"""When photos were taken, and which of a result's are one shot."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from clipvqa.base.batches import in_turns
from clipvqa.base.progress import log
from clipvqa.base.text import PathLike
from clipvqa.errors import RowError
from clipvqa.jobs.duplicates import Group, groups_of, one_of_each
from clipvqa.jobs.final import Final
from clipvqa.photos.images import open_picture
from clipvqa.photos.times import Period, time_taken
from clipvqa.pipeline import Pipeline
from clipvqa.store.cache import Cache
from clipvqa.store.details import Details
from clipvqa.store.index import list_indexes
from clipvqa.store.views import photo_blocks


def times_of(paths: Sequence[str], pipeline: Pipeline) -> list[str]:
    """Of indexed photos. Each file is read once, and its time is kept in the index."""
    source, found = pipeline.recipe.embedder.photos, list[str]()
    for block in in_turns(photo_blocks(paths, [source]), pipeline.lock):
        times = iter(Details(block.views[source], source).times if block.views else ())
        found += ["" if error else next(times) for error in block.errors]
    return found


def in_period(period: Period, times: list[str]) -> list[bool]:
    if unknown := times.count(""):
        log.warning("Photos that don't say when they were taken are left out: %d.", unknown)
    return period.holds(times)


class Shots:
    """Of the photos that match. Results need no index, so it is used only where there is one, or for `distinct`."""

    def __init__(self, final: Final, made: Mapping[str, Any], cache_dir: PathLike | None) -> None:
        self._codes, self._top = final.photos.tolist(), os.path.join(final.results.top, "")  # noqa: PTH118
        self._paths = [os.path.abspath(final.results.photos.path(code)) for code in self._codes]  # noqa: PTH100
        self._model, self._cache_dir = made.get("model"), cache_dir

    @cached_property
    def is_indexed(self) -> bool:
        known = [own for own in list_indexes(Cache(self._cache_dir).indexes) if own.model == self._model]
        choices = self._pipeline.recipe.embedder.photos.choices if known else []
        folders = (os.path.join(own.folder, "") for own in known if own.precision in [c.precision for c in choices])  # noqa: PTH118
        return any(map(self._top.startswith, folders))

    @cached_property
    def times(self) -> dict[int, str]:
        """By a photo's code."""
        found = times_of(self._paths, self._pipeline) if self.is_indexed else map(_time_of, self._paths)
        return dict(zip(self._codes, found, strict=True))

    def one_of_each(self, codes: Sequence[int]) -> list[int]:
        return one_of_each(codes, self._groups)

    @cached_property
    def _groups(self) -> list[Group]:
        found = groups_of(self._paths, self._pipeline)
        return [Group(group.kind, [self._codes[n] for n in group.places]) for group in found]

    @cached_property
    def _pipeline(self) -> Pipeline:
        return Pipeline(model=self._model, cache_dir=self._cache_dir)


def _time_of(path: str) -> str:
    with suppress(RowError, OSError):
        return time_taken(open_picture(path))
    return ""
