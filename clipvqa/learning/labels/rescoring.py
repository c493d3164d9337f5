"""Asking the rows of a result again, from their photos' stored vectors."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from clipvqa.base.batches import results_or_errors
from clipvqa.pipeline import Pipeline
from clipvqa.scoring.compiled import CompiledQuestion, Scores
from clipvqa.scoring.engine import score
from clipvqa.store.views import Views, photo_blocks
from clipvqa.tables.items import Item, Label
from clipvqa.tables.result_files import Column


def as_first_asked(items: Sequence[Item], pipeline: Pipeline) -> list[Item]:
    """Without the templates that the pipeline itself made. It makes them again, with the negation that results lack."""

    def bare(item: Item) -> Item:
        return Item("", item.question, item.choices)

    doubtful = {repr(bare(item)): bare(item) for item in items if item.template and not item.negated}
    made = {key: found.template for key, found in zip(doubtful, pipeline.templates(doubtful.values()), strict=True)}
    return [replace(i, template=None) if not i.negated and i.template == made.get(repr(bare(i))) else i for i in items]


def with_picks_as_asked(labelled: Sequence[tuple[Item, Label]], pipeline: Pipeline) -> list[tuple[Item, Label]]:
    """A picked row carries the template of its result, whoever made that."""
    picked = iter(as_first_asked([item for item, label in labelled if label.picked], pipeline))
    return [(next(picked) if label.picked else item, label) for item, label in labelled]


def compiled_columns(columns: Sequence[Column], pipeline: Pipeline) -> dict[Column, CompiledQuestion]:
    """Without those whose question can't be asked."""
    found = results_or_errors(as_first_asked([column.asked for column in columns], pipeline), pipeline.compile)
    return {column: question for column, question in zip(columns, found, strict=True) if not isinstance(question, str)}


def column_blocks(
    column: Column, places: Sequence[int], question: CompiledQuestion
) -> Iterator[tuple[list[int], Scores, Views]]:
    """The rows whose photos can be read, with their scores and vectors."""
    left = iter(places)
    for _, errors, views in photo_blocks(list(map(column.photo, places)), [question.embedder.photos]):
        if sound := [place for error, place in zip(errors, left, strict=False) if not error]:
            yield sound, score([question], views)[0], views[question.embedder.photos]
