"""How far a question's answers can be trusted: its random sample, and the rows that catch its yeses."""

from collections.abc import Sequence
from pathlib import Path

from clipvqa.base.columns import Mapped
from clipvqa.errors import ClipVQAError
from clipvqa.jobs.final import final_answers
from clipvqa.jobs.summary import trust_of
from clipvqa.learning.labels.catching import AuditTooSmall, rows_to_catch
from clipvqa.learning.labels.label_table import Place
from clipvqa.learning.labels.review import Review
from clipvqa.tables.result_files import Column
from clipvqa.web.workspace import Reply, Workspace

FIRST_SAMPLE, RECALL = 100, 0.95

Turns = tuple[Sequence[Place], Reply]


def figures(space: Workspace, at: str, asked: list[Reply]) -> Reply:
    """For each of these questions, in sentences."""
    with (work := space.work(at)).lock:
        review, columns = work.require_review(), list(map(work.column, asked))
    labelled = [(own.item, own.label) for own in review.entries if own.places[0].column in columns]
    final = dict(zip(review.results.columns, final_answers(review.answered, labelled, (), 0).columns, strict=True))
    return {"trust": [trust_of(final[c]) if final[c].trust else [_why_unknown(review, c)] for c in columns]}


def draw(space: Workspace, at: str, asked: Reply, count: int | None) -> Reply:
    """Without a count, a sample that is still of use stays."""
    work = space.work(at)
    review, column = work.require_review(), work.column(asked)
    if count or not _is_of_these_photos(review, column):
        review.draw_sample(column, count or max(FIRST_SAMPLE, len(review.sample.of(column))))
    return {}


def sampled(review: Review, columns: Sequence[Column]) -> Turns:
    entries = review.sample.of(column := _one(columns))
    turns = _unlabelled(review, column)
    is_whole = len(entries) >= int(column.is_sound.sum())
    found: Reply = {"ending": "The sample is labelled.", "larger": None if is_whole else len(entries) + FIRST_SAMPLE}
    return turns, found


def to_catch(review: Review, columns: Sequence[Column]) -> Turns:
    column = _one(columns)
    left = len(_unlabelled(review, column))
    if left or not _is_of_these_photos(review, column):
        more = f"Its last {left:,} rows are" if left and _is_of_these_photos(review, column) else "It is"
        return [], {
            "ending": f"A random sample tells where this review can stop. {more} still to be labelled.",
            "is_due": True,
        }
    labelled = [(own.item, own.label) for own in review.entries if own.places[0].column is column]
    try:
        catch, lead = rows_to_catch(review.answered, review.current[column], labelled, RECALL), ""
    except AuditTooSmall as error:
        larger = error.needed or 3 * len(review.sample.of(column))
        if larger < len(error.every.places):
            few = f"The sample has too few yeses to promise {RECALL:.0%}. That takes about {larger:,} rows."
            return [], {"ending": few, "larger": larger}
        catch, lead = error.every, "With so few yeses, looking at every photo is less work than a larger sample. "
    share = "all" if catch.recall >= 1 else f"with 95% confidence at least {int(100 * catch.recall)}%"
    found = {"lead": f"{lead}The likeliest photos come first.", "ending": f"Done: {share} of the yeses are caught."}
    return Mapped(lambda n: Place(column, n), catch.places), found


def _unlabelled(review: Review, column: Column) -> list[Place]:
    rows = (own.places[0].row for own in review.sample.of(column))
    return [Place(column, n) for n in rows if n not in review.labels[column] and Path(column.photo(n)).is_file()]


def _one(columns: Sequence[Column]) -> Column:
    if len(columns) > 1:
        raise ClipVQAError("This view is of one question. Choose it above.")
    return columns[0]


def _is_of_these_photos(review: Review, column: Column) -> bool:
    strata = {own.label.stratum for own in review.sample.of(column) if own.label.stratum}
    return sum(int(size) for _, size in strata if size.isdecimal()) == column.is_sound.sum()


def _why_unknown(review: Review, column: Column) -> str:
    if not (entries := review.sample.of(column)):
        return "Nobody has checked how often these answers are right."
    if not _is_of_these_photos(review, column):
        return "The folder has changed since its sample was drawn. Check the answers again."
    if all(own.answer for own in entries):
        return "The sample can't judge these answers, since they were taught from it. Label a larger one."
    return "Label more of the random sample to see how often these answers are right."
