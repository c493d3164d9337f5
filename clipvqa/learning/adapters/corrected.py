"""What a compiled question with a head or a probe on top of it has in common."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clipvqa.base.arrays import Array, Floats, like, softmax, to_numpy
from clipvqa.photos.fingerprints import fingerprint_of
from clipvqa.scoring.compiled import CompiledQuestion, Scores
from clipvqa.scoring.matching import Embed, Text
from clipvqa.store.views import Views

SAME_PHOTO = 0.999  # a cosine that only copies of one photo reach
RECALL = 30.0  # a logit that nothing outweighs


@dataclass(frozen=True, eq=False)
class Taught:
    """An adapter's labelled photos. Only its content tells one from the next frame of a fixed camera."""

    digests: frozenset[str]
    wholes: Floats  # [labels, width]
    least: float  # the cosine that one of them keeps with its own vector, in today's precision
    forgotten: frozenset[str] = frozenset()  # fingerprints of those whose labels were taken back

    def among(self, labelled: Floats, views: Views) -> Array:
        """[photos, labelled]: whether it is that photo. Other metadata give another digest, but the same vector."""
        wholes = views.vectors[:, 0]
        nearest = self.wholes[(2 * wholes @ self.wholes.T - (self.wholes**2).sum(1)).argmax(1)]
        is_known = np.array([digest in self.digests for digest in views.digests]) & (
            (nearest * wholes).sum(1) > self.least
        )
        found = np.zeros((len(wholes), len(labelled)))
        for n in np.flatnonzero(is_known | (nearest == wholes).all(1)).tolist():
            found[n] = (labelled == nearest[n]).all(1) * (fingerprint_of(views.digests[n]) not in self.forgotten)
        return found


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
        return self.recall(images, *self.labelled)

    def recall(self, images: Array, labelled: Floats, values: Floats) -> Array:
        photos, targets = like(images, labelled), like(images, values)
        if self.taught and (views := self.matcher.views_of(images)):
            return like(images, self.taught.among(labelled, views)) @ targets
        return like(images, images[:, 0] @ photos.T > SAME_PHOTO) @ targets

    def score(self, images: Array) -> Scores:
        """A photo's own label leaves no doubt."""
        scores = super().score(images)
        certain = to_numpy(self.recalled(images)).any(1) & (scores.log_probs.max(1) > -1e-3)
        confidences = np.where(certain[:, None], softmax(scores.log_probs), scores.confidences)
        is_no = np.array([self.form == "yes/no" and answer.lower() == "no" for answer in self.answers])[scores.best]
        return replace(
            scores, confidences=confidences, absent=np.where(certain, is_no & (scores.absent > 0), scores.absent)
        )

    def first_chance(self, images: Array) -> Array:
        if not self.query.is_of_things:
            return super().first_chance(images)
        return np.maximum(self.base.first_chance(images), to_numpy(self.recalled(images))[:, self.yes])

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
