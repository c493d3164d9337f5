"""The tab Teach: a new round, the rounds so far, and those of other folders."""

from collections import Counter
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from clipvqa.base.digests import content_digest
from clipvqa.errors import ClipVQAError
from clipvqa.jobs.plan import Plan
from clipvqa.learning.adapters.files import FILE_NAME, copy_adapter, record_of
from clipvqa.learning.labels.question_verdicts import QuestionVerdict
from clipvqa.learning.labels.review import Review
from clipvqa.learning.labels.review_files import ReviewFiles
from clipvqa.learning.labels.rounds import Round, round_in_use, rounds_of
from clipvqa.learning.labels.verdict_text import outcome_text
from clipvqa.learning.training import teaching
from clipvqa.photos.images import open_picture
from clipvqa.photos.thumbnails import data_address, small_jpeg
from clipvqa.tables.result_files import Column
from clipvqa.web.jobs import Job
from clipvqa.web.workspace import Reply, Workspace, files_of

_ON_THE_PAGE = {
    "`clipvqa find`": "Find",
    "with `clipvqa answer --heatmap`": "under Ask",
    "draw an audit and use `clipvqa pick --recall`": "choose “Check the answers” under Folder, and then review",
}


def teach(space: Workspace, at: str) -> Reply:
    review = (work := space.work(at)).require_review()

    def run(_: Job) -> Reply:
        work.take_adapters()
        tuning, new = teaching.teach(review, work.base)
        left_out = [f"Row {row} of the labels is left out: {error}" for row, error in list(tuning.failed.items())[:3]]
        return _verdict(list(map(asdict, tuning.questions)), [*tuning.cautions, *left_out]) | {
            "round": new and new.number
        }

    work.jobs.start("teaching", run)
    return {}


def rounds(space: Workspace, at: str) -> Reply:
    work = space.work(at)
    found: Reply = {"rounds": [{"number": own.number, "labels": len(own.labels)} for own in rounds_of(work.files)]}
    others = [
        {"at": other, "name": name} for other in space.recent if other != work.address and (name := _name_of(other))
    ]
    found |= {"others": others, "carried": [Path(name).name for name in work.plan.carried], "in_use": None}
    if not work.review or not work.review.is_taught:
        return found
    record = record_of(work.files.adapter)
    changed = [
        asdict(asked) | {"changes": own} for asked, c in work.columns.items() if (own := _changes(work.review, c))
    ]
    in_use = _verdict(record.get("questions", []), record.get("cautions", [])) | {"changed": changed}
    with suppress(ClipVQAError):
        in_use["curve"] = data_address(small_jpeg(open_picture(work.files.curve).decode(), 640))
    return found | {"in_use": in_use | {"adapter": str(work.files.adapter), "answers": str(work.files.taught)}}


def use_round(space: Workspace, at: str, number: int) -> Reply:
    """0 returns to the scan's answers."""
    review = (work := space.work(at)).require_review()
    chosen = Round(work.files, number) if number else None
    try:
        if chosen:
            work.base.with_adapter(chosen.adapter)
    except ClipVQAError as error:
        raise ClipVQAError(
            f"Teaching {number} started from other answers. Choose those below first. {error}"
        ) from error
    work.jobs.start("change of answers", lambda _: teaching.use_round(review, chosen, work.base))
    return {}


def carry(space: Workspace, at: str, source: str | None) -> Reply:
    """Copies of the adapters that answer another folder go beneath this one's next scan. None removes them."""
    work = space.work(at)
    work.jobs.require_none()
    names, adapters = [], _adapters_of(source) if source else {}
    if source and not adapters:
        raise ClipVQAError(f"Nothing is taught in {source}. Teach there first.")
    for name, adapter in adapters.items():
        names.append(f"carried/{content_digest(adapter / FILE_NAME)[:8]}/{name}")
        copy_adapter(adapter, work.files.rounds / names[-1])
    before = work.plan.carried
    work.change_plan(lambda plan: replace(plan, carried=tuple(names)))
    try:
        work.take_adapters()
    except ClipVQAError:
        work.change_plan(lambda plan: replace(plan, carried=before))
        raise
    if work.review and round_in_use(work.files) and tuple(names) != before:
        teaching.use_round(work.review, None, work.base)  # which learned on top of other answers
    return {}


def _adapters_of(at: str) -> dict[str, Path]:
    results, folder = files_of(Path(at))
    files, place = ReviewFiles.of(results), folder or results
    found = {Path(name).name: files.rounds / name for name in Plan.read(files.hidden("questions.json")).carried}
    if own := round_in_use(files):
        name = f"teaching {own.number} of {place.name}"
        while name in found:
            name += f" in {place.parent.name}"
        found[name] = own.adapter
    return found


def _name_of(at: str) -> str | None:
    with suppress(ClipVQAError, OSError):
        return " and then ".join(_adapters_of(at))
    return None


def _verdict(questions: list[Reply], cautions: list[str]) -> Reply:
    for command, own in _ON_THE_PAGE.items():
        cautions = [caution.replace(command, own) for caution in cautions]
    return {"questions": [q | {"verdict": outcome_text(QuestionVerdict(**q))} for q in questions], "cautions": cautions}


def _changes(review: Review, column: Column) -> list[tuple[tuple[str | None, str | None], int]]:
    """Among the rows without a label."""
    rows = [n for n in review.select(column, "changed").tolist() if n not in review.labels[column]]
    return Counter(zip(column.answer(rows), review.current[column].answer(rows), strict=True)).most_common()
