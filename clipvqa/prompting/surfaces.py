"""Questions about one thing's color or material, which its crop shows better than the whole photo does."""

import re

from clipvqa.prompting.conditions import split_name
from clipvqa.prompting.english import COLORS
from clipvqa.prompting.expressions import thing
from clipvqa.prompting.logic import read_thing
from clipvqa.prompting.meaning import Condition, Thing
from clipvqa.prompting.nouns import Nouns
from clipvqa.prompting.question import Question

_ASKED, _IS = r"(?:(?:main|primary|dominant) )?(?:colou?r|material)s?", r"(?:is|are|was|were)"
_FORMS = [
    rf"(?:what|which) (?:(?:kind|type|sort) of )?{_ASKED} {_IS} (?P<name>.+?)(?: (?:made|painted|being)\b.*)?",
    rf"(?:what|which) {_IS} the {_ASKED} of (?P<name>.+)",
    rf"what {_IS} (?P<name>.+) made (?:out )?(?:of|from)",
    rf"what {_IS} (?P<name>.+?)(?:'s|s') {_ASKED}",
    rf"(?:what|which) {_ASKED} (?:of )?(?P<name>[\w -]+?) (?:{_IS}|do|does) .+",  # "what color hat is he wearing"
]
_SIDE = re.compile(r"(?:on|to|at) the (?:far )?(left|right)(?: side)?")
_DETERMINED = re.compile(r"^.*(?:'s|s') |^(?:the|this|these|that|those|his|her|their|its|an?) ")


def surface_of(sentence: str, question: Question, nouns: Nouns) -> Thing | None:
    """The thing whose color or material is asked for: "jacket" in "What color is the man's jacket?"."""
    forms = _FORMS
    if question.options and set(question.options) <= COLORS:
        forms = [*forms, rf"{_IS} (?P<name>.+?) {re.escape(question.options[0])},? .+"]
    if not (found := next(filter(None, (re.fullmatch(form, sentence.rstrip("?")) for form in forms)), None)):
        return None
    name, said = split_name(_DETERMINED.sub("", found["name"]), nouns)
    if not (one := read_thing(name)) or nouns.sort(one) == "abstract":
        return None
    if not nouns.sort(one) and not _DETERMINED.match(found["name"]):  # "they", "there"
        return None
    side = _SIDE.fullmatch(said)
    return Thing(nouns.plain(one), thing(Condition(f"{side[1]} of", "")) if side else None)
