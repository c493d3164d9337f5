"""The names of columns, as people write them."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from clipvqa.base.progress import log
from clipvqa.base.text import PathLike
from clipvqa.errors import ClipVQAError
from clipvqa.tables.wide import OF_THE_ROW, is_question, without_ending, written_columns

_SPELLINGS = {"question_id": "id", "questions": "question", "images": "image", "image_path": "image"}
_SPELLINGS |= {"pair_id": "pairid", "flickr30kid": "flickr30k_id", "flickr_30k_id": "flickr30k_id"}
_PHOTO, _FILE = "(image|img|photo|picture|pic)", "(file(name|path)?|name|path)"
_TRUTH = "(label|class|groundtruth|truth|gt|gold|expected|correct(?=answer)|true(?=answer|label))s?(answer|label)?"
# These stand for a column that the table lacks. Spaces, hyphens and underscores don't count.
_STAND_INS = {
    "image": f"{_PHOTO}s?|{_PHOTO}{_FILE}|(file|file(name|path)|(full|relative)?path)s?",
    "question": "questiontext|query|prompt",
    "choices": "(answer)?(option|choice)s|possibleanswers",
    "answers|answer": f"{_TRUTH}|choice",
    "answer|error": "predictions?|pred|predicted(answer|label)?|modeloutput",
    "answer": _TRUTH,
    "tag": "tags|keywords?",
    "gold_label": f"{_TRUTH}|goldlabel",
    "sentence1": "premise",
    "sentence2": "hypothesis",
}
_FOLDERS = (
    "relativepath",
    "(sub|image|photo|file)?(folder|directory|dir)(name|path)?",
    "(file|full)?path",
)  # best first
_ASKED = "image image_id question choices template negated id answer answers answer_type question_type"
_WRITTEN = "confidence candidates error kind source logic sought decided_by suggestion picked_from stratum stratum_size"
_OF_DATA_SETS = "multiple_choice_answer sentence1 sentence2 gold_label flickr30k_id pairid"
_KNOWN = frozenset(
    f"{_ASKED} {_WRITTEN} {_OF_DATA_SETS} chance model_answer column reading objects box_labels taken tag".split()
).union(OF_THE_ROW)


@lru_cache(maxsize=1024, typed=True)
def column_name(name: object) -> str:
    """A question keeps its spelling."""
    text = str(name).strip()
    if is_question(text) and is_question(without_ending(text)):  # "has dog confidence" is an id's
        return text
    key = re.sub(r"[\s-]+", "_", re.sub(r"^# (?!of )|:$| ?\(%\)$", "", text.lstrip("\ufeff").lower()))
    return _SPELLINGS.get(key, key)


def column_names(header: Iterable[object]) -> list[str]:
    """A wide table's ids keep their spelling too."""
    texts = [str(name).strip() for name in header]
    written = written_columns(texts)
    return [text if text in written else column_name(text) for text in texts]


def is_label_studio(columns: Collection[str]) -> bool:
    return "annotation_id" in columns and "annotator" in columns


def folders_and_files(columns: Collection[str]) -> list[tuple[str, str]]:
    """The pairs of columns that may hold a photo's folder and its name, the likeliest first."""
    folders = [name for kind in _FOLDERS for name in columns if re.fullmatch(kind, name.replace("_", ""))]
    files = [name for name in columns if _stands_for(name, "image") and name not in folders]
    files = ["image"] if "image" in files else files or [name for name in columns if name == "name"]
    return [(folder, files[0]) for folder in folders] if len(files) == 1 else []


def needs_met(header: Collection[str], needs: Sequence[str]) -> int:
    """A need is a column's name, or several with bars between them."""
    return sum(any(name in need.split("|") or _stands_for(name, need) for name in header) for need in needs)


def stand_ins(columns: Collection[str], needs: Sequence[str], path: PathLike) -> dict[str, str]:
    """The new names of the columns that take the place of missing ones."""
    renamed: dict[str, str] = {}
    for need in dict.fromkeys([*needs, *["choices"] * any("question" in need for need in needs)]):
        found = {name: own for name in columns if (own := _stands_for(name, need))}
        if "choice" in found and len(found) > 1:  # beside it, Label Studio's "label" holds regions
            found = {name: own for name, own in found.items() if (name == "choice") == is_label_studio(columns)}
        if found and not (set(need.split("|")) - {"error"}).intersection(columns):
            if len(set(found.values())) < len(found):
                own = next(iter(found.values()))
                raise ClipVQAError(f"In {path}, {' and '.join(found)} could each be the column {own}. Name one so.")
            renamed |= {name: own for name, own in found.items() if own not in columns}
    return renamed


def say_ignored(columns: Collection[str], path: PathLike) -> None:
    if others := [name for name in columns if name not in _KNOWN and not name.startswith("template_")]:
        log.warning("These columns of %s are ignored: %r.", path, ", ".join(others)[:200])


def lacks(path: PathLike, need: str, columns: Sequence[str]) -> ClipVQAError:
    wanted, found = need.replace("|", " or "), ", ".join(columns)[:200]
    return ClipVQAError(f"{path} has no filled column named {wanted}; it has: {found}. Add it, or rename one.")


@lru_cache(maxsize=4096)
def _stands_for(name: str, need: str) -> str | None:
    plain = re.sub(r"[\W_]", "", name)
    for own in [need] if need in _STAND_INS else need.split("|"):
        if own in _STAND_INS and "?" not in name and re.fullmatch(_STAND_INS[own], plain):
            return "answer" if "answer" in own else own
    return None
