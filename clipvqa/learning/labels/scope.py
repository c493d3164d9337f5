"""How far a set of labels can be trusted to speak for questions that have none."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from clipvqa.learning.adapters.scope import Scope, family
from clipvqa.learning.labels.examples import Example
from clipvqa.tables.answers import answer_key

_WORDINGS_FOR_A_FAMILY = 15  # with fewer, the labels are about particular questions
_LOPSIDED, _FEWEST = 0.8, 10  # one answer's share of a family's labels, and how many labels it takes to say so


def scope_of(examples: Sequence[Example], name: str) -> Scope:
    skewed = lopsided(examples)
    wordings = Counter({example.question.text: family(example.question) for example in examples}.values())
    broad = frozenset(kin for kin, count in wordings.items() if count >= _WORDINGS_FOR_A_FAMILY and kin not in skewed)
    return Scope(_texts(examples), {"labelled": frozenset[str](), "related": broad, "all": None}[name])


def as_judged(scope: Scope, support: Iterable[Example]) -> Scope:
    """A held-out row stands for a new one, so its own label must not bring its wording into the scope."""
    return replace(scope, questions=_texts(support))


def lopsided(examples: Iterable[Example]) -> dict[str, str]:
    """The families whose labels are nearly all one answer, with that answer."""
    answers: dict[str, Counter[str]] = defaultdict(Counter)
    for example in examples:
        answers[family(example.question)][answer_key(example.best_answer)] += 1
    return {
        kin: answer
        for kin, counts in answers.items()
        for answer, count in counts.most_common(1)
        if counts.total() >= _FEWEST and count > _LOPSIDED * counts.total()
    }


def _texts(examples: Iterable[Example]) -> frozenset[str]:
    return frozenset(example.question.text for example in examples)
