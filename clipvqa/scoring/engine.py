"""The engine: compiled questions and photos in, scores out. An adapter and its calibration are part of a question."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from clipvqa.base.arrays import Array
from clipvqa.scoring.compiled import CompiledQuestion, Scores
from clipvqa.scoring.matching import Embed
from clipvqa.store.views import Views, ViewSource


def score(questions: Sequence[CompiledQuestion], views: Mapping[ViewSource, Views]) -> list[Scores]:
    """Every question of every photo of a block. Without photos there are no scores."""
    groups, found = defaultdict(list), dict[CompiledQuestion, Scores]()
    for question in dict.fromkeys(questions if views else ()):
        groups[question.matcher, question.embedder.photos].append(question)
    for (matcher, source), own in groups.items():
        hardware, block = own[0].embedder.hardware, views[source]
        images = block.vectors if hardware.is_cpu else hardware.place(block.vectors)  # [photos, views, width]
        matcher.meet(images, block, (text for question in own for text in question.products))
        found |= {question: question.score(images) for question in own}
    return [found[question] for question in questions if views]


def score_rows(
    questions: Sequence[CompiledQuestion], images: Sequence[Array], digests: Sequence[str] = ()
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
        views = Views([digests[n] for n in own], blocks[question]) if digests else None
        question.matcher.meet(blocks[question], views, ())
        scores = question.score(blocks[question])
        found |= {n: scores[at] for at, n in enumerate(own)}
    return [found[n] for n in range(len(questions))]
