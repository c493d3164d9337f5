"""The files that the page keeps beside a result: its labels, and what the last Teach made of them."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from clipvqa.base.digests import content_digest
from clipvqa.base.text import read_text
from clipvqa.base.writing import keep_a_copy, replacing
from clipvqa.errors import ClipVQAError, first_line
from clipvqa.learning.adapters.files import FILE_NAME
from clipvqa.tables.cells import Row
from clipvqa.tables.output import FORMATS
from clipvqa.tables.reading import read_table

_TAUGHT = ".taught"


@dataclass(frozen=True)
class ReviewFiles:
    results: Path
    stem: Path  # that the others' names start with

    @classmethod
    def of(cls, path: Path) -> "ReviewFiles":
        """answers.csv keeps answers.labels.csv. If answers.jsonl has that already, it keeps answers.csv.labels.csv."""
        first = path.with_stem(path.stem.removesuffix(_TAUGHT))
        for candidate in (first, first.with_suffix("")):  # the answers that were taught stand for their results
            path = candidate if path.stem.endswith(_TAUGHT) and candidate.is_file() else path
        short, full = cls(path, path.with_name(path.stem.removesuffix(_TAUGHT))), cls(path, path)
        sources = {str(row["picked_from"]) for row in short.read_labels() if "picked_from" in row}
        taken = path.name not in sources and any((path.parent / source).is_file() for source in sources)
        return full if taken or full.labels.exists() else short

    @property
    def labels(self) -> Path:
        return self._named(".labels.csv")

    @property
    def adapter(self) -> Path:
        return self._named(".adapter")

    @property
    def taught(self) -> Path:
        suffix = self.results.suffix.lower()
        return self._named(_TAUGHT + (suffix if suffix in FORMATS else ".jsonl"))

    @property
    def can_undo(self) -> bool:
        return self._earlier.is_dir()

    @property
    def has_own_adapter(self) -> bool:
        """Whether a Teach wrote it, as opposed to the user. Release 4a901b2 left no receipt."""
        return (
            self.taught.exists() and self.adapter.exists() and self._receipt_holds("adapter", self.adapter / FILE_NAME)
        )

    @property
    def is_current(self) -> bool:
        """Whether the taught answers are of these very results."""
        return self.has_own_adapter and self.taught != self.results and self._receipt_holds("results", self.results)

    def write_receipt(self) -> None:
        with replacing(self._receipt) as file:
            digests = {"adapter": content_digest(self.adapter / FILE_NAME), "results": content_digest(self.results)}
            json.dump({"version": 1, **digests, "taught": content_digest(self.taught)}, file)

    def keep_edits(self) -> None:
        """Before the taught answers are replaced: a copy of them, unless they are known to be as they were written."""
        if self.taught.is_file() and self.taught != self.results and not self._receipt_holds("taught", self.taught):
            with self._moving():
                keep_a_copy(self.taught)

    def read_labels(self) -> list[Row]:
        return (
            read_table(self.labels, ["image", "question"], or_empty=True, keeps_all=True)
            if self.labels.exists()
            else []
        )

    @contextmanager
    def replacing_taught(self) -> Iterator[None]:
        """What the last Teach wrote is put aside, where `undo` finds it. It comes back if this one fails."""
        if self.adapter.exists() and not self.has_own_adapter:
            raise ClipVQAError(f"{self.adapter} is in the way, and no Teach wrote it. Rename it, and teach again.")
        self.keep_edits()
        with self._moving():
            shutil.rmtree(self._earlier, ignore_errors=True)
            self._earlier.mkdir()
            for path in filter(Path.exists, self._written):
                path.rename(self._earlier / path.name)
        try:
            yield
        except BaseException:
            self.undo()
            raise

    def undo(self) -> None:
        if not self.can_undo:
            raise ClipVQAError("There is no Teach to undo.")
        if self._receipt.exists() and self.adapter.exists() and not self.has_own_adapter:
            raise ClipVQAError(f"{self.adapter} was changed since that Teach. Rename it, and undo again.")
        self.keep_edits()
        with self._moving():
            for path in self._written:
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
                if (self._earlier / path.name).exists():
                    (self._earlier / path.name).rename(path)
            shutil.rmtree(self._earlier)

    @property
    def _written(self) -> list[Path]:
        curves = [self._named(f".adapter{part}.curve.png") for part in ("", ".withheld")]
        return [self.adapter, self._receipt, *curves, *[self.taught] * (self.taught != self.results)]

    @property
    def _earlier(self) -> Path:
        return self.stem.with_name(f".{self.stem.name}.before-teach")

    @property
    def _receipt(self) -> Path:
        return self.stem.with_name(f".{self.stem.name}.taught.json")

    def _receipt_holds(self, name: str, path: Path) -> bool:
        try:
            return not self._receipt.exists() or json.loads(read_text(self._receipt))[name] == content_digest(path)
        except (ClipVQAError, OSError, ValueError, KeyError, TypeError):
            return False

    def _named(self, ending: str) -> Path:
        return self.stem.with_name(self.stem.name + ending)

    @contextmanager
    def _moving(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ClipVQAError(f"Can't write beside {self.results}: {first_line(error)}. Close or allow it.") from error
