"""What the page has open: a folder, its results, and the pipeline with what was taught."""

import json
import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from clipvqa.base.digests import digest
from clipvqa.base.text import read_text, user_path
from clipvqa.base.writing import is_writable, replacing
from clipvqa.errors import ClipVQAError
from clipvqa.learning.labels.review import Review
from clipvqa.learning.training.teaching import Picker
from clipvqa.photos.images import Picture
from clipvqa.pipeline import Pipeline
from clipvqa.web.jobs import Jobs

Reply = dict[str, Any]


class Workspace:
    def __init__(self, settings: dict[str, Any], images: Path | None) -> None:
        self._settings, self._images, self._given = settings, images, Pipeline(**settings)
        self.base = self.pipeline = self._given  # without what was taught, and with it
        self.folder: Path | None = None
        self.review: Review | None = None
        self.picker: Picker | None = None
        self.version, self.warning, self.jobs = "", "", Jobs()
        self.uploads: LRUCache[str, Picture] = LRUCache(4)
        self._photos: dict[str, str] = {}
        self._secret = secrets.token_hex()

    def open(self, path: Path, folder: Path | None = None) -> None:
        """A folder of photos, with the page's earlier scan of it, or a file of results."""
        path = user_path(path).absolute()
        if path.is_dir():
            folder, results = path.resolve(), scan_path(path.resolve())
            review = Review(results) if results.exists() else None
        elif path.exists():
            review = Review(path, None if folder else self._images)
        else:
            raise ClipVQAError(f"There is no folder or file {path}. Check its spelling.")
        self.folder, self.review, self._photos = folder or (review.results.top if review else None), review, {}
        given = [user_path(adapter).resolve() for adapter in self._settings.get("adapter", ())]
        own = review.files.adapter.resolve() if review and review.files.has_own_adapter else None
        others = [adapter for adapter in given if adapter != own]
        without_own: dict[str, Any] = self._settings | {"adapter": others}  # which a Teach replaces
        self.base = self._given if others == given else Pipeline(**without_own)
        self.picker = Picker(review, self.base) if review else None
        self.take_taught()
        with suppress(ClipVQAError), replacing(self._memory) as file:
            json.dump({"version": 1, "path": str(path), "folder": str(self.folder)}, file)

    def reopen(self) -> None:
        """What was last open under this working folder, if it still can be."""
        with suppress(ClipVQAError, ValueError, KeyError, TypeError):
            if (last := json.loads(read_text(self._memory)))["version"] == 1:
                self.open(Path(last["path"]), None if self._images else Path(last["folder"]))

    def take_taught(self) -> None:
        self.pipeline, self.warning, self.version = self.base, "", secrets.token_hex(8)
        if self.review and self.review.is_outdated:
            self.warning = "These results have changed since the last Teach. Teach again to correct them."
        elif self.review and self.review.is_taught:
            try:
                self.pipeline = self.base.with_adapter(self.review.files.adapter)
            except ClipVQAError as error:
                self.warning = f"Ask and Find don't use what was taught. Teach again. {error}"
        if self.review and (strays := self.review.strays):
            self.warning += f" {strays:,} labels in {self.review.files.labels.name} are of other photos or questions."

    def require_folder(self) -> Path:
        if not self.folder:
            raise ClipVQAError("No folder is open. Choose one under Folder.")
        return self.folder

    def require_review(self, version: str) -> Review:
        if not self.review:
            raise ClipVQAError("There are no answers yet. Scan a folder under Folder.")
        if version != self.version:
            raise ClipVQAError("The answers have changed in another window. Reload this page.")
        return self.review

    def token(self, path: str) -> str:
        """The browser can ask for no photo but those that it was given a token for."""
        token = digest([self._secret, path])[:32]
        self._photos[token] = path
        return token

    def photo(self, token: str) -> str | None:
        return self._photos.get(token)

    def name_of(self, path: str) -> str:
        return str(Path(path.replace("\0", "")).parent.resolve() / Path(path).name).removeprefix(
            f"{self.folder}{os.sep}"
        )

    @property
    def _memory(self) -> Path:
        return self._given.recipe.embedder.cache.path.with_name("page") / f"{digest(str(Path.cwd()))[:16]}.json"


def scan_path(folder: Path) -> Path:
    """Beside the folder, and never in it. If that place is read-only, in the working folder."""
    beside = folder.parent / f"{folder.name}.answers.csv"
    usable = folder.name and (beside.exists() or is_writable(beside))
    return beside if usable else Path.cwd() / f"{folder.name}-{digest(str(folder))[:6]}.answers.csv"
