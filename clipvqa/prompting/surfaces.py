"""Questions about one thing's color or material, which its crop shows better than the whole photo does."""

import re

from clipvqa.prompting.conditions import split_name
from clipvqa.prompting.english import COLORS
from clipvqa.prompting.logic import read_thing
from clipvqa.prompting.meaning import Surface
from clipvqa.prompting.nouns import Nouns
from clipvqa.prompting.question import Question

_MATERIALS = frozenset(
    """wood wooden metal steel iron aluminum aluminium plastic glass paper cardboard ceramic stone brick concrete marble
    leather fabric cloth rubber wicker""".split()
)
_ASKED = r"(?:(?:main|primary|dominant) )?(?:colou?r|material)s?"
_WHAT, _IS = r"(?:what|which) (?:(?:kind|type|sort) of )?", r"(?:is|are|was|were)"
_FORMS = [
    rf"{_WHAT}{_ASKED} {_IS} (?P<name>[^,]+?)(?: made(?: out)?(?: of| from)?| painted)?(?:,.*)?",
    rf"(?:{_WHAT}{_IS} |tell me )?(?:the )?{_ASKED} of (?P<name>(?:the|this|that|these|those|his|her|my) [^,]+).*",
    rf"what {_IS} (?P<name>.+) made (?:out )?(?:of|from)",
    rf"what {_IS} (?P<name>(?P<unsure>.+?))(?:'s|s')? {_ASKED}",
    rf"{_WHAT}{_ASKED} (?:of )?(?P<name>(?!pattern|scheme)[\w -]+?) (?:{_IS}|do|does) (?P<whose>.+)",
]
_DETERMINER = re.compile(r"(?:the|this|these|that|those|my|your|our|an?) |(?P<whose>his|her|their|its) ")
_SIDE_BEFORE = re.compile(r"(left|right)(?:most| most|-most|-hand)? ")
_SIDE_AFTER = re.compile(r"(?:on|to|at) the (?:far )?(left|right)(?: side)?")
_ONE_OF_SEVERAL = re.compile(r"(?:other|middle|top|bottom|upper|lower|(?:bigg|small|larg|tall|near|clos)e(?:r|st)) ")


def surface_of(sentence: str, question: Question, nouns: Nouns) -> Surface | None:
    """The thing whose color or material is asked for: "jacket" in "What color is the man's jacket?"."""
    forms = _FORMS
    if question.options and set(question.options) <= COLORS | _MATERIALS:
        link = r"(?: painted| made(?: out)? (?:of|from))?"
        forms = [*forms, rf"{_IS} (?P<name>.+?){link} {re.escape(question.options[0])},? .+"]
    if not (found := next(filter(None, (re.fullmatch(form, sentence.rstrip("?.")) for form in forms)), None)):
        return None
    opening = _DETERMINER.match(phrase := found["name"].replace(" that's ", " that is "))
    name, said = split_name(phrase[opening.end() if opening else 0 :], nouns)
    *owners, name = re.split(r"'s |(?<=s)' ", name.partition(" being")[0])
    if re.fullmatch(r"(?:carry|hold|eat|pull|us)ing", said) or re.search(r"\b(?:and|or)\b", name):
        return None  # it asks for something else, or for several
    if before := _SIDE_BEFORE.match(name) or _ONE_OF_SEVERAL.match(name):
        name = name[before.end() :]
    one = read_thing(name)
    is_a_noun = (opening or owners) and "unsure" not in found.groupdict()  # unlike "they", or "the usual color"
    if not one or nouns.sort(one) == "abstract" or not (is_a_noun or nouns.sort(one)):
        return None
    side = _SIDE_AFTER.fullmatch(said) or (before if before and before.re is _SIDE_BEFORE else None)
    is_told_apart = any([owners, before, said, opening and opening["whose"], found.groupdict().get("whose")])
    return Surface(nouns.plain(one), side[1] if side else None, is_told_apart and not side)
