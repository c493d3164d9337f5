"""And, or and not, over things or over a thing's conditions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Generic, TypeVar

from clipvqa.base.arrays import Array, namespace

Leaf = TypeVar("Leaf")
Other = TypeVar("Other")


@dataclass(frozen=True)
class Expression(Generic[Leaf]):
    operator: str  # "thing", "not", "and" or "or"
    parts: tuple["Expression[Leaf]", ...] = ()
    thing: Leaf | None = None

    @property
    def things(self) -> tuple[Leaf, ...]:
        return (self.thing,) if self.thing else tuple(dict.fromkeys(t for part in self.parts for t in part.things))

    @property
    def negated_things(self) -> tuple[Leaf, ...]:
        return self.things if self.operator == "not" else tuple(t for part in self.parts for t in part.negated_things)

    def __str__(self) -> str:
        return self.text(str, lambda own: f"no {own}")

    def text(self, plain: Callable[[Leaf], str], negated: Callable[[Leaf], str], none: str = "no") -> str:
        if self.thing:
            return plain(self.thing)
        if self.operator == "not":
            leaf = self.parts[0].thing
            return negated(leaf) if leaf else f"{none} ({self.parts[0].text(plain, negated, none)})"
        texts = [(part.text(plain, negated, none), part.operator in ("and", "or")) for part in self.parts]
        return f" {self.operator} ".join(f"({text})" if is_inner else text for text, is_inner in texts)

    def map(self, change: Callable[[Leaf], "Expression[Other]"]) -> "Expression[Other]":
        if self.thing:
            return change(self.thing)
        parts = [part.map(change) for part in self.parts]
        return negation(parts[0]) if self.operator == "not" else joined(self.operator, parts)

    def probability(self, of: Callable[[Leaf], Array]) -> Array:
        """ "Or" is the likeliest of its parts and "and" the least likely, so each agrees with its parts' answers."""
        if self.thing:
            return of(self.thing)
        parts = [part.probability(of) for part in self.parts]
        xp = namespace(parts[0])
        return (
            1 - parts[0]
            if self.operator == "not"
            else reduce(xp.maximum if self.operator == "or" else xp.minimum, parts)
        )


def thing(leaf: Leaf) -> Expression[Leaf]:
    return Expression("thing", thing=leaf)


def negation(part: Expression[Leaf]) -> Expression[Leaf]:
    return part.parts[0] if part.operator == "not" else Expression("not", (part,))


def opposite(whole: Expression[Leaf]) -> Expression[Leaf]:
    """Its negation, with every "not" on a leaf."""
    if whole.operator in ("and", "or"):
        return joined("or" if whole.operator == "and" else "and", [opposite(part) for part in whole.parts])
    return negation(whole)


def joined(operator: str, parts: Sequence[Expression[Leaf]]) -> Expression[Leaf]:
    distinct = tuple(dict.fromkeys(parts))
    return distinct[0] if len(distinct) == 1 else Expression(operator, distinct)
