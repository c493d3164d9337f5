"""A verdict in plain words."""

from collections.abc import Sequence

from clipvqa.base.terminal import table
from clipvqa.evaluation.report import figures_table
from clipvqa.learning.labels.question_verdicts import ENOUGH_LABELS, QuestionVerdict
from clipvqa.learning.labels.verdict import ENOUGH_ROWS, ENOUGH_SCENES, Verdict

HELD_OUT = "Each figure is in percent, on labels that were held out. Majority is always giving the commonest label."
PICKED = "These rows were picked, not drawn at random, so the figures are not the folder's. An audit gives those."
_SHOWN, _CHANGES_SHOWN = 100, 3
_OVERALL = {
    "better": "The adapter does better than its base.",
    "worse": "The adapter does worse than its base.",
    "unclear": "The gain may be 0: these are too few labels to tell so small a difference.",
    "too few": f"Too few labels to tell: a verdict needs {ENOUGH_ROWS} held-out rows on {ENOUGH_SCENES} scenes.",
}
_OUTCOMES = {
    "better": "better",
    "unclear": "no worse; more labels would tell",
    "majority": "no better than always {commonest!r}",
    "one answer": "can't tell: every label is {commonest!r}",
    "too few": "too few labels to tell",
    "worse": "worse, so it keeps its answers",
}


def verdict_text(verdict: Verdict, questions: Sequence[QuestionVerdict], picked: bool) -> str:
    """The pooled accuracy is shown only where no question has enough labels of its own."""
    parts = []
    judged = [q for q in questions if q.labels >= ENOUGH_LABELS or q.changes or q.outcome == "worse"]
    if judged:
        header = "question", "labels", "measure", "before", "after", "majority", "verdict"
        rows = [
            (
                q.question[:60],
                str(q.labels),
                q.measure,
                *map(_percent, (q.before, q.after, q.majority)),
                outcome_text(q),
            )
            for q in judged[:_SHOWN]
        ]
        more = f" --json has {more} more." if (more := len(questions) - len(rows)) else ""
        parts.append(f"{table([header, *rows])}\n{HELD_OUT}{more}" + f"\n{PICKED}" * picked)
    if known := [(q.question[:60], changes_text(q)) for q in judged[:_SHOWN] if q.unlabelled and q.learned]:
        parts.append(table([("question", "unlabelled answers that change"), *known]))
    if all(q.measure == "accuracy" and q.outcome != "one answer" for q in judged):
        figures = {"before": verdict.before, "after": verdict.after, "gain": verdict.gain}
        named = [(name, figure) for name, figure in figures.items() if figure]
        parts += [figures_table("held-out accuracy", named)] * bool(named) + [_OVERALL[verdict.outcome]]
    return "\n\n".join(parts)


def outcome_text(verdict: QuestionVerdict) -> str:
    forced = verdict.outcome == "worse" and verdict.learned
    said = "worse" if forced else _OUTCOMES[verdict.outcome].format(commonest=verdict.commonest[:30])
    return said + ("; mean error from {:.2f} to {:.2f}".format(*verdict.mean_errors) if verdict.mean_errors else "")


def changes_text(verdict: QuestionVerdict) -> str:
    parts = [f"{change.rows:,} from {change.before} to {change.after}" for change in verdict.changes[:_CHANGES_SHOWN]]
    total = f"{'about ' * verdict.sampled}{sum(change.rows for change in verdict.changes):,} of {verdict.unlabelled:,}"
    return total + (": " + ", ".join(parts + ["..."] * (len(verdict.changes) > _CHANGES_SHOWN))) * bool(parts)


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"
