"""Commands that read results, on Linux: python benchmarks/result_speed.py [PART ...]

The parts are export, pick, audit and eval. Each gives seconds and peak memory at 200,000 answers and at 2,000,000, from
a long CSV and from a wide one. Run nothing else meanwhile.

Each figure is of the whole command, and is saved as soon as it is measured, so a run can go on from any part. The
results are generated: twenty questions of tiny photos. They stay in benchmarks/work. `pick` finds its pool indexed.
"""

import io
import json
import sys
from hashlib import sha256
from pathlib import Path

import numpy as np
from PIL import Image
from public_data import QUESTIONS, ROOT, TRIAL, save_result, sized, whole

from clipvqa.photos.fingerprints import fingerprint_of
from clipvqa.results import result_columns, wide_columns, wide_notes
from clipvqa.tables.cells import cell_list
from clipvqa.tables.items import Item
from clipvqa.tables.output import writing_columns

WORK = Path(TRIAL or ROOT / "benchmarks" / "work") / "result speed"
SIZES = sized((10_000, 100_000), (10, 20))  # photos
DOUBTFUL = 50  # photos, which are all that `pick` must embed
ASKED = [Item("", question) for question in QUESTIONS]


def photo(n: int) -> tuple[str, str]:
    """Its name and its fingerprint."""
    path = WORK / (name := f"photos/{n // 1000:03}/IMG_{n:06}.png")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), tuple(n.to_bytes(3))).save(data := io.BytesIO(), "png")
        path.write_bytes(data.getvalue())
    return name, fingerprint_of(sha256(path.read_bytes()).hexdigest())


def answers_of(asked: Item) -> list[str]:
    polar = asked.question.startswith(("Is", "Are"))
    return cell_list(asked.choices) or (["yes", "no"] if polar else [f"thing {n}" for n in range(200)])


def block(start: int, count: int, wide: bool) -> dict[str, list]:
    """As a scan writes it."""
    random, (names, marks) = np.random.default_rng(start), zip(*map(photo, range(start, start + count)), strict=True)
    is_doubtful = np.arange(start, start + count)[:, None] < DOUBTFUL
    sure = (random.uniform(0.6, 1, (count, len(ASKED))) - 0.4 * is_doubtful).round(6)
    said = np.stack([random.choice(answers_of(asked), count) for asked in ASKED], 1)
    if wide:
        found = {"image": names, "fingerprint": marks}
        for n, asked in enumerate(ASKED):
            found |= {asked.question: said[:, n].tolist(), f"{asked.question} confidence": sure[:, n].tolist()}
        return found
    found = {"image": np.repeat(names, len(ASKED)).tolist(), "fingerprint": np.repeat(marks, len(ASKED)).tolist()}
    found |= {"answer": said.ravel().tolist(), "confidence": sure.ravel().tolist()}
    found |= {"question": [asked.question for asked in ASKED] * count, "template": ["It is [MASK]."] * said.size}
    found["choices"] = [cell_list(asked.choices) or None for asked in ASKED] * count
    found["candidates"] = [
        json.dumps([{"answer": answer, "confidence": own}, {"answer": "other", "confidence": round(1 - own, 6)}])
        for answer, own in zip(found["answer"], found["confidence"], strict=True)
    ]
    return found


def generated(photos: int, form: str, labels: bool = False) -> Path:
    """Results, or a table of labels for all their rows."""
    path, wide = WORK / f"{photos} {form} {'labels' if labels else 'results'}.csv", form == "wide"
    first = wide_notes(ASKED) if wide else {}
    types = wide_columns(ASKED) | dict.fromkeys(first, str) if wide else result_columns(ASKED, False)
    if labels:
        kept = {"image", "question", "choices", "answer", *first, *(asked.question for asked in ASKED)}
        types = {name: kind for name, kind in types.items() if name in kept}
    if not path.exists():
        with writing_columns(path, types) as write:
            for start in range(0, photos, 1000):
                found = block(start, min(1000, photos - start), wide)
                rest = [None] * (len(found["image"]) - 1)
                write({name: [first.pop(name, None), *rest] for name in types} | found)
    return path


def run(part: str, photos: int, form: str) -> dict[str, float]:
    results = generated(photos, form)
    if part == "eval":
        return whole("eval", generated(photos, form, labels=True), "--predictions", results, "--json")
    command = {"export": ["export"], "pick": ["pick"], "audit": ["pick", "--audit", "-n", 100, "--each"]}[part]
    for _ in range(1 + (part == "pick")):  # the first fills the index
        (output := WORK / f"{part}.csv").unlink(missing_ok=True)
        found = whole(*command, results, "-o", output, f"--cache-dir={WORK / 'cache'}")
    return found


def memory(part: str, form: str) -> dict:
    few, many = (run(part, photos, form) for photos in SIZES)
    return {"200,000 answers": few, "2,000,000": many, "ratio of GB": round(many["GB"] / (few["GB"] or 1), 2)}


if __name__ == "__main__":
    WORK.mkdir(parents=True, exist_ok=True)
    for part in sys.argv[1:] or ["export", "pick", "audit", "eval"]:
        for form in ("long", "wide"):
            print(name := f"{part}, {form}", found := memory(part, form), flush=True)
            save_result("result_speed.json", name, found)
