"""From an audit's labels to the whole folder's count, precision and recall, for each question.

A figure is the Horvitz-Thompson estimate: each label stands for its stratum's size over its stratum's labels. The usual
interval for that has no width where a stratum shows no mistake, which is common. So the intervals are percentiles of
simulated folders, in which each stratum's unlabelled rows follow a Dirichlet posterior. Its prior was chosen by
simulation on training photos.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from clipvqa.base.arrays import Array, Doubles
from clipvqa.base.terminal import amount, printable
from clipvqa.errors import ClipVQAError
from clipvqa.evaluation.marks import is_polar
from clipvqa.evaluation.metrics import commonest
from clipvqa.tables.answers import answer_key, folded, polar
from clipvqa.tables.items import Item, Label, asked_key, identity
from clipvqa.tables.predictions import CERTAIN

_FOLDERS = 4000
_PRIOR = np.array([0.12, 0.12, 0.3, 0.3])  # labels' worth of each outcome, chosen by simulation on objects/train
_ANSWERS = 12  # the commonest labels of a question that get figures
_FEW_ECHOES = 0.1  # of the labels
_UNBOUNDED = 80  # points of width, from which an interval says nothing

Pair = tuple[str, str]  # a row's label, and its answer


@dataclass(frozen=True)
class Estimate:
    value: float | None  # None where the sample has nothing to count
    low: float
    high: float


@dataclass(frozen=True)
class AnswerAudit:
    answer: str
    count: Estimate  # of photos for which it is the truth
    precision: Estimate  # in percent
    recall: Estimate


@dataclass(frozen=True)
class Audit:
    question: str
    photos: int  # that were answered
    labels: int
    answers: list[AnswerAudit]  # only yes, for a yes/no question
    unlabelled_strata: int  # with any, there are no figures
    cautions: list[str]


class Audited(NamedTuple):
    item: Item
    label: Label
    answer: str | None  # in the results
    confidence: float
    is_given_back: bool = False  # an adapter learned from this photo, or the answer is a label

    @property
    def stratum(self) -> tuple[str, int]:
        """Its name and its size, however a spreadsheet saved them."""
        name, size = self.label.stratum or ("", "")
        if not name or not (size := re.sub(r"[,.\s](?=\d{3})", "", size)).isdecimal():
            raise ClipVQAError(
                f"The audit of {self.item.question!r} lacks a stratum or stratum_size. Keep both columns."
            )
        return found[0] if (found := re.search(r"\d+ of \d+(?=\D*$)", folded(name))) else folded(name), int(size)

    @property
    def is_echo(self) -> bool:
        """Whether the answer has become certain since the draw, as one does that was learned from this very label."""
        return self.confidence >= CERTAIN > (self.label.suggested or 0) + 0.001


def audits_of(rows: Iterable[Audited], sizes: Mapping[tuple[str, ...], int]) -> list[Audit]:
    """One for each question whose rows have strata. `sizes` has the results' answered rows by question, if known."""
    by_question = defaultdict(list)
    for number, row in enumerate(rows, 1):
        if row.label.stratum and row.item.question:
            if row.label.answers and row.answer is None:
                raise ClipVQAError(f"Row {number} of the audit has no answer to judge. Give the results of its folder.")
            by_question[asked_key(row.item)].append(row)
    return [_audit(own, sizes.get(key)) for key, own in by_question.items()]


def _audit(rows: Sequence[Audited], answered: int | None) -> Audit:
    first, sizes, pairs = rows[0][0], dict[str, int](), defaultdict(list)
    own_answers = defaultdict[str, list[Pair]](list)  # the pairs in which the model speaks for itself
    for row in rows:
        _, label, answer, *_ = row
        name, size = row.stratum
        if sizes.setdefault(name, size) != size:
            raise ClipVQAError(f"There are two audits of {first.question!r}. Give one at a time.")
        if label.answers:
            pairs[name].append((answer_key(commonest(label)), polar(answer_key(answer or ""), is_polar(first))))
            own_answers[name] += pairs[name][-1:] * (not row.is_given_back and not row.is_echo)
    if len({identity(item) for item, *_ in rows}) < len(rows) or any(len(pairs[s]) > sizes[s] for s in sizes):
        raise ClipVQAError(f"The audit of {first.question!r} has a photo twice. Give one audit, with each row once.")
    strata = [(size, pairs[name]) for name, size in sizes.items() if pairs[name]]
    # A stratum's name ends in how many there are, so one whose rows were all deleted is missed too.
    drawn = max(len(sizes), *(int(found[1]) for name in sizes if (found := re.search(r" of (\d+)$", name))), 0)
    truths = Counter[str]()
    for rows_in, own in strata:
        truths.update({label: round(rows_in * k / len(own)) for label, k in Counter(a for a, _ in own).items()})
    wanted = ["yes"] if is_polar(first) else [label for label, _ in truths.most_common(_ANSWERS)]
    figures = [estimate(strata, answer) for answer in wanted if len(strata) == drawn]
    photos, labelled, cautions = sum(sizes.values()), [row for row in rows if row.label.answers], []
    # The rest of a stratum is as large as its share of the sample suggests.
    rest = [(round(sizes[s] * len(own) / len(pairs[s])), own) for s, own in own_answers.items() if own]
    if labelled and (not rest or sum(row.is_echo for row in labelled) > _FEW_ECHOES * len(labelled)):
        unknown = Estimate(None, 0, 100)
        figures = [replace(own, precision=unknown, recall=unknown) for own in figures]
        cautions.append("These answers were corrected with the audit's own labels, so only a new audit can judge them.")
    elif taught := len(labelled) - sum(len(own) for _, own in rest):
        figures = [replace(estimate(rest, own.answer), count=own.count) for own in figures]
        cautions.append(f"Precision and recall leave out {amount(taught, 'row')} that the model was taught.")
    if answered not in (None, photos) and len(strata) == drawn:
        cautions.append(
            f"The figures are of the {photos:,} photos that it was drawn from. The results have {answered:,}."
        )
    if left := len(rows) - len(labelled):
        cautions.append(f"{left:,} of its rows have no label. The figures hold only if those are like the others.")
    return Audit(first.question, photos, len(labelled), figures, drawn - len(strata), cautions)


def estimate(
    strata: Sequence[tuple[int, Sequence[Pair]]], answer: str, known: Sequence[Pair] | None = None
) -> AnswerAudit:
    """One answer against the rest. A stratum is its size and its labelled rows.

    With rows that are `known`, a stratum's size leaves out its labelled rows, which only show what the others are like.
    """

    def outcomes(pairs: Sequence[Pair]) -> Array:
        """Rows that are: neither, true but not said, said but not true, both."""
        return np.bincount(
            np.array([(label == answer) + 2 * (said == answer) for label, said in pairs], int), minlength=4
        )

    random, totals = np.random.default_rng(0), outcomes(known or []).astype(float)
    folders = np.tile(totals, (_FOLDERS, 1))
    for size, pairs in strata:
        seen = outcomes(pairs)
        possible = np.repeat(seen.reshape(2, 2).any(1), 2)  # a stratum of noes holds no yes that is wrong
        shares = np.zeros((_FOLDERS, 4))
        shares[:, possible] = random.dirichlet((seen + _PRIOR)[possible], _FOLDERS)
        totals += seen * size / len(pairs)
        folders += (
            seen + random.multinomial(size - len(pairs), shares) if known is None else random.multinomial(size, shares)
        )
    _, missed, wrong, hits = np.vstack([totals, folders]).T
    with np.errstate(invalid="ignore"):
        shares_of = [_estimate(100 * hits / (hits + others), 1) for others in (wrong, missed)]
    return AnswerAudit(answer, _estimate(hits + missed, 0), *shares_of)


def audits_text(audits: Sequence[Audit]) -> str:
    return "\n\n".join(
        [
            "Estimates for all the photos that the audit was drawn from, with 95% intervals.",
            *map("\n".join, map(audit_lines, audits)),
        ]
    )


def audit_lines(audit: Audit) -> list[str]:
    """In words that a client can read."""
    head = f"{printable(audit.question)}  {audit.labels:,} labels for {audit.photos:,} photos"
    if missing := audit.unlabelled_strata:
        return [head, f"  This sample can't bound any figure: {missing} of its strata have no label. Label more rows."]
    lines = [
        f"  {printable(a.answer)}: {count_text(a.count)}; precision {share_text(a.precision)}; "
        f"recall {share_text(a.recall)}"
        for a in audit.answers
    ]
    return [head, *(f"  {caution}" for caution in audit.cautions), *lines]


def count_text(count: Estimate) -> str:
    if count.low == count.high:
        return f"{count.low:,.0f} photos"
    step = 10 ** max(0, int(np.log10(count.high - count.low) + 0.3) - 1)  # no more digits than the interval bears
    low, high = np.floor(count.low / step) * step, np.ceil(count.high / step) * step
    return f"about {round((count.value or 0) / step) * step:,} photos ({low:,.0f} to {high:,.0f})"


def share_text(share: Estimate) -> str:
    if share.value is None or share.high - share.low >= _UNBOUNDED:
        return "can't be bounded by this sample"
    return f"{share.value:.0f}% ({np.floor(share.low):.0f} to {np.ceil(share.high):.0f})"


def _estimate(values: Doubles, digits: int) -> Estimate:
    """The first value is the sample's, and the others are those of the simulated folders."""
    if np.isnan(values[0]):
        return Estimate(None, 0, 100)
    low, high = np.nanpercentile(values[1:], [2.5, 97.5], method="nearest")
    return Estimate(*(round(float(v), digits) for v in (values[0], min(low, values[0]), max(high, values[0]))))
