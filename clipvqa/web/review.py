"""The tabs Review and Teach."""

import heapq
from collections import Counter
from contextlib import suppress
from dataclasses import asdict
from itertools import chain

import numpy as np

from clipvqa.errors import ClipVQAError
from clipvqa.learning.adapters.files import record_of
from clipvqa.learning.labels.question_verdicts import QuestionVerdict
from clipvqa.learning.labels.review import Place, Review
from clipvqa.learning.labels.verdict_text import HELD_OUT, outcome_text
from clipvqa.learning.training import teaching
from clipvqa.photos.images import open_picture
from clipvqa.photos.thumbnails import data_address, small_jpeg
from clipvqa.tables.result_files import Column
from clipvqa.web.jobs import Job
from clipvqa.web.workspace import Reply, Workspace

PAGE = 10
_MOST_ANSWERS = 100  # in the filter
_PICKED = "The labelled rows are the hard ones, so these figures are not the whole folder's."


def rows(
    space: Workspace, version: str, column: int | None, show: str, answer: str, at_most: float, have: list[list[int]]
) -> Reply:
    """The next rows after those that the page has. They are picked anew, unless a filter asks for a plain list."""
    review = space.require_review(version)
    review.refresh()
    every = review.results.columns
    columns, shown = every if column is None else [every[column]], {Place(every[c], n) for c, n in have}
    passing = review.select(columns, "unlabelled" if show == "next" else show, at_most)
    counts = Counter(chain.from_iterable(review.current[c].answer(own) for c, own in passing.items()))
    if show == "next" and not answer and at_most >= 1 and space.picker:
        places = space.picker.next_rows(columns, shown, PAGE)
    else:
        now, listed = review.current, list[Place]()
        for c, own in passing.items():
            own = own[now[c].answer(own) == np.array(answer, object)] if answer else own
            least = own[np.argsort(now[c].confidences[own], kind="stable")[: PAGE + len(shown)]]
            listed += [place for n in least.tolist() if (place := Place(c, n)) not in shown]
        places = heapq.nsmallest(PAGE, listed, key=lambda place: now[place.column].confidence(place.row))
    numbers = {own: n for n, own in enumerate(every)}
    return {
        "rows": [_row(space, review, place) | {"id": [numbers[place.column], place.row]} for place in places],
        "answers": counts.most_common(_MOST_ANSWERS),
        "total": counts[answer] if answer else counts.total(),
        **_label_counts(review),
    }


def label(space: Workspace, version: str, row: list[int], answer: str | None) -> Reply:
    review = space.require_review(version)
    review.label(column := review.results.columns[row[0]], row[1], answer)
    return {"label": review.labels[column].get(row[1]), **_label_counts(review)}


def teach(space: Workspace, version: str) -> Reply:
    review = space.require_review(version)

    def work(_: Job) -> Reply:
        tuning = teaching.teach(review, space.base)
        space.take_taught()
        left_out = [f"Row {row} of the labels is left out: {error}" for row, error in list(tuning.failed.items())[:3]]
        return _verdict(review, list(map(asdict, tuning.questions)), [*tuning.cautions, *left_out])

    space.jobs.start("teaching", work)
    return {}


def undo(space: Workspace, version: str) -> Reply:
    space.jobs.require_none()
    (review := space.require_review(version)).files.undo()
    teaching.apply_again(review, space.base)
    space.take_taught()
    return {}


def verdict(space: Workspace, version: str) -> Reply:
    """That of the last Teach, as its adapter has it."""
    review, record = space.require_review(version), {}
    with suppress(ClipVQAError):
        record = record_of(review.files.adapter) if review.is_taught else {}
    return _verdict(review, record.get("questions", []), record.get("cautions", []))


def _verdict(review: Review, questions: list[Reply], cautions: list[str]) -> Reply:
    found = {
        "questions": [q | {"verdict": outcome_text(QuestionVerdict(**q))} for q in questions],
        "cautions": cautions,
    }
    found_more: Reply = {"note": f"{HELD_OUT} {_PICKED}", "taught": review.is_taught, "can_undo": review.files.can_undo}
    changes = [
        {"column": n, "question": column.asked.question, "changes": own}
        for n, column in enumerate(review.results.columns)
        if (own := _changes(review, column))
    ]
    with suppress(ClipVQAError):
        curve = review.files.adapter.with_name(f"{review.files.adapter.name}.curve.png")
        found_more["curve"] = review.is_taught and data_address(small_jpeg(open_picture(curve).decode(), 640))
    return (
        found
        | found_more
        | {"changed": changes, "adapter": str(review.files.adapter), "answers": str(review.files.taught)}
    )


def _changes(review: Review, column: Column) -> list[tuple[tuple[str | None, str | None], int]]:
    """Among the rows without a label."""
    pairs = enumerate(zip(column.answers, review.current[column].answers, strict=True))
    return Counter(pair for n, pair in pairs if pair[0] != pair[1] and n not in review.labels[column]).most_common()


def _row(space: Workspace, review: Review, place: Place) -> Reply:
    (column, n), now = place, review.current[place.column]
    return {
        "question": column.asked.question,
        "photo": space.token(column.photo(n)),
        "name": space.name_of(column.photo(n)),
        "answer": now.answer(n),
        "confidence": now.confidence(n),
        "first": {"answer": column.answer(n), "confidence": float(np.nan_to_num(column.confidence(n)))},
        "label": review.labels[column].get(n),
        "candidates": review.candidates(column, n)[:200],
    }


def _label_counts(review: Review) -> Reply:
    return {"labels": [len(review.labels[c]) for c in review.results.columns], "labels_file": review.files.labels.name}
