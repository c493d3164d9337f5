"""A result, answered again with what was taught."""

import json
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from itertools import chain, islice

from clipvqa.base.batches import results_or_errors
from clipvqa.learning.labels.rescoring import as_first_asked, column_blocks
from clipvqa.learning.labels.review import Review
from clipvqa.learning.labels.rounds import is_forgotten
from clipvqa.photos.fingerprints import fingerprint_of
from clipvqa.pipeline import DEFAULT_TOP_K, Pipeline
from clipvqa.results import long_cells, result_columns
from clipvqa.scoring.compiled import CompiledQuestion
from clipvqa.tables.cells import Row, cell_text, confidence_of
from clipvqa.tables.items import Item
from clipvqa.tables.output import writing_rows
from clipvqa.tables.result_files import Column
from clipvqa.tables.wide import KEYWORDS, keywords_cells

_ROWS = 10_000  # that are answered again at a time


def write_taught(review: Review, taught: Pipeline, forgotten: Collection[str]) -> None:
    """The result again, a block at a time, with new rows for the questions that an adapter answers.

    The photos with the `forgotten` fingerprints keep their first answers, since a wrong label has bent it around them.
    """
    results = review.results
    adapters = results_or_errors([column.asked for column in results.columns], taught.adapters.responsible)
    own = [c for c, adapted in zip(results.columns, adapters, strict=True) if getattr(adapted, "adapter", None)]
    names = list(dict.fromkeys(chain(chain.from_iterable(results.rows()), ["error", "learned", "made_with"])))
    names += ["objects"] * ("reading" in names and "objects" not in names)  # JSON has it only where it is filled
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
            if column.answer(n) and column.confidence(n) >= 0 and not is_forgotten(column, n, forgotten):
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
