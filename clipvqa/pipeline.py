"""The stages, composed."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np

from clipvqa.cache import Cache, Floats
from clipvqa.data.images import ImageInput, open_picture
from clipvqa.data.items import Item
from clipvqa.data.text import PathLike
from clipvqa.data.vocabulary import read_vocabulary
from clipvqa.encoders.device import Hardware
from clipvqa.encoders.embedder import Embedder
from clipvqa.encoders.registry import DEFAULT_MODEL
from clipvqa.errors import ClipVQAError, RowError
from clipvqa.prompting.answer_filter import AnswerFilter, Candidates
from clipvqa.prompting.parser import Parser
from clipvqa.prompting.prompts import read_prompt_folder
from clipvqa.prompting.query import Query, Request, read_request, read_templates
from clipvqa.prompting.rewriter import Rewriter
from clipvqa.prompting.t5 import T5
from clipvqa.prompting.template import as_typed
from clipvqa.prompting.templater import Templater
from clipvqa.result import Answer, Candidate, Statement, Trace
from clipvqa.scoring.base import Scores
from clipvqa.scoring.profile import find_profile
from clipvqa.scoring.registry import find_recipe

DEFAULT_TOP_K = 5
_CHUNK = 32  # rows that go through each stage together
_DIGITS = 6

Result = TypeVar("Result")


class Pipeline:
    """Answers questions about images. A model loads when a stage first misses the cache.

    The arguments are the command line's options of the same names.
    """

    def __init__(
        self,
        recipe: str = "fused",
        *,
        model: str = DEFAULT_MODEL,
        t5: str | None = None,
        vocab: PathLike | Sequence[str] | None = None,
        keep: int | None = None,
        template_method: str = "auto",
        templates: PathLike | None = None,
        prompts: PathLike | None = None,
        profile: PathLike | None = None,
        device: str = "auto",
        precision: str = "auto",
        cache_dir: PathLike | None = None,
    ) -> None:
        kind = find_recipe(recipe)
        if profile and not kind.uses_profile:
            raise ClipVQAError(f"The recipe {recipe} has no scalars to set. Leave out the profile, or use fused.")
        if not kind.uses_templates and (template_method != "auto" or (t5 and not keep)):
            raise ClipVQAError(f"The recipe {recipe} uses no template route and no T5. Leave those options out.")
        if keep is not None and keep < 1:
            raise ClipVQAError(f"The filter can't keep {keep} answers. Give 1 or more.")
        cache = Cache(cache_dir)
        hardware = Hardware(cache, device.lower(), precision.lower())
        demonstrations, wordings = read_prompt_folder(prompts)
        self._embedder = Embedder(str(model), cache, hardware)
        self._t5 = T5(str(t5 or kind.default_t5), cache, hardware)
        self._templater = Templater(Rewriter(self._t5, demonstrations, cache), Parser(cache), template_method.lower())
        self._own_templates = read_templates(templates) if templates else {}
        answer_filter = AnswerFilter(self._t5, read_vocabulary(vocab), wordings, cache)
        scalars = find_profile(str(model), profile) if kind.uses_profile else {}
        self._recipe = kind(self._embedder, answer_filter, wordings, scalars, keep or kind.default_keep)

    def answer(
        self,
        image: ImageInput,
        question: str,
        *,
        choices: str | Sequence[str] | None = None,
        template: str | None = None,
        top_k: int = DEFAULT_TOP_K,
    ) -> Answer:
        """Raises ClipVQAError if the image or the question is unusable."""
        return self._answer([Item(image, question, choices, template)], top_k)[0]

    def answer_many(self, items: Iterable[Item], *, top_k: int = DEFAULT_TOP_K) -> Iterator[Answer]:
        """One answer for each item, in order. An unusable item gets an answer with `error` set."""
        remaining = iter(items)
        while chunk := list(islice(remaining, _CHUNK)):
            yield from _apart(chunk, lambda part: self._answer(part, top_k), _blank_answer)

    def templates(self, questions: Iterable[str | Item]) -> Iterator[Statement]:
        """The template stage alone: one statement for each question, in order."""
        remaining = (item if isinstance(item, Item) else Item("", item) for item in questions)
        while chunk := list(islice(remaining, _CHUNK)):
            yield from _apart(chunk, self._statements, lambda item, error: Statement(item.question, error=error))

    def download(self) -> list[Path]:
        """Fetch the models that this pipeline may need, so that it works without a network."""
        self._embedder.tokens([""])  # an open_clip model fetches its tokenizer as it loads
        folders = [self._embedder.model.path, self._t5.checkpoint.path]
        return folders + self._templater.download()

    def _answer(self, items: list[Item], top_k: int) -> list[Answer]:
        if top_k < 1:
            raise ClipVQAError(f"Can't show the top {top_k} candidates. Give 1 or more.")
        queries, candidates, images = self._prepare(items)
        scores = self._recipe.score(queries, candidates, images)
        return [_answer_of(*parts, top_k) for parts in zip(items, queries, candidates, scores, strict=True)]

    def _prepare(self, items: Sequence[Item]) -> tuple[list[Query], list[Candidates], list[Floats]]:
        """Every stage before the question meets the image."""
        requests = [self._request(item) for item in items]  # first, so that a faulty one loads no model
        images = self._embedder.embed_images([open_picture(item.source) for item in items])
        queries = self._queries(requests)
        for choices in {query.choices or query.question.options for query in queries}:
            self._recipe.check_distinct(choices)
        return queries, self._recipe.candidates(queries), images

    def _statements(self, items: list[Item]) -> list[Statement]:
        queries = self._queries([self._request(item) for item in items])
        return [_statement_of(item, query) for item, query in zip(items, queries, strict=True)]

    def _request(self, item: Item) -> Request:
        return read_request(item, self._own_templates)

    def _queries(self, requests: Sequence[Request]) -> list[Query]:
        given = [request.template or self._recipe.own_template(request.question) for request in requests]
        pairs = list(zip(requests, given, strict=True))
        made = iter(self._templater.templates([request.question for request, template in pairs if not template]))
        return [Query(request.question, template or next(made), request.choices) for request, template in pairs]


def _apart(
    items: list[Item], run: Callable[[list[Item]], list[Result]], failed: Callable[[Item, str], Result]
) -> list[Result]:
    """Halve a chunk until its faulty rows stand alone. What the others have computed stays in the cache."""
    try:
        return run(items)
    except RowError as error:
        if len(items) == 1:
            return [failed(items[0], str(error))]
    half = len(items) // 2
    return _apart(items[:half], run, failed) + _apart(items[half:], run, failed)


def _blank_answer(item: Item, error: str | None = None) -> Answer:
    path = os.fspath(item.image) if isinstance(item.image, str | os.PathLike) else None
    return Answer(path, item.question, id=item.id, error=error)


def _statement_of(item: Item, query: Query) -> Statement:
    template = query.template
    text, negated = template.text, template.negated
    if template.source != "user":
        text, negated = as_typed(text, item.question), negated and as_typed(negated, item.question)
    confidence = round(template.confidence, _DIGITS) if template.source == "t5" else None
    return Statement(item.question, query.question.kind.value, text, template.source, negated, confidence)


def _answer_of(item: Item, query: Query, kept: Candidates, scores: Scores, top_k: int) -> Answer:
    # Rounding and a stable sort give a tie to the earlier candidate, whatever the batch.
    order = np.argsort(-scores.confidences.round(_DIGITS), kind="stable")[:top_k]
    best = tuple(
        Candidate(
            answer=kept.answers[n],
            confidence=round(float(scores.confidences[n]), _DIGITS),
            prompt=scores.prompts[n],
            prior=None if scores.priors is None else round(float(scores.priors[n]), _DIGITS),
            image_score=round(float(scores.cosines[n]), _DIGITS),
        )
        for n in order
    )
    statement = _statement_of(item, query)
    return replace(
        _blank_answer(item),
        answer=best[0].answer,
        confidence=best[0].confidence,
        candidates=best,
        template=statement.template,
        kind=statement.kind,
        source=statement.source,
        negated=statement.negated,
        trace=Trace(kept.pool, kept.answers, tuple(kept.answers[n] for n in scores.shortlist)),
    )
