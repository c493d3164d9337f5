"""The fused recipe's questions: each form sums its own evidence, with a profile's weight for each name."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from clipvqa.data.answers import count_of
from clipvqa.data.arrays import Array, like, log_softmax, namespace, sigmoid, to_numpy
from clipvqa.data.vqa_metric import NUMBER_WORDS
from clipvqa.prompting.english import AUXILIARIES, PREPOSITIONS, content_stems, join_words
from clipvqa.prompting.question import Question
from clipvqa.scoring.compiled import CompiledQuestion, Matches, Scores, only

SHORTLIST = 10

Evidence = dict[str, Array]  # each [photos, candidates], or [candidates] if it is the same for all photos


class WeightedQuestion(CompiledQuestion):
    def forward(self, images: Array) -> Scores:
        shortlist = self.shortlist(images)
        statement = self.statement_matches(images, shortlist)
        logits = self.weigh(self.form, self.evidence(images, statement), images)
        return self.scores(log_softmax(only(shortlist, logits)), statement.whole, shortlist)

    def evidence(self, images: Array, statement: Matches) -> Evidence:
        raise NotImplementedError

    def weigh(self, part: str, evidence: Evidence, images: Array) -> Array:
        return sum(self.profile[part][name] * like(images, values) for name, values in evidence.items())


class YesNoQuestion(WeightedQuestion):
    @property
    def sharpness(self) -> float:
        return self.profile["sharpness"]["yes/no"]

    def evidence(self, images: Array, statement: Matches) -> Evidence:
        """With unequal weights on the statement and its negation, `yes` is a threshold on the statement's score."""
        yes = like(images, [self.query.question.positive(answer).lower() == "yes" for answer in self.answers])
        return {
            "yes": yes,
            "prior": self.candidates.logits,
            "statement": statement.whole * yes,
            "statement_region": statement.best * yes,
            "negation": statement.whole * (1 - yes),
            "negation_region": statement.best * (1 - yes),
        }


class CountQuestion(WeightedQuestion):
    @cached_property
    def captions(self) -> list[str]:
        return [self.caption(counted(self.query.question))]

    def word(self, answer: str) -> str:
        """Captions say "no dogs" and "two dogs"."""
        count = count_of(answer)
        return answer if count is None or count >= len(NUMBER_WORDS) else NUMBER_WORDS[count] if count else "no"

    def evidence(self, images: Array, statement: Matches) -> Evidence:
        """ "No dogs" still reads as dogs, so zero rests on the absence of the things counted."""
        counts = np.array(list(map(count_of, self.answers)), dtype=float)
        return {
            "zero": counts == 0,
            "one": counts == 1,
            "log_count": np.log(counts.clip(min=1)),
            "prior": self.candidates.logits,
            "statement": statement.whole,
            "statement_region": statement.best,
            "presence": Matches.of(images, self.embed_captions(self.captions)).best * like(images, counts == 0),
        }


class OpenQuestion(WeightedQuestion):
    """Two stages. Captions that all questions share pick a shortlist, and its full statements rerank it."""

    @cached_property
    def captions(self) -> list[str]:
        return list(map(self.caption, self.answers))

    def forward(self, images: Array) -> Scores:
        xp, retrieval = namespace(images), self.shortlist_evidence(images)
        first = log_softmax(self.weigh("shortlist", retrieval, images))
        shortlist = self._best(first)
        statement = self.statement_matches(images, shortlist)
        second = log_softmax(only(shortlist, self.weigh("open", self.reranking(retrieval, statement), images)))
        mass = xp.sum(only(shortlist, xp.exp(first), 0.0), axis=1, keepdims=True)  # which the shortlist keeps
        log_probs = only(shortlist, xp.log(mass) + second, first)
        # Probabilities only compare candidates. If even the winner matches badly, its subject may be absent.
        winner = xp.take_along_axis(statement.best, xp.argmax(second, axis=1, keepdims=True), axis=1)[:, 0]
        fit = None if self.query.fixed_answers else sigmoid(self.weigh("fit", {"bias": 1, "match": winner}, images))
        return self.scores(log_probs, only(shortlist, statement.whole, retrieval["caption"]), shortlist, fit)

    def shortlist(self, images: Array) -> NDArray[np.bool_]:
        return self._best(self.weigh("shortlist", self.shortlist_evidence(images), images))

    def shortlist_evidence(self, images: Array) -> Evidence:
        caption = Matches.of(images, self.embed_captions(self.captions))
        prior = self.candidates.logits
        return {"prior": prior, "repeats": self._repeats, "caption": caption.whole, "caption_region": caption.best}

    def reranking(self, retrieval: Evidence, statement: Matches) -> Evidence:
        kept = {name: retrieval[name] for name in ("prior", "repeats", "caption")}
        return kept | {"statement": statement.whole, "statement_region": statement.best}

    def _best(self, logits: Array) -> NDArray[np.bool_]:
        if self.fixed_shortlist is not None or self.query.fixed_answers or len(self.answers) <= SHORTLIST:
            return super().shortlist(logits)
        values = to_numpy(logits)
        return np.asarray(values >= np.sort(values)[:, -SHORTLIST, None])

    @cached_property
    def _repeats(self) -> list[bool]:
        free = not self.query.fixed_answers  # "red or blue" names its answers, and the user's choices start level
        asked = content_stems(self.query.question.text)
        return [free and bool(stems) and stems <= asked for stems in map(content_stems, self.answers)]


def counted(question: Question) -> str:
    """The noun phrase after "how many"."""
    words = list(question.core[question.core.index("many") + 1 :] if "many" in question.core else [])
    ends = (n for n, word in enumerate(words) if word in AUXILIARIES | PREPOSITIONS - {"of"})
    return join_words(words[: next(ends, None)]) or "things"
