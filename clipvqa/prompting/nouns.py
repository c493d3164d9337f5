"""Which nouns name something that can be seen and boxed, and of what sort."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from clipvqa.base.text import PathLike, read_text
from clipvqa.errors import ClipVQAError
from clipvqa.prompting.alternatives import is_compound
from clipvqa.prompting.english import singular
from clipvqa.prompting.prompts import THINGS_FILE, prompt_file
from clipvqa.prompting.subjects import NO_THING
from clipvqa.tables.answers import folded

SORTS = ("anyone", "person", "animal", "worn", "place", "thing")
PEOPLE = ("anyone", "person")
BEINGS = (*PEOPLE, "animal")


@dataclass(frozen=True, eq=False)
class Nouns:
    sorts: Mapping[str, str]
    other_names: Mapping[str, tuple[str, ...]]

    def sort(self, name: str) -> str | None:
        """By its last word. "Abstract" for one such as "weather", and None for one that the list lacks."""
        word = singular(name).rpartition(" ")[2]
        if NO_THING.fullmatch(word) and not is_compound(singular(name).split()[-2:]):  # as "traffic light" is
            return "abstract"
        return self.sorts.get(word) or self.sorts.get(word.removesuffix("s"))

    def is_thing(self, name: str) -> bool:
        return self.sort(name) not in (None, "place", "abstract")

    def plain(self, name: str) -> str:
        return "person" if self.sorts.get(name) == "anyone" or name == "human being" else name


@cache
def default_nouns() -> Nouns:
    return read_nouns(None)


def read_nouns(folder: PathLike | None) -> Nouns:
    path, found = prompt_file(folder, THINGS_FILE), dict[str, str]()
    others: dict[str, tuple[str, ...]] = {}
    for number, line in enumerate(map(folded, read_text(path).splitlines()), 1):
        if not (line := line.partition("#")[0].strip()) or line == "version 1":
            continue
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
        found |= dict.fromkeys(re.findall(r"[^\s,;]+", words), sort.strip())
    return Nouns(found, others)
