"""TAP-C's own T5 route (Song et al. 2022): T5 reads demonstrations, and writes the template freely."""

import math
from collections.abc import Sequence

from clipvqa.prompting.demonstrations import Demonstration
from clipvqa.prompting.english import join_words, words_of
from clipvqa.prompting.question import SLOT, Kind, Question
from clipvqa.prompting.rules import negation_of
from clipvqa.prompting.t5 import T5, Gap
from clipvqa.prompting.template import Template, fault, sentence
from clipvqa.store.cache import Cache, json_stage

SHOWN = 8  # demonstrations in a prompt
_WRITTEN = json_stage("generated templates", 1)


class Generator:
    def __init__(self, t5: T5, demonstrations: Sequence[Demonstration], cache: Cache) -> None:
        self._t5, self._examples, self._cache = t5, [own.example() for own in demonstrations], cache

    def templates(self, questions: Sequence[Question]) -> list[Template | None]:
        """None where the text fails the checks. The confidence is the geometric mean of its tokens' probabilities."""
        gaps, found = list(map(self._gap, questions)), list[Template | None]()
        written = self._cache.through(_WRITTEN, self._t5.settings if gaps else None, gaps, self._t5.write)
        for question, (text, log_prob) in zip(questions, written, strict=True):
            words = words_of(text.partition(".")[0].lower())
            statement = sentence(question, words)
            negated = negation_of(statement) if question.kind is Kind.YES_NO else None
            is_sound = "?" not in words and not fault(question, words)
            found.append(Template(statement, "t5", negated, math.exp(log_prob)) if is_sound else None)
        return found

    def _gap(self, question: Question) -> Gap:
        """Those that start as the question does stand next to it."""
        same = [pair for pair in self._examples if (SLOT in pair[1]) == (question.kind is not Kind.YES_NO)]
        same.sort(key=lambda pair: sum(pair[0].split()[:n] == list(question.core[:n]) for n in (1, 2, 3)))
        asked = join_words([*question.core, "?"])
        if self._t5.follows_instructions:
            shown = "".join(f"Question: {q}? Statement: {t}. " for q, t in same[-SHOWN:])
            return f"Rewrite each question as a statement. {shown}Question: {asked} Statement:", ""
        return "".join(f"{q}? {t}. " for q, t in same[-SHOWN:]) + asked, "."
