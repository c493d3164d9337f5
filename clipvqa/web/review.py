"""The tab Review: the rows to label, and their labels."""

import heapq
from collections import Counter

import numpy as np

from clipvqa.learning.labels.label_table import Place
from clipvqa.learning.labels.review import Review, query_of
from clipvqa.learning.labels.rounds import is_forgotten, round_in_use
from clipvqa.tables.box_labels import BoxLabel
from clipvqa.tables.result_files import Column
from clipvqa.web import trust
from clipvqa.web.photos import shown
from clipvqa.web.work import Work
from clipvqa.web.workspace import Reply, Workspace

PAGE = 10
_MOST_ANSWERS, _MOST_CANDIDATES = 100, 200  # in the filter; and for a row


def rows(
    space: Workspace, at: str, asked: Reply | None, show: str, answer: str, at_most: float, have: list[list[int]]
) -> Reply:
    """The next rows after those that the page has. They are picked anew, unless the view is a plain list."""
    with (work := space.work(at)).lock:
        review, version, picker = work.require_review(), work.version, work.picker
        columns = [work.column(asked)] if asked else review.results.columns
    review.refresh()
    every, counts, listed = review.results.columns, Counter[str](), list[tuple[float, int, int]]()
    known = {Place(every[c], n) for c, n in have if c < len(every)}
    numbers, found = {own: n for n, own in enumerate(every)}, dict[str, object]()
    if show in ("sample", "catch"):
        turns, found = (trust.sampled if show == "sample" else trust.to_catch)(review, columns)
        places, total = [place for place in turns[: PAGE + len(known)] if place not in known][:PAGE], len(turns)
    else:
        for column in columns:
            final, own = review.final(column), review.select(column, "unlabelled" if show == "next" else show, at_most)
            counts += final.counts(own)
            own = own[final.codes[own] == final.names.get(answer, -1)] if answer else own
            if len(own) > (wanted := PAGE + len(known)):
                own = own[final.confidences[own] <= np.partition(final.confidences[own], wanted)[wanted]]
            own = own[np.argsort(final.confidences[own], kind="stable")[:wanted]].tolist()
            listed += [(final.confidences[n], numbers[column], n) for n in own if Place(column, n) not in known]
        places, total = (
            [Place(every[c], n) for _, c, n in heapq.nsmallest(PAGE, listed)],
            counts[answer] if answer else counts.total(),
        )
        if show == "next" and not answer and at_most >= 1 and picker and not work.jobs.last.running:
            places = picker.next_rows(columns, known, PAGE) or places
    forgotten = taught.forgotten(review) if (taught := round_in_use(work.files)) else set()
    listing = [
        _row(space, work, review, own, forgotten) | {"id": [version, numbers[own.column], own.row]} for own in places
    ]
    return found | {
        "rows": listing,
        "answers": counts.most_common(_MOST_ANSWERS),
        "total": total,
        **_counts(review, columns),
    }


def label(
    space: Workspace, at: str, row: tuple[str, int, int], answer: str | None, boxes: list[Reply], is_sampled: bool
) -> Reply:
    with (work := space.work(at)).lock:
        review, (column, n) = work.require_review(), work.place(*row)
        review.label(column, n, answer, [BoxLabel(tuple(own["box"]), own["meets"]) for own in boxes], is_sampled)
    return {"label": review.labels[column].get(n), **_counts(review, [column])}


def _row(space: Workspace, work: Work, review: Review, place: Place, forgotten: set[str]) -> Reply:
    column, n = place
    now = column if is_forgotten(column, n, forgotten) else review.current[column]
    return shown(space, work, column.photo(n), now.objects(n)) | {
        "question": column.asked.question,
        "answer": now.answer(n),
        "confidence": now.confidence(n),
        "first": {"answer": column.answer(n), "confidence": float(np.nan_to_num(column.confidence(n)))},
        "label": review.labels[column].get(n),
        "boxes": [own._asdict() for own in review.box_labels.get(place, ())],
        "candidates": review.candidates(column, n)[:_MOST_CANDIDATES],
        "tally": _tally(column),
    }


def _tally(column: Column) -> str | None:
    """How the answer follows from the boxes that meet the condition: by their count, or yes for any or for none."""
    meaning = query.meaning if (query := query_of(column.asked)) else None
    if not query or not meaning or not meaning.sought or len(meaning.sought.things) > 1 or meaning.bounds:
        return None
    return "count" if meaning.counts else "none" if query.question.negative else "any"


def _counts(review: Review, columns: list[Column]) -> Reply:
    own = len(review.labels[columns[0]]) if len(columns) == 1 else None
    return {"labels": {"all": sum(map(len, review.labels.values())), "own": own}}
