"""Groups of photos that show one shot: copies, a RAW file with its JPEG, and bursts. Nothing is ever deleted."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from clipvqa.base.arrays import Array
from clipvqa.base.batches import batched, in_turns
from clipvqa.base.progress import log, progress_bar
from clipvqa.base.terminal import printable
from clipvqa.base.text import PathLike, user_path
from clipvqa.errors import RowError
from clipvqa.jobs.neighbours import cosines_of, near_pairs
from clipvqa.jobs.scan import list_photos
from clipvqa.learning.labels.scenes import LEAST_COSINE, is_one_scene, layout_of
from clipvqa.photos.crops import full_size
from clipvqa.photos.folders import Listing, sidecars_of
from clipvqa.photos.images import Picture
from clipvqa.photos.raw import is_named_raw
from clipvqa.pipeline import Pipeline, given_or_default
from clipvqa.store.details import Details
from clipvqa.store.views import BLOCK, Tick, Views, ViewSource, photo_blocks

_APART = 10.0  # seconds, at most, between two frames of a burst
_SAME_PICTURE = 0.999  # a correlation of layouts that only a copy keeps, though it was resized or saved anew
_SAME_PIXELS = 0.999  # a cosine from which two photos may be one, whatever their times
_SIDE = 512  # at which sharpness is compared


@dataclass(frozen=True)
class Duplicate:
    image: str  # its path, starting as the folder's was given
    group: int  # from 1
    kind: str  # of the group: copy, pair or burst
    best: bool  # whether it is the group's sharpest


@dataclass(frozen=True)
class Group:
    kind: str
    places: list[int]  # the best first


def duplicates(folder: PathLike, *, pipeline: Pipeline | None = None) -> list[Duplicate]:
    """A row for each photo that is in a group, the best of each first."""
    photos = list_photos(folder)
    start, groups = len(str(photos.top / "_")) - 1, groups_of(photos, given_or_default(pipeline))
    return [
        Duplicate(str(user_path(folder) / photos.paths[n][start:]), number, group.kind, n == group.places[0])
        for number, group in enumerate(groups, 1)
        for n in group.places
    ]


def one_of_each(places: Sequence[int], groups: Sequence[Group]) -> list[int]:
    """These photos, with only the best that they have of any group."""
    given = set(places)
    repeats = {n for group in groups for n in [own for own in group.places if own in given][1:]}
    return [n for n in places if n not in repeats]


def groups_of(photos: Listing | Sequence[str], pipeline: Pipeline, tick: Tick | None = None) -> list[Group]:
    """In the order of their first photos."""
    source, paths = pipeline.recipe.embedder.photos, photos.paths if isinstance(photos, Listing) else photos
    errors, digests, times, wholes = list[str | None](), list[str](), list[str](), list[Array]()
    with progress_bar("photos", len(paths)) as bar:
        for block in in_turns(photo_blocks(photos, [source], tick), pipeline.lock):
            errors += block.errors
            for views in block.views.values():
                digests += views.digests
                times += Details(views, source).times
                wholes.append(views.vectors[:, 0].astype(np.float16))
            bar.update(len(block.errors))
    if faults := list(filter(None, errors)):
        log.warning("Photos that can't be read are left out: %d. %s", len(faults), printable(faults[0]))
    sound = [n for n, error in enumerate(errors) if not error]
    found = _Folder([paths[n] for n in sound], digests, times, np.concatenate(wholes), source).groups() if sound else []
    return [Group(group.kind, [sound[n] for n in group.places]) for group in found]


class _Folder:
    def __init__(
        self, paths: list[str], digests: list[str], times: list[str], vectors: Array, source: ViewSource
    ) -> None:
        self._paths, self._digests, self._vectors, self._source = paths, digests, vectors, source
        moments = np.array([own or "NaT" for own in times], "datetime64[ms]")
        self._seconds = np.where(np.isnat(moments), np.nan, moments.astype(float) / 1000)

    def groups(self) -> list[Group]:
        first: dict[str, int] = {}
        copies = np.array([(first.setdefault(own, n), n) for n, own in enumerate(self._digests)])
        distinct, raws = np.array(list(first.values())), self._raw_pairs()
        pairs = np.concatenate(
            [distinct[near_pairs(self._vectors[distinct], LEAST_COSINE)], self._next_in_time(distinct)]
        )
        pairs = np.unique(np.sort(pairs), axis=0)
        cosines, apart = cosines_of(self._vectors, pairs), abs(np.diff(self._seconds[pairs])[:, 0])
        is_open = (cosines > LEAST_COSINE) & (~(apart > _APART) | (cosines > _SAME_PIXELS))
        pairs, cosines, apart = pairs[is_open], cosines[is_open], apart[is_open]
        looks = self._looks(np.unique(pairs).tolist())
        alike = np.array([1 - ((looks[a][2:] - looks[b][2:]) ** 2).sum() / 2 for a, b in pairs.tolist()], "f")
        is_same = np.array([looks[a].tobytes() == looks[b].tobytes() for a, b in pairs.tolist()], bool) & (alike > 0)
        is_burst = is_same | (is_one_scene(cosines, alike) & ~(apart > _APART))
        is_copy = is_same | (is_burst & (alike > _SAME_PICTURE) & ~(apart > 0))
        same = self._joined(copies, pairs[is_copy])
        shot, scene = self._joined(copies, pairs[is_copy], raws), self._joined(copies, raws, pairs[is_burst])
        members = defaultdict(list)
        for n in np.flatnonzero(np.bincount(scene)[scene] > 1).tolist():
            members[scene[n]].append(n)
        looks |= self._looks([n for own in members.values() for n in own if n not in looks])
        found = []
        for own in members.values():
            is_mixed = len({is_named_raw(self._paths[n]) for n in own}) > 1
            kind = "burst" if len(set(shot[own])) > 1 else "pair" if is_mixed or len(set(same[own])) > 1 else "copy"
            found.append(Group(kind, self._best_first(own, shot, looks)))
        return found

    def _best_first(self, own: list[int], shot: Array, looks: dict[int, Array]) -> list[int]:
        """The sharpest shot. Of one shot's files: no link, then a RAW one, the largest, and the best described."""
        sharpness: dict[int, float] = defaultdict(float)
        for n in own:
            sharpness[shot[n]] = max(sharpness[shot[n]], looks[n][0])

        def worth(n: int) -> tuple[float, ...]:
            path = Path(self._paths[n])
            kept = not path.is_symlink(), is_named_raw(path.name), looks[n][1], not np.isnan(self._seconds[n])
            described = any(sidecars_of(path)), path.resolve() == path, path.is_file() and path.stat().st_size
            return sharpness[shot[n]], *kept, *described, -len(str(path))

        return sorted(own, key=worth, reverse=True)

    def _raw_pairs(self) -> Array:
        """A RAW file and another of its name, from the same moment. They may lie in neighbouring folders."""
        stems = [os.path.splitext(os.path.basename(path))[0].lower() for path in self._paths]  # noqa: PTH119, PTH122
        raws = defaultdict(list)
        for n in (n for n, path in enumerate(self._paths) if is_named_raw(path)):
            raws[stems[n]].append(n)
        found = [
            (other, n)
            for n, stem in enumerate(stems)
            for other in raws.get(stem, ())
            if not is_named_raw(self._paths[n])
        ]
        pairs = np.array(found, int).reshape(-1, 2)
        apart = abs(np.diff(self._seconds[pairs])[:, 0])
        is_beside = np.array([Path(self._paths[a]).parent == Path(self._paths[b]).parent for a, b in found], bool)
        return pairs[(apart < 2) | (is_beside & np.isnan(apart) & (cosines_of(self._vectors, pairs) > LEAST_COSINE))]

    def _next_in_time(self, photos: Array) -> Array:
        """Each with the two that follow it. Without times, a camera's numbers give the order."""
        order = photos[np.argsort(self._seconds[photos], kind="stable")]
        return np.concatenate([np.column_stack([order[:-step], order[step:]]) for step in (1, 2)])

    def _joined(self, *pairs: Array) -> Array:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        links = np.concatenate(pairs).T
        return connected_components(
            coo_array((np.ones(links.shape[1]), links), (len(self._paths),) * 2), directed=False
        )[1]

    def _looks(self, photos: list[int]) -> dict[int, Array]:
        """Each one's sharpness, its pixels, and then its layout."""
        details, found = Details(Views(self._digests, self._vectors, images=self._paths), self._source), []
        with progress_bar("like photos", len(photos)) as bar:
            for part in batched(photos, BLOCK):
                found += details.each("look", _look, part)
                bar.update(len(part))
        return {n: np.frombuffer(own, "<f4") for n, own in zip(photos, found, strict=True)}


def _look(picture: Picture) -> bytes:
    """Sharpness is the strength of its finest edges against its contrast, after a little smoothing against noise."""
    try:
        image = picture.decode()
    except RowError:  # since it was indexed; it is then like no other
        return np.array([0, 0, *np.full_like(layout_of(Image.new("RGB", (1, 1))), np.nan)], "<f4").tobytes()
    grey = np.asarray(image.convert("L").resize((_SIDE, _SIDE), Image.Resampling.BILINEAR), np.float32)
    edges = 4 * grey[2:-2, 2:-2] - grey[:-4, 2:-2] - grey[4:, 2:-2] - grey[2:-2, :-4] - grey[2:-2, 4:]
    sharpness = np.percentile(abs(edges), 99) / max(float(grey.std()), 1)
    return np.array([sharpness, np.prod(full_size(picture)), *layout_of(image)], "<f4").tobytes()
