"""What a reader must know beside the answers: what made them, and how far each question can be trusted."""

from collections.abc import Mapping
from typing import Any

from clipvqa.evaluation.estimates import audit_lines
from clipvqa.jobs.final import Final, FinalColumn

_UNKNOWN = "not recorded"


def facts_of(final: Final, made: Mapping[str, Any]) -> dict[str, str]:
    facts = {
        "Results": final.results.path.name,
        "Model": made.get("model", _UNKNOWN),
        "Revision": made.get("revision", "")[-40:],
        "Adapted without labels": made.get("adapt", ""),
        "Adapter": ", ".join(made["adapters"]) or "none" if "adapters" in made else _UNKNOWN,
        "Photos": f"{len(final.photos):,}" + f" of {final.total:,}" * bool(final.conditions),
        "Only where": "; ".join(final.conditions),
        "Answers that are labels": f"{final.label_count:,}",
        "Least confidence": f"{final.min_confidence:g}" * bool(final.min_confidence),
    }
    return {name: fact for name, fact in facts.items() if fact}


def trust_of(own: FinalColumn) -> list[str]:
    if not own.audit:
        return ["Not audited: how often these answers are right is not known."]
    labels, photos = own.audit.labels, own.audit.photos
    head = f"From an audit of {labels:,} random labels, for the model's answers on {photos:,} photos (95% intervals):"
    return [head, *(line.strip() for line in audit_lines(own.audit)[1:])]
