"""A photo as the page gets it: a token to fetch it by, its name, and any boxes."""

import os
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from clipvqa.errors import RowError
from clipvqa.photos.crops import full_size
from clipvqa.photos.images import Picture
from clipvqa.results import Answer
from clipvqa.tables.result_columns import Objects
from clipvqa.web.work import Work
from clipvqa.web.workspace import Reply, Workspace


def shown(space: Workspace, work: Work, path: str, objects: Objects | None = None) -> Reply:
    found: Reply = {"photo": space.token(path), "name": name_of(work, path), "objects": []}
    with suppress(RowError, OSError):
        found |= {"size": full_size(Picture(path, "", Path(path))), "objects": objects} if objects else {}
    return found


def shown_with(space: Workspace, work: Work, answer: Answer) -> Reply:
    said = {"answer": answer.answer, "confidence": answer.confidence}
    return shown(space, work, str(answer.image), list(map(asdict, answer.objects))) | said


def name_of(work: Work, path: str) -> str:
    place = Path(path.replace("\0", ""))
    return str(place.parent.resolve() / place.name).removeprefix(f"{work.folder}{os.sep}")
