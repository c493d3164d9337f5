"""The outputs of 0.1.0, which have no seal and don't say what made them."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from clipvqa.errors import ClipVQAError
from clipvqa.store.cache import Cache, json_stage
from clipvqa.tables.cells import Row
from clipvqa.tables.predictions import answer_of, guess_of
from clipvqa.tables.reading import rows_of
from clipvqa.tables.wide import without_ending

_RECORDS = json_stage("provenance", 1)
_RESULT = {*"id image question choices answer confidence candidates template error".split()}
_RESULT |= {*"kind source negated logic sought decided_by".split()}
_EXPORT = {*"id image question choices answer source confidence model_answer error".split()}
_PICKS = {*"id image question choices template negated picked_from suggestion confidence".split()}
_PICKS |= {"stratum", "stratum_size", "chance"}
_REPORT = b".trust { background: #f1f4f8; padding: .6rem 1rem; border-radius: 6px }"


def recorded(digest: str, cache: Cache) -> dict[str, Any]:
    """What made the results with this digest, if `scan` or `batch` left a record in the cache."""
    return dict(next(iter(cache.peek(_RECORDS, None, [digest]).values()), {}))


def looks_unedited(path: Path, cache: Cache) -> bool:
    """Whether it is a report, or a table in which nothing shows an edit. That is no proof."""
    if path.suffix.lower() in (".html", ".htm"):
        with path.open("rb") as file:
            return _REPORT in file.read(2000)
    has_records = _RECORDS.name in cache.usage()  # and then it would know unedited results
    kinds = {"picks", "export", *["results"] * (not has_records)}
    with suppress(ClipVQAError):
        return bool(
            kinds.intersection(*{frozenset(_kinds_of(row)) for row in rows_of(path, ["image"], keeps_all=True)})
        )
    return False


def _kinds_of(row: Row) -> set[str]:
    """The tables that could hold this row as it is."""
    if "suggestion" in row:
        return {"picks"} if row.keys() <= _PICKS else set()
    answer, has_failed = answer_of(row), "error" in row and "answer" not in row
    if "question" in row:
        is_best = "candidates" in row and answer in ("cannot tell", (guess_of(row) or [None])[0])
        is_final = "source" in row and (row["source"] == "label" or answer in ("cannot tell", row.get("model_answer")))
        fits = {"results": row.keys() <= _RESULT and is_best, "export": row.keys() <= _EXPORT and is_final}
        return {kind for kind, does in fits.items() if does or (has_failed and row.keys() <= _RESULT)}
    asked = {without_ending(name) for name in row if name.endswith(("confidence", "question", "choices"))}
    if not all(name in ("image", "error") or {name, without_ending(name)} & asked for name in row):
        return set()
    has_sources = any(name.endswith("source") for name in row)
    return {"results", "export"} if has_failed else {"export" if has_sources else "results"} if asked else set()
