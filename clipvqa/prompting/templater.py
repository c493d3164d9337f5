"""The template stage: the ensemble of the two routes, and the user's own templates."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from clipvqa.base.progress import log
from clipvqa.errors import ClipVQAError, RowError
from clipvqa.prompting.demonstrations import Demonstration
from clipvqa.prompting.english import join_words, words_of
from clipvqa.prompting.generator import Generator
from clipvqa.prompting.parser import Parser, ParserUnavailable, Word
from clipvqa.prompting.question import MAX_CHARACTERS, SLOT, Kind, Question, plain_text
from clipvqa.prompting.rewriter import Rewriter
from clipvqa.prompting.rules import negation_of, open_statement, polar_statement
from clipvqa.prompting.t5 import T5
from clipvqa.prompting.template import Template, fallback, fault, sentence
from clipvqa.store.cache import Cache

METHODS = ("auto", "t5", "parse", "generate")
T5_THRESHOLD = 0.9
GENERATED_THRESHOLD = 0.5
MAX_WORDS = 60  # longer questions fit no text tower, and the ways of cutting them multiply


class Templater:
    def __init__(self, t5: T5, demonstrations: Sequence[Demonstration], cache: Cache, method: str = "auto") -> None:
        if method not in METHODS:
            raise ClipVQAError(f"Unknown template method {method!r}. Use one of: {', '.join(METHODS)}.")
        route, self._threshold = (Generator, GENERATED_THRESHOLD) if method == "generate" else (Rewriter, T5_THRESHOLD)
        self._rewriter, self._parser, self._method = route(t5, demonstrations, cache), Parser(cache), method
        self._parser_works = True

    def templates(self, questions: Sequence[Question]) -> list[Template]:
        distinct = [question for question in dict.fromkeys(questions) if len(question.core) <= MAX_WORDS]
        found = self._by_t5(distinct) if self._method != "parse" else {}
        if self._method != "t5":
            found |= self._by_parse([q for q in distinct if q not in found or found[q].confidence < self._threshold])
        return [_as_asked(q, found[q]) if q in found else fallback(q) for q in questions]

    def download(self) -> list[Path]:
        """The parser's folder, if this method uses the parser and it can be had."""
        with self._parser_optional():
            if self._method != "t5":
                self._parser.install()
                return [self._parser.folder]
        return []

    def _by_t5(self, questions: Sequence[Question]) -> dict[Question, Template]:
        return {
            q: template for q, template in zip(questions, self._rewriter.templates(questions), strict=True) if template
        }

    def _by_parse(self, questions: Sequence[Question]) -> dict[Question, Template]:
        with self._parser_optional():
            if questions and self._parser_works:
                trees = self._parser.parse([question.core for question in questions])
                return {q: found for q, tree in zip(questions, trees, strict=True) if (found := from_tree(q, tree))}
        return {}

    @contextmanager
    def _parser_optional(self) -> Iterator[None]:
        try:
            yield
        except ParserUnavailable as error:
            if self._method == "parse":
                raise
            self._parser_works = False
            log.warning("%s Going on with T5's templates alone.", error)


def from_tree(question: Question, tree: list[Word]) -> Template | None:
    """The parse route's template, if the rules give one that passes the checks."""
    if question.kind is Kind.YES_NO:
        statement, negated = polar_statement(tree) or (None, None)
    else:
        statement, negated = open_statement(tree), None
    if not statement or fault(question, words_of(join_words(statement))):
        return None
    opposite = sentence(question, negated) if negated else None
    return Template(sentence(question, statement), "parse", opposite, decided_by="parser")


def user_template(question: Question, text: str, negated: str | None = None) -> Template:
    """The user's words are taken as they are. Only the slot is checked, and a missing negation supplied."""
    text = re.sub(re.escape(SLOT), SLOT, plain_text(text), flags=re.IGNORECASE)
    if not text or max(len(text), len(negated or "")) > MAX_CHARACTERS:
        raise RowError(f"A template needs 1 to {MAX_CHARACTERS} characters. Rewrite it, or leave it out.")
    if text.count(SLOT) == 1:
        return Template(text, "user")
    if SLOT in text or question.kind is not Kind.YES_NO:
        raise RowError(f"The template {text!r} needs exactly one {SLOT}, where the answer goes.")
    return Template(text, "user", plain_text(negated or "") or negation_of(text))


def _as_asked(question: Question, template: Template) -> Template:
    """Both routes rewrite the positive question."""
    if question.negative and template.negated:
        return replace(template, text=template.negated, negated=template.text)
    return template
