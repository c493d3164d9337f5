"""The tables of the TAP-C paper, by one command: python benchmarks/paper.py --model ViT-B-16 --vqa FOLDER

--vqa FOLDER      holds VQA v2 as it is downloaded: its four JSON files of train and val, and train2014 and val2014.
--snli-ve FOLDER  holds snli_ve_train.jsonl, snli_ve_test.jsonl and flickr30k-images.

Without either, it takes the public samples of both. It runs on a GPU if there is one. A run that is stopped goes on
from the cache, and each finished row is kept in results/paper.json under the run's options.
"""

import argparse
import random
import tempfile
from pathlib import Path

import numpy as np
from experiments import figure, once, points, tuned
from public_data import SHARED, labelled, sized

from clipvqa import Entailer, Pipeline, train_entailment
from clipvqa.encoders.registry import SIGLIP
from clipvqa.evaluation.metrics import MIX, answer_type
from clipvqa.research.entailment.pairs import read_labelled_pairs
from clipvqa.tables.items import read_annotations, read_items
from clipvqa.tables.vocabulary import default_vocabulary

FILE = "paper.json"
METHODS = {"full": "full tuning", "bitfit": "BitFit", "binor": "BiNor"}


def vqa_rows(folder: Path | None, split: str) -> list:
    if not folder:
        return labelled("vqa", split)
    items = read_items(folder / f"v2_OpenEnded_mscoco_{split}2014_questions.json", folder / f"{split}2014")
    return list(zip(items, read_annotations(folder / f"v2_mscoco_{split}2014_annotations.json", items), strict=True))


def scored(pipeline: Pipeline, rows: list) -> dict:
    scores, types = points(pipeline, rows), np.array([answer_type(label) for _, label in rows])
    by_type = {kind: round(100 * float(scores[types == kind].mean()), 1) for kind in MIX if kind in types}
    return by_type | {"all": figure(rows, scores)}


def vqa(options: argparse.Namespace, run: str) -> None:
    rows = vqa_rows(options.vqa, "val")
    random.Random(0).shuffle(rows)
    rows = sorted(rows[: options.rows], key=lambda row: str(row[0].image))
    vocabulary = [answer for answer in default_vocabulary() if answer not in ("yes", "no")][: options.unfiltered]
    own = {"model": options.model, "t5": options.t5, "template_method": options.template_method}
    tapc = Pipeline("tapc", keep=options.keep, **own)
    runs = {
        "QIP": lambda: Pipeline("qip", model=options.model, vocab=vocabulary),
        "TAP-C": lambda: tapc,
        "without the answer filter": lambda: Pipeline("tapc", vocab=vocabulary, keep=len(vocabulary), **own),
        "templates by the parser alone": lambda: Pipeline(
            "tapc", keep=options.keep, **own | {"template_method": "parse"}
        ),
    }
    train = vqa_rows(options.vqa, "train") if options.shots else []
    for k in options.shots:
        for method in options.methods:
            how = {"method": method, "shots": k, "demonstrations": "yes", "last_blocks": options.last_blocks}
            runs[f"{METHODS[method]}, K = {k}"] = lambda how=how: tuned(f"{run} {how}", train, tapc, **how)
    found = {name: once(FILE, f"{run}: {name}", lambda own=own: scored(own(), rows)) for name, own in runs.items()}
    print(f"\n| VQA v2 val, {len(rows):,} questions | yes/no | number | other | all |\n" + "| --- " * 5 + "|")
    for name, row in found.items():
        print(f"| {name} | {' | '.join(str(row.get(kind, '-')) for kind in MIX)} | {row['all']['accuracy']:.1f} |")


def entailment(options: argparse.Namespace, run: str) -> None:
    folder, pipeline = options.snli_ve, Pipeline(model=options.model)
    train, test = (
        folder / f"snli_ve_{split}.jsonl" if folder else SHARED / "data" / "snli_ve" / f"{split}.jsonl"
        for split in ("train", "test")
    )

    def measure() -> float:
        rows = read_labelled_pairs(test, "image", folder and folder / "flickr30k-images")
        pairs, labels = zip(*(row for row in rows if row[1]), strict=True)
        with tempfile.TemporaryDirectory() as top:
            train_entailment(train, head := Path(top, "head"), pipeline=pipeline)
            found = [own.label for own in Entailer(head, pipeline).predict_pairs(pairs)]
        return round(100 * float(np.mean(np.array(found) == np.array(labels))), 1)

    accuracy = once(FILE, f"{run}: SNLI-VE", measure)
    print(f"\n| SNLI-VE test | accuracy |\n| --- | --- |\n| trained on texts, given images | {accuracy} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="vqa, entailment, or by default those whose data is given")
    parser.add_argument("--vqa", type=Path)
    parser.add_argument("--snli-ve", type=Path)
    parser.add_argument("--model", default=SIGLIP, help="the paper has ViT-B-16 and RN50x16")
    parser.add_argument("--t5")
    parser.add_argument("--template-method", default="generate")
    parser.add_argument("--keep", type=int, help="answers that the filter keeps")
    parser.add_argument("--unfiltered", type=int, default=sized(None, 4), help="without it, only so many answers")
    parser.add_argument("--rows", type=int, help="only so many questions, in a seeded order")
    parser.add_argument("--shots", type=int, nargs="*", default=[1, 4, 16, 32])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=sized(list(METHODS), ["binor"]))
    parser.add_argument("--last-blocks", type=int, help="the paper trains all")
    options = parser.parse_args()
    if set(options.parts) - {"vqa", "entailment"}:
        parser.error("the parts are vqa and entailment")
    if missing := [folder for folder in (options.vqa, options.snli_ve) if folder and not folder.is_dir()]:
        parser.error(f"{missing[0]} is no folder")
    named = {
        name: value for name, value in vars(options).items() if value and name not in ("parts", "shots", "methods")
    }
    run = ", ".join(
        f"{name} {Path(value).name if name in ('vqa', 'snli_ve') else value}" for name, value in named.items()
    )
    given = [name for name, folder in (("vqa", options.vqa), ("entailment", options.snli_ve)) if folder]
    for part in options.parts or given or ("vqa", "entailment"):
        {"vqa": vqa, "entailment": entailment}[part](options, run)
