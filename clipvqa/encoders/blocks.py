"""Photos as blocks of vectors: a folder's from its index, and any others through the stage cache."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from clipvqa.base.arrays import Array, Floats
from clipvqa.base.batches import batched, results_or_errors
from clipvqa.encoders.embedder import Embedder
from clipvqa.errors import RowError
from clipvqa.photos.folders import Listing
from clipvqa.photos.images import ImageInput, Picture, open_picture
from clipvqa.store.index import ABSENT_DAYS
from clipvqa.store.index import Tick as Tick
from clipvqa.store.segments import widened

BLOCK = 256  # photos of a folder that are scored together
_LOOSE = 32  # others, which may be large images in memory


class PhotoBlock(NamedTuple):
    images: Sequence[ImageInput]
    errors: list[str | None]
    digests: list[str]  # of the sound ones
    vectors: dict[Embedder, Floats]  # likewise, [photos, views, width]


def photo_blocks(
    source: Listing | Iterable[ImageInput],
    embedders: Sequence[Embedder],
    tick: Tick | None = None,
    days: int = ABSENT_DAYS,
) -> Iterator[PhotoBlock]:
    """There are two embedders if an adapter has its own image tower, and answers only some questions."""
    found: dict[Embedder, list[Array]]
    if not isinstance(source, Listing):
        for images in batched(source, _LOOSE):
            opened = list(results_or_errors(images, lambda part: list(map(open_picture, part))))
            found = {e: list(results_or_errors(opened, partial(_embed_opened, e))) for e in embedders}
            yield _block(images, [getattr(picture, "digest", "") for picture in opened], found)
        return
    indexes = {embedder: embedder.index(source.top) for embedder in embedders}
    for paths in batched(source.paths, BLOCK):
        digests = {e: index.digests(paths) for e, index in indexes.items()}
        found = {e: index.read(paths, e.embed_for_index, digests[e], tick) for e, index in indexes.items()}
        yield _block(paths, digests[embedders[0]], found)
    for index in indexes.values():
        index.finish(days)


def embed_all(embedder: Embedder, images: Sequence[ImageInput]) -> list[Floats]:
    return list(embedder.embed_images(list(map(open_picture, images))))


def _embed_opened(embedder: Embedder, pictures: list[Picture | str]) -> list[Array]:
    if fault := next((picture for picture in pictures if isinstance(picture, str)), None):
        raise RowError(fault)
    return list(embedder.embed_images([picture for picture in pictures if not isinstance(picture, str)]))


def _block(images: Sequence[ImageInput], digests: Sequence[object], found: dict[Embedder, list[Array]]) -> PhotoBlock:
    errors = [
        next((str(entry) for entry in entries if isinstance(entry, str | RowError)), None)
        for entries in zip(*found.values(), strict=True)
    ]
    sound = [n for n, error in enumerate(errors) if not error]
    stack = widened if sound and next(iter(found.values()))[sound[0]].dtype == np.float16 else np.array
    vectors = {e: stack([own[n] for n in sound]) for e, own in found.items() if sound}
    return PhotoBlock(images, errors, [str(digests[n]) for n in sound], vectors)
