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
from clipvqa.jobs.keywords import holds_keywords, source_of, with_keywords, write_sidecar
from clipvqa.photos.folders import Skipped, photos_in, sidecars_of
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
        is_new, outdated = _copy(photo, target := _target(photos[n], top, destination)), []
        for sidecar, ending in sidecars_of(photo):
            if not os.path.lexists(beside := target.with_name(target.stem + ending)):
                _copy(sidecar, beside)
            elif sidecar.stat().st_mtime > beside.stat().st_mtime + 2 and not filecmp.cmp(
                sidecar, beside, shallow=False
            ):
                outdated.append(beside)  # which may have edits of its own
        changed = _add_keywords(photo, target, keywords[n]) if keywords else False
        if outdated:
            raise FileExistsError(f"its sidecar has changed since {outdated[0]} was copied. Delete that one")
        return changed or is_new

    return _for_each(photos, top, copy)


def others_in(destination: Path, photos: Sequence[Item], top: Path) -> int:
    """How many photos there are no copies of these, such as those of an earlier export."""
    return len({*map(Path, photos_in(destination, Skipped()))} - {_target(own, top, destination) for own in photos})


def write_sidecars(photos: Sequence[Item], top: Path, keywords: Sequence[Keywords]) -> Outcome:
    return _for_each(photos, top, lambda n, photo: write_sidecar(photo, keywords[n]))


def take_back(photos: Sequence[Item], top: Path, destination: Path | None, keywords: Sequence[Keywords]) -> int:
    """These photos don't match, and get no keyword. But they and their copies lose those that no longer hold."""
    changed = 0
    for item, own in zip(photos, keywords, strict=True):
        with suppress(OSError, ValueError, ClipVQAError):
            if not destination:
                changed += write_sidecar(Path(str(item.image)), own, adds=False)
            elif (source := source_of(copy := _target(item, top, destination))) and source == content_digest(
                photo := Path(str(item.image))
            ):
                changed += _add_keywords(photo, copy, own, adds=False)
    return changed


def _target(photo: Item, top: Path, destination: Path) -> Path:
    return destination / (listed := Path(str(photo.image))).parent.resolve().relative_to(top) / listed.name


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


def _add_keywords(photo: Path, copy: Path, keywords: Keywords, adds: bool = True) -> bool:
    """Inside it where its format allows. A sidecar would hide those, so one that came along gets them too."""
    sidecars = [path for path, _ in sidecars_of(copy)]
    if copy.samefile(photo) or any(path.is_symlink() for path in (copy, *sidecars)):
        raise ValueError(f"{copy} or its sidecar is a link, and no copy")
    if data := holds_keywords(copy) and with_keywords(copy, keywords, content_digest(photo), adds):
        copy.chmod((state := copy.stat()).st_mode | 0o200)
        with replacing_bytes(copy) as file:
            file.write(data)
        os.utime(copy, ns=(state.st_atime_ns, state.st_mtime_ns))  # by which a photo without EXIF is sorted
    return (bool(sidecars or not holds_keywords(copy)) and write_sidecar(copy, keywords, adds)) or bool(data)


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
