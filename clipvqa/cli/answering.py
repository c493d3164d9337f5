"""The commands that run the pipeline: answer, batch, templates and eval."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from clipvqa import plots
from clipvqa.cli.display import answer_text, printable, report_text
from clipvqa.cli.options import Explain, Images, Items, Json, Method, Output, TopK, VqaResults, pipeline_options
from clipvqa.data.items import Item, image_path_from, item_of, read_annotations, read_items, read_labels
from clipvqa.data.output import refuse_to_overwrite, writing_rows
from clipvqa.data.predictions import answer_of, guess_of, official_ids, read_predictions
from clipvqa.data.tables import read_table
from clipvqa.errors import ClipVQAError
from clipvqa.evaluation import as_meant, evaluate, loss_by_stage
from clipvqa.pipeline import DEFAULT_TOP_K, Pipeline
from clipvqa.progress import log, progress_bar
from clipvqa.result import COLUMNS, EXPLAINED_COLUMNS, OPTIONAL_COLUMNS, Answer

Settings = dict[str, Any]

_STATEMENT_COLUMNS = ("question", "kind", "template", "negated", "source", "confidence", "error")


@pipeline_options()
def answer(
    settings: Settings,
    image: Annotated[str, Argument(help="An image file.")],
    question: Annotated[str, Argument(help="A question in English, in quotes.")],
    choices: Annotated[list[str] | None, Option(help="The only possible answers, such as red,green.")] = None,
    template: Annotated[str | None, Option(help='Your own statement, such as "The bus is [mask]."')] = None,
    top_k: TopK = DEFAULT_TOP_K,
    explain: Explain = False,
    as_json: Json = False,
) -> None:
    """Answer one question about one image."""
    if choices and (unused := settings.keys() & {"vocab", "keep"}):
        log.warning("--choices takes the place of --%s.", " and --".join(sorted(unused)))
    allowed = None if not choices else choices[0] if len(choices) == 1 else choices
    result = Pipeline(**settings).answer(image, question, choices=allowed, template=template, top_k=top_k)
    print(json.dumps(result.to_dict(explain)) if as_json else answer_text(result, explain))


@pipeline_options()
def batch(
    settings: Settings,
    items: Items,
    output: Output,
    images: Images = None,
    vqa_results: VqaResults = None,
    top_k: TopK = DEFAULT_TOP_K,
    explain: Explain = False,
) -> None:
    """Answer every row of a table, in order. After an interruption, the same command goes on from the cache."""
    refuse_to_overwrite([output, vqa_results], [items, *_files(settings)])
    rows = read_items(items, images)
    _finish([result.error for result in _run(settings, rows, output, vqa_results, top_k, explain)], output)


@pipeline_options("recipe", "t5", "templates", "prompts", "device", "precision", "cache_dir")
def templates(
    settings: Settings,
    questions: Annotated[Path, Argument(help="A table with the column question, or a text file with one a line.")],
    output: Output,
    method: Method = "auto",
) -> None:
    """Write each question's template, to edit and feed back with --templates."""
    refuse_to_overwrite([output], [questions, *_files(settings)])
    rows = read_table(questions, ["question"], or_lines=True)
    items = [item_of(row, questions.parent, {}) for row in rows]
    # The table's other columns come along, so that the output can stand in for it.
    others = list(dict.fromkeys(key for row in rows for key in row if key not in _STATEMENT_COLUMNS))
    statements, errors = Pipeline(template_method=method, **settings).templates(items), []
    with writing_rows(output, [*_STATEMENT_COLUMNS, *others]) as write, progress_bar("questions", len(rows)) as bar:
        for row, item, statement in zip(rows, items, statements, strict=True):
            if "image" in row:
                row["image"] = image_path_from(item, output)
            fields = {key: value for key, value in asdict(statement).items() if key != "negated" or value}
            kept = [*others, "template", "negated"] if statement.error else others
            write(fields | {key: row[key] for key in kept if key in row})
            errors.append(statement.error)
            bar.update()
    _finish(errors, output)


@pipeline_options()
def evaluate_items(
    settings: Settings,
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
    refuse_to_overwrite([output, vqa_results, plot], [items, predictions, annotations, *_files(settings)])
    if plot:
        plots.check_name(plot)
    rows = read_items(items, images)
    labels = list(map(as_meant, rows, read_annotations(annotations, rows) if annotations else read_labels(items)))
    errors, losses = [], []
    if predictions:
        if unused := [*settings.keys() - {"cache_dir"}, *(["output"] if output else [])]:
            raise ClipVQAError(f"--{unused[0].replace('_', '-')} has no effect with --predictions. Leave out one.")
        found = read_predictions(predictions, rows)
        answers, guesses = list(map(answer_of, found)), list(map(guess_of, found))
        with _official_results(vqa_results, rows) as write:
            for text in answers:
                write(text)
    else:
        answers, guesses = [], []
        for result, label in zip(_run(settings, rows, output, vqa_results), labels, strict=True):
            answers.append(result.answer)
            guesses.append(guess_of(result.to_dict()))
            errors.append(result.error)
            losses.append(loss_by_stage(result, label))
    report = evaluate(rows, labels, answers, losses, guesses)
    print(json.dumps(asdict(report)) if as_json else report_text(report))
    if plot:
        if not report.calibration:
            raise ClipVQAError("No prediction has a confidence from 0 to 1, so there is no plot. Add that column.")
        plots.draw_reliability(plot, report.calibration)
    _finish(errors, output)


def _run(
    settings: Settings,
    items: Sequence[Item],
    output: Path | None,
    vqa_results: Path | None,
    top_k: int = DEFAULT_TOP_K,
    explain: bool = False,
) -> Iterator[Answer]:
    """Answer the items, writing each answer as it comes."""
    skipped = [name for name in OPTIONAL_COLUMNS if all(getattr(item, name) is None for item in items)]
    columns = [column for column in COLUMNS + EXPLAINED_COLUMNS * explain if column not in skipped]
    with ExitStack() as stack:
        write = stack.enter_context(writing_rows(output, columns)) if output else None
        write_official = stack.enter_context(_official_results(vqa_results, items))
        bar = stack.enter_context(progress_bar("rows", len(items)))
        for result in Pipeline(**settings).answer_many(items, top_k=top_k):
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


def _files(settings: Settings) -> list[Path]:
    return [value for value in settings.values() if isinstance(value, Path)]


def _finish(errors: Sequence[str | None], output: Path | None) -> None:
    failures = [(number, error) for number, error in enumerate(errors, 1) if error]
    if output:
        log.warning("Wrote %s: %d %s.", printable(str(output)), len(errors), "row" if len(errors) == 1 else "rows")
    if failures:
        number, error = failures[0]
        log.warning(
            "%d of %d rows failed. The first is row %d: %s", len(failures), len(errors), number, printable(error)
        )
        raise Exit(3)
