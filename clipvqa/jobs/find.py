"""Ranking a folder's photos by words, by example photos, or by both. Every photo is scored, so the search is exact."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass

import numpy as np

from clipvqa.base.arrays import Floats, sigmoid
from clipvqa.base.batches import in_turns
from clipvqa.base.digests import digest
from clipvqa.base.progress import log, progress_bar
from clipvqa.base.terminal import printable
from clipvqa.base.text import PathLike, user_path
from clipvqa.errors import ClipVQAError, RowError
from clipvqa.evaluation.marks import is_polar
from clipvqa.jobs.duplicates import groups_of
from clipvqa.jobs.shots import in_period, times_of
from clipvqa.learning.adapters.corrected import CorrectedQuestion
from clipvqa.photos.folders import Listing
from clipvqa.photos.images import ImageInput, open_picture
from clipvqa.photos.times import Period
from clipvqa.pipeline import Pipeline, given_or_default
from clipvqa.prompting.prompts import as_prompt
from clipvqa.scoring.compiled import CompiledQuestion
from clipvqa.scoring.engine import meet, score
from clipvqa.scoring.matching import LOGIT_SCALE, view_matches
from clipvqa.store.cache import vector_stage
from clipvqa.store.index import folder_state
from clipvqa.store.views import Tick, Views, ViewSource, photo_blocks
from clipvqa.tables.items import Item

_VALUES = vector_stage("search", 2)
FOUND = 20  # photos, by default
_HOPELESS = -6.0  # log-odds at a first look, which no second one overturns
_PATIENCE = 100  # photos in a row that don't match
_LONGEST_THING = 4  # words; a longer phrase describes a scene
_A_PHOTO_OF = re.compile(r"^(?:an? )?(?:photo|picture|image)s? (?:of|with|showing) ", re.IGNORECASE)


@dataclass(frozen=True)
class Found:
    image: str  # its path, starting as the folder's was given
    score: float


@dataclass(frozen=True)
class _Measure:
    source: ViewSource
    name: str  # that differs whenever its values would
    values: Callable[[Mapping[ViewSource, Views]], Floats]  # of a block of photos


def find(
    folder: PathLike,
    query: str | None = None,
    *,
    like: ImageInput | Iterable[ImageInput] = (),
    count: int | None = FOUND,
    since: str | None = None,
    until: str | None = None,
    distinct: bool = False,
    pipeline: Pipeline | None = None,
) -> list[Found]:
    """The best `count` photos, best first. `query` is a word, a description or a yes/no question.

    For a thing or a question, only photos that match are returned, so there may be none. A `count` of None
    takes them all. `since` and `until` go by the time taken, and `distinct` keeps one of each group of duplicates.
    The score is the probability of yes for a thing or a question, and a cosine for a description or examples.
    For words and examples together, it is the mean of both, each in standard deviations above the folder's mean.
    """
    return find_photos(given_or_default(pipeline), folder, query, like, count, None, Period(since, until), distinct)


def find_photos(
    pipeline: Pipeline,
    folder: PathLike,
    query: str | None,
    like: ImageInput | Iterable[ImageInput],
    count: int | None,
    tick: Tick | None = None,
    period: Period | None = None,
    distinct: bool = False,
) -> list[Found]:
    if count is not None and count < 1:
        raise ClipVQAError(f"Can't find {count} photos. Give 1 or more.")
    if not (top := user_path(folder)).is_dir():
        raise ClipVQAError(f"There is no folder {folder}. Give the folder that holds the photos.")
    with pipeline.lock:
        examples, query = pipeline.embed_images(like), (query or "").strip()
        asked = as_question(query, pipeline) if query else None
        measures = [_by_examples(examples.mean(0), pipeline.recipe.embedder.photos)] if len(examples) else []
        question = pipeline.compile_for_scan([asked])[0] if asked else None
        measures += (
            [_by_question(question, pipeline) if question else _by_description(query, pipeline)] if query else []
        )
    if not measures:
        raise ClipVQAError("There is nothing to look for. Give some words, or an example photo.")
    photos = Listing.of(top.absolute())
    photos.skipped.say_photos()
    values = np.array([_values(photos, measure, pipeline, tick) for measure in measures], np.float64)
    if len(faulty := np.flatnonzero(np.isnan(values).any(0))):
        cause = printable(_fault(photos.paths[faulty[0]]))
        log.warning("Photos that can't be read are left out: %d. %s", len(faulty), cause)
    if not len(sound := np.flatnonzero(~np.isnan(values).any(0))):
        raise ClipVQAError(f"{folder} holds no photo that can be read. Give a folder with files such as .jpg or .png.")
    values, odds = values[:, sound], values[-1, sound]
    if len(measures) > 1:
        values = (values - values.mean(1, keepdims=True)) / values.std(1, keepdims=True).clip(min=1e-9)
    order, start = values.mean(0), len(str(photos.top / "_")) - 1
    ranked = np.argsort(-order, kind="stable")
    if period:
        ranked = ranked[np.array(in_period(period, times_of([photos.paths[n] for n in sound], pipeline)), bool)[ranked]]
    shot_of, sharper = {n: n for n in ranked.tolist()}, dict[int, int]()
    for group in groups_of([photos.paths[n] for n in sound], pipeline, tick) if distinct else ():
        shot_of |= dict.fromkeys(group.places, group.places[0])
        sharper |= {n: rank for rank, n in enumerate(group.places)}
    if question and question.query.looks_closer:
        hopeful = ranked[(odds[ranked] > _HOPELESS) | isinstance(question, CorrectedQuestion)].tolist()
        paths = {n: photos.paths[sound[n]] for n in hopeful}
        chances = _looked_at(question, paths, count, lambda found: len({shot_of[n] for n in found}), pipeline, tick)
        scores = chances if len(measures) == 1 else {n: order[n] for n in chances}
    else:
        shown = sigmoid(odds) if question and len(measures) == 1 else order
        scores = {n: shown[n] for n in (ranked[odds[ranked] >= 0] if question else ranked).tolist()}
    kept = {shot_of[n]: n for n in sorted(scores, key=lambda n: -sharper.get(n, 0))}
    best = sorted((n for n in scores if kept[shot_of[n]] == n), key=lambda n: -scores[n])
    if not count and not question and len(best) > FOUND:
        log.warning("A description or an example has no yes or no, so the closest %d are taken. -n takes more.", FOUND)
    best = best[: count or (None if question else FOUND)]
    return [Found(str(top / photos.paths[sound[n]][start:]), round(float(scores[n]), 6)) for n in best]


def _looked_at(
    question: CompiledQuestion,
    paths: dict[int, str],
    count: int | None,
    counted: Callable[[Iterable[int]], int],
    pipeline: Pipeline,
    tick: Tick | None,
) -> dict[int, float]:
    """The matches among the first of these photos, each with the probability that a scan gives it."""
    found, left, misses = dict[int, float](), list(paths), 0
    while left and (missing := count - counted(found) if count else len(left)) > 0:
        if count and misses >= _PATIENCE:
            log.warning("%d less likely photos got no second look. A scan with this question looks at all.", len(left))
            break
        part = left[: min(max(missing, 8), 64)]
        with pipeline.lock:
            (block,) = photo_blocks([paths[n] for n in part], [question.embedder.photos], tick)
            scored = score([question], block.views)
        sound = [n for n, error in zip(part, block.errors, strict=True) if not error]
        for n, answer, chance in zip(sound, scored[0].answers, scored[0].confidence, strict=True) if sound else ():
            found |= {n: chance} if answer.lower() == "yes" else {}
            misses = 0 if n in found else misses + 1
        del left[: len(part)]
    return found


def _values(photos: Listing, measure: _Measure, pipeline: Pipeline, tick: Tick | None) -> Floats:
    """One for each photo, or NaN. They are cached for as long as no file changes."""
    cache, state = pipeline.recipe.embedder.cache, folder_state(photos.paths)
    name = digest([measure.source.of_folder(photos.top).catalog.folder.name, measure.name, state])
    for values in cache.peek(_VALUES, None, [name]).values():
        if all(_fault(photos.paths[n]) for n in np.flatnonzero(np.isnan(values))):  # else an extra is new, say
            return values
    values, done = np.full(len(photos.paths), np.nan, np.float32), 0
    of_copies: dict[str, float] = {}  # which tie, though rounding depends on a photo's place in its block
    blocks = (
        (b, measure.values(b.views) if b.views else values[:0]) for b in photo_blocks(photos, [measure.source], tick)
    )
    with progress_bar("photos", len(values)) as bar:
        for block, found in in_turns(blocks, pipeline.lock):
            values[[done + n for n, error in enumerate(block.errors) if not error]] = list(
                map(of_copies.setdefault, block.digests, found)
            )
            done += len(block.errors)
            bar.update(len(block.errors))
            if tick:
                tick(0)
    return cache.remember(_VALUES, name, lambda: values) if state else values


def _fault(path: str) -> str:
    try:
        open_picture(path).decode()
    except RowError as error:
        return str(error)
    return ""


def _by_examples(mean: Floats, source: ViewSource) -> _Measure:
    return _Measure(source, f"like {digest(mean.tobytes())}", lambda views: views[source].vectors[:, 0] @ mean)


def _by_description(query: str, pipeline: Pipeline) -> _Measure:
    text, source = pipeline.embed_texts([as_prompt(query)]), pipeline.recipe.embedder.photos

    def whole_and_best(views: Mapping[ViewSource, Views]) -> Floats:
        cosines = view_matches(views[source].vectors, text)[..., 0] / LOGIT_SCALE
        return np.asarray(cosines[:, 0] + cosines.max(1)) / 2

    return _Measure(source, f"description {digest(text.tobytes())}", whole_and_best)


def _by_question(question: CompiledQuestion, pipeline: Pipeline) -> _Measure:
    """Its values are the log-odds of yes at a first look, which still differ where probabilities round to 1."""

    def odds(views: Mapping[ViewSource, Views]) -> Floats:
        images = meet([question], views[question.embedder.photos])
        is_final = not question.query.looks_closer
        chances = question.score(images).confidences[:, question.yes] if is_final else question.first_chance(images)
        chances = chances.astype(np.float64).clip(1e-12, 1 - 1e-12)
        return np.asarray(np.log(chances / (1 - chances)))

    texts = question.texts(np.ones((1, len(question.answers)), bool))
    made_of = [repr(question.query), question.candidates.logits, digest(question.embed(texts).tobytes())]
    adapters = [[own.adapter.digest, *sorted(own.adapter.forgotten)] for own in pipeline.adapters.each]
    scoring = [type(question).__name__, question.profile, asdict(question.wordings), adapters]
    return _Measure(question.embedder.photos, digest([made_of, scoring]), odds)


def as_question(query: str, pipeline: Pipeline) -> Item | None:
    """A thing or a quality is asked as a question, for the same scores and adapters. None for a description."""
    item, words = Item("", query), query.lower().split()
    if "?" in query or (len(words) > 2 and words[0] in ("is", "are", "does")):
        if not is_polar(item):
            raise ClipVQAError(f"{query!r} is no yes/no question. Ask one, or describe what the photos show.")
        return item
    phrase, *excepted = re.split(r" -(?=[^\W\d])", _A_PHOTO_OF.sub("", query).rstrip(".!"))
    phrase += f" except {' or '.join(excepted)}" * bool(excepted)
    quality, presence = Item("", f"Is it {phrase}?"), Item("", f"Is there {phrase}?")
    as_quality, as_presence = pipeline.recipe.queries([quality, presence])
    if as_quality.captions and is_polar(quality):
        return quality
    sought, (adapted,) = as_presence.sought, pipeline.adapters.responsible([presence])
    things = as_presence.meaning.sought.things if as_presence.meaning and as_presence.meaning.sought else ()
    if any(not own.phrase for own in things) or (things and not sought):  # it has a condition, or a number
        return presence
    is_short = sought and all(len(thing.split()) <= _LONGEST_THING for thing in sought.things)
    return (
        presence if sought and (is_short or adapted or re.search(r"\b(?:no|not|without)\b", phrase.lower())) else None
    )
