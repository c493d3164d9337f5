"""Version 1 of the profile's format, as today's scalars that give the same answers. Only loading needs it."""

from typing import Any

_HALVES = {"statement": 0.5, "statement_region": 0.5}
UNFITTED_1: dict[str, Any] = {
    "shortlist": {"prior": 1, "repeats": -3, "caption": 0.5, "caption_region": 0.5},
    "open": {"prior": 1, "repeats": -3, "caption": 0, **_HALVES},
    "yes/no": {"yes": 0, "prior": 0, **_HALVES, "negation": 0.5, "negation_region": 0.5},
    "count": {"zero": -2, "one": -1, "log_count": -2, "prior": 0, **_HALVES, "presence": 0},
    "fit": {"bias": 40, "match": 0},
    "sharpness": {"yes/no": 1},
}


def first_scalars(content: dict[str, Any]) -> dict[str, dict[str, float]]:
    """Those that version 1 has."""
    return {part: {name: float(content[part][name]) for name in names} for part, names in UNFITTED_1.items()}


def upgraded(content: dict[str, Any], parts: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
    """Choices are weighed as open answers are, and all the other evidence that `parts` name weighs nothing."""
    known = first_scalars(content)
    known |= {"choice": known["open"], "category": known["open"], "wording": {"literal": 1.0}}
    return {part: {name: known.get(part, {}).get(name, 0.0) for name in names} for part, names in parts.items()}
