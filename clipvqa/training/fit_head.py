"""Fitting a head: kernel logistic regression on what the recipe gets wrong, judged by cross-validation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from clipvqa.adapters.adapter import Adapter
from clipvqa.adapters.head import FEATURES, FORMS, Head, Labels, column_key, head_logits, level_of
from clipvqa.adapters.kernel import KernelWeights, Topic
from clipvqa.data.answers import answer_key
from clipvqa.data.arrays import Floats
from clipvqa.labeling.examples import Example, Faults, folds, without
from clipvqa.labeling.scope import as_judged, scope_of
from clipvqa.labeling.verdict import Learned, accuracy
from clipvqa.pipeline import Pipeline
from clipvqa.scoring.compiled import Scores
from clipvqa.training.optimise import minimise, soft_cross_entropy
from clipvqa.training.settings import Settings

_ENOUGH_HELD_OUT = 500  # rows, after which no further fold is fitted
_SHARES_OF_LABELS = (0.25, 0.5, 1.0)  # the learning curve's points


class Row(NamedTuple):
    scores: Scores  # the base's
    image: Floats  # [1, views, width]


def learn_head(examples: Sequence[Example], pipeline: Pipeline, settings: Settings, faults: Faults) -> Learned:
    def score(part: list[Example]) -> list[Row]:
        found = pipeline.score([example.item for example in part])
        for example, scores in zip(part, found, strict=True):  # here, so that a label too long fails its own row
            scores.question.embed_captions([scores.question.caption(example.best_answer)])
        images = pipeline.recipe.embedder.embed_images([example.picture for example in part])
        return list(map(Row, found, images[:, None]))

    base = faults.sift(examples, score)
    faults.require(base)
    rounds = [cross_validate(base, settings, share) for share in _SHARES_OF_LABELS]
    after = rounds[-1][1]
    before = {example: base[example].scores for example in after}
    curve = [(0, accuracy(before)), *((size, accuracy(held)) for size, held in rounds)] if after else []
    scope = scope_of(list(base), settings.scope_name)
    return Learned(Adapter(scope, head=fit_head(base)), list(base), before, after, curve)


def cross_validate(base: dict[Example, Row], settings: Settings, share: float) -> tuple[int, dict[Example, Scores]]:
    """Each fold as scored by a head that learned from a share of the other photos, and how many labels that is."""
    held_out: dict[Example, Scores] = {}
    sizes = []
    final = scope_of(list(base), settings.scope_name)
    for fold in folds(list(base), settings.seed):
        others = without(base, fold)
        order = np.random.default_rng(settings.seed).permutation(len(others))
        support = [others[n] for n in order[: max(1, round(share * len(others)))]]
        head, scope = fit_head({example: base[example] for example in support}), as_judged(final, support)
        for example in fold:
            scores, image = base[example]
            held_out[example] = (
                head.apply(scores.question).score(image)[0] if scope.covers(example.question) else scores
            )
        sizes.append(len(support))
        if len(held_out) >= _ENOUGH_HELD_OUT:
            break
    return round(sum(sizes) / max(1, len(sizes))), held_out


def fit_head(base: dict[Example, Row]) -> Head:
    """The most probable head, under a Gaussian process on the votes and a unit normal on the weights."""
    labels = _labels(base)
    no_weights = np.zeros((len(FORMS), len(FEATURES)), np.float32)
    blank = Head(labels, KernelWeights(), no_weights, np.zeros_like(labels.targets))
    questions = [blank.apply(scores.question, without=image[0, 0]) for scores, image in base.values()]
    parts = [question.parts(row.image) for question, row in zip(questions, base.values(), strict=True)]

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


def _labels(base: dict[Example, Row]) -> Labels:
    topics = [Topic.of(row.scores.question) for row in base.values()]
    spellings = {"yes": "yes", "no": "no"} | {answer_key(e.best_answer): e.best_answer for e in reversed(base)}
    column = {key: n for n, key in enumerate(spellings)}
    targets = np.zeros((len(base), len(spellings)), np.float32)
    for row, example, topic in zip(targets, base, topics, strict=True):
        for key, worth in example.targets.items():
            if key in column:
                row[column[column_key(key, topic)]] = worth
    levels = [level_of(scores) for scores, _ in base.values() if scores.question.form == "yes/no"]
    images = np.array([image[0, 0] for _, image in base.values()])
    return Labels(topics, images, list(spellings.values()), targets, float(np.mean(levels or [0])))
