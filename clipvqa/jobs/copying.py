"""Copies of photos under another folder. No file is ever moved, changed or overwritten."""

import filecmp
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from clipvqa.base.progress import log, progress_bar
from clipvqa.base.writing import delete_leftovers, explaining
from clipvqa.errors import ClipVQAError, first_line
from clipvqa.tables.items import Item
from clipvqa.tables.locating import located

_PARTIAL = ".clipvqa."


def copy_photos(photos: Sequence[Item], top: Path, destination: Path) -> tuple[int, int, dict[str, str]]:
    """How many were copied, how many were there already, and why the others were not. They keep their subfolders."""
    if destination.resolve() == top:
        raise ClipVQAError(f"{destination} is the folder of the photos themselves. Give another one.")
    try:
        destination.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ClipVQAError(f"Can't make the folder {destination}: {first_line(error)}. Give another.") from error
    if destination.resolve().is_relative_to(top):
        log.warning("%s is inside the folder of the photos, so the next scan will count the copies too.", destination)
    delete_leftovers(destination.rglob(f"{_PARTIAL}*.partial"), _PARTIAL)
    copied, failed = 0, {}
    with progress_bar("photos", len(photos)) as bar:
        moved = iter(located([photo for photo in photos if photo.fingerprint], lambda: top))
        for listed in photos:
            now = next(moved) if listed.fingerprint else listed
            photo = Path(str(listed.image))
            try:
                if now.replaced_by:
                    raise ValueError("it has changed since the scan")
                copied += _copy(
                    Path(str(now.image)), destination / photo.parent.resolve().relative_to(top) / photo.name
                )
            except (OSError, ValueError, ClipVQAError) as error:
                failed[str(photo)] = first_line(error).rstrip(".")
            bar.update()
    return copied, len(photos) - copied - len(failed), failed


def _copy(photo: Path, target: Path) -> bool:
    """False if the same photo is there. The copy takes its name only when it is whole."""
    if os.path.lexists(target):
        if filecmp.cmp(photo, target, shallow=False):
            return False
        raise FileExistsError(f"another file is at {target}")
    partial = target.with_name(f"{_PARTIAL}{os.getpid()}.partial")
    try:
        with photo.open("rb") as original, explaining(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as copy:
                shutil.copyfileobj(original, copy)
            with suppress(OSError):  # a share may take no times or permissions
                shutil.copystat(photo, partial)
            partial.rename(target)
    finally:
        with suppress(OSError):
            partial.unlink()
    return True
