"""Final answers as keywords for photo managers: in a sidecar beside each photo, or inside a copy."""

from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from clipvqa.base.progress import log
from clipvqa.base.terminal import printable
from clipvqa.base.writing import replacing_bytes
from clipvqa.errors import ClipVQAError, RowError, missing_extra
from clipvqa.evaluation.marks import is_polar
from clipvqa.jobs.final import Final
from clipvqa.photos.image_formats import header_of
from clipvqa.photos.xmp import Keywords, Packet
from clipvqa.prompting.alternatives import is_catch_all
from clipvqa.prompting.reading import default_query
from clipvqa.tables.answers import folded
from clipvqa.tables.result_columns import CANNOT_TELL, Column

_HOLDS_XMP = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp")


def keywords_of(final: Final) -> dict[int, dict[str, list[str]]]:
    """By the code of each photo that matches, and then by question. A row that failed says nothing."""
    found: dict[int, dict[str, list[str]]] = {code: {} for code in final.photos.tolist()}
    names = {own.column: _keyword(own.column) for own in final.columns}
    for own in (own for own in final.columns if names[own.column] is not None):
        name, question = names[own.column], folded(own.column.asked.question)
        for code, answer in zip(own.codes, own.cells["answer"], strict=True):
            if answer:
                is_chosen = not name and answer != CANNOT_TELL and not is_catch_all(answer)
                found[code][question] = [answer] if is_chosen else [name] if name and answer.lower() == "yes" else []
    if all(name is None for name in names.values()):
        raise ClipVQAError("No question gives a keyword. Scan with --tags, or give yes/no questions an `id`.")
    if skipped := [column.asked.question for column, name in names.items() if name is None]:
        log.warning(
            "These questions give no keyword, as tags, ids and choices do: %s", printable(" ".join(skipped[:5]))
        )
    return found


def _keyword(column: Column) -> str | None:
    """What a yes is called. Empty if the answer itself is the keyword."""
    try:
        query = default_query(column.asked)
    except RowError:
        return None
    if not is_polar(column.asked):
        return "" if query.fixed_answers else None
    if column.name != column.asked.question:
        return column.name
    return str(query.sought) if query.sought and query.sought.operator == "thing" else None


def sidecars_of(photo: Path) -> Iterator[tuple[Path, str]]:
    """Those that are there, each with its name's ending after the photo's stem."""
    for ending in (f"{photo.suffix}.xmp", f"{photo.suffix}.XMP", ".xmp", ".XMP"):
        if (path := photo.with_name(photo.stem + ending)).is_file():
            yield path, ending


def write_sidecar(photo: Path, keywords: Keywords) -> bool:
    """Whether it changed. A new one starts from another program's PHOTO.xmp, or the photo's own keywords."""
    found = list(sidecars_of(photo))
    path = next((own for own, ending in found if len(ending) > len(".xmp")), Path(f"{photo}.xmp"))
    start = found[0][0] if found else path
    try:
        packet = Packet(start.read_bytes() if found else b"")
    except ValueError as error:
        raise ValueError(f"{start} is left alone, since {error}") from error
    if not found:
        with suppress(Exception), photo.open("rb") as file:  # the photo's own may be damaged
            packet.inherit(Packet(header_of(file).info.get("xmp", b"")))
    if changed := packet.update(keywords):
        with replacing_bytes(path) as file:
            file.write(packet.to_bytes())
    return changed


def require_writer() -> None:
    if not find_spec("exiv2"):
        raise missing_extra("Putting keywords inside copies", "xmp")


def holds_keywords(photo: Path) -> bool:
    return photo.suffix.lower() in _HOLDS_XMP


def source_of(copy: Path) -> str | None:
    """The mark of the file that clipvqa made this copy from."""
    with suppress(Exception):
        return str(Packet(_opened(copy.read_bytes()).xmpPacket().encode()).record["source"])
    return None


def with_keywords(data: bytes, keywords: Keywords, source: str) -> bytes:
    """A photo's file with other metadata. Its pixels are not encoded again."""
    import exiv2

    try:
        packet = Packet((image := _opened(data)).xmpPacket().encode())
        packet.record["source"] = source
        if not packet.update(keywords):
            return data
        image.setXmpPacket(packet.to_bytes().decode())
        image.writeXmpFromPacket(True)
        image.writeMetadata()
        return bytes(image.data())
    except exiv2.Exiv2Error as error:
        raise ValueError(f"its metadata can't be changed: {error}") from error


def _opened(data: bytes) -> Any:
    import exiv2

    exiv2.LogMsg.setLevel(exiv2.LogMsg.Level.mute)
    (image := exiv2.ImageFactory.open(data)).readMetadata()
    return image
