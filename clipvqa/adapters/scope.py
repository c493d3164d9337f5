"""Which questions an adapter may change, told from their words alone."""

from dataclasses import dataclass

from clipvqa.prompting.english import AUXILIARIES, PREPOSITIONS, WH_WORDS, stem
from clipvqa.prompting.question import Kind, Question

SCOPES = ("labelled", "related", "all")
_PROPERTIES = ("color", "shape", "material", "size")
_ANYTHING = {"object", "objects", "thing", "things", "item", "items"}


@dataclass(frozen=True)
class Scope:
    questions: frozenset[str]
    families: frozenset[str] | None  # None: every question

    def covers(self, question: Question) -> bool:
        return self.families is None or question.text in self.questions or family(question) in self.families


def family(question: Question) -> str:
    """Questions of a family take the same sort of answer: "count", "color", "what animal", "where", plain "what"."""
    if question.kind is not Kind.OPEN:
        return question.kind.value
    words = [*question.core, ""]
    if named := [name for word in words[:5] if (name := word.removesuffix("s")) in _PROPERTIES]:
        return named[0]
    at = next((n for n, word in enumerate(words) if word in WH_WORDS), 0)
    asks_for = words[at] in ("what", "which", "how") and words[at + 1] not in AUXILIARIES | PREPOSITIONS | _ANYTHING
    return f"{words[at]} {stem(words[at + 1])}" if asks_for else words[at]
