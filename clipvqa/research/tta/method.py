"""What every way of adapting shares: rows go in with their frozen scores, and come out with others."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from clipvqa.base.batches import batched
from clipvqa.learning.adapters.adapter import AdaptedRecipe, Adapter
from clipvqa.photos.folders import Listing
from clipvqa.photos.images import open_picture
from clipvqa.pipeline import Pipeline, Scored
from clipvqa.research.tta.options import Options
from clipvqa.scoring.compiled import Scores
from clipvqa.scoring.profile import Balance
from clipvqa.store.views import PhotoBlock, Tick
from clipvqa.tables.answers import answer_key
from clipvqa.tables.items import Item

MOVED = 0.02  # of confidence
_BATCH_SIZE = 64

AdaptBlock = Callable[[PhotoBlock, list[Scores]], list[Scores]]  # each question's scores, before and after


class Method:
    def __init__(self, pipeline: Pipeline, start: AdaptedRecipe, options: Options) -> None:
        self.pipeline, self.start, self.options = pipeline, start, options
        self.counts: Counter[str] = Counter()

    @property
    def batch_size(self) -> int:
        return self.options.batch_size or _BATCH_SIZE

    @property
    def balance(self) -> Balance:
        return self.start.adapter.balance

    def adapter(self) -> Adapter | None:
        """The weights of this moment, if any have changed."""
        return None

    def for_items(self, items: Iterable[Item]) -> tuple["Method", Iterable[Item]]:
        """What adapts their rows, and the items again. A method may have to read them all first."""
        return self, items

    def adapt(self, rows: list[Scored]) -> list[Scores]:
        raise NotImplementedError

    def for_folder(self, photos: Listing, questions: Sequence[Item], tick: Tick | None) -> AdaptBlock:
        """A photo's questions come together."""
        covered = [n for n, inside in enumerate(self.start.covers(questions)) if inside]

        def adapt_block(block: PhotoBlock, before: list[Scores]) -> list[Scores]:
            sound = [open_picture(p) for p, error in zip(block.images, block.errors, strict=True) if not error]
            vectors = [block.views[own.question.embedder.photos].vectors for own in before]
            rows = (Scored(picture, vectors[n][at], before[n][at]) for at, picture in enumerate(sound) for n in covered)
            after = [row for batch in batched(rows, self.batch_size) for row in self.adapt(batch)]
            adapted = {n: Scores.stack(after[place :: len(covered)]) for place, n in enumerate(covered)}
            return [adapted.get(n, own) for n, own in enumerate(before)]

        return adapt_block

    def count(self, before: Scores, after: Scores) -> None:
        """Both are of a block of photos."""
        shifts = np.take_along_axis(after.confidences - before.confidences, before.best[:, None], 1)
        moved, changed = int((abs(shifts) >= MOVED).sum()), int((after.best != before.best).sum())
        self.counts.update(rows=len(shifts), moved=moved, changed=changed)

    def counted(self, rows: list[Scored], after: list[Scores]) -> list[Scores]:
        for (*_, old), new in zip(rows, after, strict=True):
            self.count(old[None], new[None])
        return after


def united(candidates: Iterable[Sequence[str]]) -> tuple[list[str], list[list[int]]]:
    """The union of the rows' candidates, and the places of each row's in it."""
    places: dict[str, int] = {}
    columns = [[places.setdefault(answer_key(answer), len(places)) for answer in own] for own in candidates]
    return list(places), columns
