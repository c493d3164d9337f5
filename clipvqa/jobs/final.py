"""Final answers: the model's, overridden by the user's labels."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from clipvqa.base.progress import log
from clipvqa.base.terminal import printable
from clipvqa.errors import ClipVQAError
from clipvqa.evaluation.estimates import Audit, Audited, audits_of
from clipvqa.evaluation.marks import answers_as_meant, is_polar
from clipvqa.prompting.answer_filter import YES_NO
from clipvqa.tables.answers import answer_key
from clipvqa.tables.cells import cell_list, cell_text
from clipvqa.tables.items import Item, Label, asked_key
from clipvqa.tables.predictions import is_given_back
from clipvqa.tables.result_files import CANNOT_TELL, Column, ResultFile

LABEL, MODEL = "label", "model"

Where = str | Iterable[str] | Mapping[str, object]


@dataclass(frozen=True)
class FinalColumn:
    column: Column
    answers: list[str | None]
    labelled: set[int]  # the rows whose answer is a label
    kept: list[int]  # the rows whose photos match
    audit: Audit | None

    def source(self, n: int) -> str | None:
        return LABEL if n in self.labelled else MODEL if self.answers[n] else None

    def confidence(self, n: int) -> float | None:
        value = float(self.column.confidences[n])
        return 1.0 if n in self.labelled else value if value >= 0 else None

    @property
    def counts(self) -> list[tuple[str | None, int]]:
        """The commonest answer first, but yes before all. None counts the rows that failed."""
        counts = Counter(self.answers[n] for n in self.kept).most_common()
        return sorted(counts, key=lambda pair: (pair[0] != "yes", pair[0] in (None, CANNOT_TELL)))


@dataclass(frozen=True)
class Final:
    results: ResultFile
    columns: list[FinalColumn]
    photos: list[str]  # the paths of those that match, in the order of the results
    total: int  # photos of the results
    conditions: list[str]
    min_confidence: float

    @property
    def label_count(self) -> int:
        return sum(len(own.labelled.intersection(own.kept)) for own in self.columns)

    def items(self) -> list[Item]:
        """The photos that match, each with its fingerprint."""
        columns = self.columns[:1] if self.results.is_wide else self.columns
        marks = {own.column.photo(n): own.column.rows[n].get("fingerprint") for own in columns for n in own.kept}
        return [Item(photo, "", fingerprint=cell_text(marks[photo]) or None) for photo in self.photos]

    def rows(self) -> Iterator[tuple[FinalColumn, int]]:
        """In the order of the results."""
        order = {id(row): n for n, row in enumerate(self.results.rows)}
        every = ((own, n) for own in self.columns for n in own.kept)
        return iter(sorted(every, key=lambda pair: order[id(pair[0].column.rows[pair[1]])]))


def final_answers(
    results: ResultFile, labelled: Sequence[tuple[Item, Label]], where: Where, min_confidence: float
) -> Final:
    if not 0 <= min_confidence <= 1:
        raise ClipVQAError(f"A confidence lies between 0 and 1, so {min_confidence} can't be the least. Try 0.5.")
    labels, answers, own_rows = _matched(results, labelled), {}, {}
    for column in results.columns:
        own_rows[column] = set(filter(column.is_label, range(len(column)))) | set(labels[column])
        unsure = (column.confidences < min_confidence).tolist()
        answers[column] = [CANNOT_TELL if low and a else a for a, low in zip(column.answers, unsure, strict=True)]
        spelled = {answer_key(answer): answer for answer in labels[column].values()}
        spelled |= {answer_key(answer) + end: answer for end in (".", "") for answer in _known(column)}
        for n, label in labels[column].items():
            answers[column][n] = spelled[answer_key(label)]
    shared = results.is_wide and list(map(results.columns[0].photo, range(len(results.rows))))
    paths = {column: shared or list(map(column.photo, range(len(column)))) for column in results.columns}
    by_row = {
        id(row): path
        for c in results.columns[: 1 if shared else None]
        for row, path in zip(c.rows, paths[c], strict=True)
    }
    every = list(dict.fromkeys(by_row[id(row)] for row in results.rows))
    matching, conditions = set(every), _conditions(where)
    for question, answer in conditions:
        wanted = {column: _wanted(column, answer, answers[column]) for column in results.named(question)}
        pairs = ((c, path, given) for c in wanted for path, given in zip(paths[c], answers[c], strict=True))
        matching &= {path for column, path, given in pairs if given and answer_key(given) == wanted[column]}
    audits = _audits(results, labelled)
    columns = [
        FinalColumn(c, answers[c], own_rows[c], [n for n, p in enumerate(paths[c]) if p in matching], audits.get(c))
        for c in results.columns
    ]
    said = [f"{question} = {answer}" for question, answer in conditions]
    return Final(results, columns, [path for path in every if path in matching], len(every), said, min_confidence)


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
        if allowed and (odd := set(map(answer_key, own.values())) - set(map(answer_key, allowed))):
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
    key = answer_key(answers_as_meant([column.asked], [answer])[0] or "")
    known = [*YES_NO * is_polar(column.asked), *_known(column), *filter(None, set(given))]
    if key not in map(answer_key, [*known, CANNOT_TELL]):
        listed = ", ".join(sorted(set(known))[:30])
        raise ClipVQAError(f"{column.asked.question!r} never has the answer {answer!r}. It has: {listed}.")
    return key


def _audits(results: ResultFile, labelled: Sequence[tuple[Item, Label]]) -> dict[Column, Audit]:
    """Of the model's own answers."""
    drawn = [(item, label) for item, label in labelled if label.stratum]
    rows: dict[Column, list[Audited]] = {}
    for (item, label), places in zip(drawn, results.places(item for item, _ in drawn), strict=True):
        for column, n in places[:1]:
            said = column.answers[n], column.confidences[n], is_given_back(column.row(n))
            rows.setdefault(column, []).append(Audited(item, label, *said))
    return {c: audits_of(own, {asked_key(own[0].item): len(c.sound)})[0] for c, own in rows.items()}
