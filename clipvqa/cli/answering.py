"""The commands that run the pipeline: answer, batch and templates."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from clipvqa.base.progress import log, progress_bar
from clipvqa.base.terminal import printable
from clipvqa.base.text import PathLike
from clipvqa.base.writing import replacing_bytes
from clipvqa.cli.options import (
    Explain,
    Images,
    Items,
    Json,
    Method,
    Output,
    Overwrite,
    Settings,
    TopK,
    VqaResults,
    adapt_options,
    given_choices,
    outputs_of,
    pipeline_options,
)
from clipvqa.cli.summary import RunSummary
from clipvqa.cli.text import adaptation_text, answer_text
from clipvqa.errors import ClipVQAError
from clipvqa.pipeline import DEFAULT_TOP_K, Pipeline
from clipvqa.prompting.question import Kind
from clipvqa.prompting.template import SOURCES
from clipvqa.results import Answer, result_columns
from clipvqa.tables.cells import Row
from clipvqa.tables.headers import needs_met
from clipvqa.tables.items import Item, image_path_from, item_of, read_items
from clipvqa.tables.output import picture_format, writing_rows
from clipvqa.tables.predictions import official_ids
from clipvqa.tables.reading import read_table

if TYPE_CHECKING:
    from clipvqa.research.tta.adaptive import Adaptive

_STATEMENT_COLUMNS = ("question", "kind", "template", "negated", "source", "confidence", "error", "decided_by")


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
    overwrite: Overwrite = False,
) -> None:
    """Answer one question about one image."""
    picture = outputs_of(settings, [image], overwrite, adapting).optional(heatmap)
    if heatmap and adapting:
        raise ClipVQAError("--heatmap shows a model that stays as it is. Save an adapter first, and give --adapter.")
    if heatmap:
        picture_format(heatmap)
    allowed = given_choices(choices, settings)
    if adapting.get("predict_first") and "save_adapter" not in adapting:
        raise ClipVQAError("With --predict-first, the only answer would come before the only step. Leave it out.")
    with open_answerer(settings, adapting) as answerer:
        result = answerer.answer(image, question, choices=allowed, template=template, top_k=top_k)
        print(json.dumps(result.to_dict(explain)) if as_json else answer_text(result, explain))
        if heatmap and picture and isinstance(answerer, Pipeline):
            with replacing_bytes(picture) as file:
                answerer.heatmap(image, result).save(file, picture_format(heatmap))
    save_adapter(answerer, adapting)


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
    overwrite: Overwrite = False,
) -> None:
    """Answer every row of a table, in order. After an interruption, the same command goes on from the cache."""
    outputs = outputs_of(settings, [items], overwrite, adapting)
    table, official = outputs.file(output), outputs.optional(vqa_results)
    rows = read_items(items, images)
    summary = RunSummary()
    with open_answerer(settings, adapting) as answerer:
        for result in answer_rows(answerer, rows, table, official, top_k, explain):
            summary.add(result.error)
    save_adapter(answerer, adapting)
    summary.finish(output)


@pipeline_options("recipe", "detector", "t5", "templates", "prompts", "device", "precision", "cache_dir")
def templates(
    settings: Settings,
    questions: Annotated[Path, Argument(help="A table with the column question, or a text file with one a line.")],
    output: Output,
    method: Method = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Write each question's template, to edit and feed back with --templates."""
    table = outputs_of(settings, [questions], overwrite).file(output)
    rows = read_table(questions, ["question"], or_lines=True, keeps_all=True)
    items = [item_of(row, questions.parent, {}) for row in rows]
    # The table's other columns come along, so that the output can stand in for it.
    given = dict.fromkeys(key for row in rows for key in row)
    name_of = {name: name for name in _STATEMENT_COLUMNS} | _out_of_the_way(given, rows)
    others = [key for key in given if key not in name_of.values()]
    statements, summary = Pipeline(template_method=method, **settings).templates(items), RunSummary()
    columns = dict.fromkeys([*name_of.values(), *others], str) | {name_of["confidence"]: float}
    photos = [key for key in given if needs_met([key], ["image"])][:1] if "image" not in given else ["image"]
    with writing_rows(table, columns, len(rows)) as write, progress_bar("questions", len(rows)) as bar:
        for row, item, statement in zip(rows, items, statements, strict=True):
            row |= {key: image_path_from(replace(item, image=str(row[key])), output) for key in photos if key in row}
            fields = {name_of[key]: value for key, value in asdict(statement).items() if key != "negated" or value}
            kept = [*others, "template", "negated"] if statement.error else others
            write(fields | {key: row[key] for key in kept if key in row})
            summary.add(statement.error)
            bar.update()
    summary.finish(output)


def _out_of_the_way(given: Collection[str], rows: Sequence[Row]) -> dict[str, str]:
    """New names for our columns, where the user's own have theirs. An earlier output's columns are ours."""
    is_ours = "template" in given and all(row.get("source", "t5") in SOURCES for row in rows)
    is_ours = is_ours and all(row.get("kind", Kind.OPEN) in list(Kind) for row in rows)
    taken = [name for name in ("kind", "source", "confidence", "error") if name in given and not is_ours]
    if taken:
        log.warning("The table has its own %s, so the template's is in template_%s.", ", ".join(taken), taken[0])
    return {name: f"template_{name}" for name in taken}


@contextmanager
def open_answerer(settings: Settings, adapting: Settings) -> Iterator["Pipeline | Adaptive"]:
    if not adapting:
        yield Pipeline(**settings)
        return
    from clipvqa.research.tta.adaptive import Adaptive

    options = dict(adapting)
    method, destination = options.pop("adapt", ""), options.pop("save_adapter", None)
    if destination and not method:
        raise ClipVQAError("--save-adapter has no effect without --adapt. Add --adapt tds, or leave it out.")
    adaptive = Adaptive(method, Pipeline(**settings), **options)
    if destination:
        adaptive.check_savable(destination)
    yield adaptive
    log.warning("%s", adaptation_text(adaptive.report))


def save_adapter(answerer: "Pipeline | Adaptive", adapting: Settings) -> None:
    """Called once the results are out, since it may refuse."""
    if not isinstance(answerer, Pipeline) and (destination := adapting.get("save_adapter")):
        answerer.save(destination)
        log.warning("Wrote %s. Use it with --adapter.", printable(str(destination)))


def answer_rows(
    answerer: "Pipeline | Adaptive",
    items: Sequence[Item],
    output: PathLike | None,
    vqa_results: PathLike | None,
    top_k: int = DEFAULT_TOP_K,
    explain: bool = False,
) -> Iterator[Answer]:
    """Answer the items, writing each answer as it comes."""
    columns = result_columns(items, explain, bool(answerer.adapters.each))
    with ExitStack() as stack:
        write = stack.enter_context(writing_rows(output, columns, len(items))) if output else None
        write_official = stack.enter_context(official_results(vqa_results, items))
        bar = stack.enter_context(progress_bar("rows", len(items)))
        for number, result in enumerate(answerer.answer_many(items, top_k=top_k)):
            if write:
                write(result.to_dict(explain) | ({} if number else {"made_with": json.dumps(answerer.made_with())}))
            write_official(result.answer)
            bar.update()
            yield result


@contextmanager
def official_results(path: PathLike | None, items: Sequence[Item]) -> Iterator[Callable[[str | None], None]]:
    if path is None:
        yield lambda _: None
        return
    if Path(path).suffix.lower() != ".json":
        raise ClipVQAError(f"The official results file is JSON. End the name {path} in .json.")
    ids = iter(official_ids(items))
    with writing_rows(path, []) as write:
        yield lambda text: write({"question_id": next(ids), "answer": text or ""})
