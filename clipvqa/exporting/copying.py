"""Copies of photos under another folder. No file is ever moved, changed or overwritten."""

import filecmp
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from clipvqa.data.progress import log, progress_bar
from clipvqa.errors import ClipVQAError, first_line


def copy_photos(photos: Sequence[str], top: Path, destination: Path) -> tuple[int, int, dict[str, str]]:
    """How many were copied, how many were there already, and why the others were not. They keep their subfolders."""
    if destination.resolve() == top:
        raise ClipVQAError(f"{destination} is the folder of the photos themselves. Give another one.")
    try:
        destination.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ClipVQAError(f"Can't make the folder {destination}: {first_line(error)}. Give another.") from error
    if destination.resolve().is_relative_to(top):
        log.warning("%s is inside the folder of the photos, so the next scan will count the copies too.", destination)
    copied, failed = 0, {}
    with progress_bar("photos", len(photos)) as bar:
        for photo in map(Path, photos):
            try:
                copied += _copy(photo, destination / photo.parent.resolve().relative_to(top) / photo.name)
            except (OSError, ValueError) as error:
                failed[str(photo)] = first_line(error)
            bar.update()
    return copied, len(photos) - copied - len(failed), failed


def _copy(photo: Path, target: Path) -> bool:
    """False if the same photo is there. The copy takes its name only when it is whole."""
    if os.path.lexists(target):
        if filecmp.cmp(photo, target, shallow=False):
            return False
        raise FileExistsError(f"another file is at {target}")
    partial = target.with_name(f".clipvqa.{os.getpid()}.partial")
    try:
        photo.stat()
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(photo, partial)
        partial.rename(target)
    finally:
        with suppress(OSError):
            partial.unlink()
    return True
