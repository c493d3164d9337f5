"""The texts that the models read: wordings, and templates with an answer filled in."""

import re
import tomllib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from clipvqa.base.text import PathLike, bundled, read_text, user_path
from clipvqa.errors import ClipVQAError
from clipvqa.prompting.demonstrations import Demonstration, read_demonstrations
from clipvqa.prompting.question import SLOT, Question, plain_text
from clipvqa.prompting.template import Template

DEMONSTRATIONS_FILE = "demonstrations.txt"
WORDINGS_FILE = "wordings.toml"
_INSTRUCTION = "visual question answering"
GENERAL_WORDS_FILE = "general_words.txt"
QUALITIES_FILE = "qualities.toml"
THINGS_FILE = "things.txt"
KINDS_FILE = "kinds.txt"

_FIELD = re.compile(r"\{(question|answer)\}")
# SigLIP deletes punctuation, which would make one prompt of "1.5" and "15".
_SPELLED = [
    (r"(?<=\d)\.(?=\d)|(?<!\w)\.(?=\d)", " point "),
    (r"(?<![\w-])-(?=\d)", "minus "),
    (r"\$\s*(\d[\d, ]*(?:point \d+)?)", r"\1 dollars "),
    (r"(?<=\d)/(?=\d)", " over "),
    (r"(?<=\w)#", " sharp "),
    (r"(?<=\w)[-:/_](?=\w)", " "),
    (r"\+", " plus "),
    (r"&", " and "),
    (r"%", " percent "),
    (r"<", " under "),
    (r">", " over "),
]


@dataclass(frozen=True)
class Wordings:
    answer: str
    qip: str
    filter: str


def prompt_file(folder: PathLike | None, name: str) -> Path:
    """The folder's own, or the bundled file in place of one that it lacks."""
    names = DEMONSTRATIONS_FILE, WORDINGS_FILE, GENERAL_WORDS_FILE, QUALITIES_FILE, THINGS_FILE, KINDS_FILE
    own = {name: path for name in names if folder and (path := user_path(folder) / name).is_file()}
    if folder and not own:
        raise ClipVQAError(f"{folder} is not a folder with one of {', '.join(names)}. Copy {bundled('templates')}.")
    return own.get(name, bundled("templates") / name)


def read_prompt_folder(folder: PathLike | None) -> tuple[list[Demonstration], Wordings]:
    demonstrations, wordings = (prompt_file(folder, name) for name in (DEMONSTRATIONS_FILE, WORDINGS_FILE))
    return read_demonstrations(demonstrations), read_wordings(wordings)


def read_wordings(path: Path) -> Wordings:
    """The file's wordings, and the bundled ones for those that it leaves out."""
    defaults = tomllib.loads(read_text(bundled("templates") / WORDINGS_FILE))
    try:
        given = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise ClipVQAError(f'{path} is not valid TOML: {error}. Write each line as name = "wording".') from error
    if given.pop("version", 1) != defaults.pop("version"):
        raise ClipVQAError(f"{path} is not in version 1 of its format. Upgrade clipvqa, or start from its own copy.")
    for name, wording in given.items():
        if name not in defaults:
            raise ClipVQAError(f"{path} has an unknown wording {name!r}. Use: {', '.join(defaults)}.")
        if not isinstance(wording, str) or sorted(_FIELD.findall(wording)) != sorted(_FIELD.findall(defaults[name])):
            raise ClipVQAError(f"The wording {name} in {path} needs the same fields as {defaults[name]!r}.")
    return Wordings(**defaults | given)


def worded(wording: str, **fields: str) -> str:
    """In one pass, so that braces in the user's text stay text."""
    return _FIELD.sub(lambda field: fields[field[1]], wording)


@lru_cache(maxsize=1 << 16)
def spelled(answer: str) -> str:
    """An answer in words that survive a text tower's cleaning."""
    for pattern, words in _SPELLED:
        answer = re.sub(pattern, words, answer)
    return plain_text(answer)


@lru_cache(maxsize=1 << 16)
def captioned(wording: str, thing: str) -> str:
    return as_prompt(worded(wording, answer=spelled(thing)))


def filled(template: Template, answer: str) -> str:
    """The statement that the answer makes."""
    if SLOT in template.text:
        return as_prompt(template.text.replace(SLOT, spelled(answer)))
    return as_prompt(template.negated if answer.lower() == "no" and template.negated else template.text)


def styled(style: str | None, text: str) -> str:
    return as_prompt(f"{style}: {text}" if style else text)


def as_prompt(text: str) -> str:
    """Lower case, and with no "<", which would let the text hold a tokenizer's control tokens."""
    return " ".join(text.lower().replace("<", " ").split())


def instructed(style: str | None, question: Question) -> str:
    """UDAM's paired prompt: the task, which both domains share, then the domain's style."""
    return styled(f"{_INSTRUCTION}, {style}" if style else _INSTRUCTION, question.text)
