"""The tables of the TAP-C paper, by one command: python benchmarks/paper.py --model ViT-B-16 --vqa FOLDER

--vqa FOLDER      holds VQA v2 as it is downloaded: its four JSON files of train and val, and train2014 and val2014.
--snli-ve FOLDER  holds snli_ve_train.jsonl, snli_ve_test.jsonl and flickr30k-images.

Without either, it takes the public samples of both. It runs on a GPU if there is one. A run that is stopped goes on
from the cache, and each finished row is kept in results/paper.json under the run's options.
"""

import argparse
import random
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
from experiments import figure, once, points, share_frozen_blocks, shown, tuned
from public_data import SHARED, labelled, sized

from clipvqa import Entailer, Pipeline, train_entailment
from clipvqa.base.digests import digest
from clipvqa.encoders.registry import SIGLIP
from clipvqa.evaluation.metrics import MIX, answer_type
from clipvqa.learning.training.settings import LAST_BLOCKS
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


def tapc(options: argparse.Namespace, **changes) -> Pipeline:
    own = {name: getattr(options, name) for name in ("model", "t5", "template_method", "keep")}
    return Pipeline("tapc", **own | changes)


def table(options: argparse.Namespace, run: str, pipelines: dict) -> None:
    """A row for each of `pipelines`, which are made only if their row is not yet saved."""
    rows = vqa_rows(options.vqa, "val")
    random.Random(0).shuffle(rows)
    rows = sorted(rows[: options.rows], key=lambda row: str(row[0].image))
    types, plain = np.array([answer_type(label) for _, label in rows]), cache(lambda: points(tapc(options), rows))

    def measure(name: str) -> dict:
        scores = points(pipelines[name](), rows) if name in pipelines else plain()
        by_type = {kind: round(100 * float(scores[types == kind].mean()), 1) for kind in MIX if kind in types}
        return by_type | {"all": figure(rows, scores), "gain": figure(rows, scores - plain())}

    found = {name: once(FILE, f"{run}: {name}", partial(measure, name)) for name in ("TAP-C", *pipelines)}
    print(f"\n| VQA v2 val, {len(rows):,} questions | yes/no | number | other | all | against TAP-C |")
    print("| --- " * 6 + "|")
    for name, row in found.items():
        cells = [name, *(row.get(kind, "-") for kind in MIX), row["all"], row["gain"] if name in pipelines else ""]
        print(f"| {' | '.join(map(shown, cells))} |")


def zero_shot(options: argparse.Namespace, run: str) -> None:
    vocabulary = [answer for answer in default_vocabulary() if answer not in ("yes", "no")][: options.unfiltered]
    pipelines = {
        "QIP": partial(Pipeline, "qip", model=options.model, vocab=vocabulary),
        "without the answer filter": partial(tapc, options, vocab=vocabulary, keep=len(vocabulary)),
        "templates by the parser alone": partial(tapc, options, template_method="parse"),
    }
    table(options, run, pipelines)


def shots(options: argparse.Namespace, run: str) -> None:
    train, base = vqa_rows(options.vqa, "train"), tapc(options)
    if options.last_blocks == LAST_BLOCKS and not options.vqa:  # the official files would fill a disk
        share_frozen_blocks(base)

    def learned(k: int, method: str) -> Pipeline:
        how = {"method": method, "shots": k, "demonstrations": "yes", "last_blocks": options.last_blocks}
        how["learning_rate"] = None if method == "full" else options.learning_rate
        return tuned(digest([run, how]), train, base, **how)

    names = {f"{METHODS[method]}, K = {k}": (k, method) for k in options.shots for method in options.methods}
    table(options, run, {name: partial(learned, *own) for name, own in names.items()})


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


PARTS = {"zero-shot": zero_shot, "shots": shots, "entailment": entailment}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"{', '.join(PARTS)}; by default those whose data is given")
    parser.add_argument("--vqa", type=Path)
    parser.add_argument("--snli-ve", type=Path)
    parser.add_argument("--model", default=SIGLIP, help="the paper has ViT-B-16 and RN50x16")
    parser.add_argument("--t5")
    parser.add_argument("--template-method", default="generate")
    parser.add_argument("--keep", type=int, help="answers that the filter keeps")
    parser.add_argument("--unfiltered", type=int, default=sized(None, 4), help="without it, only so many answers")
    parser.add_argument("--rows", type=int, help="only so many questions, in a seeded order")
    parser.add_argument("--shots", type=int, nargs="+", default=[1, 4, 16, 32])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=sized(list(METHODS), ["binor"]))
    parser.add_argument("--last-blocks", type=int, help="the paper trains all")
    parser.add_argument("--learning-rate", type=float, help="of BiNor and BitFit")
    options = parser.parse_args()
    if set(options.parts) - set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    if missing := [folder for folder in (options.vqa, options.snli_ve) if folder and not folder.is_dir()]:
        parser.error(f"{missing[0]} is no folder")
    named = {
        name: value for name, value in vars(options).items() if value and name not in ("parts", "shots", "methods")
    }
    run = ", ".join(
        f"{name} {Path(value).name if name in ('vqa', 'snli_ve') else value}" for name, value in named.items()
    )
    given = [name for name in PARTS if (options.snli_ve if name == "entailment" else options.vqa)]
    for part in options.parts or given or PARTS:
        PARTS[part](options, run)
