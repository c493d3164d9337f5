"""A compiled question: all that depends on the question alone, ready to score blocks of photos."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from clipvqa.base.arrays import Array, like, log_softmax, namespace, sigmoid, softmax, to_numpy
from clipvqa.encoders.embedder import Embedder
from clipvqa.prompting.alternatives import is_catch_all
from clipvqa.prompting.answer_filter import Candidates
from clipvqa.prompting.prompts import Wordings, captioned, filled, styled
from clipvqa.prompting.query import Query, is_yes_no
from clipvqa.prompting.question import Kind
from clipvqa.scoring.confidence import Calibration
from clipvqa.scoring.matching import LOGIT_SCALE, Detection, Embed, Evidence, Matcher, Text, view_matches
from clipvqa.scoring.profile import Profile
from clipvqa.scoring.sight import Looker, Sight
from clipvqa.store.details import Details
from clipvqa.tables.answers import NOT_THERE, count_of, polar
from clipvqa.tables.result_columns import CANNOT_TELL, DIGITS

_TINY = 1e-7
_GUESS = 0.2

Other = TypeVar("Other", bound="CompiledQuestion")


@dataclass(frozen=True)
class Object:
    """A single thing that an answer rests on."""

    name: str
    box: tuple[int, ...]  # x0, y0, x1, y1, in pixels of the upright photo at its full size
    probability: float  # that it is such a thing
    meets: bool  # the question's condition

    @classmethod
    def at(cls, name: str, box: Array, size: Array, probability: float, meets: bool) -> "Object":
        """From a box in shares of a photo of this width and height."""
        corners = (box * np.tile(size, 2)).round().astype(int).tolist()
        return cls(name, tuple(corners), round(float(probability), 3), bool(meets))


class Matches(NamedTuple):
    """100 x the cosine of each photo with each text, [photos, texts]."""

    whole: Array
    best: Array  # with the view that suits the text best, so that a small thing can be seen in a busy photo
    contrast: Array  # likewise, less what each view matches anyway; 0 unless it is asked for


@dataclass(frozen=True)
class Scores:
    """Each array is [photos, candidates]. `scores[n]` is one photo's, without the first axis."""

    question: "CompiledQuestion"
    log_probs: Array
    cosines: Array  # of the whole image with the last text that stood for the candidate
    shortlisted: Array  # whether that text was a full statement; always NumPy's
    fit: Array  # [photos]: the chance that any candidate is right
    found: Array  # [photos, things, 3]: each thing's `Detection.summary`
    objects: Array  # [photos, 1], of NumPy's objects: a list of them, or None
    confidences: Array = None  # `score` adds them
    absent: Array = None  # [photos]: the chance that the question's subject is not there, or 0 if that is under a half

    def __getitem__(self, photo: int | None) -> "Scores":
        """None turns one photo's scores into a block's."""
        return Scores(self.question, *(array[photo] for array in self.arrays))

    @classmethod
    def stack(cls, rows: Sequence["Scores"]) -> "Scores":
        """A block, from one question's scores for each of its photos."""
        return cls(rows[0].question, *map(np.stack, zip(*(row.arrays for row in rows), strict=True)))

    def with_absent(self, absent: Array) -> "Scores":
        """The candidates share what confidence `not there` leaves."""
        return replace(self, confidences=self.confidences * (1 - absent[:, None]), absent=absent)

    @property
    def arrays(self) -> tuple[Array, ...]:
        return (
            self.log_probs,
            self.cosines,
            self.shortlisted,
            self.fit,
            self.found,
            self.objects,
            self.confidences,
            self.absent,
        )

    @property
    def ranking(self) -> NDArray[np.intp]:
        """Best first. Rounding and a stable sort give a tie to the earlier candidate, whatever the batch."""
        return np.argsort(-np.exp(self.log_probs).round(6), kind="stable")

    @property
    def best(self) -> Array:
        return np.exp(self.log_probs).round(6).argmax(-1)

    @property
    def answer(self) -> str:
        """Of one photo, as a label would give it."""
        return polar(str(self.answers), self.question.form == "yes/no")

    @property
    def answers(self) -> Array:
        """Each photo's."""
        return np.where(self.absent > 0, NOT_THERE, np.array(self.question.answers, object)[self.best])

    @property
    def confidence(self) -> Array:
        """In each photo's answer."""
        best = np.take_along_axis(self.confidences, np.expand_dims(self.best, -1), -1)[..., 0]
        return np.where(self.absent > 0, self.absent, best)

    def cells(self, min_confidence: float) -> dict[str, list[Any]]:
        """Each photo's answer and confidence, as results have them."""
        confidences = self.confidence.round(DIGITS)
        answers = np.where(confidences >= min_confidence, self.answers, np.array(CANNOT_TELL, object))
        return {"answer": answers.tolist(), "confidence": confidences.tolist()}


@dataclass(frozen=True, eq=False)
class CompiledQuestion:
    """A recipe's subclass provides `forward`. Training replaces `embed`, so that gradients reach the text tower."""

    query: Query
    candidates: Candidates
    embedder: Embedder  # whose image vectors it takes
    embed: Embed  # for statements
    embed_captions: Embed  # always the frozen model's
    wordings: Wordings
    profile: Profile
    matcher: Matcher
    style: str | None = None  # a phrase for the domain, in front of each statement
    calibration: Calibration | None = None  # an adapter's, in place of the recipe's own confidence
    fixed_shortlist: Sequence[int] | None = None  # for training
    looker: Looker | None = None
    lenience: float = 0.0  # toward a subject that labels have shown to be there, as a logit

    def forward(self, images: Array) -> Scores:
        """From unit vectors, [photos, views, width], with the whole image first. It runs on their device."""
        raise NotImplementedError

    def logits(self, images: Array) -> Array:
        """Each answer's log-probability, [photos, answers]."""
        xp = namespace(images)
        block = xp.astype(images, xp.float32)  # a copy, since the detector remembers a block that it has seen
        return self.forward(block).log_probs if len(block) else like(block, np.empty((0, len(self.answers))))

    def score(self, images: Array) -> Scores:
        """`forward`, brought to the processor, with confidences."""
        scores = self.with_confidences(self.forward(images))
        if (meaning := self.query.meaning) and meaning.limit:
            scores = replace(scores, confidences=scores.confidences * _doubt(scores))
        if meaning and meaning.subject and not any(map(is_catch_all, self.query.choices)):
            there = sigmoid(2 * (self.subject_logits(images) + self.lenience)).astype(np.float64)
            scores = scores.with_absent(np.where(there < 0.5, 1 - there, 0))
        return scores

    def first_chance(self, images: Array) -> Array:
        """[photos]: of yes, without a second look. It says which photos deserve one."""
        return self.with_confidences(self.forward(images)).confidences[:, self.yes]

    @property
    def yes(self) -> int:
        return [answer.lower() for answer in self.answers].index("yes")

    def subject_logits(self, images: Array) -> Array:
        meaning = self.query.meaning
        return (
            self.sight(images).taken_for_granted(meaning.subject)
            if meaning and meaning.subject
            else np.full(len(images), np.inf)
        )

    def sight(self, images: Array) -> Sight:
        """The second look at these photos, which must be the block that the engine gave."""
        views = self.matcher.views_of(images)
        assert views and self.looker
        if not self.matcher.sight:
            details = Details(views, self.embedder.photos)
            self.matcher.sight = Sight(self.looker, self.matcher, self.embed, self.profile["presence"], images, details)
        return cast(Sight, self.matcher.sight)

    def with_confidences(self, found: Scores) -> Scores:
        log_probs, cosines, fit = (to_numpy(a).astype(np.float64) for a in (found.log_probs, found.cosines, found.fit))
        if self.calibration:
            confidences = self.calibration.apply(softmax(log_probs), fit)
        else:
            confidences = fit[:, None] * softmax(self.sharpness * log_probs)
        return Scores(
            self,
            log_probs,
            cosines,
            found.shortlisted,
            fit,
            found.found,
            found.objects,
            confidences,
            np.zeros(len(fit)),
        )

    def as_class(self, kind: type[Other], **changes: Any) -> Other:
        return kind(**{part.name: getattr(self, part.name) for part in fields(CompiledQuestion)} | changes)

    def checked(self) -> Self:
        """Its longest statement is embedded now, since the text tower may find it too long."""
        texts = [*self.statements, *self.probes]
        self.embed([texts[np.argmax(list(map(len, self.embedder.tokens(texts))))]])
        return self

    @property
    def answers(self) -> tuple[str, ...]:
        return self.candidates.answers

    @cached_property
    def form(self) -> str:
        return form_of(self.query, self.answers)

    @cached_property
    def statements(self) -> list[str]:
        """One for each candidate."""
        return list(map(self.statement, self.answers))

    @cached_property
    def captions(self) -> list[str]:
        """Texts that every photo is compared with, before the shortlist is chosen."""
        return []

    @property
    def sharpness(self) -> float:
        """An inverse temperature, for the confidences alone."""
        return 1.0

    def statement(self, answer: str) -> str:
        return styled(self.style, filled(self.query.template, answer))

    def caption(self, thing: str) -> str:
        return captioned(self.wordings.answer, thing)

    def prompt(self, candidate: int, shortlisted: bool) -> str:
        return self.statements[candidate] if shortlisted else self.caption(self.answers[candidate])

    def finalists(self, shortlisted: Array) -> tuple[str, ...]:
        """The answers that reached one photo's last scoring."""
        return tuple(self.answers[n] for n in shortlisted.nonzero()[0].tolist())

    def shortlist(self, images: Array) -> NDArray[np.bool_]:
        """[photos, candidates]: which get a full statement."""
        kept = np.ones((len(images), len(self.answers)), bool)
        return kept if self.fixed_shortlist is None else kept & np.isin(range(len(self.answers)), self.fixed_shortlist)

    def texts(self, shortlist: NDArray[np.bool_]) -> list[str]:
        """All that `forward` will give to `embed`."""
        return [*self._shortlisted(shortlist), *self.probes]

    @cached_property
    def things(self) -> tuple[str, ...]:
        """Those whose presence it looks for."""
        return ()

    @cached_property
    def probes(self) -> list[str]:
        return [text for thing in self.things for pair in self.matcher.probes(thing) for text in pair]

    @cached_property
    def products(self) -> list[tuple[Embed, Text]]:
        """The texts that `forward` matches with every view of every photo. The engine does that beforehand."""
        pairs = [(self.embed, pair) for thing in self.things for pair in self.matcher.probes(thing)]
        return [*pairs, *((self.embed_captions, caption) for caption in self.captions)]

    def detect(self, images: Array) -> dict[str, Detection]:
        return {t: self.matcher.detect(images, t, self.embed, self.profile["presence"]) for t in self.things}

    def caption_matches(self, images: Array, contrast: bool = False) -> Matches:
        return self._best_views(images, self.matcher.matches(images, self.embed_captions, self.captions), contrast)

    def _best_views(self, images: Array, views: Array, contrast: bool) -> Matches:
        xp = namespace(images)
        against = xp.max(views - self.matcher.background(images), axis=1) if contrast else 0 * views[:, 0]
        return Matches(views[:, 0], xp.max(views, axis=1), against)

    def whole_matches(self, images: Array) -> Array:
        """Of the whole image alone with each statement, [photos, candidates]."""
        return view_matches(images[:, :1], self._statement_vectors)[:, 0]

    @cached_property
    def _statement_vectors(self) -> Array:
        return self.embed(self.statements)

    def statement_matches(self, images: Array, shortlist: NDArray[np.bool_], contrast: bool = False) -> Matches:
        """A statement that no photo shortlists is not embedded, and its column means nothing."""
        found = self._best_views(
            images, self.matcher.matches(images, self.embed, self._shortlisted(shortlist)), contrast
        )
        columns = (shortlist.any(0).cumsum() - 1).clip(min=0).tolist()
        return Matches(*(values[:, columns] for values in found))

    def weigh(self, part: str, evidence: Evidence, images: Array) -> Array:
        """The sum under the profile's weights."""
        return sum(weight * like(images, evidence[name]) for name, weight in self.profile[part].items())

    def scores(
        self,
        log_probs: Array,
        whole: Array,
        shortlist: Array,
        fit: Array = None,
        found: dict[str, Detection] | None = None,
    ) -> Scores:
        summaries = np.stack([d.summary for d in found.values()], 1) if found else np.empty((len(whole), 0, 3))
        fit = np.ones(len(whole)) if fit is None else fit
        return Scores(
            self, log_probs, whole / LOGIT_SCALE, shortlist, fit, summaries, np.empty((len(whole), 1), object)
        )

    def _shortlisted(self, shortlist: NDArray[np.bool_]) -> list[str]:
        return [self.statements[n] for n in np.flatnonzero(shortlist.any(0))]


def only(shortlist: NDArray[np.bool_], values: Array, others: Array = -np.inf) -> Array:
    """The values where a candidate is shortlisted. By default, the others get no probability."""
    return namespace(values).where(like(values, shortlist) > 0, values, others)


def _doubt(scores: Scores) -> Array:
    """A factor that leaves a guess no more confidence than guesses earn: about chance, or little with a vocabulary."""
    answers = scores.question.query.fixed_answers
    most = max(1 / len(answers), _GUESS) if answers else _GUESS
    return (most / scores.confidences.max(1, keepdims=True)).clip(max=1)


def log_of(probability: Array) -> Array:
    return namespace(probability).log(probability + _TINY)


def with_absence(logits: Array, means_absent: Sequence[bool], present: Array) -> Array:
    """Log-probabilities under which the answers for "none" win just where presence says no. `present` is [photos]."""
    xp, others = namespace(logits), ~np.array([means_absent])
    there, none = log_softmax(only(others, logits)) + log_of(present)[:, None], log_of(1 - present)[:, None]
    split = xp.minimum(none, xp.max(there, axis=1, keepdims=True) - 0.01)  # several answers may share the presence
    return log_softmax(only(others, there, xp.where(present[:, None] >= 0.5, split, none)))


def form_of(query: Query, answers: Sequence[str]) -> str:
    """The sort of answers that a question has: yes/no, count or open."""
    if is_yes_no(answers):
        return "yes/no"
    counts = query.question.kind is Kind.COUNT and answers and None not in map(count_of, answers)
    return "count" if counts else "open"
