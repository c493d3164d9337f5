"""The tabs Folder, Find and Export."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from clipvqa.base.progress import log
from clipvqa.base.text import user_path
from clipvqa.errors import ClipVQAError, first_line
from clipvqa.jobs import export as exporting
from clipvqa.jobs.find import find_photos
from clipvqa.jobs.scan import list_photos, write_scan
from clipvqa.learning.labels.review import Review
from clipvqa.learning.training.teaching import apply_again
from clipvqa.store.outputs import InTheWay, Outputs
from clipvqa.tables.cells import cell_list, cell_text
from clipvqa.tables.items import Item
from clipvqa.tables.output import check_format
from clipvqa.tables.result_files import Column
from clipvqa.web.jobs import Job
from clipvqa.web.workspace import Reply, Workspace, scan_path

_MOST_LISTED, _FOUND = 500, 40


def state(space: Workspace) -> Reply:
    found: Reply = {"folder": space.folder and str(space.folder), "version": space.version, "warning": space.warning}
    found |= {"job": asdict(space.jobs.last), "scan_path": space.folder and str(scan_path(space.folder))}
    if not (review := space.review):
        return found | {"results": None, "questions": []}
    columns = sorted(enumerate(review.results.columns), key=lambda pair: -len(pair[1]))[:_MOST_LISTED]
    questions = [
        {"column": n, "question": column.asked.question, "line": _line(column), "answers": _answers(review, column)}
        for n, column in columns
    ]
    failed = sum(len(column) - len(column.sound) for column in review.results.columns)
    return found | {
        "results": str(review.files.results),
        "stem": str(review.files.stem),
        "questions": questions,
        "failed": failed,
    }


def browse(space: Workspace, path: str) -> Reply:
    """The names of subfolders, and of no file."""
    folder = _typed(path).resolve() if path.strip() else space.folder or Path.cwd()
    folder = folder.parent if folder.is_file() else folder
    try:
        names = sorted(
            (p.name for p in folder.iterdir() if not p.name.startswith(".") and p.is_dir()), key=str.casefold
        )
    except OSError as error:
        raise ClipVQAError(f"Can't list {folder}: {first_line(error)}. Choose another folder.") from error
    inner = [{"name": name, "path": str(folder / name)} for name in names[:_MOST_LISTED]]
    return {"path": str(folder), "parent": str(folder.parent), "folders": inner}


def open_path(space: Workspace, path: str) -> Reply:
    space.jobs.require_none()
    if not path.strip():
        raise ClipVQAError("Type a folder's path, or browse to one.")
    space.open(_typed(path))
    return state(space)


def scan(space: Workspace, questions: str, replace: bool) -> Reply:
    folder, lines = space.require_folder(), dict.fromkeys(filter(None, map(str.strip, questions.splitlines())))
    if not (asked := [Item("", line) for line in lines]):
        raise ClipVQAError("There is no question yet. Type one on each line.")
    if len({item.question for item in asked}) < len(asked):
        raise ClipVQAError("One question is there twice, with other choices. Reword one of them.")

    earlier, cache = space.review, space.base.recipe.embedder.cache.path.parent
    try:
        output = Outputs([], replace, cache).file(scan_path(folder))
    except InTheWay:
        return {"exists": str(scan_path(folder))}

    def work(job: Job) -> Reply:
        photos = list_photos(folder)
        job.total, done = len(photos.paths), 0
        for errors in write_scan(space.base, photos, asked, output, wide=True, relative=True, tick=job.tick):
            job.done = done = done + len(errors)
            job.tick()
        space.open(folder)
        if review := space.review:
            if earlier and earlier.files != review.files and (count := review.adopt(earlier)):
                log.warning(
                    "%d labels were copied from %s. Teach again to learn from them.", count, earlier.files.labels
                )
            apply_again(review, space.base)
            space.take_taught()
        return {"photos": job.total}

    space.jobs.start("scan", work)
    return {}


def find(space: Workspace, query: str, like: Sequence[str]) -> Reply:
    folder, examples = space.require_folder(), list(filter(None, map(space.photo, like)))

    def work(job: Job) -> Reply:
        job.total = len(list_photos(folder).paths)
        found = find_photos(space.pipeline, folder, query, examples, _FOUND, job.tick)
        return {
            "found": [{"photo": space.token(f.image), "name": space.name_of(f.image), "score": f.score} for f in found]
        }

    space.jobs.start("search", work)
    return {}


def export(
    space: Workspace,
    version: str,
    kind: str,
    path: str,
    where: list[list[str]],
    least: float,
    audit: str,
    replace: bool,
) -> Reply:
    review, target = space.require_review(version), _typed(path)
    if not path.strip():
        raise ClipVQAError("Say where it should be saved.")
    files, cache = review.files, space.base.recipe.embedder.cache.path.parent
    if kind != "copy":
        if check_format(target, ".html").endswith("html") != (kind == "report"):
            raise ClipVQAError("A report's name ends in .html, and a spreadsheet's in .xlsx or .csv.")
        try:
            Outputs([files.results, files.labels, files.taught], replace, cache).file(target)
        except InTheWay:
            return {"exists": str(target)}
    labels = [*([_typed(audit)] if audit.strip() else []), *[files.labels] * any(review.labels.values())]
    conditions = [f"{_line(review.results.columns[int(column)])}={answer}" for column, answer in where]

    def work(_: Job) -> Reply:
        output, copy_to = (None, target) if kind == "copy" else (target, None)
        chosen: Reply = {"labels": labels, "where": conditions, "min_confidence": least, "blank": "skip"}
        done = exporting.export(review.answered, output, copy_to=copy_to, cache_dir=cache, overwrite=replace, **chosen)
        return asdict(done) | {"photos": len(done.photos), "path": str(target)}

    space.jobs.start("export", work)
    return {}


def job(space: Workspace, stop: bool = False) -> Reply:
    space.jobs.last.stopping |= stop
    return {"job": asdict(space.jobs.last)}


def _typed(path: str) -> Path:
    """A file manager copies a path in quotation marks."""
    return user_path(path.strip().strip("\"'").replace("\0", "")).absolute()


def _line(column: Column) -> str:
    choices = list(map(cell_text, cell_list(column.asked.choices)))
    listed = (" | " if any("," in choice or ";" in choice for choice in choices) else ", ").join(choices)
    return column.asked.question + f" | {listed}" * bool(choices)


def _answers(review: Review, column: Column) -> list[str]:
    given = [*review.candidates(column, 0)[:50], *review.labels[column].values(), *review.current[column].commonest]
    return list(dict.fromkeys(given))
