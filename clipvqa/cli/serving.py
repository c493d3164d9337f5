"""The command ui."""

import signal
import threading
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from clipvqa.base.progress import log
from clipvqa.cli.options import Images, Settings, pipeline_options
from clipvqa.errors import missing_extra
from clipvqa.web.workspace import Workspace


@pipeline_options()
def ui(
    settings: Settings,
    results: Annotated[
        Path | None, Argument(help="A folder of photos, or what `scan` or `batch` wrote. [default: the last one]")
    ] = None,
    images: Images = None,
    port: Annotated[int | None, Option(min=1, max=65535, help="[default: the first free one from 7860]")] = None,
    browser: Annotated[bool, Option("--open", help="Open the page in your browser.")] = False,
) -> None:
    """Serve a page, on this machine alone, to scan, find, review, teach, export and ask."""
    try:
        from clipvqa.web.server import in_browser, serving
    except ImportError as error:
        raise missing_extra("The page", "ui") from error
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    space = Workspace(settings, images)
    space.open(results) if results else space.reopen()
    with serving(space, port) as address, suppress(KeyboardInterrupt):
        print(address, flush=True)
        log.warning("Open that address in a browser. Ctrl-C stops the page.")
        with in_browser(address) if browser else nullcontext():
            while not threading.Event().wait(1):  # with a timeout, so that Ctrl-C gets through on Windows
                pass
