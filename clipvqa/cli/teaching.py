"""The command tune."""

import json
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from clipvqa.base.progress import log
from clipvqa.base.terminal import printable
from clipvqa.base.text import user_path
from clipvqa.cli.options import (
    Asked,
    Blank,
    Images,
    Json,
    Settings,
    pipeline_options,
    tuning_options,
)
from clipvqa.cli.summary import say_left_out
from clipvqa.learning.labels.verdict_text import verdict_text
from clipvqa.learning.training import tuning
from clipvqa.pipeline import Pipeline


@pipeline_options(without=("min_confidence",))
@tuning_options
def tune(
    settings: Settings,
    options: Settings,
    items: Annotated[
        list[Path], Argument(help="Tables of labels, long or wide, or folders with a subfolder for each answer.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The adapter to write, a folder.")],
    target: Annotated[
        Path | None, Option(help="A table of images and questions to adapt toward. No label is read.")
    ] = None,
    target_images: Annotated[Path | None, Option(help="The target's --images.")] = None,
    force: Annotated[bool, Option("--force", help="Learn even the questions that get worse.")] = False,
    results: Annotated[
        Path | None, Option(help="The folder's results, for its unlabelled rows. [default: those that `pick` read]")
    ] = None,
    question: Asked = None,
    blank: Blank = None,
    images: Images = None,
    as_json: Json = False,
) -> None:
    """Learn an adapter from labels, and say whether it helps. After an interruption, the same command goes on."""
    sources: Settings = {"images": images, "target": target, "target_images": target_images}
    sources |= {"results": results, "question": question, "blank": blank}
    result = tuning.tune(items, output, pipeline=Pipeline(**settings), force=force, **sources, **options)
    print(json.dumps(asdict(result)) if as_json else verdict_text(result.verdict, result.questions, result.picked))
    if target:
        log.warning("The verdict is about the labelled rows. It can't tell whether the target gained.")
    log.warning("The method was %s. The learning curve is in %s.", result.method, printable(result.picture))
    say_left_out(result.failed)
    if result.adapter is None:
        earlier = "The earlier adapter stays in" if user_path(output).exists() else "Nothing is written to"
        log.warning(
            "It did worse on held-out rows. %s %s. Add labels, or use --force.", earlier, printable(str(output))
        )
        raise Exit(4)
    flags = " ".join(f"--adapter {shlex.quote(str(path))}" for path in [*settings.get("adapter", ()), output])
    log.warning(
        "Wrote %s. Add %s to `scan` for the new answers, or to `pick` for the next rows to label.",
        printable(result.adapter),
        printable(flags),
    )
    if result.failed:
        raise Exit(3)
