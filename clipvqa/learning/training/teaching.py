"""The page's loop: the next rows to label, and Teach, which learns from the labels and answers the rows again."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import chain, islice

from clipvqa.base.batches import results_or_errors
from clipvqa.errors import ClipVQAError
from clipvqa.learning.labels.examples import Faults, examples_of
from clipvqa.learning.labels.picking import doubts_of, pick_rows
from clipvqa.learning.labels.question_verdicts import ENOUGH_LABELS
from clipvqa.learning.labels.rescoring import as_first_asked, column_blocks, compiled_columns
from clipvqa.learning.labels.review import Place, Review
from clipvqa.learning.labels.unlabelled import sample_of
from clipvqa.learning.labels.verdict import ENOUGH_ROWS
from clipvqa.learning.training.corrections import QuestionLearner, base_rows
from clipvqa.learning.training.fit_probe import Folder, observe
from clipvqa.learning.training.tuning import Tuning, tune
from clipvqa.photos.fingerprints import fingerprint_of
from clipvqa.pipeline import DEFAULT_TOP_K, Pipeline
from clipvqa.results import long_cells, result_columns
from clipvqa.scoring.compiled import CompiledQuestion
from clipvqa.tables.cells import Row, cell_text, confidence_of
from clipvqa.tables.items import Item, Label, asked_key
from clipvqa.tables.output import writing_rows
from clipvqa.tables.result_files import Column
from clipvqa.tables.wide import KEYWORDS, keywords_cells

_FEWEST_TO_STEER = 4  # labels of a question, from which they steer its picks
_ROWS = 10_000  # that are answered again at a time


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
            rows = [row for c in columns for row in doubts_of(c, done[c], count, questions[c])]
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


def teach(review: Review, pipeline: Pipeline) -> Tuning:
    """Tune on top of the pipeline's adapters, and answer again. If all of it does worse, the first answers return."""
    if flags := pipeline.lacks(review.results, besides=review.files.adapter.name):
        raise ClipVQAError(
            f"These answers were made with {flags}. Start the page with that too, to teach on top of them."
        )
    review.read_labels()
    labelled, thin = _enough(review)
    with review.files.replacing_taught(), pipeline.lock:
        tuning = tune(labelled, review.files.adapter, pipeline=pipeline, method="head", results=review.results)
        if tuning.adapter:
            write_taught(review, pipeline)
    review.read_taught()
    left_out = [f"{question!r} is left as it was: it needs {ENOUGH_LABELS} labels." for question in thin]
    return replace(tuning, cautions=[*tuning.cautions, *left_out])


def apply_again(review: Review, pipeline: Pipeline) -> None:
    """What was taught holds for a new scan too, if it still can."""
    review.read_taught()
    if review.is_outdated:
        with suppress(ClipVQAError), pipeline.lock:
            write_taught(review, pipeline)
        review.read_taught()


def write_taught(review: Review, pipeline: Pipeline) -> None:
    """The result again, a block at a time, with new rows for the questions that the review's adapter answers."""
    results, taught = review.results, pipeline.with_tags_of(review.results).with_adapter(review.files.adapter)
    adapters = results_or_errors([column.asked for column in results.columns], taught.adapters.responsible)
    own = [c for c, adapted in zip(results.columns, adapters, strict=True) if getattr(adapted, "adapter", None)]
    names = list(dict.fromkeys(chain(chain.from_iterable(results.rows()), ["error", "learned", "made_with"])))
    learned = {fingerprint_of(photo): how for photo, how in taught.learned().items()}
    ids = [Item("", "", "a,b", id=given) for (given,) in results.parts[0].ids.values]
    types = {part.wide.confidence: float for part in results.parts if part.wide} or result_columns(ids, "kind" in names)
    tags = [tag for tag in results.made_with.get("tags", ()) if tag in names and KEYWORDS in names]
    first, stored = {"made_with": json.dumps(taught.made_with())}, results.rows()

    @cache
    def compiled(asked: Column, template: str | None, negated: str | None) -> tuple[Item, CompiledQuestion]:
        (item,) = as_first_asked([replace(asked.asked, template=template, negated=negated)], taught)
        return item, taught.compile([item])[0]

    def answer_again(column: Column, rows: dict[int, Row], start: int) -> None:
        places, wide = defaultdict(list), column.part.wide
        for n in range(*column.rows.searchsorted([start, start + len(rows)])):
            if column.answer(n) and column.confidence(n) >= 0:
                row = column.part.cells(column.part.said.codes[column.rows[n]])
                places[cell_text(row.get("template")) or None, cell_text(row.get("negated")) or None].append(n)
        for templates, same in places.items():
            item, question = compiled(column, *templates)
            for part, scores, _ in column_blocks(column, same, question):
                found = long_cells(item, scores, DEFAULT_TOP_K, taught.min_confidence, "kind" in names)
                found = (
                    {
                        wide.name: found["answer"],
                        wide.confidence: found["confidence"],
                        f"{wide.name} objects": found["objects"],
                    }
                    if wide
                    else found
                )
                for name in found if wide else found.keys() - {"id"}:
                    for n, cell in zip(part, found[name], strict=True):
                        rows[column.rows[n]][name] = cell

    review.files.keep_edits()
    with writing_rows(review.files.taught, {name: types.get(name, str) for name in names}, results.size) as write:
        for start in range(0, results.size, _ROWS):
            rows = dict(enumerate(islice(stored, _ROWS), start))
            for column in own:
                answer_again(column, rows, start)
            for row in rows.values():
                row |= {KEYWORDS: keywords_cells(tags, {tag: [row.get(tag)] for tag in tags})[0]} if tags else {}
                row |= {"learned": learned.get(row.get("fingerprint", "")), "made_with": first.pop("made_with", None)}
                write({n: confidence_of(row.get(n)) if types.get(n) is float else row.get(n) for n in names})
    review.files.write_receipt()


def _enough(review: Review) -> tuple[list[tuple[Item, Label]], list[str]]:
    """The labels to learn from, and the questions that have too few. Many such questions may learn together."""
    filled = [(item, label) for item, label in review.labelled if label.answers]
    counts = Counter(asked_key(item) for item, _ in filled)
    thin = [item.question for item, _ in filled if counts[asked_key(item)] < ENOUGH_LABELS]
    thin = thin if len(thin) < ENOUGH_ROWS else []
    if len(thin) == len(filled):
        raise ClipVQAError(f"There is too little to learn from yet. Label {ENOUGH_LABELS} rows of a question or more.")
    pairs = []
    for (item, label), places in zip(
        review.labelled, review.results.places(i for i, _ in review.labelled), strict=True
    ):
        asked = places[0][0].item(places[0][1]) if places else item  # with its template, which older labels lack
        if item.fingerprint:  # whose photo is found by its content
            asked = replace(asked, image=item.image, folder=item.folder, replaced_by=item.replaced_by)
        pairs.append((asked, replace(label, picked=True, answers=() if item.question in thin else label.answers)))
    return pairs, list(dict.fromkeys(thin))
