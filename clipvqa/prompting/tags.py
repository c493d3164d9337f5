"""A list of tags: the yes/no question of each, and which of them compete for one thing."""

import re
from collections.abc import Sequence

from clipvqa.base.text import PathLike
from clipvqa.errors import ClipVQAError, RowError
from clipvqa.prompting.english import singular, with_article
from clipvqa.prompting.lexicon import Lexicon
from clipvqa.prompting.nouns import Nouns
from clipvqa.prompting.query import is_yes_no, read_query
from clipvqa.tables.cells import cell_text
from clipvqa.tables.items import Item, names_a_file
from clipvqa.tables.reading import rows_of
from clipvqa.tables.vocabulary import distinct

MAX_TAGS = 1000
Tags = PathLike | Sequence[str]


def read_tags(given: Tags) -> tuple[str, ...]:
    """A list, one in a text, or a file with one a line."""
    if isinstance(given, Sequence) and not (isinstance(given, str) and names_a_file(given)):
        if isinstance(given, str) and re.fullmatch(r"[^,;]*[/\\][^,;]*", given):
            raise ClipVQAError(f"There is no file {given}. Check its path, or list the tags with commas.")
        listed = re.split(r"[,;|\n]", given) if isinstance(given, str) else list(given)
    else:
        lines = (cell_text(row.get("tag")) for row in rows_of(given, ["tag"], or_lines=True))
        # A photo manager writes a path with bars, and a synonym or a heading in brackets.
        listed = [tag.rpartition("|")[2] for line in lines if line[:1] not in "{[" for tag in re.split("[,;]", line)]
    if not 0 < len(tags := distinct(filter(None, map(cell_text, listed)))) <= MAX_TAGS:
        raise ClipVQAError(f"Give 1 to {MAX_TAGS:,} tags, such as shark,penguin. There are {len(tags):,}.")
    return tags


def question_of(tag: str, lexicon: Lexicon) -> Item:
    """Its id is the tag. A quality such as "blurry" is asked of the whole photo."""
    words = tag.replace("_", " ").lower()
    for text in (f"Is it {words}?", f"Is there {words if words.startswith('no ') else with_article(singular(words))}?"):
        try:
            query = read_query(item := Item("", text, id=tag), {}, lexicon)
        except RowError as error:
            raise ClipVQAError(f"Can't use the tag {tag[:40]!r}: {error}") from error
        if is_yes_no(query.fixed_answers) and (query.captions if text.startswith("Is it") else query.sought):
            return item
    raise ClipVQAError(f"The tag {tag[:40]!r} names no thing. Give a noun, or ask it as a question with -q.")


def rivals_of(tags: Sequence[str], lexicon: Lexicon, nouns: Nouns) -> dict[str, tuple[str, ...]]:
    """For each tag's thing, those that one and the same thing is known not to be as well."""
    queries = (read_query(question_of(tag, lexicon), {}, lexicon) for tag in tags)
    things = [nouns.plain(str(query.sought)) for query in queries if query.sought and query.sought.thing]

    heads = {own: own.rpartition(" ")[2] for own in things}
    wider = {own: nouns.wider(head) for own, head in heads.items()}

    def covers(wide: str, narrow: str) -> bool:
        """As "fish" does "shark", "sofa" "couch", and "car" "red car"."""
        names = (*lexicon.words(wide), *nouns.other_names.get(wide, ()))
        return heads[wide] in {heads[narrow], *wider[narrow]} or narrow in names

    def compete(one: str, other: str) -> bool:
        is_alike = wider[one] and wider[other] and (nouns.sort(one) == "animal") == (nouns.sort(other) == "animal")
        return bool(is_alike) and not covers(one, other) and not covers(other, one)

    return {one: tuple(other for other in heads if compete(one, other)) for one in heads}
