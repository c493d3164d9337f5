"""Ranking a folder's photos by words, by example photos, or by both. Every photo is scored, so the search is exact."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass

import numpy as np

from clipvqa.base.arrays import Floats, sigmoid
from clipvqa.base.digests import digest
from clipvqa.base.progress import log
from clipvqa.base.terminal import printable
from clipvqa.base.text import PathLike, user_path
from clipvqa.encoders.blocks import Tick
from clipvqa.errors import ClipVQAError
from clipvqa.evaluation.marks import is_polar
from clipvqa.jobs.sweep import Measure, sweep
from clipvqa.photos.folders import Skipped, photos_in
from clipvqa.photos.images import ImageInput
from clipvqa.pipeline import Pipeline
from clipvqa.prompting.prompts import as_prompt
from clipvqa.scoring.sighting import LOGIT_SCALE, view_matches
from clipvqa.tables.items import Item

_LONGEST_THING = 4  # words; a longer phrase describes a scene
_A_PHOTO_OF = re.compile(r"^(?:an? )?(?:photo|picture|image)s? (?:of|with|showing) ", re.IGNORECASE)


@dataclass(frozen=True)
class Found:
    image: str  # its path, starting as the folder's was given
    score: float


def find(
    folder: PathLike,
    query: str | None = None,
    *,
    like: ImageInput | Iterable[ImageInput] = (),
    count: int = 20,
    pipeline: Pipeline | None = None,
) -> list[Found]:
    """The best `count` photos, best first. `query` is a word, a description or a yes/no question.

    The score is the probability of yes for a thing or a question, and a cosine for a description or examples.
    For words and examples together, it is the mean of both, each in standard deviations above the folder's mean.
    """
    return find_photos(pipeline or Pipeline(), folder, query, like, count)


def find_photos(
    pipeline: Pipeline,
    folder: PathLike,
    query: str | None,
    like: ImageInput | Iterable[ImageInput],
    count: int,
    tick: Tick | None = None,
) -> list[Found]:
    if count < 1:
        raise ClipVQAError(f"Can't find {count} photos. Give 1 or more.")
    if not (top := user_path(folder)).is_dir():
        raise ClipVQAError(f"There is no folder {folder}. Give the folder that holds the photos.")
    with pipeline.lock:
        examples, query = pipeline.embed_images(like), (query or "").strip()
        asked = _as_question(query, pipeline) if query else None
        measures = [_by_examples(examples.mean(0), pipeline)] if len(examples) else []
        measures += [_by_question(asked, pipeline) if asked else _by_description(query, pipeline)] if query else []
    if not measures:
        raise ClipVQAError("There is nothing to look for. Give some words, or an example photo.")
    paths = list(photos_in(top.absolute(), skipped := Skipped()))
    skipped.say_folders()
    skipped.say_photos()
    swept = [sweep(top.absolute(), paths, measure, pipeline.lock, tick) for measure in measures]
    values, faults = np.array([own for own, _ in swept], np.float64), swept[0][1]
    if faults:
        log.warning("Photos that can't be read are left out: %d. %s", len(faults), printable(faults[0]))
    if not len(sound := np.flatnonzero(~np.isnan(values).any(0))):
        raise ClipVQAError(f"{folder} holds no photo that can be read. Give a folder with files such as .jpg or .png.")
    values = values[:, sound]
    if len(measures) > 1:
        values = (values - values.mean(1, keepdims=True)) / values.std(1, keepdims=True).clip(min=1e-9)
    order, start = values.mean(0), len(str(top.absolute() / "_")) - 1
    scores = sigmoid(order) if asked and len(measures) == 1 else order
    best = np.argsort(-order, kind="stable")[:count]
    return [Found(str(top / paths[sound[n]][start:]), round(float(scores[n]), 6)) for n in best]


def _by_examples(mean: Floats, pipeline: Pipeline) -> Measure:
    return Measure(pipeline.recipe.embedder, f"like {digest(mean.tobytes())}", lambda images: images[:, 0] @ mean)


def _by_description(query: str, pipeline: Pipeline) -> Measure:
    (text,) = pipeline.embed_texts([as_prompt(query)])

    def whole_and_best(images: Floats) -> Floats:
        cosines = view_matches(images, text[None])[..., 0] / LOGIT_SCALE
        return np.asarray(cosines[:, 0] + cosines.max(1)) / 2

    return Measure(pipeline.recipe.embedder, f"description {digest(text.tobytes())}", whole_and_best)


def _by_question(item: Item, pipeline: Pipeline) -> Measure:
    """Its values are the log-odds of yes, which still differ where probabilities round to 1."""
    (question,) = pipeline.compile_for_scan([item])
    yes = [answer.lower() for answer in question.answers].index("yes")

    def odds(images: Floats) -> Floats:
        scores = question.score(question.embedder.hardware.place(images))
        chances = scores.confidences[:, yes].clip(1e-12, 1 - 1e-12)
        return np.asarray(np.log(chances / (1 - chances)))

    texts = question.texts(np.ones((1, len(question.answers)), bool))
    made_of = [repr(question.query), question.candidates.logits, digest(question.embed(texts).tobytes())]
    adapters = [adapted.adapter.digest for adapted in pipeline.adapters.each]
    scoring = [type(question).__name__, question.profile, asdict(question.wordings), adapters]
    return Measure(question.embedder, digest([made_of, scoring]), odds)


def _as_question(query: str, pipeline: Pipeline) -> Item | None:
    """A thing or a quality is asked as a question, for the same scores and adapters. None for a description."""
    item, words = Item("", query), query.lower().split()
    if "?" in query or (len(words) > 2 and words[0] in ("is", "are", "does")):
        if not is_polar(item):
            raise ClipVQAError(f"{query!r} is no yes/no question. Ask one, or describe what the photos show.")
        return item
    phrase = _A_PHOTO_OF.sub("", query).rstrip(".!")
    quality, presence = Item("", f"Is it {phrase}?"), Item("", f"Is there {phrase}?")
    as_quality, as_presence = pipeline.recipe.queries([quality, presence])
    if as_quality.captions and is_polar(quality):
        return quality
    sought, (adapted,) = as_presence.sought, pipeline.adapters.responsible([presence])
    is_short = sought and all(len(thing.split()) <= _LONGEST_THING for thing in sought.things)
    return (
        presence if sought and (is_short or adapted or re.search(r"\b(?:no|not|without)\b", phrase.lower())) else None
    )
