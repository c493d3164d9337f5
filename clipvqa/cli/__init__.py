"""The command line: read options, call the library, show the result."""

import io
import logging
import sys
from typing import Annotated

import typer

from clipvqa.base.progress import log
from clipvqa.base.terminal import printable
from clipvqa.cli import (
    answering,
    delivering,
    entailing,
    evaluating,
    picking,
    profiles,
    scanning,
    serving,
    teaching,
    upkeep,
)
from clipvqa.cli.options import InPanels
from clipvqa.errors import ClipVQAError, first_line
from clipvqa.version import __version__

app = typer.Typer(
    help="Ask questions about images without training a VQA model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(cls=InPanels)(answering.answer)
app.command(cls=InPanels)(answering.batch)
app.command(cls=InPanels)(scanning.scan)
app.command(cls=InPanels)(scanning.index)
app.command(cls=InPanels)(delivering.find)
app.command(cls=InPanels)(delivering.duplicates)
app.command(cls=InPanels)(delivering.export)
app.command(cls=InPanels)(answering.templates)
app.command("eval", cls=InPanels)(evaluating.evaluate_items)
app.command(cls=InPanels)(teaching.tune)
app.command(cls=InPanels)(picking.pick)
app.command(cls=InPanels)(serving.ui)
app.command(cls=InPanels)(upkeep.download)
app.add_typer(entailing.entail, name="entail")
app.add_typer(profiles.profile, name="profile")
app.add_typer(upkeep.vocab, name="vocab")
app.add_typer(upkeep.cache, name="cache")


def _say_version(wanted: bool) -> None:
    if wanted:
        print(f"clipvqa {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_say_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    log.addHandler(logging.StreamHandler(sys.stderr))
    log.propagate = False
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack an answer's letters
    try:
        app(windows_expand_args=False)  # or a question's $ and * would be expanded
    except ClipVQAError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("Error: This machine ran out of memory. Free some, and run the same command again.", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(f"Error: {printable(place + first_line(error))}. Check the path and its permissions.", file=sys.stderr)
        sys.exit(2)
