"""Entailment on SNLI-VE: python benchmarks/entailment.py search | test [--pairs N]

search  tries settings around the defaults, on the texts of dev and the images of image_dev.
test    scores a head that learned from text alone on the images of test, beside its controls.
"""

import argparse
from dataclasses import asdict, replace

import numpy as np
from public_data import SHARED, save_result

from clipvqa.data.pairs import LABELS, read_labelled_pairs
from clipvqa.entailment.fit import UNDISTURBED, Fitting
from clipvqa.entailment.training import fit_head
from clipvqa.entailment.vectors import bundled_center, embed_all, embedder_of
from clipvqa.evaluation.intervals import Resampler

TRIED = {"noise": (0, 0.5, 1.5), "clutter": (0, 0.7, 1.3), "epochs": (12,), "input_rate": (1e-4,)}
embedder = embedder_of(None)


def load(split: str, premise: str, count: int | None = None) -> tuple[np.ndarray, ...]:
    """Premises, hypotheses, labels and the premises' names. A row that is too long is left out."""
    path = SHARED / "data" / "snli_ve" / f"{split}.jsonl"
    pairs, labels = zip(*read_labelled_pairs(path, premise)[:count], strict=True)
    rows = [
        (*vectors, LABELS.index(label), str(pair.premise))
        for pair, vectors, label in zip(pairs, embed_all(embedder, pairs), labels, strict=True)
        if label and not isinstance(vectors, str)
    ]
    return tuple(map(np.array, zip(*rows, strict=True)))


def learn(premises, hypotheses, labels, _names, how: Fitting, modality: str = "text"):
    head = fit_head(list(zip(premises, hypotheses, strict=True)), list(labels), modality, 0, how)
    return replace(head, centers={"image": bundled_center(embedder)} | head.centers)


def right(head, modality: str, premises, hypotheses, labels, _names) -> np.ndarray:
    return (head.probs(premises, modality, hypotheses).argmax(1) == labels).astype(float)


def shuffled(rows: tuple) -> tuple:
    return np.random.default_rng(0).permutation(rows[0]), *rows[1:]


def search(pairs: int | None) -> None:
    train, texts, images = (
        load("train", "text", pairs),
        load("dev", "text", pairs and pairs // 9),
        load("image_dev", "image"),
    )
    for change in [{}, *({name: value} for name, values in TRIED.items() for value in values)]:
        head = learn(*train, Fitting(**change))
        scores = right(head, "text", *texts), right(head, "image", *images), right(head, "image", *shuffled(images))
        print(change, "dev {:.1%}, image_dev {:.1%}, shuffled {:.1%}".format(*map(np.mean, scores)))


def test(pairs: int | None) -> None:
    train, images = load("train", "text", pairs), load("test", "image")
    head, blind = learn(*train, Fitting()), learn(0 * train[0], *train[1:], UNDISTURBED)
    uncentered = replace(head, centers=head.centers | {"image": head.centers["text"]})
    from_images = learn(*load("image_dev", "image"), UNDISTURBED, "image")
    scores = {
        "images": right(head, "image", *images),
        "shuffled images": right(head, "image", *shuffled(images)),
        "hypothesis alone": right(blind, "text", 0 * images[0], *images[1:]),
        "no noise or clutter": right(learn(*train, UNDISTURBED), "image", *images),
        "no mean of images": right(uncentered, "image", *images),
    }
    resampler = Resampler(images[3])
    found = {
        name: {"accuracy": asdict(resampler.mean(values)), "gap": asdict(resampler.mean(values - scores["images"]))}
        for name, values in scores.items()
    }
    texts = load("dev", "text", pairs and pairs // 9)
    found["image_dev's images to dev's texts"] = {
        "accuracy": asdict(Resampler(texts[3]).mean(right(from_images, "text", *texts)))
    }
    save_result("entailment.json", f"{len(train[0])} pairs, {embedder.hardware.precision}", found)
    for name, row in found.items():
        print(f"| {name} |", *("{accuracy:.1f} ({low:.1f} to {high:.1f}) |".format(**f) for f in row.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["search", "test"])
    parser.add_argument("--pairs", type=int, help="learn from the first N of train")
    options = parser.parse_args()
    {"search": search, "test": test}[options.step](options.pairs)
