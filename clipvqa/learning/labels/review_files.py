"""The files that the page keeps beside a result: its labels, its audit, and what Teach made of them."""

import json
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from clipvqa.base.digests import content_digest
from clipvqa.base.text import read_text
from clipvqa.base.writing import explaining, keep_a_copy, replacing
from clipvqa.errors import ClipVQAError
from clipvqa.learning.adapters.files import FILE_NAME
from clipvqa.tables.cells import Row
from clipvqa.tables.output import FORMATS
from clipvqa.tables.reading import read_table

_TAUGHT = ".taught"


def label_rows(path: Path) -> list[Row]:
    return read_table(path, ["image", "question"], or_empty=True, keeps_all=True) if path.exists() else []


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
        rows = label_rows(short.labels) or label_rows(short.audit)
        sources = {str(row["picked_from"]) for row in rows if row.get("picked_from")}
        taken = path.name not in sources and any((path.parent / source).is_file() for source in sources)
        return full if taken or full.labels.exists() or full.audit.exists() else short

    @property
    def labels(self) -> Path:
        return self._named(".labels.csv")

    @property
    def audit(self) -> Path:
        return self._named(".sample.csv")

    @property
    def adapter(self) -> Path:
        return self._named(".adapter")

    @property
    def curve(self) -> Path:
        return self._named(".adapter.curve.png")

    @property
    def taught(self) -> Path:
        suffix = self.results.suffix.lower()
        return self._named(_TAUGHT + (suffix if suffix in FORMATS else ".jsonl"))

    @property
    def rounds(self) -> Path:
        return self.hidden("rounds")

    @property
    def round_in_use(self) -> int | None:
        """The latest whose adapter is the one in place."""
        with suppress(OSError):
            content, kept = (self.adapter / FILE_NAME).read_bytes(), self.rounds.glob(f"[0-9]*/*/{FILE_NAME}")
            return max((int(own.parent.parent.name) for own in kept if own.read_bytes() == content), default=None)
        return None

    @property
    def has_own_adapter(self) -> bool:
        """Whether a Teach wrote it, as opposed to the user."""
        return bool(self.round_in_use) or self._is_as_taught

    @property
    def is_current(self) -> bool:
        """Whether the taught answers are of these very results."""
        return self._is_as_taught and self.taught != self.results and self._receipt_holds("results", self.results)

    @property
    def forgotten(self) -> set[str]:
        """The photos whose labels the taught answers don't give back."""
        with suppress(ClipVQAError, ValueError, KeyError, TypeError):
            return set(json.loads(read_text(self._receipt))["forgotten"])
        return set()

    def hidden(self, ending: str) -> Path:
        return self.stem.with_name(f".{self.stem.name}.{ending}")

    def write_receipt(self, forgotten: set[str]) -> None:
        with replacing(self._receipt) as file:
            digests = {"adapter": content_digest(self.adapter / FILE_NAME), "results": content_digest(self.results)}
            digests |= {"taught": content_digest(self.taught)}
            json.dump({"version": 1, **digests, "forgotten": sorted(forgotten)}, file)

    def require_room(self) -> None:
        if self.adapter.exists() and not self.has_own_adapter:
            raise ClipVQAError(f"{self.adapter} is in the way, and no Teach wrote it. Rename it, and try again.")

    def keep_edits(self) -> None:
        """Before the taught answers are replaced: a copy of them, unless they are known to be as they were written."""
        if self.taught.is_file() and self.taught != self.results and not self._receipt_holds("taught", self.taught):
            with explaining(self.taught):
                keep_a_copy(self.taught)

    def remove_taught(self) -> None:
        """Its round stays."""
        self.require_room()
        self.keep_edits()
        with explaining(self.adapter):
            for path in (*[self.taught] * (self.taught != self.results), self.curve, self._receipt):
                path.unlink(missing_ok=True)
            if self.adapter.exists():
                shutil.rmtree(self.adapter)

    @property
    def _is_as_taught(self) -> bool:
        """The first version of the page left no receipt."""
        is_there = self.taught.exists() and self.adapter.exists()
        return is_there and self._receipt_holds("adapter", self.adapter / FILE_NAME)

    @property
    def _receipt(self) -> Path:
        return self.hidden("taught.json")

    def _receipt_holds(self, name: str, path: Path) -> bool:
        try:
            return not self._receipt.exists() or json.loads(read_text(self._receipt))[name] == content_digest(path)
        except (ClipVQAError, OSError, ValueError, KeyError, TypeError):
            return False

    def _named(self, ending: str) -> Path:
        return self.stem.with_name(self.stem.name + ending)
