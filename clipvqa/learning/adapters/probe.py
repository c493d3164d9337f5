"""A probe corrects one question's scores from its labels, and leaves the models and their vectors as they are.

logit(answer) = slope · the base's log-probability + weights[answer] · (1, the whole image, its best region)

The base's confidence is an input, so labels on doubtful rows need only a small correction, which spares the clear rows.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from clipvqa.base.arrays import Array, Floats, like, log_softmax, namespace, to_numpy
from clipvqa.learning.adapters.corrected import RECALL, CorrectedQuestion
from clipvqa.prompting.alternatives import is_catch_all
from clipvqa.scoring.compiled import CompiledQuestion, Scores, log_of
from clipvqa.scoring.matching import LOGIT_SCALE
from clipvqa.scoring.things import ThingsQuestion
from clipvqa.tables.answers import NOT_THERE, answer_key, count_of

_LEAST = 1e-3  # of a candidate's probability, so that labels can overturn a base that is sure and wrong
_LEAST_ADDED = 0.01  # for an answer that only the labels know
_SHARE_OF_DOUBT = 0.02
_SEEN = 0.1  # the probability from which a subject that the question takes for granted counts as there


@dataclass(frozen=True)
class Probe:
    answers: tuple[str, ...]  # the labelled ones
    center: Floats  # [width]
    slope: float
    weights: Floats  # [answers + 1, 1 + 2 * width]; the last row is for "no candidate is right"
    photos: Floats  # [labels, width]
    targets: Floats  # [labels, answers]
    lenience: float = 0.0  # toward the question's subject being there, as a logit
    on_crops: bool = False  # whether its first weights correct each single thing, and not the photo

    def apply(self, base: CompiledQuestion) -> "ProbedQuestion":
        fitting = [answer for answer in self.answers if base.form == "open" or count_of(answer) is not None]
        candidates = base.candidates.with_answers([] if base.query.fixed_answers else fitting)
        if self.on_crops and isinstance(base, ThingsQuestion):
            base = replace(base, correction=self.corrected)
        if self.lenience:  # which also decides where the base takes a crop
            base = replace(base, lenience=base.lenience + self.lenience)
        changes = {"candidates": candidates, "calibration": None}
        return base.as_class(ProbedQuestion, **changes, base=base, probe=self)

    def for_kin(self, question: str) -> dict[str, "Probe"]:
        """What is learned on crops also serves the opposite question and the count, by their keys."""
        asked = question.removeprefix("is there ")
        thing, opposite = asked.removeprefix("no "), replace(self, targets=self.targets[:, ::-1])
        if not self.on_crops or " if there is " in question:
            return {}
        has_none = self.targets[:, int(thing == asked)] > 0.5
        count = replace(
            self, answers=("0",), photos=self.photos[has_none], targets=np.ones((has_none.sum(), 1), np.float32)
        )
        return {f"is there {'no ' * (thing == asked)}{thing}": opposite, f"how many {thing}": count}

    def corrected(self, logits: Floats, views: Floats) -> Floats:
        return np.asarray(self.slope * logits + self.features(views) @ self.weights[0])

    def features(self, views: Array) -> Array:
        """[photos, 2, width] gives [photos, 1 + 2 * width]."""
        xp, centered = namespace(views), views - like(views, self.center)
        unit = centered / ((centered**2).sum(-1)[..., None] ** 0.5).clip(min=1e-9)
        return xp.concat([xp.ones_like(unit[:, 0, :1]), unit[:, 0], unit[:, 1]], axis=1)


@dataclass(frozen=True, eq=False, kw_only=True)
class ProbedQuestion(CorrectedQuestion):
    probe: Probe = field(repr=False)

    def forward(self, images: Array) -> Scores:
        xp, scores = namespace(images), self.base.forward(images)
        if self.probe.on_crops:
            return replace(
                scores, question=self, log_probs=log_softmax(scores.log_probs + RECALL * self.recalled(images))
            )
        start, features = (
            self.start(scores.log_probs, scores.fit, scores.found),
            self.probe.features(telling_views(images, scores)),
        )
        learned = features @ like(images, self._weights).T
        logits = self.probe.slope * start[:, :-1] + learned[:, :-1] + RECALL * self.recalled(images)
        every = log_softmax(xp.concat([logits, start[:, -1:] + learned[:, -1:]], axis=1))
        cosines, shortlisted = scores.cosines, np.pad(scores.shortlisted, ((0, 0), (0, len(self.captions))))
        if self.captions:
            added = self.caption_matches(images).whole / LOGIT_SCALE
            cosines = xp.concat([cosines, added], axis=1)
        changes = {"cosines": cosines, "shortlisted": shortlisted, "fit": 1 - xp.exp(every[:, -1])}
        return replace(scores, question=self, log_probs=log_softmax(logits), **changes)

    def score(self, images: Array) -> Scores:
        """The label `not there` comes back too, though it is none of the choices."""
        scores, keys = super().score(images), list(map(answer_key, self.probe.answers))
        if NOT_THERE not in keys or NOT_THERE in map(answer_key, self.answers):
            return scores
        is_absent = to_numpy(self.recall(images, self.probe.photos, self.probe.targets[:, keys.index(NOT_THERE)])) > 0.5
        return replace(
            scores, confidences=scores.confidences * ~is_absent[:, None], absent=np.maximum(scores.absent, is_absent)
        )

    def start(self, log_probs: Array, fit: Array, found: Array) -> Array:
        """[photos, candidates + 1]: the base's belief in each candidate, and last, that none of them is right.

        A label such as "none" or a new name starts from the chance that the question's subject is absent, and a little
        of the base's other doubt. So it wins where the base saw nothing, and hardly elsewhere.
        """
        xp, fit, catch_alls = namespace(log_probs), like(log_probs, fit)[:, None], like(log_probs, self._catch_alls)
        known, doubt = fit * xp.exp(log_softmax(self.base.sharpness * log_probs)), (1 - fit).clip(min=0)
        seen = found[..., 0].max(1, keepdims=True, initial=float(not self.things))
        absent = like(log_probs, (1 - seen / _SEEN).clip(min=0))
        moved = doubt * (absent + (1 - absent) * _SHARE_OF_DOUBT) * any(self._catch_alls)
        probs = xp.concat([known, *[0 * fit + _LEAST_ADDED] * len(self.captions)], axis=1) + _LEAST
        return log_of(xp.concat([probs + moved * catch_alls / max(1, sum(self._catch_alls)), doubt - moved], axis=1))

    @cached_property
    def captions(self) -> list[str]:
        return list(map(self.caption, self.answers[len(self.base.answers) :]))

    @cached_property
    def columns(self) -> list[int]:
        """Each candidate's place among the labelled answers, or -1."""
        places = {answer_key(answer): n for n, answer in enumerate(self.probe.answers)}
        return [places.get(answer_key(answer), -1) for answer in self.answers]

    @cached_property
    def labelled(self) -> tuple[Floats, Floats]:
        return self.probe.photos, self.probe.targets[:, self.columns] * (np.array(self.columns) >= 0)

    @cached_property
    def _weights(self) -> Floats:
        own = self.probe.weights[self.columns] * (np.array(self.columns) >= 0)[:, None]
        return np.concatenate([own, self.probe.weights[-1:]])

    @cached_property
    def _catch_alls(self) -> list[bool]:
        """The labelled candidates that stand for what the base's own don't cover."""
        return [
            column >= 0 and (n >= len(self.base.answers) or is_catch_all(answer))
            for n, (answer, column) in enumerate(zip(self.answers, self.columns, strict=True))
        ]


def telling_views(images: Array, scores: Scores) -> Array:
    """[photos, 2, width]: the whole image, and the view that best shows the likeliest thing, or else the answer."""
    question, photos = scores.question, np.arange(len(images))
    if question.things:
        best = scores.found[photos, scores.found[..., 0].argmax(1), 1].astype(int)
    else:
        winners = to_numpy(scores.log_probs).argmax(1)
        prompts = [question.prompt(k, scores.shortlisted[n, k]) for n, k in enumerate(winners)]
        best = to_numpy(images @ like(images, question.embed(prompts))[..., None])[..., 0].argmax(1)
    return namespace(images).stack([images[:, 0], images[photos.tolist(), best.tolist()]], axis=1)
