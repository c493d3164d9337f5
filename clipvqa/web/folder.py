"""The tab Folder: choosing one, its questions, and its scan."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from clipvqa.base.batches import batched
from clipvqa.base.progress import log
from clipvqa.errors import ClipVQAError, first_line
from clipvqa.jobs.forecast import roughly, seconds_of_scan
from clipvqa.jobs.plan import Asked, line_of, typed
from clipvqa.jobs.scan import list_photos, write_scan
from clipvqa.jobs.summary import finding_of
from clipvqa.learning.labels.review import Review
from clipvqa.learning.training.teaching import apply_again
from clipvqa.results import Answer
from clipvqa.store.outputs import InTheWay, Outputs
from clipvqa.web.jobs import Job
from clipvqa.web.photos import shown_with
from clipvqa.web.state import state
from clipvqa.web.work import Work
from clipvqa.web.workspace import Reply, Workspace, scan_path, typed_path

LONG_SCAN = 120  # seconds, from which the user is asked first
_MOST_LISTED, _TRIAL, _EXAMPLES = 500, 50, 6


def browse(space: Workspace, at: str, path: str) -> Reply:
    """The names of subfolders, and of no file."""
    folder = typed_path(path or at).resolve() if (path or at).strip() else Path.cwd()
    folder = folder.parent if folder.is_file() else folder
    try:
        names = [own.name for own in folder.iterdir() if not own.name.startswith(".") and own.is_dir()]
    except OSError as error:
        raise ClipVQAError(f"Can't list {folder}: {first_line(error)}. Choose another folder.") from error
    inner = [{"name": name, "path": str(folder / name)} for name in sorted(names, key=str.casefold)[:_MOST_LISTED]]
    return {"path": str(folder), "parent": str(folder.parent), "folders": inner}


def open_path(space: Workspace, at: str, path: str) -> Reply:
    if not path.strip():
        raise ClipVQAError("Type a folder's path, or browse to one.")
    return state(space, space.open(typed_path(path)).address)


def change_questions(space: Workspace, at: str, old: Reply | None, questions: str = "", tags: str = "") -> Reply:
    """Those that are typed take the place of `old`, or else are added."""
    work, new = space.work(at), typed(questions, tags)
    work.change_plan(lambda plan: plan.changed(Asked(old["text"], old["is_tag"]) if old else None, new, work.base))
    return state(space, at)


def scan(space: Workspace, at: str, overwrite: bool = False, is_sure: bool = False) -> Reply:
    """Results that were written elsewhere stay as they are: their questions and labels go to the folder's own."""
    source = space.work(at)
    work = space.open(source.folder)
    work.jobs.require_none()
    try:
        output = Outputs([], overwrite, space.cache_dir).file(scan_path(work.folder))
    except InTheWay:
        return {"exists": str(scan_path(work.folder))}
    if work is not source:
        asked_there, address = source.plan.asked, source.address
        work.change_plan(lambda own: replace(own, asked=tuple(dict.fromkeys(own.asked + asked_there)), source=address))
    elif work.plan.source:
        with suppress(ClipVQAError):
            source = space.work(work.plan.source)
    work.take_adapters()
    pipeline = work.base.with_tags(work.plan.tags)
    asked = work.plan.questions(source.columns | work.columns, pipeline)

    def run(job: Job) -> Reply:
        photos = list_photos(work.folder)
        job.total, done = len(photos.paths), 0
        if not is_sure and (seconds := seconds_of_scan(pipeline, photos, asked, job.tick)) > LONG_SCAN:
            return {"forecast": roughly(seconds), "photos": job.total, "overwrite": overwrite}
        work.change_plan(lambda plan: replace(plan, is_scanning=True))
        for errors in write_scan(pipeline, photos, asked, output, wide=True, relative=True, tick=job.tick):
            job.done = done = done + len(errors)
            job.tick()
        _take_results(work, source.review if work is not source else None)
        return {"photos": job.total}

    work.jobs.start("scan", run)
    return {"at": work.address}


def trial(space: Workspace, at: str) -> Reply:
    """It writes no results. What it computes of each photo serves the scan too."""
    work = space.work(at)
    pipeline = work.pipeline.with_tags(work.plan.tags)
    asked = work.plan.questions(work.columns, pipeline)
    questions = asked[: len(asked) - len(pipeline.recipe.tags)]

    def run(job: Job) -> Reply:
        paths, rows = list_photos(work.folder).sample(_TRIAL).paths, list[list[Answer]]()
        job.total = len(paths)
        for part in batched(paths, 5):
            rows += pipeline.scan(part, questions)
            job.tick(len(part))
        found = []
        for item, answers in zip(asked, zip(*rows, strict=True), strict=True):
            sound = [own for own in answers if own.answer]
            best = sorted(
                sound, key=lambda own: (own.answer in ("no", "0"), -(own.confidence or 0) * (own.answer != "no"))
            )
            finding = finding_of(item, Counter(own.answer for own in answers).most_common())
            examples = [shown_with(space, work, own) for own in best[:_EXAMPLES]]
            found.append({"question": line_of(item), "finding": finding, "examples": examples})
        return {"questions": found, "photos": len(paths)}

    work.jobs.start("trial", run)
    return {}


def _take_results(work: Work, other: Review | None) -> None:
    with work.lock:  # so that no label goes to the earlier results meanwhile
        work.load()
        work.change_plan(lambda plan: replace(plan, is_scanning=False, source=""))
        if not (review := work.review):
            return
        review.follow_wordings()
        if other and (count := review.adopt(other)):
            log.warning("%d labels were copied from %s. Teach again to learn from them.", count, other.files.labels)
    try:
        apply_again(review, work.base)
    except ClipVQAError as error:
        log.warning("What was taught doesn't answer this scan. %s", error)
