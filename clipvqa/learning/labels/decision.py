"""What is kept of a run: a question that got worse keeps its base, and the others still learn."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from clipvqa.learning.adapters.adapter import Adapter
from clipvqa.learning.labels.question_verdicts import ENOUGH_LABELS, Group, QuestionVerdict, groups_of, judge_group
from clipvqa.learning.labels.unlabelled import Unlabelled
from clipvqa.learning.labels.verdict import Learned, Verdict, cautions, judge

_MANY_OVERTURNED = 0.2


@dataclass(frozen=True)
class Decision:
    adapter: Adapter | None  # None if nothing is left of it
    verdict: Verdict
    questions: list[QuestionVerdict]
    cautions: list[str]


def decide(learned: Learned, unlabelled: Unlabelled, force: bool) -> Decision:
    """Tuned towers serve all their questions at once, so those with few labels stand or fall with the whole."""
    groups, towers = groups_of(list(dict.fromkeys([*learned.support, *learned.after]))), learned.adapter.weights
    verdicts = {group: judge_group(group, learned.before, learned.after) for group in groups}
    worse = [g for g in groups if verdicts[g].outcome == "worse" and not force and not (towers and g.family)]
    kept = {example for group in worse for example in group.examples} if len(worse) < len(groups) else set()
    verdict = judge(learned.before, {e: learned.before[e] if e in kept else s for e, s in learned.after.items()})
    if len(worse) == len(groups) or (towers and verdict.does_worse and not force):
        questions = [replace(own, learned=False) for own in verdicts.values()]
        return Decision(None, verdict, questions, [*cautions(learned), *_next_steps(verdicts, learned)])
    texts = {text for group in worse for text in group.texts}
    adapter, said = learned.adapter.without(texts, {g.family for g in worse if g.family}), list(cautions(learned))
    for group, own in verdicts.items():
        if group in worse:
            verdicts[group] = replace(own, learned=False)
        elif effect := unlabelled.effect(group.texts, adapter.apply):
            verdicts[group] = replace(own, unlabelled=effect.rows, changes=effect.changes, sampled=effect.sampled)
            if effect.overturned > _MANY_OVERTURNED:
                said.append(
                    f"{effect.overturned:.0%} of the confident answers to {group.name!r} change. "
                    "Look at some of them before you rely on it."
                )
        if own.outcome == "one answer":
            said.append(
                f"Every label of {group.name!r} is {own.commonest!r}, so they can't show what other answers lose. "
                "Label some rows with other answers."
            )
    return Decision(adapter, verdict, list(verdicts.values()), [*said, *_next_steps(verdicts, learned)])


def _next_steps(verdicts: dict[Group, QuestionVerdict], learned: Learned) -> Iterator[str]:
    """For each question that its labels don't help."""
    for group, own in verdicts.items():
        if group.family or own.outcome not in ("worse", "majority") or group.examples[0] not in learned.before:
            continue
        question, counts = learned.before[group.examples[0]].question, Counter(e.best_answer for e in group.examples)
        (rarest, fewest), query = counts.most_common()[-1], question.query
        if question.form == "yes/no" and fewest < ENOUGH_LABELS:
            step = f"Only {fewest} of them are {rarest!r}: label more such photos, which `clipvqa find` can list."
        elif not query.fixed_answers and question.form == "open":
            step = "Give it choices, so that the labels have fewer answers to tell apart."
        elif question.form == "yes/no" and not query.sought:
            step = 'Ask for a thing that can be seen, as in "Is there a person without a helmet?".'
        else:
            step = "Look at wrong photos with `clipvqa answer --heatmap`, and try another name for the thing."
        review = " To catch the yeses anyway, draw an audit and use `clipvqa pick --recall`." * (
            question.form == "yes/no"
        )
        yield f"The labels don't help {group.name!r}. {step}{review}"
