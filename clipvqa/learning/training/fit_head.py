"""Fitting a shared head: kernel logistic regression on what the recipe gets wrong."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from clipvqa.learning.adapters.head import FEATURES, FORMS, Head, Labels, column_key, head_logits, level_of
from clipvqa.learning.adapters.kernel import KernelWeights, QuestionFeatures
from clipvqa.learning.adapters.scope import Scope
from clipvqa.learning.labels.examples import Example, ScoredExample, folds, share_of, without
from clipvqa.learning.labels.scope import as_judged
from clipvqa.learning.training.optimise import minimise, soft_cross_entropy
from clipvqa.scoring.compiled import Scores
from clipvqa.tables.answers import answer_key


def cross_validate(base: dict[Example, ScoredExample], scope: Scope, seed: int, share: float) -> dict[Example, Scores]:
    """Each fold as scored by a head that learned from a share of the other scenes."""
    held_out: dict[Example, Scores] = {}
    for fold in folds(list(base), seed):
        support = share_of(without(base, fold), share, seed)
        head, judged = fit_head({example: base[example] for example in support}), as_judged(scope, support)
        for example in fold:
            scores = base[example].scores
            covered = judged.covers(example.question)
            held_out[example] = (
                head.apply(scores.question).score(base[example].seen_by(scores.question))[0] if covered else scores
            )
    return held_out


def fit_head(base: dict[Example, ScoredExample]) -> Head:
    """The most probable head, under a Gaussian process on the votes and a unit normal on the weights."""
    labels = _labels(base)
    no_weights = np.zeros((len(FORMS), len(FEATURES)), np.float32)
    blank = Head(labels, KernelWeights(), no_weights, np.zeros_like(labels.targets))
    questions = [blank.apply(scores.question, without=image[0, 0]) for scores, image, _ in base.values()]
    parts = [question.parts(row.seen_by(question)) for question, row in zip(questions, base.values(), strict=True)]

    def padded(values: Sequence[object], padding: float = 0) -> Tensor:
        return pad_sequence([torch.tensor(value, dtype=torch.float32) for value in values], True, padding)

    logits, features = padded([part[1][0] for part in parts], -1e4), padded([part[2][0] for part in parts])
    columns = padded([question.columns for question in questions], -1).long() % (len(labels.answers) + 1)
    forms = torch.tensor([FORMS.index(question.base.form) for question in questions])
    targets = padded([example.worth(question.answers) for example, question in zip(base, questions, strict=True)])
    kernel = np.array([q.question_kernel for q in questions]) * blank.kernel.images(labels.images.astype(float), ...)
    # With kernel = root · rootᵀ and votes = root⁻ᵀ · whitened, the prior on `whitened` is a unit normal too.
    root = torch.linalg.cholesky(torch.tensor(kernel) + 1e-3 * torch.eye(len(kernel)))
    quick_root = root.float()

    def loss(weights: Tensor, whitened: Tensor) -> Tensor:
        votes = torch.nn.functional.pad(quick_root @ whitened, (0, 1)).gather(1, columns)
        log_probs = head_logits(logits, features, weights[forms], votes).log_softmax(1)
        return soft_cross_entropy(log_probs, targets) + (weights.square().sum() + whitened.square().sum()) / 2

    weights, whitened = minimise(loss, [torch.tensor(blank.weights), torch.tensor(blank.votes)], steps=60)
    votes = torch.linalg.solve_triangular(root.T, whitened.double(), upper=True)
    return replace(blank, weights=weights.numpy(), votes=votes.float().numpy())


def _labels(base: dict[Example, ScoredExample]) -> Labels:
    topics = [QuestionFeatures.of(row.scores.question) for row in base.values()]
    spellings = {"yes": "yes", "no": "no"} | {answer_key(e.best_answer): e.best_answer for e in reversed(base)}
    column = {key: n for n, key in enumerate(spellings)}
    targets = np.zeros((len(base), len(spellings)), np.float32)
    for row, example, topic in zip(targets, base, topics, strict=True):
        for key, worth in example.targets.items():
            if key in column:
                row[column[column_key(key, topic)]] = worth
    levels = [level_of(scores) for scores, *_ in base.values() if scores.question.form == "yes/no"]
    images = np.array([image[0, 0] for _, image, _ in base.values()])
    return Labels(topics, images, list(spellings.values()), targets, float(np.mean(levels or [0])))
