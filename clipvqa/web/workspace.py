"""What all windows of the page share: the models, the folders that are open, and the photos that may be shown."""

import json
import secrets
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from clipvqa.base.digests import digest
from clipvqa.base.text import read_text, user_path
from clipvqa.base.writing import is_writable, replacing
from clipvqa.errors import ClipVQAError
from clipvqa.learning.labels.review_files import ReviewFiles
from clipvqa.photos.image_formats import photo_suffixes
from clipvqa.photos.images import Picture
from clipvqa.pipeline import Pipeline
from clipvqa.web.work import Work

Reply = dict[str, Any]
_MOST_OPEN, _MOST_RECENT, _ENDING = 4, 20, ".answers.csv"


class Workspace:
    def __init__(self, settings: dict[str, Any], images: Path | None) -> None:
        self.given, self._images = Pipeline(**settings), images
        self.cache_dir = self.given.recipe.embedder.cache.path.parent
        self.first = ""  # the address that a window without one opens
        self.uploads: LRUCache[str, Picture] = LRUCache(8)
        self.works: dict[Path, Work] = {}  # by their results, the latest last
        self._photos, self._secret, self._lock = dict[str, str](), secrets.token_hex(), threading.Lock()

    def work(self, at: str | Path) -> Work:
        """Of a folder of photos, or of a file of results."""
        if not str(at):
            raise ClipVQAError("No folder is open. Choose one under Folder.")
        with self._lock:
            known = next((key for key, own in self.works.items() if own.address == str(at)), None)
            results, folder = (known, None) if known else files_of(user_path(at).absolute())
            work = self.works.get(results) or Work(results, folder, None if folder else self._images, self.given)
            self.works = {key: own for key, own in self.works.items() if key != results} | {results: work}
            for key in [key for key, own in self.works.items() if not own.jobs.last.running][:-_MOST_OPEN]:
                del self.works[key]
        work.follow_files()
        return work

    def open(self, at: str | Path) -> Work:
        """As the user does, so that it is remembered."""
        self.first = (work := self.work(at)).address
        if work.fault and not work.jobs.last.running:  # its cause may be gone
            work.load()
        recent = list(dict.fromkeys([work.address, *self.recent]))[:_MOST_RECENT]
        with suppress(ClipVQAError), replacing(self._memory) as file:
            json.dump({"version": 1, "path": work.address, "recent": recent}, file)
        return work

    def reopen(self) -> Work | None:
        """What was last open under this working folder, if it still can be."""
        with suppress(ClipVQAError, OSError, IndexError):
            return self.open(self.recent[0])
        return None

    @property
    def recent(self) -> list[str]:
        with suppress(ClipVQAError, ValueError, KeyError, TypeError):
            if (last := json.loads(read_text(self._memory)))["version"] == 1:
                return list(map(str, last.get("recent", [last["path"]])))
        return []

    def token(self, path: str) -> str:
        """The browser can ask for no photo but those that it was given a token for."""
        token = digest([self._secret, path])[:32]
        self._photos[token] = path
        return token

    def photo(self, token: str) -> str | None:
        return self._photos.get(token)

    @property
    def _memory(self) -> Path:
        return self.cache_dir / "page" / f"{digest(str(Path.cwd()))[:16]}.json"


def scan_path(folder: Path) -> Path:
    """Beside the folder, and never in it. If that place is read-only, in the working folder."""
    beside = folder.parent / f"{folder.name}{_ENDING}"
    usable = folder.name and (beside.exists() or is_writable(beside))
    return beside if usable else Path.cwd() / f"{folder.name}-{digest(str(folder))[:6]}{_ENDING}"


def typed_path(path: str) -> Path:
    """A file manager copies a path in quotation marks."""
    return user_path(path.strip().strip("\"'").replace("\0", "")).absolute()


def files_of(path: Path) -> tuple[Path, Path | None]:
    """The results, and the folder whose scan they are."""
    if path.is_dir():
        return scan_path(path.resolve()), path.resolve()
    if not path.exists():
        raise ClipVQAError(f"There is no folder or file {path}. Check its spelling.")
    if path.suffix.lower() in photo_suffixes():
        raise ClipVQAError(f"{path.name} is one photo. Open its folder, {path.parent}, or ask about it under Ask.")
    results = ReviewFiles.of(path.parent.resolve() / path.name).results
    folder = results.with_name(results.name.removesuffix(_ENDING) or results.name)
    return results, folder if folder.is_dir() and not folder.is_symlink() else None
