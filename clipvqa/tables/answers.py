"""When two spellings are one answer."""

import re
from functools import lru_cache
from unicodedata import normalize

from clipvqa.tables.vqa_metric import NUMBER_WORDS

NOT_THERE = "not there"  # the thing that the question takes for granted is absent


def polar(answer: str, is_yes_no: bool) -> str:
    """For a yes/no question, `not there` counts as no."""
    return "no" if is_yes_no and answer == NOT_THERE else answer


def folded(text: str) -> str:
    """The same whatever the letter case, the spacing and the way that accents are stored."""
    return " ".join(normalize("NFC", text).casefold().split())


@lru_cache(maxsize=1 << 16)
def count_of(answer: str) -> int | None:
    """The whole number that an answer is, in digits or as a word."""
    text = "0" if answer.lower() == "none" else answer.lower()
    if text in NUMBER_WORDS:
        return NUMBER_WORDS.index(text)
    return int(text) if text.isdecimal() and len(text) < 10 else None


def range_of(choice: str) -> range | None:
    """The counts that a choice stands for: "3", "2-5", "6+", "more than five"."""
    text, endless = folded(choice), 10**9
    if found := re.fullmatch(r"(\w+) ?(?:-|\u2013|to) ?(\w+)", text):
        low, high = map(count_of, found.groups())
        return None if low is None or high is None else range(low, high + 1)
    found = re.fullmatch(
        r"(?:(more than|over|>)|(fewer than|less than|under|<)|(at least))? ?(\w+) ?(\+|or more)?", text
    )
    if not found or (n := count_of(found[4])) is None:
        return None
    return (
        range(n + 1, endless)
        if found[1]
        else range(n)
        if found[2]
        else range(n, endless if found[3] or found[5] else n + 1)
    )


@lru_cache(maxsize=1 << 16)
def answer_key(answer: str) -> str:
    """Here "Two" is "2" and "Red" is "red". Unlike the official metric, this keeps "B+" apart from "B-"."""
    text = folded(answer)
    return str(NUMBER_WORDS.index(text)) if text in NUMBER_WORDS else text
