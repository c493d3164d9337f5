"""What a folder is asked, and on top of which teaching. It is stored beside the results, and outlasts them."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from clipvqa.base.text import read_text
from clipvqa.base.writing import replacing
from clipvqa.errors import ClipVQAError
from clipvqa.learning.labels.rescoring import as_first_asked
from clipvqa.pipeline import Pipeline
from clipvqa.prompting.tags import question_of, read_tags
from clipvqa.tables.cells import cell_list, cell_text
from clipvqa.tables.items import Item, asked_key
from clipvqa.tables.result_files import Column, ResultFile

VERSION, MOST_LISTED = 1, 500


@dataclass(frozen=True)
class Asked:
    text: str  # a question with any choices, as one types it; or a tag
    is_tag: bool = False

    def item(self, pipeline: Pipeline) -> Item:
        return question_of(self.text, pipeline.recipe.lexicon) if self.is_tag else Item("", self.text)


def line_of(item: Item) -> str:
    choices = list(map(cell_text, cell_list(item.choices)))
    listed = (" | " if any("," in choice or ";" in choice for choice in choices) else ", ").join(choices)
    return item.question + f" | {listed}" * bool(choices)


def columns_of(results: ResultFile | None) -> dict[Asked, Column]:
    """Of a file with very many questions, the commonest."""
    tags, columns = (results.made_with.get("tags", ()), results.columns) if results else ((), [])
    named = ((c, c.name in tags if tags else False) for c in sorted(columns, key=len, reverse=True)[:MOST_LISTED])
    return {Asked(c.name if is_tag else line_of(c.asked), is_tag): c for c, is_tag in named}


@dataclass(frozen=True)
class Plan:
    asked: tuple[Asked, ...] = ()
    removed: tuple[Asked, ...] = ()  # which the results have until the next scan
    carried: tuple[str, ...] = ()  # adapters from other folders, by their paths among this one's rounds
    is_scanning: bool = False  # from the start of a scan until one has ended well
    source: str = ""  # results from elsewhere, whose questions and labels the next scan takes over

    @classmethod
    def read(cls, path: Path) -> "Plan":
        if not path.exists():
            return cls()
        try:
            content = json.loads(read_text(path))
            if content["version"] != VERSION:
                raise ClipVQAError(f"{path} is in version {content['version']!r:.20} of its format. Upgrade clipvqa.")
            asked, removed = (tuple(Asked(**own) for own in content[name]) for name in ("asked", "removed"))
            return cls(
                asked,
                removed,
                tuple(map(str, content["carried"])),
                bool(content["is_scanning"]),
                str(content["source"]),
            )
        except (ValueError, KeyError, TypeError) as error:
            raise ClipVQAError(f"{path} is damaged. Delete it: the scanned questions and all labels stay.") from error

    def write(self, path: Path) -> None:
        with replacing(path) as file:
            json.dump({"version": VERSION} | asdict(self), file, indent=1)

    def with_scanned(self, scanned: Iterable[Asked]) -> "Plan":
        """A question that has answers goes only if the user removes it."""
        every = dict.fromkeys(scanned)
        asked = dict.fromkeys([*self.asked, *(own for own in every if own not in self.removed)])
        return replace(self, asked=tuple(asked), removed=tuple(own for own in self.removed if own in every))

    def changed(self, old: Asked | None, new: Iterable[Asked], pipeline: Pipeline) -> "Plan":
        """With `new` in the place of `old`, or else at the end. A question that can't be asked is refused."""
        new = [own if own.is_tag else Asked(line_of(Item("", own.text.strip()))) for own in new]
        at = self.asked.index(old) if old in self.asked else len(self.asked)
        asked = tuple(dict.fromkeys([*self.asked[:at], *new, *self.asked[at + 1 :]]))
        found = replace(
            self, asked=asked, removed=tuple(own for own in (*self.removed, old) if own and own not in asked)
        )
        pipeline.with_tags(found.tags).readings([own.item(pipeline) for own in new])
        names = [asked_key(own.item(pipeline))[0] for own in asked]
        if twice := [own for own in new if names.count(names[asked.index(own)]) > 1]:
            raise ClipVQAError(
                f"{twice[0].text[:60]!r} is in the list already, as a question or a tag. Reword that one."
            )
        return found

    @property
    def tags(self) -> list[str]:
        return [own.text for own in self.asked if own.is_tag]

    def questions(self, columns: Mapping[Asked, Column], pipeline: Pipeline) -> list[Item]:
        """Then the tags. One that has a column keeps its id and its own template."""
        lines = [own for own in self.asked if not own.is_tag]
        known = {own: columns[own] for own in lines if own in columns}
        items = dict(zip(known, as_first_asked([column.asked for column in known.values()], pipeline), strict=True))
        items |= {own: replace(items[own], id=c.name) for own, c in known.items() if c.name != c.asked.question}
        if not (asked := [items.get(own) or Item("", own.text) for own in lines] + pipeline.tag_questions()):
            raise ClipVQAError("There is no question yet. Type one, and add it.")
        return asked


def typed(questions: str, tags: str) -> list[Asked]:
    """Questions a line each, and tags as a list."""
    listed = read_tags(re.split(r"[,;\n]", tags)) if tags.strip(" ,;\n") else ()
    return [*(Asked(line) for line in questions.splitlines() if line.strip()), *(Asked(tag, True) for tag in listed)]
