"""The stages, composed: from items to scores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from clipvqa.data.images import open_picture
from clipvqa.data.items import Item
from clipvqa.errors import RowError
from clipvqa.prompting.query import OwnTemplates, Query, Request, read_request
from clipvqa.prompting.templater import Templater
from clipvqa.scoring.base import Case, Recipe, Scores
from clipvqa.scoring.tuned import Tuned

_CHUNK = 32  # rows that go through each stage together

Row = TypeVar("Row")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Stages:
    templater: Templater
    own_templates: OwnTemplates
    recipe: Recipe
    tuned: Tuned | None = None

    def score(self, items: Sequence[Item]) -> list[Scores]:
        """An adapter answers the questions in its scope, and the plain recipe answers the others."""
        requests = self.requests(items)  # first, so that a faulty one loads no model
        covered = [n for n, request in enumerate(requests) if self.tuned and self.tuned.covers(request.question)]
        found: dict[int, Scores] = {}
        if self.tuned and covered:
            cases = self.cases([items[n] for n in covered], self.tuned.recipe)
            found.update(zip(covered, self.tuned.score(cases), strict=True))
        if others := [n for n in range(len(items)) if n not in found]:
            cases = self.cases([items[n] for n in others], self.recipe)
            found.update(zip(others, self.recipe.score(cases), strict=True))
        return [found[n] for n in range(len(items))]

    def cases(self, items: Sequence[Item], recipe: Recipe) -> list[Case]:
        """Every stage before the question meets the image."""
        images = recipe.embedder.embed_images([open_picture(item.source) for item in items])
        queries = self.queries(items)
        for choices in {query.choices or query.question.options for query in queries}:
            recipe.check_distinct(choices)
        return list(map(Case, queries, recipe.candidates(queries), images))

    def requests(self, items: Sequence[Item]) -> list[Request]:
        return [read_request(item, self.own_templates) for item in items]

    def queries(self, items: Sequence[Item]) -> list[Query]:
        pairs = [(r, r.template or self.recipe.own_template(r.question)) for r in self.requests(items)]
        made = iter(self.templater.templates([request.question for request, template in pairs if not template]))
        return [Query(request.question, template or next(made), request.choices) for request, template in pairs]


def row_by_row(
    items: Iterable[Row], run: Callable[[list[Row]], list[Result]], failed: Callable[[Row, str], Result]
) -> Iterator[Result]:
    """One result for each item, in order, computed in chunks. A faulty row gets `failed`'s."""

    def apart(chunk: list[Row]) -> list[Result]:
        """Halve a chunk until its faulty rows stand alone. What the others have computed stays in the cache."""
        try:
            return run(chunk)
        except RowError as error:
            if len(chunk) == 1:
                return [failed(chunk[0], str(error))]
        return apart(chunk[: len(chunk) // 2]) + apart(chunk[len(chunk) // 2 :])

    remaining = iter(items)
    while chunk := list(islice(remaining, _CHUNK)):
        yield from apart(chunk)
