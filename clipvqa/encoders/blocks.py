"""Photos as blocks of vectors: a folder's from its index, and any others through the stage cache."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from clipvqa.data.arrays import Array, Floats
from clipvqa.data.batches import batched, results_or_errors
from clipvqa.data.folders import Skipped, photos_in
from clipvqa.data.images import ImageInput, Picture, open_picture
from clipvqa.encoders.embedder import Embedder
from clipvqa.errors import RowError
from clipvqa.store.segments import widened

BLOCK = 256  # photos of a folder that are scored together
_LOOSE = 32  # others, which may be large images in memory
_BETWEEN_TICKS = 8

Tick = Callable[[int], None]  # hears how many more photos were embedded within a block, and may raise to stop
# The photos, what is wrong with each, and for each embedder the sound ones' vectors, [photos, views, width].
PhotoBlock = tuple[Sequence[ImageInput], list[str | None], dict[Embedder, Floats]]


def photo_blocks(
    source: Path | Iterable[ImageInput], embedders: Sequence[Embedder], tick: Tick | None = None
) -> Iterator[PhotoBlock]:
    """There are two embedders if an adapter has its own image tower, and answers only some questions."""
    if not isinstance(source, Path):
        for images in batched(source, _LOOSE):
            yield _block(images, {e: list(results_or_errors(images, partial(embed_all, e))) for e in embedders})
        return
    photos, indexes = (
        photos_in(source, skipped := Skipped()),
        {embedder: embedder.index(source) for embedder in embedders},
    )
    for paths in batched(photos, BLOCK):
        yield _block(paths, {e: index.read(paths, partial(embed_new, e, tick)) for e, index in indexes.items()})
    skipped.say_folders()
    for index in indexes.values():
        index.finish(saw_all=not skipped.folders)


def embed_all(embedder: Embedder, images: Sequence[ImageInput]) -> list[Floats]:
    return list(embedder.embed_images(list(map(open_picture, images))))


def embed_new(embedder: Embedder, tick: Tick | None, pictures: list[Picture]) -> list[Floats | RowError]:
    found = []
    for part in batched(pictures, _BETWEEN_TICKS if tick else len(pictures)):
        found += embedder.embed_for_index(part)
        if tick:
            tick(len(part))
    return found


def _block(images: Sequence[ImageInput], found: dict[Embedder, list[Array]]) -> PhotoBlock:
    errors = [
        next((str(entry) for entry in entries if isinstance(entry, str | RowError)), None)
        for entries in zip(*found.values(), strict=True)
    ]
    sound = [n for n, error in enumerate(errors) if not error]
    stack = widened if sound and next(iter(found.values()))[sound[0]].dtype == np.float16 else np.array
    return images, errors, {e: stack([own[n] for n in sound]) for e, own in found.items() if sound}
