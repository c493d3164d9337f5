"""What a question asks, as data: things, their conditions, and how many. Its text is the reading that a user sees."""

from dataclasses import dataclass

from clipvqa.prompting.english import with_article
from clipvqa.prompting.expressions import Expression

MAX_COUNT = 100
HAVING = ("with", "holding")
SIDES = ("left of", "right of", "above", "below", "between")
PLACES = ("on", "in", "near")
LOOKS = ("color", "kind", "state")  # which a thing's own crop shows
_UNCOUNTED = frozenset("water snow grass food bread cheese meat hair paper gear furniture silverware clothing".split())
LIMITS = {"text": "read text", "clock": "read a clock", "order": "pick one thing of a row"}


@dataclass(frozen=True)
class Condition:
    relation: str  # one of HAVING, SIDES, PLACES or LOOKS
    what: str  # another thing, a color, or words such as "eating". Empty for a side of the photo itself.
    second: str = ""  # thing, for "between"

    def __str__(self) -> str:
        if self.relation in ("color", "state"):
            return self.what
        if not self.what:
            return f"on the {self.relation.removesuffix(' of')}"
        others = " and ".join(map(_some, filter(None, (self.what, self.second))))
        return f"{'that is' if self.relation == 'kind' else self.relation} {others}"

    @property
    def negated(self) -> str:
        if self.relation in ("with", "kind"):
            return f"{'without' if self.relation == 'with' else 'other than'} {_some(self.what)}"
        return f"not {self}"


@dataclass(frozen=True)
class Thing:
    name: str  # in the singular, and without an article
    condition: Expression[Condition] | None = None  # that one and the same such thing must meet

    def __str__(self) -> str:
        name = f'"{self.name}"' if self.name.startswith("no ") else self.name  # a no parking sign
        if not self.condition:
            return name
        if self.condition.thing and self.condition.thing.relation == "color":
            return f"{self.condition.thing} {name}"
        said = self.condition.text(str, lambda own: own.negated, "not")
        return f"{name} ({said})" if self.condition.operator in ("and", "or") else f"{name} {said}"

    @property
    def phrase(self) -> str | None:
        """Its name in a caption, if a caption can say all that is asked: "red car", "person eating"."""
        only = self.condition and self.condition.thing
        return str(self) if only and only.relation in ("color", "state") else None if self.condition else self.name

    @property
    def with_article(self) -> str:
        text = str(self)
        head = text[: text.index(self.name) + len(self.name)]
        return _some(head) + text[len(head) :]


@dataclass(frozen=True)
class Surface:
    """The thing whose color or material is asked for."""

    name: str
    side: str | None = None  # "left" or "right"
    must_be_alone: bool = False  # since the question says which one it means, in words that no box settles

    def __str__(self) -> str:
        which = f" on the {self.side}" if self.side else ", if there is just one" * self.must_be_alone
        return f"the {self.name}{which}"


@dataclass(frozen=True)
class Meaning:
    """With nothing sought, the whole photo answers, or the crop of its `surface`."""

    sought: Expression[Thing] | None = None  # what yes says is there, or what is counted
    counts: bool = False
    bounds: tuple[int, int] | None = None  # the least and the greatest count that mean yes
    subject: str | None = None  # what it takes for granted
    limit: str | None = None  # of LIMITS: what it asks that can't be honoured
    surface: Surface | None = None

    @property
    def key(self) -> str:
        """The same for every wording. Labels and adapters know their question by it."""
        asked = f"how many {self.sought}{self._bounds}" if self.counts else f"is there {self.sought}"
        return f"{asked}{f' if there is {self.subject}' * bool(self.subject)}?"

    def reading(self, otherwise: str) -> str:
        if self.sought and self.counts:
            each = (f"each {own}" for own in self.sought.things)
            otherwise = f"count {' and '.join(each)}{self._bounds}"
        elif self.sought:
            otherwise = f"yes if there is {self.sought.text(lambda own: own.with_article, lambda own: f'no {own}')}"
        absent = f"; not there without {_some(self.subject)}" if self.subject else ""
        return otherwise + absent + (f"; a guess, since it can't {LIMITS[self.limit]}" if self.limit else "")

    @property
    def _bounds(self) -> str:
        if not self.bounds:
            return ""
        low, high = self.bounds
        return f"; yes if {low if low == high else f'{low} or more' if high >= MAX_COUNT else f'{low} to {high}'}"


def _some(name: str) -> str:
    return name if name.rpartition(" ")[2] in _UNCOUNTED else with_article(name)
