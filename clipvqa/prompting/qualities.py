"""Questions about a quality of the whole photo, such as "Is it blurry?" and "Is it day or night?"."""

import re
from collections.abc import Sequence
from dataclasses import replace

from clipvqa.prompting.alternatives import is_catch_all
from clipvqa.prompting.english import ARTICLES, PREPOSITIONS, content_stems, with_article
from clipvqa.prompting.lexicon import Captions, Lexicon
from clipvqa.prompting.question import Kind, Question
from clipvqa.prompting.wrappers import PHOTO, THIS_PHOTO

_OF_THE_PHOTO = re.compile(
    rf"(?:(?:is|was) (?:(?P<named>{THIS_PHOTO})|it|this|that)|does (?:{THIS_PHOTO}|it|this) (?:look|seem|appear))"
    r"(?P<no> not)? (?P<rest>.+?)\??"
)
_FILLERS = re.compile(
    r"^(?:(?:taken|shot|captured|too|very|really|quite|rather|a bit|a little|slightly|currently|an?|at|by|during|"
    rf"in(?! focus)|the) )+| {PHOTO}$|(?:(?<=day)|(?<=night)|(?<=dark)|(?<=light)) out(?:side)?$"
)
_ABOUT_THE_PHOTO = content_stems(
    "what which when where how it or ? , photo photograph image picture pic scene shot taken look seem time day "
    "lighting quality focus exposure setting kind type out outside too very"
)


def read_quality(sentence: str, lexicon: Lexicon) -> tuple[str, Captions, Captions] | None:
    """For a yes/no question: the quality as asked, the captions of yes, and those of no."""
    if not (found := _OF_THE_PHOTO.fullmatch(sentence) or _OF_THE_PHOTO.fullmatch(f"is it {sentence}")):
        return None
    name = _FILLERS.sub("", found["rest"])
    if scale := next((scale for scale in lexicon.scales if name in scale), None):
        captions = scale[name], tuple(dict.fromkeys(c for side in scale.values() if side != scale[name] for c in side))
    elif found["named"] and name == found["rest"] and name.isalpha() and name not in ARTICLES | PREPOSITIONS:
        captions = (with_article(f"{name} photo"),), ("a photo",)
    else:
        return None
    return (f"not {name}", captions[1], captions[0]) if found["no"] else (name, *captions)


def read_scale(
    question: Question, choices: Sequence[str], lexicon: Lexicon
) -> tuple[Question, tuple[Captions, ...]] | None:
    """Each answer's captions, if the answers are sides of one scale and the question names no other subject."""
    sentence = question.text[len(question.lead) :].strip()
    if not choices and (found := _OF_THE_PHOTO.fullmatch(sentence) or _OF_THE_PHOTO.fullmatch(f"is it {sentence}")):
        listed = [_FILLERS.sub("", option) for option in re.split(r",? or |, ", found["rest"])]
        kept = len(question.options) == len(listed) and all(
            a.endswith(b) for a, b in zip(question.options, listed, strict=True)
        )
        question = replace(question, kind=Kind.A_OR_B, options=question.options if kept else tuple(listed))
    answers = choices or question.options
    if content_stems(sentence) - _ABOUT_THE_PHOTO - content_stems(" ".join(answers)):
        return None
    names = [_FILLERS.sub("", answer.lower()) for answer in answers]
    for scale in lexicon.scales:
        named = [scale.get(name, ()) for name in names if not is_catch_all(name)]
        if all(named) and len(set(named)) == len(named) > 1:
            between = tuple(caption for side in named for caption in side)  # a scale leaves a catch-all no other case
            return question, tuple(scale.get(name, between) for name in names)
    return None
