"""Which nouns name something that can be seen and boxed, and of what sort."""

import re
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from clipvqa.base.text import PathLike, read_text
from clipvqa.errors import ClipVQAError
from clipvqa.prompting.alternatives import is_compound
from clipvqa.prompting.english import singular
from clipvqa.prompting.prompts import KINDS_FILE, THINGS_FILE, prompt_file
from clipvqa.prompting.subjects import NO_THING
from clipvqa.tables.answers import folded

SORTS = ("anyone", "person", "animal", "worn", "place", "thing")
PEOPLE = ("anyone", "person")
BEINGS = (*PEOPLE, "animal")
_WORD = re.compile(r"[^\s,;]+")


@dataclass(frozen=True, eq=False)
class Nouns:
    sorts: Mapping[str, str]
    other_names: Mapping[str, tuple[str, ...]]
    folder: PathLike | None = None  # of the user's own lists

    def wider(self, word: str) -> set[str]:
        """All that it is a kind of, and its synonyms. Empty if the list of kinds lacks it."""
        found, left = set[str](), [word]
        while left:
            left += (new := self._wider.get(left.pop(), set()) - found)
            found |= new
        return found

    @cached_property
    def _wider(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for _, line in _lines(prompt_file(self.folder, KINDS_FILE)):
            wide, _, kinds = line.partition(":")
            for word in _WORD.findall(kinds):
                found[word].add(wide.strip())
        return found

    def sort(self, name: str) -> str | None:
        """By its last word. "Abstract" for one such as "weather", and None for one that the list lacks."""
        word = singular(name).rpartition(" ")[2]
        if NO_THING.fullmatch(word) and not is_compound(singular(name).split()[-2:]):  # as "traffic light" is
            return "abstract"
        return self.sorts.get(word) or self.sorts.get(word.removesuffix("s"))

    def is_thing(self, name: str) -> bool:
        return self.sort(name) not in (None, "place", "abstract")

    def telling_people_apart(self) -> "Nouns":
        """Beside "customer", "worker" is not just anyone."""
        roles = {
            word: "person" for word, sort in self.sorts.items() if sort == "anyone" and word not in ("person", "human")
        }
        return replace(self, sorts=ChainMap(roles, self.sorts))  # type: ignore[arg-type]

    def plain(self, name: str) -> str:
        return "person" if self.sorts.get(name) == "anyone" or name == "human being" else name


@cache
def default_nouns() -> Nouns:
    return read_nouns(None)


def read_nouns(folder: PathLike | None) -> Nouns:
    path, found = prompt_file(folder, THINGS_FILE), dict[str, str]()
    others: dict[str, tuple[str, ...]] = {}
    for number, line in _lines(path):
        if "=" in line:
            name, _, names = line.partition("=")
            others[name.strip()] = tuple(filter(None, map(str.strip, re.split("[,;]", names))))
            continue
        sort, _, words = line.partition(":")
        if sort.strip() not in SORTS or ":" in words:
            raise ClipVQAError(
                f"Line {number} of {path} is not a version 1 list of things. Write `animal: dog cat`, "
                f"with one of {', '.join(SORTS)} before the colon."
            )
        found |= dict.fromkeys(_WORD.findall(words), sort.strip())
    return Nouns(found, others, folder)


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(map(folded, read_text(path).splitlines()), 1):
        if (line := line.partition("#")[0].strip()) and line != "version 1":
            yield number, line
