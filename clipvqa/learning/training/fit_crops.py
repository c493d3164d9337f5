"""Learning about single things from labels of whole photos: a no clears every box, and a yes means at least one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clipvqa.base.arrays import Doubles, Floats, sigmoid
from clipvqa.learning.adapters.probe import Probe
from clipvqa.learning.labels.examples import ScoredExample
from clipvqa.scoring import geometry
from clipvqa.scoring.things import ThingsQuestion
from clipvqa.tables.box_labels import BoxLabel

# Prior deviations, and a lean toward yes that suits F1. All were chosen on the train split of site.
_BIAS, _SLOPE, _VIEW, _LEAN = 0.3, 0.25, 2.0, 0.4
_SAME_BOX = 0.7  # an overlap


class Bag(NamedTuple):
    """Things of one labelled photo."""

    logits: Floats  # [things]: the base's, that each meets the condition
    views: Floats  # [things, 2, width]
    has_one: bool


def bags_of(row: ScoredExample, is_yes: bool, labels: Sequence[BoxLabel]) -> list[Bag]:
    """No bag unless crops decide the question. A box with a label of its own is a bag by itself."""
    question = row.scores.question
    if not isinstance(question, ThingsQuestion) or not question.has_crops or question.form != "yes/no":
        return []
    (thing,), sight = question.sought, question.sight(row.seen_by(question))
    _, found, logits = question.single_things(sight, thing)
    views = found.telling_views(thing.condition.things) if thing.condition and len(logits) else row.image[:0, :2]
    has_one, said = is_yes != question.query.question.negative, dict[int, bool]()
    if labels and len(logits):
        overlaps = geometry.overlaps(
            np.array([own.box for own in labels]) / np.tile(sight.details.sizes[0], 2), found.boxes
        )
        said = {
            int(own.argmax()): label.meets and has_one
            for label, own in zip(labels, overlaps, strict=True)
            if own.max() > _SAME_BOX
        }
    rest = [] if any(said.values()) else [n for n in range(len(logits)) if n not in said]
    return [Bag(logits[rest], views[rest], has_one), *(Bag(logits[[n]], views[[n]], own) for n, own in said.items())]


def fit_on_crops(probe: Probe, bags: Sequence[Bag]) -> Probe:
    """The most probable correction, where a photo's logit is a soft maximum of its things'."""
    from scipy.optimize import minimize

    bags, weights = [bag for bag in bags if len(bag.logits)], np.zeros_like(probe.weights)
    if not bags:
        return replace(probe, on_crops=True, slope=1.0, weights=weights)
    views, start = np.concatenate([bag.views for bag in bags]), np.concatenate([bag.logits for bag in bags])
    probe = replace(probe, on_crops=True, center=views[:, 0].sum(0) / (len(views) + 1))
    deviations = np.r_[_BIAS, np.full(weights.shape[1] - 1, _VIEW)]
    inputs = np.column_stack([_SLOPE * start, probe.features(views.astype(float)) * deviations])
    owners, targets = (
        np.repeat(range(len(bags)), [len(bag.logits) for bag in bags]),
        np.array([bag.has_one for bag in bags]),
    )

    def loss(point: Doubles) -> tuple[float, Doubles]:
        raised = np.exp(2 * (start + inputs @ point).clip(-30, 30))
        totals = np.bincount(owners, raised)
        photos = np.log(totals) / 2
        errors = (sigmoid(photos) - targets)[owners] * raised / totals[owners]
        return float(point @ point / 2 + (np.logaddexp(0, photos) - targets * photos).sum()), point + errors @ inputs

    point = minimize(loss, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B", tol=1e-6).x
    weights[0] = point[1:] * deviations
    weights[0, 0] += _LEAN * min(1, len(bags) / 20)  # as far as the labels have undone the base's own
    return replace(probe, slope=float(1 + _SLOPE * point[0]), weights=weights)
