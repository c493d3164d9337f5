"""Shifted copies of the public data: other priors, damaged photos and mistyped questions. All are seeded."""

import io
import random
from collections import defaultdict
from dataclasses import replace

import numpy as np
from PIL import Image, ImageFilter
from public_data import SHARED

from clipvqa.data.digests import digest
from clipvqa.data.items import read_labelled


def rows_of(data: str, split: str) -> list:
    """Shuffled, with each photo's rows together, as a folder would give them."""
    path, by_photo = SHARED / "data" / data / f"{split}.jsonl", defaultdict(list)
    for item, label in read_labelled(path):
        by_photo[item.image].append((item, label))
    return [row for rows in random.Random(0).sample(list(by_photo.values()), len(by_photo)) for row in rows]


def side(rows: list, number: int) -> list:
    """As in VQA-CP, each pair of question type and majority answer belongs to one of two sides, in every split."""

    def side_of(label) -> int:
        majority = max(label.answers, key=label.answers.count)
        flip = int(digest([label.question_type, "" if majority in ("yes", "no") else majority]), 16)
        return (flip + (majority == "no")) % 2  # a type's yes and no always part

    return [(item, label) for item, label in rows if side_of(label) == number]


def damaged(rows: list, damage) -> list:
    def png(path) -> bytes:
        damage(Image.open(path).convert("RGB").resize((224, 224))).save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    photos = {path: png(path) for path in {item.source for item, _ in rows}}
    return [(replace(item, image=photos[item.source]), label) for item, label in rows]


def noise(image: Image.Image) -> Image.Image:
    """ImageNet-C's Gaussian noise at severity 5."""
    rng = np.random.default_rng(int(digest(image.tobytes()), 16))
    return Image.fromarray(rng.normal(np.asarray(image), 0.38 * 255).clip(0, 255).astype(np.uint8))


def blur(image: Image.Image) -> Image.Image:
    """ImageNet-C's Gaussian blur at severity 5."""
    return image.filter(ImageFilter.GaussianBlur(6))


def mistyped(rows: list) -> list:
    """After the first two words, every word of four letters or more has two neighbours swapped."""

    def typed(question: str) -> str:
        rng, words = random.Random(question), question.split()
        for n, word in enumerate(words):
            if n >= 2 and len(word) >= 4:
                at = rng.randrange(1, len(word) - 2)
                words[n] = word[:at] + word[at + 1] + word[at] + word[at + 2 :]
        return " ".join(words)

    return [(replace(item, question=typed(item.question)), label) for item, label in rows]


STREAMS = {
    "clean": lambda rows: rows,
    "noise": lambda rows: damaged(rows, noise),
    "blur": lambda rows: damaged(rows, blur),
    "typos": mistyped,
    "priors": lambda rows: rows,  # of side 1, answered by a model that was tuned on side 0 of train
}
