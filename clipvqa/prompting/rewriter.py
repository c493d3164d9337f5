"""The T5 route: T5 reads demonstrations of the question's type, and ranks the rewrites that they allow.

Left to write freely, Flan-T5 answers the question and T5 stops before the slot. Decoding is therefore
constrained to a trie of rewrites, and the confidence is the winner's share of their probability.
"""

import math
from collections.abc import Sequence

from clipvqa.prompting.demonstrations import Demonstration, Rewrite
from clipvqa.prompting.english import join_words
from clipvqa.prompting.question import SLOT, Kind, Question
from clipvqa.prompting.t5 import T5, Gap
from clipvqa.prompting.template import Template, fault, sentence
from clipvqa.store.cache import Cache, json_stage

SHOWN = 3  # demonstrations in a prompt
_RANKED = 4  # rewrites that share the confidence
_RANKINGS = json_stage("rewrites", 1)
_SLOT_WORDS = {Kind.COUNT: "several", Kind.A_OR_B: "ready"}  # T5 reads a plain word better than "[mask]"


class Rewriter:
    def __init__(self, t5: T5, demonstrations: Sequence[Demonstration], cache: Cache) -> None:
        self._t5, self._demonstrations, self._cache = t5, demonstrations, cache

    def templates(self, questions: Sequence[Question]) -> list[Template | None]:
        """None where no demonstration gives a rewrite that passes the checks."""
        plans = {question: plan for question in questions if (plan := self.plan(question))[1]}
        contested = {
            question: (
                self._gap(question, shown),
                [_for_t5(join_words(list(r.statement)), question) + "." for r in rewrites],
            )
            for question, (shown, rewrites) in plans.items()
            if len(rewrites) > 1
        }
        settings = [self._t5.settings, _RANKED] if contested else None
        rankings = dict(
            zip(contested, self._cache.through(_RANKINGS, settings, list(contested.values()), self._rank), strict=True)
        )
        found = {}
        for question, (_, rewrites) in plans.items():
            ranking = rankings.get(question, [(0, 0.0)])  # a lone rewrite wins whatever its probability
            best = rewrites[ranking[0][0]]
            confidence = 1 / sum(math.exp(log_prob - ranking[0][1]) for _, log_prob in ranking)
            polar = best.negated and question.kind is Kind.YES_NO
            negated = sentence(question, list(best.negated or ())).replace(" not not ", " ") if polar else None
            decider = "t5" if question in rankings else "demonstration"
            found[question] = Template(sentence(question, list(best.statement)), "t5", negated, confidence, decider)
        return [found.get(question) for question in questions]

    def plan(self, question: Question) -> tuple[list[Demonstration], list[Rewrite]]:
        """The demonstrations of the most specific type that fits, and their rewrites."""
        polar = question.kind is Kind.YES_NO or SLOT in question.core
        fitting = []
        for demonstration in self._demonstrations:
            if bool(demonstration.negated) == polar:
                rewrites = [r for r in demonstration.rewrites(question.core) if not fault(question, list(r.statement))]
                fitting += [(demonstration, rewrites)] if rewrites else []
        most = max((demonstration.specificity for demonstration, _ in fitting), default=0)
        fitting = [pair for pair in fitting if pair[0].specificity == most]
        return [d for d, _ in fitting], list(dict.fromkeys(r for _, rewrites in fitting for r in rewrites))

    def _gap(self, question: Question, shown: Sequence[Demonstration]) -> Gap:
        examples = [demonstration.example() for demonstration in shown[:SHOWN]]
        asked = _for_t5(join_words(list(question.core)), question)
        if self._t5.follows_instructions:
            text = "".join(f"Question: {q}? Statement: {_for_t5(t, question)}. " for q, t in examples)
            return f"Rewrite each question as a statement. {text}Question: {asked}? Statement:", ""
        return "".join(f"{q}? {_for_t5(t, question)}. " for q, t in examples) + f"{asked}?", ""

    def _rank(self, jobs: list[tuple[Gap, list[str]]]) -> list[list[tuple[int, float]]]:
        return self._t5.rank([gap for gap, _ in jobs], [self._t5.trie(texts) for _, texts in jobs], _RANKED, margin=5)


def _for_t5(text: str, question: Question) -> str:
    return text.replace(SLOT, _SLOT_WORDS.get(question.kind, "something"))
