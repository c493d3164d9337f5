"""A verdict for each question. One pooled accuracy would hide a question that only learned to say no."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from clipvqa.base.arrays import Doubles
from clipvqa.evaluation.metrics import score
from clipvqa.evaluation.questions import count_error
from clipvqa.learning.adapters.scope import family
from clipvqa.learning.labels.examples import Example, one_a_scene
from clipvqa.scoring.compiled import Scores
from clipvqa.tables.answers import answer_key, count_of

ENOUGH_LABELS = (
    8  # of distinct scenes, for a question to be judged alone; those with fewer are judged with their family
)
_RESAMPLES = 1000


@dataclass(frozen=True)
class Change:
    before: str
    after: str
    rows: int


@dataclass(frozen=True)
class QuestionVerdict:
    """Figures are in percent, on held-out labels. They are None if nothing could be held out."""

    question: str  # or the name of a group of questions with few labels each
    labels: int
    measure: str  # "F1", "balanced accuracy" or "accuracy"
    before: float | None
    after: float | None
    majority: float | None  # of always giving the commonest label
    commonest: str
    outcome: str  # "better", "unclear", "majority", "one answer", "too few" or "worse"
    learned: bool = True  # False: it keeps its base
    unlabelled: int | None = None  # its other rows in the results, if those are known
    changes: list[Change] = field(default_factory=list)  # among them, the commonest first
    sampled: bool = False  # whether the changes are scaled up from a sample
    mean_errors: list[float] | None = None  # of a count, before and after


@dataclass(frozen=True, eq=False)
class Group:
    name: str
    examples: list[Example]
    family: str | None  # of questions with few labels each; None for one question with enough

    @property
    def texts(self) -> set[str]:
        return {example.question.text for example in self.examples}


def groups_of(examples: Sequence[Example]) -> list[Group]:
    counts, members = Counter(example.question.text for example in one_a_scene(examples)), defaultdict(list)
    for example in examples:
        alone = counts[example.question.text] >= ENOUGH_LABELS
        members[(example.question.text, None) if alone else (None, family(example.question))].append(example)
    groups = []
    for (_, kin), own in members.items():
        questions = len({example.question.text for example in own})
        groups.append(Group(own[0].item.question if questions == 1 else f"{questions:,} {kin!r} questions", own, kin))
    return sorted(groups, key=lambda group: group.family is not None)


def judge_group(group: Group, before: Mapping[Example, Scores], after: Mapping[Example, Scores]) -> QuestionVerdict:
    held = [example for example in group.examples if example in after]
    commonest = Counter(example.best_answer for example in held or group.examples).most_common(1)[0][0]
    truths = np.array([answer_key(example.best_answer) for example in held])
    is_polar = set(truths) == {"yes", "no"}
    measure = "accuracy" if group.family or len(set(truths)) < 2 else "F1" if is_polar else "balanced accuracy"
    if not held:
        return QuestionVerdict(group.name, len(group.examples), measure, None, None, None, commonest, "too few")
    draws = _draws(held)
    answers = [before[e].answer for e in held], [after[e].answer for e in held], [commonest] * len(held)
    was, now, majority = (_figures(measure, held, truths, given, draws) for given in answers)
    # Where the base never says yes, any guess raises F1. So the answers must also beat chance.
    skill = _figures("balanced accuracy", held, truths, answers[1], draws) - 100 / len(set(truths))
    errors = None
    if all(count_of(truth) is not None for truth in truths) and family(held[0].question) == "count":
        errors = [round(float(np.mean(list(map(count_error, given, truths)))), 3) for given in answers[:2]]
    outcomes = {
        "worse": now[0] < was[0] or (errors and errors[1] > errors[0] and now[0] == was[0]),
        "too few": len({example.scene for example in held}) < ENOUGH_LABELS,
        "one answer": len(set(truths)) == 1,
        "majority": now[0] <= majority[0],
        "unclear": errors and errors[1] > errors[0],
        "better": np.percentile(now - was, 2.5) > 0 and (measure == "accuracy" or np.percentile(skill, 2.5) > 0),
    }
    outcome = next((name for name, holds in outcomes.items() if holds), "unclear")
    figures = [round(float(values[0]), 2) for values in (was, now, majority)]
    return QuestionVerdict(
        group.name,
        len(group.examples),
        measure,
        figures[0],
        figures[1],
        figures[2],
        commonest,
        outcome,
        mean_errors=errors,
    )


def _draws(held: list[Example]) -> Doubles:
    """How often each row is drawn, [draws, rows]. A scene's rows are drawn together. The first is the sample itself."""
    place = {scene: n for n, scene in enumerate(dict.fromkeys(example.scene for example in held))}
    draws = np.random.default_rng(0).multinomial(len(place), np.full(len(place), 1 / len(place)), 1 + _RESAMPLES)
    draws[0] = 1
    return draws[:, [place[example.scene] for example in held]].astype(float)


def _figures(measure: str, held: list[Example], truths: Doubles, answers: list[str], draws: Doubles) -> Doubles:
    """The measure under each draw of the rows."""
    points = np.array([score(answer, example.label) for answer, example in zip(answers, held, strict=True)])
    if measure == "F1":
        said, true = np.array([answer_key(answer) == "yes" for answer in answers]), truths == "yes"
        values = 2 * (draws @ (said & true)) / (draws @ said + draws @ true).clip(min=1)
    elif measure == "balanced accuracy":
        classes = (truths[:, None] == np.unique(truths)).astype(float)
        sizes = draws @ classes
        values = (draws @ (classes * points[:, None]) / sizes.clip(min=1)).sum(1) / (sizes > 0).sum(1)
    else:
        values = draws @ points / len(points)
    return np.asarray(100 * values).round(6)
