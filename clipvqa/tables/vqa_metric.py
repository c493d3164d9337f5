"""The official VQA accuracy (Antol et al. 2015), with its rules for comparing answers."""

import re
from collections.abc import Sequence

_PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
_DIGIT_COMMA = re.compile(r"\d,\d")
_PERIOD = re.compile(r"\.(?!\d)")
_SIGN = re.compile(r"\+|(?<!\w)-(?=\d)|(?<=\w)-(?!\w)")  # as in B+, -5 and B-, and not in t-shirt
NUMBER_WORDS = "zero one two three four five six seven eight nine ten".split()
_DIGITS = {"none": "0"} | {word: str(number) for number, word in enumerate(NUMBER_WORDS)}
_CONTRACTIONS = """
    ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't haven't he'd he'd've
    he's how'd how'll how's isn't it'd it'd've it'll ma'am mightn't mightn't've might've mustn't must've needn't not've
    o'clock oughtn't 'ow's'at shan't she'd've should've shouldn't shouldn't've somebody'd've somebody'll somebody's
    someone'd someone'd've someone'll someone's something'd something'd've something'll that's there'd there'd've
    there're there's they'd they'd've they'll they're they've 'twas wasn't we'd've we've weren't what'll what're what's
    what've when's where'd where's where've who'd who'd've who'll who's who've why'll why're why's won't would've
    wouldn't wouldn't've y'all y'all'll y'all'd've you'd you'd've you'll you're you've
""".split()
# The official table restores one missing apostrophe, and has one entry backwards.
_RESTORED = {
    word[:at] + word[at + 1 :]: word for word in _CONTRACTIONS for at, letter in enumerate(word) if letter == "'"
} | {"somebody'd": "somebodyd"}


def normalize_answer(answer: str) -> str:
    """Lower case, no articles or punctuation, and digits for the numbers up to ten."""
    text = original = _trim(answer)
    for mark in _PUNCTUATION:
        if mark in original:
            apart = f"{mark} " in original or f" {mark}" in original or _DIGIT_COMMA.search(original)
            text = text.replace(mark, "" if apart else " ")
    words = (_DIGITS.get(word, word) for word in _PERIOD.sub("", text).lower().split())
    return " ".join(_RESTORED.get(word, word) for word in words if word not in ("a", "an", "the"))


def vqa_accuracy(prediction: str, answers: Sequence[str]) -> float:
    """min(matches / 3, 1), averaged over the ways of leaving one person out.

    As in the official scorer, nothing is normalised when everyone gave the same answer.
    """
    clean = normalize_answer if len(set(map(_trim, answers))) > 1 else _trim
    matches = [clean(answer) == clean(prediction) for answer in answers]
    return sum(min(1.0, (sum(matches) - own) / 3) for own in matches) / len(matches)


def accuracy(prediction: str, answers: Sequence[str]) -> float:
    """The VQA accuracy, which can't reach 1 with under four answers; with those, a match after normalising.

    The official scorer takes unanimous answers letter for letter, which suits only its own lower-case data.
    """
    is_official = len(answers) == 10 and all(answer == answer.lower() for answer in answers)
    if len(answers) >= 4 and (is_official or len(set(map(_trim, answers))) > 1):
        return vqa_accuracy(prediction, answers)
    return float(_comparable(prediction) in map(_comparable, answers))


def _comparable(answer: str) -> list[str]:
    return [normalize_answer(answer) or answer.strip().lower(), *_SIGN.findall(answer)]  # the label "A" is no article


def _trim(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()
