"""An index's vectors on disk: Arrow files that are written once, with a row for each distinct photo."""

import secrets
import zlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from clipvqa.base.arrays import Floats

Halves = NDArray[np.float16]  # a photo's [views, width]


def write_segment(folder: Path, vectors: Mapping[str, Halves]) -> str:
    """The new file's name. It counts only once the catalog lists it, so a kill leaves nothing half read."""
    import pyarrow

    stacked, name = np.stack(list(vectors.values())), f"{secrets.token_hex(8)}.arrow"
    columns = {
        "digest": pyarrow.array(list(vectors)),
        "checksum": pyarrow.array(list(map(_checksum, vectors, stacked)), pyarrow.uint32()),
        "vectors": pyarrow.FixedShapeTensorArray.from_numpy_ndarray(stacked),
    }
    batch = pyarrow.record_batch(columns)
    with (folder / name).open("wb") as file, pyarrow.ipc.new_file(file, batch.schema) as writer:
        writer.write_batch(batch)
    return name


def read_segment(path: Path, wanted: set[str] | None = None) -> dict[str, Halves]:
    """The sound rows by their photo's digest. They are mapped from the file, and leave memory when let go."""
    import pyarrow

    try:
        with pyarrow.memory_map(bytes(path)) as file:
            batch = pyarrow.ipc.open_file(file).get_batch(0)
        batch.validate(full=True)
        rows = batch["digest"].to_pylist(), batch["checksum"].to_pylist(), batch["vectors"].to_numpy_ndarray()
    except (OSError, ValueError, KeyError, AttributeError, pyarrow.ArrowException):
        return {}
    return {
        digest: vectors
        for digest, checksum, vectors in zip(*rows, strict=True)
        if (wanted is None or digest in wanted) and checksum == _checksum(digest, vectors)
    }


def _checksum(digest: str, vectors: Halves) -> int:
    start = zlib.crc32(f"{digest}{_layout(vectors.shape, vectors.dtype)}".encode())
    return zlib.crc32(np.ascontiguousarray(vectors).data, start)


@lru_cache
def _layout(shape: tuple[int, ...], kind: object) -> str:
    """NumPy is slow to name a type."""
    return f"{shape}{kind}"


def widened(rows: Sequence[Halves]) -> Floats:
    """Finite halves as one array of floats. Moving the bits is exact, and three times as quick as NumPy's cast."""
    floats = np.empty((len(rows), *rows[0].shape), np.float32)
    for row, own, bits in zip(rows, floats, floats.view(np.int32), strict=True):
        np.left_shift(row.view(np.int16), 13, out=bits, dtype=np.int32)
        bits &= ~0x70000000  # the sign's copies
        own *= 2.0**112  # from a half's exponent bias to a float's
    return floats
