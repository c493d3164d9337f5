"""Questions that are answered from single things: whether one meets a condition, and how many do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from clipvqa.base.arrays import Array, Floats, like, logit, sigmoid
from clipvqa.prompting.meaning import HAVING, LOOKS, Meaning, Thing
from clipvqa.scoring import geometry
from clipvqa.scoring.compiled import CompiledQuestion, Object, Scores, log_of
from clipvqa.scoring.conditions import EXPECTED, Instances
from clipvqa.scoring.counts import among, count_chances, within
from clipvqa.scoring.sight import Sight

Correction = Callable[[Floats, Floats], Floats]  # from things' logits and their [things, 2, width], to better logits


class Finding(NamedTuple):
    """One thing, with its condition, in each photo of a block."""

    probability: Floats  # [photos]
    objects: list[list[Object]]  # none meets the condition just where the probability is under a half


@dataclass(frozen=True, eq=False)
class ThingsQuestion(CompiledQuestion):
    """ "Is there a worker without a helmet?", "How many penguins are there?", "Are there two dogs?" """

    correction: Correction | None = field(default=None, repr=False)  # what labels taught of each single thing

    @property
    def meaning(self) -> Meaning:
        assert self.query.meaning
        return self.query.meaning

    @cached_property
    def sought(self) -> tuple[Thing, ...]:
        return self.meaning.sought.things if self.meaning.sought else ()

    @cached_property
    def things(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(own.phrase or own.name for own in self.sought))

    @cached_property
    def statements(self) -> list[str]:
        return [self.matcher.caption(self.things[0])] * len(self.answers)

    @cached_property
    def has_crops(self) -> bool:
        """Whether one thing's crops decide it, so that labels can teach them."""
        first, *others = self.sought
        conditions = first.condition.things if first.condition and not first.phrase else ()
        return not (others or self.meaning.counts) and any(own.relation in (*HAVING, *LOOKS) for own in conditions)

    def texts(self, shortlist: Array) -> list[str]:
        return self.probes

    def forward(self, images: Array) -> Scores:
        sight, meaning = self.sight(images), self.meaning
        assert meaning.sought
        found = {own: self._find(sight, own) for own in self.sought}
        yes = meaning.sought.probability(lambda own: found[own].probability)
        objects, fit = np.empty((len(images), 1), object), None
        for n in range(len(images)):
            objects[n, 0] = [one for own in found.values() for one in own.objects[n]]
        if meaning.counts:
            met = [[one.box for one in own if one.meets] for own in objects[:, 0]]
            numbers = np.array([_different(own) if len(found) > 1 else len(own) for own in met])
            counts = count_chances(numbers, yes, sight.looker.scalars["spread"]["counts"])
        if meaning.bounds:
            yes = within(counts, *meaning.bounds)
        if meaning.counts and not meaning.bounds:
            log_probs, fit = among(counts, self.answers)
        else:
            there = sigmoid(2 * self.subject_logits(images)) if len(self.answers) > 2 else 1 + 0 * yes
            there = np.where(there < 0.5, there, 1)  # a catch-all takes the place of `not there`
            each = [{"yes": yes * there, "no": (1 - yes) * there}.get(a.lower(), 1 - there) for a in self.answers]
            log_probs = log_of(np.stack(each, 1))
        chances = {own.phrase or own.name: self._presence(sight, own) for own in self.sought}
        seen = {name: replace(sight.first(name)[0], probability=chance) for name, chance in chances.items()}
        whole = self.whole_matches(images)
        scores = self.scores(like(images, log_probs), whole, np.ones(whole.shape, bool), fit, seen)
        return replace(scores, objects=objects)

    def first_chance(self, images: Array) -> Array:
        sight, meaning = self.sight(images), self.meaning
        assert meaning.sought

        def chance(thing: Thing) -> Array:
            """Any condition may go either way."""
            return sigmoid(sight.first(meaning.subject or thing.phrase or thing.name)[1]) / (1 if thing.phrase else 2)

        found = meaning.sought.probability(chance)
        return 1 - found / 2 if meaning.bounds and not meaning.bounds[0] else found

    def single_things(self, sight: Sight, thing: Thing) -> tuple[Floats, Instances, Floats]:
        """The probability of any in each photo, the things, and each one's logit of meeting the condition."""
        there = self._presence(sight, thing)
        found = Instances(sight, thing.name, np.flatnonzero(there >= 0.5).tolist(), bool(self.meaning.subject))
        if not thing.condition or not len(found.logits):
            return there, found, np.zeros_like(found.logits)
        logits = logit(thing.condition.probability(found.meet))
        if any(own.relation in HAVING for own in thing.condition.negated_things):
            logits = logits + np.minimum(sight.looker.weigh("small", found.size_evidence), 0)
        if any(own.relation == "kind" for own in thing.condition.things):  # a false box is no zebra either
            logits = np.minimum(logits, sight.in_crops(thing.name, found.crops))
        return there, found, logits

    def _presence(self, sight: Sight, thing: Thing) -> Floats:
        """Of its name, and of the words that a caption can say. So a part is never there without its whole."""
        if subject := self.meaning.subject:
            there = 2 * sight.taken_for_granted(subject)
            is_narrower = subject == "person" and thing.name != subject  # "the woman"
            return sigmoid(
                np.minimum(there, sight.presence(thing.name, thing.name).logits + EXPECTED) if is_narrower else there
            )
        phrases = dict.fromkeys([thing.name, thing.phrase or thing.name])
        return sigmoid(np.min([sight.presence(phrase, thing.name).logits for phrase in phrases], axis=0))

    def _find(self, sight: Sight, thing: Thing) -> Finding:
        objects: list[list[Object]] = [[] for _ in range(sight.count)]

        def add(n: int, box: Floats, probability: float, meets: bool) -> None:
            objects[n].append(Object.at(thing.name, box, sight.details.sizes[n], probability, meets))

        if thing.phrase and not self.meaning.counts:
            there = self._presence(sight, thing)
            for n, box in sight.presence(thing.phrase, thing.name).boxes.items():
                if there[n] >= 0.5:
                    add(n, box, there[n], True)
            return Finding(there, objects)
        there, found, logits = self.single_things(sight, thing)
        if self.correction and thing.condition and len(logits):
            logits = self.correction(logits, found.telling_views(thing.condition.things))
        best = np.full(sight.count, -np.inf)
        np.maximum.at(best, found.owners, logits)
        meets = (logits >= 0) | ((logits == best[found.owners]) & bool(thing.phrase))
        for n, box, own, is_met in zip(found.owners, found.boxes, sigmoid(found.logits), meets, strict=True):
            add(n, box, min(own, there[n]), is_met)
        # Without any such thing, one that meets the condition is less likely still.
        probability = there if thing.phrase else np.where(there >= 0.5, np.minimum(there, sigmoid(best)), there / 2)
        return Finding(probability, objects)


def _different(boxes: Sequence[tuple[int, ...]]) -> int:
    """One man is a person too."""
    found = np.array(boxes, float).reshape(-1, 4)
    return int((np.tril(geometry.overlaps(found, found), -1) < 0.6).all(1).sum())
