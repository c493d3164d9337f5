"""The one source of photos' vectors: from the index, else from the stage cache, else from an image pass."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clipvqa.base.arrays import Array, Floats
from clipvqa.base.batches import batched, results_or_errors
from clipvqa.base.digests import digest
from clipvqa.base.text import user_path
from clipvqa.errors import RowError
from clipvqa.photos.fingerprints import LENGTH, PREFIX
from clipvqa.photos.folders import Listing
from clipvqa.photos.images import ImageInput, Picture, open_picture
from clipvqa.store.cache import Cache, NoCache, Stage
from clipvqa.store.catalog import Catalog
from clipvqa.store.index import ABSENT_DAYS, FolderIndex, indexed_folders
from clipvqa.store.segments import Embedded, widened

VERSION = 3  # of the vectors. It names the indexes, so raising it costs users their first scan again.
BLOCK = 256  # photos that are scored together
SEGMENT = 128  # photos of an Arrow file
_LOOSE = 32  # images that may be large, and in memory
_SECONDS_AT_RISK, _FEWEST = 3.0, 4  # of work between two writes; and photos

Encode = Callable[[list[Picture]], Sequence[Embedded | RowError]]
Tick = Callable[[int], None]  # hears how many more photos were embedded and stored, and may raise to stop


def to_bytes(photo: Embedded) -> bytes:
    """The number of views in one byte, then each view's vector and box. Halves move a cosine by about 0.00001."""
    return bytes([len(photo.vectors)]) + np.hstack(photo).astype("<f2").tobytes()


def from_bytes(data: bytes) -> Embedded:
    rows = np.frombuffer(data[1:], "<f2").reshape(data[0], -1)
    return Embedded(rows[:, :-4].copy(), rows[:, -4:].copy())


IMAGE_VIEWS = Stage("image vectors", VERSION + 1, to_bytes, from_bytes)
_DETAILS = Stage[bytes]("boxes and crops", 1, bytes, bytes)


@dataclass(frozen=True, eq=False)
class Views:
    """A block of photos. Each has its whole first, and then any regions."""

    digests: Sequence[str]
    vectors: Floats  # [photos, views, width], of length 1
    boxes: Array = None  # [photos, views, 4], as in `Embedded`
    index: Catalog | None = None  # if it holds them
    images: Sequence[ImageInput | Picture] = ()  # to look closer at
    tick: Tick | None = None
    is_stored_only: bool = False  # a second look that needs a pass then raises `NotStored`

    @classmethod
    def of(cls, digests: Sequence[str], photos: Sequence[Embedded], **more: Any) -> "Views":
        return cls(digests, widened([own.vectors for own in photos]), np.array([own.boxes for own in photos]), **more)

    def picture(self, n: int) -> Picture:
        """A file is not read for it."""
        if isinstance(image := self.images[n], str | os.PathLike):
            return Picture(os.fspath(image), self.digests[n], user_path(image))
        return image if isinstance(image, Picture) else open_picture(image)

    def derived(self, name: str, compute: Callable[[Floats], Floats]) -> Floats:
        """[photos, values]: what `compute` makes of the vectors. An index keeps each photo's under that name."""
        if not self.index:
            return compute(self.vectors)
        found = self.index.derived(name, self.digests)
        if missing := [n for n, own in enumerate(self.digests) if own not in found]:
            values = compute(self.vectors[missing] if found else self.vectors).astype("<f4")
            fresh = {self.digests[n]: row.tobytes() for n, row in zip(missing, values, strict=True)}
            self.index.add_derived({(name, own): value for own, value in fresh.items()})
            found |= fresh
        return np.frombuffer(b"".join(found[own] for own in self.digests), "<f4").reshape(len(self.digests), -1)


class ViewSource:
    """The views that one image tower gives. `settings` are all that they depend on besides the photo."""

    def __init__(self, cache: Cache, settings: object, encode: Encode, model: str, precision: str) -> None:
        self._cache, self._settings, self.encode, self._model = cache, settings, encode, model
        self.precision, self.choices = precision, [self]  # the precisions whose index a folder keeps, the best first
        self._step = 2 * _FEWEST  # photos between two writes

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog(index_folder(self._cache, self._settings))

    def index(self, folder: Path) -> FolderIndex:
        return FolderIndex(self.catalog, folder, self._model, self.precision)

    def of_folder(self, folder: Path) -> "ViewSource":
        """The one whose index has this folder, one around it, or one inside it."""
        top, folders = os.path.join(os.path.realpath(folder), ""), self._folders()  # noqa: PTH118
        near = [*filter(top.startswith, folders), *(own for own in folders if own.startswith(top))]
        return folders[near[0]] if near else self

    def _folders(self) -> dict[str, "ViewSource"]:
        """Each indexed one, the deepest first."""
        found = {os.path.join(top, ""): own for own in self.choices[::-1] for top in indexed_folders(own.catalog)}  # noqa: PTH118
        return {top: found[top] for top in sorted(found, key=len, reverse=True)}

    def of(self, pictures: Sequence[Picture]) -> Views:
        """A faulty one raises its error. What no index holds goes to the stage cache."""
        folders, groups = self._folders() if len(self.choices) > 1 else {}, defaultdict(list)
        for picture in pictures:
            path = os.path.realpath(picture.source) if folders and isinstance(picture.source, Path) else ""
            groups[folders.get(next(filter(path.startswith, folders), ""))].append(picture)
        found: dict[str, Embedded] = {}
        for source, part in groups.items():  # outside any indexed folder, a copy in any precision will do
            found |= (source or self)._by_content(part, [source] if source else self.choices)
        digests = [picture.digest for picture in pictures]
        return Views.of(digests, [found[own] for own in digests], images=pictures)

    def _by_content(self, pictures: list[Picture], sources: list["ViewSource"]) -> dict[str, Embedded]:
        found: dict[str, Embedded] = {}
        for own in () if isinstance(self._cache, NoCache) else sources:
            found |= own.catalog.vectors([picture.digest for picture in pictures if picture.digest not in found])
        rest = [picture for picture in pictures if picture.digest not in found]
        fresh = self._cache.through(
            IMAGE_VIEWS, self._settings, rest, self.encode, content=lambda p: p.digest, batch_size=_LOOSE
        )
        return found | dict(zip((picture.digest for picture in rest), fresh, strict=True))

    def cached(self, pictures: Sequence[Picture]) -> dict[str, Embedded]:
        return self._cache.peek(IMAGE_VIEWS, self._settings, [picture.digest for picture in pictures])

    def kept(self, name: str, digests: Sequence[str]) -> dict[str, bytes]:
        """What else was computed from these photos and stored under that name, by their digest."""
        found: dict[str, bytes] = {}
        for catalog in self._catalogs():
            found |= catalog.derived(name, rest) if (rest := [own for own in digests if own not in found]) else {}
        rest = [own for own in digests if own not in found]
        loose = self._cache.peek(_DETAILS, self._settings, [f"{own} {name}" for own in rest]) if rest else {}
        return found | {content.partition(" ")[0]: value for content, value in loose.items()}

    def keep(self, values: Mapping[tuple[str, str], bytes]) -> None:
        """By their name and their photo's digest. An index that has the photo takes them."""
        for catalog in self._catalogs():
            if held := catalog.held([own for _, own in values]):
                catalog.add_derived({key: value for key, value in values.items() if key[1] in held})
                values = {key: value for key, value in values.items() if key[1] not in held}
        if values:
            self._cache.put(_DETAILS, self._settings, {f"{own} {name}": v for (name, own), v in values.items()})

    def _catalogs(self) -> list[Catalog]:
        return [own.catalog for own in self.choices if own.catalog.path.exists()]

    def indexed(self, index: FolderIndex, paths: Sequence[str], tick: Tick | None = None) -> list["_Found"]:
        """Files of a folder. Only content that its index lacks is embedded, and is then added to it."""
        digests = index.digests(paths)
        found = self.catalog.vectors([own for own in digests if isinstance(own, str)])
        faults: dict[str, RowError] = {}
        while missing := lacking(paths, digests, {*found, *faults}):  # again for the copies of a faulty file
            for part in batched(missing, SEGMENT):
                results = dict(zip(part, self._add(part, tick), strict=True))
                faults |= {picture.name: fault for picture, fault in results.items() if isinstance(fault, RowError)}
                fresh = {p.digest: own for p, own in results.items() if not isinstance(own, RowError)}
                found |= fresh | self.catalog.vectors(list(fresh))  # another process may have been quicker
        return [
            str(own) if isinstance(own, RowError) else str(faults[path]) if path in faults else (own, found[own])
            for path, own in zip(paths, digests, strict=True)
        ]

    def listed(self, images: Sequence[ImageInput]) -> list["_Found"]:
        """Any images. A file in an indexed folder is known by its size and times, and is not read."""
        folders, real = self._folders(), lru_cache(os.path.realpath)
        by_folder: dict[str, dict[int, str]] = defaultdict(dict)
        for n, image in enumerate(images):
            parent, name = os.path.split(image) if isinstance(image, str) and "\0" not in image else ("", "")
            path = os.path.join(real(parent), name) if name and not name.startswith(".") else ""  # noqa: PTH118
            by_folder[next(filter(path.startswith, folders), "")][n] = path
        loose = list(by_folder.pop("", ()))
        found = dict(zip(loose, results_or_errors([images[n] for n in loose], self._opened), strict=True))
        for folder, own in by_folder.items():
            source = folders[folder]
            found.update(zip(own, source.indexed(source.index(Path(folder)), list(own.values())), strict=True))
        return [found[n] for n in range(len(images))]

    def _opened(self, images: list[ImageInput]) -> list[tuple[str, Embedded]]:
        views = self.of(list(map(open_picture, images)))
        return list(zip(views.digests, map(Embedded, views.vectors.astype(np.float16), views.boxes), strict=True))

    def _add(self, pictures: list[Picture], tick: Tick | None) -> list[Embedded | RowError]:
        """A few seconds' work at a time, so that a kill loses no more. The small files are then joined."""
        found, segments = list[Embedded | RowError](), list[str]()
        while part := pictures[len(found) : len(found) + self._step]:
            start, known = time.monotonic(), dict[str, Embedded | RowError](self.cached(part))
            rest = [picture for picture in part if picture.digest not in known]
            known.update(zip((picture.digest for picture in rest), self.encode(rest), strict=True))
            if (seconds := time.monotonic() - start) > _SECONDS_AT_RISK:
                self._step = max(_FEWEST, self._step // 2)
            elif 2 * seconds < _SECONDS_AT_RISK and len(rest) == self._step:
                self._step *= 2
            found += [known[picture.digest] for picture in part]
            segments += self.catalog.add({name: own for name, own in known.items() if not isinstance(own, RowError)})
            if tick:
                tick(len(part))
        if len(segments) > 1:
            self.catalog.rewrite(segments)
        return found


_Found = tuple[str, Embedded] | str  # a photo's digest and views, or its fault


class PhotoBlock(NamedTuple):
    images: Sequence[ImageInput]
    errors: list[str | None]
    views: dict[ViewSource, Views]  # of the sound ones; empty if there are none

    @property
    def digests(self) -> Sequence[str]:
        return next(iter(self.views.values())).digests if self.views else []


def photo_blocks(
    photos: Listing | Iterable[ImageInput],
    sources: Iterable[ViewSource],
    tick: Tick | None = None,
    days: int = ABSENT_DAYS,
) -> Iterator[PhotoBlock]:
    """A folder, or any images. There are two sources if an adapter has its own image tower for some questions.

    A folder's index is brought up to date, and photos that have been absent for so many `days` leave it.
    """
    sources = list(dict.fromkeys(sources))
    if not isinstance(photos, Listing):
        is_paths = isinstance(photos, Sequence) and all(isinstance(photo, str) for photo in photos)
        for images in batched(photos, BLOCK if is_paths else _LOOSE):
            yield _block(images, {source: source.listed(images) for source in sources}, {}, tick)
        return
    chosen = {source: source.of_folder(photos.top) for source in sources}
    indexes = {source: own.index(photos.top) for source, own in chosen.items()}
    for at in range(0, len(photos.paths), BLOCK):
        paths = photos.paths[at : at + BLOCK]
        yield _block(paths, {s: chosen[s].indexed(index, paths, tick) for s, index in indexes.items()}, indexes, tick)
    for index in indexes.values() if photos.is_whole else ():
        index.finish(photos.paths, days)


def photo_cells(digests: Sequence[str], learned: Mapping[str, str]) -> dict[str, list[Any]]:
    """What results say of their photos. `learned` has those that an adapter learned from, by their digest."""
    return {"fingerprint": [PREFIX + own[:LENGTH] for own in digests], "learned": list(map(learned.get, digests))}


def index_folder(cache: Cache, settings: object) -> Path:
    return cache.indexes / digest([VERSION, settings])[:16]


def lacking(paths: Sequence[str], digests: Sequence[str | RowError], done: set[str]) -> list[Picture]:
    """One picture for each distinct content. `done` holds digests and paths to leave out."""
    left = {
        own: path
        for path, own in zip(paths, digests, strict=True)
        if isinstance(own, str) and own not in done and path not in done
    }
    return [Picture(path, own, Path(path)) for own, path in left.items()]


def _block(
    images: Sequence[ImageInput],
    found: dict[ViewSource, list[_Found]],
    indexes: dict[ViewSource, FolderIndex],
    tick: Tick | None,
) -> PhotoBlock:
    errors: list[str | None] = [None] * len(images)
    for own in found.values():
        errors = [
            error or (entry if isinstance(entry, str) else None) for error, entry in zip(errors, own, strict=True)
        ]
    views, readable = {}, [image for image, error in zip(images, errors, strict=True) if not error]
    for source, own in found.items():
        if sound := [
            entry for entry, error in zip(own, errors, strict=True) if not error and not isinstance(entry, str)
        ]:
            digests, photos = zip(*sound, strict=True)
            views[source] = Views.of(
                digests, photos, index=indexes[source].catalog if indexes else None, images=readable, tick=tick
            )
    return PhotoBlock(images, errors, views)
