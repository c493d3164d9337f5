"""What the page's Review tab costs on 100,000 rows, without the browser: python benchmarks/review_speed.py

The rows are a scan of 5,000 generated photos with 20 questions, of which 500 are labelled already. Times are the median
of three. Run nothing else meanwhile.
"""

import argparse
import random
import resource
import statistics

from index_speed import CACHE, FP32, generated, scan
from public_data import QUESTIONS, ROOT, save_result, timed

from clipvqa.learning.labels.label_files import asked_row, write_picks
from clipvqa.web import review as tab
from clipvqa.web.workspace import Workspace


def seconds(work) -> float:
    return round(statistics.median(timed(work)[1] for _ in range(3)), 2)


def measure(photos: int) -> dict:
    scan(ROOT, folder := generated(photos), QUESTIONS, "--wide", *FP32)
    for earlier in folder.parent.glob(f"{folder.name}.*labels*"):
        earlier.unlink()
    space = Workspace({"cache_dir": CACHE, "precision": "fp32"}, None)
    found = {"open": seconds(lambda: space.open(folder.with_suffix(".parquet")))}
    results, path = space.review.results, space.review.files.labels
    labelled = [
        (column, n) for column in results.columns for n in random.Random(0).sample(range(photos), photos // 200 or 1)
    ]
    write_picks(path, [asked_row(results, column, n, path) | {"answer": column.answer(n)} for column, n in labelled])
    rows = iter(range(photos))

    def listed(show: str, column: int | None) -> None:
        tab.rows(space, space.version, column, show, "", 1, [])

    def label() -> None:
        tab.label(space, space.version, [0, next(rows)], "yes")

    found |= {"filter": seconds(lambda: listed("unlabelled", None)), "label": seconds(label)}
    found["label and pick anew"] = seconds(lambda: (label(), listed("next", 0)))
    found["label and pick anew, all questions"] = seconds(lambda: (label(), listed("next", None)))
    return found | {"GB": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 2)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=5000, help="only the default is saved")
    photos = parser.parse_args().photos
    print(found := measure(photos))
    if photos == 5000:
        save_result("review_speed.json", "100000 rows", found)
