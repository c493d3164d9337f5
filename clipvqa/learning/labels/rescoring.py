"""Asking the rows of a result again, from their photos' stored vectors."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from clipvqa.base.arrays import Floats
from clipvqa.base.batches import batched, results_or_errors
from clipvqa.encoders.blocks import BLOCK
from clipvqa.encoders.listed import ListedPhotos
from clipvqa.pipeline import Pipeline
from clipvqa.scoring.compiled import CompiledQuestion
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
    column: Column, places: Sequence[int], question: CompiledQuestion, photos: ListedPhotos
) -> Iterator[tuple[list[int], Floats]]:
    """The rows whose photos can be read, with their vectors."""
    for part in batched(places, BLOCK):
        images, errors = photos.vectors(list(map(column.photo, part)), question.embedder)
        if len(images):
            yield [place for place, error in zip(part, errors, strict=True) if not error], images
