"""Final answers as a table, long or wide."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from clipvqa.base.arrays import Array
from clipvqa.base.text import PathLike
from clipvqa.errors import ClipVQAError
from clipvqa.jobs.final import Final
from clipvqa.jobs.summary import facts_of, model_lines, trust_of
from clipvqa.results import wide_notes
from clipvqa.tables.cells import Row, cell_list, cell_text
from clipvqa.tables.items import path_from
from clipvqa.tables.output import writing_columns
from clipvqa.tables.result_columns import Answers
from clipvqa.tables.wide import KEYWORDS, TAKEN, check_names, keywords_cells
from clipvqa.tables.workbooks import Extras

_ANSWERS_LISTED = 20
_ANSWERS, _FEWEST_PHOTOS = 20_000, 500  # in a block

Stored = Callable[[Answers, str, Array], Array]  # the cells of one name that some rows of the results have
Blocks = Iterator[tuple[Array, dict[str, Array]]]  # for each new row, a row of the results with its photo; and cells


def write_table(
    final: Final, output: PathLike, wide: bool, made: Mapping[str, Any], times: Mapping[int, str] | None = None
) -> int:
    """The number of rows. Their image paths start from the table's folder, as those of a scan do."""
    photos, part = final.results.photos, final.results.parts[0]
    by_code = cache(lambda part, name: part.by_code(lambda row: _cell(row, name)))

    def stored(part: Answers, name: str, rows: Array) -> Array:
        return by_code(part, name)[part.said.codes[rows]]

    @cache
    def start(folder: str, is_absolute: bool) -> str:
        return (str(Path(folder, "_")) if is_absolute else Path(path_from(folder, output), "_").as_posix())[:-1]

    def of_photo(code: int) -> tuple[str, object]:
        (folder, name), (image, fingerprint) = os.path.split(photos.path(code)), photos.values[code]
        return start(folder, os.path.isabs(str(image))) + name, fingerprint or None  # noqa: PTH117

    columns, first, blocks = (_wide if wide else _long)(final, stored)
    count = len(final.photos) if wide else sum(len(own.kept) for own in final.columns)
    has = {"fingerprint": any(mark for _, mark in photos.values), "learned": any(by_code(part, "learned"))}
    columns |= {name: str for name, is_filled in (has | {"made_with": bool(made)}).items() if is_filled}
    tags = [tag for tag in made.get("tags", ()) if wide and tag in columns]
    if clash := columns.keys() & {*[KEYWORDS] * bool(tags), *[TAKEN] * (times is not None)}:
        raise ClipVQAError(f"Two columns would be named {min(clash)!r}. Give that question another `id`.")
    columns |= dict.fromkeys([*[KEYWORDS] * bool(tags), *[TAKEN] * (times is not None)], str)
    first["made_with"] = json.dumps(made)
    about = Extras("image", {"About": _about(final, made)}) if Path(output).suffix.lower() == ".xlsx" else None
    with writing_columns(output, columns, count, about, for_spreadsheet=True) as write:
        for rows, cells in blocks:
            codes, like = np.unique(photos.codes[rows], return_inverse=True)
            cells["image"], cells["fingerprint"] = np.array(list(map(of_photo, codes.tolist())), object)[like].T
            cells["learned"] = stored(part, "learned", rows)
            if tags:
                cells[KEYWORDS] = np.array(keywords_cells(tags, cells), object)
            if times is not None:
                cells[TAKEN] = np.array(
                    [times[code][:19].replace("T", " ") or None for code in final.first[codes]], object
                )[like]
            cells |= _as_numbers(final, cells, wide) if about else {}
            block = {name: cells[name].tolist() if name in cells else [None] * len(rows) for name in columns}
            for name in first.keys() & block.keys():
                block[name][0] = first.pop(name)
            write(block)
    return count


def _as_numbers(final: Final, cells: Mapping[str, Array], wide: bool) -> dict[str, Array]:
    """A count's answers, so that a spreadsheet can sum them."""
    counts = [own.column for own in final.columns if own.is_count]
    names = [c.name + end for c in counts for end in ("", " model_answer")] if wide else ["answer", "model_answer"]
    rows = True if wide else np.isin(cells["question"], [column.asked.question for column in counts])
    number = np.frompyfunc(lambda own: int(own) if re.fullmatch(r"0|[1-9][0-9]{0,8}", str(own)) else own, 1, 1)
    return {name: np.where(rows, number(cells[name]), cells[name]) for name in names if name in cells}


def _cell(row: Row, name: str) -> object:
    return list(map(cell_text, cell_list(row.get(name)))) or None if name == "choices" else row.get(name)


def _long(final: Final, stored: Stored) -> tuple[dict[str, object], Row, Blocks]:
    """Its columns, what its first row alone has, and its blocks."""
    results, parts = final.results, list(dict.fromkeys(own.answers for own in final.columns))
    ids = np.fromiter((own for (own,) in parts[0].part.ids.values), object)
    has = {"id": any(own is not None for own in ids), "choices": any(c.asked.choices for c in results.columns)}
    names = "id", "image", "question", "choices", "answer", "source", "confidence", "model_answer", "error"

    def blocks() -> Blocks:
        for start in range(0, results.size, step := 1 + _ANSWERS // len(parts)):
            if len(rows := start + np.flatnonzero(final.matching[results.photos.codes[start : start + step]])):
                each = [
                    own.cells(rows) | {name: stored(own.part, name, rows) for name in ("question", "choices", "error")}
                    for own in parts
                ]
                cells = {name: np.stack([own[name] for own in each], 1).ravel() for name in each[0]}
                yield rows.repeat(len(parts)), cells | ({"id": ids[parts[0].part.ids.codes[rows]]} if has["id"] else {})

    return {n: float if n == "confidence" else str for n in names if has.get(n, True)}, {}, blocks()


def _wide(final: Final, stored: Stored) -> tuple[dict[str, object], Row, Blocks]:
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

    def rows_of(rows: Array) -> Array:
        """For each photo, the last of these rows that has it, or -1."""
        found = np.full(len(final.first), -1, np.int32)
        found[final.first[final.results.photos.codes[rows]]] = rows
        return found[final.photos]

    def blocks() -> Blocks:
        shared = {id(own.column.rows): own.column.rows for own in final.columns}  # by a wide table's columns
        places = {key: rows_of(rows) for key, rows in shared.items()}
        for start in range(0, len(final.photos), step := max(_FEWEST_PHOTOS, _ANSWERS // len(names))):
            each = [places[id(own.column.rows)][start : start + step] for own in final.columns]
            cells = {"error": np.full(len(each[0]), None)}
            for own, name, rows in zip(final.columns, names, each, strict=True):
                found = own.answers.cells(rows) | {"error": stored(own.column.part, "error", rows)}
                found = {part: np.where(rows < 0, np.array(None), values) for part, values in found.items()}
                cells |= {name + end: found[part] for part, end in endings.items()}
                cells["error"] = np.where(cells["error"].astype(bool), cells["error"], found["error"])
            yield np.max(each, axis=0), cells

    return columns | dict.fromkeys(["error", *notes], str), notes, blocks()


def _about(final: Final, made: Mapping[str, Any]) -> list[list[object]]:
    """No cell reads "question" or "answer" alone, so that no reader takes this sheet for the table."""
    rows: list[list[object]] = [[name, fact] for name, fact in facts_of(final, made).items()]
    rows += [[], ["Question asked", "Photos by final answer", "Labels", "Trust"]]
    for own in final.columns:
        counts = ", ".join(f"{answer or 'failed'}: {count:,}" for answer, count in own.counts[:_ANSWERS_LISTED])
        first, *more = [*trust_of(own), *model_lines(own)]
        rows.append([own.column.asked.question, counts, own.label_count, first])
        rows += [[None, None, None, line] for line in more]
    return rows
