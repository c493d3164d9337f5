"""The rows to look at so as to catch a share of a question's yeses."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clipvqa.errors import ClipVQAError
from clipvqa.evaluation.marks import is_polar
from clipvqa.learning.labels.audit import audits_in
from clipvqa.learning.labels.recall import cut_for, rows_needed, yeses_needed
from clipvqa.tables.answers import NOT_THERE, answer_key
from clipvqa.tables.items import Item, Label
from clipvqa.tables.result_files import Column, ResultFile


@dataclass(frozen=True)
class Catch:
    places: list[int]  # of the unlabelled rows to look at, likeliest first
    recall: float  # that is guaranteed once they are labelled, with 95% confidence


class AuditTooSmall(ClipVQAError):
    def __init__(self, message: str, needed: int | None, every: Catch) -> None:
        super().__init__(message)
        self.needed, self.every = needed, every  # about how many rows it takes; and the way to do without it


def rows_to_catch(results: ResultFile, column: Column, labelled: Sequence[tuple[Item, Label]], wanted: float) -> Catch:
    question = column.asked.question
    if not 0 < wanted < 1:
        raise ClipVQAError(f"A recall lies between 0 and 1, so {wanted:g} can't be one. Try 0.95.")
    if not is_polar(column.asked):
        raise ClipVQAError(f"{question!r} is no yes/no question, so it has no yeses to catch. Choose one with -q.")
    audit, rows = audits_in(results, labelled).get(column, (None, []))
    if not audit:
        raise ClipVQAError(f"{question!r} has no audit. Draw one with --audit, fill it in, and give it as --labelled.")
    rows = [(n, row) for n, row in rows if row.label.answers and not row.is_given_back and not row.is_echo]
    if audit.unlabelled_strata or audit.photos != len(column.sound) or len(rows) < 0.9 * audit.labels:
        cause = "has strata without a label" if audit.unlabelled_strata else "is of other photos, or was learned from"
        raise ClipVQAError(f"The audit of {question!r} {cause}, so it guarantees nothing. Label a new one to its end.")
    keys = np.array([answer_key(answer or "") for answer in column.part.answers])[column.part.said.codes[column.rows]]
    chances = np.select(
        [keys == "yes", np.isin(keys, ["no", NOT_THERE])], [column.confidences, 1 - column.confidences], 0.5
    )
    sizes = Counter(row.stratum for _, row in rows)
    weights = np.array([row.stratum[1] / sizes[row.stratum] for _, row in rows])
    done, audited = results.labelled(labelled)[column], [n for n, _ in rows]  # a later label counts
    sample = chances[audited], np.array([answer_key(done[n]) == "yes" for n in audited]), weights
    places = np.setdiff1d(column.sound, list(done))
    places = places[np.argsort(-chances[places], kind="stable")]
    if not (left := len(places)):
        return Catch([], 1.0)
    if cut := cut_for(wanted, *sample):
        return Catch(places[chances[places] >= cut.least].tolist(), cut.recall)
    needed = rows_needed(wanted, *sample)
    more = f"That takes about {needed:,} rows" if needed else f"That takes {yeses_needed(wanted)} yeses or more"
    advice = (
        f"It is less work to look at all {left:,} unlabelled rows."
        if needed and needed > left
        else "Draw a larger one with this one as --labelled, and then give the new one alone."
    )
    raise AuditTooSmall(
        f"The audit of {question!r} is too small to guarantee {wanted:.0%}: it has {len(rows):,} rows, "
        f"and {sample[1].sum():,} of them are yes. {more}. {advice}",
        needed,
        Catch(places.tolist(), 1.0),
    )
