"""Results as plain text, for a terminal or the page."""

from collections.abc import Sequence

from clipvqa.evaluation import Figure, Report
from clipvqa.learning.adapting.adaptive import Adaptation
from clipvqa.learning.tuning import Tuning
from clipvqa.learning.verdict import ENOUGH_PHOTOS, ENOUGH_ROWS
from clipvqa.reliability import Reliability
from clipvqa.result import Answer

_QUESTION_TYPES_SHOWN = 20
_OUTCOMES = {
    "better": "The adapter does better than its base.",
    "worse": "The adapter does worse than its base.",
    "unclear": "The gain may be 0: these are too few labels to tell so small a difference.",
    "too few": f"Too few labels to tell: a verdict needs {ENOUGH_ROWS} held-out rows on {ENOUGH_PHOTOS} photos.",
}


def printable(text: str) -> str:
    """Control characters, which a terminal would obey, as escapes."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def answer_text(answer: Answer, explain: bool) -> str:
    first = printable(answer.answer or "")
    if not explain:
        return first + "\n" + table([("", f"{c.confidence:.2f}", c.answer) for c in answer.candidates])
    facts = {"kind": answer.kind, "template": answer.template, "negated": answer.negated, "source": answer.source}
    evidence = [
        (
            c.answer,
            f"{c.confidence:.3f}",
            "-" if c.prior is None else f"{c.prior:.3f}",
            f"{c.image_score:.3f}",
            c.prompt,
        )
        for c in answer.candidates
    ]
    header = ("answer", "confidence", "prior", "image score", "prompt")
    return "\n\n".join(
        [first, table([(name, fact) for name, fact in facts.items() if fact]), table([header, *evidence])]
    )


def report_text(report: Report) -> str:
    headline = ({"mix": report.mix} if report.mix else {}) | report.answer_types | {"overall": report.overall}
    commonest = sorted(report.question_types.items(), key=lambda pair: -pair[1].questions)
    parts = [figures_table(f"{report.metric} accuracy", list(headline.items()))]
    if report.lost:
        parts.append(table([("lost at", "points"), *((stage, f"{lost:.1f}") for stage, lost in report.lost.items())]))
    if report.calibration:
        parts.append(_coverage(report.calibration))
    parts.append(figures_table("question type", commonest[:_QUESTION_TYPES_SHOWN]))
    if (more := len(commonest) - _QUESTION_TYPES_SHOWN) > 0:
        parts[-1] += f"\n--json has {more} more question types."
    if report.unanswered:
        parts.append(f"Without an answer, and counted as wrong: {report.unanswered}.")
    if report.abstained:
        parts.append(f'Answered "cannot tell", and counted as wrong: {report.abstained}.')
    if report.unlabelled:
        parts.append(f"Without a label, and left out: {report.unlabelled}.")
    return "\n\n".join(parts)


def tuning_text(tuning: Tuning) -> str:
    verdict = tuning.verdict
    figures = {"before": verdict.before, "after": verdict.after, "gain": verdict.gain}
    parts = (
        [figures_table("held-out accuracy", [(name, f) for name, f in figures.items() if f])] if verdict.gain else []
    )
    return "\n\n".join([*parts, _OUTCOMES[verdict.outcome]])


def adaptation_text(done: Adaptation) -> str:
    taken = (
        f"{done.selected} were confident, and {done.biased} of those biased"
        if done.method == "tds"
        else f"{done.selected} were selected"
    )
    text = f"{done.method} adapted on {done.rows} rows: {taken}. {done.changed} answers changed."
    if (done.image_weight, done.prior_weight) != (1, 1) and done.method == "read":
        text += f" The image's evidence now weighs {done.image_weight:.2f}, and the prior {done.prior_weight:.2f}."
    return text + (f" Rollbacks: {done.rollbacks}." if done.rollbacks else "")


def _coverage(calibration: Reliability) -> str:
    header = ("most confident", "accuracy", *calibration.coverage_by_type, "least confidence")
    rows = [
        (
            f"{point.coverage}%",
            *(f"{curve[n].accuracy:.1f}" for curve in (calibration.coverage, *calibration.coverage_by_type.values())),
            f"{point.min_confidence:.2f}",
        )
        for n, point in enumerate(calibration.coverage)
        if point.coverage % 25 == 0
    ]
    return f"calibration error  {calibration.error:.3f}\n" + table([header, *rows])


def figures_table(title: str, figures: Sequence[tuple[str, Figure]]) -> str:
    rows = [(name, f"{f.accuracy:5.1f}", _interval(f), str(f.questions)) for name, f in figures]
    return table([(title, "    %", "95% interval", "questions"), *rows])


def _interval(figure: Figure) -> str:
    """Draws that all agree, as those of a single image do, don't show that a figure is certain."""
    return "-" if figure.low == figure.high else f"{figure.low:.1f} to {figure.high:.1f}"
