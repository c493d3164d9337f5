"""What every tab shows of a folder's work."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np

from clipvqa.base.digests import digest
from clipvqa.errors import ClipVQAError
from clipvqa.evaluation.marks import is_polar
from clipvqa.jobs.plan import Asked
from clipvqa.jobs.summary import finding_of
from clipvqa.learning.labels.review import Review
from clipvqa.learning.labels.rounds import labels_now, round_in_use
from clipvqa.pipeline import Pipeline
from clipvqa.tables.result_files import Column, stamp_of
from clipvqa.web.photos import name_of
from clipvqa.web.work import Work
from clipvqa.web.workspace import Reply, Workspace, scan_path

_MOST_ANSWERS, _MOST_NAMED = 1000, 20


def state(space: Workspace, at: str | None = None) -> Reply:
    if not (at := space.first if at is None else at):
        return {"at": "", "questions": [], "answering": _named(_adapters(space.given)), "recent": space.recent}
    work = space.work(at)
    found: Reply = {
        "at": work.address,
        "recent": space.recent,
        "warnings": list(filter(None, [work.fault, work.clash])),
    }
    with work.lock:
        found |= pulse(space, at) | {"version": work.version, "folder": str(work.folder), "stem": str(work.files.stem)}
        if review := work.review:
            try:
                review.refresh()
            except ClipVQAError as error:
                found["warnings"].append(f"The labels can't be read just now. {error}")
            found |= {"results": str(work.files.results), "round": work.files.round_in_use} | _failures(work, review)
            found["warnings"] += _warnings(work, review)
        plan, reader = work.plan, work.base
        listed = [
            _question(work, own, reader) | {"is_removed": own in plan.removed} for own in plan.asked + plan.removed
        ]
    found |= {
        "scan_path": str(scan_path(work.folder)),
        "is_unfinished": plan.is_scanning and not work.jobs.last.running,
    }
    return found | {"questions": listed, "answering": _answering(work)}


def pulse(space: Workspace, at: str, stop: bool = False) -> Reply:
    """The stamp differs whenever `state` would."""
    work = space.work(at)
    job, files = work.jobs.last, work.files
    job.stopping |= stop
    stamps = [stamp_of(path) for path in (files.labels, files.audit, files.taught, files.hidden("questions.json"))]
    return {"job": asdict(job), "stamp": digest([work.version, stamps, job.id, job.running])}


def _question(work: Work, asked: Asked, reader: Pipeline) -> Reply:
    found, column = asdict(asked), work.columns.get(asked)
    with suppress(ClipVQAError):
        found["reading"] = reader.readings([column.asked if column and column.asked.negated else asked.item(reader)])[0]
    return found | _answers(work.review, column) if work.review and column is not None else found


def _answers(review: Review, column: Column) -> Reply:
    final, sample = review.final(column), review.sample.of(column)
    counts = final.counts(final.is_sound).most_common()
    failed = len(column) - int(final.is_sound.sum())
    answers = [*(answer for answer, _ in counts), *review.candidates(column, int(final.is_sound.argmax()))]
    return {
        "finding": finding_of(column.asked, [*counts, *[(None, failed)] * bool(failed)]),
        "answers": list(dict.fromkeys(answers))[:_MOST_ANSWERS],
        "labels": len(review.labels[column]),
        "sample": [sum(bool(own.answer) for own in sample), len(sample)],
        "is_yes_no": is_polar(column.asked),
    }


def _failures(work: Work, review: Review) -> Reply:
    """The photos that have a row without an answer."""
    first: dict[int, tuple[Column, int]] = {}
    for column in review.results.columns:
        rows = np.flatnonzero(~review.final(column).is_sound)
        first |= zip(column.photos.codes[column.rows[rows]].tolist(), ((column, n) for n in rows.tolist()), strict=True)
    named = [[name_of(work, c.photo(n)), c.row(n).get("error", "")] for c, n in list(first.values())[:_MOST_NAMED]]
    return {"failed": len(first), "failures": named}


def _warnings(work: Work, review: Review) -> list[str]:
    found, own = [], round_in_use(work.files)
    if review.is_outdated:
        found.append("These results have changed since the last Teach. Teach again to correct them.")
    elif own and own.labels - labels_now(review):
        found.append(f"Teaching {own.number} learned from labels that you have since changed. Teach again.")
    if strays := review.strays:
        found.append(f"Labels in {work.files.labels.name} that are of other photos or questions: {strays:,}.")
    return found


def _answering(work: Work) -> str:
    then = _adapters(work.base)
    if not (review := work.review):
        return _named(then)
    scanned, taught = review.results.made_with.get("adapters", then), work.files.round_in_use
    own = [f"teaching {taught} of this folder" if taught else work.files.adapter.name] * review.is_taught
    return _named([*scanned, *own]) + f" The next scan uses {_listed(then)}." * (sorted(scanned) != sorted(then))


def _adapters(pipeline: Pipeline) -> list[str]:
    return [Path(own.adapter.name).name for own in pipeline.adapters.each]


def _named(adapters: list[str]) -> str:
    return f"Answers come from {_listed(adapters)}."


def _listed(adapters: list[str]) -> str:
    return " and then ".join(adapters) or "the base model"
