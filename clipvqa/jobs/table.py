"""Final answers as a table, long or wide."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from clipvqa.base.text import PathLike
from clipvqa.jobs.final import Final, FinalColumn
from clipvqa.jobs.summary import facts_of, trust_of
from clipvqa.results import wide_notes
from clipvqa.tables.cells import Row, cell_list, cell_text
from clipvqa.tables.items import path_from
from clipvqa.tables.output import writing_columns
from clipvqa.tables.wide import check_names
from clipvqa.tables.workbooks import Extras

_ANSWERS_LISTED = 20
_OF_THE_PHOTO = ("fingerprint", "learned")


def write_table(final: Final, output: PathLike, wide: bool, made: Mapping[str, Any]) -> int:
    """The number of rows. Their image paths start from the table's folder, as those of a scan do."""
    parent = lru_cache(maxsize=None)(lambda folder: path_from(folder, output))

    def named(own: FinalColumn, n: int) -> str:
        photo = Path(own.column.photo(n))
        is_absolute = Path(str(own.column.rows[n].get("image"))).is_absolute()
        return str(photo) if is_absolute else Path(parent(photo.parent), photo.name).as_posix()

    columns, rows = (_wide if wide else _long)(final, named)
    count = len(final.photos) if wide else sum(len(own.kept) for own in final.columns)
    columns |= {name: str for name in _OF_THE_PHOTO if any(row.get(name) for row in final.results.rows)}
    columns |= {"made_with": str} if made else {}
    about = Extras("image", {"About": _about(final, made)})
    with writing_columns(output, columns, count, about, for_spreadsheet=True) as write:
        for number, row in enumerate(rows):
            row["made_with"] = None if number else json.dumps(made)
            write({name: [row.get(name)] for name in columns})
    return count


def _long(final: Final, named: Callable[[FinalColumn, int], str]) -> tuple[dict[str, object], Iterator[Row]]:
    has = {
        "id": any("id" in row for row in final.results.rows),
        "choices": any(o.column.asked.choices for o in final.columns),
    }
    names = "id", "image", "question", "choices", "answer", "source", "confidence", "model_answer", "error"

    def row(own: FinalColumn, n: int) -> Row:
        given = own.column.row(n)
        choices = list(map(cell_text, cell_list(given.get("choices")))) or None
        return given | _cells(own, n) | {"image": named(own, n), "choices": choices}

    columns: dict[str, object] = {n: float if n == "confidence" else str for n in names if has.get(n, True)}
    return columns, (row(own, n) for own, n in final.rows())


def _wide(final: Final, named: Callable[[FinalColumn, int], str]) -> tuple[dict[str, object], Iterator[Row]]:
    seen, names = Counter[str](), list[str]()
    for own in final.columns:  # one question may have been asked with two sets of choices
        seen[own.column.name] += 1
        names.append(own.column.name + f" ({seen[own.column.name]})" * (seen[own.column.name] > 1))
    check_names(names)
    asked = [
        replace(o.column.asked, id=name, template=None, negated=None)
        for o, name in zip(final.columns, names, strict=True)
    ]
    notes, endings = wide_notes(asked), {"answer": "", "confidence": " confidence", "source": " source"}
    endings["model_answer"] = " model_answer"
    columns: dict[str, object] = {"image": str}
    columns |= {name + end: float if part == "confidence" else str for name in names for part, end in endings.items()}

    def rows() -> Iterator[Row]:
        found: dict[str, Row] = {photo: {} for photo in final.photos}
        for own, name in zip(final.columns, names, strict=True):
            for n in own.kept:
                row = found[own.column.photo(n)]
                row |= {} if row else {"image": named(own, n)} | {k: own.column.rows[n].get(k) for k in _OF_THE_PHOTO}
                row |= {name + endings[part]: value for part, value in _cells(own, n).items()}
                row["error"] = row.get("error") or own.column.rows[n].get("error") or None
        return (row if number else row | notes for number, row in enumerate(found.values()))

    return columns | dict.fromkeys(["error", *notes], str), rows()


def _cells(own: FinalColumn, n: int) -> Row:
    earlier = own.column.row(n).get("model_answer") if own.column.is_label(n) else own.column.answers[n]
    return {"answer": own.answers[n], "confidence": own.confidence(n), "source": own.source(n), "model_answer": earlier}


def _about(final: Final, made: Mapping[str, Any]) -> list[list[object]]:
    """No cell reads "question" or "answer" alone, so that no reader takes this sheet for the table."""
    rows: list[list[object]] = [[name, fact] for name, fact in facts_of(final, made).items()]
    rows += [[], ["Question asked", "Photos by final answer", "Labels", "Trust"]]
    for own in final.columns:
        counts = ", ".join(f"{answer or 'failed'}: {count:,}" for answer, count in own.counts[:_ANSWERS_LISTED])
        first, *more = trust_of(own)
        rows.append([own.column.asked.question, counts, len(own.labelled.intersection(own.kept)), first])
        rows += [[None, None, None, line] for line in more]
    return rows
