"""A statement with a slot for the answer, and the checks that every generated one must pass."""

from dataclasses import dataclass
from itertools import pairwise

from clipvqa.prompting.english import (
    ARTICLES,
    AUXILIARIES,
    BE,
    DETERMINERS,
    DO,
    PREPOSITIONS,
    WH_WORDS,
    inflect,
    join_words,
    words_of,
)
from clipvqa.prompting.question import SLOT, Kind, Question

SOURCES = ("t5", "parse", "user", "fallback")
_MAY_BE_DROPPED = (
    AUXILIARIES | WH_WORDS | DETERMINERS | PREPOSITIONS
    | set("many much not there it doing do kind type sort one old anything anyone anybody shown here".split())
)  # fmt: skip
_NEVER_AFTER_NOT = BE | {"does", "did", "that"}
_NEEDS_A_NOUN = ARTICLES | {"my", "your", "its", "our", "their", "every"}


@dataclass(frozen=True)
class Template:
    text: str  # a yes/no question's has no slot
    source: str
    negated: str | None = None
    confidence: float = 1.0  # only T5 has doubts
    decided_by: str | None = None  # where the source doesn't say it: demonstration, parser or rules


def sentence(question: Question, words: list[str]) -> str:
    return f"{question.lead} {join_words(words)}.".strip()


def fallback(question: Question) -> Template:
    if question.kind is Kind.YES_NO:
        return Template(f"{question.text} yes", "fallback", f"{question.text} no")
    return Template(f"{question.text} {SLOT}", "fallback")


def fault(question: Question, statement: list[str]) -> str | None:
    """Why these words can't be the question's statement, if they can't."""
    if statement.count(SLOT) != (question.kind is not Kind.YES_NO):
        return "the wrong number of slots"
    if len(statement) < 3 - (question.kind is Kind.YES_NO) or statement[0] in AUXILIARIES | WH_WORDS:
        return "not a statement"
    typed_pairs = set(pairwise([*question.core, ""]))
    for pair in set(pairwise([*statement, ""])) - typed_pairs:
        if pair[0] in _NEEDS_A_NOUN | {"of", "and"} and pair[1] in BE | {"", "not"}:
            return "a phrase cut in two"
        if pair[0] in BE and pair[1] in ("", "of", "'s"):
            return "a verb without a complement"
        if (pair[1] == "not" and pair[0] not in AUXILIARIES) or (pair[0] == "not" and pair[1] in _NEVER_AFTER_NOT):
            return 'a misplaced "not"'
    if "not" in question.core and ("not" not in statement or DO.intersection(question.core) - set(statement)):
        return "the negation or its auxiliary is lost"
    for word in set(question.core) - set(statement) - _MAY_BE_DROPPED:
        if word.isalnum() and not {inflect(word, "does"), inflect(word, "did")}.intersection(statement):
            return f"the word {word!r} is lost"
    return None


def as_typed(text: str, typed: str) -> str:
    """Give a lower-case template the capitals of the question as it was typed."""
    capitals = {} if typed.isupper() else {word.lower(): word for word in words_of(typed)[1:]}
    capitals = {word: cased for word, cased in capitals.items() if word not in _MAY_BE_DROPPED} | {"i": "I"}
    result, end, starts = "", 0, True
    for word in words_of(text):
        at = text.index(word, end)
        cased = word if word == SLOT else capitals.get(word, word)
        result += text[end:at] + (cased[0].upper() + cased[1:] if starts else cased)
        end, starts = at + len(word), word in ".?"
    return result
