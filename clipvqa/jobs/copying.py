"""Photos on their way out: copied under another folder, or given keywords. No original is ever moved or changed."""

import filecmp
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from clipvqa.base.digests import content_digest
from clipvqa.base.progress import log, progress_bar
from clipvqa.base.writing import delete_leftovers, explaining, replacing_bytes
from clipvqa.errors import ClipVQAError, first_line
from clipvqa.jobs.keywords import holds_keywords, sidecars_of, source_of, with_keywords, write_sidecar
from clipvqa.photos.xmp import Keywords
from clipvqa.tables.items import Item
from clipvqa.tables.locating import located

_PARTIAL = ".clipvqa."

Outcome = tuple[int, int, dict[str, str]]  # how many were written, how many were so already, and why the others failed


def copy_photos(photos: Sequence[Item], top: Path, destination: Path, keywords: Sequence[Keywords] = ()) -> Outcome:
    """They keep their subfolders and their sidecars. Only a copy of clipvqa's own is ever changed."""
    if destination.resolve() == top:
        raise ClipVQAError(f"{destination} is the folder of the photos themselves. Give another one.")
    try:
        destination.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ClipVQAError(f"Can't make the folder {destination}: {first_line(error)}. Give another.") from error
    if destination.resolve().is_relative_to(top):
        log.warning("%s is inside the folder of the photos, so the next scan will count the copies too.", destination)
    delete_leftovers(destination.rglob(f"{_PARTIAL}*.partial"), _PARTIAL)

    def copy(n: int, photo: Path) -> bool:
        listed = Path(str(photos[n].image))
        target = destination / listed.parent.resolve().relative_to(top) / listed.name
        is_new = _copy(photo, target)
        for sidecar, ending in sidecars_of(photo):
            if not os.path.lexists(beside := target.with_name(target.stem + ending)):
                _copy(sidecar, beside)
        return _add_keywords(photo, target, keywords[n]) | is_new if keywords else is_new

    return _for_each(photos, top, copy)


def write_sidecars(photos: Sequence[Item], top: Path, keywords: Sequence[Keywords]) -> Outcome:
    return _for_each(photos, top, lambda n, photo: write_sidecar(photo, keywords[n]))


def _for_each(photos: Sequence[Item], top: Path, write: Callable[[int, Path], bool]) -> Outcome:
    """A photo that has moved is followed, and one that has changed is not taken for the one that was scanned."""
    written, failed = 0, {}
    with progress_bar("photos", len(photos)) as bar:
        moved = iter(located([photo for photo in photos if photo.fingerprint], lambda: top))
        for n, listed in enumerate(photos):
            now = next(moved) if listed.fingerprint else listed
            try:
                if now.replaced_by:
                    raise ValueError("it has changed since the scan")
                (photo := Path(str(now.image))).stat()
                written += write(n, photo)
            except (OSError, ValueError, ClipVQAError) as error:
                failed[str(Path(str(listed.image)))] = first_line(error).rstrip(".")
            bar.update()
    return written, len(photos) - written - len(failed), failed


def _add_keywords(photo: Path, copy: Path, keywords: Keywords) -> bool:
    """Inside it where its format allows. A sidecar would hide those, so one that came along gets them too."""
    if copy.samefile(photo):
        raise ValueError(f"{copy} is the original itself")
    changed = write_sidecar(copy, keywords) if any(sidecars_of(copy)) or not holds_keywords(copy) else False
    if not holds_keywords(copy) or not (any(keywords.values()) or source_of(copy)):
        return changed
    if (data := with_keywords(old := copy.read_bytes(), keywords, content_digest(photo))) != old:
        copy.chmod(copy.stat().st_mode | 0o200)
        with replacing_bytes(copy) as file:
            file.write(data)
    return changed or data != old


def _copy(photo: Path, target: Path) -> bool:
    """False if the same photo is there. The copy takes its name only when it is whole."""
    if os.path.lexists(target):
        if filecmp.cmp(photo, target, shallow=False) or source_of(target) == content_digest(photo):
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
