"""A question in one tidy spelling, and its kind, from its words alone."""

import re
import unicodedata
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

from clipvqa.errors import RowError
from clipvqa.prompting.alternatives import find_alternatives
from clipvqa.prompting.english import AUXILIARIES, PREPOSITIONS, WH_WORDS, join_words, words_of
from clipvqa.prompting.negation import without_negation

MAX_CHARACTERS = 1000
SLOT = "[mask]"

_AUXILIARY = "|".join(sorted(AUXILIARIES))
_WH = "|".join(sorted(WH_WORDS))
_SPELLINGS = [
    (r"[\u2018\u2019`]", "'"),
    (r"[\u201c\u201d]", '"'),
    (r"\[mask\]", "(mask)"),
    (r"\bcolour", "color"),
    (r"\b(what|where|who|how)'?s\b", r"\1 is"),
    (r"\b(what|where|who|how)'re\b", r"\1 are"),
    (r"\b(can't|cannot)\b", "can not"),
    (r"\bwon't\b", "will not"),
    (rf"\b({_AUXILIARY})n'?t\b", r"\1 not"),
    (r"^please,? |,? please(?=\W*$)|,? (yes or no|or not)(?=\W*$)", ""),
    (rf"^(?:(?:can|could) you (?:tell|say|see|guess)(?: me)?|do you know|tell me) (?=(?:{_WH})\b)", ""),
    (r"^(?:about|approximately|roughly|around|exactly) (?=how|what)", ""),
    (
        r"^count (?:the number of |the )?"
        r"|^what is the (?:total )?number of (?=(?:\w+ )?(?:\w+s|people)\b)(?!the|this|his)",
        "how many ",
    ),
]
_SENTENCE_END = re.compile(r"(?<=[?!])\s+|(?<=\w\w\.)(?<!\bmr\.)(?<!\bmrs\.)(?<!\bst\.)(?<!\bdr\.)(?<!\bno\.)\s+")

# "what color is it? red or blue?"
_AFTERTHOUGHT = re.compile(
    rf"^((?:{_WH})\b[^?:(]*?)(?:\? |: | \(| - )(?!(?:{_AUXILIARY}|{_WH})\b)([^?()]+ or [^?()]+)\)?\??$"
)


class Kind(StrEnum):
    YES_NO = "yes/no"
    COUNT = "count"
    A_OR_B = "a-or-b"
    OPEN = "open"


@dataclass(frozen=True)
class Question:
    text: str  # all of it, tidy and in lower case
    kind: Kind
    lead: str  # other sentences, or an opening clause; a template keeps them in front
    core: tuple[str, ...]  # the words to turn into a statement; "A or B" is already the slot
    options: tuple[str, ...] = ()
    negative: bool = False  # "is there no dog?": `core` is the positive question, whose yes is this one's no

    def positive(self, answer: str) -> str:
        """What an answer to this question says about `core`."""
        return {"yes": "no", "no": "yes"}.get(answer.lower(), answer) if self.negative else answer


def read_question(typed: str, polar: bool = False) -> Question:
    """`polar` says that the answer must be yes or no, whatever the words suggest."""
    if not isinstance(typed, str) or not re.search(r"[^\W_]", typed):
        raise RowError('The question is empty. Give one, such as "What color is the bus?".')
    if len(typed) > MAX_CHARACTERS:
        raise RowError(f"The question has {len(typed)} characters, and the limit is {MAX_CHARACTERS}. Shorten it.")
    return _read(typed, polar)


@lru_cache(maxsize=1 << 12)
def _read(typed: str, polar: bool) -> Question:
    sentences = [tidy for part in _sentences(plain_text(typed).lower()) if (tidy := _tidy(part))] or ["?"]
    main = max(reversed(sentences), key=lambda s: 2 * _opens_question(words_of(s)) + s.endswith("?"))
    context = [sentence.rstrip("?!. ") + "." for sentence in sentences if sentence is not main]
    words = words_of(main.rstrip("?!.,;: ")) or [main]
    text = " ".join([*context, join_words(words) + "?"])

    start = _start_of_question(words)
    lead, core = " ".join([*context, join_words(words[:start])]).strip(), words[start:]
    if not polar and (found := find_alternatives(core)):
        options, first, last = found
        asks_wh = bool(WH_WORDS.intersection(core[:2]))
        core = core[: core.index(",")] if asks_wh else [*core[:first], SLOT, *core[last:]]
        return Question(text, Kind.A_OR_B, lead, tuple(core), options)
    kind = Kind.YES_NO if polar else _kind(core)
    core, negative = without_negation(core) if kind is Kind.YES_NO else (core, False)
    return Question(text, kind, lead, tuple(core), negative=negative)


def plain_text(text: str) -> str:
    """One line, without control or invisible characters."""
    line = " ".join(unicodedata.normalize("NFKC", text).split())
    return "".join(letter for letter in line if letter.isprintable())


def _sentences(text: str) -> list[str]:
    text = re.sub(r'^["\u201c]([^"\u201c\u201d]*)["\u201d]$', r"\1", text)
    text = re.sub(r"\?+ or ", " or ", text)  # "is it red? or blue?"
    text = _AFTERTHOUGHT.sub(r"\1, \2?", text)
    sentences: list[str] = []
    for part in _SENTENCE_END.split(text):
        # A full stop inside a question, as in "is mt. fuji visible", ends nothing.
        unfinished = sentences and sentences[-1].endswith(".") and _opens_question(words_of(sentences[-1]))
        if unfinished and not _opens_question(words_of(_tidy(part))) and ("?" in part or "?" not in text):
            sentences[-1] += f" {part}"
        else:
            sentences.append(part)
    return sentences


def _tidy(sentence: str) -> str:
    for pattern, replacement in _SPELLINGS:
        sentence = re.sub(pattern, replacement, sentence)
    return sentence.strip() if re.search(r"\w", sentence) else ""


def _opens_question(words: list[str]) -> bool:
    first, second = [*words, "", ""][:2]
    return first in AUXILIARIES | WH_WORDS or (first in PREPOSITIONS and second in WH_WORDS)


def _start_of_question(words: list[str]) -> int:
    """Where the question proper starts, as after the comma in "other than black, what color is it"."""
    opens_clause = words[0] == "when" and not AUXILIARIES.intersection(words[1:2])
    if _opens_question(words) and not opens_clause:
        return 0
    return next((n + 1 for n, word in enumerate(words) if word in ",:" and _opens_question(words[n + 1 :])), 0)


def _kind(core: list[str]) -> Kind:
    if core[0] in AUXILIARIES:
        return Kind.YES_NO
    if " how many " in f" {' '.join(core)} ":
        return Kind.COUNT
    unfinished = core[-1] in AUXILIARIES | PREPOSITIONS or core[0] in ("name", "describe", "identify", "list")
    if WH_WORDS.intersection(core) or unfinished:
        return Kind.OPEN
    # "the sky is blue?" and "any people?" ask yes or no; "color of the bus?" doesn't.
    return Kind.YES_NO if AUXILIARIES.intersection(core) or core[0] == "any" else Kind.OPEN
