"""Whether each single thing meets a condition: from its crop, and from the boxes around it.

What a thing has is that one's presence in its crop. Comparing "a person wearing a helmet" with "a person" adds nothing.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from clipvqa.base.arrays import Array, Floats, sigmoid
from clipvqa.photos.crops import WHOLE
from clipvqa.prompting.english import COLORS
from clipvqa.prompting.meaning import HAVING, LOOKS, PLACES, Condition
from clipvqa.scoring import geometry
from clipvqa.scoring.matching import Evidence, view_matches
from clipvqa.scoring.sight import Boxes, Sight

EXPECTED = 2.0  # a logit toward a thing that a question leads one to expect
AROUND = 1.1  # a thing's crop, in its box
_NONE_NEAR = -6.0  # the detector's logit where it has no box
_ALIKE = {"grey": "gray", "silver": "gray", "gold": "yellow"}


class Instances:
    """The things of one name in some photos of a block. Each array has a row for each, photo after photo."""

    def __init__(self, sight: Sight, name: str, photos: Sequence[int], is_definite: bool = False) -> None:
        """A question about *the* thing compares the likeliest one alone with what is beside it."""
        self.sight, self.name, self.photos, self._is_definite = sight, name, list(photos), is_definite
        self.each = sight.instances(name, photos)
        self.owners = np.repeat(np.array(photos, int), [len(own.logits) for own in self.each])
        self.boxes = np.concatenate([np.empty((0, 4), "f"), *(own.boxes for own in self.each)])
        self.logits = np.concatenate([np.empty(0, "f"), *(own.logits for own in self.each)])

    @cached_property
    def crops(self) -> Floats:
        """[things, views, width]"""
        parts = [(int(n), geometry.widened(box, AROUND)) for n, box in zip(self.owners, self.boxes, strict=True)]
        return self.sight.details.crops(parts)

    def meet(self, condition: Condition) -> Array:
        """The probability for each."""
        if condition.relation in HAVING:
            return sigmoid(self.sight.looker.weigh("has", self.has_evidence(condition)))
        return self._look(condition) if condition.relation in LOOKS else self._lie(condition)

    @property
    def size_evidence(self) -> Evidence:
        """A small thing's crop shows little, so it needs more evidence to lack something."""
        return {"size": geometry.log_sizes(self.boxes)}

    def has_evidence(self, condition: Condition) -> Evidence:
        """Each piece is that of the best of the other thing's names."""
        others = self.sight.looker.nouns.other_names.get(condition.what, ())
        each = [self._has(replace(condition, what=name)) for name in (condition.what, *others)]
        return {kind: np.max([own[kind] for own in each], axis=0) for kind in each[0]}

    def _has(self, condition: Condition) -> Evidence:
        sight, what = self.sight, condition.what
        is_worn = condition.relation == "with" and sight.looker.nouns.sort(what) == "worn"
        nearest = []
        for own, others in zip(self.each, sight.candidates(what, self.photos), strict=True):
            within = geometry.inside(others.boxes, own.boxes) > (0.7 if is_worn else 0.2)
            within &= geometry.overlaps(others.boxes, own.boxes) < 0.7
            nearest.append(np.where(within, others.logits[:, None], _NONE_NEAR).max(0, initial=_NONE_NEAR))
        return {"crop": sight.in_crops(what, self.crops), "detector": np.concatenate(nearest)}

    def telling_views(self, conditions: Sequence[Condition]) -> Floats:
        """[things, 2, width]: each one's crop, and the region of it that best shows what is asked for."""
        matches = view_matches(self.crops, self.sight.embed([self.sight.of_crops.caption(conditions[0].what)]))[..., 0]
        return np.stack([self.crops[:, 0], self.crops[np.arange(len(matches)), matches.argmax(1)]], axis=1)

    def _look(self, condition: Condition) -> Array:
        """Its crop must match these words better than their rivals."""
        what, lexicon = condition.what, self.sight.of_crops.lexicon
        if condition.relation == "color":
            rivals = sorted(COLORS - _ALIKE.keys() - {_ALIKE.get(what, what)})
            return sigmoid(self._margin(f"{what} {self.name}", [f"{color} {self.name}" for color in rivals]))
        if condition.relation == "state":
            return sigmoid(self._margin(f"{self.name} {what}", [self.name]))
        wider = {
            word: self.sight.looker.nouns.wider(word.rpartition(" ")[2]) for word in (what, *lexicon.words(self.name))
        }
        own = [*lexicon.words(what), *(word for word in wider if what in wider[word])]  # a tabby is a cat
        rivals = [word for word in wider if wider[word] and word not in {*own, *wider[what]}] or ["thing"]
        return sigmoid(np.max([self._margin(word, rivals) for word in own], axis=0))

    def _margin(self, words: str, rivals: Sequence[str]) -> Array:
        captions = list(map(self.sight.of_crops.caption, [words, *rivals]))
        matches = view_matches(self.crops[:, :1], self.sight.embed(captions))[:, 0]
        return matches[:, 0] - matches[:, 1:].max(1)

    def _lie(self, condition: Condition) -> Array:
        relation, what = condition.relation, condition.what
        if relation == "between":
            pairs = [("right of", "left of"), ("left of", "right of")]
            ends = [(self._lie(Condition(a, what)), self._lie(Condition(b, condition.second))) for a, b in pairs]
            return np.max([np.minimum(*own) for own in ends], axis=0)
        if not what:
            return geometry.lies(relation, self.boxes, np.array([WHOLE]) * [1, 1, 1, 9])[:, 0]
        sight = self.sight
        there = sigmoid(2 * sight.taken_for_granted(what))
        if relation in PLACES:  # which asks whether there is one, too
            is_place = sight.looker.nouns.sort(what) == "place"
            there = np.minimum(
                there, sigmoid(sight.presence(what, what).logits + EXPECTED * (is_place or self._is_definite))
            )
            if is_place:
                return there[self.owners]
        shown = [n for n in self.photos if there[n] > 0.5]
        others, found = dict(zip(shown, sight.instances(what, shown), strict=True)), []
        for n, own in zip(self.photos, self.each, strict=True):
            boxes = others.get(n, Boxes(own.boxes[:0], own.logits[:0])).boxes
            fits = geometry.lies(relation, own.boxes, boxes)
            if self._is_definite and relation not in PLACES:
                fits = fits[:, :1] * (np.arange(len(fits)) == 0)[:, None]
            found.append(np.minimum(there[n], fits.max(1, initial=0 if n in others else 1)))
        return np.concatenate(found)
