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
    excepted: frozenset[str] = frozenset()  # questions that did worse, and keep their base

    def covers(self, question: Question) -> bool:
        wide = self.families is None or family(question) in self.families
        return question.text not in self.excepted and (wide or question.text in self.questions)

    def overlap(self, other: "Scope") -> str | None:
        """What both claim alike, in words."""
        if both := self.questions & other.questions:
            return repr(min(both))
        if self.families is None and other.families is None:
            return "every question"
        mine, theirs = (a.families if a.families is not None else b.families for a, b in ((self, other), (other, self)))
        return f"the {min(kin)!r} questions" if (kin := set(mine or ()) & set(theirs or ())) else None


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
