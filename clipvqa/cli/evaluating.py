"""The command eval."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from clipvqa.cli.answering import answer_rows, official_results, open_answerer, save_adapter
from clipvqa.cli.options import (
    Images,
    Items,
    Json,
    Settings,
    VqaResults,
    adapt_options,
    files_in,
    pipeline_options,
)
from clipvqa.cli.summary import RunSummary
from clipvqa.data.batches import results_or_errors
from clipvqa.data.images import open_picture
from clipvqa.data.items import Item, Label, read_annotations, read_items, read_labelled
from clipvqa.data.output import refuse_to_overwrite
from clipvqa.data.predictions import answer_of, guess_of, read_predictions
from clipvqa.data.progress import log
from clipvqa.errors import ClipVQAError
from clipvqa.evaluation import plots
from clipvqa.evaluation.metrics import as_meant, evaluate, loss_by_stage
from clipvqa.evaluation.report import report_text
from clipvqa.pipeline import Pipeline
from clipvqa.tta.adaptive import Adaptive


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
    images: Images = None,
    vqa_results: VqaResults = None,
    as_json: Json = False,
) -> None:
    """Score answers against the column answer or answers, and say at which stage points were lost."""
    refuse_to_overwrite(
        [output, vqa_results, plot, *files_in(adapting)], [items, predictions, annotations, *files_in(settings)]
    )
    if plot:
        plots.check_name(plot)
    rows, labels = _read_with_labels(items, annotations, images)
    summary, losses, adaptation = RunSummary(), [], {}
    if predictions:
        if unused := [*settings.keys() - {"cache_dir"}, *adapting, *(["output"] if output else [])]:
            raise ClipVQAError(f"--{unused[0].replace('_', '-')} has no effect with --predictions. Leave out one.")
        found = read_predictions(predictions, rows)
        answers, guesses = [_meant(item, answer_of(row)) for item, row in zip(rows, found, strict=True)], []
        for item, guess in zip(rows, map(guess_of, found), strict=True):
            guesses.append(guess and (_meant(item, guess[0]) or "", guess[1]))
        with official_results(vqa_results, rows) as write:
            for text in answers:
                write(text)
    else:
        answers, guesses = [], []
        with open_answerer(settings, adapting) as answerer:
            for result, label in zip(answer_rows(answerer, rows, output, vqa_results), labels, strict=True):
                answers.append(result.answer)
                guesses.append(guess_of(result.to_dict()))
                summary.add(result.error)
                losses.append(loss_by_stage(result, label))
        if isinstance(answerer, Adaptive):
            adaptation = {"adaptation": asdict(answerer.report)}
        _say_if_learned(answerer.pipeline if isinstance(answerer, Adaptive) else answerer, rows)
    report = evaluate(rows, labels, answers, losses, guesses)
    print(json.dumps(asdict(report) | adaptation) if as_json else report_text(report))
    if adaptation:
        save_adapter(answerer, adapting)
    if plot:
        if not report.calibration:
            raise ClipVQAError("No prediction has a confidence from 0 to 1, so there is no plot. Add that column.")
        plots.draw_reliability(plot, report.calibration)
    summary.finish(output)


def _meant(item: Item, answer: str | None) -> str | None:
    return answer and as_meant(item, Label((answer,))).answers[0]


def _read_with_labels(items: Path, annotations: Path | None, images: Path | None) -> tuple[list[Item], list[Label]]:
    if annotations:
        rows = read_items(items, images)
        labels = read_annotations(annotations, rows)
    else:
        labelled = read_labelled(items, images)
        rows, labels = [item for item, _ in labelled], [label for _, label in labelled]
    return rows, list(map(as_meant, rows, labels))


def _say_if_learned(pipeline: Pipeline, rows: Sequence[Item]) -> None:
    if tuned := pipeline.adapted:
        digests = results_or_errors(rows, lambda part: [open_picture(item.source).digest for item in part])
        if count := sum(digest in tuned.adapter.photos for digest in digests):
            log.warning("The adapter learned from the photos of %d rows, which flatters it. Test on others.", count)
