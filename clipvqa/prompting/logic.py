"""Questions that ask whether things are there, read as an expression over the things sought.

The rules use closed word classes alone, so that an answer doesn't depend on which parser is installed.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from clipvqa.errors import RowError
from clipvqa.prompting.alternatives import is_compound
from clipvqa.prompting.english import (
    ADJECTIVES,
    AUXILIARIES,
    COLORS,
    PREPOSITIONS,
    WH_WORDS,
    join_words,
    singular,
    words_of,
)
from clipvqa.prompting.expressions import Expression, joined, negation, thing
from clipvqa.prompting.wrappers import PHOTO, THIS_PHOTO
from clipvqa.tables.vqa_metric import NUMBER_WORDS

MAX_THINGS = 32

_BE = "(?:is|are|was|were)"
_NOT = "(?P<no>not )?"
_SHOWN = "(?:visible|present|shown|pictured|depicted|seen|to be seen|in view|in sight|around|there|showing)"
_FORMS = [
    rf"{_BE} there {_NOT}(?P<things>.+)",
    rf"(?:there {_BE}|(?:can|could|might) there be|(?:do|does) there (?:appear|seem) to be) {_NOT}(?P<things>.+)",
    rf"(?:(?:has {THIS_PHOTO} got|is {THIS_PHOTO} showing)|does (?:it|this|that) have(?=.* in it$)) (?P<things>.+)",
    rf"(?:{_BE} )(?P<things>(?:any|some)(?:one|body)) in it",
    rf"(?:do|did|can|could) (?:you|we|i|one) {_NOT}(?:see|spot|find|identify|detect|notice|make out|have)"
    r" (?P<things>.+)",
    rf"(?:does {THIS_PHOTO}|does (?:it|this|that)(?! (?:not )?have)) {_NOT}"
    r"(?:contain|show|have|include|feature|depict|capture|display) (?P<things>.+)",
    rf"(?:{THIS_PHOTO} )?(?:contains|shows|includes|has(?= (?:an?|any) )) (?P<things>.+)",
    rf"(?:does {THIS_PHOTO} (?P<no>lack)) (?P<things>.+)",
    rf"is (?:{THIS_PHOTO}|it|this) (?P<no>free of|free from|empty of|devoid of|without|missing) (?P<things>.+)",
    rf"is (?:this|it|that) an? {PHOTO} (?P<no>without|lacking) (?P<things>.+)",
    rf"is (?:this|it|that) {_NOT}an? {PHOTO} (?:with|containing|showing|that (?:has|contains|shows)) (?P<things>.+)",
    rf"is (?:(?:this|it|that) {_NOT}an? {PHOTO}|{THIS_PHOTO}) of (?P<things>either .+|(?!.* or ).+)",
    rf"{_BE} (?!(?:it|this|that|these|those|they|he|she)\b)(?P<things>.+?)(?<! a)(?<!ing) {_NOT}(?:clearly )?{_SHOWN}",
    rf"{_BE} (?P<things>(?:an?|any) .+?) (?P<no>absent|missing)",
    rf"(?:can|could) (?P<things>.+?) {_NOT}be (?:seen|found|spotted)",
    rf"(?P<this>is (?:this|that|it)|this is) {_NOT}(?P<things>an? (?:[\w-]+ ){{0,2}}(?!{PHOTO}$|day$|night$)[\w-]+)",
    rf"(?:do|does) (?P<things>.+?) {_NOT}(?:appear|exist|show up)",
    rf"{_BE} (?P<things>(?:(?:any|some|no) ?(?:one|body)|(?:any|some) (?:\w+ )?\w+|people|an? \w+) \w+ing\b.*)",
    r"(?P<things>(?:any|no) .+|(?:any|some)(?:one|body)\b.*)",
    rf"(?!{_BE} )(?P<things>.+) (?:present|visible)",
]
_SOME = re.compile(
    r"^(?:(?:even|also|still|currently|really|actually|maybe|possibly) )?(?:(?:at least (?:one|1|an?)|one or more|"
    r"an? single|(?:an?|any|some) (?:kind|sort|type|sign|trace|pair|piece|slice)s? of|signs? of|"
    r"an?|any|some|the|other) )*"
)
_TAILS = re.compile(  # that add nothing to what is sought
    rf"(?:,? (?:(?<!\ba )(?<!birthday )(?<!christmas )(?<!ing ){_SHOWN}|anywhere|somewhere|at all|in it|here|"
    r"(?:or )?(?<!not )both|too|also|as well|right now|now|currently|even part(?:ial)?ly))+(?=$|,| (?:and|or|but) )"
)
_SOMEONE = re.compile(r"^(?:any|some)(?:one|body)\b")
_NOT_A_THING = {
    *"more less fewer many much only enough several few lot lots multiple most all every each same than not".split(),
    *"something anything nothing everything everyone everybody it this that these those them him her".split(),
    *"other another if exactly neither none both else".split(),
    *NUMBER_WORDS,
    *WH_WORDS - {"who", "which"},
}
_ENDS_A_NAME = PREPOSITIONS | {"that", "who", "which", "made", "parked", "dressed", "covered", "filled", "attached"}
_NAMES_IN_ING = re.compile(r"(?:build|paint|draw|ceil|cloth|th|r|w|sw|str|ic|frost|rail|awn|pudd|wedd|earr|duckl)ings?")


@dataclass(frozen=True)
class Sought:
    expression: Expression[str]  # of names such as "red car" or "person eating": singular, and without an article
    statement: str  # what yes asserts
    negated: str


def presence_form(sentence: str) -> tuple[str, dict[str, str]] | None:
    """The things that a question of presence lists, as it words them; and whether it has a `no` or a `this`."""
    text = re.sub(rf"^({_BE}|do|does|can) not ", r"\1 ", sentence.rstrip("?.! "))  # "isn't there" asks whether there is
    if not (found := next(filter(None, (re.fullmatch(form, text) for form in _FORMS)), None)):
        return None
    things = re.sub(rf" (or|and|but) {_BE} there ", r" \1 ", _TAILS.sub("", found["things"]))
    if found.groupdict().get("no") and not re.match(r"an? |any|either |both ", things):
        things = f"any {things}"
    return things, found.groupdict()


@lru_cache(maxsize=1 << 12)
def read_sought(sentence: str) -> Sought | None:
    """From one tidy question or statement without wrappers. None if it asks anything else."""
    if not (form := presence_form(sentence)) or not (expression := read_expression(form[0])):
        return None
    if (count := len(expression.things)) > MAX_THINGS:
        raise RowError(f"The question seeks {count} things, and the limit is {MAX_THINGS}. Ask it as several.")
    things, found = form
    said = re.sub(r"(?<!without )\bany(?=\b|one|body)", "some", things)
    plural = singular(first := name_of(words_of(re.split(r",| and | or | but ", said)[0]))) != first
    there = "there are" if plural or said.startswith("both") else "there is"
    statement, negated = f"{there} {said}.", f"it is not true that {there} {said}."
    if found.get("this"):
        if expression.operator != "thing":  # "is this a boy or girl" offers a choice
            return None
        statement, negated = f"this is {said}.", f"this is not {said}."
    elif expression.operator == "thing" and not _SOMEONE.match(said):
        negated = f"{there} no {_SOME.sub('', said)}."
    elif expression.operator == "not" and said.startswith("no ") and not said.startswith("no one"):
        negated = f"{there} some {said[3:]}."
    if found.get("no"):
        return Sought(negation(expression), negated, statement)
    return Sought(expression, statement, negated)


def read_thing(phrase: str) -> str | None:
    """What a noun phrase names. None if it needs counting or comparing, or names nothing."""
    words = words_of(_SOMEONE.sub("person", _SOME.sub("", phrase.strip() + " ").strip()))
    clause = any(word in ("that", "who", "which") for word in words[1:])
    unfit = _NOT_A_THING - {"that"} if clause else _NOT_A_THING | AUXILIARIES - {"can"}
    if not words or words[0] in PREPOSITIONS | {"that"} or words[0].isdigit() or unfit.intersection(words):
        return None
    if not words[0][0].isalnum() and words[0] != '"':
        return None
    name = name_of(words)
    return join_words([singular(name), *words[len(words_of(name)) :]]).strip()


def name_of(words: list[str]) -> str:
    """The words up to the noun: "red cars" of "red cars parked on the street"."""
    for at, word in enumerate(words[1:], 1):
        takes_more = at + 1 == len(words) or words[at + 1] in PREPOSITIONS | {"a", "an", "the", "any"}
        follows_noun = singular(words[at - 1]) != words[at - 1] or words[at - 1] in ("person", "man", "woman", "child")
        is_verb = word.endswith("ing") and not _NAMES_IN_ING.fullmatch(word) and (takes_more or follows_noun)
        if word in _ENDS_A_NAME or is_verb:
            return join_words(words[:at])
    return join_words(words)


def read_expression(text: str) -> Expression[str] | None:
    """ "But" and "without" bind loosest, then "or", then "and"."""
    text = re.sub(r"\bno ?(one|body)\b", "no person", text).replace("and/or", "or").replace(" as well as ", " and ")
    examples = r" \((?:(?:e\.g\.|such as|like),? )?([^()]+)\)|,? (?:such as|for example|e\.g\.),? (.+)|, like (.+)"
    text = re.sub(examples, lambda found: f" or {found[found.lastindex or 0]}", text)
    text = re.sub(r",? (?:etc|and so on)\b\.?$", "", text.replace(",", " or") if " etc" in text else text).removesuffix(
        " or"
    )
    text = re.sub(r"(?<=\w\w)/(?=\w\w)", " or ", text).replace(" & ", " and ")
    if (rest := re.sub(r",? but not both$", "", text)) != text:
        either = read_expression(rest)
        return either and joined("and", [either, negation(joined("and", list(either.parts) or [either]))])
    first, *others = re.split(r",? (?:but |and )?(?=without )|,? but |,? (?:and|with) (?=not? )", text)
    parts = [_list(first), *(_list(re.sub(r"^(?:not|without) ", "no ", other)) for other in others)]
    return joined("and", [part for part in parts if part]) if all(parts) else None


def _list(text: str) -> Expression[str] | None:
    none = re.match(r"neither |no (?!.* or no )", text)
    text = re.sub(r"^(?:both|either|neither) ", "", text[none.end() :] if none else text)
    text = re.sub(r",? nor ", " or ", text).replace(", no ", ", ") if none else text
    # "A big, black dog" and "a black and white dog" are one thing each.
    text = re.sub(r"(\w+)(,| and) (?=(\w+))", lambda found: _glued(*found.groups()) or found[0], text)
    text = re.sub(r",(?! (?:and|or) )", " and" if " and " in text and " or " not in text else " or", text)
    groups = [re.split(r",? and ", group) for group in re.split(r",? or ", text)]
    phrases = iter(_completed([phrase.replace("\0", " and ") for group in groups for phrase in group], len(groups) > 1))
    leaves = [[_leaf(next(phrases)) for _ in group] for group in groups]
    if not all(map(all, leaves)):
        return None
    found = joined("or", [joined("and", [leaf for leaf in group if leaf]) for group in leaves])
    if none and found.operator == "and":  # "no dogs and cats" means neither
        found = joined("or", list(found.parts))
    return negation(found) if none else found


def _glued(word: str, link: str, following: str) -> str | None:
    if word in ADJECTIVES and following in ADJECTIVES and (link == " and" or not {word, following} <= COLORS):
        return f"{word}\0" if link == " and" else f"{word} "
    return None


def _completed(phrases: list[str], is_choice: bool) -> list[str]:
    """Each with what it shares: "a red or blue car", "a dog or a cat on a sofa", "someone riding a bike or a horse"."""
    parts = [words_of(_SOME.sub("", phrase + " ")) or [""] for phrase in phrases]
    tails = [words[len(words_of(name_of(words))) :] for words in parts]
    bare = [not _SOME.match(phrase + " ")[0] for phrase in phrases]  # type: ignore[index]
    first, last, done = parts[0], parts[-1], []
    for n, (phrase, words) in enumerate(zip(phrases, parts, strict=True)):
        modifies = (words[0] in ADJECTIVES and last[0] in ADJECTIVES) or is_compound([*words, *last[1:]])
        if n < len(parts) - 1 and len(words) == 1 < len(last) and bare[-1] and modifies:
            phrase += " " + join_words(last[1:])
        elif n and tails[0] and bare[n] and words[0].endswith("ing"):
            phrase = f"{name_of(first)} {phrase}"
        elif n and len(tails[0]) > 1 and not tails[n] and (bare[n] or (is_choice and tails[0][0].endswith("ing"))):
            if tails[0][0] != "of" and not phrase.startswith("no "):
                phrase = f"{name_of(first)} {tails[0][0]} {phrase}"
        elif not tails[n] and tails[-1][:1] and tails[-1][0] in PREPOSITIONS - {"of", "with"}:
            phrase += " " + join_words(tails[-1])
        done.append(phrase)
    return done


def _leaf(phrase: str) -> Expression[str] | None:
    name = read_thing(phrase.removeprefix("no "))
    return None if not name else negation(thing(name)) if phrase.startswith("no ") else thing(name)
