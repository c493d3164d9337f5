"""The command eval."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from operator import attrgetter
from pathlib import Path
from typing import Annotated

from typer import Option

from clipvqa.base.columns import Coder, Mapped, Numbers, coded
from clipvqa.base.progress import log
from clipvqa.base.terminal import amount
from clipvqa.cli.answering import answer_rows, official_results, open_answerer, save_adapter
from clipvqa.cli.options import (
    Asked,
    Blank,
    Images,
    Items,
    Json,
    Overwrite,
    Settings,
    VqaResults,
    adapt_options,
    outputs_of,
    pipeline_options,
)
from clipvqa.cli.summary import RunSummary
from clipvqa.errors import ClipVQAError
from clipvqa.evaluation import plots
from clipvqa.evaluation.estimates import Audited, audits_of, audits_text
from clipvqa.evaluation.marks import answers_as_meant, as_meant, is_polar
from clipvqa.evaluation.metrics import evaluate, loss_by_stage
from clipvqa.evaluation.report import report_text
from clipvqa.learning.labels.label_files import of_present_photos, read_label_file, say_contradictions
from clipvqa.learning.labels.rescoring import with_picks_as_asked
from clipvqa.learning.labels.verdict_text import PICKED
from clipvqa.pipeline import Pipeline
from clipvqa.tables.item_columns import asked_of
from clipvqa.tables.items import Item, Label, asked_key, read_annotations, read_items
from clipvqa.tables.predictions import Guess, Prediction, guess_of, is_given_back, read_predictions
from clipvqa.tables.result_files import ResultFile


@adapt_options
@pipeline_options()
def evaluate_items(
    settings: Settings,
    adapting: Settings,
    items: Items,
    predictions: Annotated[Path | None, Option(help="Score this file's answers instead of answering.")] = None,
    annotations: Annotated[Path | None, Option(help="The official annotation file, if ITEMS has no labels.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Also write the answers, as `batch` does.")] = None,
    plot: Annotated[Path | None, Option(help="Draw calibration and coverage here: .png, .svg or .pdf.")] = None,
    question: Asked = None,
    blank: Blank = None,
    images: Images = None,
    vqa_results: VqaResults = None,
    as_json: Json = False,
    overwrite: Overwrite = False,
) -> None:
    """Score answers against the column answer or answers, and say at which stage points were lost."""
    outputs = outputs_of(settings, [items, predictions, annotations], overwrite, adapting)
    table, official, picture = map(outputs.optional, (output, vqa_results, plot))
    if plot:
        plots.check_name(plot)
    rows: Sequence[Item]
    if annotations:
        rows = read_items(items, images)
        labels = as_meant(rows, read_annotations(annotations, rows))
    else:
        rows, labels = read_label_file(items, images, question, blank)
        pairs: Sequence[tuple[Item, Label]] = Mapped(lambda *pair: pair, rows, labels)
        if not predictions and any(item.replaced_by for item in rows):
            pairs = of_present_photos(list(pairs))
            labels = coded(label for _, label in pairs)
        say_contradictions(pairs)
    distinct = [label for label, _ in labels.counted()]
    summary, losses, adaptation = RunSummary(), Counter[str](), {}
    if predictions:
        if unused := [*settings.keys() - {"cache_dir"}, *adapting, *(["output"] if output else [])]:
            raise ClipVQAError(f"--{unused[0].replace('_', '-')} has no effect with --predictions. Leave out one.")
        answers, guesses, given_back = _predicted(predictions, rows, labels, blank)
        with official_results(official, rows) as write:
            for text in answers:
                write(text)
    else:
        said, confidences = Coder(), Numbers("d")
        with open_answerer(settings, adapting) as answerer:
            pipeline = answerer if isinstance(answerer, Pipeline) else answerer.pipeline
            if any(label.picked for label in distinct):
                rows = [item for item, _ in with_picks_as_asked(list(zip(rows, labels, strict=True)), pipeline)]
            for result, label in zip(answer_rows(answerer, rows, table, official), labels, strict=True):
                best, confidence = guess_of(row := result.to_dict()) or (None, 0.0)
                said.append(Prediction(result.answer, best, False, is_given_back(row)))
                confidences.append(confidence)
                summary.add(result.error)
                losses.update(loss_by_stage(result, label) if label.answers else {})
        answers, given_back = said.column.map(attrgetter("answer")), said.column.map(attrgetter("is_given_back"))
        guesses = Mapped(lambda own, confidence: own.best and (own.best, confidence), said.column, confidences)
        if not isinstance(answerer, Pipeline):
            adaptation = {"adaptation": asdict(answerer.report)}
    report = evaluate(rows, labels, answers, losses, guesses)
    audits = []
    if any(label.stratum for label in distinct):
        sure, sizes = (guess[1] if guess else 0.0 for guess in guesses), _answered(predictions) if predictions else {}
        audits = audits_of(map(Audited, rows, labels, answers, sure, given_back), sizes)
    if (count := sum(given_back)) and not audits:
        log.warning(
            "The adapter learned from the photos of %s, which flatters it. Test on others.", amount(count, "row")
        )
    picked = any(label.picked for label in distinct if label.answers)
    more = {"picked": picked, "audit": list(map(asdict, audits))} | adaptation
    text = audits_text(audits) if audits else f"{PICKED}\n\n" * picked + report_text(report)
    print(json.dumps(asdict(report) | more) if as_json else text)
    if adaptation:
        save_adapter(answerer, adapting)
    if picture:
        if not report.calibration:
            raise ClipVQAError("No prediction has a confidence from 0 to 1, so there is no plot. Add that column.")
        plots.draw_reliability(picture, report.calibration)
    summary.finish(output)


def _predicted(
    path: Path, rows: Sequence[Item], labels: Sequence[Label], blank: str | None
) -> tuple[Sequence[str | None], Sequence[Guess | None], Sequence[bool]]:
    found, is_no = read_predictions(path, rows), (blank or "").lower().strip() == "no"
    both = zip(asked_of(rows), found, strict=True)
    given = ("no" if is_no and row.is_empty and is_polar(item) else row.answer for item, row in both)
    best = answers_as_meant(rows, (row.best for row in found), labels)
    guesses = Mapped(lambda row, meant: row.best and (meant or "", row.confidence), found, best)
    return answers_as_meant(rows, given, labels), guesses, Mapped(attrgetter("is_given_back"), found)


def _answered(results: Path) -> dict[tuple[str, ...], int]:
    with suppress(ClipVQAError):  # predictions that are matched by id need name no photo
        return {asked_key(column.asked): len(column.sound) for column in ResultFile(results).columns if column.sound}
    return {}
