"""What held-out labels say about a run: whether it helped, and how far its confidence can be trusted."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clipvqa.base.terminal import amount
from clipvqa.evaluation.intervals import Figure, Resampler
from clipvqa.evaluation.metrics import score
from clipvqa.learning.adapters.adapter import Adapter
from clipvqa.learning.labels.examples import Example, one_a_scene
from clipvqa.learning.labels.question_verdicts import groups_of
from clipvqa.learning.labels.scope import lopsided
from clipvqa.scoring.compiled import Scores

ENOUGH_ROWS, ENOUGH_SCENES = 30, 10  # below these, a bootstrap interval is too narrow to believe
_MANY_FRAMES = 0.2  # of the photos


@dataclass(frozen=True)
class Verdict:
    """Accuracies in percent. They are None if there is only one scene, so that nothing can be held out."""

    outcome: str  # "better", "worse", "unclear" or "too few"
    before: Figure | None = None
    after: Figure | None = None
    gain: Figure | None = None

    @property
    def does_worse(self) -> bool:
        return self.gain is not None and self.gain.accuracy < 0


@dataclass(frozen=True)
class Learned:
    """What a method returns."""

    adapter: Adapter
    support: list[Example]  # what the adapter was learned from
    before: dict[Example, Scores]  # for the held-out examples
    after: dict[Example, Scores]
    curve: list[tuple[int, float]]  # held-out accuracy, by epochs or by labels

    @property
    def in_scope(self) -> dict[Example, Scores]:
        """The held-out examples that the adapter answered."""
        return {example: scores for example, scores in self.after.items() if scores is not self.before[example]}


def points(scored: dict[Example, Scores]) -> list[float]:
    return [score(s.answer, example.label) for example, s in scored.items()]


def accuracy(scored: dict[Example, Scores]) -> float:
    return round(100 * float(np.mean(points(scored))), 2)


def judge(before: dict[Example, Scores], after: dict[Example, Scores]) -> Verdict:
    if not after:
        return Verdict("too few")
    scenes = [example.scene for example in after]
    old, new = np.array(points({example: before[example] for example in after})), np.array(points(after))
    resampler = Resampler(scenes)
    was, now, gain = (resampler.mean(values) for values in (old, new, new - old))
    if len(one_a_scene(after)) < ENOUGH_ROWS or len(set(scenes)) < ENOUGH_SCENES:
        return Verdict("too few", was, now, gain)
    return Verdict("better" if gain.low > 0 else "worse" if gain.high < 0 else "unclear", was, now, gain)


def cautions(learned: Learned) -> Iterator[str]:
    """What is wrong with the labels that the verdict doesn't show."""
    closed = points({example: s for example, s in learned.before.items() if s.question.form == "yes/no"})
    if len(closed) >= 5 and sum(closed) < 0.1 * len(closed):
        yield "Nearly every yes/no label is a mistake, which teaches the opposite answer. Add right rows too."
    if len(learned.before) >= ENOUGH_ROWS and min(points(learned.before)) == 1:
        yield "Every held-out label is the model's own answer. If this is a file of results, give the labels instead."
    examples = list(dict.fromkeys([*learned.support, *learned.before]))
    frames = Counter({example.picture.digest: example.scene for example in examples}.values())
    if frames.total() - len(frames) > _MANY_FRAMES * frames.total():
        ((largest, count),) = frames.most_common(1)
        name = next(example.picture.name for example in examples if example.scene == largest)
        yield (
            f"The {frames.total():,} labelled photos count as {amount(len(frames), 'scene')}, since near-copies are "
            f"held out together. The largest has {count:,}, such as {name}. Label photos that differ more."
        )
    groups = groups_of(examples)
    pooled = (example for group in groups if group.family or learned.adapter.weights for example in group.examples)
    for kin, answer in lopsided(pooled).items():
        yield (
            f"Nearly every label of the {kin!r} questions is {answer!r}, so the adapter leans to that answer. "
            "If others are more common than here, label some."
        )
    if len(learned.after) >= ENOUGH_ROWS and not learned.in_scope:
        yield "No held-out question is in the adapter's scope. Label each on several photos, or add --scope all."
