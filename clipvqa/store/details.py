"""What is computed from a photo only on need: its size and time, the detector's patches, its crops' vectors.

Each is kept beside the photo's own vectors: in the index that holds those, or else in the stage cache.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from clipvqa.base.arrays import Floats
from clipvqa.base.progress import progress_bar
from clipvqa.errors import RowError
from clipvqa.photos.crops import Box, crops_of, full_size
from clipvqa.photos.images import Picture
from clipvqa.photos.times import time_taken
from clipvqa.store.segments import widened
from clipvqa.store.views import Views, ViewSource, from_bytes, to_bytes

Part = tuple[int, Box]  # a photo's place in its block, and a box in it
_Key = tuple[str, str]  # what it is, and its photo's digest
_SECONDS_AT_RISK, _FEWEST, _MOST = 6.0, 4, 128  # of work between two writes; and passes
_STEPS = 1024  # a box is rounded to these, so that the last bit of a sum never makes another crop


class NotStored(Exception):
    """A pass is needed, and another machine is to make it."""


class Finder(Protocol):
    """A detector, as the store sees it."""

    @property
    def identity(self) -> str: ...

    def encode(self, pictures: list[Picture]) -> Sequence[bytes | RowError]: ...


class Details:
    """Of one block of photos."""

    def __init__(self, views: Views, source: ViewSource) -> None:
        self._views, self._source, self._step = views, source, _FEWEST
        self._known: dict[_Key, bytes] = {}

    @cached_property
    def sizes(self) -> NDArray[np.int32]:
        """[photos, 2]: each upright photo's full width and height."""
        found = self.each("size", lambda picture: np.array(full_size(picture), "<i4").tobytes())
        return np.frombuffer(b"".join(found), "<i4").reshape(-1, 2)

    @cached_property
    def times(self) -> list[str]:
        """When each was taken."""
        return [own.decode() for own in self.each("taken", lambda picture: time_taken(picture).encode())]

    def each(self, name: str, read: Callable[[Picture], bytes], photos: Sequence[int] | None = None) -> list[bytes]:
        """What is read from a photo's file once, without a model."""
        places = range(len(self._views.digests)) if photos is None else photos
        digests = [self._views.digests[n] for n in places]
        found = self._source.kept(name, digests)
        if missing := {own: n for n, own in zip(places, digests, strict=True) if own not in found}:
            with ThreadPoolExecutor(4) as pool:
                fresh = dict(zip(missing, pool.map(read, map(self._views.picture, missing.values())), strict=True))
            self._source.keep({(name, own): value for own, value in fresh.items()})
            found |= fresh
        return [found[own] for own in digests]

    def path(self, n: int) -> Path | None:
        return source if isinstance(source := self._views.picture(n).source, Path) else None

    def patches(self, detector: Finder, parts: Sequence[Part]) -> list[bytes]:
        return self._through(f"patches {detector.identity}", "detector", parts, detector.encode) if parts else []

    def crops(self, parts: Sequence[Part]) -> Floats:
        """[crops, views, width]. A crop has regions, as a photo does."""

        def encode(pictures: list[Picture]) -> list[bytes | RowError]:
            return [own if isinstance(own, RowError) else to_bytes(own) for own in self._source.encode(pictures)]

        return widened([from_bytes(data).vectors for data in self._through("crop", "crops", parts, encode)])

    def _through(
        self,
        kind: str,
        label: str,
        parts: Sequence[Part],
        encode: Callable[[list[Picture]], Sequence[bytes | RowError]],
    ) -> list[bytes]:
        """A few seconds' work at a time, so that a kill loses no more."""
        rounded = [(n, tuple(round(float(edge) * _STEPS) for edge in box)) for n, box in parts]
        keys = [(f"{kind} {box}", self._views.digests[n]) for n, box in rounded]
        wanted = defaultdict[str, list[str]](list)
        for name, digest in dict.fromkeys(keys):
            wanted[name] += [digest] * ((name, digest) not in self._known)
        for name, digests in wanted.items():
            self._known |= {(name, own): value for own, value in self._source.kept(name, digests).items()}
        missing = [(key, part) for key, part in dict(zip(keys, rounded, strict=True)).items() if key not in self._known]
        if missing and self._views.is_stored_only:
            raise NotStored
        with progress_bar(label, len(missing)) as bar:
            while batch := dict(missing[: self._step]):
                start, missing = time.monotonic(), missing[len(batch) :]
                cut = [(self._views.picture(n), tuple(edge / _STEPS for edge in box)) for n, box in batch.values()]
                found = dict(zip(batch, encode(crops_of(cut)), strict=True))  # type: ignore[arg-type]
                self._source.keep(fresh := {key: own for key, own in found.items() if isinstance(own, bytes)})
                if fault := next((own for own in found.values() if isinstance(own, RowError)), None):
                    raise fault
                self._known |= fresh
                share = _SECONDS_AT_RISK / max(time.monotonic() - start, 1e-3)
                self._step = int(np.clip(len(batch) * share // _FEWEST * _FEWEST, _FEWEST, _MOST))
                bar.update(len(batch))
                if self._views.tick:
                    self._views.tick(0)
        return [self._known[key] for key in keys]
