"""What a question takes for granted, what its choices say is there, and what it counts."""

import re
from collections.abc import Sequence

from clipvqa.prompting.alternatives import is_compound
from clipvqa.prompting.english import AUXILIARIES, COLORS, DO, PREPOSITIONS, join_words, singular
from clipvqa.prompting.lexicon import Lexicon
from clipvqa.prompting.logic import read_thing
from clipvqa.prompting.question import SLOT, Question
from clipvqa.prompting.wrappers import PHOTO

NO_THING = re.compile(  # a photo has these, though it may not show them as a thing
    rf"{PHOTO}|weather|season|time|day|year|(?:back|fore)ground|setting|light(?:ing)?|mood|style|theme|subject|view|"
    r"color|shape|size|name|number|type|kind|brand|left|right|top|bottom|middle|center|front|back|most|same|"
    r"object|item|thing|room|place|location|camera|photographer|quality|condition|ground|sky|air|distance"
)


def subjects_of(question: Question, choices: Sequence[str], lexicon: Lexicon) -> tuple[str, ...]:
    """Things of which one must be there for the answer to mean anything: "bus" for "What color is the bus?"."""
    if asks_for_a_thing(question, lexicon):
        things = [read_thing(choice.lower()) for choice in choices] or [_asked_for(question)]
        return tuple(filter(None, things))
    subject = definite_subject(question)
    return (subject,) if subject else ()


def things_of(question: Question, choices: Sequence[str]) -> list[str]:
    """What each choice says is there: "dog", "red bus" or "man sitting"."""
    subject, things = definite_subject(question), []
    for choice in map(str.lower, choices):
        if choice in COLORS:
            things.append(f"{choice} {subject or 'thing'}" if subject or choice != "orange" else choice)
        else:
            things.append(f"{subject} {choice}" if subject and choice.endswith("ing") else read_thing(choice) or choice)
    return things


def definite_subject(question: Question) -> str | None:
    """The first thing that is named with "the"."""
    words = list(question.core)
    for start in (n + 1 for n, word in enumerate(words) if word == "the"):
        ends = (
            AUXILIARIES | PREPOSITIONS | {SLOT, ",", "and", "or", "that", "who", "a", "an", "the", "his", "her", "made"}
        )
        name = words[start : next((n for n in range(start, len(words)) if words[n] in ends), None)]
        possessive = next((n for n, word in enumerate(name) if word.endswith(("'s", "s'"))), None)
        if possessive is not None:
            name = [*name[:possessive], re.sub(r"'s?$", "", name[possessive])]
        elif DO.intersection(words[:start]):  # its verb follows: "does the stop sign say"
            name = name[: 1 + is_compound(name[:2])]
        name = name[: next((n for n, word in enumerate(name) if n and word.endswith(("ing", "ed"))), None)]
        if name and not NO_THING.fullmatch(singular(name[-1])) and (thing := read_thing(join_words(name))):
            return thing
    return None


def counted(question: Question) -> str:
    """The noun phrase after "how many"."""
    words = list(question.core[question.core.index("many") + 1 :] if "many" in question.core else [])
    ends = (n for n, word in enumerate(words) if word in AUXILIARIES | PREPOSITIONS - {"of"})
    return join_words(words[: next(ends, None)]) or "things"


def counts_all(question: Question) -> bool:
    """Whether it counts every such thing in the photo, so that 0 is the no of "Is there one?"."""
    return bool(
        re.fullmatch(rf"how many {re.escape(counted(question))}( (are|is) there)?", join_words([*question.core]))
    )


def asks_for_a_category(question: Question, lexicon: Lexicon) -> bool:
    """As "What room is this?" and "What kind of waste is it?" do."""
    asked = r"(?:what|which) (?!colors? )(?:\w+ ){0,4}(?:is|are) (?:it|this|that|these|those)"
    return bool(re.fullmatch(asked, join_words([*question.core]))) and not asks_for_a_thing(question, lexicon)


def _asked_for(question: Question) -> str:
    found = re.match(r"(?:what|which) (?:(?:kind|type|sort)s? of )?(\w+)", join_words([*question.core]))
    return singular(found[1]) if found else ""


def asks_for_a_thing(question: Question, lexicon: Lexicon) -> bool:
    """As "What animal is this?" and "Is this a dog or a cat?" do."""
    is_this_a = re.fullmatch(rf"is (?:it|this|that)(?: an? {PHOTO} of)? an? \[mask\]", join_words([*question.core]))
    return bool(is_this_a) or _asked_for(question) in lexicon.narrower
