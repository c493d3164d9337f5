"""The next rows to label, while labels come in."""

from collections.abc import Collection, Sequence

from clipvqa.errors import ClipVQAError
from clipvqa.learning.labels.examples import Faults, examples_of
from clipvqa.learning.labels.label_table import Place
from clipvqa.learning.labels.picking import doubts_of, pick_rows
from clipvqa.learning.labels.rescoring import as_first_asked, compiled_columns
from clipvqa.learning.labels.review import Review
from clipvqa.learning.labels.unlabelled import sample_of
from clipvqa.learning.training.corrections import QuestionLearner, base_rows
from clipvqa.learning.training.fit_probe import Folder, observe
from clipvqa.pipeline import Pipeline
from clipvqa.scoring.compiled import CompiledQuestion
from clipvqa.tables.items import Label
from clipvqa.tables.result_files import Column

_FEWEST_TO_STEER = 4  # labels of a question, from which they steer its picks
_SHARE = 0.25  # of the rows that `pick` would weigh for one question, since a user waits


class Picker:
    """Picks anew as labels come: each question's probe is fitted again, in memory alone."""

    def __init__(self, review: Review, pipeline: Pipeline) -> None:
        self._review, self._pipeline = review, pipeline
        self._folders: dict[Column, Folder | None] = {}
        self._probed: dict[Column, tuple[dict[int, str], CompiledQuestion | None]] = {}

    def next_rows(self, columns: Sequence[Column], shown: Collection[Place], count: int) -> list[Place]:
        done = {column: dict(self._review.labels[column]) for column in columns}
        with self._pipeline.lock:
            questions = {column: self._learned(column, labels) for column, labels in done.items()}
            for column, n in shown:
                done.get(column, {}).setdefault(n, column.guess(n) or "")
            rows = [
                row
                for c in columns
                for row in doubts_of(c, done[c], count, questions[c], max(_SHARE / len(columns), 0.005))
            ]
            picked = pick_rows(rows, count, done, self._pipeline.recipe.embedder) if rows else []
        return [Place(row.column, row.place) for row in picked]

    def _learned(self, column: Column, labels: dict[int, str]) -> CompiledQuestion | None:
        if len(labels) >= _FEWEST_TO_STEER and self._probed.get(column, (None,))[0] != labels:
            self._probed[column] = dict(labels), self._fitted(column, labels)
        return self._probed[column][1] if len(labels) >= _FEWEST_TO_STEER else None

    def _fitted(self, column: Column, labels: dict[int, str]) -> CompiledQuestion | None:
        if not (question := compiled_columns([column], self._pipeline).get(column)):
            return None
        if column not in self._folders:
            self._folders[column] = Folder.of(observe(sample_of(column, set(), question)))
        items, faults = as_first_asked(list(map(column.item, labels)), self._pipeline), Faults()
        pairs = zip(items, (Label((answer,)) for answer in labels.values()), strict=True)
        try:
            base = base_rows(examples_of(pairs, self._pipeline.adapters, faults), self._pipeline, faults)
        except ClipVQAError:  # no label is usable, which Teach will say
            return None
        return QuestionLearner(base, self._folders[column]).fit(list(base)).apply(question)
