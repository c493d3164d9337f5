"""Whether a thing is in a photo: its best region's match, against what that region matches anyway."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clipvqa.base.arrays import Array, Floats, like, namespace, sigmoid, to_numpy
from clipvqa.base.digests import digest
from clipvqa.prompting.english import COLORS, with_article
from clipvqa.prompting.lexicon import Lexicon
from clipvqa.prompting.prompts import Wordings, captioned, spelled, styled
from clipvqa.store.cache import Cache, vector_stage
from clipvqa.tables.vocabulary import default_vocabulary

LOGIT_SCALE = 100.0  # CLIP's factor from a cosine to a logit
BACKGROUND_WORDS = 256
TEMPERATURE = 3.0
_BACKGROUNDS, _LARGE_BLOCK = vector_stage("backgrounds", 1), 128
_RIVAL_COLORS = sorted(COLORS - {"grey", "silver", "gold"})

Embed = Callable[[Sequence[str]], Array]  # texts to unit vectors, [texts, width]
Evidence = dict[str, Array]


def view_matches(images: Array, texts: Array) -> Array:
    """Where a question meets its photos: [photos, views, width] by [texts, width] gives [photos, views, texts]."""
    photos, views, width = images.shape
    return (images.reshape(-1, width) @ (LOGIT_SCALE * like(images, texts)).T).reshape(photos, views, -1)


@dataclass(frozen=True)
class Detection:
    """One thing in each photo of a block."""

    probability: Array  # [photos]
    evidence: Evidence  # of the word that matched best, each [photos]
    contrasts: Array  # that word's, [photos, views]
    word: Array  # its place among the thing's words, [photos]

    @property
    def summary(self) -> Floats:
        """[photos, 3]: the probability, the view that matched, and the word."""
        parts = to_numpy(self.probability), to_numpy(self.contrasts).argmax(1), to_numpy(self.word)
        return np.stack(parts, axis=1, dtype=np.float32)


class Detector:
    """The questions of one scan share it, so that a block meets the background once."""

    def __init__(
        self, lexicon: Lexicon, wordings: Wordings, embed_captions: Embed, style: str | None, cache: Cache
    ) -> None:
        self.lexicon, self._wordings, self._embed_captions, self._style = lexicon, wordings, embed_captions, style
        self._cache = cache
        self._last: tuple[Array, Array] = (None, None)

    def background(self, images: Array) -> Array:
        """[photos, views, 1]: what each view matches anyway, as a soft maximum over common words.

        On a processor it is most of a question's cost, so a large block's is cached. A slice of each view names it.
        """

        def compute() -> Array:
            xp, scaled = namespace(images), view_matches(images, self._background)
            return TEMPERATURE * xp.log(xp.mean(xp.exp(scaled), axis=2, keepdims=True))

        last = self._last
        if last[0] is not images:
            if isinstance(images, np.ndarray) and len(images) >= _LARGE_BLOCK:
                name = [self._name, digest(images[..., :16].tobytes())]
                last = images, self._cache.remember(_BACKGROUNDS, name, compute).reshape(len(images), -1, 1)
            else:
                last = images, compute()
            self._last = last
        return last[1]

    def probes(self, thing: str) -> list[str]:
        """Two texts for each word that counts as the thing, then for a colored thing its rivals in other colors."""
        words = [*self.lexicon.words(thing), *_in_other_colors(thing)]
        return [text for word in words for text in (styled(self._style, spelled(word)), self.caption(word))]

    def caption(self, word: str) -> str:
        return styled(self._style, captioned(self._wordings.answer, with_article(word)))

    def detect(self, images: Array, thing: str, embed: Embed, weights: dict[str, float]) -> Detection:
        xp, vectors, words = namespace(images), embed(self.probes(thing)), self.lexicon.words(thing)
        vectors = like(images, vectors[::2] + vectors[1::2]) / 2
        every, usual = view_matches(images, vectors), like(images, TEMPERATURE * self._background.mean(0))
        matches = every[..., : len(words)]
        # A common word such as "dog" lies near the mean of all words, so even a clear match stands out less.
        distance = xp.sum((vectors[: len(words)] - usual) ** 2, axis=1).clip(min=1e-4) ** 0.5
        contrasts = (matches - self.background(images)) / distance
        evidence = {
            "region": xp.max(matches, axis=1),
            "contrast": xp.max(contrasts, axis=1),
            "whole": matches[:, 0],
            "whole_contrast": contrasts[:, 0],
        }  # each [photos, words]
        logits: Array = sum(weights[name] * values for name, values in evidence.items())
        word, photo = xp.argmax(logits, axis=1), np.arange(len(images)).tolist()
        constants = {"bias": 1.0, "person": float(words[0] == "person")}
        probability = sigmoid(logits[photo, word] + sum(weights[name] * value for name, value in constants.items()))
        if every.shape[2] > len(words):  # a blue car matches "red car" too, but "blue car" better
            at_best = every[photo, xp.argmax(contrasts[..., 0], axis=1)]
            probability = probability * xp.exp(at_best[:, 0] - xp.max(at_best, axis=1))
        best = {name: values[photo, word] for name, values in evidence.items()}
        return Detection(probability, best | constants, xp.permute_dims(contrasts, (0, 2, 1))[photo, word], word)

    @cached_property
    def _name(self) -> str:
        return digest(self._background.tobytes())

    @cached_property
    def _background(self) -> Floats:
        words = [word for word in default_vocabulary() if word not in ("yes", "no")][:BACKGROUND_WORDS]
        return np.asarray(self._embed_captions([captioned(self._wordings.answer, w) for w in words]) / TEMPERATURE)


def _in_other_colors(thing: str) -> list[str]:
    color, _, rest = thing.partition(" ")
    same = {"grey": "gray", "silver": "gray", "gold": "yellow"}.get(color, color)
    is_colored = color in COLORS and rest and not rest.startswith("and ")
    return [f"{other} {rest}" for other in _RIVAL_COLORS if other != same and is_colored]
