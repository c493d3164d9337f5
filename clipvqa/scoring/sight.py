"""The second look at a block of photos. The detector says where a thing may be, and its crop says what it is.

Where a crop decides, the scalars lean toward yes by half a logit, which suits F1. A box is not compared with the common
words: that gains 2 points of F1 on crowded training photos, and loses 17 or more on an aquarium's.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from clipvqa.base.arrays import Array, Floats, logit, sigmoid, to_numpy
from clipvqa.encoders.detector import Detector, Patches
from clipvqa.photos.crops import LONG, WHOLE, Box, tiles_of
from clipvqa.prompting.english import with_article
from clipvqa.prompting.meaning import MAX_COUNT
from clipvqa.prompting.nouns import Nouns
from clipvqa.scoring import geometry
from clipvqa.scoring.given_boxes import GivenBoxes
from clipvqa.scoring.matching import Detection, Embed, Evidence, Matcher
from clipvqa.scoring.profile import Profile
from clipvqa.store.details import Details

SCALARS_FILE = Path(__file__).with_name("things.json")
NOTHING = -9.0  # the logit where no box is
_SURE = 3.0  # the least logit of the best box of a thing that is there
# People are so common that their logit stays high without one. On training photos, this much more finds half of those
# without a person, and takes one in 250 from VQA's questions about a person.
_PERSON = 2.0
_AROUND = 1.5  # a doubtful thing's crop, in its box's longer side


@dataclass(frozen=True, eq=False)
class Looker:
    """What a recipe needs for a second look."""

    detector: Detector
    nouns: Nouns
    given: GivenBoxes | None = None
    scalars: Profile = field(default_factory=lambda: json.loads(SCALARS_FILE.read_bytes()))

    def weigh(self, part: str, evidence: Evidence) -> Array:
        return sum(weight * evidence.get(name, 1.0) for name, weight in self.scalars[part].items())


class Boxes(NamedTuple):
    """Of one name in one photo."""

    boxes: Floats  # [boxes, 4]
    logits: Floats


class Candidates(NamedTuple):
    """All that the detector has for one name in one photo."""

    boxes: Floats
    logits: Floats
    vectors: Floats


class Presence(NamedTuple):
    logits: Floats  # [photos]
    boxes: dict[int, Floats]  # the best one, of the photos that it looked closer at


class Sight:
    """The questions that were compiled together share one for a block, and each finding is made once."""

    def __init__(
        self, looker: Looker, matcher: Matcher, embed: Embed, weights: dict[str, float], images: Array, details: Details
    ) -> None:
        self.looker, self.details, self.embed, self.count = looker, details, embed, len(images)
        self._matcher, self._weights, self._images = matcher, weights, images
        self.of_crops = copy(matcher)  # which leaves the block's background where it is
        self.first, self.alone, self._words = cache(self._first), cache(self._alone), cache(self._word_vectors)
        self.presence, self._contest = cache(self._presence), cache(self._contested)

    def _first(self, phrase: str) -> tuple[Detection, Floats]:
        """The whole photo's verdict, and its logit. A long photo takes its best tile's if that is higher."""
        found = self._matcher.detect(self._images, phrase, self.embed, self._weights)
        logits = logit(to_numpy(found.probability))
        if tiles := [(n, tile) for n, own in self._tiles.items() for tile in own]:
            np.maximum.at(logits, [n for n, _ in tiles], self.in_crops(phrase, self.details.crops(tiles)))
        return found, logits

    def in_crops(self, phrase: str, crops: Floats) -> Floats:
        return logit(self.of_crops.detect(crops, phrase, self.embed, self._weights).probability)

    def _presence(self, phrase: str, name: str) -> Presence:
        """`name` is the phrase's noun, which the detector looks for."""
        if phrase != name or not (rivals := self.of_crops.rivals.get(name)):
            return self.alone(phrase, name)
        logits, boxes = self.alone(name, name).logits.copy(), dict(self.alone(name, name).boxes)
        for tag in (name, *rivals):  # a tag loses the things that are more like a rival, and wins those more like it
            for n, (box, margins) in self._contest(tag).items():
                own, margin = (
                    self.alone(tag, tag).logits[n],
                    self.looker.scalars["tags"]["margin"] * margins.get(name, NOTHING),
                )
                if tag == name or (min(own, margin) > max(logits[n], 0)):
                    logits[n], boxes[n] = own + min(margin, 0) if tag == name else min(own, margin), box
        return Presence(logits, boxes)

    def _alone(self, phrase: str, name: str) -> Presence:
        first, doubt = self.first(phrase)[1], self.looker.scalars["doubt"]
        logits, boxes = first.copy(), dict[int, Floats]()
        given = self.given(name, range(self.count))
        photos = [
            n for n in np.flatnonzero((first > doubt["low"]) & (first < doubt["high"])).tolist() if n not in given
        ]
        if photos:
            evidence, best = self.box_evidence(phrase, name, photos)
            logits[photos], boxes = self.with_boxes(evidence), dict(zip(photos, best, strict=True))
            if len(still := np.flatnonzero(abs(logits[photos]) < doubt["crop"])):
                left = [photos[at] for at in still]
                logits[left] = self.looker.weigh(
                    "crop", {"box": logits[left], "crop": self.in_squares(phrase, left, best[still])}
                )
        for n, own in given.items():
            logits[n] = own.logits.max(initial=NOTHING)
            logits[n] = logits[n] if phrase == name else min(logits[n], first[n])
            boxes |= {n: own.boxes[own.logits.argmax()]} if len(own.logits) else {}
        return Presence(logits, boxes)

    def _contested(self, tag: str) -> dict[int, tuple[Floats, dict[str, float]]]:
        """Where the tag may be there: its best box, and by how much each rival's words suit that crop best.

        Animals always compete, since the detector knows few kinds. Other things do where it gives them the same box.
        """
        doubt, rivals = self.looker.scalars["doubt"], defaultdict(list)
        photos = np.flatnonzero(self.alone(tag, tag).logits > -1)
        for other in self.of_crops.rivals[tag] if len(photos) else ():
            is_animal = "animal" in map(self.looker.nouns.sort, (tag, other))
            near = photos[
                self.alone(other, other).logits[photos] > (doubt["low"] if is_animal else -doubt["crop"])
            ].tolist()
            for n, own, theirs in zip(near, self.candidates(tag, near), self.candidates(other, near), strict=True):
                if is_animal or theirs.logits[own.logits.argmax()] > theirs.logits.max() - 1:
                    rivals[n].append(other)
        if not rivals:
            return {}
        boxes, found = self.box_evidence(tag, tag, list(rivals))[1], {}
        for (n, others), box, crop in zip(rivals.items(), boxes, self._squares(list(rivals), boxes), strict=True):
            matches = {own: float(self.of_crops.best_match(crop[:1], own, self.embed)) for own in (tag, *others)}
            found[n] = (
                box,
                {own: match - max(m for o, m in matches.items() if o != own) for own, match in matches.items()},
            )
        return found

    def box_evidence(self, phrase: str, name: str, photos: Sequence[int]) -> tuple[Evidence, Floats]:
        """With each photo's best box."""
        found = self.candidates(name, photos)
        best = np.array([own.boxes[own.logits.argmax()] for own in found])
        evidence = {"whole": self.first(phrase)[1][photos], "detector": np.array([own.logits.max() for own in found])}
        return evidence | {"size": geometry.log_sizes(best)}, best  # the whole photo misses small things

    def with_boxes(self, evidence: Evidence) -> Floats:
        """The detector may not know the word, so it takes only a little from what the whole photo says."""
        least = evidence["whole"] - self.looker.scalars["doubt"]["veto"]
        return np.asarray(np.maximum(self.looker.weigh("box", evidence), least))

    def in_squares(self, phrase: str, photos: Sequence[int], boxes: Floats, around: float = _AROUND) -> Floats:
        return self.in_crops(phrase, self._squares(photos, boxes, around))

    def _squares(self, photos: Sequence[int], boxes: Floats, around: float = _AROUND) -> Floats:
        sizes = self.details.sizes
        return self.details.crops(
            [(n, geometry.widened(box, around, sizes[n])) for n, box in zip(photos, boxes, strict=True)]
        )

    def taken_for_granted(self, name: str) -> Floats:
        """[photos]: the logit that it is there, for a question that says so. It needs far less evidence."""
        scalars, first = self.looker.scalars, self.first(name)[1]
        logits, least = first.copy(), scalars["subject"]["absent"]
        least += min(self._weights["person"], _PERSON) if name == "person" else 0
        given = self.given(name, range(self.count))
        photos = [n for n in np.flatnonzero(abs(first - least) < 2.5).tolist() if n not in given]
        if photos:
            logits[photos] = self.with_boxes(self.box_evidence(name, name, photos)[0])
        logits -= least
        logits[list(given)] = [own.logits.max(initial=NOTHING) for own in given.values()]
        return logits

    def candidates(self, name: str, photos: Sequence[int]) -> list[Candidates]:
        parts = [(n, tile) for n in photos for tile in self._tiles.get(n, [WHOLE])]
        found: dict[int, list[Candidates]] = {n: [] for n in photos}
        for (n, (x0, y0, x1, y1)), data in zip(parts, self.details.patches(self.looker.detector, parts), strict=True):
            own = Patches.from_bytes(data)
            boxes = own.boxes * np.array([x1 - x0, y1 - y0] * 2, "f") + np.array([x0, y0] * 2, "f")
            found[n].append(Candidates(boxes, own.logits(self._words(name)).max(1), own.vectors))
        return [Candidates(*map(np.concatenate, zip(*found[n], strict=True))) for n in photos]

    def instances(self, name: str, photos: Sequence[int]) -> list[Boxes]:
        """A box for each such thing, the likeliest first, in photos that are known to have one."""
        given = self.given(name, photos)
        found = {n: _likeliest(own, (own.logits > 0).sum()) for n, own in given.items()}
        for n, (boxes, evidence) in self.instance_evidence(name, [n for n in photos if n not in given]).items():
            logits = self.looker.weigh("instance", evidence)
            logits[0] = max(logits.max(), _SURE)
            found[n] = _likeliest(
                Boxes(boxes, logits), round(1 + sigmoid(logits[1:]).sum())
            )  # a crowd's weak boxes add up
        return [found[n] for n in photos]

    def instance_evidence(self, name: str, photos: Sequence[int]) -> dict[int, tuple[Floats, Evidence]]:
        """Each photo's distinct boxes, the best first. The others are judged beside that one."""
        found = {}
        for n, every in zip(photos, self.candidates(name, photos), strict=True):
            near = np.flatnonzero(every.logits > every.logits.max() - 3)
            kept = near[geometry.distinct(every.boxes[near], every.logits[near])]
            boxes, logits, vectors = (own[kept] for own in every)
            found[n] = (
                boxes,
                {"own": logits, "best": logits[0], "alike": vectors @ vectors[0], "whole": self.first(name)[1][n]},
            )
        return found

    def given(self, name: str, photos: Sequence[int]) -> dict[int, Boxes]:
        """The user's own boxes, for the photos that they cover. One of a wider class is judged by its crop."""
        if not (given := self.looker.given) or not (
            classes := given.classes_of(name, self._matcher.lexicon, self.looker.nouns)
        ):
            return {}
        found = {}
        for n in photos:
            if (own := given.of(self.details.path(n), self.details.sizes[n], classes)) is not None:
                boxes, logits, is_exact = own
                if len(wider := np.flatnonzero(~is_exact & (logits > 0))):
                    seen = self.in_squares(name, [n] * len(wider), boxes[wider], 1.1)
                    logits[wider] = np.minimum(logits[wider], seen)
                found[n] = Boxes(boxes, logits)
        return found

    def _word_vectors(self, name: str) -> Floats:
        """Any person is sought as "person" alone, which gives the best boxes."""
        words = ["person"] if self.looker.nouns.sort(name) == "anyone" else self._matcher.lexicon.words(name)
        return self.looker.detector.words([f"a photo of {with_article(word)}" for word in words])

    @cached_property
    def _tiles(self) -> dict[int, list[Box]]:
        sizes = self.details.sizes
        return {n: tiles_of(*sizes[n].tolist()) for n in np.flatnonzero(sizes.max(1) >= LONG * sizes.min(1)).tolist()}


def _likeliest(found: Boxes, count: int) -> Boxes:
    kept = np.argsort(-found.logits, kind="stable")[: min(count, MAX_COUNT)]
    return Boxes(found.boxes[kept], found.logits[kept])
