"""A question as it is read for a look at single things, and any question's reading."""

import re
from dataclasses import replace

from clipvqa.prompting.alternatives import is_catch_all
from clipvqa.prompting.conditions import read_described
from clipvqa.prompting.english import content_stems, singular, words_of
from clipvqa.prompting.expressions import negation, thing
from clipvqa.prompting.lexicon import Lexicon, default_lexicon
from clipvqa.prompting.meaning import Meaning, Thing
from clipvqa.prompting.nouns import PEOPLE, Nouns, default_nouns
from clipvqa.prompting.query import RESTATING, OwnTemplates, Query, by_rules, is_yes_no, own_template, read_query
from clipvqa.prompting.question import SLOT, Kind, Question, read_question
from clipvqa.prompting.sentences import bare_meaning, count_meaning, limit_of, presence_meaning, subject_of
from clipvqa.prompting.surfaces import surface_of
from clipvqa.prompting.wrappers import unwrapped
from clipvqa.tables.answers import range_of
from clipvqa.tables.items import Item

_NEGATIONS = re.compile(r"\b(?:no|not|nobody|none|without|neither)\b|n't\b")


def read_closely(item: Item, own_templates: OwnTemplates, lexicon: Lexicon, nouns: Nouns) -> Query:
    """A template that says something else than its question is the user's, and is obeyed."""
    bare, typed = (
        read_query(Item("", item.question, item.choices), {}, lexicon),
        read_question(unwrapped(item.question)),
    )
    sentence, own = typed.text[len(typed.lead) :].strip(), own_template(item, own_templates, lexicon)
    nouns = nouns.telling_people_apart() if len(_people_in(sentence, nouns)) > 1 else nouns
    meaning = None if bare.captions else _meaning(item, typed, sentence, bare, nouns)
    meaning = meaning and replace(meaning, limit=limit_of(sentence))
    if meaning and (not own or _says_the_same(own, item.question, _query(meaning, bare))):
        return _query(meaning, bare)
    query = read_query(item, own_templates, lexicon)
    if query.captions:
        return replace(query, meaning=Meaning())
    if query.sought and meaning:
        edited = Meaning(query.sought.map(lambda name: thing(read_described(name, nouns))))
        return _query(meaning if query.sought == bare.sought else edited, query)
    if query.sought:  # "is a button missing"
        query = Query(typed, None, query.choices)
    has_catch_all = any(map(is_catch_all, query.fixed_answers))
    asks_if_absent = re.search(r" (?:missing|absent|gone)\?$", sentence)
    subject = None if has_catch_all or asks_if_absent or typed.kind is Kind.COUNT else subject_of(typed.core, nouns)
    is_plain = not (has_catch_all or is_yes_no(query.fixed_answers) or limit_of(sentence))
    surface = surface_of(sentence, typed, nouns) if is_plain else None
    return replace(query, meaning=Meaning(subject=subject, limit=limit_of(sentence), surface=surface))


def default_query(item: Item) -> Query:
    """For what has no pipeline, such as the reading of labels."""
    return read_closely(item, {}, default_lexicon(), default_nouns())


def reading_of(query: Query) -> str:
    if query.captions:
        plain = f"yes if {query.template.text}" if is_yes_no(query.fixed_answers) else "a quality of the whole photo"
    elif is_yes_no(query.fixed_answers):
        plain = "yes or no, from the whole photo"
    else:
        asked = "a count" if query.question.kind is Kind.COUNT else "an open answer"
        surface = query.meaning and query.meaning.surface
        seen = f"the crop of {surface}" if surface else "the whole photo"
        plain = f"{'one of the choices' if query.fixed_answers else asked}, from {seen}"
    whole = Meaning(query.sought.map(lambda name: thing(Thing(name))) if query.sought else None)
    return (query.meaning or whole).reading(plain.rstrip("."))


def _people_in(sentence: str, nouns: Nouns) -> set[str]:
    """The words for a person, with one for all that only mean anyone."""
    words = {singular(word) for word in words_of(sentence) if nouns.sort(word) in PEOPLE and not word.endswith("ing")}
    return {nouns.plain(word) for word in words}


def _meaning(item: Item, typed: Question, sentence: str, whole: Query, nouns: Nouns) -> Meaning | None:
    choices = whole.choices
    if typed.kind is Kind.COUNT or re.match(r"(?:the )?(?:total )?number of \w+s\b", sentence):
        return count_meaning(sentence, nouns) if all(map(range_of, choices)) else None
    if re.match(r"(?:is|are|do|does) not (?:every|all )", sentence) and not re.search(
        r"n['\u2019]?t (?:every|all )", item.question.lower()
    ):
        every = presence_meaning(sentence, nouns)  # "not all", where "isn't everyone" asks whether they are
        return replace(every, sought=negation(every.sought)) if every and every.sought else None
    if choices and not is_yes_no([choice for choice in choices if not is_catch_all(choice)]):
        return None
    if sentence.endswith(" missing?") and not re.search(r"missing (?:from|in)\b", item.question.lower()):
        return None
    if limit_of(sentence) or (
        typed.kind is Kind.A_OR_B and not re.match(r"(?:is|are) there|.* (?:any|some|every)", sentence)
    ):
        return presence_meaning(sentence, nouns) if whole.sought else None
    return presence_meaning(sentence, nouns) or (bare_meaning(sentence, nouns) if typed.kind is Kind.OPEN else None)


def _query(meaning: Meaning, whole: Query) -> Query:
    """Every wording becomes one question, so that an adapter's labels serve them all."""
    assert meaning.sought
    sought, names = meaning.sought, meaning.sought.map(lambda own: thing(str(own)))
    if meaning.counts and not meaning.bounds:
        question = Question(meaning.key, Kind.COUNT, "", ("how", "many", *words_of(str(sought))))
        return Query(question, by_rules(f"the count of each {sought} is {SLOT}."), whole.choices, meaning=meaning)
    negative, said = (
        sought.operator == "not",
        replace(meaning, subject=None, limit=None).reading("").removeprefix("yes if "),
    )
    core = ("is", "there", *words_of(str(negation(sought) if negative else sought)))
    question = Question(meaning.key, Kind.YES_NO, "", core, negative=negative)
    template = whole.known_template if whole.sought else by_rules(f"{said}.", f"it is not true that {said}.")
    return Query(question, template, whole.choices, None if meaning.counts else names, meaning=meaning)


def _says_the_same(own: tuple[str, str | None], typed: str, query: Query) -> bool:
    """As a template does that this or an earlier release wrote for the question."""
    text, negated, made = own[0].lower(), (own[1] or "").lower(), query.template
    if text == made.text and negated in ("", made.negated):
        return True
    same_sign = len(_NEGATIONS.findall(text)) % 2 == len(_NEGATIONS.findall(typed.lower())) % 2
    needed = (
        content_stems(" ".join(own.name for own in query.meaning.sought.things))
        if query.meaning and query.meaning.sought
        else set()
    )
    said, asked = content_stems(f"{text} {negated}"), content_stems(typed)
    return same_sign and needed & asked <= content_stems(text) and said <= asked | content_stems(f"{RESTATING} number")
