"""From a table of labelled pairs to a head on disk."""

import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from clipvqa.base.text import PathLike
from clipvqa.errors import ClipVQAError
from clipvqa.evaluation.intervals import Figure, Resampler
from clipvqa.photos.folders import photos_in
from clipvqa.pipeline import Pipeline
from clipvqa.research.entailment.head import FROM_CAPTIONS, Head, Reading, centered, is_head, write_head
from clipvqa.research.entailment.pairs import LABELS, read_labelled_pairs
from clipvqa.research.entailment.vectors import (
    Vectors,
    bundled_center,
    embed_all,
    embedder_of,
    mean_image,
    premise_names,
)
from clipvqa.store.outputs import Outputs

if TYPE_CHECKING:
    from clipvqa.research.entailment.fit import Fitting

_HELD_OUT = 0.05  # of the premises
_ENOUGH_PREMISES = 400  # with fewer, too few would be held out for a figure


@dataclass(frozen=True)
class EntailmentTraining:
    pairs: int  # that it learned from
    held_out: Figure | None  # accuracy on other premises of the same modality
    failed: dict[int, str]  # the rows that were left out, by their number


def train_entailment(
    pairs: PathLike,
    output: PathLike,
    *,
    pipeline: Pipeline | None = None,
    premise: str = "text",
    images: PathLike | None = None,
    center: PathLike | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> EntailmentTraining:
    """`center` is a folder of unlabelled photos like those that the head will see."""
    from clipvqa.research.entailment.fit import UNDISTURBED, Fitting

    written = Outputs([pairs], overwrite or is_head(output)).file(output)
    embedder = embedder_of(pipeline)
    given = read_labelled_pairs(pairs, premise, images)
    rows = {number: (pair, LABELS.index(label)) for number, (pair, label) in enumerate(given, 1) if label}
    if len({label for _, label in rows.values()}) < 2:
        raise ClipVQAError(f"{pairs} needs rows of at least two of the labels {', '.join(LABELS)}.")
    image_center = mean_image(embedder, photos_in(center)) if center else None
    found = dict(zip(rows, embed_all(embedder, [pair for pair, _ in rows.values()]), strict=True))
    vectors = {number: entry for number, entry in found.items() if not isinstance(entry, str)}
    failed = {number: entry for number, entry in found.items() if isinstance(entry, str)}
    if not vectors:
        raise ClipVQAError("No row is usable. Row {}: {}".format(*min(failed.items())))

    names = dict(zip(vectors, premise_names([rows[n][0] for n in vectors], list(vectors.values())), strict=True))
    distinct = list(dict.fromkeys(names.values()))
    apart = set(
        random.Random(seed).sample(distinct, int(_HELD_OUT * len(distinct)) * (len(distinct) >= _ENOUGH_PREMISES))
    )
    held, support = ([number for number in vectors if (names[number] in apart) is side] for side in (True, False))
    how = Fitting() if premise == "text" else UNDISTURBED
    head = fit_head([vectors[n] for n in support], [rows[n][1] for n in support], premise, seed, how)
    if image_center is None and premise == "text":
        image_center = bundled_center(embedder)
    if image_center is not None:
        head.centers["image"] = image_center
    figure = None
    if held:
        premises, hypotheses = map(np.array, zip(*(vectors[n] for n in held), strict=True))
        right = head.probs(premises, premise, hypotheses).argmax(1) == [rows[n][1] for n in held]
        figure = Resampler([names[n] for n in held]).mean(right.astype(float))
    result = EntailmentTraining(len(support), figure, failed)
    record: dict[str, Any] = {"premise": premise, "seed": seed, "pairs": len(support), "fitting": asdict(how)}
    write_head(written, head, embedder, record | {"held_out": figure and asdict(figure)})
    return result


def fit_head(vectors: Sequence[Vectors], labels: list[int], modality: str, seed: int, how: "Fitting") -> Head:
    """A head that learned from images takes the hypotheses' mean for that of text premises."""
    from clipvqa.research.entailment.fit import fit_layers

    premises, hypotheses = map(np.array, zip(*vectors, strict=True))
    centers = {"hypothesis": hypotheses.mean(0), "text": hypotheses.mean(0), modality: premises.mean(0)}
    a, b = centered(premises, centers[modality]), centered(hypotheses, centers["hypothesis"])
    return Head(fit_layers(a, b, labels, seed, how), centers, FROM_CAPTIONS if modality == "text" else Reading())
