"""The command scan."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from clipvqa.cli.options import Explain, Output, Settings, TopK, files_in, given_choices, pipeline_options
from clipvqa.cli.tally import Tally
from clipvqa.cluster.job import Job
from clipvqa.data.folders import photos_in
from clipvqa.data.items import Item, image_path_from, read_questions
from clipvqa.data.output import refuse_to_overwrite, writing_rows
from clipvqa.data.tables import Row
from clipvqa.data.text import user_path
from clipvqa.errors import ClipVQAError
from clipvqa.pipeline import DEFAULT_TOP_K
from clipvqa.progress import log, progress_bar
from clipvqa.reporting import printable
from clipvqa.result import Answer, result_columns, wide_columns, wide_row


@pipeline_options()
def scan(
    settings: Settings,
    folder: Annotated[Path, Argument(help="A folder of photos. Its subfolders count too.")],
    output: Output,
    question: Annotated[
        list[str] | None,
        Option("--question", "-q", help='Repeat it for each. Choices follow a bar: "What color is it? | red, green".'),
    ] = None,
    questions: Annotated[list[Path] | None, Option(help="A table with the column question, or one a line.")] = None,
    choices: Annotated[list[str] | None, Option(help="The only possible answers, if there is one question.")] = None,
    wide: Annotated[bool, Option("--wide", help="One row for each photo, with a column for each question.")] = False,
    ray: Annotated[bool, Option("--ray", help="Run on the Ray cluster at RAY_ADDRESS, or on a local one.")] = False,
    top_k: TopK = DEFAULT_TOP_K,
    explain: Explain = False,
) -> None:
    """Ask every question of every photo. After an interruption, the same command goes on from the cache."""
    refuse_to_overwrite([output], [*(questions or []), *files_in(settings)])
    if wide and (explain or top_k != DEFAULT_TOP_K):
        raise ClipVQAError("The wide form has no candidates. Leave out --wide, or --explain and --top-k.")
    asked = _questions(question or [], questions or [], given_choices(choices, settings))
    columns = wide_columns(asked) if wide else result_columns(asked, explain)
    count, tally = _count_photos(folder), Tally()
    top = user_path(folder).absolute()
    # Paths start from the output's folder, so that the results serve as a table of items.
    shown = Path(image_path_from(Item(str(user_path(folder)), ""), output))
    job = Job(settings, asked, top_k, partial(_rows, top=top, shown=shown, wide=wide, explain=explain))
    with (
        writing_rows(output, columns, count * (1 if wide else len(asked))) as write,
        progress_bar("photos", count) as bar,
    ):
        for rows in job.on_ray(photos_in(top), count) if ray else job.here(photos_in(top)):
            for row in rows:
                write(row)
                tally.add(row["error"])
            bar.update()
    tally.finish(output)


def _rows(found: list[Answer], top: Path, shown: Path, wide: bool, explain: bool) -> list[Row]:
    image = (shown / os.path.relpath(str(found[0].image), top)).as_posix()
    return [row | {"image": image} for row in ([wide_row(found)] if wide else [a.to_dict(explain) for a in found])]


def _questions(typed: Sequence[str], files: Sequence[Path], choices: str | list[str] | None) -> list[Item]:
    if file := next(filter(os.path.isfile, typed), None):
        raise ClipVQAError(f"{file} is a file, and -q takes a question. Use --questions {file}.")
    given = [*(Item("", text) for text in typed), *chain(*map(read_questions, files))]
    asked = list({repr(item): item for item in given}.values())
    if not asked:
        raise ClipVQAError('There is no question to ask. Add -q "What is this?", or --questions FILE.')
    if not choices:
        return asked
    if len(asked) > 1 or asked[0].choices:
        raise ClipVQAError('--choices is for one question that has none. Give each its own: -q "Which? | red, green".')
    return [replace(asked[0], choices=choices)]


def _count_photos(folder: Path) -> int:
    skipped: Counter[str] = Counter()
    count = sum(1 for _ in photos_in(folder, skipped))
    others = printable(", ".join(f"{suffix} ({number:,})" for suffix, number in skipped.most_common(5)))
    if not count:
        held = f", only {others}" if others else ""
        raise ClipVQAError(f"{folder} holds no photos{held}. Give a folder with files such as .jpg or .png.")
    if others:
        log.warning("Files that are not photos are skipped: %s.", others)
    return count
