"""What made a file of results. A CSV has no place for that, so the cache keeps it under the file's digest."""

from contextlib import suppress
from typing import Any

from clipvqa.data.digests import content_digest
from clipvqa.data.text import PathLike, user_path
from clipvqa.store.cache import Cache, json_stage

_PROVENANCE = json_stage("provenance", 1)


def record_provenance(path: PathLike, cache: Cache, facts: dict[str, Any]) -> None:
    with suppress(OSError):
        cache.remember(_PROVENANCE, content_digest(user_path(path)), lambda: facts)


def provenance_of(path: PathLike, cache: Cache) -> dict[str, Any]:
    """Nothing, if the file was edited or made on another machine."""
    return dict(next(iter(cache.peek(_PROVENANCE, None, [content_digest(user_path(path))], None).values()), {}))
