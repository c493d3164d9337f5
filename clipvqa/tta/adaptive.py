"""A pipeline that adapts to the rows that it answers."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from clipvqa.adapters.adapter import AdaptedRecipe, Adapter
from clipvqa.adapters.files import Base, check_destination, write_adapter
from clipvqa.adapters.scope import Scope
from clipvqa.data.arrays import Floats
from clipvqa.data.batches import batched, results_or_errors
from clipvqa.data.images import ImageInput, Picture, open_picture
from clipvqa.data.items import Item
from clipvqa.data.progress import log
from clipvqa.data.text import PathLike
from clipvqa.encoders.blocks import Tick
from clipvqa.encoders.passes import within_memory
from clipvqa.errors import ClipVQAError, NotFinite
from clipvqa.pipeline import DEFAULT_TOP_K, Pipeline
from clipvqa.results import Answer, Block
from clipvqa.scoring.compiled import Scores
from clipvqa.tta import lame
from clipvqa.tta.collapse import CollapseWatch
from clipvqa.tta.options import OBJECTIVES, Options
from clipvqa.tta.transductive import Fitted, fit_to_folder, fit_to_rows

if TYPE_CHECKING:
    from clipvqa.tta.stream import Stream

MOVED = 0.02  # of confidence

Row = tuple[Picture, Scores]


@dataclass(frozen=True)
class Adaptation:
    """What a stream has done so far. The counts are of rows."""

    method: str
    rows: int
    selected: int  # that a loss was taken on; for TDS, the confident ones
    biased: int  # among those, for TDS
    moved: int  # whose unadapted answer gained or lost 0.02 of confidence or more
    changed: int  # whose answer changed
    rollbacks: int
    image_weight: float  # READ's factors on the image's evidence and on the language prior
    prior_weight: float


class Adaptive:
    """Answers as `pipeline` does, and learns from each batch as it goes. `pipeline` itself never changes.

    `options` are the command line's. The weights carry over from call to call, unless `episodic` is set.
    """

    def __init__(self, adapt: str, pipeline: Pipeline | None = None, **options: Any) -> None:
        self._options, self.pipeline = Options(adapt, **options), pipeline or Pipeline()
        recipe = self.pipeline.recipe
        plain = Adapter(Scope(frozenset(), None), calibration=None, profile=recipe.profile)
        self._start, *others = self.pipeline.adapters.each or [AdaptedRecipe(recipe, plain)]
        if others:
            raise ClipVQAError("--adapt goes on from one adapter. Leave out the others.")
        if self._start.adapter.head or self._start.adapter.probes:
            raise ClipVQAError("A head corrects frozen vectors, which --adapt would change. Leave out one of them.")
        if self._options.adapt in OBJECTIVES:
            recipe.embedder.hardware.check_trainable()
        self._counts: Counter[str] = Counter()
        self._watch = CollapseWatch()
        self._unchecked: list[Row] = []  # of the last step, if nothing has been answered since

    def answer(
        self,
        image: ImageInput,
        question: str,
        *,
        choices: str | Sequence[str] | None = None,
        template: str | None = None,
        top_k: int = DEFAULT_TOP_K,
    ) -> Answer:
        (result,) = self.answer_many([Item(image, question, choices, template)], top_k=top_k)
        if result.error:
            raise ClipVQAError(result.error)
        return result

    def answer_many(self, items: Iterable[Item], *, top_k: int = DEFAULT_TOP_K) -> Iterator[Answer]:
        """One answer for each item, in order. An unusable item gets an answer with `error` set."""
        fitted = fit_to_rows(self.pipeline, items := list(items)) if self._options.adapt == "folder" else {}
        for batch in batched(items, self._batch_size):
            found = list(results_or_errors(batch, self._frozen))
            rows = {
                n: row for n, row in enumerate(found) if not isinstance(row, str) and self._start.covers([batch[n]])[0]
            }
            adapted = dict(zip(rows, self._adapt(list(rows.values()), fitted), strict=True))
            for n, (item, row) in enumerate(zip(batch, found, strict=True)):
                yield self.pipeline.result(item, row if isinstance(row, str) else adapted.get(n, row[1]), top_k)

    def scan_blocks(self, folder: Path, questions: Sequence[Item], tick: Tick | None = None) -> Iterator[Block]:
        """As the pipeline's. A stream takes a photo's questions together."""
        is_whole = self._options.adapt == "folder"
        fitted = fit_to_folder(self.pipeline, folder, questions, tick) if is_whole else {}
        covered = [n for n, inside in enumerate(self._start.covers(questions)) if inside]
        for block in self.pipeline.scan_blocks(folder, questions, tick):
            scores = list(block.scores)
            if scores and is_whole:
                for n in (n for n in covered if scores[n].question.query in fitted):
                    scores[n] = self._among(
                        fitted, scores[n], block.vectors[scores[n].question.embedder.owner("image")]
                    )
            elif scores:
                sound = [open_picture(p) for p, error in zip(block.images, block.errors, strict=True) if not error]
                rows = ((picture, scores[n][at]) for at, picture in enumerate(sound) for n in covered)
                after = [row for batch in batched(rows, self._batch_size) for row in self._adapt(batch, {})]
                for place, n in enumerate(covered):
                    scores[n] = Scores.stack(after[place :: len(covered)])
            yield replace(block, scores=scores)

    def sign(self, results: PathLike) -> None:
        self.pipeline.sign(results, adapt=self._options.adapt)

    @property
    def report(self) -> Adaptation:
        counts = {name: self._counts[name] for name in ("rows", "selected", "biased", "moved", "changed", "rollbacks")}
        balance = self._stream.balance if "_stream" in vars(self) else self._start.adapter.balance
        image, prior = round(balance.image, 4), round(balance.prior, 4)
        return Adaptation(self._options.adapt, **counts, image_weight=image, prior_weight=prior)

    def save(self, path: PathLike) -> None:
        """Write the weights of this moment as an adapter."""
        self.check_savable(path)
        if self._unchecked:
            pictures, before = [row[0] for row in self._unchecked], [row[1] for row in self._unchecked]
            self._unchecked, self._watch = [], CollapseWatch()
            self._guarded(lambda stream: stream.score(pictures, before), before)
        if "_stream" not in vars(self) or not self._stream.steps:
            cause = "the adaptation was rolled back" if self._counts["rollbacks"] else "no row was usable and selected"
            raise ClipVQAError(f"No adapter is written to {path}, since {cause}. Try other rows or options.")
        record = {"settings": asdict(self._options), "adaptation": asdict(self.report)}
        adapter = self._stream.adapter()
        write_adapter(path, adapter, Base.of(replace(self.pipeline.recipe, profile=adapter.profile or {})), record)

    def check_savable(self, path: PathLike) -> None:
        check_destination(path)
        if not self._options.keeps_weights:
            flag = "--episodic" if self._options.episodic else f"--adapt {self._options.adapt}"
            raise ClipVQAError(f"{flag} keeps no weights, so there is no adapter to save. Leave out one of them.")

    @cached_property
    def _batch_size(self) -> int:
        if self._options.adapt not in OBJECTIVES:
            return self._options.batch_size or lame.BATCH_SIZE
        from clipvqa.tta.objective import objective_of

        return self._options.batch_size or objective_of(self._options).batch_size

    @cached_property
    def _stream(self) -> "Stream":
        from clipvqa.tta.stream import Stream

        return Stream(self._start, self._options)

    def _frozen(self, items: list[Item]) -> list[Row]:
        scored = self.pipeline.score(items)
        return [(open_picture(item.source), scores) for item, scores in zip(items, scored, strict=True)]

    def _adapt(self, rows: list[Row], fitted: Fitted) -> list[Scores]:
        if not rows:
            return []
        pictures, before = [picture for picture, _ in rows], [scores for _, scores in rows]

        def step(stream: "Stream") -> list[Scores]:
            stream.next_batch()
            early = stream.score(pictures, before) if self._options.predict_first else None
            self._counts += stream.learn(pictures, before)
            return early or stream.score(pictures, before)

        if self._options.adapt in OBJECTIVES:
            after = self._guarded(step, before)
            self._unchecked = rows if self._options.predict_first else []
        elif self._options.adapt == "lame":
            after = lame.smoothed(before, self._start.recipe.embedder.embed_images(pictures)[:, 0])
            self._counts.update(selected=len(rows))
        else:
            pairs = zip(before, self._start.recipe.embedder.embed_images(pictures), strict=True)
            return [
                self._among(fitted, s[None], image[None])[0] if s.question.query in fitted else s for s, image in pairs
            ]
        for old, new in zip(before, after, strict=True):
            self._count(old[None], new[None])
        return after

    def _among(self, fitted: Fitted, before: Scores, images: Floats) -> Scores:
        after = fitted[before.question.query].apply(before, images)
        self._counts.update(selected=len(images))
        self._count(before, after)
        return after

    def _count(self, before: Scores, after: Scores) -> None:
        shifts = np.take_along_axis(after.confidences - before.confidences, before.best[:, None], 1)
        moved, changed = int((abs(shifts) >= MOVED).sum()), int((after.best != before.best).sum())
        self._counts.update(rows=len(shifts), moved=moved, changed=changed)

    def _guarded(self, work: Callable[["Stream"], list[Scores]], before: list[Scores]) -> list[Scores]:
        """The work's scores, or after a rollback the unadapted ones."""
        stream, keep = self._stream, False
        try:
            with within_memory(self._start.recipe.embedder.name):
                after = work(stream)
            if not self._watch.sees_collapse(before, after):
                keep = self._options.keeps_weights
                return after
            fault = "Nearly every row got the same answer"
        except NotFinite:
            fault = "The loss was not finite"
        finally:
            if not keep:
                stream.reset()
        log.warning("%s, so the adaptation was rolled back. Try a lower --learning-rate.", fault)
        self._watch = CollapseWatch()
        self._counts.update(rollbacks=1)
        return before
