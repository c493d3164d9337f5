"""The photos in a folder."""

import os
import random
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from clipvqa.base.progress import log
from clipvqa.base.terminal import printable
from clipvqa.base.text import PathLike, user_path
from clipvqa.errors import ClipVQAError, first_line, missing_extra
from clipvqa.photos.image_formats import EXTRAS, photo_suffixes

# Recycle bins, snapshots and thumbnails, and all that starts with a dot. "Trash" may be a class of the user's own.
_CLUTTER = re.compile(
    r"\..*|__macosx|\$recycle\.bin|recycler|system volume information|lost\+found|network trash folder|temporary items"
    r"|[#@~](recycle|recently-snapshot|snapshots?|snapsht|sharesnap|eadir|__thumb|tmp|transcode|gmt\W[\d.+-]+)|.*\.lrdata",
    re.IGNORECASE | re.DOTALL,
)


@dataclass
class Skipped:
    """What a walk passed over."""

    files: Counter[str] = field(default_factory=Counter)  # by their suffix
    folders: list[str] = field(default_factory=list)  # each with why it can't be listed

    def say_photos(self) -> None:
        """Those that want an extra."""
        for extra, (_, suffixes) in EXTRAS.items():
            if found := {suffix: self.files.pop(suffix) for suffix in sorted(suffixes & self.files.keys())}:
                what = f"Photos that are skipped: {sum(found.values()):,} ({', '.join(found)}). Reading them"
                log.warning("%s", missing_extra(what, extra))

    def say_files(self) -> None:
        self.say_photos()
        del self.files[".xmp"]  # sidecars belong to their photos
        if listed := ", ".join(f"{suffix} ({number:,})" for suffix, number in self.files.most_common(5)):
            log.warning("Files that are not photos are skipped: %s.", printable(listed))

    def say_folders(self) -> None:
        for folder in self.folders[:10]:
            log.warning("The photos of a subfolder are left out, since it can't be listed: %s.", printable(folder))
        if len(self.folders) > 10:
            log.warning("So are those of %d more.", len(self.folders) - 10)


@dataclass(frozen=True)
class Listing:
    """A folder's photos as one walk found them. One that vanishes afterwards fails its rows."""

    top: Path
    paths: list[str]
    skipped: Skipped
    is_whole: bool = True  # else it doesn't show which photos are gone

    @classmethod
    def of(cls, folder: PathLike) -> "Listing":
        paths = list(photos_in(folder, skipped := Skipped()))
        skipped.say_folders()
        return cls(user_path(folder), paths, skipped)

    def sample(self, count: int, seed: int = 0) -> "Listing":
        chosen = sorted(random.Random(seed).sample(range(len(self.paths)), min(count, len(self.paths))))
        return replace(self, paths=[self.paths[n] for n in chosen], is_whole=False)

    def with_photos(self) -> "Listing":
        """For a command, which also says what files it skips."""
        self.skipped.say_files()
        if not self.paths:
            raise ClipVQAError(f"{self.top} holds no photos. Give a folder with files such as .jpg or .png.")
        return self


def photos_in(folder: PathLike, skipped: Skipped | None = None) -> Iterator[str]:
    """Paths in the order of their names, a folder's own photos before its subfolders'.

    Unless the caller takes what was skipped, a subfolder that can't be listed gets a notice.
    """
    top = user_path(folder)
    if not top.is_dir():
        raise ClipVQAError(f"There is no folder {folder}. Give the folder that holds the photos.")

    def with_notices(own: Skipped) -> Iterator[str]:
        yield from _walk(top, own)
        own.say_folders()

    return _walk(top, skipped) if skipped else with_notices(Skipped())


def _walk(top: Path, skipped: Skipped) -> Iterator[str]:
    def unlisted(error: OSError) -> None:
        if Path(error.filename) == top:
            raise ClipVQAError(f"Can't list {top}: {first_line(error)}. Allow yourself to read it.") from error
        skipped.folders.append(f"{error.filename} ({first_line(error)})")

    def is_shortcut(path: Path) -> bool:
        """A link to a folder that the walk reaches under its own name."""
        if not os.path.islink(path) or not (real := path.resolve()).is_relative_to(top.resolve()):  # noqa: PTH114
            return False
        return all(map(_counts, real.relative_to(top.resolve()).parts))

    visited, suffixes = set(), photo_suffixes()
    for folder, subfolders, names in os.walk(top, onerror=unlisted, followlinks=True):
        if (real := Path(folder).resolve()) in visited:  # a link has led here before
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if _counts(name) and not is_shortcut(Path(folder, name)))
        start = str(Path(folder, "_"))[:-1]  # a Path for each photo would cost more than its index entry does
        for name in sorted(name for name in names if not name.startswith(".")):
            if (suffix := name[name.rfind(".") :].lower() if "." in name else "") in suffixes:
                yield start + name
            else:
                is_there = os.path.exists(start + name)  # noqa: PTH110, which no lack of permission upsets
                skipped.files[(suffix or "no extension") if is_there else "broken link"] += 1


def _counts(subfolder: str) -> bool:
    return not _CLUTTER.fullmatch(subfolder)


def sidecars_of(photo: Path) -> Iterator[tuple[Path, str]]:
    """Those that are there, each with its name's ending after the photo's stem."""
    for ending in (f"{photo.suffix}.xmp", f"{photo.suffix}.XMP", ".xmp", ".XMP"):
        if (path := photo.with_name(photo.stem + ending)).is_file():
            yield path, ending
