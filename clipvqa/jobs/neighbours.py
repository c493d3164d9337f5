"""Pairs of vectors that may be near, without comparing all with all."""

from collections.abc import Iterator

import numpy as np

from clipvqa.base.arrays import Array, Floats
from clipvqa.store.segments import Halves, widened

_LEAF, _BRANCHES, _TREES, _NEAREST = 1024, 32, 5, 4
_ROWS = 8192  # that are widened at a time


def near_pairs(vectors: Halves, least: float) -> Array:
    """[pairs, 2]: each vector with its few nearest, if their cosine is above `least`.

    Each tree sends every vector to the nearest of a few others, until the groups are small: n log n in all.
    """
    random, found = np.random.default_rng(0), [np.empty((0, 2), int)]
    for _ in range(_TREES if len(vectors) > _LEAF else 1):
        for leaf in _leaves(vectors, np.arange(len(vectors)), random):
            cosines = (own := floats(vectors[leaf])) @ own.T
            np.fill_diagonal(cosines, -1)
            rows = np.flatnonzero(cosines.max(1) > least)
            nearest = np.argpartition(-cosines[rows], min(_NEAREST, len(leaf) - 1))[:, :_NEAREST]
            at, rank = np.nonzero(np.take_along_axis(cosines[rows], nearest, 1) > least)
            found.append(np.column_stack([leaf[rows[at]], leaf[nearest[at, rank]]]))
    return np.concatenate(found)


def floats(rows: Halves) -> Floats:
    return widened([rows])[0]


def cosines_of(vectors: Halves, pairs: Array) -> Floats:
    parts = (pairs[at : at + _ROWS].T for at in range(0, len(pairs), _ROWS))
    return np.concatenate([np.empty(0, "f"), *(np.einsum("ij,ij->i", *map(floats, vectors[part])) for part in parts)])


def _leaves(vectors: Halves, members: Array, random: np.random.Generator) -> Iterator[Array]:
    if len(members) <= _LEAF:
        yield members
        return
    centers = floats(vectors[random.choice(members, min(_BRANCHES, 2 + 2 * len(members) // _LEAF), replace=False)])
    centers -= centers.mean(0)  # or else the most ordinary photo would take them all
    parts = (floats(vectors[members[at : at + _ROWS]]) @ centers.T for at in range(0, len(members), _ROWS))
    matches = np.concatenate(list(parts))
    branch = (matches - matches.mean(0)).argmax(1)
    if np.bincount(branch).max() > 0.9 * len(members):  # all alike
        branch = random.integers(2, size=len(members))
    for own in np.unique(branch):
        yield from _leaves(vectors, members[branch == own], random)
