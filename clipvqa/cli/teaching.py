"""The commands that work with labels: tune and pick."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from clipvqa.cli.options import ENCODER_OPTIONS, Images, Json, Output, Settings, pipeline_options, tuning_options
from clipvqa.cli.summary import say_left_out
from clipvqa.data.items import identity, image_path_from, items_of, read_labelled
from clipvqa.data.output import writing_rows
from clipvqa.data.predictions import guess_of
from clipvqa.data.progress import log
from clipvqa.data.tables import read_table
from clipvqa.data.terminal import printable
from clipvqa.data.text import user_path
from clipvqa.errors import ClipVQAError
from clipvqa.labeling.picking import Doubt, pick_rows
from clipvqa.labeling.verdict import verdict_text
from clipvqa.pipeline import Pipeline
from clipvqa.training import tuning

_PICKED_COLUMNS = ("id", "image", "question", "choices", "suggestion", "confidence", "answer")


@pipeline_options(without=("adapter", "min_confidence"))
@tuning_options
def tune(
    settings: Settings,
    options: Settings,
    items: Annotated[Path, Argument(help="A table with the columns image, question, and answer or answers.")],
    output: Annotated[Path, Option("--output", "-o", help="The adapter to write, a folder.")],
    target: Annotated[
        Path | None, Option(help="A table of images and questions to adapt toward. No label is read.")
    ] = None,
    target_images: Annotated[Path | None, Option(help="The target's --images.")] = None,
    force: Annotated[bool, Option("--force", help="Write the adapter even if it does worse than its base.")] = False,
    images: Images = None,
    as_json: Json = False,
) -> None:
    """Learn an adapter from labels, and say whether it helps. After an interruption, the same command goes on."""
    sources = {"images": images, "target": target, "target_images": target_images}
    result = tuning.tune(items, output, pipeline=Pipeline(**settings), force=force, **sources, **options)
    print(json.dumps(asdict(result)) if as_json else verdict_text(result.verdict))
    if target:
        log.warning("The verdict is about the labelled rows. It can't tell whether the target gained.")
    log.warning("The learning curve is in %s.", printable(result.picture))
    say_left_out(result.failed)
    if result.adapter is None:
        log.warning(
            "It did worse on held-out rows, so %s stays as it was. Add labels, or use --force.", printable(str(output))
        )
        raise Exit(4)
    log.warning("Wrote %s. Use it with --adapter.", printable(result.adapter))
    if result.failed:
        raise Exit(3)


@pipeline_options(*ENCODER_OPTIONS)
def pick(
    settings: Settings,
    results: Annotated[Path, Argument(help="A file of results, as `batch` or `scan` writes it.")],
    output: Output,
    count: Annotated[int, Option("--count", "-n", min=1, help="How many rows to pick.")] = 50,
    labelled: Annotated[list[Path] | None, Option(help="A table whose labelled rows need no second label.")] = None,
    images: Images = None,
) -> None:
    """Pick doubtful and varied rows, as a table in which to fill in `answer` for `tune`."""
    if user_path(output).exists():
        raise ClipVQAError(f"{output} exists, and may hold labels. Give another name.")
    rows = read_table(results, ["image", "question", "confidence"], or_wide=True)
    done = {identity(item) for path in labelled or [] for item, label in read_labelled(path) if label.answers}
    asked = items_of(rows, results, images)
    if labelled and done.isdisjoint(map(identity, asked)):
        log.warning("No labelled row is among the results. A labelled table's image paths start from its own folder.")
    guesses = zip(asked, map(guess_of, rows), strict=True)
    doubts = {key: Doubt(item, guess) for item, guess in guesses if guess and (key := identity(item)) not in done}
    if not doubts:
        raise ClipVQAError(f"{results} has no unlabelled row with an answer and a confidence. Give `batch`'s results.")
    unused = {name for name in ("id", "choices") if not any(name in row for row in rows)}
    columns = {name: float if name == "confidence" else str for name in _PICKED_COLUMNS if name not in unused}
    with writing_rows(output, columns) as write:
        picked = pick_rows(list(doubts.values()), count, Pipeline(**settings).recipe.embedder)
        for doubt in picked:
            item = doubt.item
            values = item.id, image_path_from(item, output), item.question, item.choices, *doubt.guess, ""
            write({name: value for name, value in zip(_PICKED_COLUMNS, values, strict=True) if name in columns})
    log.warning(
        "Wrote %s: %d rows. Fill in `answer`, also where the suggestion is right.", printable(str(output)), len(picked)
    )
