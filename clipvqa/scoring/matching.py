"""Where questions meet photos: one matrix product for a block, and from it how clearly a thing is there.

More wordings of a thing, or more background words, cost prompts and gain next to nothing on training photos. Yes from
a probability of 0.3 or 0.4 gains a point of F1, but an answer would no longer be its likeliest candidate.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from clipvqa.base.arrays import Array, Floats, like, namespace, sigmoid, to_numpy
from clipvqa.base.digests import digest
from clipvqa.prompting.english import COLORS, with_article
from clipvqa.prompting.lexicon import Lexicon
from clipvqa.prompting.prompts import Wordings, captioned, spelled, styled
from clipvqa.store.views import Views
from clipvqa.tables.vocabulary import default_vocabulary

LOGIT_SCALE = 100.0  # CLIP's factor from a cosine to a logit
BACKGROUND_WORDS = 256
TEMPERATURE = 3.0
_RIVAL_COLORS = sorted(COLORS - {"grey", "silver", "gold"})

Embed = Callable[[Sequence[str]], Array]  # texts to unit vectors, [texts, width]
Text = str | tuple[str, ...]  # several stand for the mean of their vectors
Evidence = dict[str, Array]


def view_matches(images: Array, texts: Array) -> Array:
    """[photos, views, width] by [texts, width] gives [photos, views, texts]."""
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


class Matcher:
    """The questions that were compiled together share one, and so a block's products and its background."""

    def __init__(
        self,
        lexicon: Lexicon,
        wordings: Wordings,
        embed_captions: Embed,
        style: str | None,
        rivals: Mapping[str, Sequence[str]],
    ) -> None:
        self.rivals = rivals  # of each tag
        self.lexicon, self._wordings, self._embed_captions, self._style = lexicon, wordings, embed_captions, style
        self.probes, self._words = cache(self._probes), cache(lexicon.words)
        self._rows: dict[tuple[Embed, Text], int] = {}
        self._texts: Array = None
        self._images: Array = None
        self._products: Array = None
        self._views: Views | None = None
        self.sight: object = None  # the second look at the block that it met last
        self._last: tuple[Array, Array] = (None, None)

    def meet(self, images: Array, views: Views | None, wanted: Iterable[tuple[Embed, Text]]) -> None:
        """Match these texts with a block all at once, since a product's cost lies in reading the block."""
        if list(self._rows) != (distinct := list(dict.fromkeys(wanted))):
            self._rows = {key: n for n, key in enumerate(distinct)}
            for embed in {embed for embed, _ in distinct}:  # in batches
                embed(
                    [t for own, text in distinct if own is embed for t in ([text] if isinstance(text, str) else text)]
                )
            self._texts = np.array([_vectors(embed, [text])[0] for embed, text in distinct], np.float32)
        self._images, self._views, self.sight = images, views, None
        if distinct:  # [views, texts, photos], so that all later steps run along the photos
            self._products = (LOGIT_SCALE * like(images, self._texts)) @ namespace(images).permute_dims(
                images, (1, 2, 0)
            )

    def views_of(self, images: Array) -> Views | None:
        """Which photos these are, if they are the block that it met last."""
        return self._views if images is self._images else None

    def matches(self, images: Array, embed: Embed, texts: Sequence[Text]) -> Array:
        """100 x each view's cosine with each text, [photos, views, texts]."""
        if images is self._images and None not in (rows := [self._rows.get((embed, text)) for text in texts]):
            return namespace(images).permute_dims(self._products[:, rows], (2, 0, 1))
        return view_matches(images, _vectors(embed, texts))

    def background(self, images: Array) -> Array:
        """[photos, views, 1]: what each view matches anyway, as a soft maximum over common words.

        On a processor it is most of a question's cost, so an index keeps it.
        """

        def compute(block: Array) -> Array:
            xp = namespace(block)
            return TEMPERATURE * xp.log(xp.mean(xp.exp(view_matches(block, self._background)), axis=2))

        if (last := self._last)[0] is not images:
            views = self.views_of(images) if isinstance(images, np.ndarray) else None
            last = self._last = images, (views.derived(self._name, compute) if views else compute(images))[..., None]
        return last[1]

    def _probes(self, thing: str) -> list[tuple[str, str]]:
        """Two texts for each word that counts as the thing, then for a colored thing its rivals in other colors."""
        words = [*self._words(thing), *_in_other_colors(thing)]
        return [(styled(self._style, spelled(word)), self.caption(word)) for word in words]

    def caption(self, word: str) -> str:
        return styled(self._style, captioned(self._wordings.answer, with_article(word)))

    def best_match(self, views: Floats, thing: str, embed: Embed) -> Floats:
        """Of any of these views with any word that counts as the thing."""
        return np.asarray(
            view_matches(views[None], _vectors(embed, self.probes(thing)[: len(self._words(thing))])).max()
        )

    def detect(self, images: Array, thing: str, embed: Embed, weights: dict[str, float]) -> Detection:
        """A thing's best region's match, against what that region matches anyway."""
        xp, probes, words = namespace(images), self.probes(thing), self._words(thing)
        rows = [self._rows.get((embed, probe)) for probe in probes]
        vectors = like(images, _vectors(embed, probes) if None in rows else self._texts[rows])
        every, usual = self.matches(images, embed, probes), like(images, self._usual)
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
    def _usual(self) -> Floats:
        return np.asarray(TEMPERATURE * self._background.mean(0))

    @cached_property
    def _name(self) -> str:
        return digest(self._background.tobytes())[:12]

    @cached_property
    def _background(self) -> Floats:
        words = [word for word in default_vocabulary() if word not in ("yes", "no")][:BACKGROUND_WORDS]
        return np.asarray(self._embed_captions([captioned(self._wordings.answer, w) for w in words]) / TEMPERATURE)


def _vectors(embed: Embed, texts: Sequence[Text]) -> Array:
    """The texts are all single, or all stand for the same number."""
    if isinstance(texts[0], str):
        return embed(list(map(str, texts)))
    every = embed([own for text in texts for own in text])
    return every.reshape(len(texts), len(texts[0]), -1).mean(1)


def _in_other_colors(thing: str) -> list[str]:
    color, _, rest = thing.partition(" ")
    same = {"grey": "gray", "silver": "gray", "gold": "yellow"}.get(color, color)
    is_colored = color in COLORS and rest and not rest.startswith("and ")
    return [f"{other} {rest}" for other in _RIVAL_COLORS if other != same and is_colored]
