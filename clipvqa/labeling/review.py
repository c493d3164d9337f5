"""A results file under review: its rows by doubt, and the corrections made to them."""

import os
from dataclasses import dataclass, replace

from clipvqa.data.items import (
    Item,
    Label,
    identity,
    image_path_from,
    items_of,
    label_of,
    real_path,
)
from clipvqa.data.output import FORMATS, writing_rows
from clipvqa.data.predictions import answer_of, guess_of
from clipvqa.data.tables import Row, cell_list, cell_text, read_table
from clipvqa.data.text import PathLike, user_path
from clipvqa.errors import ClipVQAError
from clipvqa.evaluation.metrics import as_meant
from clipvqa.labeling.examples import checked_label
from clipvqa.prompting.lexicon import default_lexicon
from clipvqa.prompting.query import read_request

_TAUGHT = ".taught"


@dataclass(frozen=True)
class Entry:
    item: Item
    answer: str
    confidence: float
    candidates: tuple[str, ...]


class Review:
    """Beside RESULTS.ext it keeps RESULTS.labels.csv, RESULTS.adapter and RESULTS.taught.ext. RESULTS never changes."""

    def __init__(self, results: PathLike, images: PathLike | None = None) -> None:
        self.path, self.images = user_path(results).absolute(), images
        rows = read_table(self.path, ["image"])
        self.items = items_of(rows, self.path, images)
        entries = [entry for item, row in zip(self.items, rows, strict=True) if (entry := _entry(item, row))]
        if not entries:
            raise ClipVQAError(
                f"No row of {results} has a question, an answer and a confidence. "
                "Give what `scan` or `batch` wrote, not --wide."
            )
        if not any(_has_photo(entry.item) for entry in entries):
            raise ClipVQAError(
                f"No photo of {results} is there, such as {real_path(entries[0].item)}. "
                "Start `ui` with --images and the folder from which their paths start."
            )
        self.entries = sorted(entries, key=lambda entry: entry.confidence)
        self.failed = len(rows) - len(entries)
        stem, suffix = self.path.stem.removesuffix(_TAUGHT), self.path.suffix.lower()
        self.labels_path, self.adapter_path = (self.path.with_name(stem + end) for end in (".labels.csv", ".adapter"))
        self.taught_path = self.path.with_name(stem + _TAUGHT + (suffix if suffix in FORMATS else ".jsonl"))
        self._labels = self.read_labels()[1]

    def select(self, question: str | None = None, answer: str | None = None, at_most: float = 1.0) -> list[int]:
        """The places of the entries that match, the most doubtful first."""
        return [
            n
            for n, entry in enumerate(self.entries)
            if question in (None, entry.item.question)
            and answer in (None, entry.answer)
            and entry.confidence <= at_most
        ]

    @property
    def label_count(self) -> int:
        return sum(bool(label_of(row).answers) for row in self._labels.values())

    def label_of(self, place: int) -> str | None:
        answers = label_of(self._labels.get(identity(self.entries[place].item), {})).answers
        return max(answers, key=answers.count, default=None)

    def correct(self, place: int, answer: str) -> None:
        """It is on disk when this returns. The table is read first, so that edits made elsewhere stay."""
        item, answer = self.entries[place].item, " ".join(answer.split())
        if not answer:
            raise ClipVQAError("The answer is empty. Type one, or pick a candidate.")
        if not _has_photo(item):
            raise ClipVQAError(f"There is no image file {real_path(item)} to learn from. Go on to another row.")
        label = as_meant(item, Label((answer,)))
        if answer not in self.entries[place].candidates:  # which another recipe or release may have offered
            checked_label(
                label, read_request(item if item.negated else replace(item, template=None), {}, default_lexicon())
            )
        row: Row = {"image": image_path_from(item, self.labels_path), "question": item.question}
        row |= {"choices": item.choices} if item.choices else {}
        rows, labels = self.read_labels()
        if labels.setdefault(identity(item), row) is row:
            rows.append(row)
        labels[identity(item)].pop("answers", None)  # it would count instead
        labels[identity(item)]["answer"] = label.answers[0]
        with writing_rows(self.labels_path, list(dict.fromkeys(column for row in rows for column in row))) as write:
            for row in rows:
                write(row)
        self._labels = labels

    def read_labels(self) -> tuple[list[Row], dict[tuple[str, ...], Row]]:
        """All rows, and those that count by what they label: of repeated rows, the last."""
        rows = read_table(self.labels_path, ["image", "question"], or_empty=True) if self.labels_path.exists() else []
        return rows, dict(zip(map(identity, items_of(rows, self.labels_path, None)), rows, strict=True))


def _entry(item: Item, row: Row) -> Entry | None:
    candidates = cell_list(row.get("candidates"))
    if not item.question or not (guess := guess_of(row | {"candidates": candidates})):
        return None
    listed = [cell_text(candidate.get("answer")) for candidate in candidates if isinstance(candidate, dict)]
    return Entry(item, answer_of(row) or guess[0], guess[1], tuple(listed or guess[:1]))


def _has_photo(item: Item) -> bool:
    return os.path.isfile(str(item.source))  # noqa: PTH113, since Path.is_file raises on a name that is too long
