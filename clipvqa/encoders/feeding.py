"""Keeping the image tower busy: photos are decoded ahead of it, and go through it in passes that suit the device."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from PIL.Image import Image

from clipvqa.base.batches import batched
from clipvqa.errors import RowError
from clipvqa.photos.images import Picture, decoding

if TYPE_CHECKING:
    import torch

CPU_PASS, GPU_PASS = 4, 64  # small passes stay in a processor's own cache
MOST_WORKERS = 16

Pixels = TypeVar("Pixels")
Output = TypeVar("Output")


def feed(
    pictures: Sequence[Picture],
    preprocess: Callable[[Image], Pixels],
    encode: Callable[[list[Pixels]], list[Output]],
    device: "torch.device",
    size: int = 0,
    at_once: bool = True,
) -> list[Output | RowError]:
    """On a processor, several passes run at once and share its threads, which is quicker than one with them all."""
    import torch

    def run(part: list[Pixels | RowError]) -> list[Output | RowError]:
        vectors = iter(encode([pixels for pixels in part if not isinstance(pixels, RowError)]))
        return [pixels if isinstance(pixels, RowError) else next(vectors) for pixels in part]

    size, threads = size or (CPU_PASS if device.type == "cpu" else GPU_PASS), torch.get_num_threads()
    workers = min(threads, MOST_WORKERS, len(pictures) // size) if device.type == "cpu" and at_once else 1
    # Each image shrinks as soon as it is decoded, so that a batch never holds all at full size.
    with decoding(pictures, preprocess) as ready:
        if workers <= 1:
            return [entry for part in batched(ready, size) for entry in run(part)]
        rounds = math.ceil(len(pictures) / (workers * size))
        size = math.ceil(len(pictures) / (workers * rounds))  # so that no worker idles in the last round
        pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads // workers,))
        try:
            return [entry for found in pool.map(run, batched(ready, size)) for entry in found]
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(threads)
