"""The second look on Ray Data. Actors score the photos that need a pass, and send back the boxes and crops."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from clipvqa.errors import ClipVQAError, RowError
from clipvqa.jobs.cluster import absolute, on_cluster
from clipvqa.photos.folders import Listing
from clipvqa.pipeline import Pipeline
from clipvqa.scoring.compiled import CompiledQuestion
from clipvqa.scoring.engine import score
from clipvqa.store.details import NotStored
from clipvqa.store.segments import Embedded
from clipvqa.store.views import Views, from_bytes, photo_blocks, to_bytes
from clipvqa.tables.items import Item

_PHOTOS = 16  # that an actor takes at a time


def look_closer(pipeline: Pipeline, asked: Sequence[Item], photos: Listing, settings: Mapping[str, Any]) -> None:
    """For an indexed folder. `settings` are the pipeline's. What the cluster leaves undone, the scan does itself."""
    pairs = [pair for pair in zip(asked, pipeline.compile_for_scan(asked), strict=True) if _may_look(pair[1])]
    if not pairs:
        return
    items, questions = zip(*pairs, strict=True)
    source = questions[0].embedder.photos
    catalog = source.of_folder(photos.top).catalog

    def unfinished() -> Iterator[dict[str, list[Any]]]:
        for block in photo_blocks(photos, [source]):
            try:
                score(questions, {own: replace(views, is_stored_only=True) for own, views in block.views.items()})
            except NotStored:
                views = block.views[source]
                for at in range(0, len(views.digests), _PHOTOS):
                    digests = list(views.digests[own := slice(at, at + _PHOTOS)])
                    stored, halves = catalog.all_derived(digests), views.vectors[own].astype("f2")
                    yield {
                        "path": list(map(os.fsencode, map(str, views.images[own]))),
                        "digest": digests,
                        "views": list(map(to_bytes, map(Embedded, halves, views.boxes[own]))),
                        "details": [_details_of(digest, stored) for digest in digests],
                    }

    if first := list(islice(blocks := unfinished(), 1)):
        own = {name: _from_anywhere(value) for name, value in settings.items()}
        own |= {
            "detector": absolute(pipeline.made_with()["detector"]),
            "cache_dir": pipeline.recipe.embedder.cache.path.parent.absolute(),
        }
        hardware = questions[0].embedder.hardware
        own["precision"] = "int8" if hardware.int8 else hardware.stored_precision
        for rows in on_cluster(
            "second looks", _Actor, (own, items), str(own.get("device", "auto")), chain(first, blocks), _PHOTOS
        ):
            source.keep({(one["name"], row["digest"]): one["value"] for row in rows for one in row["details"]})


def _may_look(question: CompiledQuestion) -> bool:
    return question.query.looks_closer or bool(question.looker and question.things and question.query.fixed_answers)


def _details_of(digest: str, details: Mapping[tuple[str, str], bytes]) -> list[dict[str, Any]]:
    return [{"name": name, "value": value} for (name, own), value in details.items() if own == digest]


def _from_anywhere(value: object) -> object:
    if isinstance(value, list):
        return list(map(_from_anywhere, value))
    if isinstance(value, Path) or (isinstance(value, str) and os.path.isfile(value)):  # noqa: PTH113
        return Path(value).expanduser().absolute()
    return absolute(value) if isinstance(value, str) and value not in ("cpu", "cuda", "auto") else value


class _Actor:
    def __init__(self, given: tuple[dict[str, Any], Sequence[Item]]) -> None:
        self._settings, self._items = given
        self._questions: list[Any] = []

    def __call__(self, block: Any) -> Any:
        import pyarrow

        rows, fresh, error = block.to_pylist(), dict[tuple[str, str], bytes](), ""
        digests, paths = [row["digest"] for row in rows], [os.fsdecode(row["path"]) for row in rows]
        known = {(one["name"], row["digest"]): one["value"] for row in rows for one in row["details"]}
        try:
            self._questions = self._questions or Pipeline(**self._settings).compile_for_scan(self._items)
            source: Any = self._questions[0].embedder.photos
            source.kept = lambda name, own: {
                d: v for d in own if (v := known.get((name, d), fresh.get((name, d)))) is not None
            }
            source.keep = fresh.update
            score(
                self._questions, {source: Views.of(digests, [from_bytes(row["views"]) for row in rows], images=paths)}
            )
        except RowError:  # the scan meets that photo again
            pass
        except ClipVQAError as fault:
            error = str(fault)
        kind = pyarrow.list_(pyarrow.struct({"name": pyarrow.string(), "value": pyarrow.binary()}))
        details = pyarrow.array([_details_of(digest, fresh) for digest in digests], kind)
        return pyarrow.table({"digest": digests, "details": details, "error": [error] * len(rows)})
