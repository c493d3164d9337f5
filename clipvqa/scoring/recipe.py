"""A recipe turns questions into compiled questions. It never sees an image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from clipvqa.encoders.embedder import Embedder, TextVectors
from clipvqa.encoders.registry import SIGLIP
from clipvqa.errors import RowError
from clipvqa.prompting.answer_filter import AnswerFilter, Candidates
from clipvqa.prompting.language import say_if_foreign
from clipvqa.prompting.lexicon import Lexicon
from clipvqa.prompting.meaning import LIMITS
from clipvqa.prompting.prompts import Wordings, as_prompt, spelled
from clipvqa.prompting.query import OwnTemplates, Query, read_query
from clipvqa.prompting.question import Question
from clipvqa.prompting.reading import read_closely
from clipvqa.prompting.tags import rivals_of
from clipvqa.prompting.template import Template
from clipvqa.prompting.templater import Templater
from clipvqa.scoring.compiled import CompiledQuestion
from clipvqa.scoring.matching import Matcher
from clipvqa.scoring.profile import Profile
from clipvqa.scoring.sight import Looker
from clipvqa.tables.items import Item


@dataclass(frozen=True)
class Recipe:
    """A recipe provides `candidates` and `question_class`; the other steps have defaults."""

    name: ClassVar[str]
    default_model: ClassVar[str] = SIGLIP
    default_t5: ClassVar[str] = "google/flan-t5-base"
    default_keep: ClassVar[int] = 200
    uses_profile: ClassVar[bool] = False
    uses_templates: ClassVar[bool] = True

    embedder: Embedder
    templater: Templater
    own_templates: OwnTemplates
    answer_filter: AnswerFilter
    wordings: Wordings
    lexicon: Lexicon
    profile: Profile
    keep: int
    style: str | None = None  # a phrase for the domain, in front of each statement
    looker: Looker | None = None  # without one, whole photos alone are looked at
    tags: tuple[str, ...] = ()  # which compete for a thing

    def compile(self, question: str | Item) -> CompiledQuestion:
        return self.compile_many([question if isinstance(question, Item) else Item("", question)])[0]

    def compile_many(self, items: Sequence[Item]) -> list[CompiledQuestion]:
        """The questions share each model's batches, and items that ask the same get one compiled question."""
        queries = self.templated(items)
        distinct = list(dict.fromkeys(queries))
        for choices in {query.choices or query.question.options for query in distinct}:
            self._check_distinct(choices)
        frozen = TextVectors(self.embedder.frozen)
        texts = frozen if self.embedder.tower("text") is self.embedder.frozen else TextVectors(self.embedder), frozen
        rivals = rivals_of(self.tags, self.lexicon, self.looker.nouns) if self.looker else {}
        matcher = Matcher(self.lexicon, self.wordings, texts[1], self.style, rivals)
        parts = self.embedder, *texts, self.wordings, self.profile, matcher, self.style
        compiled = {
            query: self.question_class(query, kept)(query, kept, *parts, looker=self.looker)
            for query, kept in zip(distinct, self.candidates(distinct), strict=True)
        }
        texts[1].fetch([caption for question in compiled.values() for caption in question.captions])
        return [compiled[query] for query in queries]

    def queries(self, items: Sequence[Item]) -> list[Query]:
        """This loads no model, so a faulty question fails quickly."""
        if self.looker:
            return [read_closely(item, self.own_templates, self.lexicon, self.looker.nouns) for item in items]
        return [read_query(item, self.own_templates, None if self.is_literal else self.lexicon) for item in items]

    @property
    def is_literal(self) -> bool:
        """If not, it drops wrappers, and knows questions of presence and of quality."""
        return True

    def templated(self, items: Sequence[Item]) -> list[Query]:
        """The template stage."""
        pairs = [(q, q.known_template or self.own_template(q.question)) for q in self.queries(items)]
        for query, _ in pairs:
            say_if_foreign(query.question.text, self.embedder.cache)
            if query.meaning and query.meaning.limit:
                self.embedder.say_once(f"%s can't {LIMITS[query.meaning.limit]}, so such answers are guesses.")
        made = iter(self.templater.templates([query.question for query, template in pairs if not template]))
        return [replace(query, known_template=template or next(made)) for query, template in pairs]

    def own_template(self, question: Question) -> Template | None:
        """A template that takes the place of the template stage's."""
        return None

    def asks_t5(self, query: Query) -> bool:
        """Whether T5 chooses or weighs its candidates, so that demonstrations can matter."""
        return not query.fixed_answers

    def candidates(self, queries: Sequence[Query]) -> list[Candidates]:
        raise NotImplementedError

    def question_class(self, query: Query, candidates: Candidates) -> type[CompiledQuestion]:
        raise NotImplementedError

    def _check_distinct(self, choices: Sequence[str]) -> None:
        """Refuse choices that the model's text cleaning or its tokenizer would turn into one prompt."""
        tokens = self.embedder.tokens([as_prompt(spelled(choice)) for choice in choices])
        first: dict[tuple[int, ...], str] = {}
        for choice, seen in zip(choices, tokens, strict=True):
            if (other := first.setdefault(tuple(seen), choice)) != choice:
                raise RowError(
                    f"The model reads {other!r} and {choice!r} as the same text. Spell them in English words."
                )
