"""A question as the recipes take it: with its template and its choices."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from clipvqa.base.text import PathLike
from clipvqa.errors import ClipVQAError, RowError
from clipvqa.prompting.alternatives import is_catch_all
from clipvqa.prompting.answer_filter import YES_NO
from clipvqa.prompting.english import content_stems, words_of
from clipvqa.prompting.expressions import Expression, negation
from clipvqa.prompting.lexicon import Captions, Lexicon, default_lexicon
from clipvqa.prompting.logic import Sought, read_sought
from clipvqa.prompting.meaning import Meaning
from clipvqa.prompting.qualities import read_quality, read_scale
from clipvqa.prompting.question import SLOT, Kind, Question, plain_text, read_question
from clipvqa.prompting.template import Template, fallback
from clipvqa.prompting.templater import user_template
from clipvqa.prompting.wrappers import unwrapped
from clipvqa.tables.cells import cell_list, cell_text, is_blank
from clipvqa.tables.items import Item
from clipvqa.tables.reading import read_table
from clipvqa.tables.vocabulary import MAX_ANSWER_CHARACTERS, distinct

MAX_CHOICES = 5000
RESTATING = f"there it the photo no not yes one someone somebody nobody true {SLOT} . , ?"

OwnTemplates = dict[str, tuple[str, str | None]]  # template and negation, by the question's tidy text


@dataclass(frozen=True)
class Query:
    """What the user gave, checked."""

    question: Question
    known_template: Template | None  # None until the template stage has run, unless the user or a rule gives one
    choices: tuple[str, ...] = ()  # the user's
    sought: Expression[str] | None = None  # if it asks whether things are there
    captions: tuple[Captions, ...] = ()  # each answer's captions, if it asks about a quality of the whole photo
    meaning: Meaning | None = None  # if it is read for a look at single things

    @property
    def template(self) -> Template:
        assert self.known_template
        return self.known_template

    @cached_property
    def is_of_things(self) -> bool:
        """Whether single things answer it."""
        return bool(self.meaning and self.meaning.sought)

    @cached_property
    def has_boxes(self) -> bool:
        return bool(self.meaning and (self.meaning.sought or self.meaning.surface))

    @property
    def looks_closer(self) -> bool:
        return self.has_boxes or bool(self.meaning and self.meaning.subject)

    @property
    def fixed_answers(self) -> tuple[str, ...]:
        """The answers that the user or the question allows. Empty where they come from the vocabulary."""
        return self.choices or (YES_NO if self.question.kind is Kind.YES_NO else self.question.options)


def read_query(item: Item, own_templates: OwnTemplates, lexicon: Lexicon | None = None) -> Query:
    """Without a lexicon the question is taken word for word, as the published recipes take it."""
    choices = read_choices(item.choices)
    read_question(item.question)
    if re.search(r"\?\s*\|", item.question):
        raise RowError("There are choices after the question, and others beside it. Keep one list.")
    negated = None if is_blank(item.negated) else str(item.negated)
    typed = unwrapped(item.question) if lexicon else item.question
    question, own = read_question(typed), own_template(item, own_templates, lexicon)
    if negated and (is_blank(item.template) or SLOT in str(item.template).lower()):
        raise RowError(f"`negated` goes with a template that has no {SLOT}. Give such a template, or empty `negated`.")
    if lexicon and (query := _about_the_photo(question, item.question, choices, own, lexicon)):
        return query
    if is_yes_no(choices) or (own and own[1]):
        question = read_question(typed, polar=True)
    template = user_template(question, *own) if own else None
    if question.kind is Kind.YES_NO and choices and not is_yes_no(choices):
        template = template or fallback(replace(question, kind=Kind.OPEN))
        if SLOT not in template.text:
            raise RowError(f"The template {template.text!r} has no place for the choices. Put {SLOT} in it.")
    return Query(question, template, choices)


def own_template(item: Item, own_templates: OwnTemplates, lexicon: Lexicon | None) -> tuple[str, str | None] | None:
    """The item's template and negation, or else those of the user's file."""
    if not is_blank(item.template):
        return str(item.template), None if is_blank(item.negated) else str(item.negated)
    texts = [read_question(own).text for own in (item.question, unwrapped(item.question) if lexicon else item.question)]
    return own_templates.get(texts[0]) or own_templates.get(texts[1])


def _about_the_photo(
    question: Question, typed: str, choices: tuple[str, ...], own: tuple[str, str | None] | None, lexicon: Lexicon
) -> Query | None:
    """For a question of quality or presence. A template that says something else is the user's, and is obeyed."""
    sentence, named = question.text[len(question.lead) :].strip(), [c.lower() for c in choices if not is_catch_all(c)]
    polar = not choices or is_yes_no(named)
    if polar and len(choices) <= 2 and (quality := read_quality(sentence, lexicon)):
        name, yes, no = quality
        template = by_rules(f"the photo is {name}.", f"the photo is not {name}.".replace("not not ", ""))
        captions = tuple(yes if answer.lower() == "yes" else no for answer in choices or YES_NO)
        query = Query(read_question(question.text, polar=True), template, choices, captions=captions)
    elif scale := read_scale(question, choices, lexicon):
        query = Query(scale[0], by_rules(f"the photo is {SLOT}."), choices, captions=scale[1])
    elif polar and (found := read_sought(sentence)):
        query = _presence(found.expression, found, choices)
    else:
        return None
    if not own or _restates(own, typed, query):
        made, alone = query.known_template, own[0] if own and not own[1] and SLOT not in own[0].lower() else ""
        if alone and made and query.sought and alone.lower() != made.text:
            # No release wrote a statement without its negation, so this one is shown as the user's.
            return replace(query, known_template=Template(plain_text(alone), "user", made.negated))
        return query
    edited, opposite = (read_sought(unwrapped(text or "")) for text in own)
    if query.sought and edited and (not own[1] or (opposite and opposite.expression == negation(edited.expression))):
        return _presence(found.expression, edited, choices, own[0])  # type: ignore[union-attr]
    return None


def _presence(asked: Expression[str], sought: Sought, choices: tuple[str, ...], own: str = "") -> Query:
    """Every wording becomes one question, so that an adapter's labels serve them all."""
    negative = asked.operator == "not"
    core = ("is", "there", *words_of(str(negation(asked) if negative else asked)))
    question = Question(f"is there {asked}?", Kind.YES_NO, "", core, negative=negative)
    template = Template(plain_text(own), "user", sought.negated) if own else by_rules(sought.statement, sought.negated)
    return Query(question, template, choices, sought.expression)


def by_rules(text: str, negated: str | None = None) -> Template:
    return Template(text, "parse", negated, decided_by="rules")


def _restates(own: tuple[str, str | None], typed: str, query: Query) -> bool:
    """Whether a template only says what its question asks, as any does that this or an earlier release wrote."""
    made, negations = query.template, r"\b(?:no|not|nobody|without|neither)\b"
    words = content_stems(f"{typed} {made.text} {made.negated or ''} {RESTATING}")
    needed = content_stems(made.text) - content_stems(RESTATING)
    same_sign = len(re.findall(negations, own[0].lower())) % 2 == len(re.findall(negations, made.text)) % 2
    says_all = SLOT in own[0].lower() or (same_sign and needed <= content_stems(own[0]))
    return says_all and content_stems(f"{own[0]} {own[1] or ''}") <= words


def read_choices(given: str | Sequence[str] | None) -> tuple[str, ...]:
    if is_blank(given):
        return ()
    choices = distinct(cell_list(given))
    if not 2 <= len(choices) <= MAX_CHOICES:
        raise RowError(f"Give 2 to {MAX_CHOICES:,} different choices, such as red,green. There are {len(choices):,}.")
    if len(longest := max(choices, key=len)) > MAX_ANSWER_CHARACTERS:
        raise RowError(f"The choice {longest[:40]!r}... is over {MAX_ANSWER_CHARACTERS} characters. Shorten it.")
    return choices


def is_yes_no(answers: Sequence[str]) -> bool:
    return sorted(answer.lower() for answer in answers) == sorted(YES_NO)


def read_templates(path: PathLike) -> OwnTemplates:
    """A file that `clipvqa templates` wrote, perhaps edited."""
    found: OwnTemplates = {}
    for number, row in enumerate(read_table(path, ["question", "template"], keeps_all=True), 1):
        if "template" not in row:
            continue
        entry = cell_text(row["template"]), cell_text(row.get("negated")) or None
        try:
            _check_template(Item("", cell_text(row.get("question")), None, *entry))
            question = read_question(Item("", cell_text(row.get("question"))).question)
        except RowError as error:
            raise ClipVQAError(f"Row {number} of {path}: {error}") from error
        if str(found.setdefault(question.text, entry)).lower() != str(entry).lower():
            raise ClipVQAError(f"Row {number} of {path} gives {question.text!r} a second template. Keep one.")
    return found


def _check_template(item: Item) -> None:
    """It may have been written for either reading."""
    try:
        read_query(item, {}, default_lexicon())
    except RowError:
        read_query(item, {})
