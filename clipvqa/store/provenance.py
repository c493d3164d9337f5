"""What made a file of results: the model, the recipe and the adapters."""

from typing import Any

from clipvqa.base.digests import content_digest
from clipvqa.store.cache import Cache
from clipvqa.store.unsealed import recorded
from clipvqa.tables.result_files import ResultFile


def provenance_of(results: ResultFile, cache: Cache) -> dict[str, Any]:
    """Nothing, if the file doesn't say and the cache doesn't know."""
    return results.made_with or (recorded(content_digest(results.path), cache) if results.path.is_file() else {})
