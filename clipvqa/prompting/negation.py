"""Yes/no questions that ask about a negative, such as "is there no dog?"."""

from clipvqa.prompting.english import AUXILIARIES, DO, PREPOSITIONS, WH_WORDS
from clipvqa.tables.vqa_metric import NUMBER_WORDS

_LONGEST_SUBJECT = 4  # words; after more, a "not" is as likely to belong to an inner phrase
_ANY = {"no": "any", "nobody": "anybody", "nothing": "anything", "none": "any"}
_ENDS_A_SUBJECT = AUXILIARIES | WH_WORDS | PREPOSITIONS - {"of"} | {"there", "or", "and", "but", ",", '"'}
_SOME_OF_MANY = {"a", "an", "either", "both", "all", "every", "each", "most", *NUMBER_WORDS}
_QUOTING = {"say", "says", "read", "reads", "written", "printed"}


def without_negation(words: list[str]) -> tuple[list[str], bool]:
    """The positive question, and whether its yes is the no of the one that was asked."""
    if words[0] not in AUXILIARIES or len(words) < 3:
        return words, False
    if words[1] == "not":  # "isn't it sunny" asks whether it is
        return [words[0], *words[2:]], False
    if _QUOTING.intersection(words):  # "does the sign say not allowed"
        return words, False
    at = 1 + (words[1] == "there")
    if words[at] in _ANY and "".join(words[at + 1 : at + 2]).isalpha():  # and not "no. 23"
        positive, length = ("anyone", 2) if words[at : at + 2] == ["no", "one"] else (_ANY[words[at]], 1)
        return [*words[:at], positive, *words[at + length :]], True
    if "not" in words[:-1] and _negates_the_verb(words, at := words.index("not")):
        return [*words[:at], *words[at + 1 :]], True
    return words, False


def _negates_the_verb(words: list[str], at: int) -> bool:
    subject = words[1:at]
    if subject == ["there"]:
        return True
    # "Is anyone not smiling?" is not the opposite of "Is anyone smiling?".
    if any(word in _SOME_OF_MANY or word.isdigit() or word.startswith(("any", "some")) for word in subject):
        return words[at + 1 :] in (["present"], ["visible"]) and subject[0] in ("a", "an")
    # In "is the light red not green" the predicate has begun. Without a parse, only a verb after "not" rules that out.
    before_verb = words[0] in DO or words[at + 1].endswith("ing") or len(subject) <= 2
    plain = not _ENDS_A_SUBJECT.intersection(subject) and "that" not in subject[1:]
    return plain and before_verb and len(subject) <= _LONGEST_SUBJECT and words[at + 1] not in ("to", "only")
