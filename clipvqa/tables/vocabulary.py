"""Lists of possible answers."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from clipvqa.base.text import PathLike, bundled, read_text
from clipvqa.base.writing import replacing
from clipvqa.errors import ClipVQAError
from clipvqa.tables.cells import cell_text
from clipvqa.tables.output import FORMATS, writing_rows
from clipvqa.tables.reading import read_table
from clipvqa.tables.vqa_metric import normalize_answer

DEFAULT_SIZE = 3000
MAX_SIZE = 100_000
MAX_ANSWER_CHARACTERS = 200


@cache
def default_vocabulary() -> tuple[str, ...]:
    return tuple(read_text(bundled("answer_vocab") / "vqa_v2.txt").splitlines())


def read_vocabulary(source: PathLike | Sequence[str] | None) -> tuple[str, ...]:
    """The default vocabulary, a list, or a file: one answer a line, a JSON list, or a table with `answer`."""
    if source is None:
        return default_vocabulary()
    if isinstance(source, str) or not isinstance(source, Iterable):
        source = [row.get("answer", "") for row in read_table(source, ["answer"], or_lines=True)]
    answers = distinct(source)
    if not 2 <= len(answers) <= MAX_SIZE:
        raise ClipVQAError(f"A vocabulary needs 2 to {MAX_SIZE:,} answers, one a line. This has {len(answers):,}.")
    if len(longest := max(answers, key=len)) > MAX_ANSWER_CHARACTERS:
        raise ClipVQAError(
            f"The answer {longest[:40]!r}... is over {MAX_ANSWER_CHARACTERS} characters. Give one answer a line."
        )
    return answers


def write_vocabulary(path: PathLike, answers: Sequence[str]) -> None:
    """One answer a line, or a one-column table if the extension is a table's."""
    if len(answers) < 2:
        raise ClipVQAError(f"A vocabulary needs 2 answers or more, and the labels give {len(answers)}. Add labels.")
    if Path(path).suffix.lower() == ".gz":
        raise ClipVQAError(f"Can't write a compressed file such as {path}. Leave out the .gz.")
    if Path(path).suffix.lower() in FORMATS:
        with writing_rows(path, ["answer"]) as write:
            for answer in answers:
                write({"answer": answer})
    else:
        with replacing(path) as file:
            file.writelines(answer + "\n" for answer in answers)


def distinct(values: Iterable[object]) -> tuple[str, ...]:
    """Each answer once, in its first spelling, without blanks or surplus spaces."""
    first: dict[str, str] = {}
    for value in values:
        if answer := " ".join((value if isinstance(value, str) else cell_text(value)).split()):
            first.setdefault(answer.casefold(), answer)
    return tuple(first.values())


def build_vocabulary(labels: Iterable[Sequence[str]], size: int = DEFAULT_SIZE) -> list[str]:
    """The answers that would earn most over the labelled questions, best first, each in its commonest spelling."""
    earned: Counter[str] = Counter()
    spellings: dict[str, Counter[str]] = {}
    for answers in labels:
        cleaned = [" ".join(answer.lower().split()) for answer in answers]
        keys = [normalize_answer(answer) for answer in cleaned]
        for key, answer in zip(keys, cleaned, strict=True):
            spellings.setdefault(key, Counter())[answer] += 1
        # Whole numbers keep the order exact. An answer that one person in ten gave earns a third.
        earned.update({key: min(votes, 3) if len(keys) > 3 else 3 for key, votes in Counter(keys).items() if key})
    ranked = sorted(earned, key=lambda key: (-earned[key], key))[:size]
    return [spellings[key].most_common(1)[0][0] for key in ranked]
