"""A folder's work, as its files have it: questions, answers, labels and rounds; and the job that runs on it."""

import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from cachetools import LRUCache

from clipvqa.errors import ClipVQAError
from clipvqa.jobs.plan import Asked, Plan, columns_of
from clipvqa.learning.labels.label_table import Place
from clipvqa.learning.labels.review import Review
from clipvqa.learning.labels.review_files import ReviewFiles
from clipvqa.learning.labels.rounds import adopt_rounds, round_in_use
from clipvqa.learning.training.picker import Picker
from clipvqa.pipeline import Pipeline
from clipvqa.tables.result_files import Column, ResultFile, stamp_of
from clipvqa.web.jobs import Jobs


class Work:
    def __init__(self, results: Path, folder: Path | None, images: Path | None, given: Pipeline) -> None:
        """Without a `folder`, the results are all that there is, and must open."""
        self.files, self._folder, self._images, self._given = ReviewFiles.of(results), folder, images, given
        self.address, self.jobs, self.lock = str(folder or self.files.results), Jobs(), threading.RLock()
        self._earlier: LRUCache[str, Review] = LRUCache(2)  # whose rows a window may still show
        self.base: Pipeline
        self.picker: Picker | None
        self.load()

    def load(self) -> None:
        """A folder opens whatever has become of its results, and keeps their questions."""
        path, review, results, fault = self.files.results, None, None, ""
        stamp = stamp_of(path)
        try:
            review = Review(path, self._images) if stamp or not self._folder else None
        except ClipVQAError as error:
            if not self._folder:
                raise
            with suppress(ClipVQAError):
                results = ResultFile(path)
            fault = f"The last scan can't be reviewed. {error}"
            if results and not (results.has_photos and any(own.is_sound.any() for own in results.columns)):
                fault = (
                    "No photo of the last scan can be read where it was. Scan again: the labels follow their photos."
                )
        if review:
            with suppress(ClipVQAError):  # where nothing can be written, nothing can be taught either
                adopt_rounds(review)
        with self.lock:
            self.review, self.results, self.fault = review, review.results if review else results, fault
            self.columns, self._stamp, self.version = columns_of(self.results), stamp, secrets.token_hex(8)
            self._earlier.update({self.version: review} if review else {})
            try:
                self.take_adapters()
            except ClipVQAError as error:
                self.base, self.picker = self._given.with_only([]), None
                self.clash = (
                    f"Scan and Teach can't use what this folder starts from. Choose another under Teach. {error}"
                )

    def follow_files(self) -> None:
        """Another program may have written the results."""
        with self.lock:
            if not self.jobs.last.running and self._stamp != stamp_of(self.files.results):
                self.load()

    def take_adapters(self) -> None:
        """`base` is what a scan uses. Those of --adapter are read again, as another folder may have taught one."""
        own = self.files.adapter.resolve() if self.files.has_own_adapter else None  # which a Teach replaces
        given = [Path(each.adapter.name).expanduser().resolve() for each in self._given.adapters.each]
        carried = [self.files.rounds / name for name in self.plan.carried]
        self.base = self._given.with_only(path for path in (*given, *carried) if path != own and path.exists())
        self.picker = Picker(self.review, self.base.with_tags_of(self.results)) if self.review else None
        self.clash = ""

    @property
    def pipeline(self) -> Pipeline:
        """With what was taught."""
        base = self.base.with_tags_of(self.results)
        if not self.review or not (own := round_in_use(self.files)):
            return base.with_adapter(self.files.adapter) if self.review and self.review.is_taught else base
        return base.with_adapter(own.adapter, own.forgotten(self.review))

    @property
    def folder(self) -> Path:
        return self._folder or self.require_review().results.top

    @property
    def plan(self) -> Plan:
        tags = map(partial(Asked, is_tag=True), self._given.recipe.tags)
        return Plan.read(self.files.hidden("questions.json")).with_scanned([*self.columns, *tags])

    def change_plan(self, change: Callable[[Plan], Plan]) -> None:
        with self.lock:
            change(self.plan).write(self.files.hidden("questions.json"))

    def require_review(self) -> Review:
        if not self.review:
            raise ClipVQAError(self.fault or "There are no answers yet. Scan the folder under Folder.")
        return self.review

    def column(self, asked: dict[str, object]) -> Column:
        if (column := self.columns.get(Asked(str(asked["text"]), bool(asked["is_tag"])))) is None:
            raise ClipVQAError(f"{asked['text']!r} has no answers. Scan the folder under Folder.")
        return column

    def place(self, version: str, column: int, row: int) -> Place:
        """A row that was shown before a scan is found again by its photo and its question."""
        results, shown = self.require_review().results, self._earlier.get(version)
        if shown and shown.results is results:
            return Place(results.columns[column], row)
        if shown and (found := results.places([shown.results.columns[column].item(row)])[0]):
            return Place(*found[0])
        raise ClipVQAError("A later scan has no such row. Reload the page.")
