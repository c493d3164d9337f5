"""Final answers: the model's, overridden by the user's labels."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from clipvqa.base.arrays import Array
from clipvqa.base.progress import log
from clipvqa.base.terminal import printable
from clipvqa.errors import ClipVQAError, RowError
from clipvqa.evaluation.delivered import delivered
from clipvqa.evaluation.estimates import AnswerAudit, Audit, Audited
from clipvqa.evaluation.marks import answers_as_meant, is_polar
from clipvqa.learning.labels.audit import audits_in
from clipvqa.prompting.answer_filter import YES_NO
from clipvqa.prompting.question import Kind, read_question
from clipvqa.prompting.wrappers import unwrapped
from clipvqa.tables.answers import NOT_THERE, answer_key, count_of, polar
from clipvqa.tables.box_labels import BoxLabel
from clipvqa.tables.cells import cell_list, cell_text
from clipvqa.tables.items import Item, Label
from clipvqa.tables.result_columns import CANNOT_TELL, Answers, Column
from clipvqa.tables.result_files import ResultFile

LABEL, MODEL = "label", "model"

Where = str | Iterable[str] | Mapping[str, object]


class FinalAnswers:
    """They are worked out for the rows that are asked for, and not kept."""

    def __init__(self, part: Answers, labels: Mapping[int, str], min_confidence: float) -> None:
        self.part, self.least = part, min_confidence
        self._labelled: Array = np.array([*sorted(labels), np.iinfo(np.int64).max])
        self._labels = np.array([labels.get(row) for row in self._labelled.tolist()], object)
        self._earlier = np.where(part.is_label, part.by_code(lambda row: row.get("model_answer")), part.answers)

    def cells(self, rows: Array) -> dict[str, Array]:
        """For these rows of the file. An empty cell is None."""
        codes, confidences = self.part.said.codes[rows], self.part.confidences(rows)
        answers, at = self.part.answers[codes], self._labelled.searchsorted(rows)
        is_label = self.part.is_label[codes] | (is_new := self._labelled[at] == rows)
        sources = np.array([None, MODEL, LABEL])[np.where(is_label, 2, answers.astype(bool))]
        answers[(confidences < self.least) & (sources == MODEL)] = CANNOT_TELL
        answers[is_new], confidences[is_label] = self._labels[at[is_new]], 1
        shown = np.where(np.isnan(confidences), np.array(None), confidences)
        return {"answer": answers, "confidence": shown, "source": sources, "model_answer": self._earlier[codes]}


@dataclass(frozen=True)
class FinalColumn:
    column: Column
    answers: FinalAnswers
    matching: Array  # for each photo's code, whether it meets the conditions
    first: Array  # as in `Final`
    box_labels: Mapping[int, Sequence[BoxLabel]]  # by their rows in the file
    audit: Audit | None  # of the model's own answers
    audited: Sequence[tuple[int, Audited]]  # its rows, by their places

    @property
    def kept(self) -> Array:
        """The places of the rows whose photos match."""
        return np.flatnonzero(self.matching[self.column.photos.codes[self.column.rows]])

    @property
    def codes(self) -> list[int]:
        """Those rows' photos."""
        return list(self.first[self.column.photos.codes[self.column.rows[self.kept]]].tolist())

    @property
    def cells(self) -> dict[str, Array]:
        return self.answers.cells(self.column.rows[self.kept])

    @cached_property
    def label_count(self) -> int:
        return int((self.cells["source"] == LABEL).sum())

    @cached_property
    def counts(self) -> list[tuple[str | None, int]]:
        """The commonest answer first, but yes before all, and numbers in order. None counts the rows that failed."""

        def place(answer: str | None) -> tuple[bool, bool, int]:
            number = count_of(answer or "") if self.is_count else 0
            return answer != "yes", answer in (None, CANNOT_TELL) or number is None, number or 0

        return sorted(Counter[str | None](self.cells["answer"]).most_common(), key=lambda pair: place(pair[0]))

    @cached_property
    def is_count(self) -> bool:
        return is_count(self.column.asked)

    @cached_property
    def trust(self) -> list[AnswerAudit] | None:
        """Of the final answers to all photos, labels included. None where that is not known."""
        sound, is_yes_no = np.array(self.column.sound, int), is_polar(self.column.asked)
        cells, places = self.answers.cells(self.column.rows[sound]), {n: at for at, n in enumerate(sound.tolist())}
        key_of = cache(lambda answer: polar(answer_key(answer), is_yes_no))
        keys = np.array(list(map(key_of, cells["answer"])), object)
        labels = {at: keys[at] for at in np.flatnonzero(cells["source"] == LABEL).tolist()}
        fair = [
            (places[n], row) for n, row in self.audited if row.label.answers and not (row.is_given_back or row.is_echo)
        ]
        is_fair = self.audit and not self.audit.unlabelled_strata and len(fair) >= 0.9 * self.audit.labels
        if len(labels) < len(sound) and not (is_fair and self.audit and self.audit.photos == len(sound)):
            return None
        said = np.array(list(map(key_of, self.column.answer(sound))), object)
        said[self.column.confidences[sound] < self.answers.least] = CANNOT_TELL
        wanted = ["yes"] if is_yes_no else [key for key, _ in Counter(keys).most_common(12) if key != CANNOT_TELL]
        return delivered(said, self.column.confidences[sound], labels, {at: row.stratum[0] for at, row in fair}, wanted)


@dataclass(frozen=True)
class Final:
    results: ResultFile
    columns: list[FinalColumn]
    first: Array  # for each photo's code, the first one with its path
    matching: Array
    conditions: list[str]
    min_confidence: float
    named: list[Column]  # by the conditions

    @cached_property
    def photos(self) -> Array:
        """The codes of those that match, in the order of the results."""
        return np.unique(self.first[self.matching])

    @property
    def total(self) -> int:
        return len(np.unique(self.first))

    @property
    def label_count(self) -> int:
        return sum(own.label_count for own in self.columns)

    def only(self, photos: Sequence[int], why: str) -> "Final":
        """With these of its photos, by their codes."""
        return self._with(self.matching & np.isin(self.first, photos), [*self.conditions, why])

    def of_all(self) -> "Final":
        return self._with(np.ones_like(self.matching), []) if self.conditions else self

    def _with(self, matching: Array, conditions: list[str]) -> "Final":
        columns = [replace(own, matching=matching) for own in self.columns]
        return replace(self, columns=columns, matching=matching, conditions=conditions)

    def items(self) -> list[Item]:
        """The photos that match, each with its fingerprint."""
        photos, codes = self.results.photos, np.flatnonzero(self.matching).tolist()
        marks = {self.first[code]: mark for code in codes if (mark := cell_text(photos.values[code][1]))}
        return [Item(photos.path(code), "", fingerprint=marks.get(code)) for code in self.photos]


def final_answers(
    results: ResultFile, labelled: Sequence[tuple[Item, Label]], where: Where, min_confidence: float
) -> Final:
    if not 0 <= min_confidence <= 1:
        raise ClipVQAError(f"A confidence lies between 0 and 1, so {min_confidence} can't be the least. Try 0.5.")
    labels = {part: dict[int, str]() for part in results.parts}
    for column, own in _matched(results, labelled).items():
        spelled = {answer_key(answer): answer for answer in own.values()}
        spelled |= {answer_key(answer) + end: answer for end in (".", "") * bool(own) for answer in _known(column)}
        labels[column.part] |= {int(column.rows[n]): spelled[answer_key(label)] for n, label in own.items()}
    answers = {part: FinalAnswers(part, own, min_confidence) for part, own in labels.items()}
    paths = np.fromiter(map(hash, results.photos.paths()), np.int64)
    first = np.take(*np.unique(paths, return_index=True, return_inverse=True)[1:])
    matching, conditions = np.ones(len(first), bool), _conditions(where)
    for question, answer in conditions:
        meets = np.zeros(len(first), bool)
        for column in results.named(question):
            given = answers[column.part].cells(column.rows)["answer"].tolist()
            wanted = _wanted(column, answer, given)
            alike = {wanted, NOT_THERE} if wanted == "no" and is_polar(column.asked) else {wanted}
            rows = column.rows[[bool(own) and answer_key(own) in alike for own in given]]
            meets[first[results.photos.codes[rows]]] = True
        matching &= meets[first]
    audits = audits_in(results, labelled)
    boxes, boxed = {c: dict[int, Sequence[BoxLabel]]() for c in results.columns}, [p for p in labelled if p[1].boxes]
    for (_, label), places in zip(boxed, results.places(item for item, _ in boxed), strict=True):
        for column, n in places:
            boxes[column][int(column.rows[n])] = label.boxes
    columns = [FinalColumn(c, answers[c.part], matching, first, boxes[c], *audits.get(c, (None, []))) for c in boxes]
    said = [f"{question} = {answer}" for question, answer in conditions]
    return Final(
        results,
        columns,
        first,
        matching,
        said,
        min_confidence,
        [c for name, _ in conditions for c in results.named(name)],
    )


def is_count(asked: Item) -> bool:
    with suppress(RowError):
        return read_question(unwrapped(asked.question)).kind is Kind.COUNT
    return False


def _matched(results: ResultFile, labelled: Sequence[tuple[Item, Label]]) -> dict[Column, dict[int, str]]:
    filled = [(item, label) for item, label in labelled if label.answers]
    strays = [
        item for (item, _), places in zip(filled, results.places(i for i, _ in filled), strict=True) if not places
    ]
    if strays:
        first = f"{strays[0].question!r} of {strays[0].path}"
        if len(strays) == len(filled):
            raise ClipVQAError(
                f"No label is of a row of the results, such as {first}. Check its path and its question."
            )
        log.warning("Labels that are of no row of the results: %d, such as %s.", len(strays), printable(first))
    labels = results.labelled(filled)
    for column, own in labels.items():
        allowed = [] if is_polar(column.asked) else list(map(cell_text, cell_list(column.asked.choices)))
        if allowed and (odd := set(map(answer_key, own.values())) - {NOT_THERE, *map(answer_key, allowed)}):
            log.warning(
                "%r has the label %r, which is none of its answers. It is kept.", column.asked.question, min(odd)
            )
    return labels


def _known(column: Column) -> list[str]:
    return [*map(cell_text, cell_list(column.asked.choices)), *filter(None, set(column.answers))]


def _conditions(where: Where) -> list[tuple[str, str]]:
    if isinstance(where, Mapping):
        return [(str(question), cell_text(answer)) for question, answer in where.items()]
    found = []
    for text in [where] if isinstance(where, str) else where:
        cut = text.find("=", text.find("?") + 1 if "?" in text[: text.rfind("=")] else 0)
        question, answer = text[: max(0, cut)].strip(), text[cut + 1 :].strip()
        if not question or not answer:
            raise ClipVQAError(f'Can\'t read the condition {text!r}. Write it as "Is there a dog?=yes".')
        found.append((question, answer))
    return found


def _wanted(column: Column, answer: str, given: Sequence[str | None]) -> str:
    """A slip in the answer would match no photo, and look like a finding."""
    if answer_key(answer) == NOT_THERE:
        return NOT_THERE
    key = answer_key(answers_as_meant([column.asked], [answer], [Label(())])[0] or "")
    known = [*YES_NO * is_polar(column.asked), *_known(column), *filter(None, set(given))]
    if key not in map(answer_key, [*known, CANNOT_TELL]):
        listed = ", ".join(sorted(set(known))[:30])
        raise ClipVQAError(f"{column.asked.question!r} never has the answer {answer!r}. It has: {listed}.")
    return key
