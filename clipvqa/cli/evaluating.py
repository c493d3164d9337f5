"""The command eval."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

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
from clipvqa.learning.labels.label_files import of_present_photos, read_label_files, say_contradictions
from clipvqa.learning.labels.rescoring import with_picks_as_asked
from clipvqa.learning.labels.verdict_text import PICKED
from clipvqa.pipeline import Pipeline
from clipvqa.tables.items import Item, asked_key, read_annotations, read_items
from clipvqa.tables.predictions import Guess, guess_of, is_given_back, read_predictions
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
    if annotations:
        rows = read_items(items, images)
        labels = as_meant(rows, read_annotations(annotations, rows))
    else:
        pairs = read_label_files(items, images, question, blank)
        say_contradictions(pairs := pairs if predictions else of_present_photos(pairs))
        rows, labels = [item for item, _ in pairs], [label for _, label in pairs]
        pairs.clear()
    summary, losses, adaptation = RunSummary(), Counter[str](), {}
    if predictions:
        if unused := [*settings.keys() - {"cache_dir"}, *adapting, *(["output"] if output else [])]:
            raise ClipVQAError(f"--{unused[0].replace('_', '-')} has no effect with --predictions. Leave out one.")
        answers, guesses, given_back = _predicted(predictions, rows, blank)
        with official_results(official, rows) as write:
            for text in answers:
                write(text)
    else:
        answers, guesses, given_back = [], [], []
        with open_answerer(settings, adapting) as answerer:
            pipeline = answerer if isinstance(answerer, Pipeline) else answerer.pipeline
            rows = [item for item, _ in with_picks_as_asked(list(zip(rows, labels, strict=True)), pipeline)]
            for result, label in zip(answer_rows(answerer, rows, table, official), labels, strict=True):
                answers.append(result.answer)
                guesses.append(guess_of(row := result.to_dict()))
                given_back.append(is_given_back(row))
                summary.add(result.error)
                losses.update(loss_by_stage(result, label) if label.answers else {})
        if not isinstance(answerer, Pipeline):
            adaptation = {"adaptation": asdict(answerer.report)}
    report = evaluate(rows, labels, answers, losses, guesses)
    confidences = (guess[1] if guess else 0.0 for guess in guesses)
    sizes = _answered(predictions) if predictions and any(label.stratum for label in labels) else {}
    audits = audits_of(map(Audited, rows, labels, answers, confidences, given_back), sizes)
    if (count := sum(given_back)) and not audits:
        log.warning(
            "The adapter learned from the photos of %s, which flatters it. Test on others.", amount(count, "row")
        )
    picked = any(label.picked for label in labels if label.answers)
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
    path: Path, rows: Sequence[Item], blank: str | None
) -> tuple[list[str | None], list[Guess | None], list[bool]]:
    found, empty = read_predictions(path, rows), "no" if blank and blank.lower().strip() == "no" else None
    given = [empty if row.is_empty and is_polar(item) else row.answer for item, row in zip(rows, found, strict=True)]
    guesses, given_back = [row.guess for row in found], [row.is_given_back for row in found]
    found.clear()
    for n, meant in enumerate(answers_as_meant(rows, [guess and guess[0] for guess in guesses])):
        if (guess := guesses[n]) and meant != guess[0]:
            guesses[n] = meant or "", guess[1]
    return answers_as_meant(rows, given), guesses, given_back


def _answered(results: Path) -> dict[tuple[str, ...], int]:
    with suppress(ClipVQAError):  # predictions that are matched by id need name no photo
        return {asked_key(column.asked): len(column.sound) for column in ResultFile(results).columns if column.sound}
    return {}
