"""How far down the likeliest rows a review must go to catch a share of the yeses, with 95% confidence.

Each audited row stands for its share of its stratum's other rows. The yeses above and below a cut are gamma-Poisson
sums, and below it one more is assumed, of the greatest weight there (Fay and Feuer 1997). For a small
simple sample that is Clopper and Pearson's bound, by which 90% takes 29 yeses. As in BARGAIN (Zeighami et al. 2025),
the cuts are tested from the safest up, and the first that fails ends the search.
"""

import math
from dataclasses import dataclass

import numpy as np

from clipvqa.base.arrays import Array, Doubles

_DOUBT, _DRAWS = 0.05, 4000
_LARGER = 1.15 ** np.arange(1, 50)  # audits, as multiples of this one


@dataclass(frozen=True)
class Cut:
    least: float  # chance of yes that a row needs to be looked at
    recall: float  # that this guarantees


def cut_for(wanted: float, chances: Doubles, truths: Array, weights: Doubles, times: float = 1) -> Cut | None:
    """From an audit's rows. None if it is too small, even if it were so many `times` as large."""
    order, others = np.argsort(chances[truths], kind="stable"), (weights / times - 1).clip(min=0)
    cuts, random, best = [*chances[truths][order], np.inf], np.random.default_rng(0), None
    shares = random.poisson(random.gamma(times, others[truths][order], (_DRAWS, len(order))))  # the unlabelled yeses
    missed, unseen, total = np.zeros(_DRAWS), random.exponential(size=_DRAWS), shares.sum(1) + times * len(order)
    for n, least in enumerate(cuts):
        if not n or least > cuts[n - 1]:
            every = total + random.poisson(others[chances <= least].max() * unseen)
            recall = float(np.quantile(np.where(every > 0, (total - missed) / every.clip(min=1e-9), 1), _DOUBT))
            if recall < wanted:
                break
            best = Cut(float(least), recall)
        missed += shares[:, n : n + 1].sum(1)
    return best


def rows_needed(wanted: float, chances: Doubles, truths: Array, weights: Doubles) -> int | None:
    """About how many an audit like this one needs. None if it found no yes to go by."""
    times = next((own for own in _LARGER if truths.any() and cut_for(wanted, chances, truths, weights, own)), None)
    return times and math.ceil(times * len(chances))


def yeses_needed(wanted: float) -> int:
    return math.ceil(math.log(_DOUBT) / math.log(wanted))
