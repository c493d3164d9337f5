"""A report as plain text."""

from collections.abc import Sequence

from clipvqa.data.terminal import table
from clipvqa.evaluation.intervals import Figure
from clipvqa.evaluation.metrics import Report
from clipvqa.evaluation.reliability import Reliability

_QUESTION_TYPES_SHOWN = 20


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
