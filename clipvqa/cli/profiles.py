"""The command profile fit."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from clipvqa.base.progress import log
from clipvqa.base.terminal import printable, table
from clipvqa.base.writing import replacing
from clipvqa.cli.options import Images, Overwrite, Settings, outputs_of, pipeline_options
from clipvqa.cli.summary import say_left_out
from clipvqa.errors import ClipVQAError
from clipvqa.learning.labels.examples import Faults, examples_of
from clipvqa.learning.labels.label_files import of_present_photos, read_label_files
from clipvqa.pipeline import Pipeline
from clipvqa.scoring.profile import content_of

MAX_PHOTOS = 20_000  # their vectors are held in memory

profile = Typer(help="Calibrate the default recipe for a model.", no_args_is_help=True)


@profile.command()
@pipeline_options(without=("recipe", "detector", "boxes", "tags", "adapter", "min_confidence"))
def fit(
    settings: Settings,
    tables: Annotated[list[Path], Argument(help="Labelled tables, long or wide, with questions of every kind.")],
    output: Annotated[Path, Option("--output", "-o", help="The JSON file to write, for --profile.")],
    images: Images = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit the fused recipe's scalars to labelled rows. A kind of question with too few keeps its scalars."""
    from clipvqa.learning.training.fit_profile import FEWEST, fit_profile

    written = outputs_of(settings, tables, overwrite).file(output)
    labelled = of_present_photos(read_label_files(tables, images, blank="skip"))
    if (photos := len({str(item.source) for item, _ in labelled})) > MAX_PHOTOS:
        raise ClipVQAError(f"A profile takes labels of {MAX_PHOTOS:,} photos, and these have {photos:,}. Give fewer.")
    recipe, faults = Pipeline(**settings).of_whole_photos().recipe, Faults()
    if recipe.is_literal:
        raise ClipVQAError("A fit can't start from a profile of version 1. Leave out --profile.")
    with replacing(written) as file:
        fitted, counts = fit_profile(examples_of(labelled, recipe, faults), recipe, faults)
        if max(counts.values()) < FEWEST:
            raise ClipVQAError(f"No kind of question has {FEWEST} labelled rows, so nothing can be fitted. Label more.")
        json.dump({"model": recipe.embedder.name, **content_of(fitted)}, file, indent=2)
    rows = [(part, str(count), "fitted" if count >= FEWEST else "kept") for part, count in counts.items()]
    print(table([("part", "rows", "scalars"), *rows]))
    say_left_out(faults.rows)
    log.warning("Wrote %s. Use it with --profile.", printable(str(output)))
    if faults.rows:
        raise Exit(3)
