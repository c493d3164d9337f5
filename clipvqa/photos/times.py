"""When a photo was taken, by the camera's own clock."""

import io
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from PIL import ExifTags, Image

from clipvqa.errors import ClipVQAError
from clipvqa.photos import raw
from clipvqa.photos.image_formats import header_of
from clipvqa.photos.images import Picture

_TAGS = [
    (ExifTags.Base.DateTimeOriginal, ExifTags.Base.SubsecTimeOriginal),
    (ExifTags.Base.DateTimeDigitized, ExifTags.Base.SubsecTimeDigitized),
]
_WHEN = re.compile(r"(\d{4})(?:[-:/.](\d\d?)(?:[-:/.](\d\d?)(?:[ T](\d\d?):(\d\d)(?::(\d\d))?)?)?)?")


def time_taken(picture: Picture) -> str:
    """In ISO 8601, without a zone. Empty if the file doesn't say: the time of a file is that of its last copying."""
    if isinstance(source := picture.source, Image.Image):
        return ""
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        with suppress(Exception):  # Pillow's EXIF reader raises many kinds
            return _of_header(header_of(file))
        with suppress(Exception):
            if (
                raw.is_raw(file, picture.name)
                and not file.seek(0)
                and isinstance(found := raw.preview(file.read()), bytes)
            ):
                return _of_header(header_of(io.BytesIO(found)))
    return ""


def _of_header(header: Image.Image) -> str:
    exif = header.getexif()
    tags = dict(exif) | exif.get_ifd(ExifTags.IFD.Exif)
    for whole, part in _TAGS:
        if found := re.match(r"(\d{4})\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)", str(tags.get(whole, "")).strip()):
            fraction = re.match(r"\d{0,6}", str(tags.get(part, "")).strip())
            with suppress(ValueError):  # a camera without a clock writes zeros
                moment = datetime(*map(int, found.groups()), int((fraction[0] if fraction else "").ljust(6, "0")))  # type: ignore[arg-type,call-arg]
                return moment.isoformat()
    return ""


@dataclass(frozen=True)
class Period:
    """From the start of `since` to the end of `until`, each a year, a month, a day or a time."""

    since: str | None = None
    until: str | None = None

    def __post_init__(self) -> None:
        if self.since and self.until and _span(self.since)[0] > _span(self.until)[1]:
            raise ClipVQAError(f"{self.since} is later than {self.until}, so no photo lies between them. Swap them.")
        for own in filter(None, (self.since, self.until)):
            _span(own)

    def __bool__(self) -> bool:
        return bool(self.since or self.until)

    def __str__(self) -> str:
        return " ".join(
            ["taken", *[f"since {self.since}"] * bool(self.since), *[f"until {self.until}"] * bool(self.until)]
        )

    def holds(self, times: list[str]) -> list[bool]:
        """A photo without a time is in no period."""
        first, last = _span(self.since)[0] if self.since else "0", _span(self.until)[1] if self.until else "A"
        return [first <= own <= last for own in times]


def _span(given: object) -> tuple[str, str]:
    """Its first moment, and a text that sorts after its last."""
    try:
        if not (found := _WHEN.fullmatch(str(given).strip())):
            raise ValueError
        parts = [int(part) for part in found.groups() if part]
        start = datetime(*parts, *[1] * (3 - len(parts))).isoformat()  # type: ignore[arg-type]
    except ValueError as error:
        raise ClipVQAError(
            f"Can't read the time {given!r}. Write it as 2024, 2024-05, 2024-05-31 or 2024-05-31 14:30."
        ) from error
    return start, start[: 1 + 3 * len(parts)] + "~"
