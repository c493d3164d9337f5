"""Accuracy with intervals, by type, and the stage at which the right answer was lost."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, compress, pairwise, repeat
from typing import NamedTuple

from clipvqa.base.columns import BLOCK, Coded, Coder, Numbers
from clipvqa.errors import ClipVQAError, RowError
from clipvqa.evaluation.intervals import Figure, Resampler
from clipvqa.evaluation.marks import is_polar
from clipvqa.evaluation.questions import Entry, Outcome, by_question
from clipvqa.evaluation.reliability import Reliability, reliability
from clipvqa.prompting.question import read_question
from clipvqa.results import Answer
from clipvqa.tables.answers import NOT_THERE, folded, polar
from clipvqa.tables.item_columns import asked_of, images_of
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


class _Case(NamedTuple):
    """A labelled row without its photo and its confidence. Most are like many others."""

    question: str
    label: Label
    prediction: str | None
    best: str | None  # the best candidate, where there is a confidence


def evaluate(
    items: Sequence[Item],
    labels: Sequence[Label],
    predictions: Sequence[str | None],
    losses: Mapping[str, float] | None = None,
    guesses: Sequence[Guess | None] = (),
) -> Report:
    """A missing prediction is wrong. A row without a label is left out. `losses` are sums over the others."""
    coder, confidences = Coder(), Numbers("d")
    for item, label, prediction, guess in zip(
        asked_of(items), labels, predictions, guesses or repeat(None), strict=False
    ):
        if label.answers:
            given = (
                own and polar(own, own == NOT_THERE and is_polar(item)) for own in (prediction, guess and guess[0])
            )
            coder.append((item.question, label, *given))
            confidences.append(guess[1] if guess else 0.0)
    if not (cases := coder.column.map(lambda parts: _Case(*parts))):
        raise ClipVQAError("No row has a label. Fill the column answer or answers.")
    scores, counted = cases.map(lambda case: score(case.prediction, case.label)), cases.counted()
    resampler = Resampler(images_of(items).where(label.answers for label in labels))

    def by(types: Coded[str]) -> dict[str, Figure]:
        return {name: resampler.figure(scores, types, {name: 1.0}) for name in sorted(types.values)}

    answer_types = cases.map(lambda case: answer_type(case.label)).merged()
    return Report(
        metric=" and ".join(sorted({"vqa" if len(case.label.answers) >= 4 else "exact match" for case, _ in counted})),
        overall=resampler.mean(scores),
        mix=resampler.figure(scores, answer_types, MIX) if set(MIX) <= set(answer_types.values) else None,
        answer_types=by(answer_types),
        question_types=by(cases.map(lambda case: question_type(Item("", case.question), case.label)).merged()),
        lost={s: round(100 * losses[s] / len(cases), 2) for s in STAGES} if losses else None,
        unanswered=sum(count for case, count in counted if case.prediction is None),
        unlabelled=len(labels) - len(cases),
        abstained=sum(count for case, count in counted if case.prediction == CANNOT_TELL),
        calibration=_calibration(cases, confidences, answer_types),
        by_question=[entry for some in _outcomes(cases, confidences) for entry in by_question(some)],
    )


def _calibration(cases: Coded[_Case], confidences: Numbers, types: Coded[str]) -> Reliability | None:
    has_guess = cases.map(lambda case: case.best is not None)
    if not any(has_guess.values):
        return None
    scores = cases.map(lambda case: score(case.best, case.label)).where(has_guess)
    return reliability(Numbers("d", compress(confidences, has_guess)), scores, types.where(has_guess))


def _outcomes(cases: Coded[_Case], confidences: Numbers) -> Iterator[Iterator[Outcome]]:
    """Those of a few questions at a time, since a question's confidences are ranked in memory."""
    sizes = Counter[str]()
    for case, count in cases.counted():
        sizes[folded(case.question)] += count
    turn_of = {question: rows // BLOCK for question, rows in zip(sizes, accumulate(sizes.values()), strict=True)}
    turns = cases.map(lambda case: turn_of[folded(case.question)])
    judged = cases.map(lambda case: (case, commonest(case.label), score(case.prediction, case.label))).values

    def outcomes(turn: int) -> Iterator[Outcome]:
        for codes, sure, own in zip(cases.codes.blocks(), confidences.blocks(), turns.blocks(), strict=True):
            for code, confidence in zip(codes[own == turn].tolist(), sure[own == turn].tolist(), strict=True):
                case, label, earned = judged[code]
                guess = None if case.best is None else (case.best, confidence)
                yield Outcome(case.question, label, case.prediction, guess, earned)

    return map(outcomes, dict.fromkeys(turn_of.values()))


@lru_cache(maxsize=4096)
def score(prediction: str | None, label: Label) -> float:
    return 0.0 if prediction is None else accuracy(prediction, label.answers)


def loss_by_stage(answer: Answer, label: Label) -> dict[str, float]:
    """Each stage loses the difference between the best answer that it got and the best that it passed on."""
    if answer.trace is None or answer.answer is None:
        return dict.fromkeys(STAGES, 0.0) | {"failed": 1.0}
    reachable = [1.0]
    for answers in (answer.trace.pool, answer.trace.kept, answer.trace.shortlist):
        spellings = _spellings(answers)
        alike = {spelling for truth in label.answers for spelling in spellings.get(normalize_answer(truth), ())}
        reachable.append(max((score(spelling, label) for spelling in alike), default=0.0))
    # `not there` is no candidate, and passes every stage but the scoring.
    earned = score(answer.answer, label)
    least = max(earned, score(NOT_THERE, label) if NOT_THERE in (answer.reading or "") else 0.0)
    reachable = [*(max(best, least) for best in reachable), earned]
    return dict(zip(STAGES, [*(before - after for before, after in pairwise(reachable)), 0.0], strict=True))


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
