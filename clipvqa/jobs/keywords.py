"""Final answers as keywords for photo managers: in a sidecar beside each photo, or inside a copy."""

import os
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes
from PIL import ExifTags, IptcImagePlugin

from clipvqa.base.progress import log
from clipvqa.base.terminal import printable
from clipvqa.base.writing import replacing_bytes
from clipvqa.errors import ClipVQAError, RowError, missing_extra
from clipvqa.evaluation.marks import is_polar
from clipvqa.jobs.final import Final
from clipvqa.photos.folders import sidecars_of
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
        name, question = names[own.column], folded(own.column.name)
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


def write_sidecar(photo: Path, keywords: Keywords, adds: bool = True) -> bool:
    """Whether it changed. A new one starts from another program's PHOTO.xmp, or from the photo's own metadata."""
    packets: dict[Path, Packet] = {}
    for path, _ in sidecars_of(photo):
        try:
            packets[path] = Packet(path.read_bytes())
        except ValueError as error:
            raise ValueError(f"{path} is left alone, since {error}") from error
        if not packets[path].describes_other_than(photo.suffix):
            break
        del packets[path]
    if not packets and not adds:
        return False
    path = next((own for own in packets if own.stem == photo.name), Path(f"{photo}.xmp"))
    if not packets and os.path.lexists(path):
        raise ValueError(f"{path} is left alone, since it is of another file")
    embedded, others = _own_metadata(photo) if not packets else (Packet(), [])
    if changed := (packet := next(iter(packets.values()), embedded)).update(keywords, others, adds):
        with replacing_bytes(path) as file:
            file.write(packet.to_bytes())
    return changed


def _own_metadata(photo: Path) -> tuple[Packet, list[str]]:
    """Its XMP, and its keywords in IPTC and in Windows' EXIF entry. Any of them may be damaged."""
    packet, words = Packet(), list[bytes | str]()
    with suppress(Exception), photo.open("rb") as file:
        header = header_of(file)
        with suppress(Exception):
            words += header.getexif()[ExifTags.Base.XPKeywords].decode("utf-16-le").strip("\0").split(";")
        with suppress(Exception):
            words += (
                [found] if isinstance(found := (IptcImagePlugin.getiptcinfo(header) or {})[2, 25], bytes) else found
            )
        packet = Packet(header.info.get("xmp", b""))
    texts = (
        str(from_bytes(word, cp_isolation=["utf_8", "cp1252"]).best() or "") if isinstance(word, bytes) else word
        for word in words
    )
    return packet, [text.strip() for text in texts if text.strip() and text.isprintable()]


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


def with_keywords(copy: Path, keywords: Keywords, source: str, adds: bool) -> bytes | None:
    """Its file with other metadata, or None if nothing changes. Its pixels are not encoded again."""
    import exiv2

    try:
        packet = Packet((image := _opened(copy.read_bytes())).xmpPacket().encode())
        packet.record["source"] = source
        if not packet.update(keywords, _own_metadata(copy)[1], adds):
            return None
        if (old := image.exifData().findKey(exiv2.ExifKey("Exif.Image.XMLPacket"))) != image.exifData().end():
            image.exifData().erase(old)  # or a TIFF would keep it
        image.setXmpPacket(packet.to_bytes().decode())
        image.writeXmpFromPacket(True)
        image.writeMetadata()
        if Packet(_opened(data := bytes(image.data())).xmpPacket().encode()).record != packet.record:
            raise ValueError("its copy takes no keywords")
        return data
    except exiv2.Exiv2Error as error:
        raise ValueError(f"its metadata can't be changed: {error}") from error


def _opened(data: bytes) -> Any:
    import exiv2

    exiv2.LogMsg.setLevel(exiv2.LogMsg.Level.mute)
    (image := exiv2.ImageFactory.open(data)).readMetadata()
    return image
