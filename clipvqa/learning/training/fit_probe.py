"""Fitting one question's probe: the most probable weights under a normal prior, around the base's own answers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clipvqa.base.arrays import Doubles, Floats, log_softmax
from clipvqa.learning.adapters.probe import Probe, telling_views
from clipvqa.learning.labels.rescoring import column_blocks
from clipvqa.learning.labels.unlabelled import Sample
from clipvqa.scoring.compiled import Scores
from clipvqa.tables.answers import NOT_THERE, answer_key

# Prior deviations, chosen on the train splits of objects and waste.
_BIAS, _SLOPE, _VIEW = 0.7, 0.25, 3.0
_ENOUGH = 6  # labels; fewer get a tighter prior, so that one odd correction stays with its photo
_LEAN = 0.5  # toward yes, for presence: F1 is best where a photo counts as found from a chance of about 0.4
_CONFIDENT = 0.7
_FEWEST_ROWS = 30  # unlabelled ones, that say anything of a folder
_ANCHORS, _ANCHORS_WORTH = 24, 8.0  # for each answer: how many unlabelled rows hold it, and as how many labels
_MOST_ANCHORED = 16  # answers


@dataclass(frozen=True, eq=False)
class Observed:
    """One photo under the base's question."""

    scores: Scores
    views: Floats  # [2, width]
    targets: dict[str, float]  # by the answers as they are spelled; empty without a label

    @property
    def confidence(self) -> float:
        return float(self.scores.confidence)


def observe(sample: Sample) -> list[Observed]:
    """Unlabelled photos."""
    blocks = column_blocks(sample.column, sample.places, sample.question)
    return [
        Observed(own[n], views, {})
        for _, own, block in blocks
        for n, views in enumerate(telling_views(block.vectors, own))
    ]


def observed(scores: Scores, image: Floats, targets: dict[str, float]) -> Observed:
    """One labelled photo, from its scores and its [1, views, width]."""
    return Observed(scores, telling_views(image, scores[None])[0], targets)


@dataclass(frozen=True)
class Folder:
    """What a question's unlabelled rows tell."""

    center: Floats  # their mean image
    anchors: dict[str, list[Observed]]  # confident ones, by their answer

    @classmethod
    def of(cls, rows: Sequence[Observed]) -> "Folder | None":
        if len(rows) < _FEWEST_ROWS:
            return None
        confident = defaultdict(list)
        for row in rows:
            if row.confidence >= _CONFIDENT:
                confident[row.scores.answer].append(row)
        common = sorted(confident, key=lambda answer: -len(confident[answer]))[:_MOST_ANCHORED]
        anchors = {answer: confident[answer][:: 1 + len(confident[answer]) // _ANCHORS] for answer in common}
        return cls(np.mean([row.views[0] for row in rows], axis=0), anchors)


def fit_probe(labelled: Sequence[Observed], folder: Folder | None = None) -> Probe:
    spellings = {answer_key(answer): answer for row in reversed(labelled) for answer in _best_of(row.targets)}
    if (question := labelled[0].scores.question).form == "yes/no":
        spellings = {"yes": "yes", "no": "no"}
    answers, photos = tuple(spellings.values()), np.array([row.views[0] for row in labelled])
    # Without the folder, the mean is shrunk, so that a few photos keep a direction.
    center = folder.center if folder else photos.sum(0) / (len(photos) + 1)
    targets = np.array([_worth(row.targets, answers) for row in labelled], np.float32)
    blank = Probe(answers, center, 1.0, np.zeros((len(answers) + 1, 1 + 2 * len(center)), np.float32), photos, targets)
    rows = [(row, 1.0) for row in labelled] + _anchors(labelled, folder)
    slope, weights = _most_probable(*_design(blank, rows), len(answers) + 1, len(labelled))
    if question.query.sought and question.form == "yes/no":
        weights[0, 0] += _LEAN
    return replace(blank, slope=slope, weights=weights.astype(np.float32))


def lenience_of(labelled: Sequence[tuple[float, str]], is_yes_no: bool) -> float:
    """From the logits of a subject and the labels: the least shift under which `not there` suits the most of them."""
    known = [
        (own, label != NOT_THERE) for own, label in labelled if np.isfinite(own) and not (is_yes_no and label == "no")
    ]
    shifts = [0.0, *(-own + (0.5 if is_there else -0.5) for own, is_there in known)]
    return min(shifts, key=lambda shift: (sum((own + shift > 0) != is_there for own, is_there in known), abs(shift)))


def _anchors(labelled: Sequence[Observed], folder: Folder | None) -> list[tuple[Observed, float]]:
    """Confident unlabelled rows keep their answers, unless the labels show that such rows can't be trusted."""
    right = [max(_worth(r.targets, [r.scores.answer])) for r in labelled if r.confidence >= _CONFIDENT]
    trust = max(0, 2 * (sum(right) + 2) / (len(right) + 2) - 1) ** 2
    return [
        (replace(row, targets={answer: 1.0}), trust * min(0.5, _ANCHORS_WORTH / len(own)))
        for answer, own in (folder.anchors if folder and trust else {}).items()
        for row in own
    ]


def _design(blank: Probe, rows: Sequence[tuple[Observed, float]]) -> tuple[Doubles, Doubles, Doubles, Doubles]:
    """Each row's features, and for each column its starting logit, whether it is a candidate, and its target.

    The columns are the probe's answers, "no candidate", and then each row's other candidates.
    """
    groups, own = defaultdict(list), len(blank.answers)
    for n, (row, _) in enumerate(rows):
        groups[row.scores.question].append(n)
    width = own + 1 + max(len(question.answers) for question in groups)
    start, offered, targets = np.zeros((3, len(rows), width))
    for question, places in groups.items():
        probed, scores = blank.apply(question), [rows[n][0].scores for n in places]
        columns = [column if column >= 0 else own + 1 + n for n, column in enumerate(probed.columns)]
        cells = np.ix_(places, [*columns, own])
        start[cells] = probed.start(*map(np.array, zip(*((s.log_probs, s.fit, s.found) for s in scores), strict=True)))
        offered[cells] = 1
        for n in places:
            worth = np.array(_worth(rows[n][0].targets, probed.answers))
            targets[n, columns] = rows[n][1] * worth / max(worth.sum(), 1)
    return blank.features(np.array([row.views for row, _ in rows], np.float64)), start, offered, targets


def _most_probable(
    features: Doubles, start: Doubles, offered: Doubles, targets: Doubles, count: int, labels: int
) -> tuple[float, Doubles]:
    """The slope, and the weights of the first `count` columns. The search is in the span of the rows."""
    from scipy.optimize import minimize

    deviations = np.r_[_BIAS, np.full(features.shape[1] - 1, _VIEW * min(1, labels / _ENOUGH))]
    scaled = features * deviations
    if in_span := len(scaled) < len(deviations):
        root = np.linalg.cholesky(scaled @ scaled.T + 1e-6 * np.eye(len(scaled)))
    inputs, total = root if in_span else scaled, targets.sum(1, keepdims=True)
    sloped, fixed = _SLOPE * start * (np.arange(start.shape[1]) != count - 1), np.where(offered, start, -1e4)

    def loss(point: Doubles) -> tuple[float, Doubles]:
        logits = fixed + point[0] * sloped
        logits[:, :count] += inputs @ point[1:].reshape(-1, count)
        log_probs = log_softmax(logits)
        errors = total * np.exp(log_probs) - targets
        gradient = np.concatenate([[np.vdot(errors, sloped)], (inputs.T @ errors[:, :count]).ravel()])
        return float(point @ point / 2 - np.vdot(targets, log_probs)), point + gradient

    point = minimize(loss, np.zeros(1 + inputs.shape[1] * count), jac=True, method="L-BFGS-B", tol=1e-6).x
    weights = point[1:].reshape(-1, count)
    weights = scaled.T @ np.linalg.solve(root.T, weights) if in_span else weights
    return float(1 + _SLOPE * point[0]), weights.T * deviations


def _best_of(targets: dict[str, float]) -> list[str]:
    return [answer for answer, worth in targets.items() if worth == max(targets.values())]


def _worth(targets: dict[str, float], answers: Sequence[str]) -> list[float]:
    by_key = {answer_key(answer): worth for answer, worth in targets.items()}
    return [by_key.get(answer_key(answer), 0.0) for answer in answers]
