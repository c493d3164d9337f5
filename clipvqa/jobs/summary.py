"""What a reader must know beside the answers: what made them, and how far each question can be trusted."""

from collections.abc import Mapping, Sequence
from typing import Any

from clipvqa.base.terminal import amount
from clipvqa.evaluation.estimates import audit_lines, count_text, share_text
from clipvqa.evaluation.marks import is_polar
from clipvqa.jobs.final import LABEL, Final, FinalColumn, is_count
from clipvqa.tables.answers import count_of
from clipvqa.tables.items import Item
from clipvqa.tables.result_columns import CANNOT_TELL

_UNKNOWN = "not recorded"


def facts_of(final: Final, made: Mapping[str, Any]) -> dict[str, str]:
    facts = {
        "Results": final.results.path.name,
        "Model": made.get("model", _UNKNOWN),
        "Revision": made.get("revision", "")[-40:],
        "Detector": made.get("detector", ""),
        "Adapted without labels": made.get("adapt", ""),
        "Adapter": ", ".join(made["adapters"]) or "none" if "adapters" in made else _UNKNOWN,
        "Photos": f"{len(final.photos):,}" + f" of {final.total:,}" * bool(final.conditions),
        "Only where": "; ".join(final.conditions),
        "Answers that are labels": f"{final.label_count:,}",
        "Least confidence": f"{final.min_confidence:g}" * bool(final.min_confidence),
    }
    return {name: fact for name, fact in facts.items() if fact}


def finding_of(asked: Item, answers: Sequence[tuple[str | None, int]]) -> str:
    """What was found, in a sentence, from each answer's number of photos."""
    total, counts = sum(count for _, count in answers), dict(answers)
    if is_polar(asked):
        said = f"Yes for {counts.get('yes', 0):,} of {amount(total, 'photo')}."
    elif is_count(asked):
        numbers = [(count_of(answer or "") or 0, count) for answer, count in answers]
        things, photos = sum(n * count for n, count in numbers), sum(count for n, count in numbers if n)
        said = f"{things:,} in all, in {photos:,} of {amount(total, 'photo')}."
        if odd := sum(
            count for answer, count in answers if answer and answer != CANNOT_TELL and count_of(answer) is None
        ):
            said += f" Left out, since their answer is no number: {odd:,}."
    else:
        said = (
            "; ".join(f"{answer}: {count:,}" for answer, count in answers[:3] if answer)
            + f", of {amount(total, 'photo')}."
        )
    unsure = counts.get(None, 0) + counts.get(CANNOT_TELL, 0)
    return said + f" Without an answer: {unsure:,}." * bool(unsure)


def trust_of(own: FinalColumn) -> list[str]:
    """Of the delivered answers, in plain words."""
    labels, total = int((own.answers.cells(own.column.rows)["source"] == LABEL).sum()), len(own.column.sound)
    if labels >= total:
        return ["Every answer was checked, and is a label."]
    checked = f"{labels:,} of all {total:,} answers were checked, and the others are the model's."
    if own.trust is None:
        cause = "The audit can't tell" if own.audit else "Not audited"
        return [*[checked] * bool(labels), f"{cause}: how often these answers are right is not known."]
    lines = [f"{checked} From a random sample, with 95% intervals:"]
    for figures in own.trust:
        right, caught = share_text(figures.precision), share_text(figures.recall)
        lines.append(
            f"Of the photos marked {figures.answer}, the share that is right: {right}. Of those that should be, "
            f"the share that was caught: {caught}. It is true of {count_text(figures.count)}."
        )
    return lines


def model_lines(own: FinalColumn) -> list[str]:
    """Of its answers before any label."""
    if not own.audit:
        return []
    head = (
        f"From an audit of {own.audit.labels:,} random labels, for the model's answers on {own.audit.photos:,} photos"
    )
    return [f"{head} (95% intervals):", *(line.strip() for line in audit_lines(own.audit)[1:])]
