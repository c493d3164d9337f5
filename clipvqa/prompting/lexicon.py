"""The words that need more than their own name: general words, and qualities of a whole photo."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from clipvqa.base.text import PathLike, read_text
from clipvqa.errors import ClipVQAError
from clipvqa.prompting.english import singular
from clipvqa.prompting.prompts import GENERAL_WORDS_FILE, QUALITIES_FILE, prompt_file
from clipvqa.tables.answers import folded

MAX_NARROWER = 200

Captions = tuple[str, ...]  # the captions that stand for one side of a scale


@dataclass(frozen=True)
class Lexicon:
    narrower: dict[str, tuple[str, ...]]  # by each name of a general word; the first is its main name
    scales: list[dict[str, Captions]]  # each side by each of its names

    def words(self, thing: str) -> tuple[str, ...]:
        """What counts as the thing."""
        return self.narrower.get(thing, (thing,))


@cache
def default_lexicon() -> Lexicon:
    return read_lexicon(None)


def read_lexicon(folder: PathLike | None) -> Lexicon:
    return Lexicon(
        _general_words(prompt_file(folder, GENERAL_WORDS_FILE)), _scales(prompt_file(folder, QUALITIES_FILE))
    )


def _general_words(path: Path) -> dict[str, tuple[str, ...]]:
    found: dict[str, tuple[str, ...]] = {}
    for number, line in enumerate(map(folded, read_text(path).splitlines()), 1):
        if not (line := line.partition("#")[0].strip()) or line == "version 1":
            continue
        names, words = (list(map(singular, _listed(side))) for side in line.partition(":")[::2])
        if not names or not 0 < len(words) <= MAX_NARROWER or ":" in line.partition(":")[2]:
            raise ClipVQAError(
                f"Line {number} of {path} is not a version 1 general word. Write `animal, creature: dog, cat`, "
                f"with at most {MAX_NARROWER} words after the colon."
            )
        found |= {name: tuple(dict.fromkeys([*found.get(name, names[:1]), *words])) for name in names}
    return found


def _scales(path: Path) -> list[dict[str, Captions]]:
    try:
        content = tomllib.loads(read_text(path))
        if content.pop("version", 1) != 1:
            raise ValueError("it is in another version")
        scales = []
        for title, sides in content.items():
            captions = [[side] if isinstance(side, str) else side for side in sides.values()]
            if len(captions) < 2 or not all(side and all(map(str.strip, side)) for side in captions):
                raise ValueError(f"[{title}] needs two sides or more, each with a caption")
            scales.append({n: tuple(side) for names, side in zip(sides, captions, strict=True) for n in _listed(names)})
    except (ValueError, TypeError, AttributeError) as error:
        raise ClipVQAError(
            f'{path} is not a version 1 file of qualities: {error}. Under each [scale], write "names" = ["caption"].'
        ) from error
    return scales


def _listed(text: str) -> list[str]:
    return [word for part in re.split(r"[,;]", text) if (word := folded(part))]
