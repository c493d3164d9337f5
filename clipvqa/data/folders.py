"""The photos in a folder."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from clipvqa.data.images import SUFFIXES
from clipvqa.data.text import PathLike, user_path
from clipvqa.errors import ClipVQAError, first_line

_CLUTTER = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")  # and all that starts with a dot


def photos_in(folder: PathLike, skipped: Counter[str] | None = None) -> Iterator[str]:
    """Paths in the order of their names, a folder's own photos before its subfolders'. `skipped` counts the rest."""
    top = user_path(folder)
    if not top.is_dir():
        raise ClipVQAError(f"There is no folder {folder}. Give the folder that holds the photos.")
    return _walk(top, Counter() if skipped is None else skipped)


def _walk(top: Path, skipped: Counter[str]) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise ClipVQAError(f"Can't list {error.filename}: {first_line(error)}. Allow it, or move it away.") from error

    def is_shortcut(path: Path) -> bool:
        """A link to a folder that the walk reaches under its own name."""
        if not path.is_symlink() or not (real := path.resolve()).is_relative_to(top.resolve()):
            return False
        return all(map(_counts, real.relative_to(top.resolve()).parts))

    visited = set()
    for folder, subfolders, names in os.walk(top, onerror=refuse, followlinks=True):
        if (real := Path(folder).resolve()) in visited:  # a link has led here before
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if _counts(name) and not is_shortcut(Path(folder, name)))
        start = str(Path(folder, "_"))[:-1]  # a Path for each photo would cost more than its index entry does
        for name in sorted(name for name in names if not name.startswith(".")):
            if (suffix := name[name.rfind(".") :].lower() if "." in name else "") in SUFFIXES:
                yield start + name
            else:
                skipped[(suffix or "no extension") if Path(folder, name).exists() else "broken link"] += 1


def _counts(subfolder: str) -> bool:
    return not subfolder.startswith(".") and subfolder not in _CLUTTER
