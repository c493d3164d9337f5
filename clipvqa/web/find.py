"""The tab Find: the photos that match, and the duplicates."""

from collections.abc import Sequence

from clipvqa.errors import ClipVQAError
from clipvqa.jobs.duplicates import groups_of
from clipvqa.jobs.find import as_question, find_photos
from clipvqa.jobs.scan import list_photos
from clipvqa.web.jobs import Job
from clipvqa.web.photos import shown, shown_with
from clipvqa.web.workspace import Reply, Workspace

_MOST_GROUPS, _OF_A_GROUP = 2000, 30
_SURENESS = {0.9: "almost surely", 0.7: "probably", 0.0: "perhaps"}


def find(space: Workspace, at: str, query: str, like: Sequence[str], count: int) -> Reply:
    work = space.work(at)
    examples = [space.uploads[own].source if own in space.uploads else space.photo(own) for own in like]
    if None in examples:
        raise ClipVQAError("An example is no longer at hand. Remove it, and add it again.")

    def run(job: Job) -> Reply:
        job.total, pipeline = len(list_photos(work.folder).paths), work.pipeline
        found = find_photos(pipeline, work.folder, query, list(filter(None, examples)), count, job.tick)
        asked = as_question(query.strip(), pipeline) if query.strip() else None
        if asked and found:
            photos = [shown_with(space, work, own) for own, *_ in pipeline.scan([own.image for own in found], [asked])]
            photos = [
                own | {"words": next(w for least, w in _SURENESS.items() if own["confidence"] >= least)}
                for own in photos
            ]
        else:
            photos = [shown(space, work, own.image) | {"words": _place(n)} for n, own in enumerate(found)]
        return {"found": photos, "is_ranking": not asked, "has_more": len(found) == count}

    work.jobs.start("search", run)
    return {}


def duplicates(space: Workspace, at: str) -> Reply:
    work = space.work(at)

    def run(job: Job) -> Reply:
        job.total = len((photos := list_photos(work.folder)).paths)
        groups = groups_of(photos, work.base, job.tick)
        listed = [
            {
                "kind": own.kind,
                "size": len(own.places),
                "photos": [shown(space, work, photos.paths[n]) for n in own.places[:_OF_A_GROUP]],
            }
            for own in groups[:_MOST_GROUPS]
        ]
        return {"groups": listed, "total": len(groups), "repeats": sum(len(own.places) - 1 for own in groups)}

    work.jobs.start("search for duplicates", run)
    return {}


def _place(n: int) -> str:
    return f"number {n + 1} by likeness" if n else "the most alike"
