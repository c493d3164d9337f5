"""Each question by itself. Most are true of few photos, so accuracy alone would hide one that finds none."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from clipvqa.tables.answers import folded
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


def by_question(outcomes: Iterable[Outcome]) -> list[Entry]:
    """In the order of their first rows."""
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[folded(outcome.question)].append(outcome)
    return list(map(_entry, groups.values()))


def average_precision(scores: Sequence[float], truths: Sequence[bool]) -> float:
    """The precision at each true row's score, averaged. Rows with one score count together, whatever their order."""
    _, level = np.unique(-np.array(scores), return_inverse=True)
    hits = np.bincount(level, np.array(truths))
    return float(hits @ (hits.cumsum() / np.bincount(level).cumsum()) / hits.sum())


def wilson(hits: float, count: int) -> tuple[float, float]:
    """A 95% interval for a share. Unlike a bootstrap's, it stays wide for 3 of 3."""
    middle, spread = hits + _Z**2 / 2, _Z * math.sqrt(max(0, hits * (count - hits)) / count + _Z**2 / 4)
    return max(0, middle - spread) / (count + _Z**2), min(1, (middle + spread) / (count + _Z**2))


def _entry(rows: list[Outcome]) -> Entry:
    pairs = [(_key(row.label), _key(row.prediction or "")) for row in rows]
    labels = Counter(label for label, _ in pairs)
    shares = {"accuracy": (sum(row.score for row in rows), len(rows)), "majority": (max(labels.values()), len(rows))}
    extras: Entry = {}
    if is_polar := 2 * (labels["yes"] + labels["no"]) > len(rows):  # a label such as "n/a" counts as not yes
        hits, said, true = pairs.count(("yes", "yes")), sum(given == "yes" for _, given in pairs), labels["yes"]
        shares |= {"precision": (hits, said), "recall": (hits, true), "f1": (hits, said + true - hits)}
        chances = [_chance_of_yes(row) for row in rows]
        ranked = true and any(row.guess for row in rows)
        precision = average_precision(chances, [label == "yes" for label, _ in pairs]) if ranked else 0
        shares["average_precision"] = precision * true, true if ranked else 0
        extras["positives"] = true
    else:
        given = Counter(given for _, given in pairs)
        f1s = [2 * pairs.count((label, label)) / (count + given[label]) for label, count in labels.items()]
        wrong = Counter((row.label, row.prediction) for row, (a, b) in zip(rows, pairs, strict=True) if a != b)
        confusions = [{"label": a, "answer": b, "rows": count} for (a, b), count in wrong.most_common(_CONFUSIONS)]
        extras = {"macro_f1": round(100 * float(np.mean(f1s)), 2), "confusions": confusions}
    entry: Entry = {"question": rows[0].question, "rows": len(rows)}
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
