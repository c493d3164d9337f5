"""From a noun phrase to a thing and its conditions: "a worker who is not wearing a helmet"."""

import re

from clipvqa.prompting.alternatives import is_compound
from clipvqa.prompting.english import AUXILIARIES, COLORS, DETERMINERS, PREPOSITIONS, join_words, singular, words_of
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
    rf",? (and|or|but) (?=(?:{_VERBS.pattern}|is|are|does|do|on|in|at|near|under|beside|next|\w+ing)\b"
    r"(?! board| table| meter))"
)
_STARTS = re.compile(
    r"(?:who|that|which|is|are|does|do|not|with(?! one | both | h[ie][sr] hand)|without|ha(?:s|ve)|wear(?:s|ing)?|"
    r"holding|carrying|lacking|missing) "
)
_PLACE = re.compile(
    r"(?:on|in|at|near|under|beside|next to) (?!(?:his|her|their|its|the) (?:heads?|hands?)$|it$|them$)\w"
)
_UNFINISHED = re.compile(rf"{_VERBS.pattern}|is|are|was|were|does|do|all|both|each|dressed|equipped")
_BEFORE_A_NAME = DETERMINERS | PREPOSITIONS | {"and", "or", "but", "no", "nor", "neither", ","}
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
    first, *rest = _NEXT.split(_with_links(said, nouns))
    parts = [_clause(text, nouns) for text in (first, *rest[1::2])]
    operators = {"or" if link == "or" else "and" for link in rest[::2]} or {"and"}
    if not all(parts) or len(operators) > 1:
        return None
    asked = [
        part
        for part, text in zip(parts, (first, *rest[1::2]), strict=True)
        if part and not _sets_the_scene(text, nouns)
    ]
    return joined(operators.pop(), asked or [part for part in parts if part])


def _with_links(said: str, nouns: Nouns) -> str:
    """With "and" between conditions that only follow each other: "on a ladder without a helmet"."""

    def lacking(found: re.Match[str]) -> str:
        return f" but without {found[1]}" if nouns.sort(found[1]) == "worn" else found[0]

    words = words_of(re.sub(r",? (?:but|and) (?:no|not(?: an?| any)?) (?!\w+ing )([\w -]+)$", lacking, said))
    linked, start = words[:1], 0
    for at in range(1, len(words)):
        before, rest = words[at - 1], join_words(words[at:])
        is_whole = not _UNFINISHED.fullmatch(before) and before not in _BEFORE_A_NAME
        has = _HAS.fullmatch(re.sub(r"^(?:(?:who|that|which|is|are|does|do|not) )+", "", join_words(words[start:at])))
        if is_whole and (_STARTS.match(rest) or (has and _PLACE.match(rest))):
            linked, start = [*linked, "and"], at
        linked.append(words[at])
        start = at + 1 if words[at] in ("and", "or", "but") and _NEXT.match(f" {rest}") else start
    return join_words(linked)


def _sets_the_scene(text: str, nouns: Nouns) -> bool:
    """As "on the site" does beside another condition. Any worker is working."""
    found = re.fullmatch(
        r"(?:(?:is|are) )?(?:working ?)?(?:(?:on|in|at) (?:(?:the|this|our) (?!left|right)(.+)|site|work))?", text
    )
    return found is not None and (not found[1] or (nouns.sort(found[1]) or "") in ("place", "abstract"))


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
            if owned.parts and (has["no"] or re.match("lack|miss", has["lacks"] or "")):  # either one that is missing
                owned = joined("or" if has["no"] else "and", owned.parts)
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
