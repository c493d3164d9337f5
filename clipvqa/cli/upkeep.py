"""The commands that prepare and tidy: download, vocab and cache."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from clipvqa.base.progress import log
from clipvqa.base.terminal import printable, table
from clipvqa.cli.options import CacheDir, Json, Overwrite, Settings, outputs_of, pipeline_options
from clipvqa.evaluation.marks import as_meant
from clipvqa.pipeline import Pipeline
from clipvqa.store.cache import Cache
from clipvqa.store.index import list_indexes
from clipvqa.tables.items import Item, Label, read_labels
from clipvqa.tables.vocabulary import DEFAULT_SIZE, MAX_SIZE, build_vocabulary, write_vocabulary

vocab = Typer(help="Make a list of possible answers.", no_args_is_help=True)
cache = Typer(help="Inspect or empty the cache of stage results.", no_args_is_help=True)


@pipeline_options("recipe", "model", "t5", "template_method", "cache_dir")
def download(settings: Settings) -> None:
    """Fetch the models now, so that later commands work without a network."""
    for folder in Pipeline(**settings).download():
        print(printable(str(folder)))


@vocab.command()
def build(
    tables: Annotated[list[Path], Argument(help="Tables with the column answer or answers, or annotation files.")],
    output: Annotated[Path, Option("--output", "-o", help="The file to write: .txt, or a table's extension.")],
    size: Annotated[int, Option(min=1, max=MAX_SIZE, help="How many answers to keep.")] = DEFAULT_SIZE,
    overwrite: Overwrite = False,
) -> None:
    """Write the commonest answers of labelled tables, for --vocab."""
    written = outputs_of({}, tables, overwrite).file(output)
    answers = build_vocabulary((label.answers for path in tables for label in _without_errors(read_labels(path))), size)
    write_vocabulary(written, answers)
    log.warning("Wrote %s: %d answers.", printable(str(output)), len(answers))


def _without_errors(labels: list[Label]) -> Sequence[Label]:
    """A spreadsheet's #N/A is no answer, whatever the question."""
    return as_meant([Item("", "What?")] * len(labels), labels)


@cache.command()
def info(cache_dir: CacheDir = None, as_json: Json = False) -> None:
    """Show where the cache is, what each stage keeps in it, and the indexes of folders."""
    store = Cache(cache_dir)
    usage, indexes = store.usage(), list_indexes(store.indexes)
    if as_json:
        stages = {stage: {"entries": count, "bytes": size} for stage, (count, size) in usage.items()}
        about = {"path": str(store.path), "limit_bytes": store.limit_bytes}
        print(json.dumps(about | {"stages": stages, "indexes": list(map(asdict, indexes))}))
        return
    total = sum(size for _, size in usage.values())
    print(f"{printable(str(store.path))}: {total / 1e6:.1f} MB of at most {store.limit_bytes / 1e9:g} GB")
    rows = [(stage, str(count), f"{size / 1e6:.1f}") for stage, (count, size) in usage.items()]
    print(table([("stage", "entries", "MB"), *rows]))
    if indexes:
        listed = [
            (i.folder, i.model, i.precision, str(i.photos), str(i.absent), f"{i.bytes / 1e6:.1f}") for i in indexes
        ]
        print("\n" + table([("index of", "model", "precision", "photos", "absent", "MB"), *listed]))


@cache.command()
def clear(cache_dir: CacheDir = None) -> None:
    """Delete every cached result and every index. Downloaded models stay."""
    store = Cache(cache_dir)
    store.clear()
    log.warning("Cleared %s.", printable(str(store.path)))
