"""Shifted copies of the public data: other priors, damaged photos and mistyped questions. All are seeded."""

import io
import random
from collections import defaultdict
from dataclasses import replace

import numpy as np
from PIL import Image
from public_data import labelled

from clipvqa.base.digests import digest

_NOISE = (0.08, 0.12, 0.18, 0.26, 0.38)


def rows_of(data: str, split: str) -> list:
    """Shuffled, with each photo's rows together, as a folder would give them."""
    by_photo = defaultdict(list)
    for item, label in labelled(data, split):
        by_photo[item.image].append((item, label))
    return [row for rows in random.Random(0).sample(list(by_photo.values()), len(by_photo)) for row in rows]


def biased(rows: list, side: int, share: float, most: int = 20) -> list:
    """As in VQA-CP, the answers' frequencies differ between two sides. On one, `share` of a yes/no question's answers
    are yes, and on the other as many are no. The questions take turns at which side is which.
    """
    rng, by_question, drawn = random.Random(side), defaultdict(lambda: defaultdict(list)), []
    for item, label in rows:
        by_question[item.question][label.answers[0]].append((item, label))
    for n, question in enumerate(sorted(by_question)):
        often, seldom = (by_question[question][a] for a in (("yes", "no") if (n + side) % 2 else ("no", "yes")))
        if min(len(often), len(seldom)) >= 4:
            count = min(round(most * share), len(often))
            drawn += rng.sample(often, count) + rng.sample(seldom, round(count * (1 - share) / share))
    return rng.sample(drawn, len(drawn))


def noisy(rows: list, severity: int) -> list:
    """ImageNet-C's Gaussian noise."""

    def png(path) -> bytes:
        pixels = np.asarray(Image.open(path).convert("RGB").resize((224, 224)))
        rng, deviation = np.random.default_rng(int(digest(pixels.tobytes()), 16)), _NOISE[severity - 1] * 255
        Image.fromarray(rng.normal(pixels, deviation).clip(0, 255).astype(np.uint8)).save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    photos = {path: png(path) for path in {item.source for item, _ in rows}}
    return [(replace(item, image=photos[item.source]), label) for item, label in rows]


def mistyped(rows: list, severity: int) -> list:
    """After the first two words, `severity` in five of the words of four letters or more have two letters swapped."""

    def typed(question: str) -> str:
        rng, words = random.Random(question), question.split()
        for n, word in enumerate(words):
            if n >= 2 and len(word) >= 4:
                at, hit = rng.randrange(1, len(word) - 2), rng.random() < severity / 5
                words[n] = word[:at] + word[at + 1] + word[at] + word[at + 2 :] if hit else word
        return " ".join(words)

    return [(replace(item, question=typed(item.question)), label) for item, label in rows]
