"""What made a file of results. A CSV has no place for that, so the cache keeps it under the file's digest."""

import hashlib
from contextlib import suppress
from typing import Any

from clipvqa.data.text import PathLike, user_path
from clipvqa.store.cache import Cache, json_stage

_PROVENANCE = json_stage("provenance", 1)


def record_provenance(path: PathLike, cache: Cache, facts: dict[str, Any]) -> None:
    with suppress(OSError):
        cache.remember(_PROVENANCE, _digest(path), lambda: facts)


def provenance_of(path: PathLike, cache: Cache) -> dict[str, Any]:
    """Nothing, if the file was edited or made on another machine."""
    return dict(next(iter(cache.peek(_PROVENANCE, None, [_digest(path)], None).values()), {}))


def _digest(path: PathLike) -> str:
    with user_path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
