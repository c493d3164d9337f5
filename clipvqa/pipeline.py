"""The stages, composed: options in, answers out."""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import asdict, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
from PIL.Image import Image

from clipvqa.arguments import (
    Questions,
    check_keep,
    check_min_confidence,
    check_top_k,
    each_image,
    each_path,
    each_text,
    name_of,
    question_items,
)
from clipvqa.base.arrays import Floats
from clipvqa.base.batches import batched, in_turns, row_by_row
from clipvqa.base.text import PathLike, user_path
from clipvqa.encoders.detector import DEFAULT_DETECTOR, Detector
from clipvqa.encoders.device import Hardware
from clipvqa.encoders.embedder import Embedder
from clipvqa.encoders.passes import within_memory
from clipvqa.errors import ClipVQAError
from clipvqa.learning.adapters.adapter import Adapter, Adapters
from clipvqa.learning.adapters.files import model_of_adapter, read_adapter
from clipvqa.photos.crops import full_size
from clipvqa.photos.folders import Listing
from clipvqa.photos.images import ImageInput, Picture, open_picture
from clipvqa.photos.thumbnails import with_boxes
from clipvqa.prompting.answer_filter import AnswerFilter
from clipvqa.prompting.lexicon import read_lexicon
from clipvqa.prompting.nouns import read_nouns
from clipvqa.prompting.prompts import read_prompt_folder
from clipvqa.prompting.query import read_templates
from clipvqa.prompting.reading import reading_of
from clipvqa.prompting.t5 import T5
from clipvqa.prompting.tags import Tags, question_of, read_tags
from clipvqa.prompting.templater import Templater
from clipvqa.results import Answer, Statement, answers_of, failed_answer, statement_of
from clipvqa.scoring.compiled import CompiledQuestion, Scores
from clipvqa.scoring.engine import score, score_rows
from clipvqa.scoring.given_boxes import GivenBoxes
from clipvqa.scoring.profile import bundled_profile, is_literal, read_profile
from clipvqa.scoring.recipe import Recipe
from clipvqa.scoring.registry import find_recipe
from clipvqa.scoring.sight import Looker
from clipvqa.store.cache import Cache
from clipvqa.store.provenance import provenance_of
from clipvqa.store.views import photo_blocks, photo_cells
from clipvqa.tables.answers import NOT_THERE
from clipvqa.tables.items import GivenItem, Item, as_items
from clipvqa.tables.predictions import LABELLED, TUNED
from clipvqa.tables.result_files import ResultFile
from clipvqa.tables.vocabulary import read_vocabulary

DEFAULT_TOP_K = 5
NO_DETECTOR = "none"


class Scored(NamedTuple):
    """One photo under one question."""

    picture: Picture
    vectors: Floats  # [views, width]
    scores: Scores


class Pipeline:
    """Answers questions about images. A model loads when a stage first misses the cache.

    The arguments are the command line's options of the same names. `model` may also be one that is loaded.
    Threads may share one: they take turns.
    """

    def __init__(
        self,
        recipe: str = "fused",
        *,
        model: Any = None,
        detector: str | None = None,
        boxes: PathLike | None = None,
        tags: Tags | None = None,
        t5: str | None = None,
        vocab: PathLike | Sequence[str] | None = None,
        keep: int | None = None,
        template_method: str = "auto",
        templates: PathLike | None = None,
        prompts: PathLike | None = None,
        profile: PathLike | None = None,
        adapter: PathLike | Sequence[PathLike] | None = None,
        min_confidence: float = 0.0,
        device: Any = "auto",
        precision: Any = "auto",
        cache_dir: PathLike | None = None,
    ) -> None:
        kind = find_recipe(recipe)
        detector, t5 = name_of("detector", detector), name_of("t5", t5)
        template_method = name_of("template_method", template_method) or "auto"
        if profile and not kind.uses_profile:
            raise ClipVQAError(f"The recipe {recipe} has no scalars to set. Leave out the profile, or use fused.")
        if not kind.uses_templates and (template_method != "auto" or (t5 and not keep)):
            raise ClipVQAError(f"The recipe {recipe} uses no template route and no T5. Leave those options out.")
        if not kind.uses_profile and (boxes or (detector or NO_DETECTOR).lower() != NO_DETECTOR):
            raise ClipVQAError(
                f"The recipe {recipe} looks at whole photos alone. Leave out the detector and the boxes."
            )
        check_keep(keep)
        check_min_confidence(min_confidence)
        cache = Cache(cache_dir and user_path(cache_dir))
        hardware = Hardware.asked_for(cache, device, precision)
        demonstrations, wordings = read_prompt_folder(prompts)
        scalars, fitted_for = read_profile(profile) if profile else (None, None)
        self.has_own_model = model is not None
        paths = each_path(adapter)
        if model is None or isinstance(model, str | os.PathLike):
            model = model or (model_of_adapter(paths[0]) if paths else fitted_for) or kind.default_model
            embedder = Embedder(str(model), cache, hardware)
        else:
            from clipvqa.encoders.in_memory import embedder_of

            embedder = embedder_of(model, cache, hardware)
        language = T5(t5 or kind.default_t5, cache, hardware)
        templater = Templater(language, demonstrations, cache, template_method.lower())
        answer_filter = AnswerFilter(language, read_vocabulary(vocab), wordings, cache)
        usual = scalars or (bundled_profile(embedder.known) if kind.uses_profile else {})
        own, words = read_templates(templates) if templates else {}, (wordings, read_lexicon(prompts))
        self.recipe = kind(embedder, templater, own, answer_filter, *words, usual, keep or kind.default_keep)
        self.recipe = _tagged(self.recipe, tags)
        name = detector or os.environ.get("CLIPVQA_DETECTOR") or DEFAULT_DETECTOR
        if name.lower() != NO_DETECTOR and not self.recipe.is_literal:
            looker = Looker(Detector(name, cache, hardware), read_nouns(prompts), GivenBoxes(boxes) if boxes else None)
            self.recipe = replace(self.recipe, looker=looker)
        elif boxes:
            raise ClipVQAError(
                "Boxes are for a look at single things. Leave out --detector none, or a profile of version 1."
            )
        learned = [read_adapter(path, self.recipe, scalars) for path in paths]
        if learned and not self.has_own_model and learned[0].profile and not is_literal(learned[0].profile):
            self.recipe = replace(self.recipe, profile=learned[0].profile)
        self.adapters = Adapters(self.recipe, learned)
        self.min_confidence, self._own_profile, self.lock = min_confidence, scalars, threading.RLock()

    def with_adapter(self, path: PathLike, forgotten: Iterable[str] = ()) -> "Pipeline":
        """This pipeline and one more adapter. The two share their loaded models.

        The photos with the `forgotten` fingerprints don't get their labels back from it.
        """
        added = replace(read_adapter(path, self.recipe, self._own_profile), forgotten=frozenset(forgotten))
        return self._with_adapters([*(adapted.adapter for adapted in self.adapters.each), added])

    def with_only(self, adapters: Iterable[PathLike]) -> "Pipeline":
        """With these adapters, as they are now, in place of its own."""
        return self._with_adapters([read_adapter(path, self.recipe, self._own_profile) for path in adapters])

    def _with_adapters(self, adapters: Sequence[Adapter]) -> "Pipeline":
        other = copy(self)
        other.adapters = Adapters(self.recipe, adapters)
        return other

    def of_whole_photos(self) -> "Pipeline":
        """This pipeline without its detector, for the methods that change the towers."""
        return self._with_recipe(replace(self.recipe, looker=None))

    def with_tags_of(self, results: ResultFile | None) -> "Pipeline":
        """Tags change each other's answers, so what learns from a file of them needs its list."""
        tags = results and not self.recipe.tags and not self.recipe.is_literal and results.made_with.get("tags")
        return self.with_tags(tags) if tags else self

    def with_tags(self, tags: Sequence[str]) -> "Pipeline":
        return self._with_recipe(_tagged(self.recipe, list(tags) or None))

    def tag_questions(self) -> list[Item]:
        return [question_of(tag, self.recipe.lexicon) for tag in self.recipe.tags]

    def _with_recipe(self, recipe: Recipe) -> "Pipeline":
        other = copy(self)
        other.recipe = recipe
        other.adapters = Adapters(other.recipe, [adapted.adapter for adapted in self.adapters.each])
        return other

    def readings(self, questions: Questions) -> list[str]:
        """How each question is read. No model loads."""
        return list(map(reading_of, row_by_row(question_items(questions), self.adapters.queries, _refuse)))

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
        check_top_k(top_k)
        (scored,) = self.score(items := [Item(image, question, choices, template)])
        return next(self.results(items, [scored], top_k)).showing(scored.picture)

    def answer_many(self, items: Iterable[GivenItem], *, top_k: int = DEFAULT_TOP_K) -> Iterator[Answer]:
        """One answer for each item, in order. An unusable item gets an answer with `error` set."""
        return row_by_row(as_items(items), lambda part: self._answer(part, top_k), failed_answer)

    def scan(
        self, images: PathLike | Iterable[ImageInput], questions: Questions = (), *, top_k: int = DEFAULT_TOP_K
    ) -> Iterator[list[Answer]]:
        """For each photo in a folder, or each of several images, the answers to all questions, and then to all tags.

        `questions` may be a file of them, or a dict from ids to them.
        An unusable image gets answers with `error` set. An unusable question raises ClipVQAError.
        """
        check_top_k(top_k)
        compiled, learned = (
            self.compile_for_scan(asked := [*question_items(questions), *self.tag_questions()]),
            self.learned(),
        )
        photos = Listing.of(images) if isinstance(images, str | os.PathLike) else each_image(images)
        blocks = photo_blocks(photos, (question.embedder.photos for question in compiled))
        for block, scored in in_turns(((block, score(compiled, block.views)) for block in blocks), self.lock):
            paths = [Item(image, "").path for image, error in zip(block.images, block.errors, strict=True) if not error]
            cells = photo_cells(block.digests, learned) | {"image": paths}
            each = (answers_of(*own, top_k, self.min_confidence, cells) for own in zip(asked, scored, strict=False))
            rows = map(list, zip(*each, strict=True))
            for image, error in zip(block.images, block.errors, strict=True):
                yield [failed_answer(replace(item, image=image), error) for item in asked] if error else next(rows)

    def templates(self, questions: Questions) -> Iterator[Statement]:
        """The template stage alone: one statement for each question, in order."""
        items = question_items(questions)
        return row_by_row(items, self._statements, lambda item, error: Statement(item.question, error=error))

    def embed_images(self, images: ImageInput | Iterable[ImageInput], *, regions: bool = False) -> Floats:
        """The base model's unit vectors, [images, width]. With `regions`, [images, views, width], the whole first."""
        found = []
        for part in batched(each_image(images), 32):
            with self.lock:
                vectors = self.recipe.embedder.photos.of(list(map(open_picture, part))).vectors
            found.append(vectors if regions else vectors[:, 0].copy())
        return np.concatenate(found) if found else np.empty((0,) * (2 + regions), np.float32)

    def embed_texts(self, texts: str | Iterable[str]) -> Floats:
        """Unit vectors in the images' space, [texts, width]."""
        with self.lock:
            found = self.recipe.embedder.embed_texts(each_text(texts))
        return found if len(found) else np.empty((0, 0), np.float32)

    def heatmap(self, image: ImageInput, answer: Answer) -> Image:
        """The image with the boxes that an answer rests on, or else lit where it supports the answer."""
        from clipvqa.encoders.heatmap import draw

        if not isinstance(answer, Answer) or not answer.candidates:
            raise ClipVQAError("There is no candidate to show. Give an Answer without an error.")
        asked = [Item(image, answer.question, answer.choices)]
        (embedder,), (adapted,) = self.adapters.embedders(asked), self.adapters.responsible(asked)
        found = max(answer.sought, key=lambda match: match.probability) if answer.logic else None
        if answer.objects or answer.answer == NOT_THERE or (found and found.probability < 0.5 and not adapted):
            picture = open_picture(image)
            return with_boxes(picture.decode(), full_size(picture), list(map(asdict, answer.objects)), dimmed=True)
        with self.lock, within_memory(embedder.name):
            (statement,) = embedder.embed_texts([found.prompt if found else answer.candidates[0].prompt])
            # The probability is from before an adapter's correction.
            marks = (found.thing + f": {found.probability:.0%}" * (not adapted), found.region) if found else ("", 0)
            return draw(embedder.encoder, open_picture(image).decode(), statement, *marks)

    def made_with(self) -> dict[str, Any]:
        """For a file of results to keep, once its first row is scored."""
        embedder, adapters = self.recipe.embedder, self._adapter_names
        facts = {"model": embedder.name, "recipe": self.recipe.name, "adapters": list(adapters.values())}
        looker = self.recipe.looker
        facts |= {"detector": looker.detector.name if looker else NO_DETECTOR}
        facts |= {"boxes": user_path(looker.given.name).name} if looker and looker.given else {}
        facts |= {"tags": list(self.recipe.tags)} if self.recipe.tags else {}
        facts |= {"adapter_digests": list(adapters)} if adapters else {}
        if "model" in vars(embedder):  # else no row was scored, and it may not be on disk
            facts |= {"revision": embedder.model.revision, "weights": embedder.weights_digest[:16]}
        return {"version": 1, **facts}

    def lacks(self, results: ResultFile, besides: str = "") -> str | None:
        """The options that made a file of results and that it was not given, if those are known."""
        embedder = self.recipe.embedder
        made, own = provenance_of(results, embedder.cache), self._adapter_names
        used = zip_longest(made.get("adapters", ()), made.get("adapter_digests", ()))
        flags = [f"--adapter {n}" for n, d in used if n != besides and (d not in own if d else n not in own.values())]
        is_named_alike = Path(made.get("model", embedder.name)).name == Path(embedder.name).name
        if not (embedder.weights_digest.startswith(made["weights"]) if "weights" in made else is_named_alike):
            flags.append(f"--model {made.get('model')}")
        flags += [f"--recipe {made.get('recipe')}"] * (made.get("recipe", self.recipe.name) != self.recipe.name)
        now = self.made_with()
        for name in ("detector", "boxes") if "adapt" not in made else ():
            flags += (
                [f"--{name} {made[name]}"]
                if name in made and Path(made[name]).name != Path(now.get(name, "")).name
                else []
            )
        return " ".join(flags + [f"--adapt {made.get('adapt')}"] * ("adapt" in made)) or None

    def learned(self) -> dict[str, str]:
        """How the adapters learned from each of their photos, by its digest."""
        each = sorted((own.adapter for own in self.adapters.each), key=lambda own: bool(own.weights or own.head))
        return {photo: TUNED if own.weights or own.head else LABELLED for own in each for photo in own.photos}

    @property
    def _adapter_names(self) -> dict[str, str]:
        return {own.adapter.digest[:16]: user_path(own.adapter.name).name for own in self.adapters.each}

    def download(self) -> list[Path]:
        """Fetch the models that this pipeline may need, so that it works without a network."""
        recipe = self.recipe
        recipe.embedder.tokens([""])  # an open_clip model fetches its tokenizer as it loads
        paths = [recipe.embedder.model.path, *([recipe.looker.detector.checkpoint.path] if recipe.looker else [])]
        return [*paths, recipe.answer_filter.t5.checkpoint.path, *recipe.templater.download()]

    def compile(self, items: Sequence[Item]) -> list[CompiledQuestion]:
        """An adapter answers the questions in its scope, and the plain recipe answers the others."""
        with self.lock:
            return self.adapters.compile_many(items)

    def score(self, items: Sequence[Item]) -> list[Scored]:
        """Each item's photo under its own question. A faulty question or photo fails before T5 loads."""
        embedders, pictures = self.adapters.embedders(items), [open_picture(item.source) for item in items]
        images: dict[int, Floats] = {}
        with self.lock:
            for source in dict.fromkeys(embedder.photos for embedder in embedders):
                own = [n for n, embedder in enumerate(embedders) if embedder.photos is source]
                images.update(zip(own, source.of([pictures[n] for n in own]).vectors, strict=True))
            vectors = [images[n] for n in range(len(items))]
            scores = score_rows(self.compile(items), vectors, pictures)
        return list(map(Scored, pictures, vectors, scores))

    def compile_for_scan(self, questions: Sequence[Item]) -> list[CompiledQuestion]:
        """An unusable question would fail for every photo, so it is refused here."""
        if not questions:
            raise ClipVQAError("There is no question to ask. Give at least one.")
        list(row_by_row(questions, self.recipe.queries, _refuse))
        with self.lock:
            return list(row_by_row(questions, lambda part: [q.checked() for q in self.compile(part)], _refuse))

    def results(self, items: Sequence[Item], scored: Sequence[Scored | str], top_k: int) -> Iterator[Answer]:
        """In place of a row's scores there may be what went wrong."""
        check_top_k(top_k)
        learned = self.learned()
        for item, row in zip(items, scored, strict=True):
            if isinstance(row, str):
                yield failed_answer(item, row)
            else:
                photo = photo_cells([row.picture.digest], learned) | {"image": [item.path]}
                yield from answers_of(item, row.scores[None], top_k, self.min_confidence, photo)

    def _answer(self, items: list[Item], top_k: int) -> list[Answer]:
        check_top_k(top_k)
        return list(self.results(items, self.score(items), top_k))

    def _statements(self, items: list[Item]) -> list[Statement]:
        with self.lock:
            return list(map(statement_of, items, self.recipe.templated(items)))


def given_or_default(pipeline: Pipeline | None) -> Pipeline:
    if not isinstance(pipeline, Pipeline | None):
        raise ClipVQAError(f"`pipeline` can't be of type {type(pipeline).__name__}. Give Pipeline(...).")
    return pipeline or Pipeline()


def _tagged(recipe: Recipe, tags: Tags | None) -> Recipe:
    if tags is not None and recipe.is_literal:
        raise ClipVQAError("Tags are for the recipe fused, with a profile of today's. Ask questions instead.")
    return replace(recipe, tags=() if tags is None else read_tags(tags))


def _refuse(question: Item, error: str) -> NoReturn:
    name = repr(str(question.question)[:60]) if question.question else "a row without a question"
    raise ClipVQAError(f"Can't ask {name}: {error}")
