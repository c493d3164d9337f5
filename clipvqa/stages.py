"""The stages, composed: from items to scores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, TypeVar

from clipvqa.data.images import open_picture
from clipvqa.data.items import Item
from clipvqa.errors import RowError
from clipvqa.prompting.answer_filter import Candidates
from clipvqa.prompting.query import OwnTemplates, Query, Request, read_request
from clipvqa.prompting.templater import Templater
from clipvqa.scoring.base import Case, Recipe, Scores
from clipvqa.scoring.tuned import Tuned

_CHUNK = 32  # rows that go through each stage together

Row = TypeVar("Row")
Result = TypeVar("Result")


class Scorer(NamedTuple):
    places: list[int]  # of the items that it answers
    recipe: Recipe  # which makes their cases
    score: Callable[[Sequence[Case]], list[Scores]]


@dataclass(frozen=True)
class Stages:
    templater: Templater
    own_templates: OwnTemplates
    recipe: Recipe
    tuned: Tuned | None = None

    def score(self, items: Sequence[Item]) -> list[Scores]:
        found: dict[int, Scores] = {}
        for places, recipe, score in self.scorers(items):  # which loads no model, so a faulty question fails quickly
            found.update(zip(places, score(self.cases([items[n] for n in places], recipe)), strict=True))
        return [found[n] for n in range(len(items))]

    def cases(self, items: Sequence[Item], recipe: Recipe) -> list[Case]:
        """Every stage before the question meets the image."""
        images = recipe.embedder.embed_images([open_picture(item.source) for item in items])
        return [Case(*asked, image) for asked, image in zip(self.prepare(items, recipe), images, strict=True)]

    def prepare(self, items: Sequence[Item], recipe: Recipe) -> list[tuple[Query, Candidates]]:
        """Every stage that depends on the question alone."""
        queries = self.queries(items)
        for choices in {query.choices or query.question.options for query in queries}:
            recipe.check_distinct(choices)
        return list(zip(queries, recipe.candidates(queries), strict=True))

    def scorers(self, items: Sequence[Item]) -> list[Scorer]:
        """An adapter answers the questions in its scope, and the plain recipe answers the others."""
        covered = [bool(self.tuned and self.tuned.covers(request.question)) for request in self.requests(items)]
        places = {answer: [n for n, found in enumerate(covered) if found is answer] for answer in (True, False)}
        scorers = [Scorer(places[False], self.recipe, self.recipe.score)]
        if self.tuned:
            scorers.append(Scorer(places[True], self.tuned.recipe, self.tuned.score))
        return [scorer for scorer in scorers if scorer.places]

    def requests(self, items: Sequence[Item]) -> list[Request]:
        return [read_request(item, self.own_templates) for item in items]

    def queries(self, items: Sequence[Item]) -> list[Query]:
        pairs = [(r, r.template or self.recipe.own_template(r.question)) for r in self.requests(items)]
        made = iter(self.templater.templates([request.question for request, template in pairs if not template]))
        return [Query(request.question, template or next(made), request.choices) for request, template in pairs]


def row_by_row(
    items: Iterable[Row],
    run: Callable[[list[Row]], list[Result]],
    failed: Callable[[Row, str], Result],
    size: int = _CHUNK,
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
    while chunk := list(islice(remaining, size)):
        yield from apart(chunk)


def results_or_errors(
    items: Iterable[Row], run: Callable[[list[Row]], list[Result]], size: int = _CHUNK
) -> Iterator[Result | str]:
    """As `row_by_row`, with a faulty row's message in place of its result."""
    return row_by_row(items, lambda chunk: list[Result | str](run(chunk)), lambda _, error: error, size)
