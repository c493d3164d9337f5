"""From a tidy question to its meaning, by closed word classes and a list of nouns.

No parser is asked, so that an answer doesn't depend on which one is installed.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from clipvqa.prompting.conditions import Conditions, described, is_measured, read_condition, read_described, split_name
from clipvqa.prompting.english import ADJECTIVES, AUXILIARIES, PREPOSITIONS, join_words, singular, words_of
from clipvqa.prompting.expressions import Expression, joined, negation, opposite, thing
from clipvqa.prompting.logic import presence_form, read_expression, read_sought
from clipvqa.prompting.meaning import MAX_COUNT, Meaning, Thing
from clipvqa.prompting.nouns import PEOPLE, Nouns
from clipvqa.tables.vqa_metric import NUMBER_WORDS

_TEENS = "eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen".split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_NUMBERS = {word: n for n, word in enumerate([*NUMBER_WORDS, *_TEENS])} | {"a dozen": 12, "a hundred": 100}
_NUMBERS |= {
    tens + (f"{link}{NUMBER_WORDS[n]}" if n else ""): 20 + 10 * at + n
    for at, tens in enumerate(_TENS)
    for n in range(10)
    for link in "- "
}
_HOW_MANY = re.compile(
    r"(?:(?P<bound>at least|(?:no |not )?(?:more|fewer|less) than|over|under|at most|up to|exactly|only|just) )?"
    rf"(?P<number>\d+|{'|'.join(sorted(_NUMBERS, key=len, reverse=True))}|multiple|several)"
    r"(?: or (?P<open>more|fewer|less))? (?P<things>.+?)(?: or (?P<after>more|fewer|less))?"
)
_NOT_COUNTED = re.compile(
    r"\b(?:different|(?:kind|type|sort|variet|specie|colou?r|shade|time|way|level|stor|floor|layer|row|pair|set|"
    r"bunch|group|hour|minute|day|year|mile|calorie|letter|word|number|side|direction)(?:s|es|ies|eys)?)$|^different"
)
_ASKS_OF_SOME = re.compile(
    r"(?P<verb>is|are|do|does|has|have)(?: not)? (?P<which>(?:every|any|some|no) ?(?:one|body)(?= )|"
    r"(?:all|any|some|each|none|one|both|either)(?: of)? (?:the|these|those)|"
    r"at least one|all|any|some|each|every|both|no|an?|the|this|that|these|those|(?=people ))(?: |(?<= ))(?P<rest>.+)"
)
_EVERY, _DEFINITE = re.compile(r"every|all|each|both"), ("the", "this", "that", "these", "those")
_SEEN = "|".join([r"\w+ing", *sorted(ADJECTIVES)])  # states that one thing's crop may show
_ENDS = AUXILIARIES | PREPOSITIONS | set("a an the and or his her their its all both made".split())
_LIMITS = {
    "clock": r"^what time(?! of| period| zone| frame)|^what (?:is|was) the time(?! of)|"
    r"\b(?:clock|watch) (?:say|show|read)",
    "text": r"\b(?:says?|said|written|spell(?:s|ed)?)\b|\bsign reads?\b|^what (?:\w+ ){0,3}(?:letters?|words?|text|"
    r"numbers?)\b(?! of)|^what is the name (?:of|on)(?! this (?:animal|dish|food|sport|game|room|flower|bird|fruit))",
    "order": r"\b(?:second|third|fourth|fifth|sixth|2nd|3rd|\dth)\b(?! base| floor| stor| hand)",
}


def presence_meaning(sentence: str, nouns: Nouns) -> Meaning | None:
    """For a yes/no question that boxes can answer."""
    text = sentence.rstrip("?.! ")
    if (found := re.fullmatch(r"who ((?:is|are|has|does) .+)", text)) and re.search(
        r"\b(?:no|not|without|missing)\b", text
    ):
        condition = read_condition(found[1], "person", nouns)
        return Meaning(thing(Thing("person", condition))) if condition and is_measured(condition) else None
    form = presence_form(text)
    if form and (counted := _bounded(form[0], nouns)):
        return None if form[1].get("no") or form[1].get("this") else counted
    if not form and (number := re.fullmatch(r"(?:is|are|do|does) (?!one of|at least one)(.+)", text)):
        counted = _bounded(number[1], nouns)  # "are at least two people wearing helmets"
        if (
            counted
            and counted.sought
            and all(own.condition and is_measured(own.condition) for own in counted.sought.things)
        ):
            return counted
    if meaning := _of_some(text, nouns):
        return meaning
    if form and not form[1].get("this") and (sought := _sought(form[0], nouns)):
        return Meaning(negation(sought) if form[1].get("no") else sought)
    whole = read_sought(text)
    return Meaning(whole.expression.map(lambda name: thing(read_described(name, nouns)))) if whole else None


def count_meaning(sentence: str, nouns: Nouns) -> Meaning | None:
    """For "How many ...?" of things that can be boxed."""
    if not (
        found := re.fullmatch(
            r"(?:how many|(?:the )?(?:total )?number of) (?:of (?:the|these|those) )?(?:total )?(.+?)[?.! ]*", sentence
        )
    ):
        return None
    text = re.sub(
        r" (?:are|is) there\b|,? (?:in total|in all|altogether)$| (?:can|do) (?:you|we|i) (?:see|count)", "", found[1]
    )
    text = re.sub(r"(?: (?:are|is|can be|you can))? (?:see|seen|shown|pictured|visible|present|depicted)\b", "", text)
    sought = _counted(text, nouns)
    return Meaning(sought, counts=True) if sought else None


def bare_meaning(sentence: str, nouns: Nouns) -> Meaning | None:
    """For a name alone, such as "dog", which asks whether there is one."""
    words = words_of(sentence.rstrip("?.! "))
    if AUXILIARIES.intersection(words[:-1]) or words[0] in ("name", "describe", "identify", "list", "count", "the"):
        return None
    meaning = presence_meaning(f"is there {join_words(words)}", nouns)
    names = [own.name for own in meaning.sought.things] if meaning and meaning.sought else []
    return (
        meaning if names and all(nouns.sort(n) not in (None, "abstract") and " of " not in n for n in names) else None
    )


def subject_of(words: Sequence[str], nouns: Nouns) -> str | None:
    """The first thing that is named with "the", "this" or "my". Anyone will do for a man or a player."""
    for start in (n + 1 for n, word in enumerate(words) if word in (*_DEFINITE, "my", "our")):
        run = words_of(split_name(join_words(list(words[start:])), nouns)[0])
        run = run[: next((n for n, word in enumerate(run) if not word[0].isalpha() or word in _ENDS), None)]
        run = run[: run.index("than") - 1] if "than" in run else run
        if (owner := next((n for n, word in enumerate(run) if word.endswith(("'s", "s'"))), None)) is not None:
            run = [*run[:owner], re.sub(r"'s?$", "", run[owner])]
        elif words[start - 1] in _DEFINITE[1:] and start == 2 and len(run) == len(words) - start:
            continue  # "is this fresh fruit"
        if list(words[start + len(run) :][:2]) in (["of", "the"], ["of", "this"]):
            continue  # "the material of the counter"
        if (first := next((n for n, word in enumerate(run) if nouns.is_thing(word)), None)) is None:
            if any(nouns.sort(word) == "place" for word in run):
                return None
            continue
        if nouns.sort(run[first]) in PEOPLE:
            return "person"
        # A verb may follow: "does the dog drink". In "is the bus door open", the bus must be there too.
        is_pair = (
            first + 1 < len(run) and nouns.is_thing(run[first + 1]) and not {"do", "does", "did"} & {*words[:start]}
        )
        last = first + (
            is_pair and (first + 2 < len(run) or start + len(run) < len(words) or words[0] not in AUXILIARIES)
        )
        if nouns.sort(run[last]) in PEOPLE:
            return "person"
        before = [
            word
            for word in run[:first][-1:]
            if word not in ADJECTIVES - {"hot"} and not re.search(r"(?:ed|st|er|[nr]d|th)$", word)
        ]
        return singular(
            join_words([w for w in before if w not in _NUMBERS and nouns.sort(w) != "abstract"] + run[first : last + 1])
        )
    return None


def limit_of(sentence: str) -> str | None:
    return next((name for name, pattern in _LIMITS.items() if re.search(pattern, sentence)), None)


def _each(names: str, condition: Conditions | None, nouns: Nouns) -> Expression[Thing] | None:
    """A list of names, each with the condition."""
    found = read_expression(names)
    if not found or (condition and found.operator == "not" and found.parts[0].operator == "and"):
        return None
    return found.map(
        lambda name: thing(described(name, condition, nouns) if condition else read_described(name, nouns))
    )


def _sought(text: str, nouns: Nouns) -> Expression[Thing] | None:
    """None unless something is said of one of its things."""
    if re.search(r"\bboth$", text):
        return None
    if (
        len(either := re.split(r",? or (?=(?:an?|any|some)\b[\w -]* (?:with|without|not|wearing) )", text)) > 1
        and split_name(either[0], nouns)[1]
    ):
        options = [_sought(part, nouns) for part in either]
        return joined("or", [own for own in options if own]) if all(options) else None
    first, *rest = re.split(r"(,? (?:but|and) (?=no |not an? |an? .+ with))", text)
    texts = [first]
    for link, part in zip(rest[::2], rest[1::2], strict=True):  # "a helmet but no vest" is said of one wearer
        is_worn = part.startswith("no") and nouns.sort(part) == "worn" and split_name(texts[-1], nouns)[1]
        texts[-1:] = [texts[-1] + link + part] if is_worn else [texts[-1], part]
    clauses = [split_name(part, nouns) for part in texts]
    parts = []
    for names, said in clauses:
        condition = read_condition(said, _last_name(names), nouns) if said else None
        if said and not condition:
            return None
        *others, last = (
            re.sub(r"^not ", "no ", names).rsplit(" and ", 1) if condition and is_measured(condition) else [names]
        )
        parts += [_each(own, None, nouns) for own in others] + [_each(re.sub(r"^not ", "no ", last), condition, nouns)]
    is_described = any(said for _, said in clauses)
    return joined("and", [part for part in parts if part]) if all(parts) and is_described else None


def _last_name(names: str) -> str:
    return re.sub(r"\b(?:any|some|no) ?(?:one|body)$", "person", names)


def _counted(text: str, nouns: Nouns) -> Expression[Thing] | None:
    names, said = split_name(text, nouns)
    if re.match(
        r"(?:is|are|do|does|did|can) (?:the|this|that|these|those|he|she|it|they)\b|in (?:the|this) room$", said
    ):
        said = ""  # "how many wheels does the bus have"
    if said.startswith("of "):  # "slices of pizza"
        more, said = split_name(said[3:], nouns)
        names = f"{singular(names)} of {more}"
    sorts = {nouns.sort(name) for name in re.split(r",? (?:and|or) |, ", names)}
    if _NOT_COUNTED.search(names.partition(" of ")[0]) or "abstract" in sorts:
        return None
    condition = read_condition(said, names, nouns) if said else None
    found = None if said and not condition else _each(names, condition, nouns)
    is_list = found and all(part.operator == "thing" for part in found.parts) and found.operator != "not"
    return joined("or", list(map(thing, found.things))) if found and is_list else None


def _bounded(text: str, nouns: Nouns) -> Meaning | None:
    """ "Are there more than two dogs?" """
    found = _HOW_MANY.fullmatch(text)
    if (
        not found
        or re.search(r" (?:and|or|but) |^of ", found["things"])
        or not (sought := _counted(found["things"], nouns))
    ):
        return None
    word, bound = found["number"], found["bound"] or found["open"] or found["after"] or ""
    n = int(word) if word.isdecimal() and len(word) < 4 else _NUMBERS.get(word, MAX_COUNT + 1)
    n, bound = (2, "more") if word in ("multiple", "several") else (n, re.sub(r"^not ", "no ", bound))
    low = {"at least": n, "more": n, "no fewer than": n, "no less than": n, "more than": n + 1, "over": n + 1}
    high = {"at most": n, "up to": n, "fewer": n, "less": n, "no more than": n}
    high |= dict.fromkeys(["fewer than", "less than", "under"], n - 1)
    bounds = (low[bound], MAX_COUNT) if bound in low else (0, high[bound]) if bound in high else (n, n)
    if bounds in ((1, MAX_COUNT), (0, 0)):
        return Meaning(sought if bounds[0] else negation(sought))
    return Meaning(sought, counts=True, bounds=bounds) if 0 <= bounds[0] <= bounds[1] <= MAX_COUNT else None


def _of_some(text: str, nouns: Nouns) -> Meaning | None:
    """ "Is anyone ...", "Are all the cars ...", "Does the man have ...". "Every" is "none that is not"."""
    if not (found := _ASKS_OF_SOME.fullmatch(text)):
        return None
    which, rest = found["which"], found["rest"]
    names, said = split_name(
        f"person {rest}" if re.fullmatch(r"(?:every|any|some|no) ?(?:one|body)", which) else rest, nouns
    )
    words = names.split()
    if not said and len(words) > 1 and nouns.is_thing(words[-2]) and not nouns.is_thing(words[-1]):
        names, said = join_words(words[:-1]), words[-1]  # "are all the cars red"
    if floating := re.search(r" (?:all|both|each)$", names):  # "are the workers all wearing helmets"
        names, which = names[: floating.start()], "all"
    is_unclear = "'" in names or nouns.sort(names) is None or re.search(r"\b(?:an?|the|or|and)\b", names)
    if is_unclear or not said or not (condition := read_condition(re.sub(r"^got ", "has ", said), names, nouns)):
        return None
    is_one, is_every = which in _DEFINITE, bool(_EVERY.match(which))
    if is_one and found["verb"] in ("are", "do"):  # "are the workers wearing helmets" asks it of each
        is_every = "wearing" in said or all(nouns.sort(own.what) == "worn" for own in condition.things)
    if not is_measured(condition):
        is_seen = all(re.fullmatch(_SEEN, own.what) for own in condition.things)
        is_phrase = condition.operator != "not" and not is_every
        if is_one or which in ("a", "an") or not is_seen or (is_phrase and read_sought(text)):
            return None
    if is_one and any(own.relation == "kind" for own in condition.things):
        return None
    if not (sought := _each(names, opposite(condition) if is_every else condition, nouns)):
        return None
    meaning = Meaning(negation(sought) if is_every or re.match(r"no(?:ne| ?one|body)?\b", which) else sought)
    return replace(meaning, subject=subject_of(["the", *words_of(names)], nouns)) if is_one else meaning
