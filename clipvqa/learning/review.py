"""A results file under review: its rows by doubt, the corrections made to them, and answering again from those."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from clipvqa.data.items import Item, Label, identity, image_path_from, items_of, read_items, read_labels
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
        rows = read_table(self.path, ["image", "question", "confidence"])
        self._items = items_of(rows, self.path, images)
        entries = [entry for item, row in zip(self._items, rows, strict=True) if (entry := _entry(item, row))]
        if not entries:
            raise ClipVQAError(f"{results} has no row with an answer. Give what `scan` or `batch` wrote, not --wide.")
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
        return sum("answer" in row for row in self._labels.values())

    def label_of(self, place: int) -> str | None:
        return answer_of(self._labels.get(identity(self.entries[place].item), {}))

    def correct(self, place: int, answer: str) -> None:
        """It is on disk when this returns. The table is read first, so that edits made elsewhere stay."""
        item, answer = self.entries[place].item, " ".join(answer.split())
        if not answer:
            raise ClipVQAError("The answer is empty. Type one, or pick a candidate.")
        label = checked_label(
            as_meant(item, Label((answer,))), read_request(item if item.negated else replace(item, template=None), {})
        )
        row: Row = {"image": image_path_from(item, self.labels_path), "question": item.question}
        row |= {"choices": item.choices} if item.choices else {}
        rows, labels = self._read_labels()
        if labels.setdefault(identity(item), row) is row:
            rows.append(row)
        labels[identity(item)]["answer"] = label.answers[0]
        with writing_rows(self.labels_path, list(dict.fromkeys(column for row in rows for column in row))) as write:
            for row in rows:
                write(row)
        self._labels = labels

    def teach(self, settings: dict[str, Any]) -> tuple[Tuning, "Review"]:
        """Tune a head, and unless it is withheld, answer every row again. `settings` are the Pipeline's."""
        if not self.labels_path.exists():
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
        answered = {(entry.item.question, str(entry.item.choices)) for entry in self.entries}
        return any((item.question, str(item.choices)) not in answered for item in self._items)

    def _read_labels(self) -> tuple[list[Row], dict[tuple[str, ...], Row]]:
        """All rows, and those that count by what they label: of repeated rows, the last."""
        rows = read_table(self.labels_path, ["image", "question"]) if self.labels_path.exists() else []
        return rows, dict(zip(map(identity, items_of(rows, self.labels_path, None)), rows, strict=True))


def _entry(item: Item, row: Row) -> Entry | None:
    candidates = cell_list(row.get("candidates"))
    if not (guess := guess_of(row | {"candidates": candidates})):
        return None
    listed = [cell_text(candidate.get("answer")) for candidate in candidates if isinstance(candidate, dict)]
    return Entry(item, answer_of(row) or guess[0], guess[1], tuple(listed or guess[:1]))


def _with_own_templates_only(items: Sequence[Item], pipeline: Pipeline) -> list[Item]:
    """A template that the pipeline made is made again, since a result lacks its negation."""
    made = {s.question: s.template for s in pipeline.templates(dict.fromkeys(item.question for item in items))}
    return [replace(i, template=None) if i.template == made[i.question] and not i.negated else i for i in items]


def _answers(pipeline: Pipeline, items: list[Item]) -> Iterator[Answer]:
    """A scan's rows are scanned again, which reads each photo once."""
    width = next((n for n, item in enumerate(items) if item.image != items[0].image), len(items))
    questions = [replace(item, image="") for item in items[:width]]
    photos = items[::width]
    rows = (replace(question, image=photo.image) for photo in photos for question in questions)
    if len(items) % width or any(mine != theirs for mine, theirs in zip(rows, items, strict=True)):
        return pipeline.answer_many(items)
    return (answer for found in pipeline.scan([photo.source for photo in photos], questions) for answer in found)
