"""Fit the second look's scalars on the training splits: python benchmarks/fit_things.py [-o FILE]

It fits `box` and `crop` on scenes and aquarium, `instance` and `spread` on their counts, and `has` and `small` on site.
It keeps `doubt`, `tags` and `subject`, which are thresholds: judge those by single_things.py --split train.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from folder_job import wide
from public_data import RESULTS, TRIAL
from scipy.optimize import minimize
from single_things import CLOSE, rows_of

from clipvqa import Item
from clipvqa.base.arrays import log_softmax, sigmoid
from clipvqa.photos.images import open_picture
from clipvqa.scoring.conditions import Instances
from clipvqa.scoring.engine import meet
from clipvqa.scoring.sight import SCALARS_FILE

LEAN = 0.5  # toward yes, as a logit, where a crop decides: F1 is best from a chance of about 0.4
SEVERAL = 3.5  # the weight of a count over 1. Most are 1, and people count where there are more.
SCALARS = CLOSE.recipe.looker.scalars


def looked_at(name: str) -> tuple:
    photos, labels = wide(name, "train")
    questions = CLOSE.compile([Item("", question) for question in labels])
    views = questions[0].embedder.photos.of(list(map(open_picture, photos)))
    return photos, dict(zip(questions, labels.values(), strict=True)), questions[0].sight(meet(questions, views))


def design(part: str, evidence: dict) -> np.ndarray:
    return np.column_stack(np.broadcast_arrays(*(evidence.get(name, 1.0) for name in SCALARS[part])))


def fit(loss, *parts: str) -> None:
    start = np.array([weight for part in parts for weight in SCALARS[part].values()])
    found = iter(minimize(lambda weights: loss(weights) + 0.02 * weights @ weights, start).x.round(2).tolist())
    for part in parts:
        SCALARS[part] = {name: next(found) for name in SCALARS[part]}


def cross_entropy(logits: np.ndarray, true: np.ndarray) -> float:
    return (np.logaddexp(0, logits) - true * logits).sum()


def presence(sets: dict) -> None:
    doubt, rows, near = SCALARS["doubt"], [], []
    for _, labels, sight in sets.values():
        for question, true in labels.items():
            first = sight.first(thing := question.things[0])[1]
            if len(photos := np.flatnonzero((first > doubt["low"]) & (first < doubt["high"]))):
                rows.append(
                    (
                        sight,
                        thing,
                        photos,
                        *sight.box_evidence(thing, thing, photos.tolist()),
                        np.array(true)[photos] == "yes",
                    )
                )
    inputs, true = np.vstack([design("box", row[3]) for row in rows]), np.concatenate([row[5] for row in rows])
    fit(lambda weights: cross_entropy(inputs @ weights, true), "box")
    for sight, thing, photos, evidence, boxes, own in rows:
        if (still := abs(logits := sight.with_boxes(evidence)) < doubt["crop"]).any():
            crops = sight.in_squares(thing, photos[still].tolist(), boxes[still])
            near.append((design("crop", {"box": logits[still], "crop": crops}), own[still]))
    if near:
        inputs, true = map(np.concatenate, zip(*near, strict=True))
        fit(lambda weights: cross_entropy(inputs @ weights, true), "crop")
        SCALARS["crop"]["bias"] = round(SCALARS["crop"]["bias"] + LEAN, 2)


def counts(sets: dict) -> None:
    """By the error of the expected count, which needs no true box."""
    rows, true = [], []
    for name, (photos, _, sight) in sets.items():
        place, wanted = {photo.name: n for n, photo in enumerate(photos)}, defaultdict(dict)
        for item, label in rows_of(f"{name}/train.counts", None):
            if Path(item.image).name in place:
                wanted[CLOSE.recipe.queries([item])[0].meaning.sought.thing.name][place[Path(item.image).name]] = int(
                    label
                )
        for thing, labels in wanted.items():
            rows += [design("instance", own)[1:] for _, own in sight.instance_evidence(thing, list(labels)).values()]
            true += labels.values()
    inputs, owners, true = np.vstack(rows), np.repeat(range(len(rows)), list(map(len, rows))), np.array(true)

    def expected(weights: np.ndarray) -> np.ndarray:
        return 1 + np.bincount(owners, sigmoid(inputs @ weights), len(true))

    fit(
        lambda weights: np.where(true > 1, SEVERAL, 1) @ np.sqrt((expected(weights) - true) ** 2 / true + 0.1),
        "instance",
    )
    found = expected(np.array(list(SCALARS["instance"].values()))).round()[:, None]

    def gap(spread: float) -> float:
        """Between the mean confidence and the share that is right."""
        sure = np.exp(log_softmax(-abs(np.arange(1, 101) - found) / (spread * found**0.75))).max(1)
        return abs(sure.mean() - (found[:, 0] == true).mean())

    SCALARS["spread"]["counts"] = round(float(min(np.arange(0.2, 2, 0.02), key=gap)), 2)


def having() -> None:
    """From the labels of whole photos: each takes its likeliest offender."""
    photos, labels, sight = looked_at("site")
    people, rows = Instances(sight, "person", range(len(photos))), []
    for question, true in labels.items():
        if question.has_crops:
            rows.append(
                (design("has", people.has_evidence(question.sought[0].condition.things[0])), np.array(true) == "yes")
            )
    sizes = design("small", people.size_evidence)

    def loss(weights: np.ndarray) -> float:
        total = 0.3 * weights @ weights
        for inputs, true in rows:
            best = np.full(len(photos), -9.0)
            np.maximum.at(best, people.owners, np.minimum(sizes @ weights[-2:], 0) - inputs @ weights[:-2])
            total += cross_entropy(best, true)
        return total

    fit(loss, "has", "small")
    SCALARS["has"]["bias"] = round(SCALARS["has"]["bias"] - LEAN, 2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-o", "--output", type=Path, default=RESULTS / SCALARS_FILE.name if TRIAL else SCALARS_FILE)
    output, sets = parser.parse_args().output, {name: looked_at(name) for name in ("scenes", "aquarium")}
    presence(sets)
    counts(sets)
    having()
    output.write_text("{\n" + ",\n".join(f' "{part}": {json.dumps(own)}' for part, own in SCALARS.items()) + "\n}\n")
    print(output.read_text())
