"""The commands entail train and entail predict."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from clipvqa.base.progress import log, progress_bar
from clipvqa.base.terminal import printable
from clipvqa.cli.options import ENCODER_OPTIONS, Images, Json, Overwrite, Seed, Settings, outputs_of, pipeline_options
from clipvqa.cli.summary import RunSummary, say_left_out
from clipvqa.errors import ClipVQAError
from clipvqa.evaluation.report import figures_table
from clipvqa.pipeline import Pipeline
from clipvqa.tables.output import writing_rows

entail = Typer(help="Say whether a sentence follows from an image.", no_args_is_help=True)


@entail.command()
@pipeline_options(*ENCODER_OPTIONS)
def train(
    settings: Settings,
    pairs: Annotated[Path, Argument(help="A table with sentence1, sentence2 and gold_label, as in SNLI-VE.")],
    output: Annotated[Path, Option("--output", "-o", help="The head to write, one file.")],
    premise: Annotated[str, Option(help="text (sentence1), or image (Flickr30K_ID or image).")] = "text",
    center: Annotated[Path | None, Option(help="A folder of unlabelled photos like those that it will see.")] = None,
    images: Images = None,
    seed: Seed = 0,
    as_json: Json = False,
    overwrite: Overwrite = False,
) -> None:
    """Learn entailment from pairs of sentences, for use on images."""
    from clipvqa.research.entailment.training import train_entailment

    premise, pipeline = premise.lower(), Pipeline(**settings)
    result = train_entailment(
        pairs, output, pipeline=pipeline, premise=premise, images=images, center=center, seed=seed, overwrite=overwrite
    )
    if as_json:
        print(json.dumps(asdict(result)))
    elif result.held_out:
        print(figures_table("held-out accuracy", [(f"{premise} premises", result.held_out)]))
    say_left_out(result.failed)
    log.warning("Wrote %s, from %d pairs.", printable(str(output)), result.pairs)
    if result.failed:
        raise Exit(3)


@entail.command()
@pipeline_options(*ENCODER_OPTIONS)
def predict(
    settings: Settings,
    head: Annotated[Path, Argument(help="What `entail train` wrote.")],
    given: Annotated[str, Argument(metavar="PAIRS|IMAGE", help="A table of pairs, or one image.")],
    hypothesis: Annotated[str | None, Argument(help="With one image: a sentence, in quotes.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="With a table: the file to write.")] = None,
    premise: Annotated[str | None, Option(help="image or text. [default: image, if the table names any]")] = None,
    images: Images = None,
    as_json: Json = False,
    overwrite: Overwrite = False,
) -> None:
    """Label each pair entailment, neutral or contradiction."""
    from clipvqa.research.entailment.entailer import Entailer
    from clipvqa.research.entailment.pairs import read_pairs

    if hypothesis is not None:
        if output or premise or images:
            raise ClipVQAError("-o, --premise and --images are for a table. Leave them out, or the hypothesis.")
        result = Entailer(head, Pipeline(**settings)).predict(given, hypothesis)
        print(json.dumps(result.to_dict()) if as_json else f"{result.label}\n  {result.confidence:.2f}")
        return
    if not output or as_json:
        raise ClipVQAError('Give a table and -o OUT, or an image, a "hypothesis" and perhaps --json.')
    table = outputs_of(settings, [head, given], overwrite).file(output)
    entailer, summary = Entailer(head, Pipeline(**settings)), RunSummary()
    pairs = read_pairs(given, premise and premise.lower(), images)
    first = ["id"] * any(pair.id for pair in pairs) + ["sentence1" if isinstance(pairs[0].premise, str) else "image"]
    columns = dict.fromkeys([*first, "sentence2", "label"], str) | {"confidence": float, "error": str}
    with writing_rows(table, columns, len(pairs)) as write, progress_bar("pairs", len(pairs)) as bar:
        for result in entailer.predict_pairs(pairs):
            write(result.to_dict())
            summary.add(result.error)
            bar.update()
    summary.finish(output)
