"""An index's vectors on disk: Arrow files that are written once, with a row for each distinct photo.

Lance takes twice as long to write them and four times as long to read, and adds 0.6 s to every start.
"""

import errno
import secrets
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from zlib_ng.zlib_ng import crc32

from clipvqa.base.arrays import Floats
from clipvqa.errors import first_line

Halves = NDArray[np.float16]
_WIDENED_TOGETHER = 8  # photos, which stay in a core's own cache


class Embedded(NamedTuple):
    """One photo's views: the whole first, then any regions."""

    vectors: Halves  # [views, width]
    boxes: Halves  # [views, 4]: x0, y0, x1, y1, as shares of what the model sees. NaN where they are not known.


def write_segment(folder: Path, photos: Mapping[str, Embedded]) -> str:
    """The new file's name. It counts only once the catalog lists it, so a kill leaves nothing half read."""
    import pyarrow

    columns, name = {"digest": pyarrow.array(list(photos))}, f"{secrets.token_hex(8)}.arrow"
    for checksum, field, rows in zip(
        ("checksum", "boxes checksum"), Embedded._fields, zip(*photos.values(), strict=True), strict=True
    ):
        stacked = np.stack(rows)
        columns[checksum] = pyarrow.array(_checksums(list(photos), stacked), pyarrow.uint32())
        columns[field] = pyarrow.FixedShapeTensorArray.from_numpy_ndarray(stacked)
    batch = pyarrow.record_batch(columns)
    with (folder / name).open("wb") as file, pyarrow.ipc.new_file(file, batch.schema) as writer:
        writer.write_batch(batch)
    return name


def read_segment(path: Path, wanted: set[str] | None = None) -> dict[str, Embedded]:
    """The sound rows by their photo's digest. They are mapped from the file, and leave memory when let go."""
    import pyarrow

    try:
        with pyarrow.memory_map(bytes(path)) as file:
            batch = pyarrow.ipc.open_file(file).get_batch(0)
        batch.validate(full=True)
        every = batch["digest"].to_pylist()
        rows = [n for n, digest in enumerate(every) if wanted is None or digest in wanted]
        digests, found, sound = [every[n] for n in rows], list[list[Halves]](), np.ones(len(rows), bool)
        for checksum, field in zip(("checksum", "boxes checksum"), Embedded._fields, strict=True):
            if field == "boxes" and field not in batch.schema.names:  # a file of 0.1.0
                found.append([_unknown_boxes(len(vectors)) for vectors in found[0]])
                continue
            stacked, stored = batch[field].to_numpy_ndarray(), batch[checksum].to_pylist()
            found.append([stacked[n] for n in rows])
            sound &= np.equal([stored[n] for n in rows], _checksums(digests, found[-1]))
    except (OSError, ValueError, TypeError, KeyError, AttributeError, pyarrow.ArrowException) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) not in (None, errno.ENOENT):
            raise OSError(first_line(error)) from error  # the machine's fault, and no damage
        return {}
    return {
        digest: Embedded(*own)
        for digest, is_sound, *own in zip(digests, sound.tolist(), *found, strict=True)
        if is_sound
    }


@lru_cache
def _unknown_boxes(views: int) -> Halves:
    return np.full((views, 4), np.nan, np.float16)


def _checksums(digests: Sequence[str], rows: Sequence[Halves] | Halves) -> list[int]:
    layout = f"{rows[0].shape}{rows[0].dtype}" if len(rows) else ""
    return [crc32(row.data, crc32(f"{digest}{layout}".encode())) for digest, row in zip(digests, rows, strict=True)]


def widened(rows: Sequence[Halves]) -> Floats:
    """Finite halves as one array of floats. Moving the bits is exact, and three times as quick as NumPy's cast."""
    floats = np.empty((len(rows), *(rows[0].shape if rows else (0, 0))), np.float32)
    for at in range(0, len(rows), _WIDENED_TOGETHER):
        own = floats[at : at + _WIDENED_TOGETHER]
        bits = np.stack([row.view(np.int16) for row in rows[at : at + len(own)]], out=own.view(np.int32))
        bits <<= 13
        bits &= ~0x70000000  # the sign's copies
        own *= 2.0**112  # from a half's exponent bias to a float's
    return floats
