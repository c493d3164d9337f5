"""The one rule for replacing a file: it is empty, or clipvqa's own and unedited, or the user says so."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from clipvqa.base.text import PathLike, user_path
from clipvqa.base.writing import Output, check_writable, digest_at, explaining, is_sealed
from clipvqa.errors import ClipVQAError
from clipvqa.store.cache import Cache
from clipvqa.store.unsealed import looks_unedited, recorded


class InTheWay(ClipVQAError):
    """A file that only `overwrite` replaces."""


class Outputs:
    """A command claims its outputs before any long work. None may be another of its files, under any name."""

    def __init__(self, inputs: Iterable[PathLike | None], overwrite: bool, cache_dir: PathLike | None = None) -> None:
        self._inputs, self._overwrite, self._cache_dir = [_real(path) for path in inputs if path], overwrite, cache_dir
        self._written: list[Path] = []

    def file(self, path: PathLike) -> Output:
        self.folder(path)
        with explaining(path):
            digest = digest_at(place := _real(path))
        if not digest or self._overwrite or is_sealed(place, digest):
            return Output(path, digest)
        if recorded(digest, cache := Cache(self._cache_dir)):
            return Output(path, digest)
        if looks_unedited(place, cache):
            return Output(path, digest, keeps_it=True)
        raise InTheWay(
            f"{path} exists, and is not known to be clipvqa's own and unedited, so it may hold your work. "
            "Give another name, or add --overwrite."
        )

    def optional(self, path: PathLike | None) -> Output | None:
        return self.file(path) if path else None

    def folder(self, path: PathLike | None) -> None:
        """What may be replaced in it is for its writer to say."""
        if not path:
            return
        place = _real(path)
        for other in self._written:
            if other in place.parents or place in other.parents:
                raise ClipVQAError(f"One of {path} and {other} lies inside the other. Put it elsewhere.")
        adapters = [folder for folder in self._inputs if os.path.isfile(folder / "adapter.json")]  # noqa: PTH113
        parts = [part for folder in adapters for part in folder.iterdir() if part.suffix in (".json", ".safetensors")]
        if any(_is_same(place, other) for other in [*self._inputs, *parts, *self._written]):
            raise ClipVQAError(f"Writing {path} would replace another file of this command. Give another name.")
        self._written.append(place)
        check_writable(path)


def _real(path: PathLike) -> Path:
    return Path(os.path.realpath(user_path(path)))


def _is_same(one: Path, other: Path) -> bool:
    """Names may ignore case."""
    with suppress(OSError):
        return one.samefile(other)
    return one == other
