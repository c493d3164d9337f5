"""The methods that change weights: a step on each batch, rolled back if it goes wrong."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from clipvqa.base.progress import log
from clipvqa.encoders.passes import within_memory
from clipvqa.errors import NotFinite
from clipvqa.learning.adapters.adapter import AdaptedRecipe, Adapter
from clipvqa.pipeline import Pipeline, Scored
from clipvqa.research.tta.collapse import CollapseWatch
from clipvqa.research.tta.method import Method
from clipvqa.research.tta.options import Options
from clipvqa.scoring.compiled import Scores
from clipvqa.scoring.profile import Balance

if TYPE_CHECKING:
    from clipvqa.research.tta.stream import Stream


class Learning(Method):
    def __init__(self, pipeline: Pipeline, start: AdaptedRecipe, options: Options) -> None:
        super().__init__(pipeline, start, options)
        pipeline.recipe.embedder.hardware.check_trainable()
        self._watch = CollapseWatch()
        self._unchecked: list[Scored] = []  # of the last step, if nothing has been answered since

    @property
    def batch_size(self) -> int:
        from clipvqa.research.tta.objective import objective_of

        return self.options.batch_size or objective_of(self.options).batch_size

    @property
    def balance(self) -> Balance:
        return self._stream.balance if "_stream" in vars(self) else super().balance

    def adapter(self) -> Adapter | None:
        if self._unchecked:
            pictures, before = [row.picture for row in self._unchecked], [row.scores for row in self._unchecked]
            self._unchecked, self._watch = [], CollapseWatch()
            self._guarded(lambda stream: stream.score(pictures, before), before)
        return self._stream.adapter() if "_stream" in vars(self) and self._stream.steps else None

    def adapt(self, rows: list[Scored]) -> list[Scores]:
        pictures, before = [row.picture for row in rows], [row.scores for row in rows]

        def step(stream: "Stream") -> list[Scores]:
            stream.next_batch()
            early = stream.score(pictures, before) if self.options.predict_first else None
            self.counts += stream.learn(pictures, before)
            return early or stream.score(pictures, before)

        after = self._guarded(step, before)
        self._unchecked = rows if self.options.predict_first else []
        return self.counted(rows, after)

    @cached_property
    def _stream(self) -> "Stream":
        from clipvqa.research.tta.stream import Stream

        return Stream(self.start, self.options)

    def _guarded(self, work: Callable[["Stream"], list[Scores]], before: list[Scores]) -> list[Scores]:
        """The work's scores, or after a rollback the unadapted ones."""
        stream, keep = self._stream, False
        try:
            with within_memory(self.start.recipe.embedder.name):
                after = work(stream)
            if not self._watch.sees_collapse(before, after):
                keep = self.options.keeps_weights
                return after
            fault = "Nearly every row got the same answer"
        except NotFinite:
            fault = "The loss was not finite"
        finally:
            if not keep:
                stream.reset()
        log.warning("%s, so the adaptation was rolled back. Try a lower --learning-rate.", fault)
        self._watch = CollapseWatch()
        self.counts.update(rollbacks=1)
        return before
