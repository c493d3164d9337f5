"""Every question about every photo, at the cost of each question once and each photo once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NoReturn

import numpy as np

from clipvqa.cache import Floats
from clipvqa.data.images import ImageInput, open_picture
from clipvqa.data.items import Item
from clipvqa.errors import ClipVQAError
from clipvqa.prompting.answer_filter import Candidates
from clipvqa.prompting.query import Query
from clipvqa.scoring.base import Case, Recipe, Scores
from clipvqa.stages import Stages, results_or_errors, row_by_row

_PHOTOS = 32  # embedded together
_PAIRS = 640  # scored together, so that their prompts share batches

Views = list[Floats]  # a photo's vectors for each scorer, since an adapter may have its own image tower


@dataclass(frozen=True)
class _Asked:
    scorer: int
    query: Query
    candidates: Candidates


class Scan:
    def __init__(self, stages: Stages, questions: Sequence[Item]) -> None:
        """An unusable question would fail for every photo, so it is refused here."""
        if not questions:
            raise ClipVQAError("There is no question to ask. Give at least one.")
        list(row_by_row(questions, stages.requests, _refuse))
        self._scorers = stages.scorers(questions)
        asked: dict[int, _Asked] = {}
        for n, (places, recipe, _) in enumerate(self._scorers):
            own = [questions[place] for place in places]
            prepared = row_by_row(own, partial(_prepare, stages, recipe), _refuse)
            asked |= {place: _Asked(n, *found) for place, found in zip(places, prepared, strict=True)}
        self._asked = [asked[n] for n in range(len(questions))]

    def of(self, photos: Iterable[ImageInput]) -> Iterator[tuple[ImageInput, list[Scores | str]]]:
        """Each photo with its scores for every question, or in their place what went wrong."""
        remaining = iter(photos)
        while chunk := list(islice(remaining, _PHOTOS)):
            seen = list(results_or_errors(chunk, self._views, _PHOTOS))
            pairs = ((asked, views) for views in seen if not isinstance(views, str) for asked in self._asked)
            scores = results_or_errors(pairs, self._score, _PAIRS)
            for photo, views in zip(chunk, seen, strict=True):
                yield photo, [views if isinstance(views, str) else next(scores) for _ in self._asked]

    def _views(self, photos: list[ImageInput]) -> list[Views]:
        pictures = list(map(open_picture, photos))
        by_scorer = [scorer.recipe.embedder.embed_images(pictures) for scorer in self._scorers]
        return [list(views) for views in zip(*by_scorer, strict=True)]

    def _score(self, pairs: list[tuple[_Asked, Views]]) -> list[Scores]:
        found: dict[int, Scores] = {}
        for n, scorer in enumerate(self._scorers):
            cases = {at: Case(a.query, a.candidates, views[n]) for at, (a, views) in enumerate(pairs) if a.scorer == n}
            found.update(zip(cases, scorer.score(list(cases.values())), strict=True))
        return [found[at] for at in range(len(pairs))]


def _prepare(stages: Stages, recipe: Recipe, questions: list[Item]) -> list[tuple[Query, Candidates]]:
    """Each question's longest prompt is embedded now, since the text tower may find it too long."""
    prepared, longest = stages.prepare(questions, recipe), []
    for query, candidates in prepared:
        prompts = recipe.prompts(Case(query, candidates, np.empty(0)), range(len(candidates.answers)))
        longest.append(prompts[np.argmax(list(map(len, recipe.embedder.tokens(prompts))))])
    recipe.embedder.embed_texts([longest])
    return prepared


def _refuse(question: Item, error: str) -> NoReturn:
    name = repr(str(question.question)[:60]) if question.question else "a row without a question"
    raise ClipVQAError(f"Can't ask {name}: {error}")
