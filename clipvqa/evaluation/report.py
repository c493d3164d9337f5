"""A report as plain text."""

from collections.abc import Iterator, Sequence
from statistics import mean

from clipvqa.base.terminal import table
from clipvqa.evaluation.intervals import Figure
from clipvqa.evaluation.metrics import Report
from clipvqa.evaluation.questions import Entry
from clipvqa.evaluation.reliability import Reliability

_QUESTION_TYPES_SHOWN, _QUESTIONS_SHOWN, _FEWEST_POSITIVES = 20, 100, 5
_POLAR = {"precision": "precision", "recall": "recall", "F1": "f1", "average precision": "average_precision"}


def report_text(report: Report) -> str:
    headline = ({"mix": report.mix} if report.mix else {}) | report.answer_types | {"overall": report.overall}
    commonest = sorted(report.question_types.items(), key=lambda pair: -pair[1].questions)
    repeated = [entry for entry in report.by_question if entry["rows"] > 1]
    leads = 2 * sum(entry["rows"] for entry in repeated) > report.overall.questions
    parts = [
        *(_question_tables(repeated) if leads else []),
        figures_table(f"{report.metric} accuracy", list(headline.items())),
    ]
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


def _question_tables(entries: list[Entry]) -> Iterator[str]:
    def cell(entry: Entry, name: str, interval: bool = True) -> str:
        bounds = " ({:.0f}-{:.0f})".format(*entry["intervals"][name]) if interval and entry[name] is not None else ""
        return "-" if entry[name] is None else f"{entry[name]:.1f}{bounds}"

    def start(entry: Entry) -> tuple[str, ...]:
        return entry["question"][:60], str(entry["rows"]), cell(entry, "accuracy"), cell(entry, "majority", False)

    shown, first = sorted(entries, key=lambda e: -e["rows"])[:_QUESTIONS_SHOWN], ("rows", "accuracy", "majority")
    if polar := [entry for entry in shown if "f1" in entry]:
        rows = [(*start(e), str(e["positives"]), *(cell(e, name) for name in _POLAR.values())) for e in polar]
        if len(judged := [e for e in entries if e.get("positives", 0) >= _FEWEST_POSITIVES]) > 1:
            means = [f"{mean(e[name] or 0 for e in judged):.1f}" for name in ("accuracy", "majority", *_POLAR.values())]
            means[-1] = means[-1] if all(e["average_precision"] is not None for e in judged) else "-"
            rows.append((f"mean of {len(judged)} with {_FEWEST_POSITIVES} yes or more", "", *means[:2], "", *means[2:]))
        yield table([("yes/no question", *first, "yes", *_POLAR), *rows])
    if others := [entry for entry in shown if "f1" not in entry]:
        wrong = ["; ".join("{label} as {answer}: {rows}".format(**c) for c in e["confusions"]) for e in others]
        errors = ["mean error", *(f"{e['mean_error']:.2f}" if "mean_error" in e else "-" for e in others)]
        rows = [("question", *first, "macro F1"), *((*start(e), cell(e, "macro_f1", False)) for e in others)]
        has_counts = any("mean_error" in e for e in others)
        cells = zip(rows, errors, ["commonest confusions", *wrong], strict=True)
        yield table([(*row, *[error] * has_counts, text) for row, error, text in cells])
    more = f" --json has {len(entries) - len(shown)} more questions." * (len(entries) > len(shown))
    yield f"Percent, with 95% intervals. Majority is the accuracy of always giving the commonest label.{more}"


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
