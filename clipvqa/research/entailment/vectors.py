"""From pairs to the frozen model's vectors, and the mean of images."""

import random
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from clipvqa.base.arrays import Floats
from clipvqa.base.batches import results_or_errors
from clipvqa.base.digests import digest
from clipvqa.base.progress import progress_bar
from clipvqa.encoders.embedder import Embedder
from clipvqa.encoders.registry import SIGLIP
from clipvqa.errors import ClipVQAError, RowError
from clipvqa.learning.labels.scenes import scenes_of_pictures
from clipvqa.photos.images import open_picture
from clipvqa.pipeline import Pipeline, given_or_default
from clipvqa.prompting.prompts import as_prompt
from clipvqa.research.entailment.pairs import Pair
from clipvqa.tables.items import Item

MAX_CHARACTERS = 2000
_CENTER_PHOTOS = 500

Vectors = tuple[Floats, Floats]  # a premise's and its hypothesis's


def embed(embedder: Embedder, pairs: list[Pair], regions: bool = False) -> list[Vectors]:
    hypotheses = [_sentence(pair.hypothesis, "sentence2, the hypothesis,") for pair in pairs]
    texts = [_sentence(pair.premise, "sentence1, the premise,") for pair in pairs if isinstance(pair.premise, str)]
    pictures = [open_picture(pair.premise.source) for pair in pairs if isinstance(pair.premise, Item)]
    wholes = [views if regions else views[0].copy() for views in embedder.photos.of(pictures).vectors]
    vectors = embedder.text_vectors([*texts, *hypotheses])
    return list(zip(wholes or vectors[: len(texts)], vectors[len(texts) :], strict=True))


def embed_all(embedder: Embedder, pairs: Sequence[Pair], regions: bool = False) -> list[Vectors | str]:
    """Each pair's vectors, or what is wrong with it."""
    found: list[Vectors | str] = []
    with progress_bar("pairs", len(pairs)) as bar:
        for entry in results_or_errors(pairs, partial(embed, embedder, regions=regions), 96):
            found.append(entry)
            bar.update()
    return found


def premise_names(pairs: Sequence[Pair], vectors: Sequence[Vectors]) -> list[str]:
    """The same for all pairs of one sentence, or of one scene."""
    names = [digest(premise.tobytes()) for premise, _ in vectors]
    photos = {
        name: (pair.premise, premise)
        for name, pair, (premise, _) in zip(names, pairs, vectors, strict=True)
        if isinstance(pair.premise, Item)
    }
    pictures = [open_picture(item.source) for item, _ in photos.values()]
    found = scenes_of_pictures(pictures, np.array([whole for _, whole in photos.values()]))
    scenes = dict(zip(photos, found, strict=True))
    return [scenes.get(name, name) for name in names]


def mean_image(embedder: Embedder, photos: Iterable[str]) -> Floats:
    def wholes(part: list[str]) -> list[Floats]:
        return [views[0] for views in embedder.photos.of(list(map(open_picture, part))).vectors]

    paths = list(photos)
    sample = random.Random(0).sample(paths, min(len(paths), _CENTER_PHOTOS))
    vectors = [vector for vector in results_or_errors(sample, wholes) if not isinstance(vector, str)]
    if len(vectors) < 2:
        raise ClipVQAError("--center needs a folder with some readable photos. Give one with dozens or more.")
    return np.asarray(np.mean(vectors, 0))


def bundled_center(embedder: Embedder) -> Floats | None:
    return np.array(center, np.float32) if (center := embedder.known.get("image_center")) else None


def embedder_of(pipeline: Pipeline | None, model: str = SIGLIP) -> Embedder:
    """`model` counts unless the pipeline was given one."""
    pipeline = given_or_default(pipeline)
    if pipeline.adapters.each:
        raise ClipVQAError("Entailment uses the frozen model. Give a pipeline without an adapter.")
    own = pipeline.recipe.embedder
    return own if pipeline.has_own_model else Embedder(model, own.cache, own.hardware)


def _sentence(text: object, name: str) -> str:
    if not isinstance(text, str) or not text.strip():
        raise RowError(f"{name} is empty. Give a sentence.")
    if len(text) > MAX_CHARACTERS:
        raise RowError(f"{name} has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}. Shorten it.")
    return as_prompt(text)
