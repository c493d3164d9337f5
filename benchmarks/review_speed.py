"""What the page costs on a large folder, without the browser: python benchmarks/review_speed.py [--photos 100000]

It is the page's own scan of generated photos with 20 questions, of which 500 rows are labelled. Ten of the questions
are given boxes for a fifth of the photos. Times are the median of three. Run nothing else meanwhile.
"""

import argparse
import json
import random
import resource
import statistics
import time

from index_speed import CACHE, generated
from public_data import QUESTIONS, save_result, sized, timed

from clipvqa.jobs.plan import columns_of
from clipvqa.learning.labels.label_files import asked_row, write_picks
from clipvqa.tables.output import writing_rows
from clipvqa.tables.result_files import ResultFile
from clipvqa.web import folder as folder_tab
from clipvqa.web import review as tab
from clipvqa.web import trust
from clipvqa.web.state import state
from clipvqa.web.workspace import Workspace, scan_path

SETTINGS = {"cache_dir": CACHE, "precision": "fp32"}
BOXES = json.dumps([{"name": "person", "box": [10, 20, 300, 400], "probability": 0.875, "meets": True}] * 2)


def seconds(work) -> float:
    return round(statistics.median(timed(work)[1] for _ in range(3)), 2)


def scan(at: str, path) -> None:
    space = Workspace(SETTINGS, None)
    folder_tab.change_questions(space, at, None, "\n".join(QUESTIONS))
    folder_tab.scan(space, at, is_sure=True)
    while space.work(at).jobs.last.running:
        time.sleep(0.2)
    results = ResultFile(path)
    boxed = [f"{column.name} objects" for column in results.columns[:10]]
    header = [*dict.fromkeys(name for row in results.rows() for name in row), *boxed]
    with writing_rows(path, header) as write:
        for n, row in enumerate(results.rows()):
            write(row | dict.fromkeys(boxed, None if n % 5 else BOXES))


def measure(photos: int) -> dict:
    at = str(folder := generated(photos))
    if not scan_path(folder).exists():
        scan(at, scan_path(folder))
    results, path = ResultFile(scan_path(folder)), folder.with_suffix(".answers.labels.csv")
    folder.with_suffix(".answers.sample.csv").unlink(missing_ok=True)
    labelled = [(c, n) for c in results.columns for n in random.Random(0).sample(range(photos), sized(25, 5))]
    write_picks(path, [asked_row(results, column, n, path) | {"answer": column.answer(n)} for column, n in labelled])
    asked, rows, space = vars(next(iter(columns_of(results)))), iter(range(photos)), Workspace(SETTINGS, None)

    def listed(show: str, question: dict | None, answer: str = "") -> None:
        tab.rows(space, at, question, show, answer, 1, [])

    def label() -> None:
        tab.label(space, at, (space.work(at).version, 0, next(rows)), "yes", [], False)

    found = {"open": seconds(lambda: (space.works.clear(), state(space, at)))}
    found |= {"label": seconds(label), "filter": seconds(lambda: listed("unlabelled", None, "yes"))}
    for name, question in {"one question": asked, "all questions": None}.items():
        found[f"first picks, {name}"] = round(timed(lambda own=question: listed("next", own))[1], 2)
        found[f"label and pick anew, {name}"] = seconds(lambda own=question: (label(), listed("next", own)))
    found["draw a sample"] = seconds(lambda: trust.draw(space, at, asked, 100))
    found["its next rows"] = seconds(lambda: listed("sample", asked))
    return found | {"GB": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 2)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=100_000)
    photos = parser.parse_args().photos
    print(found := measure(photos))
    save_result("review_speed.json", f"{photos} photos", found)
