"""Teach: a head from a review's labels, and every row answered again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from clipvqa.data.items import Item, identity, read_items, read_labels
from clipvqa.data.output import writing_rows
from clipvqa.errors import ClipVQAError
from clipvqa.labeling.review import Review
from clipvqa.pipeline import Pipeline
from clipvqa.results import Answer, result_columns
from clipvqa.training.tuning import Tuning, tune


def teach(review: Review, settings: dict[str, Any]) -> tuple[Tuning, Review]:
    """Tune a head, and unless it is withheld, answer every row again. `settings` are the Pipeline's."""
    if not review.read_labels()[0]:
        raise ClipVQAError("There is nothing to learn from yet. Label some rows under Review.")
    settings = {name: value for name, value in settings.items() if name != "adapter"}
    plain = Pipeline(**settings)
    items = _with_own_templates_only(review.items, plain)
    worded = {identity(item): item for item in items if item.template}
    labelled = [worded.get(identity(item), item) for item in read_items(review.labels_path)]
    pairs = zip(labelled, read_labels(review.labels_path), strict=True)
    tuning = tune(pairs, review.adapter_path, pipeline=plain, method="head")
    if tuning.adapter is None:
        return tuning, review
    # A scan would refuse a question that failed for every photo.
    has_faulty_question = set(map(_asked, review.items)) > {_asked(entry.item) for entry in review.entries}
    with writing_rows(review.taught_path, result_columns(items, False), len(items)) as write:
        tuned = Pipeline(adapter=tuning.adapter, **settings)
        answers = tuned.answer_many(items) if has_faulty_question else _answers(tuned, items)
        for item, answer in zip(items, answers, strict=True):
            write(replace(answer, image=item.path).to_dict())
    return tuning, Review(review.taught_path, review.images)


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
