"""The engine: compiled questions and photos in, scores out. An adapter and its calibration are part of a question."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from clipvqa.base.arrays import Array
from clipvqa.photos.images import Picture
from clipvqa.scoring.compiled import CompiledQuestion, Scores
from clipvqa.scoring.matching import Embed
from clipvqa.store.views import Views, ViewSource


def score(questions: Sequence[CompiledQuestion], views: Mapping[ViewSource, Views]) -> list[Scores]:
    """Every question of every photo of a block. Without photos there are no scores."""
    groups, found = defaultdict(list), dict[CompiledQuestion, Scores]()
    for question in dict.fromkeys(questions if views else ()):
        groups[question.matcher, question.embedder.photos].append(question)
    for (_, source), own in groups.items():
        images = meet(own, views[source])
        found |= {question: question.score(images) for question in own}
    return [found[question] for question in questions if views]


def meet(questions: Sequence[CompiledQuestion], block: Views) -> Array:
    """One product for questions that were compiled together. It gives [photos, views, width], on their device."""
    hardware = questions[0].embedder.hardware
    images = block.vectors if hardware.is_cpu else hardware.place(block.vectors)
    questions[0].matcher.meet(images, block, (text for question in questions for text in question.products))
    return images


def score_rows(
    questions: Sequence[CompiledQuestion], images: Sequence[Array], pictures: Sequence[Picture] = ()
) -> list[Scores]:
    """Each question with its own photo. One question's photos make a block, and all statements share batches."""
    places: dict[CompiledQuestion, list[int]] = defaultdict(list)
    for n, question in enumerate(questions):
        places[question].append(n)
    blocks = {question: np.array([images[n] for n in own]) for question, own in places.items()}
    needed: dict[Embed, list[str]] = defaultdict(list)
    for question, block in blocks.items():
        needed[question.embed] += question.texts(question.shortlist(block))
    for embed, statements in needed.items():
        embed(statements)
    found: dict[int, Scores] = {}
    for question, own in places.items():
        photos = [pictures[n] for n in own] if pictures else []
        views = Views([photo.digest for photo in photos], blocks[question], images=photos) if photos else None
        question.matcher.meet(blocks[question], views, ())
        scores = question.score(blocks[question])
        found |= {n: scores[at] for at, n in enumerate(own)}
    return [found[n] for n in range(len(questions))]
