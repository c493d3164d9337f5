"""LAME (Boudiaf et al., CVPR 2022): no gradient. Each row's output is pulled toward those of the rows most like it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from clipvqa.base.arrays import Doubles, Floats, log_softmax
from clipvqa.pipeline import Scored
from clipvqa.research.tta.method import Method, united
from clipvqa.scoring.compiled import Scores

NEIGHBOURS, _ROUNDS = 5, 100


class Lame(Method):
    def adapt(self, rows: list[Scored]) -> list[Scores]:
        wholes = np.array([row.vectors[0] for row in rows])
        self.counts.update(selected=len(rows))
        return self.counted(rows, smoothed([row.scores for row in rows], wholes))


def affinities(rows: Sequence[Scores], wholes: Floats) -> Doubles:
    """The symmetric graph of nearest neighbours. Rows of one question come first, and then those with like photos."""
    same = np.array([[one.question.query == other.question.query for other in rows] for one in rows])
    likeness = np.where(np.eye(len(rows)), -np.inf, wholes @ wholes.T + 2 * same)
    graph = np.zeros(likeness.shape)
    np.put_along_axis(graph, np.argsort(-likeness)[:, : min(NEIGHBOURS, len(rows) - 1)], 1, 1)
    return np.asarray(graph + graph.T) / 2


def smoothed(rows: Sequence[Scores], wholes: Floats) -> list[Scores]:
    """The fixed point of z = softmax(log p + W z), over the union of the candidates. A row keeps to its own."""
    places, columns = united(row.question.answers for row in rows)
    graph, found = affinities(rows, wholes), [row.log_probs for row in rows]
    for _ in range(_ROUNDS):
        beliefs = np.array([np.bincount(own, np.exp(z), len(places)) for own, z in zip(columns, found, strict=True)])
        found = [
            log_softmax(row.log_probs + votes[own])
            for row, own, votes in zip(rows, columns, graph @ beliefs, strict=True)
        ]
    return [
        row.question.with_confidences(replace(row, log_probs=z)[None])[0] for row, z in zip(rows, found, strict=True)
    ]
