"""The command pick."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from clipvqa.base.progress import log
from clipvqa.base.terminal import amount, printable
from clipvqa.base.text import PathLike
from clipvqa.cli.options import Blank, Images, Output, Overwrite, Settings, outputs_of, pipeline_options
from clipvqa.errors import ClipVQAError
from clipvqa.learning.labels.audit import FEWEST, audit_cells, audits_in, draw_audit
from clipvqa.learning.labels.catching import rows_to_catch
from clipvqa.learning.labels.label_files import asked_row, read_label_files, write_picks
from clipvqa.learning.labels.picking import doubts_of, pick_rows
from clipvqa.learning.labels.rescoring import compiled_columns
from clipvqa.pipeline import Pipeline
from clipvqa.tables.cells import Row
from clipvqa.tables.items import Item, Label
from clipvqa.tables.output import check_format
from clipvqa.tables.result_files import Column, ResultFile

Done = Mapping[Column, Mapping[int, str]]
Picks = Iterator[tuple[Column, int, Row]]


@pipeline_options(without=("min_confidence",))
def pick(
    settings: Settings,
    results: Annotated[Path, Argument(help="A file of results, as `batch` or `scan` writes it.")],
    output: Output,
    count: Annotated[int, Option("--count", "-n", min=1, help="How many rows to pick.")] = 50,
    each: Annotated[bool, Option("--each", help="Pick that many for each question, not in all.")] = False,
    question: Annotated[list[str] | None, Option("--question", "-q", help="Only this question, or this id.")] = None,
    audit: Annotated[bool, Option("--audit", help="Draw at random, for `eval` to estimate the folder.")] = False,
    recall: Annotated[
        float | None, Option(help="Given an audit as --labelled: the rows to look at to catch this share of the yeses.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="For an audit's draw.")] = 0,
    labelled: Annotated[list[Path] | None, Option(help="A table whose labelled rows need no second label.")] = None,
    blank: Blank = None,
    images: Images = None,
    overwrite: Overwrite = False,
) -> None:
    """Pick the rows that teach most, or an audit's, as a table in which to fill in `answer`."""
    table = outputs_of(settings, [results, *(labelled or [])], overwrite).file(output)
    check_format(output)
    if audit and "adapter" in settings:
        raise ClipVQAError("An audit judges the answers in a file. Scan with the adapter, and audit those results.")
    file = ResultFile(results, images)
    if audit and recall is not None:
        raise ClipVQAError(
            "--recall goes by an audit that is filled in. Give that as --labelled, and leave out --audit."
        )
    done = file.labelled(pairs := read_label_files(labelled or [], blank=blank, near=file))
    if labelled and not any(done.values()):
        log.warning("No labelled row is among the results. A labelled table's image paths start from its own folder.")
    columns = list(dict.fromkeys(column for name in question or () for column in file.named(name))) or file.columns
    if recall is not None:
        _review(file, columns, bool(question), pairs, recall, table)
        return
    if not (columns := [c for c in columns if any(audit or n not in done[c] for n in c.sound)]):
        raise ClipVQAError(f"{results} has no unlabelled row with an answer and a confidence. Give `scan`'s results.")
    picks = (
        _audit(columns, count, each, done, seed)
        if audit
        else _doubtful(columns, count, each, done, Pipeline(**settings).with_tags_of(file))
    )
    write_picks(table, rows := [asked_row(file, column, n, output) | more for column, n, more in picks])
    name = printable(str(output))
    then = f"`clipvqa eval {name} --predictions {printable(str(results))}`" if audit else "`clipvqa tune`"
    log.warning(
        "Wrote %s: %s. Fill in `answer`, also where the suggestion is right. Then run %s.",
        name,
        amount(len(rows), "row"),
        then,
    )


def _review(
    file: ResultFile,
    columns: list[Column],
    is_named: bool,
    pairs: list[tuple[Item, Label]],
    recall: float,
    table: PathLike,
) -> None:
    """Unless questions are named, of those that have an audit."""
    output = Path(table)
    audited = columns if is_named else [c for c in columns if c in audits_in(file, pairs)] or columns
    catches = {column: rows_to_catch(file, column, pairs, recall) for column in audited}
    wanted = [(column, n) for column, catch in catches.items() for n in catch.places]
    if wanted:
        shown = ({"suggestion": column.guess(n), "confidence": column.confidence(n)} for column, n in wanted)
        write_picks(table, [asked_row(file, *row, output) | more for row, more in zip(wanted, shown, strict=True)])
    for column, catch in catches.items():
        print(
            f"{printable(column.asked.question)}  Look at {amount(len(catch.places), 'row')} of {len(column):,}. "
            f"With the labelled ones, they hold at least {int(1000 * catch.recall) / 10}% of the yeses, "
            "with 95% confidence."
        )
    then = "Wrote %s. Fill in `answer`, and give it to `clipvqa export` as --labels."
    log.warning(then if wanted else "No row is left to look at, so %s is not written.", printable(str(output)))


def _doubtful(columns: list[Column], count: int, each: bool, done: Done, pipeline: Pipeline) -> Picks:
    compiled = compiled_columns(columns, pipeline) if pipeline.adapters.each else {}
    for group in [[column] for column in columns] if each else [columns]:
        rows = [row for c in group for row in doubts_of(c, done[c], count, compiled.get(c))]
        for row in pick_rows(rows, count, done, pipeline.recipe.embedder):
            yield row.column, row.place, {"suggestion": row.answer, "confidence": row.confidence}


def _audit(columns: list[Column], count: int, each: bool, done: Done, seed: int) -> Picks:
    """A row that has a label may be drawn like any other, and then comes filled in."""
    counts = [count if each else (count + n) // len(columns) for n in reversed(range(len(columns)))]
    remedy = "Choose a question with -q, raise -n, or add --each."
    if not counts[-1]:
        raise ClipVQAError(f"{count} rows can't audit {len(columns):,} questions. {remedy}")
    if any(own < min(FEWEST, len(column.sound)) for column, own in zip(columns, counts, strict=True)):
        log.warning("%d rows of a question will bound few of its figures: give it 100. %s", counts[-1], remedy)
    random = np.random.default_rng(seed)
    for column, own in zip(columns, counts, strict=True):
        for draw in draw_audit(column, own, random):
            yield column, draw.place, audit_cells(column, draw) | {"answer": done[column].get(draw.place, "")}
