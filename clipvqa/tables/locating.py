"""Finding a table's photos where they are not at the paths that it gives."""

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from itertools import chain, compress, islice
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote

from clipvqa.base.columns import Lookup, Mapped
from clipvqa.base.progress import log
from clipvqa.base.terminal import amount, printable
from clipvqa.base.text import shared_start
from clipvqa.errors import ClipVQAError
from clipvqa.photos.fingerprints import file_mark, marks_of, pixel_mark
from clipvqa.photos.folders import Skipped, photos_in
from clipvqa.tables.answers import folded
from clipvqa.tables.items import Item

_MOST_LISTED, _MOST_HASHED = 1_000_000, 2000  # files of a folder; and of those, ones with another name
_LABEL_STUDIO = re.compile(r"^(?:https?://[^/]+)?/data/(?:upload/\d+/[0-9a-f]{8}-|local-files/\?d=)")

Parts = tuple[str, ...]


def located(items: Sequence[Item], near: Callable[[], Path] | None = None, is_named: bool = False) -> Sequence[Item]:
    """Each item with the path that its photo has now. They are sought `near`, and where their paths start.

    A photo with a fingerprint is found by its content. Any other is found by its path, where just one photo fits.
    The folder `is_named` if the user gave it for these paths.
    """
    is_missing = bytes(bool(item.path) and not os.path.isfile(str(item.source)) for item in items)  # noqa: PTH113
    if not any(is_missing) and not any(item.path and _key(item)[2] for item in items):
        return items

    def missing() -> Iterator[tuple[str, str]]:
        return ((str(item.source), str(item.image)) for item in compress(items, is_missing) if not _key(item)[2])

    starts = [near() if near else None, *{item.folder for item in items if item.path}]
    found = _by_path(missing, sum(is_missing) < sum(bool(item.path) for item in items), starts, is_named)
    around = _Photos([*starts, *_around(str(item.source) for item in items if item.path)])
    mark, changes = lru_cache(2 * _MOST_HASHED)(file_mark), dict[tuple[object, ...], dict[str, Any]]()
    in_place, is_settled = Lookup(), bytearray(not item.path for item in items)
    for n, item in enumerate(items):
        if item.path and (marks := marks_of(item.fingerprint)) and (own := mark(str(item.source))) in marks:
            in_place.setdefault(str(own), n, 0)
            is_settled[n] = True
    for item, is_gone, is_done in zip(items, is_missing, is_settled, strict=True):
        if is_done or (key := _key(item)) in changes:
            continue
        path = str(item.source)
        if not (marks := marks_of(item.fingerprint)):
            if path in found:
                changes[key] = {"image": found[path], "written": key[0]}
        elif not is_gone and any(own.startswith("px") for own in marks) and pixel_mark(path) in marks:
            changes[key] = {"fingerprint": f"{key[2]} {mark(path)}"}
        elif any(map(in_place.get, marks)):  # the row was copied from another, or its photo is a copy that is gone
            changes[key] = {"fingerprint": None, "replaced_by": str(mark(path))}
        elif moved := next((other for other in around.candidates(path) if mark(other) in marks), None):
            changes[key] = {"image": moved, "written": key[0]}
        elif not is_gone:
            changes[key] = {"replaced_by": str(mark(path))}
    if moves := [f"{key[0]!s} at {own['image']}" for key, own in changes.items() if "image" in own]:
        log.warning("Found %s elsewhere, such as %s.", amount(len(moves), "photo"), printable(moves[0]))
    return Mapped(lambda item: replace(item, **new) if item.path and (new := changes.get(_key(item))) else item, items)


def _key(item: Item) -> tuple[object, object, str | None]:
    return item.image, item.folder, item.fingerprint if marks_of(item.fingerprint) else None


def _by_path(
    missing: Callable[[], Iterable[tuple[str, str]]],
    are_others_there: bool,
    starts: Sequence[Path | None],
    is_named: bool,
) -> dict[str, str]:
    """`missing` gives each path, and how the table writes it. Where others are there, a missing one may just be
    deleted, and only its letter case is in doubt. Otherwise all that tells the table's paths apart must fit, and so
    must the photo's own folder, since another camera has files of the same names.
    """
    listed, photos, fitting = cache(_names_in), _Photos(starts), {}
    found = {path: real for path, _ in missing() if (real := _in_another_case(Path(path), listed))}

    def foreign() -> Iterator[tuple[str, str]]:
        is_elsewhere = not (are_others_there or found)
        return ((p, text) for p, text in missing() if p not in found and (is_elsewhere or _LABEL_STUDIO.match(text)))

    shared = shared_start({_parts(text)[:-1] for _, text in foreign()})
    for path, text in {path: text for path, text in foreign() if photos.named(_parts(text)[-1])}.items():
        own = _parts(text)
        fits = {other: shared_start([own[::-1], _parts(other)[::-1]]) for other in photos.named(own[-1])}
        best = [other for other, length in fits.items() if length == max(fits.values())]
        if len(best) == 1 and fits[best[0]] >= len(own) - shared:
            # A folder that the user named, or one on another machine, may have another name here.
            is_renamed = photos.is_at_top(best[0]) and (is_named or _is_from_elsewhere(text))
            if is_renamed or fits[best[0]] >= min(2, len(own)):
                fitting[path] = best[0]
        elif len(best) > 1:
            log.warning("%s", printable(f"{text} may be {best[0]} or {best[1]}. Give its folder too."))
    claims = Counter([*found.values(), *fitting.values()])
    return found | {path: own for path, own in fitting.items() if claims[own] == 1}


class _Photos:
    """Those under some folders, which are listed on first need."""

    def __init__(self, folders: Iterable[Path | None]) -> None:
        self._folders = list(dict.fromkeys(Path(os.path.realpath(folder)) for folder in folders if folder))
        self._listed: dict[Path, dict[str, list[str]]] = {}

    def named(self, name: str) -> list[str]:
        """From the first folder that has any."""
        return next(filter(None, (self._by_name(folder).get(name) for folder in self._folders)), [])

    def is_at_top(self, path: str) -> bool:
        return Path(path).parent in self._folders

    def candidates(self, path: str) -> Iterable[str]:
        """The photos of that name, and then those that changed last, as a renamed one has."""
        yield from chain.from_iterable(self._by_name(own).get(_parts(path)[-1], ()) for own in self._folders)
        yield from self._latest

    @cached_property
    def _latest(self) -> list[str]:
        every = {path for folder in self._folders for own in self._by_name(folder).values() for path in own}
        return sorted(every, key=_changed_at, reverse=True)[:_MOST_HASHED]

    def _by_name(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listed:
            self._listed[folder] = defaultdict(list)
            with suppress(ClipVQAError):
                for path in islice(photos_in(folder, Skipped()), _MOST_LISTED if folder.name else 0):
                    self._listed[folder][_parts(os.path.basename(path))[-1]].append(path)  # noqa: PTH119
        return self._listed[folder]


def _around(paths: Iterable[str]) -> list[Path]:
    """The folder that holds them all."""
    with suppress(ValueError):
        return [Path(os.path.commonpath([*{os.path.dirname(os.path.abspath(path)) for path in paths}]))]  # noqa: PTH100, PTH120
    return []


def _parts(text: str) -> Parts:
    """Label Studio puts a number in front of an upload's name, and underscores for its spaces."""
    path = unquote(_LABEL_STUDIO.sub("", text)) if _LABEL_STUDIO.match(text) else text
    return tuple(folded(posixpath.normpath(path.replace("\\", "/"))).replace(" ", "_").split("/"))


def _is_from_elsewhere(text: str) -> bool:
    """Whether it is a whole path, and not even the folder above its own is on this machine."""
    is_whole = PureWindowsPath(text).anchor or text.startswith("http")
    return bool(is_whole) and (not Path(text).is_absolute() or not os.path.isdir(Path(text).parent.parent))  # noqa: PTH112


def _in_another_case(path: Path, listed: Callable[[Path], dict[str, list[str]]]) -> str | None:
    found = Path(path.anchor)
    for part in path.parts[bool(path.anchor) :]:
        if len(names := [part] if os.path.lexists(found / part) else listed(found).get(folded(part), [])) != 1:
            return None
        found /= names[0]
    return str(found.absolute()) if os.path.isfile(found) else None  # noqa: PTH113


def _names_in(folder: Path) -> dict[str, list[str]]:
    names = defaultdict(list)
    with suppress(OSError, ValueError):
        for entry in folder.iterdir():
            names[folded(entry.name)].append(entry.name)
    return names


def _changed_at(path: str) -> float:
    with suppress(OSError):
        return Path(path).stat().st_ctime
    return 0
