"""When two spellings are one answer."""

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


@lru_cache(maxsize=1 << 16)
def answer_key(answer: str) -> str:
    """Here "Two" is "2" and "Red" is "red". Unlike the official metric, this keeps "B+" apart from "B-"."""
    text = folded(answer)
    return str(NUMBER_WORDS.index(text)) if text in NUMBER_WORDS else text
