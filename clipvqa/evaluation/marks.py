"""Yes and no as people write them: TRUE, T, Y, 1, a tick, or an x beside empty cells."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from clipvqa.base.columns import Coded, coded
from clipvqa.base.progress import log
from clipvqa.errors import ClipVQAError, RowError
from clipvqa.prompting.query import is_yes_no
from clipvqa.prompting.question import Kind
from clipvqa.prompting.reading import default_query
from clipvqa.tables.answers import NOT_THERE, count_of, folded
from clipvqa.tables.cells import cell_list, cell_text
from clipvqa.tables.item_columns import asked_of
from clipvqa.tables.items import Item, Label, shared_label

BLANKS = ("no", "skip")
_CROWD = 10  # the answers that official VQA files have for a question
_TICKS, _CROSSES = set("✓✔☑✅√🗸👍"), set("x×☒✕")  # noqa: RUF001
_MEANINGS = dict.fromkeys([*"yes y true t 1".split(), *_TICKS], "yes")
_MEANINGS |= dict.fromkeys([*"no n false f 0 -".split(), NOT_THERE, *"✗✘❌❎☐👎"], "no")
_NO_LABEL = re.compile(
    r"\?+|#{3,}|Err:\d{3}"
    r"|#(?:(?i:N/[ADB])|NV|GETTING_DATA|[¡¿]?[A-ZÄÖÜÉ][A-ZÄÖÜÉ_/0]+[!?])"  # a spreadsheet's error values
    r"|=(?:[A-Z.]+\(|\$?[A-Z]{1,3}\$?\d).*"  # a formula, as CSV holds it
)


def as_meant(items: Sequence[Item], labels: Sequence[Label], blank: str | None = "skip") -> Coded[Label]:
    """Each yes/no question's labels as yes and no. They are read together, since an x alone may mean either.

    `blank` is what an empty label of such a question means. With None, that must be plain from the others. What is no
    label, such as #N/A, is taken out of any question's, and never means no.
    """
    if blank is not None and (blank := blank.lower().strip()) not in BLANKS:
        raise ClipVQAError(f"Unknown --blank {blank!r}. Use no, or skip for a row that is not labelled.")
    rows = asked_of(items).paired(coded(labels))
    kept, voids = [label for _, label in rows.values], []
    for n, ((item, label), count) in enumerate(rows.counted()):
        if len(label.answers) != _CROWD and (void := [own for own in label.answers if _is_no_label(own, item)]):
            kept[n] = _with_answers(label, tuple(own for own in label.answers if own not in void))
            voids.append((n, count, item.question, void[0]))
    if voids:
        log.warning(
            "Cells that hold no answer, and so are not labelled: %d. The first, of %r, is %r.",
            sum(count for _, count, *_ in voids),
            *voids[0][2:],
        )
    emptied = {n for n, *_ in voids if not kept[n].answers}
    return Coded(_as_yes_and_no([item for item, _ in rows.values], kept, blank, emptied), rows.codes)


def answers_as_meant(
    items: Sequence[Item], answers: Iterable[str | None], labels: Sequence[Label]
) -> Coded[str | None]:
    """For predictions. Against a crowd's answers, which may be numbers too, a number above 1 stays one."""
    rows = asked_of(items).paired(coded(answers).paired(coded(labels).map(_is_official)))
    given = [shared_label((answer,) if answer else ()) for _, (answer, _) in rows.values]
    counts = {
        n for n, (_, (own, is_official)) in enumerate(rows.values) if is_official and (count_of(own or "") or 0) > 1
    }
    meant = _as_yes_and_no([item for item, _ in rows.values], given, "skip", counts)
    return Coded([next(iter(label.answers), None) for label in meant], rows.codes)


def say_odd_marks(items: Sequence[Item], labels: Sequence[Label]) -> None:
    """They would count as wrong without a word."""
    if odd := [
        (count, item.question, label.answers[0])
        for (item, label), count in asked_of(items).paired(coded(labels)).counted()
        if 0 < len(label.answers) < 4 and not {"yes", "no"}.intersection(label.answers) and is_polar(item)
    ]:
        total = sum(count for count, *_ in odd)
        log.warning("Labels that are neither yes nor no: %d. The first, of %r, is %r.", total, *odd[0][1:])


def is_polar(item: Item) -> bool:
    """Whether yes and no are its only answers."""
    own = (str(item.template), str(item.negated)) if item.negated else (None, None)
    return _is_polar(str(item.question), tuple(map(cell_text, cell_list(item.choices))), *own)


@lru_cache(maxsize=4096)
def _is_polar(question: str, choices: tuple[str, ...], template: str | None, negated: str | None) -> bool:
    try:
        query = default_query(Item("", question, choices or None, template, negated))
    except RowError:
        return False
    return query.question.kind is Kind.YES_NO and (not query.choices or is_yes_no(query.choices))


def _as_yes_and_no(items: Sequence[Item], labels: Sequence[Label], blank: str | None, void: set[int]) -> list[Label]:
    places, meant = defaultdict(list), list(labels)
    for n, item in enumerate(items):
        if n not in void and is_polar(item) and not _is_official(labels[n]):
            places[folded(item.question)].append(n)
    for own in places.values():
        meanings = _meanings(items[own[0]].question, [labels[n] for n in own], blank)
        for n in own:
            answers = tuple(meanings.get(_mark(answer), answer) for answer in labels[n].answers)
            meant[n] = _with_answers(labels[n], answers or ("no",) * (blank == "no"))
    return meant


def _is_no_label(answer: str, item: Item) -> bool:
    if _NO_LABEL.fullmatch(answer):
        return answer not in map(cell_text, cell_list(item.choices))
    return (count_of(answer) or 0) > 1 and not _takes_counts(str(item.question)) and is_polar(item)


@lru_cache(maxsize=4096)
def _takes_counts(question: str) -> bool:
    """A count answers "Is there a zebra?", but neither "Is there no zebra?" nor "Is it blurry?"."""
    with suppress(RowError):
        sought = default_query(Item("", question)).sought
        return bool(
            sought and all(part.operator == "thing" for part in sought.parts) and sought.operator in ("thing", "or")
        )
    return False


def _meanings(question: str, labels: Sequence[Label], blank: str | None) -> dict[str, str]:
    marks = {_mark(answer) for label in labels for answer in label.answers}
    counts = {mark: count_of(mark) for mark in marks if _takes_counts(str(question))}
    meanings = _MEANINGS | {mark: "yes" if count else "no" for mark, count in counts.items() if count is not None}
    said = {meanings[mark] for mark in marks if mark in meanings}
    if marks & _CROSSES and "yes" in said and ("no" in said or not marks & _TICKS):
        raise ClipVQAError(f"{question!r} has x beside another way to say yes, so x may mean either. Replace it.")
    meanings |= dict.fromkeys(_CROSSES, "no" if "yes" in said else "yes")
    if (
        blank is None
        and not all(label.answers for label in labels)
        and {meanings.get(mark) for mark in marks} == {"yes"}
    ):
        doubt = f"{question!r} has only yes and empty cells, so an empty one may mean no, or not labelled."
        if marks & (_TICKS | _CROSSES) or labels[0].stratum:
            raise ClipVQAError(f"{doubt} Add --blank no, or --blank skip.")
        log.warning("%s They are skipped: --blank no counts them as no.", doubt)
    return meanings


@lru_cache(maxsize=4096)
def _with_answers(label: Label, answers: tuple[str, ...]) -> Label:
    return replace(label, answers=answers)


def _mark(answer: str) -> str:
    return answer.lower().rstrip(".!\ufe0f\ufe0e")


def _is_official(label: Label) -> bool:
    """A crowd's ten answers are scored as they are, even a stray "1"."""
    return (
        len(label.answers) == _CROWD
        and all(a == a.lower() for a in label.answers)
        and bool({"yes", "no"} & {*label.answers})
    )
