"""Which photos are frames of one scene: a burst, a second take, or a copy that was saved anew.

Two are if the model sees much the same in them, and their pixels lie much the same. Either alone would join distinct
photos: two cans have a high cosine, and any two small things on one table a like layout.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from clipvqa.base.arrays import Floats
from clipvqa.base.batches import batched
from clipvqa.learning.adapters.corrected import SAME_PHOTO
from clipvqa.photos.images import Picture, decoding

# Chosen on bursts made from training photos: benchmarks/bursts.py.
_NEAR_COSINE, _NEAR_LAYOUT = 0.9, 0.9
LEAST_COSINE, _SAME_LAYOUT = 0.8, 0.98  # noise on a plain photo moves its vector far, and its layout hardly
_SIDE = 12  # of a layout, in cells, each wide enough for a frame to shift in
_FLAT = 4.0  # grey levels. A photo with less contrast has no layout, only noise.
_CELLS = 2**22  # of the matrix of cosines, at a time


def scenes_of(vectors: Floats, layouts: Floats) -> NDArray[np.intp]:
    """For each photo, the place of its scene's first. A frame's frames are of its scene too.

    From the whole images' unit vectors, [photos, width], and each one's `layout_of`, [photos, cells].
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    firsts, squares = np.arange(len(vectors)), (layouts**2).sum(1)
    for start, cosines in _cosines(vectors):
        rows = slice(start, start + len(cosines))
        others = np.flatnonzero((cosines > LEAST_COSINE).any(0))
        alike = 1 - (squares[rows, None] + squares[others]) / 2 + layouts[rows] @ layouts[others].T
        one, other = np.nonzero(is_one_scene(cosines[:, others], alike))
        links = coo_array((np.ones(len(one)), (firsts[start + one], firsts[others[other]])), (len(vectors),) * 2)
        groups = connected_components(links, directed=False)[1][firsts]
        _, places, members = np.unique(groups, return_index=True, return_inverse=True)
        firsts = places[members]
    return firsts


def is_one_scene(cosines: Floats, alike: Floats) -> NDArray[np.bool_]:
    """For pairs of photos, from their cosine and the correlation of their layouts."""
    return cosines > np.select([alike > _SAME_LAYOUT, alike > _NEAR_LAYOUT], [LEAST_COSINE, _NEAR_COSINE], SAME_PHOTO)


def layout_of(image: Image.Image) -> Floats:
    """Its colors on a coarse grid, whatever its exposure. Half the squared distance of two is 1 - their correlation."""
    cells = np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, reducing_gap=4), np.float32).ravel()
    return np.asarray((cells - cells.mean()) / (max(cells.std(), _FLAT) * len(cells) ** 0.5), np.float32)


def scenes_of_pictures(pictures: Sequence[Picture], vectors: Floats) -> list[str]:
    """For each, the digest of its scene's first. Only those are decoded whose cosines leave it open."""
    layouts, has_peer = np.zeros((len(vectors), 3 * _SIDE**2), np.float32), np.zeros(len(vectors), bool)
    for start, cosines in _cosines(vectors):
        one, other = np.nonzero(cosines > LEAST_COSINE)
        has_peer[start + one] = has_peer[other] = True
    for part in batched(np.flatnonzero(has_peer).tolist(), 256):
        with decoding([pictures[n] for n in part], layout_of) as found:
            for n, layout in zip(part, found, strict=True):
                layouts[n] = layout if isinstance(layout, np.ndarray) else 0
    return [pictures[first].digest for first in scenes_of(vectors, layouts)]


def _cosines(vectors: Floats) -> Iterator[tuple[int, Floats]]:
    """Some rows at a time, from the place given. Each has its cosines with the earlier photos, and then 0."""
    step = max(64, _CELLS // max(1, len(vectors)))
    for start in range(0, len(vectors), step):
        cosines = vectors[start : start + step] @ vectors[: start + step].T
        cosines[:, start:] = np.tril(cosines[:, start:], -1)
        yield start, cosines
