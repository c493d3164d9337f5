"""Questions about a quality of the whole photo, such as "Is it blurry?" and "Is it day or night?"."""

import re
from collections.abc import Sequence

from clipvqa.prompting.english import ARTICLES, PREPOSITIONS, with_article
from clipvqa.prompting.lexicon import Lexicon, Side
from clipvqa.prompting.wrappers import PHOTO, THIS_PHOTO

_OF_THE_PHOTO = re.compile(
    rf"(?:(?:is|was) (?:(?P<named>{THIS_PHOTO})|it|this|that)|does (?:{THIS_PHOTO}|it|this) (?:look|seem|appear))"
    r"(?P<no> not)? (?P<rest>.+?)\??"
)
_FILLERS = re.compile(
    r"^(?:(?:taken|shot|captured|too|very|really|quite|rather|a bit|a little|slightly|currently|an?|at|by|during|"
    rf"in(?! focus)|the) )+| {PHOTO}$|(?<=day) out(?:side)?$|(?<=night) out(?:side)?$"
)


def read_quality(sentence: str, lexicon: Lexicon) -> tuple[str, Side, Side] | None:
    """For a yes/no question: the quality as asked, the captions of yes, and those of no."""
    if not (found := _OF_THE_PHOTO.fullmatch(sentence)):
        return None
    name = _FILLERS.sub("", found["rest"])
    if scale := next((scale for scale in lexicon.scales if name in scale), None):
        sides = scale[name], tuple(dict.fromkeys(c for side in scale.values() if side != scale[name] for c in side))
    elif found["named"] and name == found["rest"] and name.isalpha() and name not in ARTICLES | PREPOSITIONS:
        sides = (with_article(f"{name} photo"),), ("a photo",)
    else:
        return None
    return (f"not {name}", sides[1], sides[0]) if found["no"] else (name, *sides)


def sides_of(options: Sequence[str], lexicon: Lexicon) -> tuple[Side, ...] | None:
    """Each option's captions, if all are sides of one scale."""
    names = [_FILLERS.sub("", option.lower()) for option in options]
    for scale in lexicon.scales:
        sides = tuple(scale.get(name, ()) for name in names)
        if all(sides) and len(set(sides)) == len(names) > 1:
            return sides
    return None


def is_about_the_photo(sentence: str) -> bool:
    """Whether it names no other subject, as "Is the shirt dark or light?" does."""
    rest = re.sub(rf"{THIS_PHOTO}|the (?:day|night|time|lighting|light|setting|quality)\w*", "", sentence)
    return not re.search(r"\b(?:the|his|her|their|he|she|they|these|those)\b", rest)
