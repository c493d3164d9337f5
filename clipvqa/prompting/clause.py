"""An inverted clause's auxiliary, subject and predicate, found in its dependency tree and put back in order."""

from dataclasses import dataclass

from clipvqa.prompting.english import (
    ARTICLES,
    BE,
    DEMONSTRATIVES,
    DETERMINERS,
    DO,
    HAVE,
    POSSESSIVES,
    PREPOSITIONS,
    PRONOUNS,
    inflect,
)
from clipvqa.prompting.parser import Word
from clipvqa.prompting.question import SLOT

Tree = list[Word]
NOMINALS = ("NOUN", "PROPN", "PRON", "NUM")
_INDEFINITES = frozenset("someone anyone everyone somebody anybody everybody something anything everything".split())
_NOT_VERBS = frozenset(
    """building ceiling clothing thing painting lighting frosting icing topping dressing lettering writing wedding
    railing awning siding flooring string king ring wing sing spring morning evening something anything everything
    nothing during bed red shed sled speed seed""".split()
)
_BARE_PARTICIPLES = frozenset(
    "made shown seen taken worn held known built written eaten done cut hung lit kept sold grown drawn thrown".split()
)


@dataclass(frozen=True)
class Clause:
    auxiliary: str
    subject: Tree
    predicate: Tree  # may be empty, as in "what color is the bus"
    negative: bool = False  # "not" stood right before or after the subject

    def statement(self, negate: bool = False) -> list[str]:
        """The words in statement order."""
        subject, predicate = texts(self.subject), texts(self.predicate)
        if negate or self.negative:
            return [*subject, self.auxiliary, "not", *predicate]
        if self.auxiliary in DO and predicate:
            return [*subject, inflect(predicate[0], self.auxiliary), *predicate[1:]]
        return [*subject, self.auxiliary, *predicate]


def texts(words: Tree) -> list[str]:
    return [word.text for word in words]


def split_clause(tree: Tree, at: int, needs_predicate: bool) -> Clause | None:
    """The clause whose auxiliary is at `at`. None if no subject follows it."""
    negative = texts(tree[at + 1 : at + 2]) == ["not"]
    start = at + 1 + negative
    if start >= len(tree) or not _may_open_subject(tree, start):
        return None
    auxiliary = tree[at].text
    if tree[start].text in PRONOUNS:
        end: int | None = start + 1
    elif auxiliary in BE:
        end = _end_before_copular_predicate(tree, start, needs_predicate)
    else:
        end = _main_verb(tree, at, start)
    if end is None or (needs_predicate and end >= len(tree)):
        return None
    if not negative and end - start > 1 and tree[end - 1].text == "not":  # "why is the man not smiling"
        return Clause(auxiliary, tree[start : end - 1], tree[end:], negative=True)
    while auxiliary in DO and end < len(tree) - 1 and (tree[end].upos == "ADV" or tree[end].text in ("all", "both")):
        end += 1  # "he usually eats"
    return Clause(auxiliary, tree[start:end], tree[end:], negative)


def is_participle(tree: Tree, at: int) -> bool:
    """Whether the word is a verb's participle here, and not a noun or a modifier of one."""
    word = tree[at]
    if word.text in _NOT_VERBS or (at and tree[at - 1].text in ARTICLES | POSSESSIVES | {"'s", "of"}):
        return False
    if word.text.endswith("ing") or word.text in _BARE_PARTICIPLES:
        return word.relation not in ("amod", "compound") or word.upos == "VERB"
    return word.xpos in ("VBN", "VBD") and word.relation != "amod"


def _may_open_subject(tree: Tree, at: int) -> bool:
    word = tree[at]
    if word.text in PREPOSITIONS or word.text in ("being", "been", "be"):
        return False
    if word.text in DETERMINERS | PRONOUNS | _INDEFINITES:
        return True
    modifies_next = word.relation in ("amod", "compound", "nummod") and word.head > at
    return modifies_next or (word.upos in NOMINALS and not is_participle(tree, at))


def _main_verb(tree: Tree, auxiliary: int, start: int) -> int | None:
    """The verb that `do`, `have` or a modal supports: its head in the tree, or else the first word tagged as one."""

    def possible(at: int) -> bool:
        before = tree[at - 1].text
        return before not in ARTICLES | POSSESSIVES | PREPOSITIONS | {"'s"} and not tree[at].text.endswith("ing")

    places = [at for at in range(start + 1, len(tree)) if possible(at)]
    verbs = [at for at in places if tree[at].upos in ("VERB", "AUX")]
    if tree[auxiliary].text not in HAVE:
        verbs = [at for at in verbs if not tree[at].text.endswith("ed") or tree[at].text.endswith("eed")]
    head = tree[auxiliary].head
    if head in verbs:
        # "be" and "have" in "could this have been taken" hang from the same head, and come first.
        return next(at for at in verbs if at == head or (tree[at].head == head and tree[at].upos == "AUX"))
    if verbs:
        return verbs[0]
    end = _end_of_noun_phrase(tree, start)  # the tagger took the verb for a noun: "does the light work"
    return end - 1 if end - 1 in places else None


def _end_before_copular_predicate(tree: Tree, start: int, needs_predicate: bool) -> int | None:
    """Where the subject of a form of "be" ends."""
    rest = range(start + 1, len(tree))
    if tree[start].text in DEMONSTRATIVES and _stands_alone(tree, start, needs_predicate):
        return start + 1
    phrase_end = _end_of_noun_phrase(tree, start)
    subordinate = next((at for at in rest if tree[at].xpos in ("WDT", "WP", "WRB") or tree[at].text in BE), len(tree))
    verbs = [at for at in rest if at < subordinate and is_participle(tree, at)]
    if verbs:
        # Of several participles, the tree tells the main one from one that modifies the subject.
        main = next((at for at in verbs if tree[at].head < 0 or tree[at].text == "being"), verbs[0])
        if not needs_predicate or main == phrase_end or all(w.upos != "ADJ" for w in tree[phrase_end : phrase_end + 1]):
            return main - (tree[main - 1].upos == "ADV" and main - 1 > start)
    if not needs_predicate:
        return len(tree)
    if phrase_end == len(tree):  # the tagger took the predicate for a noun: "is the bus orange"
        return len(tree) - 1 if len(tree) - start > 1 + (tree[start].text in ARTICLES) else None
    if tree[phrase_end].text not in PREPOSITIONS:
        return phrase_end
    # A prepositional phrase follows the noun. It is part of the subject if something else can be the predicate.
    end = phrase_end
    while end < len(tree) - 1 and tree[end].text in PREPOSITIONS and tree[end + 1].text not in PREPOSITIONS:
        after = _end_of_noun_phrase(tree, end + 1)
        if after < len(tree) and (tree[after].text not in PREPOSITIONS or after == len(tree) - 1):
            return after
        if after == len(tree) and tree[end].text == "of":
            return after - 1
        if tree[end].text == "of":
            phrase_end = after
        end = after
    return phrase_end


def _stands_alone(tree: Tree, at: int, needs_predicate: bool) -> bool:
    """Whether "this" is the whole subject, as in "is this a dog", and not the start of "this dog"."""
    if at + 1 == len(tree) or tree[at + 1].text in DETERMINERS | PREPOSITIONS | _INDEFINITES:
        return True
    if tree[at + 1].text in _BARE_PARTICIPLES or (tree[at + 1].upos in ("VERB", "AUX") and at + 2 == len(tree)):
        return True
    if not needs_predicate:
        return is_participle(tree, at + 1) and tree[at].upos == "PRON"
    end = _end_of_noun_phrase(tree, at)
    if not any(word.upos in NOMINALS for word in tree[at + 1 : end]):
        return True
    plural = tree[at].text in ("these", "those")
    ends_in_noun = end == len(tree) and (tree[-1].xpos == "NNS" if plural else at + 2 == end or tree[at].upos == "PRON")
    return ends_in_noun and not (plural and tree[at + 1].xpos == "NNS" and at + 2 < end)


def _end_of_noun_phrase(tree: Tree, start: int) -> int:
    """The end of determiners, modifiers and nouns, through any possessive or "and"."""
    seen_noun = False
    for at in range(start, len(tree)):
        word = tree[at]
        if word.text in ("'s", "'", "and"):
            seen_noun = False
        elif word.text in _INDEFINITES and not (at + 1 < len(tree) and tree[at + 1].text == "'s"):
            return at + 1
        elif seen_noun:
            modifies_next = (
                word.upos == "ADJ" and word.relation == "amod" and word.head == at + 1 and tree[at - 1].head > at
            )
            is_noun = word.upos in ("NOUN", "PROPN") or word.text in _NOT_VERBS - _INDEFINITES - {"red", "during"}
            if word.text in DETERMINERS | {SLOT} or is_participle(tree, at) or not (is_noun or modifies_next):
                return at
        elif at > start and word.text in PREPOSITIONS and tree[at - 1].text not in ARTICLES:
            return at
        else:
            last_chance = at + 1 < len(tree) and tree[at + 1].text in DETERMINERS and word.text not in DETERMINERS
            is_noun = word.upos in NOMINALS and word.text not in DETERMINERS and word.relation != "nummod"
            seen_noun = is_noun or last_chance or word.text in _NOT_VERBS - {"red"}
    return len(tree)
