"""The method `folder`: what a folder's own unlabelled photos say about a question with choices. No weight changes.

Photos that look alike mostly share an answer, so each hears from its nearest neighbours, as in LAME. And in a new
domain the model favours some choices whatever the photo, which their mean logits over the folder show.
"""

from dataclasses import dataclass, replace

import numpy as np

from clipvqa.base.arrays import Array, Doubles, Floats, log_softmax, softmax
from clipvqa.learning.adapters.corrected import SAME_PHOTO
from clipvqa.scoring.compiled import CompiledQuestion, Scores
from clipvqa.scoring.evidence import ChoiceQuestion

FEWEST, MOST = 30, 2000  # photos that a question learns from
NEIGHBOURS, VOTE = 5, 3.0  # all of them together add at most this to a logit
_EVEN = (0.8, 0.9)  # the relative entropy of the answers at which centering starts, and at which it is whole
_ROUNDS = 20


@dataclass(frozen=True)
class Neighbourhood:
    wholes: Floats  # [photos, width]
    offsets: Doubles  # [choices]
    beliefs: Doubles  # [photos, choices]

    @classmethod
    def of(cls, wholes: Floats, log_probs: Doubles) -> "Neighbourhood":
        graph = nearest(wholes, wholes)
        offsets = centering(settled(log_probs, graph).argmax(1), log_probs.shape[1]) * log_probs.mean(0)
        return cls(wholes, offsets, settled(log_probs - offsets, graph))

    def apply(self, scores: Scores, images: Floats) -> Scores:
        """To a block of photos, which need not be among its own."""
        logits = scores.log_probs - self.offsets + VOTE * nearest(images[:, 0], self.wholes) @ self.beliefs
        moved = scores.question.with_confidences(replace(scores, log_probs=log_softmax(logits)))
        return moved.with_absent(scores.absent)


def suits(question: CompiledQuestion) -> bool:
    """Yes and no are left alone: most such questions are true of few photos, and centering would deny that. So are
    questions about single things, of which a like photo says little.
    """
    query = question.query
    return isinstance(question, ChoiceQuestion) and bool(query.fixed_answers) and not query.has_boxes


def nearest(wholes: Floats, known: Floats) -> Doubles:
    """[photos, known]: equal weights on each photo's neighbours, of which itself and its copies are none."""
    center = known.mean(0)
    own, others = ((v - center) / np.linalg.norm(v - center, axis=1, keepdims=True).clip(1e-9) for v in (wholes, known))
    cosines = np.where(wholes @ known.T > SAME_PHOTO, -np.inf, own @ others.T)
    weights = np.zeros(cosines.shape)
    np.put_along_axis(weights, np.argpartition(-cosines, NEIGHBOURS)[:, :NEIGHBOURS], 1 / NEIGHBOURS, 1)
    return np.asarray(weights * np.isfinite(cosines))


def settled(logits: Doubles, graph: Doubles) -> Doubles:
    beliefs = softmax(logits)
    for _ in range(_ROUNDS):
        beliefs = softmax(logits + VOTE * graph @ beliefs)
    return beliefs


def centering(answers: Array, choices: int) -> float:
    """From 0 to 1. Where a folder really is mostly one class, that class's high mean is no bias."""
    shares = np.unique(answers, return_counts=True)[1] / len(answers)
    return float(np.interp(-(shares * np.log(shares)).sum() / np.log(choices), _EVEN, (0, 1)))
