"""A results file under review: its rows by doubt, the corrections made to them, and answering again from those."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from clipvqa.data.items import (
    Item,
    Label,
    identity,
    image_path_from,
    items_of,
    label_of,
    read_items,
    read_labels,
    real_path,
)
from clipvqa.data.output import FORMATS, writing_rows
from clipvqa.data.predictions import answer_of, guess_of
from clipvqa.data.tables import Row, cell_list, cell_text, read_table
from clipvqa.data.text import PathLike, user_path
from clipvqa.errors import ClipVQAError
from clipvqa.evaluation import as_meant
from clipvqa.learning.examples import checked_label
from clipvqa.learning.tuning import Tuning, tune
from clipvqa.pipeline import Pipeline
from clipvqa.prompting.query import read_request
from clipvqa.result import Answer, result_columns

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
        self.path, self._images = user_path(results).absolute(), images
        rows = read_table(self.path, ["image"])
        self._items = items_of(rows, self.path, images)
        entries = [entry for item, row in zip(self._items, rows, strict=True) if (entry := _entry(item, row))]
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
        self._labels = self._read_labels()[1]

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
        label = checked_label(
            as_meant(item, Label((answer,))), read_request(item if item.negated else replace(item, template=None), {})
        )
        row: Row = {"image": image_path_from(item, self.labels_path), "question": item.question}
        row |= {"choices": item.choices} if item.choices else {}
        rows, labels = self._read_labels()
        if labels.setdefault(identity(item), row) is row:
            rows.append(row)
        labels[identity(item)].pop("answers", None)  # it would count instead
        labels[identity(item)]["answer"] = label.answers[0]
        with writing_rows(self.labels_path, list(dict.fromkeys(column for row in rows for column in row))) as write:
            for row in rows:
                write(row)
        self._labels = labels

    def teach(self, settings: dict[str, Any]) -> tuple[Tuning, "Review"]:
        """Tune a head, and unless it is withheld, answer every row again. `settings` are the Pipeline's."""
        if not self._read_labels()[0]:
            raise ClipVQAError("There is nothing to learn from yet. Label some rows under Review.")
        settings = {name: value for name, value in settings.items() if name != "adapter"}
        plain = Pipeline(**settings)
        items = _with_own_templates_only(self._items, plain)
        worded = {identity(item): item for item in items if item.template}
        labelled = [worded.get(identity(item), item) for item in read_items(self.labels_path)]
        pairs = zip(labelled, read_labels(self.labels_path), strict=True)
        tuning = tune(pairs, self.adapter_path, pipeline=plain, method="head")
        if tuning.adapter is None:
            return tuning, self
        with writing_rows(self.taught_path, result_columns(items, False), len(items)) as write:
            tuned = Pipeline(adapter=tuning.adapter, **settings)
            answers = tuned.answer_many(items) if self._has_faulty_question() else _answers(tuned, items)
            for item, answer in zip(items, answers, strict=True):
                write(replace(answer, image=item.path).to_dict())
        return tuning, Review(self.taught_path, self._images)

    def _has_faulty_question(self) -> bool:
        """One that failed for every photo. A scan would refuse it."""
        return set(map(_asked, self._items)) > {_asked(entry.item) for entry in self.entries}

    def _read_labels(self) -> tuple[list[Row], dict[tuple[str, ...], Row]]:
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


def _asked(item: Item) -> tuple[str, str]:
    return item.question, str(item.choices)


def _with_own_templates_only(items: Sequence[Item], pipeline: Pipeline) -> list[Item]:
    """A template that the pipeline made is made again, since a result lacks its negation."""
    bare = {_asked(item): Item("", item.question, item.choices) for item in items}
    made = {asked: found.template for asked, found in zip(bare, pipeline.templates(bare.values()), strict=True)}
    return [replace(i, template=None) if i.template == made[_asked(i)] and not i.negated else i for i in items]


def _answers(pipeline: Pipeline, items: list[Item]) -> Iterator[Answer]:
    """A scan's rows are scanned again, which reads each photo once."""
    width = next((n for n, item in enumerate(items) if item.image != items[0].image), len(items))
    questions = [replace(item, image="") for item in items[:width]]
    photos = items[::width]
    rows = (replace(question, image=photo.image) for photo in photos for question in questions)
    if len(items) % width or any(mine != theirs for mine, theirs in zip(rows, items, strict=True)):
        return pipeline.answer_many(items)
    return (answer for found in pipeline.scan([photo.source for photo in photos], questions) for answer in found)
