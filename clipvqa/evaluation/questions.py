"""Each question by itself. Most are true of few photos, so accuracy alone would hide one that finds none."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from clipvqa.tables.answers import count_of, folded
from clipvqa.tables.predictions import Guess
from clipvqa.tables.vqa_metric import normalize_answer

_Z = 1.96
_CONFUSIONS = 3

Entry = dict[str, Any]  # figures in percent; None where there is nothing to count


class Outcome(NamedTuple):
    question: str
    label: str  # the commonest, if the row has several
    prediction: str | None
    guess: Guess | None
    score: float


class _Tally:
    """One question's rows."""

    def __init__(self, question: str) -> None:
        self.question, self.earned, self.is_ranked = question, 0.0, False
        self.pairs = Counter[tuple[str, str | None]]()  # of a label and a prediction
        self.chances, self.truths = array("d"), array("B")  # of yes

    def add(self, row: Outcome) -> None:
        self.pairs[row.label, row.prediction] += 1
        self.earned, self.is_ranked = self.earned + row.score, self.is_ranked or bool(row.guess)
        self.chances.append(_chance_of_yes(row))
        self.truths.append(_key(row.label) == "yes")


def by_question(outcomes: Iterable[Outcome]) -> list[Entry]:
    """In the order of their first rows."""
    tallies: dict[str, _Tally] = {}
    for outcome in outcomes:
        if (key := folded(outcome.question)) not in tallies:
            tallies[key] = _Tally(outcome.question)
        tallies[key].add(outcome)
    return list(map(_entry, tallies.values()))


def average_precision(scores: Sequence[float], truths: Sequence[int]) -> float:
    """The precision at each true row's score, averaged. Rows with one score count together, whatever their order."""
    _, level = np.unique(-np.array(scores), return_inverse=True)
    hits = np.bincount(level, np.array(truths))
    return float(hits @ (hits.cumsum() / np.bincount(level).cumsum()) / hits.sum())


def count_error(answer: str | None, label: str) -> int:
    """An answer that is no number counts as 0."""
    return abs((count_of(answer or "") or 0) - (count_of(label) or 0))


def wilson(hits: float, count: int) -> tuple[float, float]:
    """A 95% interval for a share. Unlike a bootstrap's, it stays wide for 3 of 3."""
    middle, spread = hits + _Z**2 / 2, _Z * math.sqrt(max(0, hits * (count - hits)) / count + _Z**2 / 4)
    return max(0, middle - spread) / (count + _Z**2), min(1, (middle + spread) / (count + _Z**2))


def _entry(tally: _Tally) -> Entry:
    rows, labels, given, right, wrong = (
        len(tally.chances),
        Counter[str](),
        Counter[str](),
        Counter[str](),
        tally.pairs.copy(),
    )
    for (label, prediction), count in tally.pairs.items():
        labels[_key(label)] += count
        given[_key(prediction or "")] += count
        if _key(label) == _key(prediction or ""):
            right[_key(label)] += wrong.pop((label, prediction))
    shares = {"accuracy": (tally.earned, rows), "majority": (max(labels.values()), rows)}
    extras: Entry = {}
    if is_polar := 2 * (labels["yes"] + labels["no"]) > rows:  # a label such as "n/a" counts as not yes
        hits, said, true = right["yes"], given["yes"], labels["yes"]
        shares |= {"precision": (hits, said), "recall": (hits, true), "f1": (hits, said + true - hits)}
        ranked = true and tally.is_ranked
        precision = average_precision(tally.chances, tally.truths) if ranked else 0
        shares["average_precision"] = precision * true, true if ranked else 0
        extras["positives"] = true
    else:
        f1s = [2 * right[label] / (count + given[label]) for label, count in labels.items()]
        confusions = [{"label": a, "answer": b, "rows": count} for (a, b), count in wrong.most_common(_CONFUSIONS)]
        extras = {"macro_f1": round(100 * float(np.mean(f1s)), 2), "confusions": confusions}
        if all(count_of(label) is not None for label in labels):
            errors = (count_error(answer, _key(label)) * count for (label, answer), count in tally.pairs.items())
            extras["mean_error"] = round(sum(errors) / rows, 3)
    entry: Entry = {"question": tally.question, "rows": rows}
    intervals: Entry = {}
    for name, (part, whole) in shares.items():
        values = [part / whole, *wilson(part, whole)] if whole else []
        if is_polar and name == "f1":  # from the share of hits among the rows that either side calls yes
            values = [2 * value / (1 + value) for value in values]
        percents = [round(100 * value, 2) for value in values]
        entry[name], intervals[name] = (percents[0], percents[1:]) if percents else (None, None)
    return entry | extras | {"intervals": intervals}


@lru_cache(maxsize=4096)
def _key(answer: str) -> str:
    return normalize_answer(answer) or folded(answer)


def _chance_of_yes(row: Outcome) -> float:
    answer, confidence = row.guess or (row.prediction or "", float(row.prediction is not None))
    return {"yes": confidence, "no": 1 - confidence}.get(_key(answer), 0.0)
