"""Question-to-template examples, and the rewrites of a new question that follow their pattern."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from clipvqa.base.text import read_text
from clipvqa.errors import ClipVQAError
from clipvqa.prompting.english import (
    ARTICLES,
    AUXILIARIES,
    BE,
    DETERMINERS,
    DO,
    HAVE,
    MODALS,
    PREPOSITIONS,
    PRONOUNS,
    inflect,
    join_words,
    words_of,
)

Words = tuple[str, ...]
Piece = str | Words  # a word of the question's type, or a part in braces

_INTERCHANGEABLE = [
    BE,
    DO,
    HAVE | MODALS,
    frozenset({"what", "which"}),
    frozenset({"in", "on", "at", "from", "during"}),
]
_NEVER_LAST = ARTICLES | {"my", "your", "its", "our", "their", "of", "and", "or"}
_CUTS_PER_DEMONSTRATION = 24


@dataclass(frozen=True)
class Rewrite:
    statement: Words
    negated: Words | None


@dataclass(frozen=True)
class Demonstration:
    question: tuple[Piece, ...]
    template: tuple[Piece, ...]
    negated: tuple[Piece, ...] | None

    @property
    def specificity(self) -> int:
        """How many words its question type fixes."""
        return sum(isinstance(piece, str) for piece in self.question)

    def example(self) -> tuple[str, str]:
        return join_words(list(_flat(self.question))), join_words(list(_flat(self.template)))

    def rewrites(self, words: Words) -> list[Rewrite]:
        """One for each way of cutting `words` like this demonstration's question."""
        cuts = zip(_cuts(self.question, words), range(_CUTS_PER_DEMONSTRATION), strict=False)
        return [
            Rewrite(self._fill(self.template, cut), self._fill(self.negated, cut) if self.negated else None)
            for cut, _ in cuts
        ]

    def _fill(self, pieces: Sequence[Piece], cut: Sequence[Words]) -> Words:
        found = dict(zip(self.question, cut, strict=True))
        dropped_do = next((found[word][0] for word in DO if word in found and word not in pieces), "")
        parts = [piece for piece in self.question if not isinstance(piece, str)]
        # The verb that `do` supported opens the second part after it: "does {the sign} {say}".
        after_do = [part for part in parts if DO.intersection(self.question[: self.question.index(part)])]
        result: list[str] = []
        for piece in pieces:
            if isinstance(piece, str):
                result += found.pop(piece, (piece,))  # only once: a later "is" belongs to the template
                continue
            part = _origin(piece, parts)
            first, *rest = found[part or piece]
            result += [inflect(first, dropped_do) if after_do[1:2] == [part] else first, *rest]
        return tuple(result)


def read_demonstrations(path: Path) -> list[Demonstration]:
    demonstrations = []
    for number, line in enumerate(read_text(path).lower().splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#") or line.split() == ["version", "1"]:
            continue
        sides = [_pieces(side) for side in line.split("=>")]
        parts = [piece for piece in sides[0] if not isinstance(piece, str)]
        unknown = any(not isinstance(p, str) and not _origin(p, parts) for side in sides[1:] for p in side)
        if len(sides) not in (2, 3) or not all(sides) or unknown or sides[1].count("[mask]") != 3 - len(sides):
            raise ClipVQAError(
                f"Line {number} of {path} is not a version 1 demonstration. Write `question => template with [mask]` "
                "or `question => statement => negation`, with the same {parts} on each side."
            )
        demonstrations.append(Demonstration(sides[0], sides[1], sides[2] if len(sides) == 3 else None))
    return demonstrations


def _pieces(side: str) -> tuple[Piece, ...]:
    pieces: list[Piece] = []
    for n, text in enumerate(re.split(r"\{([^{}]*\w[^{}]*)\}", side.strip().rstrip("?.").replace("]'s", "] \0"))):
        pieces += [tuple(words_of(text))] if n % 2 else ["'s" if word == "\0" else word for word in words_of(text)]
    return tuple(pieces)


def _flat(pieces: Sequence[Piece]) -> Iterator[str]:
    for piece in pieces:
        yield from [piece] if isinstance(piece, str) else piece


def _origin(piece: Words, parts: Sequence[Words]) -> Words | None:
    """The question's part that a template's part repeats, perhaps with its verb inflected."""
    return next((p for p in parts if p[1:] == piece[1:] and piece[0] in {inflect(p[0], do) for do in DO}), None)


def _cuts(pattern: Sequence[Piece], words: Words) -> Iterator[tuple[Words, ...]]:
    if not pattern or not words:
        if not pattern and not words:
            yield ()
        return
    piece = pattern[0]
    if isinstance(piece, str):
        same = piece == words[0] or any(piece in group and words[0] in group for group in _INTERCHANGEABLE)
        sizes = [1] if same else []
    else:
        sizes = [size for size in range(1, len(words) + 1) if _resembles(words[:size], piece)]
    for size in sizes:
        for rest in _cuts(pattern[1:], words[size:]):
            yield (words[:size], *rest)


def _resembles(words: Words, part: Words) -> bool:
    """Whether a run of words can stand where the demonstration has `part`."""
    if words[-1] in _NEVER_LAST and not (words[-1] == "of" and part[-1] in PREPOSITIONS):
        return False
    if part[0] in PREPOSITIONS:
        return words[0] in PREPOSITIONS - {"of"}
    if part[0] in DETERMINERS - {"a", "an"} | PRONOUNS | {"someone"}:  # a subject
        alone = words[0] not in PRONOUNS or len(words) == 1
        opens = words[0] not in PREPOSITIONS | AUXILIARIES and not words[0].endswith(("eing", "ed"))
        return alone and opens
    if part[0].endswith("ing"):
        return words[0].endswith("ing")
    return words[0] not in {"of", "and"} | BE | DO
