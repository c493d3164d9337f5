"""What the page's Review tab costs on 100,000 rows, without the browser: python benchmarks/review_speed.py

The rows are a scan of 5,000 generated photos of 1,600 x 1,200 pixels with 20 questions, of which 500 are labelled
already. Times are the process's own processor seconds, the median of three. Run nothing else meanwhile.
"""

import os
import random
import resource
import statistics
import tempfile
import time
from pathlib import Path

from PIL import Image
from public_data import save_result

from clipvqa.data.output import writing_rows
from clipvqa.labeling.review import Review
from clipvqa.web.review import Desk

PHOTOS, QUESTIONS, LABELS = 5000, 20, 500
ANSWERS = ["red", "green", "blue", "white", "black"]


def write_scan(top: Path) -> Path:
    rng = random.Random(0)
    Image.effect_mandelbrot((1600, 1200), (-2, -1, 1, 1), 50).convert("RGB").save(top / "photo.jpg")
    for photo in range(PHOTOS):
        os.link(top / "photo.jpg", top / f"{photo}.jpg")
    asked = [
        {"image": f"{n}.jpg", "question": f"What color is car {q}?"} for n in range(PHOTOS) for q in range(QUESTIONS)
    ]
    with writing_rows(top / "out.csv", ["image", "question", "answer", "confidence", "candidates"]) as write:
        for row in asked:
            ranked = zip(rng.sample(ANSWERS, 5), sorted((rng.random() for _ in ANSWERS), reverse=True), strict=True)
            candidates = [{"answer": answer, "confidence": round(share, 6)} for answer, share in ranked]
            write(row | candidates[0] | {"candidates": candidates})
    with writing_rows(top / "out.labels.csv", ["image", "question", "answer"]) as write:
        for row in rng.sample(asked, LABELS):
            write(row | {"answer": "red"})
    return top / "out.csv"


def seconds(work) -> float:
    def once() -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return round(statistics.median(once() for _ in range(3)), 2)


with tempfile.TemporaryDirectory() as name:
    results = write_scan(Path(name))
    found = {"open": seconds(lambda: Review(results))}
    desk = Desk(Review(results), {}, None)
    view = desk._filtered("", "", 1)[0]
    colors = iter(ANSWERS)
    found |= {
        "filter": seconds(lambda: desk._filtered("", next(colors), 0.8)),
        "next page": seconds(lambda: desk._turn(1, view)),
        "correct": seconds(lambda: desk._correct(view, view.places[view.at], "red")),
        "GB": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 2),
    }
    save_result("review_speed.json", f"{PHOTOS * QUESTIONS} rows", found)
    print(found)
