"""Which rows teach most: those near each question's boundary, unlike each other, with some of each answer."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from clipvqa.base.arrays import Floats
from clipvqa.base.progress import log
from clipvqa.base.terminal import amount
from clipvqa.encoders.embedder import Embedder
from clipvqa.errors import ClipVQAError
from clipvqa.learning.labels.rescoring import column_blocks
from clipvqa.scoring.compiled import CompiledQuestion
from clipvqa.store.views import photo_blocks
from clipvqa.tables.answers import answer_key
from clipvqa.tables.result_files import Column

_POOL = 10  # doubtful rows that are compared, for each one picked
_NEAR, _FAR = 2000, 1000  # rows of a question
_ANSWERS = 8  # of a question, that should each be among its picks
_TURN = 4  # one pick in so many goes to the answer that has the fewest


@dataclass(frozen=True, eq=False)
class Doubt:
    column: Column
    place: int
    answer: str
    confidence: float


def doubts_of(
    column: Column, done: Collection[int], count: int, question: CompiledQuestion | None, share: float = 1
) -> list[Doubt]:
    """The unlabelled rows, as a question that has learned sees them, or else as they are stored.

    Of a large folder only the most doubtful count, and some at random, which is where a boundary may have moved to.
    A caller in a hurry takes a `share` of those.
    """
    is_open, confidences, near = column.is_sound, column.confidences, round(share * max(_NEAR, _POOL * count))
    is_open[list(done)] = False
    if len(places := np.flatnonzero(is_open)) > near:
        places = places[np.argpartition(confidences[places], near)]
    far = np.random.default_rng(0).choice(places[near:], min(round(share * _FAR), len(places[near:])), replace=False)
    chosen = sorted([*places[:near].tolist(), *far.tolist()])
    found = []
    for part, scores, _ in column_blocks(column, chosen, question) if question else ():
        best = zip(part, scores.answers.tolist(), scores.confidence.round(6).tolist(), strict=True)
        found += [Doubt(column, *own) for own in best]
    return found or [Doubt(column, n, column.guess(n) or "", float(confidences[n])) for n in chosen]


def pick_rows(
    rows: Sequence[Doubt],
    count: int,
    done: Mapping[Column, Mapping[int, str]],
    embedder: Embedder,
) -> list[Doubt]:
    """Greedily: a row's worth is its doubt, times its distance from the rows that are picked or labelled.

    A question's worth falls with each of those, so that one hard question doesn't take all the picks.
    """
    columns = {column: n for n, column in enumerate(dict.fromkeys(row.column for row in rows))}
    labelled = [Doubt(c, n, label, 1.0) for c in columns for n, label in done.get(c, {}).items()]
    wanted = _common_answers(rows)
    pool, images = _with_vectors(_pool(rows, _POOL * count, wanted), labelled, embedder)
    questions, answers = np.array([columns[row.column] for row in pool]), np.array([answer_key(r.answer) for r in pool])
    doubt, distance = np.array([1.001 - row.confidence for row in pool]), np.ones(len(pool))
    free, picks, by_answer = np.ones(len(pool), bool), np.zeros(len(columns)), Counter[tuple[int, str]]()

    def take(n: int) -> None:
        same = questions == questions[n]
        np.minimum(distance, 1 - (images @ images[n]).clip(0, 1) * np.where(same, 1, 0.5), out=distance)
        free[n], picks[questions[n]] = False, picks[questions[n]] + 1
        by_answer[questions[n], answers[n]] += 1

    known, picked = set(labelled), list[Doubt]()
    for n in (n for n, row in enumerate(pool) if row in known):
        take(n)
    while len(picked) < count and free.any():
        worth = np.where(free, doubt * (distance + 1e-3) / (1 + picks[questions]), -1)
        best = int(worth.argmax())
        if picks[question := questions[best]] % _TURN == _TURN - 1:
            own = free & (questions == question)
            left = [answer for answer in wanted[pool[best].column] if (own & (answers == answer)).any()]
            rarest = min(left, key=lambda answer: by_answer[question, answer], default=answers[best])
            best = int(np.where(own & (answers == rarest), worth, -1).argmax())
        take(best)
        picked.append(pool[best])
    return picked


def _common_answers(rows: Sequence[Doubt]) -> dict[Column, list[str]]:
    """By the sum of their confidences, so that wild guesses don't count."""
    totals: dict[Column, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for row in rows:
        totals[row.column][answer_key(row.answer)] += row.confidence
    return {column: sorted(own, key=lambda answer: -own[answer])[:_ANSWERS] for column, own in totals.items()}


def _pool(rows: Sequence[Doubt], size: int, wanted: Mapping[Column, list[str]]) -> list[Doubt]:
    """Each question's most doubtful row, then each one's second, and so on. A common answer's rows come early too."""
    seen, turns = Counter[object](), {}
    for row in sorted(rows, key=lambda row: row.confidence):
        answer, common = answer_key(row.answer), wanted[row.column]
        early = (seen[row.column, answer] + 1) * 2 * len(common) if answer in common else size
        turns[row] = min(seen[row.column], early)
        seen[row.column] += 1
        seen[row.column, answer] += 1
    return sorted(turns, key=turns.__getitem__)[:size]


def _with_vectors(rows: list[Doubt], labelled: list[Doubt], embedder: Embedder) -> tuple[list[Doubt], Floats]:
    """Those whose photo can be read, with each one's direction from their mean."""
    every, wholes, errors = rows + labelled, list[Floats](), list[str | None]()
    for block in photo_blocks([row.column.photo(row.place) for row in every], [embedder.photos]):
        wholes += [whole for views in block.views.values() for whole in views.vectors[:, 0].copy()]
        errors += block.errors
    if len(faulty := list(filter(None, errors[: len(rows)]))) == len(rows):
        raise ClipVQAError(f"No photo of the results can be read. {faulty[0]} --images says where the paths start.")
    if faulty:
        log.warning("Passed over %s whose photo can't be read. %s", amount(len(faulty), "row"), faulty[0])
    directions = np.array(wholes) - np.mean(wholes, axis=0)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True).clip(min=1e-9)
    return [row for row, error in zip(every, errors, strict=True) if not error], directions
