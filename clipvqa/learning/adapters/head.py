"""A shared head: each label corrects the scores of its own question, and of related ones.

logit(answer) = the recipe's + weights · features(answer) + Σ kernel(row, labelled) · votes[labelled, answer]
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from clipvqa.base.arrays import Array, Floats, like, log_softmax, namespace
from clipvqa.learning.adapters.corrected import RECALL, SAME_PHOTO, CorrectedQuestion
from clipvqa.learning.adapters.kernel import Kernel, KernelWeights, QuestionFeatures
from clipvqa.scoring.compiled import CompiledQuestion, Scores
from clipvqa.scoring.confidence import Calibration
from clipvqa.scoring.matching import LOGIT_SCALE
from clipvqa.tables.answers import answer_key

FORMS = ("open", "count", "yes/no")  # each has its own weights
FEATURES = ("recipe", "prior", "shortlisted", "added", "caption", "caption_region", "yes", "level")
_FLOOR = -12.0


@dataclass(frozen=True)
class Labels:
    """The labelled rows. For a negative question, yes and no have changed places."""

    topics: list[QuestionFeatures]
    images: Floats  # [labelled, width]
    answers: list[str]
    targets: Floats  # [labelled, answers], each from 0 to 1
    level: float  # the mean match of yes/no statements


@dataclass(frozen=True)
class Head:
    labels: Labels
    kernel_weights: KernelWeights
    weights: Floats  # [forms, features]
    votes: Floats  # [labelled, answers]

    def apply(
        self, base: CompiledQuestion, without: Floats | None = None, calibration: Calibration | None = None
    ) -> "HeadQuestion":
        """The labels of the photo whose vector is `without` add no candidate, as if it were a new one."""
        topic = QuestionFeatures.of(base)
        sources = self.kernel.related(topic) if base.form == "open" else self.kernel.same(topic)
        if without is not None:
            sources = sources & (self.labels.images @ without <= SAME_PHOTO)
        targets, known = self.labels.targets[sources], {column_key(answer, topic) for answer in base.answers}
        offered = np.flatnonzero((targets == targets.max(1, keepdims=True)).any(0) & (not base.query.fixed_answers))
        added = [answer for n in offered if answer_key(answer := self.labels.answers[n]) not in known]
        changes = {"candidates": base.candidates.with_answers(added), "calibration": calibration}
        return base.as_class(HeadQuestion, **changes, base=base, head=self, topic=topic)

    @cached_property
    def kernel(self) -> Kernel:
        return Kernel(self.labels.topics, self.labels.images, self.kernel_weights)

    @cached_property
    def columns(self) -> dict[str, int]:
        return {answer_key(answer): n for n, answer in enumerate(self.labels.answers)}


@dataclass(frozen=True, eq=False, kw_only=True)
class HeadQuestion(CorrectedQuestion):
    head: Head = field(repr=False)
    topic: QuestionFeatures

    def forward(self, images: Array) -> Scores:
        scores, logits, features = self.parts(images)
        related, votes = self._votes
        kernel = like(images, self.question_kernel[related]) * self.head.kernel.images(images[:, 0], related)
        total = kernel @ like(images, votes) + RECALL * self.recalled(images)
        weights = like(images, self.head.weights[FORMS.index(self.base.form)])
        return replace(scores, log_probs=log_softmax(head_logits(logits, features, weights, total)))

    def parts(self, images: Array) -> tuple[Scores, Array, Array]:
        """The base's scores, its logits [photos, candidates] and their features, each scaled so that 1 is large."""
        xp, scores, own = namespace(images), self.base.forward(images), len(self.base.answers)
        added = np.arange(len(self.answers)) >= own
        logits, cosines = scores.log_probs.clip(min=_FLOOR), scores.cosines
        logits = xp.concat([logits, *[xp.min(logits, axis=1, keepdims=True)] * int(added.sum())], axis=1)
        shortlisted = np.pad(scores.shortlisted, ((0, 0), (0, added.sum())))
        prior = np.array(self.candidates.logits)
        found = {"recipe": logits / 4, "prior": prior / 8, "shortlisted": shortlisted / 4, "added": added}
        if self.captions:
            caption = self.caption_matches(images)
            cosines = xp.concat([cosines, caption.whole[:, own:] / LOGIT_SCALE], axis=1)
        if self.base.form == "open":
            found |= {"caption": caption.whole / 8, "caption_region": caption.best / 8}
        elif self.base.form == "yes/no":
            yes = like(images, [self.query.question.positive(answer).lower() == "yes" for answer in self.answers]) / 2
            found |= {"yes": yes, "level": yes * (level_of(scores)[:, None] - self.head.labels.level)}
        features = xp.stack([xp.zeros_like(logits) + like(images, found.get(name, 0)) for name in FEATURES], axis=-1)
        return replace(scores, question=self, cosines=cosines, shortlisted=shortlisted), logits, features

    @cached_property
    def captions(self) -> list[str]:
        needed = self.base.form == "open" or len(self.answers) > len(self.base.answers)
        return list(map(self.caption, self.answers)) if needed else []

    @cached_property
    def columns(self) -> list[int]:
        """Each candidate's place among the labelled answers, or -1."""
        own = len(self.base.answers)
        keys = [*(column_key(a, self.topic) for a in self.answers[:own]), *map(answer_key, self.answers[own:])]
        return [self.head.columns.get(key, -1) for key in keys]

    @cached_property
    def question_kernel(self) -> Array:
        """[labelled]"""
        return self.head.kernel.questions(self.topic)

    @cached_property
    def labelled(self) -> tuple[Floats, Floats]:
        labels, same = self.head.labels, self.head.kernel.same(self.topic)
        return labels.images[same], self._by_candidate(labels.targets[same])

    @cached_property
    def _votes(self) -> tuple[Array, Floats]:
        """The places of the related labels, and their votes for each candidate."""
        related = np.flatnonzero(self.question_kernel)
        return related, self._by_candidate(self.head.votes[related])

    def _by_candidate(self, rows: Floats) -> Floats:
        return rows[:, self.columns] * (np.array(self.columns) >= 0)


def head_logits(base: Array, features: Array, weights: Array, votes: Array) -> Array:
    """`weights` are one form's, or each row's own. Training passes tensors through it."""
    return base + (features * weights[..., None, :]).sum(-1) + votes


def column_key(answer: str, topic: QuestionFeatures) -> str:
    key = answer_key(answer)
    return {"yes": "no", "no": "yes"}.get(key, key) if topic.negative else key


def level_of(scores: Scores) -> Array:
    """How well a statement and its negation match at all, which says whether their subject is in the image."""
    return LOGIT_SCALE * scores.cosines.mean(-1)
