"""How far the delivered answers can be trusted: the labels, and the model's answers where there is no label.

Labels seldom fall at random: a review takes the likeliest rows, and `pick` the most doubtful. So each unlabelled row is
judged by the audited row that is nearest to it in confidence, among those with its answer, and by that row's like.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from clipvqa.base.arrays import Array, Doubles
from clipvqa.evaluation.estimates import AnswerAudit, Pair, estimate


def delivered(
    answers: Array, confidences: Doubles, labels: Mapping[int, str], strata: Mapping[int, str], wanted: Sequence[str]
) -> list[AnswerAudit] | None:
    """From the model's answer to each row, and by their places the labels and the audited rows' strata.

    None if some of the unlabelled rows are like no audited one.
    """
    is_open, audited = ~np.isin(np.arange(len(answers)), list(labels)), np.array(list(strata), int)
    sizes, pairs = defaultdict[tuple[str, str], float](float), defaultdict[tuple[str, str], list[Pair]](list)
    kinds = np.where(np.isin(answers, wanted), answers, "")
    for kind in np.unique(kinds[is_open]):
        rest, own = confidences[is_open & (kinds == kind)], audited[kinds[audited] == kind]
        if not len(own):
            return None
        levels = np.unique(confidences[own])
        counts = np.bincount(np.searchsorted((levels[1:] + levels[:-1]) / 2, rest), minlength=len(levels))
        at = np.searchsorted(levels, confidences[own])
        for n, share in zip(own.tolist(), counts[at] / np.bincount(at)[at], strict=True):
            if share:
                sizes[kind, strata[n]] += share
                pairs[kind, strata[n]].append((labels[n], answers[n]))
    rests, known = [(round(sizes[name]), pairs[name]) for name in sizes], [(label, label) for label in labels.values()]
    return [estimate(rests, answer, known) for answer in wanted]
