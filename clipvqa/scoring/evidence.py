"""The fused recipe's questions: each form sums its own evidence, with a profile's weight for each name.

On training rows, nothing came of the regions' mean for open questions, of more templates or negations, or of T5's own
contrasts. An answer's frequency helps a little, but one for every answer is beyond a few scalars.
"""

import re
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray

from clipvqa.base.arrays import Array, like, log_softmax, namespace, sigmoid, to_numpy
from clipvqa.prompting.english import content_stems, singular
from clipvqa.prompting.logic import read_thing
from clipvqa.prompting.subjects import asks_for_a_category, asks_for_a_thing, counted, counts_all, subjects_of
from clipvqa.scoring.close_up import close_up
from clipvqa.scoring.compiled import CompiledQuestion, Matches, Scores, log_of, only, with_absence
from clipvqa.scoring.matching import Detection, Embed, Evidence, Text
from clipvqa.scoring.profile import is_literal
from clipvqa.tables.answers import count_of
from clipvqa.tables.vqa_metric import NUMBER_WORDS

SHORTLIST = 10


class WeightedQuestion(CompiledQuestion):
    """Each piece of evidence is [photos, candidates], or [candidates] if it is the same for all photos."""

    @property
    def part(self) -> str:
        """Of the profile."""
        return self.form

    @cached_property
    def products(self) -> list[tuple[Embed, Text]]:
        return [*super().products, *((self.embed, text) for text in self.statements if not self.shortlists)]

    @property
    def shortlists(self) -> bool:
        """Whether each photo has its own statements, which are embedded on first need."""
        return False

    def forward(self, images: Array) -> Scores:
        return self.judge(images, self.detect(images))

    def judge(self, images: Array, found: dict[str, Detection]) -> Scores:
        shortlist = self.shortlist(images)
        statement = self.statement_matches(images, shortlist, contrast=True)
        logits = only(shortlist, self.weigh(self.part, self.evidence(images, statement, found), images))
        return self.scores(self.normalised(logits, found), statement.whole, shortlist, self.fit(found), found)

    def evidence(self, images: Array, statement: Matches, found: dict[str, Detection]) -> Evidence:
        raise NotImplementedError

    def normalised(self, logits: Array, found: dict[str, Detection]) -> Array:
        return log_softmax(logits)

    def fit(self, found: dict[str, Detection]) -> Array:
        return None


class YesNoQuestion(WeightedQuestion):
    @property
    def sharpness(self) -> float:
        return self.profile["sharpness"]["yes/no"]

    def evidence(self, images: Array, statement: Matches, found: dict[str, Detection]) -> Evidence:
        """With unequal weights on the statement and its negation, `yes` is a threshold on the statement's score."""
        yes = like(images, [self.query.question.positive(answer).lower() == "yes" for answer in self.answers])
        return {
            "yes": yes,
            "prior": self.candidates.logits,
            "statement": statement.whole * yes,
            "statement_region": statement.best * yes,
            "statement_contrast": statement.contrast * yes,
            "negation": statement.whole * (1 - yes),
            "negation_region": statement.best * (1 - yes),
        }


class CountQuestion(WeightedQuestion):
    @cached_property
    def captions(self) -> list[str]:
        return [self.caption(counted(self.query.question))]

    @cached_property
    def things(self) -> tuple[str, ...]:
        name = counted(self.query.question)
        return () if is_literal(self.profile) else (read_thing(name) or name,)

    def statement(self, answer: str) -> str:
        """Captions say "no dogs", "one dog" and "two dogs"."""
        count, name = count_of(answer), counted(self.query.question)
        word = answer if count is None or count >= len(NUMBER_WORDS) else NUMBER_WORDS[count] if count else "no"
        text = super().statement(word)
        if count == 1 and not is_literal(self.profile) and f"one {name}" in text:
            return re.sub(r"\bare\b", "is", text.replace(f"one {name}", f"one {singular(name)}"), count=1)
        return text

    def evidence(self, images: Array, statement: Matches, found: dict[str, Detection]) -> Evidence:
        """ "No dogs" still reads as dogs, so zero rests on the absence of the things counted."""
        counts = np.array(list(map(count_of, self.answers)), dtype=float)
        zero, one, size = (like(images, values) for values in (counts == 0, counts == 1, np.log(counts.clip(min=1))))
        evidence = {
            "zero": zero,
            "one": one,
            "log_count": size,
            "prior": self.candidates.logits,
            "statement": statement.whole,
            "statement_region": statement.best,
            "presence": self.caption_matches(images).best * zero,
            "zero_detected": 0,
            "size_regions": 0,
        }
        for detection in found.values():
            xp, seen = namespace(images), detection.contrasts
            odds = (log_of(detection.probability) - log_of(1 - detection.probability)).clip(-8, 8)[:, None]
            regions = xp.log(xp.sum(xp.exp((seen - xp.max(seen, axis=1, keepdims=True)) / 4), axis=1, keepdims=True))
            evidence |= {"zero_detected": odds * zero, "size_regions": regions * size}
        return evidence

    def normalised(self, logits: Array, found: dict[str, Detection]) -> Array:
        zero = [count_of(answer) == 0 for answer in self.answers]
        if found and any(zero) and not all(zero) and counts_all(self.query.question) and self.fixed_shortlist is None:
            return with_absence(logits, zero, found[self.things[0]].probability)
        return log_softmax(logits)


class ChoiceQuestion(WeightedQuestion):
    """The user's choices, or the options of "A or B"."""

    @property
    def part(self) -> str:
        """What fills the photo decides its category, while one region may decide a detail or a thing."""
        return "category" if asks_for_a_category(self.query.question, self.matcher.lexicon) else "choice"

    def forward(self, images: Array) -> Scores:
        """Vectors that come without their photos have no crops."""
        surface, found = self.query.meaning and self.query.meaning.surface, self.detect(images)
        if not surface or not self.matcher.views_of(images):
            return self.judge(images, found)
        photos = np.flatnonzero(self.subject_logits(images) + self.lenience >= 0).tolist()
        closer, objects = close_up(self.sight(images), images, surface, photos)
        return replace(self.judge(closer, found), objects=objects)

    @cached_property
    def captions(self) -> list[str]:
        return list(map(self.caption, self.answers))

    @cached_property
    def things(self) -> tuple[str, ...]:
        if not self.profile["subject"]["enough"]:
            return ()
        return subjects_of(self.query.question, self.query.fixed_answers, self.matcher.lexicon)

    def evidence(self, images: Array, statement: Matches, found: dict[str, Detection]) -> Evidence:
        evidence = self.reranking(self.shortlist_evidence(images), statement)
        if self.part == "category":
            views = self.matcher.matches(images, self.embed_captions, self.captions)
            evidence["caption_mean"] = namespace(images).mean(views, axis=1)
        return evidence

    def fit(self, found: dict[str, Detection]) -> Array:
        """Probabilities only compare candidates. They shrink where the subject is hardly likely to be there."""
        if not found:
            return None
        present = [detection.probability for detection in found.values()]
        return (reduce(namespace(present[0]).maximum, present) / self.enough).clip(max=1)

    @property
    def enough(self) -> float:
        """A subject that the question takes for granted needs less evidence than choices do that may all be wrong."""
        lists_things = self.query.fixed_answers and asks_for_a_thing(self.query.question, self.matcher.lexicon)
        return 0.5 if lists_things else self.profile["subject"]["enough"]

    def shortlist_evidence(self, images: Array) -> Evidence:
        caption = self.caption_matches(images, contrast=True)
        return {
            "prior": self.candidates.logits,
            "repeats": self._repeats,
            "caption": caption.whole,
            "caption_region": caption.best,
            "caption_contrast": caption.contrast,
        }

    def reranking(self, retrieval: Evidence, statement: Matches) -> Evidence:
        return retrieval | {
            "statement": statement.whole,
            "statement_region": statement.best,
            "statement_contrast": statement.contrast,
        }

    @cached_property
    def _repeats(self) -> list[bool]:
        free = not self.query.fixed_answers  # "red or blue" names its answers, and the user's choices start level
        asked = content_stems(self.query.question.text)
        return [free and bool(stems) and stems <= asked for stems in map(content_stems, self.answers)]


class OpenQuestion(ChoiceQuestion):
    """Two stages. Captions that all questions share pick a shortlist, and its full statements rerank it."""

    def judge(self, images: Array, found: dict[str, Detection]) -> Scores:
        xp, retrieval = namespace(images), self.shortlist_evidence(images)
        first = log_softmax(self.weigh("shortlist", retrieval, images))
        shortlist = self._best(first)
        statement = self.statement_matches(images, shortlist, contrast=True)
        second = log_softmax(only(shortlist, self.weigh("open", self.reranking(retrieval, statement), images)))
        mass = xp.sum(only(shortlist, xp.exp(first), 0.0), axis=1, keepdims=True)  # which the shortlist keeps
        log_probs = only(shortlist, xp.log(mass) + second, first)
        whole = only(shortlist, statement.whole, retrieval["caption"])
        fit = sigmoid(self.weigh("fit", self.fit_evidence(statement, second), images))
        return self.scores(log_probs, whole, shortlist, fit * self.fit(found) if found else fit, found)

    def fit_evidence(self, statement: Matches, log_probs: Array) -> Evidence:
        """If even the winning statement matches badly, no candidate may be right."""
        xp = namespace(log_probs)
        winner = xp.argmax(log_probs, axis=1, keepdims=True)
        match, contrast = (xp.take_along_axis(a, winner, axis=1)[:, 0] for a in (statement.best, statement.contrast))
        return {"bias": 1, "match": match, "contrast": contrast}

    def shortlist(self, images: Array) -> NDArray[np.bool_]:
        return self._best(self.weigh("shortlist", self.shortlist_evidence(images), images))

    @property
    def shortlists(self) -> bool:
        return len(self.answers) > SHORTLIST

    def _best(self, logits: Array) -> NDArray[np.bool_]:
        if self.fixed_shortlist is not None or not self.shortlists:
            return super().shortlist(logits)
        values = to_numpy(logits)
        return np.asarray(values >= np.sort(values)[:, -SHORTLIST, None])
