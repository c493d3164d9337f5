"""Accuracy with intervals, by type, and the stage at which the right answer was lost."""

import sys
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from clipvqa.errors import ClipVQAError, RowError
from clipvqa.evaluation.intervals import Figure, Resampler
from clipvqa.evaluation.questions import Entry, Outcome, by_question
from clipvqa.evaluation.reliability import Reliability, reliability
from clipvqa.prompting.question import read_question
from clipvqa.results import Answer
from clipvqa.tables.items import Item, Label
from clipvqa.tables.predictions import Guess
from clipvqa.tables.result_files import CANNOT_TELL
from clipvqa.tables.vqa_metric import accuracy, normalize_answer

MIX = {"yes/no": 0.376, "number": 0.131, "other": 0.493}  # the shares in VQA v2 val
STAGES = ("vocabulary", "filter", "shortlist", "scoring", "failed")


@dataclass(frozen=True)
class Report:
    metric: str  # "vqa" or "exact match", or both where the rows differ
    overall: Figure
    mix: Figure | None  # None unless all three answer types occur
    answer_types: dict[str, Figure]
    question_types: dict[str, Figure]
    lost: dict[str, float] | None  # points of the overall accuracy; None for predictions from a file
    unanswered: int
    unlabelled: int
    abstained: int  # rows answered "cannot tell"; they count as wrong
    calibration: Reliability | None  # None for predictions without confidences
    by_question: list[Entry]


def evaluate(
    items: Sequence[Item],
    labels: Sequence[Label],
    predictions: Sequence[str | None],
    losses: Mapping[str, float] | None = None,
    guesses: Sequence[Guess | None] = (),
) -> Report:
    """A missing prediction is wrong. A row without a label is left out. `losses` are sums over the others."""
    rows = array("q", (n for n, label in enumerate(labels) if label.answers))
    if not rows:
        raise ClipVQAError("No row has a label. Fill the column answer or answers.")
    scores = np.array([score(predictions[n], labels[n]) for n in rows])
    resampler = Resampler([str(items[n].image) for n in rows])

    def by(types: Sequence[str]) -> dict[str, Figure]:
        return {name: resampler.figure(scores, types, {name: 1.0}) for name in sorted(set(types))}

    answer_types = [answer_type(labels[n]) for n in rows]
    return Report(
        metric=" and ".join(sorted({"vqa" if len(labels[n].answers) >= 4 else "exact match" for n in rows})),
        overall=resampler.mean(scores),
        mix=resampler.figure(scores, answer_types, MIX) if set(MIX) <= set(answer_types) else None,
        answer_types=by(answer_types),
        question_types=by([question_type(items[n], labels[n]) for n in rows]),
        lost={s: round(100 * losses[s] / len(rows), 2) for s in STAGES} if losses else None,
        unanswered=sum(predictions[n] is None for n in rows),
        unlabelled=len(labels) - len(rows),
        abstained=sum(predictions[n] == CANNOT_TELL for n in rows),
        calibration=_calibration(guesses, labels),
        by_question=by_question(
            Outcome(
                items[n].question, commonest(labels[n]), predictions[n], guesses[n] if guesses else None, float(earned)
            )
            for n, earned in zip(rows, scores, strict=True)
        ),
    )


def _calibration(guesses: Sequence[Guess | None], labels: Sequence[Label]) -> Reliability | None:
    def both() -> Iterator[tuple[Guess, Label]]:
        return ((guess, label) for guess, label in zip(guesses, labels, strict=False) if guess and label.answers)

    if not (confidences := [guess[1] for guess, _ in both()]):
        return None
    scores = [score(guess[0], label) for guess, label in both()]
    return reliability(confidences, scores, [answer_type(label) for _, label in both()])


@lru_cache(maxsize=4096)
def score(prediction: str | None, label: Label) -> float:
    return 0.0 if prediction is None else accuracy(prediction, label.answers)


def loss_by_stage(answer: Answer, label: Label) -> dict[str, float]:
    """Each stage loses the difference between the best answer that it got and the best that it passed on."""
    if answer.trace is None or answer.answer is None:
        return dict.fromkeys(STAGES, 0.0) | {"failed": 1.0}
    reachable = [1.0]
    for answers in (answer.trace.pool, answer.trace.kept, answer.trace.shortlist, (answer.answer,)):
        spellings = _spellings(answers)
        alike = {spelling for truth in label.answers for spelling in spellings.get(normalize_answer(truth), ())}
        reachable.append(max((score(spelling, label) for spelling in alike), default=0.0))
    return dict(zip(STAGES, [*(-np.diff(reachable)).tolist(), 0.0], strict=True))


def commonest(label: Label) -> str:
    return max(label.answers, key=label.answers.count)


def answer_type(label: Label) -> str:
    """The given type, or the one that the commonest answer implies."""
    given = normalize_answer(commonest(label))
    return label.answer_type or ("yes/no" if given in ("yes", "no") else "number" if given.isdigit() else "other")


def question_type(item: Item, label: Label) -> str:
    """The given type, or the question's first two words."""
    try:
        return label.question_type or sys.intern(" ".join(read_question(item.question).core[:2]))
    except RowError:
        return "unreadable"


@lru_cache(maxsize=16)
def _spellings(answers: tuple[str, ...]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for answer in answers:
        found[normalize_answer(answer)].append(answer)
    return found
