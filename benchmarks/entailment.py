"""Entailment on SNLI-VE: python benchmarks/entailment.py search | test ...

search  tries settings around the defaults, on the images of image_dev.
test    scores a head that learned from text alone on the images of test, beside its controls.
"""

import sys
from dataclasses import asdict, replace

import numpy as np
from PIL import Image
from public_data import SHARED, save_result, sized

from clipvqa.encoders.registry import SIGLIP
from clipvqa.evaluation.intervals import Resampler
from clipvqa.photos.images import open_picture
from clipvqa.research.entailment.fit import UNDISTURBED, Fitting
from clipvqa.research.entailment.head import Reading
from clipvqa.research.entailment.pairs import LABELS, read_labelled_pairs
from clipvqa.research.entailment.training import fit_head
from clipvqa.research.entailment.vectors import bundled_center, embed_all, embedder_of

TRIED = [{}, {"input_rate": 1e-4}, {"epochs": 14}, {"noise": 0.5}, {"clutter": 0.7}]
READINGS = [Reading(region, neutral) for region in (0, 0.25, 0.5, 1) for neutral in (0, 0.4)]
embedder = embedder_of(None, SIGLIP)


def load(split: str, premise: str, regions: bool = False) -> tuple[np.ndarray, ...]:
    """Premises, hypotheses, labels and the premises' names. A row that is too long is left out."""
    path = SHARED / "data" / "snli_ve" / f"{split}.jsonl"
    pairs, labels = zip(*read_labelled_pairs(path, premise), strict=True)
    rows = [
        (*vectors, LABELS.index(label), str(pair.premise))
        for pair, vectors, label in zip(pairs, embed_all(embedder, pairs, regions), labels, strict=True)
        if label and not isinstance(vectors, str)
    ]
    return tuple(map(np.array, zip(*rows, strict=True)))


def learn(premises, hypotheses, labels, _names, how: Fitting, modality: str = "text"):
    how = sized(how, replace(how, least_steps=2))
    head = fit_head(list(zip(premises, hypotheses, strict=True)), list(labels), modality, 0, how)
    center = bundled_center(embedder)
    return replace(head, centers=({} if center is None else {"image": center}) | head.centers)


def right(head, modality: str, premises, hypotheses, labels, _names) -> np.ndarray:
    return (head.probs(premises, modality, hypotheses).argmax(1) == labels).astype(float)


def shuffled(rows: tuple) -> tuple:
    return np.random.default_rng(0).permutation(rows[0]), *rows[1:]


def search() -> None:
    train, images = load("train", "text"), load("image_dev", "image", regions=True)
    head = learn(*train, Fitting())
    heads = {str(reading): replace(head, reading=reading) for reading in READINGS}
    heads |= {f"one member, {how}": learn(*train, Fitting(members=1, **how)) for how in TRIED}
    found = {}
    for name, own in heads.items():
        loss = -np.log(own.probs(images[0], "image", images[1])[range(len(images[2])), images[2]]).mean()
        accuracy = 100 * right(own, "image", *images).mean()
        found[name] = {"accuracy": round(float(accuracy), 1), "cross-entropy": round(float(loss), 4)}
        print(name, found[name])
    save_result("entailment.json", "image_dev", found)


def test() -> None:
    train, images = load("train", "text"), load("test", "image", regions=True)
    head, blind = learn(*train, Fitting()), learn(0 * train[0], *train[1:], UNDISTURBED)
    blank = np.repeat(embedder.photos.of([open_picture(Image.new("RGB", (224, 224)))]).vectors, len(images[0]), 0)
    blind = replace(blind, centers=blind.centers | {"image": blind.centers["text"]})  # with the same lean from neutral
    scores = {
        "images": right(head, "image", *images),
        "hypothesis alone": right(blind, "image", 0 * images[0][:, 0], *images[1:]),
        "blank images": right(head, "image", blank, *images[1:]),
        "shuffled images": right(head, "image", *shuffled(images)),
        "no region": right(head, "image", images[0][:, 0], *images[1:]),
        "no lean from neutral": right(replace(head, reading=replace(head.reading, neutral=0)), "image", *images),
        "no noise or clutter": right(learn(*train, UNDISTURBED), "image", *images),
        "no mean of images": right(
            replace(head, centers=head.centers | {"image": head.centers["text"]}), "image", *images
        ),
    }
    resampler = Resampler(images[3])
    found = {
        name: {"accuracy": asdict(resampler.mean(values)), "gap": asdict(resampler.mean(values - scores["images"]))}
        for name, values in scores.items()
    }
    from_images = learn(*load("image_dev", "image"), UNDISTURBED, "image")
    found["image_dev's images to train's texts"] = {
        "accuracy": asdict(Resampler(train[3]).mean(right(from_images, "text", *train)))
    }
    save_result("entailment.json", f"{len(train[0])} pairs, {embedder.hardware.precision}", found)
    for name, row in found.items():
        print(f"| {name} |", *("{accuracy:.1f} ({low:.1f} to {high:.1f}) |".format(**f) for f in row.values()))


if __name__ == "__main__":
    for step in sys.argv[1:] or sys.exit(__doc__):
        {"search": search, "test": test}[step]()
