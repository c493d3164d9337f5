"""The tables of the TAP-C paper, by one command: python benchmarks/paper.py --model ViT-B-16 --vqa FOLDER

--vqa FOLDER      holds VQA v2 as it is downloaded: its four JSON files of train and val, and train2014 and val2014.
--snli-ve FOLDER  holds snli_ve_train.jsonl, snli_ve_test.jsonl and flickr30k-images.

Without either, it takes the public samples of both. It runs on a GPU if there is one. A run that is stopped goes on
where it was, from the folder "benchmark scores" beside the cache. Each finished row is kept under its options, in
results/paper.json, or for the official files in results/paper_official.json. Delete both to measure anew.
"""

import argparse
import json
import random
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
from experiments import figure, once, share_frozen_blocks, shown, tuned
from public_data import SHARED, labelled, sized

from clipvqa import ClipVQAError, Entailer, Pipeline, train_entailment
from clipvqa.base.digests import digest
from clipvqa.base.writing import replacing_bytes
from clipvqa.encoders.registry import SIGLIP
from clipvqa.evaluation.metrics import MIX, answer_type, score
from clipvqa.learning.training.settings import LAST_BLOCKS
from clipvqa.research.entailment.pairs import read_labelled_pairs
from clipvqa.store.cache import Cache
from clipvqa.tables.items import read_annotations, read_items
from clipvqa.tables.vocabulary import default_vocabulary

METHODS = {"full": "full tuning", "bitfit": "BitFit", "binor": "BiNor"}
CHUNK = 200  # questions, whose scores are saved together
MODEL = ("model", "device", "precision")
TAPC = (*MODEL, "t5", "template_method", "keep")


def given(options: argparse.Namespace, *names: str) -> dict:
    return {name: value for name in names if (value := getattr(options, name))}


def key(options: argparse.Namespace, *names: str) -> str:
    """The options that a result depends on. A folder is known by its name, and a digest of its whole path."""
    return ", ".join(
        f"{name} {f'{value.name} {digest(str(value.resolve()))[:6]}' if isinstance(value, Path) else value}"
        for name, value in given(options, *names).items()
    )


def saved(options: argparse.Namespace, name: str, measure) -> dict:
    return once("paper_official.json" if options.vqa or options.snli_ve else "paper.json", name, measure)


def check(results: list) -> list:
    """A failed row counts as wrong, but many would make the figure meaningless."""
    if errors := [result.error for result in results if result.error]:
        message = f"{len(errors)} of {len(results)} rows failed. The first: {errors[0]}"
        if len(errors) > max(1, len(results) / 50):
            raise ClipVQAError(message)
        print(message, file=sys.stderr)
    return results


@cache
def vqa_rows(folder: Path | None, split: str) -> list:
    if not folder:
        return labelled("vqa", split)
    items = read_items(folder / f"v2_OpenEnded_mscoco_{split}2014_questions.json", folder / f"{split}2014")
    if missing := {item.image for item in items if not Path(item.source).is_file()}:
        raise ClipVQAError(f"{folder / f'{split}2014'} lacks {len(missing):,} photos, such as {min(missing)}.")
    return list(zip(items, read_annotations(folder / f"v2_mscoco_{split}2014_annotations.json", items), strict=True))


def scores_of(name: str, make, rows: list) -> np.ndarray:
    """The pipeline is made only if some scores are not yet saved."""
    found, pipeline = [], cache(make)
    for start in range(0, len(rows), CHUNK):
        if not (path := Cache().path.parent / "benchmark scores" / digest([name, start])).exists():
            items, labels = zip(*rows[start : start + CHUNK], strict=True)
            answers = check(list(pipeline().answer_many(items)))
            with replacing_bytes(path) as file:
                file.write(json.dumps([score(a.answer, own) for a, own in zip(answers, labels, strict=True)]).encode())
        found += json.loads(path.read_bytes())
    return np.array(found)


def tapc(options: argparse.Namespace, **changes) -> Pipeline:
    return Pipeline("tapc", **given(options, *TAPC) | changes)


def table(options: argparse.Namespace, pipelines: dict, *more: str) -> None:
    """TAP-C and a row for each of `pipelines`, which also depend on `more` options."""
    rows = list(vqa_rows(options.vqa, "val"))
    random.Random(0).shuffle(rows)
    rows = sorted(rows[: options.rows], key=lambda row: str(row[0].image))
    types, own = np.array([answer_type(label) for _, label in rows]), ("vqa", "rows", *TAPC)
    keys = {"TAP-C": f"{key(options, *own)}: TAP-C"} | {n: f"{key(options, *own, *more)}: {n}" for n in pipelines}
    makers = {"TAP-C": partial(tapc, options)} | pipelines

    def measure(name: str) -> dict:
        scores, plain = (scores_of(keys[n], makers[n], rows) for n in (name, "TAP-C"))
        by_type = {kind: round(100 * float(scores[types == kind].mean()), 1) for kind in MIX if kind in types}
        return by_type | {"all": figure(rows, scores), "gain": figure(rows, scores - plain)}

    found = {name: saved(options, keys[name], partial(measure, name)) for name in makers}
    print(f"\n| VQA v2 val, {len(rows):,} questions | yes/no | number | other | all | against TAP-C |")
    print("| --- " * 6 + "|")
    for name, row in found.items():
        cells = [name, *(row.get(kind, "-") for kind in MIX), row["all"], row["gain"] if name in pipelines else ""]
        print(f"| {' | '.join(map(shown, cells))} |")


def zero_shot(options: argparse.Namespace) -> None:
    vocabulary = [answer for answer in default_vocabulary() if answer not in ("yes", "no")][: options.unfiltered]
    pipelines = {
        "QIP": partial(Pipeline, "qip", vocab=vocabulary, **given(options, *MODEL)),
        "without the answer filter": partial(tapc, options, vocab=vocabulary, keep=len(vocabulary)),
        "templates by the parser alone": partial(tapc, options, template_method="parse"),
    }
    table(options, pipelines, "unfiltered")


def shots(options: argparse.Namespace) -> None:
    train, base, training = vqa_rows(options.vqa, "train"), tapc(options), ("last_blocks", "learning_rate")
    if options.last_blocks == LAST_BLOCKS and not options.vqa:  # the official files would fill a disk
        share_frozen_blocks(base)

    def learned(k: int, method: str) -> Pipeline:
        how = {"method": method, "shots": k, "demonstrations": "yes"} | given(options, *training)
        how |= {"learning_rate": None} if method == "full" else {}
        return tuned(digest([key(options, "vqa", *TAPC), how]), train, base, **how)

    names = {f"{METHODS[method]}, K = {k}": (k, method) for k in options.shots for method in options.methods}
    table(options, {name: partial(learned, *own) for name, own in names.items()}, *training)


def entailment(options: argparse.Namespace) -> None:
    folder, pipeline = options.snli_ve, Pipeline(**given(options, *MODEL))
    train, test = (
        folder / f"snli_ve_{split}.jsonl" if folder else SHARED / "data" / "snli_ve" / f"{split}.jsonl"
        for split in ("train", "test")
    )

    def measure() -> float:
        rows = read_labelled_pairs(test, "image", folder and folder / "flickr30k-images")
        pairs, labels = zip(*(row for row in rows if row[1]), strict=True)
        with tempfile.TemporaryDirectory() as top:
            train_entailment(train, head := Path(top, "head"), pipeline=pipeline)
            found = [own.label for own in check(list(Entailer(head, pipeline).predict_pairs(pairs)))]
        return round(100 * float(np.mean(np.array(found) == np.array(labels))), 1)

    accuracy = saved(options, f"{key(options, 'snli_ve', *MODEL)}: SNLI-VE", measure)
    print(f"\n| SNLI-VE test | accuracy |\n| --- | --- |\n| trained on texts, given images | {accuracy} |")


PARTS = {"zero-shot": zero_shot, "shots": shots, "entailment": entailment}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"{', '.join(PARTS)}; by default those whose data is given")
    parser.add_argument("--vqa", type=Path)
    parser.add_argument("--snli-ve", type=Path)
    parser.add_argument("--model", default=SIGLIP, help="the paper has ViT-B-16 and RN50x16")
    for name in ("--t5", "--device", "--precision"):
        parser.add_argument(name)
    parser.add_argument("--template-method", default="generate")
    parser.add_argument("--keep", type=int, help="answers that the filter keeps")
    parser.add_argument("--unfiltered", type=int, default=sized(None, 4), help="without it, only so many answers")
    parser.add_argument("--rows", type=int, help="only so many questions, in a seeded order")
    parser.add_argument("--shots", type=int, nargs="+", default=[1, 4, 16, 32])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=sized(list(METHODS), ["binor"]))
    parser.add_argument("--last-blocks", type=int, help="the paper trains all")
    parser.add_argument("--learning-rate", type=float, help="of BiNor and BitFit")
    options = parser.parse_args()
    with_data = [name for name in PARTS if (options.snli_ve if name == "entailment" else options.vqa)] or list(PARTS)
    if set(parts := options.parts or with_data) - set(with_data):
        parser.error(f"with this data, the parts are {', '.join(with_data)}")
    try:
        if "shots" in parts:  # a missing file should show before days of other work
            vqa_rows(options.vqa, "train")
        for part in parts:
            PARTS[part](options)
    except ClipVQAError as error:
        sys.exit(str(error))
