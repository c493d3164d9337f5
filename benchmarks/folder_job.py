"""Questions about a folder: python benchmarks/folder_job.py [--split train] [--model NAME] [--profile FILE]

Precision, recall, F1 and average precision are means over the questions with five positives or more. Choose settings
with --split train. A run with the bundled profile is saved in results/folder_job.json.
"""

import argparse
import csv
from statistics import mean

import numpy as np
from altered import altered_table
from public_data import SHARED, save_result, sized

from clipvqa import Pipeline
from clipvqa.evaluation.metrics import evaluate
from clipvqa.evaluation.questions import Outcome, by_question
from clipvqa.prompting.english import with_article
from clipvqa.tables.items import read_labelled

FIGURES = ("accuracy", "majority", "precision", "recall", "f1", "average_precision")
PERSON = [
    "Is there a person?",
    "Is there a person in the photo?",
    "Are there any people?",
    "Can you see anyone?",
    "Does this picture contain a human? Please answer yes or no.",
]
WORDINGS = [
    "Is there {}?",
    "Can you see {} in this picture?",
    "Does the image contain {}?",
    "Is {} visible?",
    "Question: Is there {} in the photo? Answer:",
]


def wide(name: str, split: str) -> tuple[list, dict[str, list[str]]]:
    """The photos, and each question's labels."""
    path = SHARED / "data" / name / f"{split}.csv"
    (_, photos), *columns = (
        (column[0], column[1:]) for column in zip(*csv.reader(path.read_text().splitlines()), strict=True)
    )
    return [path.parent / photo for photo in photos], dict(columns)


def asked(pipeline: Pipeline, photos: list, questions: list[str]) -> list[tuple]:
    """Each question's answers."""
    return list(zip(*pipeline.scan(photos, questions, top_k=1), strict=True))


def entries(answers: list[tuple], labels: list) -> list[dict]:
    return by_question(
        [
            Outcome(found.question, label, found.answer, (found.answer, found.confidence), found.answer == label)
            for column, own in zip(answers, labels, strict=True)
            for found, label in zip(column, own, strict=True)
        ]
    )


def means(found: list[dict]) -> dict:
    judged = [entry for entry in found if entry["positives"] >= sized(5, 0)]
    return {"questions": len(judged)} | {name: round(mean(e[name] or 0 for e in judged), 1) for name in FIGURES}


def measure(pipeline: Pipeline, split: str) -> dict:
    found = {}
    for name in ("logic", "objects"):
        photos, labels = wide(name, split)
        answers = asked(pipeline, photos, list(labels))
        each = entries(answers, list(labels.values()))
        found[name] = means(each)
        found[f"{name}, F1 by question"] = {entry["question"]: entry["f1"] for entry in each}

    chance = np.array([[a.confidence if a.answer == "yes" else 1 - a.confidence for a in column] for column in answers])
    middle, true = (chance >= 0.6) & (chance <= 0.9), np.array(list(labels.values())) == "yes"
    found["probability of yes from 0.6 to 0.9"] = {
        "rows": int(middle.sum()),
        "mean": round(float(chance[middle].mean()), 3),
        "share of yes": round(float(true[middle].mean()), 3),
    }
    found["person, F1"] = [e["f1"] for e in entries(asked(pipeline, photos, PERSON), [labels[PERSON[0]]] * len(PERSON))]
    things = [with_article(column[0].logic) for column in answers[1::4]]
    worded = asked(pipeline, photos, [wording.format(thing) for thing in things for wording in WORDINGS])
    given = np.array([[a.answer for a in column] for column in worded]).reshape(len(things), len(WORDINGS), -1)
    found["wordings that agree, %"] = round(100 * float((given == given[:, :1]).all(1).mean()), 2)

    items, truths = zip(*read_labelled(altered_table(split)), strict=True)
    report = evaluate(items, truths, [result.answer for result in pipeline.answer_many(items)])
    found["qualities, balanced accuracy"] = {entry["question"]: entry["accuracy"] for entry in report.by_question}
    photos, labels = wide("waste", split)
    (waste,) = entries(asked(pipeline, photos, list(labels)), list(labels.values()))
    return found | {"waste": {name: waste[name] for name in ("accuracy", "majority", "macro_f1", "confusions")}}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["train", "val"], default="val")
    parser.add_argument("--model")
    parser.add_argument("--profile")
    options = parser.parse_args()
    pipeline = Pipeline(model=options.model, profile=options.profile)
    results = measure(pipeline, options.split)
    for name, result in results.items():
        print(f"{name}: {result}")
    if not options.profile:
        save_result("folder_job.json", f"{pipeline.recipe.embedder.name}, {options.split}", results)
