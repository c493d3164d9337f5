"""Notices and progress bars. Both go to stderr."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

log = logging.getLogger("clipvqa")


@contextmanager
def progress_bar(label: str, total: int) -> Iterator["tqdm[Any]"]:
    """A bar that shows on a terminal once the work has lasted a second."""
    with tqdm(desc=label, total=total, delay=1, leave=False, disable=None, unit="") as bar:
        yield bar
