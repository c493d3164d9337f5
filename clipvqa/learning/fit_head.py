"""Fitting a head: kernel logistic regression on what the recipe gets wrong, judged by cross-validation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from clipvqa.data.answers import answer_key
from clipvqa.learning.examples import Example, Faults, folds, without
from clipvqa.learning.optimise import minimise, soft_cross_entropy
from clipvqa.learning.reach import as_judged, scope_of
from clipvqa.learning.settings import Settings
from clipvqa.learning.verdict import Learned, accuracy
from clipvqa.scoring.base import Scores
from clipvqa.scoring.head import FEATURES, FORMS, Captions, Head, Labels, column_key, head_logits, level_of
from clipvqa.scoring.kinship import Kernel, Topic
from clipvqa.scoring.tuned import Lesson
from clipvqa.stages import Stages

_ENOUGH_HELD_OUT = 500  # rows, after which no further fold is fitted
_SHARES_OF_LABELS = (0.25, 0.5, 1.0)  # the learning curve's points


def learn_head(examples: Sequence[Example], stages: Stages, settings: Settings, faults: Faults) -> Learned:
    captions = Captions(stages.recipe)

    def score(part: list[Example]) -> list[Scores]:
        found = stages.score([example.item for example in part])
        captions([example.best_answer for example in part])  # here, so that one too long fails its own row
        return found

    base = faults.sift(examples, score)
    faults.require(base)
    rounds = [cross_validate(base, captions, settings, share) for share in _SHARES_OF_LABELS]
    after = rounds[-1][1]
    before = {example: base[example] for example in after}
    curve = [(0, accuracy(before)), *((size, accuracy(held)) for size, held in rounds)] if after else []
    scope = scope_of(list(base), settings.scope_name)
    return Learned(Lesson(scope, head=fit_head(base, captions, Kernel())), list(base), before, after, curve)


def cross_validate(
    base: dict[Example, Scores], captions: Captions, settings: Settings, share: float, kernel: Kernel | None = None
) -> tuple[int, dict[Example, Scores]]:
    """Each fold as scored by a head that learned from a share of the other photos, and how many labels that is."""
    held_out: dict[Example, Scores] = {}
    sizes = []
    final = scope_of(list(base), settings.scope_name)
    for fold in folds(list(base), settings.seed):
        others = without(base, fold)
        order = np.random.default_rng(settings.seed).permutation(len(others))
        support = [others[n] for n in order[: max(1, round(share * len(others)))]]
        head = fit_head({example: base[example] for example in support}, captions, kernel or Kernel())
        scope = as_judged(final, support)
        held_out |= {e: head.rescore(base[e], captions) if scope.covers(e.question) else base[e] for e in fold}
        sizes.append(len(support))
        if len(held_out) >= _ENOUGH_HELD_OUT:
            break
    return round(sum(sizes) / max(1, len(sizes))), held_out


def fit_head(base: dict[Example, Scores], captions: Captions, kernel: Kernel) -> Head:
    """The most probable head, under a Gaussian process on the votes and a unit normal on the weights."""
    labels = _labels(base)
    blank = Head(labels, kernel, np.zeros((len(FORMS), len(FEATURES)), np.float32), np.zeros_like(labels.targets))
    rows = [blank.row(scores, captions, leave_out_photo=True) for scores in base.values()]

    def padded(values: Sequence[object], padding: float = 0) -> Tensor:
        return pad_sequence([torch.tensor(value, dtype=torch.float32) for value in values], True, padding)

    logits, features = padded([row.base for row in rows], -1e4), padded([row.features for row in rows])
    columns = padded([row.columns for row in rows], -1).long() % (len(labels.answers) + 1)
    forms = torch.tensor([row.form for row in rows])
    answers = [[*scores.case.candidates.answers, *row.added] for scores, row in zip(base.values(), rows, strict=True)]
    targets = padded([e.worth(candidates) for e, candidates in zip(base, answers, strict=True)])
    # With kinship = root · rootᵀ and votes = root⁻ᵀ · whitened, the prior on `whitened` is a unit normal too.
    root = torch.linalg.cholesky(torch.tensor(np.array([row.kinship for row in rows])) + 1e-3 * torch.eye(len(rows)))
    quick_root = root.float()

    def loss(weights: Tensor, whitened: Tensor) -> Tensor:
        votes = torch.nn.functional.pad(quick_root @ whitened, (0, 1)).gather(1, columns)
        log_shares = head_logits(logits, features, weights[forms], votes).log_softmax(1)
        return soft_cross_entropy(log_shares, targets) + (weights.square().sum() + whitened.square().sum()) / 2

    weights, whitened = minimise(loss, [torch.tensor(blank.weights), torch.tensor(blank.votes)], steps=60)
    votes = torch.linalg.solve_triangular(root.T, whitened.double(), upper=True)
    return replace(blank, weights=weights.numpy(), votes=votes.float().numpy())


def _labels(base: dict[Example, Scores]) -> Labels:
    topics = [Topic.of(scores.case) for scores in base.values()]
    spellings = {"yes": "yes", "no": "no"} | {answer_key(e.best_answer): e.best_answer for e in reversed(base)}
    column = {key: n for n, key in enumerate(spellings)}
    targets = np.zeros((len(base), len(spellings)), np.float32)
    for row, example, topic in zip(targets, base, topics, strict=True):
        for key, worth in example.targets.items():
            if key in column:
                row[column[column_key(key, topic)]] = worth
    levels = [level_of(scores) for scores in base.values() if scores.case.form == "yes/no"]
    images = np.array([scores.case.image[0] for scores in base.values()])
    return Labels(topics, images, list(spellings.values()), targets, float(np.mean(levels or [0])))
