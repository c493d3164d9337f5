"""A question as the recipes take it: with its template and its choices."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from clipvqa.data.items import Item
from clipvqa.data.tables import cell_list, cell_text, is_blank, read_table
from clipvqa.data.text import PathLike
from clipvqa.data.vocabulary import MAX_ANSWER_CHARACTERS, distinct
from clipvqa.errors import ClipVQAError, RowError
from clipvqa.prompting.answer_filter import YES_NO
from clipvqa.prompting.question import SLOT, Kind, Question, read_question
from clipvqa.prompting.template import Template, fallback
from clipvqa.prompting.templater import user_template

MAX_CHOICES = 5000

OwnTemplates = dict[str, tuple[str, str | None]]  # template and negation, by the question's tidy text


@dataclass(frozen=True)
class Request:
    """What the user gave, checked."""

    question: Question
    template: Template | None
    choices: tuple[str, ...]


@dataclass(frozen=True)
class Query:
    question: Question
    template: Template
    choices: tuple[str, ...] = ()  # the user's

    @property
    def fixed_answers(self) -> tuple[str, ...]:
        """The answers that the user or the question allows. Empty where they come from the vocabulary."""
        return self.choices or (YES_NO if self.question.kind is Kind.YES_NO else self.question.options)


def read_request(item: Item, own_templates: OwnTemplates) -> Request:
    choices = read_choices(item.choices)
    question = read_question(item.question)
    if re.search(r"\?\s*\|", item.question):
        raise RowError("There are choices after the question, and others beside it. Keep one list.")
    negated = None if is_blank(item.negated) else str(item.negated)
    own = own_templates.get(question.text) if is_blank(item.template) else (str(item.template), negated)
    if negated and (is_blank(item.template) or SLOT in str(item.template).lower()):
        raise RowError(f"`negated` goes with a template that has no {SLOT}. Give such a template, or empty `negated`.")
    if is_yes_no(choices) or (own and own[1]):
        question = read_question(item.question, polar=True)
    template = user_template(question, *own) if own else None
    if question.kind is Kind.YES_NO and choices and not is_yes_no(choices):
        template = template or fallback(replace(question, kind=Kind.OPEN))
        if SLOT not in template.text:
            raise RowError(f"The template {template.text!r} has no place for the choices. Put {SLOT} in it.")
    return Request(question, template, choices)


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
    for number, row in enumerate(read_table(path, ["question", "template"]), 1):
        if "template" not in row:
            continue
        entry = cell_text(row["template"]), cell_text(row.get("negated")) or None
        try:
            question = read_request(Item("", cell_text(row.get("question")), None, *entry), {}).question
        except RowError as error:
            raise ClipVQAError(f"Row {number} of {path}: {error}") from error
        if str(found.setdefault(question.text, entry)).lower() != str(entry).lower():
            raise ClipVQAError(f"Row {number} of {path} gives {question.text!r} a second template. Keep one.")
    return found
