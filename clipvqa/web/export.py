"""The tab Export."""

from dataclasses import asdict

from clipvqa.errors import ClipVQAError
from clipvqa.jobs import export as exporting
from clipvqa.jobs.copying import copy_photos, others_in
from clipvqa.jobs.final import final_answers
from clipvqa.learning.training.teaching import apply_again
from clipvqa.store.outputs import InTheWay, Outputs
from clipvqa.tables.items import Item
from clipvqa.tables.output import check_format
from clipvqa.web.jobs import Job
from clipvqa.web.workspace import Reply, Workspace, typed_path

_OPTIONS = {"table": "output", "report": "output", "copy": "copy_to", "boxes": "coco"}


def export(space: Workspace, at: str, kind: str, path: str, chosen: Reply, overwrite: bool) -> Reply:
    """`chosen` has the conditions, any photos from Find, and the options that all kinds share."""
    work, target = space.work(at), typed_path(path)
    files, photos = work.files, chosen["photos"] and [space.photo(token) for token in chosen["photos"]]
    if photos and None in photos:
        raise ClipVQAError("The photos from Find are no longer at hand. Search again, or remove them here.")
    if kind != "keywords" and not path.strip():
        raise ClipVQAError("Say where it should be saved.")
    if kind in ("table", "report") and check_format(target, ".html").endswith("html") != (kind == "report"):
        raise ClipVQAError("A report's name ends in .html, and a spreadsheet's in .xlsx or .csv.")
    if kind in ("table", "report", "boxes"):
        try:
            Outputs([files.results, files.labels, files.audit, files.taught], overwrite, space.cache_dir).file(target)
        except InTheWay:
            return {"exists": str(target)}

    def copy_found(_: Job) -> Reply:
        done = copy_photos(items := [Item(photo, "") for photo in photos], work.folder, target)
        counts = dict(zip(("copied", "present", "failed"), done, strict=True))
        return counts | {"others": others_in(target, items, work.folder), "kind": kind, "path": str(target)}

    def run(_: Job) -> Reply:
        (review := work.require_review()).refresh()
        apply_again(review, work.base)
        where, least = [f"{question}={answer}" for question, answer in chosen["where"]], chosen["least"]
        if where and not len(final_answers(review.answered, review.labelled, where, least).photos):
            raise ClipVQAError("No photo meets these conditions, so nothing was saved.")
        tables = (review.sample.table, review.table)
        labels = [typed_path(chosen["audit"])] if chosen["audit"].strip() else []
        labels += [table.path for table in tables if any(own.answer and own.places for own in table.entries)]
        options: Reply = {"labels": labels, "blank": "skip", "where": where, "min_confidence": least, "photos": photos}
        options |= {"distinct": chosen["distinct"], "title": chosen["title"] or None, "overwrite": overwrite}
        options |= {_OPTIONS[kind]: target} if kind in _OPTIONS else {}
        xmp = kind == "keywords" or (kind == "copy" and chosen["with_keywords"])
        done = exporting.export(review.answered, xmp=xmp, cache_dir=space.cache_dir, **options)
        return asdict(done) | {"photos": len(done.photos), "kind": kind, "path": str(target)}

    is_plain = kind == "copy" and not (chosen["where"] or chosen["distinct"] or chosen["with_keywords"])
    work.jobs.start("export", copy_found if photos and is_plain else run)
    return {}
