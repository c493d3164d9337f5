"""The options of an "A or B" question."""

import re
from functools import cache

from clipvqa.prompting.english import (
    ARTICLES,
    AUXILIARIES,
    DEMONSTRATIVES,
    DETERMINERS,
    PARTICLES,
    POSSESSIVES,
    PREPOSITIONS,
    PRONOUNS,
    WH_WORDS,
    join_words,
)
from clipvqa.tables.vocabulary import default_vocabulary
from clipvqa.tables.vqa_metric import NUMBER_WORDS

_LONGEST_LISTED = 4  # words
_CATCH_ALL = re.compile(
    r"neither(?: one| of (?:them|these|those))?|none(?: of (?:them|these|those|the above))?|others?|another|else|"
    r"(?:some|any)thing (?:else|different)|nothing|(?:some|an) ?other(?: \w+)?|n/a|not there"
)
_OPENERS = ARTICLES | POSSESSIVES | PREPOSITIONS
_BOUNDARIES = DETERMINERS | PREPOSITIONS | AUXILIARIES | PRONOUNS | {",", "here", "now", "or"}


def is_catch_all(option: str) -> bool:
    """Whether it means "none of the others"."""
    return bool(_CATCH_ALL.fullmatch(option.lower()))


def find_alternatives(words: list[str]) -> tuple[tuple[str, ...], int, int] | None:
    """The options, and the span of words that lists them. None when "or" offers no choice of answers."""
    if "or" not in words[1:-1] or {"any", "either", "anything", "anyone"}.intersection(
        words[: -2 if words[-1] == "else" else None]
    ):
        return None
    at = words.index("or", 1)
    is_bound = words[at + 1] in ("more", "fewer", "less", "so") and not {"more", "fewer", "less"} & set(words[:at])
    if is_bound or (words[:2] == ["how", "many"] and not words[-1].isdecimal() and words[-1] not in NUMBER_WORDS):
        return None  # "two or more people"; "how many dogs, cats or birds"
    if WH_WORDS.intersection(words[:2]):  # only as an afterthought: "which is bigger, the cat or the dog"
        if "," not in words[: at - 1]:
            return None
        first = words.index(",") + 1
        return _listed(words, first, len(words))
    end = at - (words[at - 1] == ",")
    catches_all = is_catch_all(" ".join(words[at + 1 :]))
    last = len(words) if catches_all else _end_of_last(words, at + 1)
    guide = ["a", ""] if catches_all else words[at + 1 : last]
    while start := _start_of_listed(words, end, guide):
        guide, end = words[start:end], start - 1
    first = _start_of_option(words, end, guide)
    while words[last : last + 1] == ["or"] and last + 1 < len(words):
        last = _end_of_last(words, last + 1)
    return _listed(words, first, last)


def _listed(words: list[str], first: int, last: int) -> tuple[tuple[str, ...], int, int] | None:
    parts: list[list[str]] = [[]]
    for word in words[first:last]:
        if word in (",", "or"):
            parts.append([])
        elif parts[-1] or word not in ARTICLES | AUXILIARIES | PRONOUNS:
            parts[-1].append(word)
    options = tuple(dict.fromkeys(join_words(part) for part in parts if part))
    return (options, first + (words[first] in ARTICLES), last) if len(options) > 1 else None


def _end_of_last(words: list[str], start: int) -> int:
    """Where the option after "or" ends. A noun after it, as in "a male or female player", belongs to both."""
    head = start
    while head < len(words) - 1 and words[head] in _BOUNDARIES:
        head += 1
    end = next((n for n in range(head + 1, len(words)) if words[n] in _BOUNDARIES), len(words))
    if (
        words[start] in ("in", "on", "inside", "outside")
        and len(words) > start + 2
        and words[start + 1] in PREPOSITIONS
    ):
        return start + 1
    if head > start:
        return end
    known = next((n for n in range(min(len(words), head + 3), head + 1, -1) if is_compound(words[head:n])), head + 1)
    before = words[: start - 2]
    shares_noun = bool(ARTICLES.intersection(before[-1:])) or (len(before) == 2 and before[1] in DEMONSTRATIVES)
    parallel = words[head] in before[-2:] or words[end - 1] == words[start - 2]
    if parallel or (end == len(words) and (not shares_noun or words[end - 1] in PARTICLES)):
        return max(end, known)
    return known


def _start_of_listed(words: list[str], end: int, following: list[str]) -> int:
    """Where an option starts that follows a comma, as in "a dog, a polar bear, or a cat". Otherwise 0."""

    def start_before(end: int) -> int:
        earliest = max(1 + (words[0] in AUXILIARIES), end - 1 - _LONGEST_LISTED)
        return next((n for n in range(end - 1, earliest, -1) if words[n - 1] == ","), 0)

    def is_aside(start: int) -> bool:  # "is this, in your opinion, a cat or a dog"
        return words[start] in PREPOSITIONS and following[0] not in PREPOSITIONS and words[start + 1] != ","

    start = start_before(end)
    earlier = start and start_before(start - 1)
    return 0 if not start or is_aside(start) or (earlier and is_aside(earlier)) else start


def _start_of_option(words: list[str], end: int, other: list[str]) -> int:
    """Where the option that ends at `end` starts, guided by how the other one starts."""
    nearby = range(end - 1, max(0, end - 5), -1)
    if len(other) > 1:
        for alike in ({other[0]}, PREPOSITIONS if other[0] in PREPOSITIONS else _OPENERS - PREPOSITIONS):
            if other[0] in alike and (found := [n for n in nearby if words[n] in alike and n > 1]):
                return found[0]
        if other[-1] == words[end - 1] and end > len(other):
            return end - len(other)
    if other[0].endswith("ing") and (verbs := [n for n in nearby if words[n].endswith("ing") and n > 1]):
        return verbs[0]
    return next((n for n in range(max(2, end - 3), end - 1) if is_compound(words[n:end])), end - 1)


def is_compound(words: list[str]) -> bool:
    return " ".join(words) in _compounds()


@cache
def _compounds() -> frozenset[str]:
    """The default vocabulary serves as a list of phrases that belong together, such as "teddy bear"."""
    return frozenset(answer for answer in default_vocabulary() if " " in answer and answer.split()[0] not in _OPENERS)
