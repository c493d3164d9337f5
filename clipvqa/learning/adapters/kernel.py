"""How alike two questions are, and two images: the kernel that lets a label speak for other rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from clipvqa.base.arrays import Array, Doubles, Floats, like, namespace, softmax
from clipvqa.learning.adapters.scope import family
from clipvqa.prompting.english import content_stems
from clipvqa.scoring.compiled import CompiledQuestion

_LIKELIEST = 16


@dataclass(frozen=True)
class QuestionFeatures:
    """What a head knows of a question."""

    text: str
    family: str
    negative: bool  # "is there no dog?", whose yes is the no of "is there a dog?"
    words: list[str]
    expected: dict[str, float]  # T5's likeliest answers

    @classmethod
    def of(cls, compiled: CompiledQuestion) -> "QuestionFeatures":
        question, kept = compiled.query.question, compiled.candidates
        prior = softmax(kept.logits)
        best = np.argsort(-prior, kind="stable")[: _LIKELIEST if compiled.form == "open" else 0]
        expected = {kept.answers[n]: round(float(prior[n]), 4) for n in best}
        words = sorted(content_stems(question.text) - {"no", "not", "there", "?"})
        kin = "yes/no" if compiled.form == "yes/no" else family(question)
        return cls(question.text, kin, question.negative, words, expected)


@dataclass(frozen=True)
class KernelWeights:
    """Prior variances of a logit's parts. An adapter stores its own, so these defaults may change."""

    family: float = 0.5  # what a family's questions share
    expected: float = 1.0  # what questions share if T5 expects the same answers
    words: float = 1.0  # what they share if they name the same things
    question: float = 0.5  # what is one question's own, such as its threshold
    probe: float = 4.0  # a linear probe on the image, relative to the above (LP++)
    vote: float = 1.0  # a vote from similar images (Tip-Adapter)
    sharpness: float = 3.0


class Kernel:
    """The kernel between any row and the labelled ones."""

    def __init__(self, topics: Sequence[QuestionFeatures], images: Floats, kernel: KernelWeights) -> None:
        self._kernel = kernel
        self._center = images.mean(0) * len(images) / (len(images) + 1)  # shrunk, so that one image keeps a direction
        self._images = self._directions(images.astype(np.float64))
        self._texts, self._families = np.array([t.text for t in topics]), np.array([t.family for t in topics])
        distinct = {topic.text: topic.words for topic in topics}
        seen = Counter(word for words in distinct.values() for word in words)
        self._rarity = {word: float(np.log(1 + len(distinct) / count)) for word, count in seen.items()}
        self._words = _Bags([self._weighted_words(topic) for topic in topics])
        self._expected = _Bags([_roots(topic) for topic in topics])

    def related(self, topic: QuestionFeatures) -> Array:
        """[labelled]: whether each labelled question is of the same family."""
        return self._families == topic.family

    def same(self, topic: QuestionFeatures) -> Array:
        return self._texts == topic.text

    def questions(self, topic: QuestionFeatures) -> Doubles:
        k = self._kernel
        expected = self._expected.cosines(_roots(topic))
        words = self._words.cosines(self._weighted_words(topic))
        shared = k.family + k.expected * expected + k.words * words + k.question * self.same(topic)
        return np.asarray(self.related(topic) * shared)

    def images(self, images: Array, labelled: Array) -> Array:
        """[photos, labelled], for the labels at these places."""
        k = self._kernel
        cosines = self._directions(images) @ like(images, self._images[labelled]).T
        return 1 + k.probe * cosines + k.vote * namespace(images).exp(k.sharpness * (cosines - 1))

    def _directions(self, images: Array) -> Array:
        centered = images - like(images, self._center)
        return centered / ((centered**2).sum(-1)[:, None] ** 0.5).clip(min=1e-9)

    def _weighted_words(self, topic: QuestionFeatures) -> dict[str, float]:
        rarest = max(self._rarity.values(), default=1.0)
        return {word: self._rarity.get(word, rarest) for word in topic.words}


class _Bags:
    """Sparse vectors, indexed by key."""

    def __init__(self, bags: Sequence[Mapping[str, float]]) -> None:
        self._size = len(bags)
        holders: dict[str, dict[int, float]] = {}
        for n, bag in enumerate(bags):
            for key, value in _unit(bag).items():
                holders.setdefault(key, {})[n] = value
        self._index = {key: (np.array(list(held)), np.array(list(held.values()))) for key, held in holders.items()}

    def cosines(self, bag: Mapping[str, float]) -> Doubles:
        total = np.zeros(self._size)
        for key, value in _unit(bag).items():
            if key in self._index:
                rows, values = self._index[key]
                total[rows] += value * values
        return total


def _unit(bag: Mapping[str, float]) -> dict[str, float]:
    length = sum(value**2 for value in bag.values()) ** 0.5 or 1.0
    return {key: value / length for key, value in bag.items()}


def _roots(topic: QuestionFeatures) -> dict[str, float]:
    """The cosine of these is the Bhattacharyya coefficient of two priors."""
    return {answer: share**0.5 for answer, share in topic.expected.items()}
