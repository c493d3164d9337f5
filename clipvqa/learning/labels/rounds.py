"""Every Teach is a round, kept with the labels that it learned from, so that any of them can be returned to."""

import json
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from clipvqa.base.text import read_text
from clipvqa.base.writing import explaining, replacing
from clipvqa.errors import ClipVQAError
from clipvqa.learning.adapters.files import FILE_NAME, copy_adapter, record_of
from clipvqa.learning.labels.review import Review, query_of
from clipvqa.learning.labels.review_files import ReviewFiles
from clipvqa.photos.fingerprints import PREFIX, file_mark, fingerprint_of, marks_of
from clipvqa.tables.answers import answer_key
from clipvqa.tables.result_files import Column

VERSION, _LABELS = 1, "labels.json"

Labels = set[tuple[str, str]]  # a photo's fingerprint, and what it was labelled


@dataclass(frozen=True)
class Round:
    files: ReviewFiles
    number: int  # from 1

    @property
    def adapter(self) -> Path:
        return self.files.rounds / str(self.number) / self.files.adapter.name

    @property
    def curve(self) -> Path:
        return self.adapter.with_name(self.files.curve.name)

    @property
    def labels(self) -> Labels:
        with suppress(ClipVQAError, ValueError, KeyError, TypeError):
            if (content := json.loads(read_text(self.adapter.with_name(_LABELS))))["version"] == VERSION:
                return {(photo, label) for photo, label in content["labels"]}
        return set()

    def forgotten(self, review: Review) -> set[str]:
        """The photos whose labels were removed or changed since, and so must not be given back."""
        return {photo for photo, _ in self.labels - labels_now(review)}

    def put_in_place(self) -> None:
        copy_adapter(self.adapter, self.files.adapter)
        with suppress(OSError):
            shutil.copyfile(self.curve, self.files.curve)


def is_forgotten(column: Column, n: int, forgotten: Collection[str]) -> bool:
    """Results without fingerprints have their photos read."""
    return bool(forgotten) and (column.row(n).get("fingerprint") or file_mark(column.photo(n))) in forgotten


def rounds_of(files: ReviewFiles) -> list[Round]:
    numbers = (path.parent.parent.name for path in files.rounds.glob(f"[0-9]*/*/{FILE_NAME}"))
    return [Round(files, number) for number in sorted(map(int, numbers))]


def round_in_use(files: ReviewFiles) -> Round | None:
    return Round(files, number) if (number := files.round_in_use) else None


def labels_now(review: Review) -> Labels:
    found = set()
    for own in (own for own in review.table.entries if own.answer):
        marks = [mark for mark in marks_of(own.item.fingerprint) if mark.startswith(PREFIX)]
        query = query_of(own.item)
        said = f"{query.question.text if query else own.item.question} {answer_key(str(own.answer))}"
        found |= {(mark, said) for mark in marks or filter(None, [file_mark(str(own.item.source))])}
    return found


@contextmanager
def new_round(files: ReviewFiles, labels: Labels) -> Iterator[Round]:
    """It is gone again unless its adapter is written."""
    new = Round(files, 1 + max((own.number for own in rounds_of(files)), default=0))
    try:
        with replacing(new.adapter.with_name(_LABELS)) as file:
            json.dump({"version": VERSION, "labels": sorted(labels)}, file)
        yield new
    finally:
        if not (new.adapter / FILE_NAME).exists():
            shutil.rmtree(new.adapter.parent, ignore_errors=True)
            with suppress(OSError):
                files.rounds.rmdir()


def adopt_rounds(review: Review) -> None:
    """A page without rounds kept the last Teach, and the one before it in a hidden folder."""
    files, earlier = review.files, review.files.hidden("before-teach")
    last = [files.adapter] * (files.has_own_adapter and not files.round_in_use)
    for adapter in (path for path in (earlier / files.adapter.name, *last) if (path / FILE_NAME).is_file()):
        photos, now = set(map(fingerprint_of, record_of(adapter).get("photos", ()))), labels_now(review)
        labels = {own for own in now if own[0] in photos} | {(own, "") for own in photos - dict(now).keys()}
        with new_round(files, labels) as new, explaining(new.adapter):
            copy_adapter(adapter, new.adapter)
            with suppress(OSError):
                shutil.copyfile(adapter.with_name(files.curve.name), new.curve)
    shutil.rmtree(earlier, ignore_errors=True)
