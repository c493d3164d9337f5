"""Questions that are answered from what is there: presence with its logic, catch-alls, and qualities of the photo."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from clipvqa.base.arrays import Array, like, log_softmax, namespace, sigmoid
from clipvqa.prompting.alternatives import is_catch_all
from clipvqa.prompting.prompts import styled
from clipvqa.prompting.subjects import things_of
from clipvqa.scoring.compiled import CompiledQuestion, Scores, log_of, with_absence
from clipvqa.scoring.matching import view_matches


class PresenceQuestion(CompiledQuestion):
    """ "Is there a dog?", "Is there an animal but no person?" """

    @cached_property
    def things(self) -> tuple[str, ...]:
        return self.query.sought.things if self.query.sought else ()

    @cached_property
    def statements(self) -> list[str]:
        return [self.matcher.caption(self.things[0])] * len(self.answers)

    def texts(self, shortlist: Array) -> list[str]:
        return self.probes

    def forward(self, images: Array) -> Scores:
        assert self.query.sought
        xp, found = namespace(images), self.detect(images)
        sought = self.query.sought
        yes = (
            found[sought.thing].probability if sought.thing else sought.probability(lambda own: found[own].probability)
        )
        log_probs = log_of(
            xp.stack([{"yes": yes, "no": 1 - yes}.get(a.lower(), 0 * yes) for a in self.answers], axis=1)
        )
        whole = self.whole_matches(images)
        return self.scores(log_probs, whole, np.ones(whole.shape, bool), found=found)


class CatchAllQuestion(CompiledQuestion):
    """ "Is it a dog, a bear, or neither?" The catch-all wins when none of the rest is there."""

    @cached_property
    def things(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, self._thing_of)))

    @cached_property
    def statements(self) -> list[str]:
        return [self.matcher.caption(thing or self.things[0]) for thing in self._thing_of]

    def texts(self, shortlist: Array) -> list[str]:
        return self.probes

    def forward(self, images: Array) -> Scores:
        xp, found = namespace(images), self.detect(images)
        for thing in found if self.looker else ():
            closer = sigmoid(self.sight(images).presence(thing, thing).logits)
            found[thing] = replace(found[thing], probability=like(images, closer))
        present = xp.stack([found[thing or self.things[0]].probability for thing in self._thing_of], axis=1)
        absent = [not thing for thing in self._thing_of]
        log_probs = with_absence(log_of(present) - log_of(1 - present), absent, xp.max(present, axis=1))
        whole = self.whole_matches(images)
        return self.scores(log_probs, whole, np.ones(whole.shape, bool), found=found)

    @cached_property
    def _thing_of(self) -> list[str]:
        """For each answer; empty for a catch-all."""
        things = things_of(self.query.question, self.answers)
        return ["" if is_catch_all(answer) else thing for answer, thing in zip(self.answers, things, strict=True)]


class QualityQuestion(CompiledQuestion):
    """ "Is the photo blurry?" Regions would mislead: most sharp photos have a blurry one, and most days a dark one."""

    @cached_property
    def statements(self) -> list[str]:
        return [styled(self.style, side[0]) for side in self.query.captions]

    def texts(self, shortlist: Array) -> list[str]:
        return [styled(self.style, caption) for side in self.query.captions for caption in side]

    def evidence(self, images: Array) -> dict[str, Array]:
        sizes = [len(side) for side in self.query.captions]
        means = np.repeat(np.diag(1 / np.array(sizes)), sizes, axis=0)  # [captions, sides]
        return {"caption": view_matches(images[:, :1], self.embed(self.texts(None)))[:, 0] @ like(images, means)}

    def forward(self, images: Array) -> Scores:
        whole = self.whole_matches(images)
        logits = self.weigh("quality", self.evidence(images), images)
        return self.scores(log_softmax(logits), whole, np.ones(whole.shape, bool))
