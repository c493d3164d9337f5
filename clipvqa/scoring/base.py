"""What a recipe is given, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from clipvqa.cache import Doubles, Floats
from clipvqa.encoders.embedder import Embedder
from clipvqa.errors import RowError
from clipvqa.prompting.answer_filter import AnswerFilter, Candidates
from clipvqa.prompting.prompts import Wordings, as_prompt, spelled
from clipvqa.prompting.query import Query
from clipvqa.prompting.question import Question
from clipvqa.prompting.template import Template
from clipvqa.scoring.profile import Profile

LOGIT_SCALE = 100.0  # CLIP's factor from a cosine to a logit


@dataclass(frozen=True)
class Scores:
    """One value for each candidate, in the candidates' order."""

    confidences: Doubles
    prompts: Sequence[str]
    cosines: Doubles
    priors: Doubles | None
    shortlist: Sequence[int]


@dataclass(frozen=True)
class Recipe:
    """`candidates` never sees an image, so its work is done once for a question, however many photos follow."""

    default_t5: ClassVar[str] = "google/flan-t5-base"
    default_keep: ClassVar[int] = 200
    uses_profile: ClassVar[bool] = False
    uses_templates: ClassVar[bool] = True

    embedder: Embedder
    answer_filter: AnswerFilter
    wordings: Wordings
    profile: Profile
    keep: int

    def own_template(self, question: Question) -> Template | None:
        """A template that takes the place of the template stage's."""
        return None

    def check_distinct(self, choices: Sequence[str]) -> None:
        """Refuse choices that the model's text cleaning or its tokenizer would turn into one prompt."""
        tokens = self.embedder.tokens([as_prompt(spelled(choice)) for choice in choices])
        first: dict[tuple[int, ...], str] = {}
        for choice, seen in zip(choices, tokens, strict=True):
            if (other := first.setdefault(tuple(seen), choice)) != choice:
                raise RowError(
                    f"The model reads {other!r} and {choice!r} as the same text. Spell them in English words."
                )

    def candidates(self, queries: Sequence[Query]) -> list[Candidates]:
        raise NotImplementedError

    def score(
        self, queries: Sequence[Query], candidates: Sequence[Candidates], images: Sequence[Floats]
    ) -> list[Scores]:
        raise NotImplementedError


def cosines(texts: Floats, image: Floats) -> Doubles:
    """Unit vectors, [texts, width] and [width] or [width, views], to [texts] or [texts, views]."""
    return texts.astype(np.float64) @ image


def softmax(logits: Doubles | Sequence[float]) -> Doubles:
    weights = np.exp(np.asarray(logits) - np.max(logits))
    return np.asarray(weights / weights.sum())
