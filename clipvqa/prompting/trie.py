"""The k likeliest of a fixed set of token sequences, found exactly without scoring them all.

A prefix is at least as likely as anything that continues it. So the search opens the likeliest prefixes
first, and stops when none is left that beats the k-th best finished sequence. Where thousands are about equally
unlikely, as codes and names are, that would open nearly all, so past a budget it goes on as a beam search.
"""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

BUDGET = 8000  # prefixes; the default vocabulary has fewer in all


@dataclass
class Node:
    children: dict[int, "Node"] = field(default_factory=dict)
    ends: list[int] = field(default_factory=list)  # the sequences that finish here


def build_trie(sequences: Iterable[Sequence[int]]) -> Node:
    """Every sequence must close with the same end token, found nowhere else."""
    root = Node()
    for index, sequence in enumerate(sequences):
        node = root
        for token in sequence:
            node = node.children.setdefault(token, Node())
        node.ends.append(index)
    return root


@dataclass(frozen=True)
class Prefix:
    node: Node
    token: int
    log_prob: float
    ancestors: tuple[int, ...]  # the decoder's slots for the earlier tokens, first to last


class Search:
    """One prompt's search. The caller decodes what `take` returns and reports back with `extend`."""

    def __init__(self, start: Prefix, keep: int, margin: float) -> None:
        self._keep, self._margin = keep, margin
        self._open: list[tuple[float, int, Prefix]] = [(0.0, 0, start)]
        self._pushed = self._opened = 0
        self._finished: list[tuple[int, float]] = []

    def take(self, width: int) -> list[Prefix]:
        floor = self._floor()
        taken: list[Prefix] = []
        while self._open and len(taken) < width and self._open[0][2].log_prob >= floor:
            taken.append(heapq.heappop(self._open)[2])
        self._opened += len(taken)
        if self._opened > max(BUDGET, 8 * self._keep):
            self._open.clear()
        return taken

    def extend(self, prefix: Prefix, slot: int, log_probs: Sequence[float]) -> None:
        """`log_probs` has one value for each child of the prefix, in order."""
        ancestors = (*prefix.ancestors, slot)
        for (token, child), step in zip(prefix.node.children.items(), log_probs, strict=True):
            total = prefix.log_prob + step
            self._finished += [(index, total) for index in child.ends]
            if child.children:
                self._pushed += 1
                heapq.heappush(self._open, (-total, self._pushed, Prefix(child, token, total, ancestors)))

    def best(self) -> list[tuple[int, float]]:
        """(index, log-probability), likeliest first; ties go to the earlier sequence."""
        ranked = self._finished = sorted(self._finished, key=lambda pair: (-pair[1], pair[0]))[: self._keep]
        return [pair for pair in ranked if pair[1] >= ranked[0][1] - self._margin]

    def _floor(self) -> float:
        best = self.best()
        if not best:
            return float("-inf")
        return best[-1][1] if len(best) == self._keep else best[0][1] - self._margin
