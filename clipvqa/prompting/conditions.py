"""From a noun phrase to a thing and its conditions: "a worker who is not wearing a helmet"."""

import re

from clipvqa.prompting.alternatives import is_compound
from clipvqa.prompting.english import AUXILIARIES, COLORS, PREPOSITIONS, join_words, singular, words_of
from clipvqa.prompting.expressions import Expression, joined, opposite, thing
from clipvqa.prompting.logic import name_of, read_thing
from clipvqa.prompting.meaning import PLACES, Condition, Thing
from clipvqa.prompting.nouns import BEINGS, Nouns

Conditions = Expression[Condition]

_WEARS = r"with|ha(?:s|ve)(?: got| on)?|having|wear(?:s|ing)?|dressed in|equipped with"
_HOLDS = r"hold(?:s|ing)?|carry(?:ing)?|carries"
_LACKS = r"without(?: wearing)?|lack(?:s|ing)?|missing|w/o"
_EXCEPT = r"except(?: for)?|other than|besides|apart from|aside from|excluding"
_HAS = re.compile(
    rf"(?:(?P<lacks>{_LACKS})|(?P<holds>{_HOLDS})|{_WEARS}|(?P<if_worn>in|us(?:es?|ing))) (?P<no>no |neither )?"
    r"(?P<what>.+?)(?: on(?: (?:his|her|their|its|the) heads?| it| them)?)?"
)
_RELATIONS = {
    "left of": r"(?:(?:to|on|at) the )?left(?: side| hand side)?(?: of| from|$)",
    "right of": r"(?:(?:to|on|at) the right|right(?= of| side))(?: side| hand side)?(?: of| from|$)",
    "above": r"above|over|higher than",
    "below": r"below|under(?:neath)?|beneath|lower than",
    "on": r"on top of|on|atop",
    "in": r"inside(?: of)?|in",
    "near": r"near(?: to)?|next to|close to|beside|by|at|with",
}
_VERBS = re.compile(rf"{_WEARS}|{_HOLDS}|{_LACKS}|{_EXCEPT}|got|not|who|that|which")
_NEXT = re.compile(
    rf",? (and|or|but) (?=(?:{_VERBS.pattern}|is|are|does|do|on|in|near|\w+ing)\b(?! board| table| meter))"
)
_OWNED = re.compile(r"^(?:his|her|their|its|his or her) ")


def split_name(phrase: str, nouns: Nouns) -> tuple[str, str]:
    """The words up to the noun, and what is said of it."""
    words = words_of(phrase)
    end = len(words_of(name_of(words))) if words else 0
    for at in range(1, end):
        word, before, following = words[at], words[at - 1], words[at + 1 : at + 2]
        if before in ("a", "an", "any", "the", "no", "some", "or", "and", ","):
            continue
        acts = word.endswith("ing") and not nouns.is_thing(word) and nouns.sort(before) in BEINGS
        is_side = word in ("left", "right") and following == ["of"]
        is_other = word in ("other", "apart", "aside") and following in (["than"], ["from"])
        if _VERBS.fullmatch(word) or word in AUXILIARIES - {"can"} or acts or is_side or is_other:
            end = at
            break
    return join_words(words[:end]), join_words(words[end:])


def described(name: str, condition: Conditions | None, nouns: Nouns) -> Thing:
    """A color in front of a noun is a condition too, though not in "black bear"."""
    color, _, rest = name.partition(" ")
    is_colored = color in COLORS and rest and not rest.startswith("and ") and not is_compound(name.split())
    if is_colored and rest.split()[0] not in COLORS and nouns.is_thing(rest):
        own = thing(Condition("color", color))
        name, condition = rest, joined("and", [own, condition]) if condition else own
    return Thing(nouns.plain(name), condition)


def read_described(phrase: str, nouns: Nouns) -> Thing:
    """From one name as `read_thing` leaves it. What is not understood stays part of the name."""
    name, said = split_name(phrase, nouns)
    condition = read_condition(said, name, nouns) if said else None
    return described(singular(name) if condition else phrase, condition, nouns)


def read_condition(said: str, name: str, nouns: Nouns) -> Conditions | None:
    """None if it isn't said of each such thing, as "without cars" of a street is not."""
    if nouns.sort(name) in ("abstract", "place") or said.startswith("of "):
        return None
    said = re.sub(r"^(\w+ing) (?=with|not |wearing )", r"\1 and ", said).removeprefix(
        "working and "
    )  # as any worker is
    first, *rest = _NEXT.split(said)
    parts = [_clause(text, nouns) for text in (first, *rest[1::2])]
    operators = {"or" if link == "or" else "and" for link in rest[::2]} or {"and"}
    return joined(operators.pop(), [part for part in parts if part]) if all(parts) and len(operators) == 1 else None


def is_measured(condition: Conditions) -> bool:
    """Whether boxes tell more of it than a sentence does."""
    return any(own.relation not in ("state", "color") for own in condition.things)


def _clause(text: str, nouns: Nouns) -> Conditions | None:
    found = re.fullmatch(r"(?:(?:who|that|which) )?(?:(?:is|are|was|were|does|do) )?(not )?(.+)", text)
    if not found:
        return None
    is_negated, said = bool(found[1]), found[2]
    if other := re.fullmatch(rf"(?:({_EXCEPT}) |(?=an? ))(.+)", said):
        kinds = _listed(other[2], "kind", "or")
        is_negated ^= bool(other[1])
        return kinds and (opposite(kinds) if is_negated else kinds)
    if (has := _HAS.fullmatch(said)) and (owned := _listed(has["what"], "holding" if has["holds"] else "with")):
        sorts, lacks = [nouns.sort(own.what) for own in owned.things], bool(has["lacks"] or has["no"])
        if any(sort in BEINGS for sort in sorts) and not has["holds"]:
            if lacks or len(sorts) > 1:
                return None  # "a car without people" speaks of the photo
        elif all(_can_be_had(own.what, bool(has["if_worn"]), nouns) for own in owned.things):
            owned = joined("or", owned.parts) if has["no"] and owned.parts else owned
            return opposite(owned) if lacks ^ is_negated else owned
    condition = _relation(said, nouns) or _look(said, is_negated, nouns)
    return None if not condition else opposite(thing(condition)) if is_negated else thing(condition)


def _can_be_had(what: str, if_worn: bool, nouns: Nouns) -> bool:
    if if_worn:
        return nouns.sort(what) == "worn"
    return what not in COLORS and nouns.sort(what) != "abstract" and not split_name(what, nouns)[1]


def _listed(text: str, relation: str, operator: str = "") -> Conditions | None:
    names = [read_thing(_OWNED.sub("", part)) for part in re.split(r",? (?:and|n?or) |, ", text.removeprefix("both "))]
    operator = operator or ("or" if re.search(r"\bn?or\b", text) else "and")
    return joined(operator, [thing(Condition(relation, name)) for name in names if name]) if all(names) else None


def _relation(said: str, nouns: Nouns) -> Condition | None:
    def plain(phrase: str) -> str | None:
        name = None if re.search(r" (?:and|or) |,|'", phrase) else read_thing(re.sub(r"^th(?:is|at|ese) ", "", phrase))
        return nouns.plain(name) if name and not split_name(name, nouns)[1] and nouns.sort(name) != "abstract" else None

    if found := re.fullmatch(r"(?:in )?between (.+) and (.+)", said):
        one, other = map(plain, found.groups())
        return Condition("between", one, other) if one and other else None
    for relation, words in _RELATIONS.items():
        if found := re.fullmatch(rf"(?:{words})(?: (.+))?", said):
            if not found[1] or re.fullmatch(r"the (?:photo|picture|image|frame)", found[1]):
                return Condition(relation, "") if relation.endswith(" of") else None
            what = plain(found[1])
            # "In motion" and "on fire" name no place.
            is_named = (
                re.match(r"(?:an?|any|the|this|that) ", found[1])
                or singular(found[1]) != found[1]
                or nouns.is_thing(found[1])
            )
            return (
                Condition(relation, what)
                if what and (relation not in PLACES or (is_named and nouns.sort(what)))
                else None
            )
    return None


def _look(said: str, is_negated: bool, nouns: Nouns) -> Condition | None:
    if said in COLORS:
        return Condition("color", said)
    words = words_of(said)
    if len(words) == 1 and nouns.is_thing(said) and (is_negated or singular(said) != said):
        return Condition("kind", singular(said))  # "animals that are not zebras"
    has_more = {"and", "or", "but", ",", "no", "not", "without"}.intersection(words)
    return (
        None
        if has_more or (words[0] in AUXILIARIES - {"has", "have"} | PREPOSITIONS and len(words) == 1)
        else Condition("state", said)
    )
