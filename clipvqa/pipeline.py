"""The public face of the stages: options in, answers out."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from PIL.Image import Image

from clipvqa.adapter import read_adapter
from clipvqa.cache import Cache
from clipvqa.data.folders import photos_in
from clipvqa.data.images import ImageInput, open_picture
from clipvqa.data.items import Item
from clipvqa.data.tables import cell_list, cell_text, is_blank
from clipvqa.data.text import PathLike
from clipvqa.data.vocabulary import read_vocabulary
from clipvqa.encoders.device import Hardware
from clipvqa.encoders.embedder import Embedder
from clipvqa.encoders.passes import within_memory
from clipvqa.encoders.registry import DEFAULT_MODEL
from clipvqa.errors import ClipVQAError
from clipvqa.prompting.answer_filter import AnswerFilter
from clipvqa.prompting.parser import Parser
from clipvqa.prompting.prompts import read_prompt_folder
from clipvqa.prompting.query import Query, read_templates
from clipvqa.prompting.rewriter import Rewriter
from clipvqa.prompting.t5 import T5
from clipvqa.prompting.template import as_typed
from clipvqa.prompting.templater import Templater
from clipvqa.result import CANNOT_TELL, Answer, Candidate, Statement, Trace
from clipvqa.scanning import Scan
from clipvqa.scoring.arrays import softmax
from clipvqa.scoring.base import Scores
from clipvqa.scoring.profile import find_profile
from clipvqa.scoring.registry import find_recipe
from clipvqa.scoring.tuned import Tuned
from clipvqa.stages import Stages, row_by_row

DEFAULT_TOP_K = 5
_DIGITS = 6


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
        adapter: PathLike | None = None,
        min_confidence: float = 0.0,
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
        if not 0 <= min_confidence <= 1:
            raise ClipVQAError(f"A confidence lies between 0 and 1, so {min_confidence} can't be the least. Try 0.5.")
        cache = Cache(cache_dir)
        hardware = Hardware(cache, device.lower(), precision.lower())
        demonstrations, wordings = read_prompt_folder(prompts)
        embedder = Embedder(str(model), cache, hardware)
        language = T5(str(t5 or kind.default_t5), cache, hardware)
        templater = Templater(Rewriter(language, demonstrations, cache), Parser(cache), template_method.lower())
        answer_filter = AnswerFilter(language, read_vocabulary(vocab), wordings, cache)
        scalars = find_profile(str(model), profile) if kind.uses_profile else {}
        plain = kind(embedder, answer_filter, wordings, scalars, keep or kind.default_keep)
        tuned = Tuned(plain, read_adapter(adapter, plain)) if adapter is not None else None
        self._stages = Stages(templater, read_templates(templates) if templates else {}, plain, tuned)
        self._min_confidence = min_confidence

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
        return row_by_row(items, lambda part: self._answer(part, top_k), _failed_answer)

    def scan(
        self, images: PathLike | Iterable[ImageInput], questions: Iterable[str | Item], *, top_k: int = DEFAULT_TOP_K
    ) -> Iterator[list[Answer]]:
        """For each photo in a folder, or each of several images, the answers to all questions.

        An unusable image gets answers with `error` set. An unusable question raises ClipVQAError.
        """
        _check_top_k(top_k)
        if isinstance(images, str | os.PathLike):
            images = photos_in(images)
        elif isinstance(images, bytes) or not isinstance(images, Iterable):
            images = [images]
        asked = list(_as_items(questions))
        for image, found in Scan(self._stages, asked).of(images):
            items = (replace(question, image=image) for question in asked)
            yield [self._result(item, scores, top_k) for item, scores in zip(items, found, strict=True)]

    def templates(self, questions: Iterable[str | Item]) -> Iterator[Statement]:
        """The template stage alone: one statement for each question, in order."""
        items = _as_items(questions)
        return row_by_row(items, self._statements, lambda item, error: Statement(item.question, error=error))

    def heatmap(self, image: ImageInput, answer: Answer) -> Image:
        """The image, lit where it supports the best candidate of an answer about it."""
        from clipvqa.heatmap import draw

        if not answer.candidates:
            raise ClipVQAError("This answer has no candidate to show. Give one without an error.")
        embedder = self._stages.scorers([Item(image, answer.question, answer.choices)])[0].recipe.embedder
        statement = embedder.embed_texts([[answer.candidates[0].prompt]])[0][0]
        with within_memory(embedder.name):
            return draw(embedder.encoder, open_picture(image).decode(), statement)

    def download(self) -> list[Path]:
        """Fetch the models that this pipeline may need, so that it works without a network."""
        recipe = self._stages.recipe
        recipe.embedder.tokens([""])  # an open_clip model fetches its tokenizer as it loads
        return [recipe.embedder.model.path, recipe.answer_filter.t5.checkpoint.path, *self._stages.templater.download()]

    def _answer(self, items: list[Item], top_k: int) -> list[Answer]:
        _check_top_k(top_k)
        scored = zip(items, self._stages.score(items), strict=True)
        return [self._result(item, scores, top_k) for item, scores in scored]

    def _result(self, item: Item, scores: Scores | str, top_k: int) -> Answer:
        """In place of scores there may be what went wrong."""
        _check_top_k(top_k)
        if isinstance(scores, str):
            return _failed_answer(item, scores)
        return _answer_of(item, scores, top_k, self._min_confidence)

    def _statements(self, items: list[Item]) -> list[Statement]:
        return list(map(_statement_of, items, self._stages.queries(items)))


def _as_items(questions: Iterable[str | Item]) -> Iterator[Item]:
    given = [questions] if isinstance(questions, str) else questions
    return (item if isinstance(item, Item) else Item("", item) for item in given)


def _check_top_k(top_k: int) -> None:
    if top_k < 1:
        raise ClipVQAError(f"Can't show the top {top_k} candidates. Give 1 or more.")


def _failed_answer(item: Item, error: str) -> Answer:
    """It keeps the choices and the template, so that `batch` can ask the same again from the results."""
    choices = tuple(map(cell_text, cell_list(item.choices))) or None
    template, negated = (None if is_blank(text) else str(text) for text in (item.template, item.negated))
    return Answer(
        item.path, item.question, template=template, negated=negated, id=item.id, error=error, choices=choices
    )


def _statement_of(item: Item, query: Query) -> Statement:
    template = query.template
    text, negated = template.text, template.negated
    if template.source != "user":
        text, negated = as_typed(text, item.question), negated and as_typed(negated, item.question)
    confidence = round(template.confidence, _DIGITS) if template.source == "t5" else None
    return Statement(item.question, query.question.kind.value, text, template.source, negated, confidence)


def _answer_of(item: Item, scores: Scores, top_k: int, min_confidence: float) -> Answer:
    query, kept, confidences = scores.case.query, scores.case.candidates, scores.confidences
    priors = softmax(kept.log_priors) if kept.log_priors else None
    best = tuple(
        Candidate(
            answer=kept.answers[n],
            confidence=round(float(confidences[n]), _DIGITS),
            prompt=scores.prompts[n],
            prior=None if priors is None else round(float(priors[n]), _DIGITS),
            image_score=round(float(scores.cosines[n]), _DIGITS),
        )
        for n in scores.ranking[:top_k]
    )
    statement = _statement_of(item, query)
    return Answer(
        item.path,
        item.question,
        id=item.id,
        answer=best[0].answer if best[0].confidence >= min_confidence else CANNOT_TELL,
        confidence=best[0].confidence,
        candidates=best,
        template=statement.template,
        kind=statement.kind,
        source=statement.source,
        negated=statement.negated,
        choices=query.choices or None,
        trace=Trace(kept.pool, kept.answers, tuple(kept.answers[n] for n in scores.shortlist)),
    )
