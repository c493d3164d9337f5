"""What a compiled question with a head or a probe on top of it has in common."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clipvqa.base.arrays import Array, Floats, like, softmax, to_numpy
from clipvqa.scoring.compiled import CompiledQuestion, Scores
from clipvqa.scoring.matching import Embed, Text

SAME_PHOTO = 0.999  # a cosine that only copies of one photo reach
RECALL = 30.0  # a logit that nothing outweighs


@dataclass(frozen=True, eq=False)
class Taught:
    """An adapter's labelled photos, where another precision moves their vectors further than SAME_PHOTO allows."""

    digests: frozenset[str]
    wholes: Floats  # [labels, width]

    def as_labelled(self, wholes: Array, digests: Sequence[str]) -> Array:
        """A photo whose content is among them takes the vector that it had then, which is the nearest."""
        nearest = self.wholes[(to_numpy(wholes) @ self.wholes.T).argmax(1)]
        is_taught = like(wholes, [[digest in self.digests] for digest in digests])
        return is_taught * like(wholes, nearest) + (1 - is_taught) * wholes


@dataclass(frozen=True, eq=False, kw_only=True)
class CorrectedQuestion(CompiledQuestion):
    """Its candidates are the base's, then those that the labels add."""

    base: CompiledQuestion
    taught: Taught | None = None

    @cached_property
    def labelled(self) -> tuple[Floats, Floats]:
        """This very question's labelled photos, [labels, width], and their targets, [labels, candidates]."""
        raise NotImplementedError

    def recalled(self, images: Array) -> Array:
        """[photos, candidates]: the targets of labels for these very photos."""
        photos, targets = (like(images, part) for part in self.labelled)
        views = self.matcher.views_of(images)
        wholes = self.taught.as_labelled(images[:, 0], views.digests) if self.taught and views else images[:, 0]
        return like(images, wholes @ photos.T > SAME_PHOTO) @ targets

    def score(self, images: Array) -> Scores:
        """A photo's own label leaves no doubt."""
        scores = super().score(images)
        certain = to_numpy(self.recalled(images)).any(1) & (scores.log_probs.max(1) > -1e-3)
        return replace(scores, confidences=np.where(certain[:, None], softmax(scores.log_probs), scores.confidences))

    @cached_property
    def statements(self) -> list[str]:
        return self.base.statements

    @cached_property
    def things(self) -> tuple[str, ...]:
        return self.base.things

    @cached_property
    def products(self) -> list[tuple[Embed, Text]]:
        return [*self.base.products, *super().products]

    def prompt(self, candidate: int, shortlisted: bool) -> str:
        own = candidate < len(self.base.answers)
        return self.base.prompt(candidate, shortlisted) if own else self.caption(self.answers[candidate])

    def texts(self, shortlist: Array) -> list[str]:
        return self.base.texts(shortlist)

    def shortlist(self, images: Array) -> Array:
        return self.base.shortlist(images)

    def finalists(self, shortlisted: Array) -> tuple[str, ...]:
        return self.answers
