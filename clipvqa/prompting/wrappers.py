"""A question without the words around it that ask nothing: instructions, politeness, and "in this photo"."""

import re
from functools import lru_cache

from clipvqa.prompting.english import (
    ADJECTIVES,
    ARTICLES,
    AUXILIARIES,
    MODALS,
    PARTICLES,
    PREPOSITIONS,
    PRONOUNS,
    WH_WORDS,
)
from clipvqa.prompting.question import plain_text

PHOTO = r"(?:photo(?:graph)?|image|img|picture|pic|frame|scene|shot|snapshot|screenshot)"
THIS_PHOTO = rf"(?:(?:th(?:e|is|at)|my|y?our) (?:(?:given|attached|following|above|provided|whole|video) )?{PHOTO})"

_OPENS = "|".join(sorted(AUXILIARIES | WH_WORDS))
_BE = "is|are|was|were"
_YES_NO = r"(?:['\"]?(?:yes|y|true)['\"]? ?(?:or|/|-or-) ?['\"]?(?:no|n|false)['\"]?)"
_ORDER = (
    rf"(?:(?:please|kindly|just|only|simply|now|briefly),? )*(?:(?:answer|reply|respond|explain|thanks?|thank you|"
    rf"be (?:brief|concise|honest|precise|accurate|careful)|think|output|keep (?:it|the answer|your answer)|"
    rf"(?:say|write|return|give|use|state|provide)(?= [^.?!]*(?:\bwords?|answer|number|{_YES_NO}))|(?:in )?one word|"
    rf"you are an?|(?:look|take a look)(?: closely| carefully)?(?: at {THIS_PHOTO}|(?=[.:,!])))\b[^.?!:,()]*?|{_YES_NO}"
    r"(?: only| question)?|please|hi|hello|hey|(?:a )?quick question)"
)
_AROUND = [  # in this order, each until it no longer applies
    (r"[\u2018\u2019`]", "'"),
    (r"^[*_#>\-\u2022 ]+|[*_ ]+$|^\(?\d{1,3}[.)] |<image>", ""),
    (r"^(?:q|question|query|user|prompt) ?\d* ?[:.)] ?|\b(?:a|(?:short |the )?answer(?: is)?|assistant) ?:\s*$", ""),
    (rf"\s*[(\[]{_ORDER}[.?!]?[)\]]", ""),
    (rf"^{_ORDER}(?:[.?!:,]+| -| and) (?=\w)", ""),
    (rf"(?<=[?.!]) ?{_ORDER}(?:[,:] ?(?:{_ORDER}|[^.?!]*))?(?:[.?!]+|$)", ""),
    (rf"(?:,| -|:) (?:(?:please )?answer )?(?:{_YES_NO}|please|thanks)(?=\W*$)", ""),
    (r"\b(there|what|who|where)'s\b", r"\1 is"),
    (r"^(is|are|was|were)n't (?=an? |any)", r"\1 "),
    (rf"(?<=\w) (?:please )?answer (?:with )?{_YES_NO}(?=\W*$)", ""),
    (rf"(?<=missing| absent) from {THIS_PHOTO}", ""),
    (
        r"^(?:(?:can|could|would|will) you |i (?:want|need|would like) (?:you )?to |i'd like to )?(?:please )?"
        r"(?:tell(?: me)?|let me know|say|check|see|confirm|verify|determine|decide|find out|know|do you know|"
        r"i wonder|i was wondering)[,:]? (?:whether or not|whether|if) (.+?)(?: or not)?[.?]*$",
        lambda found: _inverted(found[1]),
    ),
    (r"^(?:do you think|would you say|is it true|is it the case)(?: that)? (.+?)[.?]*$", lambda f: _inverted(f[1])),
    (rf"^(?:(?:can|could) you )?(?:please )?tell me[,:]? (?=(?:{_OPENS})\b)", ""),
    (rf"^(?:in|on|from|for|based on|looking at|according to) {THIS_PHOTO}[,:]? ", ""),
]
_IN_PHOTO = re.compile(
    rf",? (?:(?:any|some)where )?"
    rf"(?:(?:in|on|within|inside) (?:{THIS_PHOTO}|this one|here|frame|shot|{PHOTO}(?=\W*$))|here)"
    rf"(?: above| below)?(?: (?:any|some)where| at all)?(?!'|-|\w| (?:frame|of|on|hanging)\b)"
)
_SHOWN = re.compile(
    r"^((?:what|which|how many)\b.*?) (?:(?:can|do) (?:you|we|i) (?:see|count|spot)|can be seen|appears?|"
    rf"(?:{_BE}) (?:visible|shown|pictured|depicted|present|seen)|does {THIS_PHOTO} (?:show|contain))(?=\W*$)"
)


@lru_cache(maxsize=1 << 12)
def unwrapped(typed: str) -> str:
    """In lower case. Text in quotation marks within the question stays as it is."""
    text = plain_text(typed).lower()
    for _ in range(3):  # wrappers nest
        for pattern, replacement in _AROUND:
            shorter = re.sub(pattern, replacement, text).strip()  # type: ignore[call-overload]
            text = shorter if re.search(r"[^\W_]", shorter) else text
    for found in reversed(list(_IN_PHOTO.finditer(text))):
        if text.count('"', 0, found.start()) % 2 == 0:
            text = _without_place(text[: found.start()], text[found.end() :])
    return _SHOWN.sub(lambda found: _pointing(found[1], None), text)


def _inverted(statement: str) -> str:
    """From "there is a dog" to "is there a dog?"."""
    words = statement.split()
    verbs = {"is", "are", "was", "were"} | MODALS
    if at := next((n for n, word in enumerate(words) if word in verbs), 0):
        return " ".join([words[at], *words[:at], *words[at + 1 :]]) + "?"
    if found := re.fullmatch(r"(.+) (appear|exist)s?( .*)?", statement):
        return f"does {found[1]} {found[2]}{found[3] or ''}?"
    if found := re.match(rf"({THIS_PHOTO}|it|this) (has|\w+s) (.*)", statement):
        return f"does {found[1]} {'have' if found[2] == 'has' else found[2][:-1]} {found[3]}?"
    return f"do {statement}?" if words[0] in ("you", "we") else f"{statement}?"


def _without_place(before: str, after: str) -> str:
    """Where "in the photo" was all that the question said of its subject, another word takes its place."""
    start = max(before.rfind(mark) for mark in ("? ", ". ", ": ")) + 1
    lead, words = before[:start] + " " * bool(start), before[start:].split()
    ends = not re.match(r" \w", after)
    if len(words) > 1 and words[0] in WH_WORDS and re.fullmatch(_BE, words[-1]) and ends:
        return lead + _pointing(" ".join(words[:-1]), words[-1]) + after
    subject = words[1:2] if words and re.fullmatch(_BE, words[0]) else []
    indefinite = subject and subject[0] not in PRONOUNS | {"this", "that", "these", "those", "the", "not"}
    is_shown = re.search(r"\b(visible|present|shown|pictured|depicted|seen|missing|absent|all|everyone)\b", before)
    if ends and subject in (["everyone"], ["everybody"], ["everything"]) and len(words) == 2:
        return f"{before} visible{after}"
    if ends and not is_shown and (indefinite or (subject == ["the"] and _is_a_name(words[2:]))):
        return f"{lead}{words[0]} there {' '.join(words[1:])}{after}"
    return before + after


def _is_a_name(words: list[str]) -> bool:
    """As "red car" is, and "sky blue", "man smiling" and "cat on a bed" are not."""
    if len(words) < 2 or (ARTICLES | PREPOSITIONS | {"or"}).intersection(words):
        return len(words) == 1
    describes = words[-1] in ADJECTIVES | PARTICLES or re.search(r"(ing|ed|ful|ous|[ai]ble|[^aeo]y)$", words[-1])
    return not describes and not any(word.endswith("ing") for word in words[1:])


def _pointing(asked: str, verb: str | None) -> str:
    if asked.startswith("how many"):
        return f"{asked} {verb or 'are'} there"
    return f"{asked} are these" if verb in ("are", "were") else f"{asked} is this"
