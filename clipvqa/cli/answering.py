"""The commands that run the pipeline: answer, batch, templates and eval."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from clipvqa import plots
from clipvqa.cli.options import (
    Explain,
    Images,
    Items,
    Json,
    Method,
    Output,
    Settings,
    TopK,
    VqaResults,
    adapt_options,
    files_in,
    given_choices,
    pipeline_options,
)
from clipvqa.cli.tally import Tally
from clipvqa.data.images import open_picture
from clipvqa.data.items import Item, Label, image_path_from, item_of, read_annotations, read_items, read_labelled
from clipvqa.data.output import picture_format, refuse_to_overwrite, writing_rows
from clipvqa.data.predictions import answer_of, guess_of, official_ids, read_predictions
from clipvqa.data.tables import read_table
from clipvqa.data.text import replacing_bytes
from clipvqa.errors import ClipVQAError
from clipvqa.evaluation import as_meant, evaluate, loss_by_stage
from clipvqa.learning.adapting.adaptive import Adaptive
from clipvqa.pipeline import DEFAULT_TOP_K, Pipeline
from clipvqa.progress import log, progress_bar
from clipvqa.reporting import adaptation_text, answer_text, printable, report_text
from clipvqa.result import Answer, result_columns
from clipvqa.stages import results_or_errors

_STATEMENT_COLUMNS = ("question", "kind", "template", "negated", "source", "confidence", "error")


@adapt_options
@pipeline_options()
def answer(
    settings: Settings,
    adapting: Settings,
    image: Annotated[str, Argument(help="An image file.")],
    question: Annotated[str, Argument(help="A question in English, in quotes.")],
    choices: Annotated[list[str] | None, Option(help="The only possible answers, such as red,green.")] = None,
    template: Annotated[str | None, Option(help='Your own statement, such as "The bus is [mask]."')] = None,
    top_k: TopK = DEFAULT_TOP_K,
    explain: Explain = False,
    heatmap: Annotated[Path | None, Option(help="Save a picture of where the image supports the answer.")] = None,
    as_json: Json = False,
) -> None:
    """Answer one question about one image."""
    refuse_to_overwrite([heatmap, *files_in(adapting)], [image, *files_in(settings)])
    if heatmap and adapting:
        raise ClipVQAError("--heatmap shows a model that stays as it is. Save an adapter first, and give --adapter.")
    if heatmap:
        picture_format(heatmap)
    allowed = given_choices(choices, settings)
    if adapting.get("predict_first") and "save_adapter" not in adapting:
        raise ClipVQAError("With --predict-first, the only answer would come before the only step. Leave it out.")
    with _answerer(settings, adapting) as answerer:
        result = answerer.answer(image, question, choices=allowed, template=template, top_k=top_k)
        print(json.dumps(result.to_dict(explain)) if as_json else answer_text(result, explain))
        if heatmap and isinstance(answerer, Pipeline):
            with replacing_bytes(heatmap) as file:
                answerer.heatmap(image, result).save(file, picture_format(heatmap))
    _save_adapter(answerer, adapting)


@adapt_options
@pipeline_options()
def batch(
    settings: Settings,
    adapting: Settings,
    items: Items,
    output: Output,
    images: Images = None,
    vqa_results: VqaResults = None,
    top_k: TopK = DEFAULT_TOP_K,
    explain: Explain = False,
) -> None:
    """Answer every row of a table, in order. After an interruption, the same command goes on from the cache."""
    refuse_to_overwrite([output, vqa_results, *files_in(adapting)], [items, *files_in(settings)])
    rows = read_items(items, images)
    tally = Tally()
    with _answerer(settings, adapting) as answerer:
        for result in _run(answerer, rows, output, vqa_results, top_k, explain):
            tally.add(result.error)
    _save_adapter(answerer, adapting)
    tally.finish(output)


@pipeline_options("recipe", "t5", "templates", "prompts", "device", "precision", "cache_dir")
def templates(
    settings: Settings,
    questions: Annotated[Path, Argument(help="A table with the column question, or a text file with one a line.")],
    output: Output,
    method: Method = "auto",
) -> None:
    """Write each question's template, to edit and feed back with --templates."""
    refuse_to_overwrite([output], [questions, *files_in(settings)])
    rows = read_table(questions, ["question"], or_lines=True)
    items = [item_of(row, questions.parent, {}) for row in rows]
    # The table's other columns come along, so that the output can stand in for it.
    others = list(dict.fromkeys(key for row in rows for key in row if key not in _STATEMENT_COLUMNS))
    statements, tally = Pipeline(template_method=method, **settings).templates(items), Tally()
    columns = dict.fromkeys([*_STATEMENT_COLUMNS, *others], str) | {"confidence": float}
    with writing_rows(output, columns, len(rows)) as write, progress_bar("questions", len(rows)) as bar:
        for row, item, statement in zip(rows, items, statements, strict=True):
            if "image" in row:
                row["image"] = image_path_from(item, output)
            fields = {key: value for key, value in asdict(statement).items() if key != "negated" or value}
            kept = [*others, "template", "negated"] if statement.error else others
            write(fields | {key: row[key] for key in kept if key in row})
            tally.add(statement.error)
            bar.update()
    tally.finish(output)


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
    tally, losses, adaptation = Tally(), [], {}
    if predictions:
        if unused := [*settings.keys() - {"cache_dir"}, *adapting, *(["output"] if output else [])]:
            raise ClipVQAError(f"--{unused[0].replace('_', '-')} has no effect with --predictions. Leave out one.")
        found = read_predictions(predictions, rows)
        answers, guesses = list(map(answer_of, found)), list(map(guess_of, found))
        with _official_results(vqa_results, rows) as write:
            for text in answers:
                write(text)
    else:
        answers, guesses = [], []
        with _answerer(settings, adapting) as answerer:
            for result, label in zip(_run(answerer, rows, output, vqa_results), labels, strict=True):
                answers.append(result.answer)
                guesses.append(guess_of(result.to_dict()))
                tally.add(result.error)
                losses.append(loss_by_stage(result, label))
        if isinstance(answerer, Adaptive):
            adaptation = {"adaptation": asdict(answerer.report)}
        _say_if_learned(answerer._pipeline if isinstance(answerer, Adaptive) else answerer, rows)
    report = evaluate(rows, labels, answers, losses, guesses)
    print(json.dumps(asdict(report) | adaptation) if as_json else report_text(report))
    if adaptation:
        _save_adapter(answerer, adapting)
    if plot:
        if not report.calibration:
            raise ClipVQAError("No prediction has a confidence from 0 to 1, so there is no plot. Add that column.")
        plots.draw_reliability(plot, report.calibration)
    tally.finish(output)


def _read_with_labels(items: Path, annotations: Path | None, images: Path | None) -> tuple[list[Item], list[Label]]:
    if annotations:
        rows = read_items(items, images)
        labels = read_annotations(annotations, rows)
    else:
        labelled = read_labelled(items, images)
        rows, labels = [item for item, _ in labelled], [label for _, label in labelled]
    return rows, list(map(as_meant, rows, labels))


def _say_if_learned(pipeline: Pipeline, rows: Sequence[Item]) -> None:
    if tuned := pipeline._stages.tuned:
        digests = results_or_errors(rows, lambda part: [open_picture(item.source).digest for item in part])
        if count := sum(digest in tuned.lesson.photos for digest in digests):
            log.warning("The adapter learned from the photos of %d rows, which flatters it. Test on others.", count)


@contextmanager
def _answerer(settings: Settings, adapting: Settings) -> Iterator[Pipeline | Adaptive]:
    if not adapting:
        yield Pipeline(**settings)
        return
    options = dict(adapting)
    method, destination = options.pop("adapt", ""), options.pop("save_adapter", None)
    if destination and not method:
        raise ClipVQAError("--save-adapter has no effect without --adapt. Add --adapt tds, or leave it out.")
    adaptive = Adaptive(method, Pipeline(**settings), **options)
    if destination:
        adaptive._check_savable(destination)
    yield adaptive
    log.warning("%s", adaptation_text(adaptive.report))


def _save_adapter(answerer: Pipeline | Adaptive, adapting: Settings) -> None:
    """Called once the results are out, since it may refuse."""
    if isinstance(answerer, Adaptive) and (destination := adapting.get("save_adapter")):
        answerer.save(destination)
        log.warning("Wrote %s. Use it with --adapter.", printable(str(destination)))


def _run(
    answerer: Pipeline | Adaptive,
    items: Sequence[Item],
    output: Path | None,
    vqa_results: Path | None,
    top_k: int = DEFAULT_TOP_K,
    explain: bool = False,
) -> Iterator[Answer]:
    """Answer the items, writing each answer as it comes."""
    columns = result_columns(items, explain)
    with ExitStack() as stack:
        write = stack.enter_context(writing_rows(output, columns, len(items))) if output else None
        write_official = stack.enter_context(_official_results(vqa_results, items))
        bar = stack.enter_context(progress_bar("rows", len(items)))
        for result in answerer.answer_many(items, top_k=top_k):
            if write:
                write(result.to_dict(explain))
            write_official(result.answer)
            bar.update()
            yield result


@contextmanager
def _official_results(path: Path | None, items: Sequence[Item]) -> Iterator[Callable[[str | None], None]]:
    if path is None:
        yield lambda _: None
        return
    if path.suffix.lower() != ".json":
        raise ClipVQAError(f"The official results file is JSON. End the name {path} in .json.")
    ids = iter(official_ids(items))
    with writing_rows(path, []) as write:
        yield lambda text: write({"question_id": next(ids), "answer": text or ""})
