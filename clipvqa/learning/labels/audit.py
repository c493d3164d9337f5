"""An audit: a stratified random sample of one question's rows, from which the whole folder's figures follow."""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clipvqa.base.arrays import Doubles
from clipvqa.evaluation.estimates import Audit, Audited, audits_of
from clipvqa.evaluation.marks import is_polar
from clipvqa.tables.answers import answer_key, polar
from clipvqa.tables.cells import Row
from clipvqa.tables.items import Item, Label, asked_key
from clipvqa.tables.predictions import is_given_back
from clipvqa.tables.result_files import Column, ResultFile

FEWEST = 20  # rows of a question; fewer leave its intervals too wide to use
_ROWS_PER_STRATUM = 16
_ANSWERS = 8  # that get strata of their own
_LEAST_SPREAD = 0.05  # of a row's label, however confident its answer: a model may be sure and wrong

Places = NDArray[np.intp]


@dataclass(frozen=True)
class Draw:
    place: int  # in its column
    stratum: str
    size: int  # of the stratum
    chance: float  # that this row had of being drawn


def draw_audit(column: Column, count: int, random: np.random.Generator) -> list[Draw]:
    """In random order, so that the rows labelled so far are a fair sample too."""
    sound = np.array(column.sound)
    is_yes_no = is_polar(column.asked)
    answers = [polar(answer_key(answer), is_yes_no) for answer in column.answer(sound)]
    return [
        Draw(int(sound[draw.place]), draw.stratum, draw.size, draw.chance)
        for draw in stratified(answers, column.confidences[sound], count, random)
    ]


def audit_cells(column: Column, draw: Draw) -> Row:
    design = {"stratum": draw.stratum, "stratum_size": draw.size, "chance": draw.chance}
    return design | {"suggestion": column.guess(draw.place), "confidence": column.confidence(draw.place), "answer": ""}


def audits_in(
    results: ResultFile, labelled: Sequence[tuple[Item, Label]]
) -> dict[Column, tuple[Audit, list[tuple[int, Audited]]]]:
    """Of the model's own answers, each with its rows and their places."""
    drawn = [(item, label) for item, label in labelled if label.stratum]
    rows: dict[Column, list[tuple[int, Audited]]] = {}
    for (item, label), places in zip(drawn, results.places(item for item, _ in drawn), strict=True):
        for column, n in places[:1]:
            said = column.answer(n), column.confidence(n), is_given_back(column.row(n))
            rows.setdefault(column, []).append((n, Audited(item, label, *said)))
    return {
        column: (audits_of([row for _, row in own], {asked_key(own[0][1].item): len(column.sound)})[0], own)
        for column, own in rows.items()
    }


def stratified(answers: list[str], confidences: Doubles, count: int, random: np.random.Generator) -> list[Draw]:
    """Strata are ranges of confidence within an answer. Neyman's allocation sends the labels where doubt is."""
    spreads = np.sqrt(confidences * (1 - confidences)).clip(min=_LEAST_SPREAD)
    turns = random.random(len(answers))  # so that under one seed, a larger audit has most of a smaller one's rows
    strata = _strata(answers, confidences, spreads, count)
    counts = _allocated([len(own) for own in strata.values()], [spreads[own].sum() for own in strata.values()], count)
    draws = [
        Draw(int(place), name, len(own), drawn / len(own))
        for (name, own), drawn in zip(strata.items(), counts, strict=True)
        for place in own[np.argsort(turns[own])[:drawn]]
    ]
    return [draws[n] for n in random.permutation(len(draws))]


def _strata(answers: list[str], confidences: Doubles, spreads: Doubles, count: int) -> dict[str, Places]:
    """An answer's rows are cut into ranges that each deserve about as many labels."""
    room = min(_ANSWERS, count // 4)
    common = [answer for answer, _ in Counter(answers).most_common(room + 1)]
    common = common if len(common) <= room else common[: max(0, room - 1)]
    groups, strata = np.array([common.index(a) if a in common else -1 for a in answers]), []
    for group in np.unique(groups):
        own = np.flatnonzero(groups == group)
        own = own[np.argsort(confidences[own], kind="stable")]
        deserved = (spreads[own].cumsum() - spreads[own] / 2) / spreads[own].sum()
        parts = max(1, round(min(count, len(own), count * spreads[own].sum() / spreads.sum()) / _ROWS_PER_STRATUM))
        for part in np.unique(ranges := (deserved * min(parts, 4)).astype(int)):
            strata.append((f"said {common[group]}" if group >= 0 else "the rest", own[ranges == part]))
    return {f"{name}, {n} of {len(strata)}": own for n, (name, own) in enumerate(strata, 1)}


def _allocated(sizes: list[int], worths: list[float], count: int) -> list[int]:
    """Each label goes where it lowers the variance most. Every stratum gets a few, so that each can be judged."""
    counts = [min(size, max(1, count // (2 * len(sizes)))) for size in sizes]
    waiting = [(-worths[n] / (own * (own + 1)) ** 0.5, n) for n, own in enumerate(counts) if own < sizes[n]]
    heapq.heapify(waiting)
    while waiting and sum(counts) < count:
        n = heapq.heappop(waiting)[1]
        counts[n] += 1
        if counts[n] < sizes[n]:
            heapq.heappush(waiting, (-worths[n] / (counts[n] * (counts[n] + 1)) ** 0.5, n))
    return counts
