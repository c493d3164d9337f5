"""The commands that work with labels: tune and pick."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from clipvqa.cli.options import (
    ENCODER_OPTIONS,
    Images,
    Json,
    LastBlocks,
    LearningRate,
    Output,
    Seed,
    Settings,
    Towers,
    pipeline_options,
)
from clipvqa.cli.tally import say_left_out
from clipvqa.data.items import identity, image_path_from, items_of, read_labelled
from clipvqa.data.output import writing_rows
from clipvqa.data.predictions import guess_of
from clipvqa.data.tables import read_table
from clipvqa.data.text import user_path
from clipvqa.errors import ClipVQAError
from clipvqa.learning import tuning
from clipvqa.learning.picking import Doubt, pick_rows
from clipvqa.pipeline import Pipeline
from clipvqa.progress import log
from clipvqa.reporting import printable, tuning_text

_PICKED_COLUMNS = ("id", "image", "question", "choices", "suggestion", "confidence", "answer")


@pipeline_options(without=("adapter", "min_confidence"))
def tune(
    settings: Settings,
    items: Annotated[Path, Argument(help="A table with the columns image, question, and answer or answers.")],
    output: Annotated[Path, Option("--output", "-o", help="The adapter to write, a folder.")],
    method: Annotated[str, Option(help="binor, bitfit, full, or head, which takes seconds.")] = "binor",
    shots: Annotated[int | None, Option(min=1, help="Examples for each way. [default: every row]")] = None,
    seed: Seed = 0,
    scope: Annotated[
        str | None,
        Option(help="The questions it may change: labelled, related or all. [default: related; all with --shots]"),
    ] = None,
    towers: Towers = "both",
    last_blocks: LastBlocks = None,
    epochs: Annotated[int | None, Option(min=1, help="[default: 2 to 8, more for fewer labels]")] = None,
    ways: Annotated[int | None, Option(min=1, help="How many ways an epoch samples. [default: all]")] = None,
    learning_rate: LearningRate = None,
    demonstrations: Annotated[str, Option(help="Show T5 the labels as examples: auto, yes or no.")] = "auto",
    target: Annotated[
        Path | None, Option(help="A table of images and questions to adapt toward. No label is read.")
    ] = None,
    target_images: Annotated[Path | None, Option(help="The target's --images.")] = None,
    alignment: Annotated[str | None, Option(help="With --target: udam, dann, mmd or none. [default: udam]")] = None,
    alignment_weight: Annotated[float | None, Option(help="Its strength. [default: the alignment's]")] = None,
    source_style: Annotated[str | None, Option(help="What the labelled images are. [default: a photo]")] = None,
    target_style: Annotated[str | None, Option(help='What the target\'s are, such as "a drawing".')] = None,
    force: Annotated[bool, Option("--force", help="Write the adapter even if it does worse than its base.")] = False,
    images: Images = None,
    as_json: Json = False,
) -> None:
    """Learn an adapter from labels, and say whether it helps. After an interruption, the same command goes on."""
    result = tuning.tune(
        items,
        output,
        pipeline=Pipeline(**settings),
        images=images,
        force=force,
        method=method,
        shots=shots,
        seed=seed,
        scope=scope,
        towers=towers,
        last_blocks=last_blocks,
        epochs=epochs,
        ways=ways,
        learning_rate=learning_rate,
        demonstrations=demonstrations,
        target=target,
        target_images=target_images,
        alignment=alignment,
        alignment_weight=alignment_weight,
        source_style=source_style,
        target_style=target_style,
    )
    print(json.dumps(asdict(result)) if as_json else tuning_text(result))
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
    rows = read_table(results, ["image", "question", "confidence"])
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
        picked = pick_rows(list(doubts.values()), count, Pipeline(**settings)._stages.recipe.embedder)
        for doubt in picked:
            item = doubt.item
            values = item.id, image_path_from(item, output), item.question, item.choices, *doubt.guess, ""
            write({name: value for name, value in zip(_PICKED_COLUMNS, values, strict=True) if name in columns})
    log.warning(
        "Wrote %s: %d rows. Fill in `answer`, also where the suggestion is right.", printable(str(output)), len(picked)
    )
