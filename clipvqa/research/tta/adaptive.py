"""A pipeline that adapts to the rows that it answers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from clipvqa.arguments import of_keywords
from clipvqa.base.batches import batched, results_or_errors
from clipvqa.base.text import PathLike
from clipvqa.errors import ClipVQAError
from clipvqa.learning.adapters.adapter import AdaptedRecipe, Adapter, Adapters
from clipvqa.learning.adapters.files import Base, check_destination, write_adapter
from clipvqa.learning.adapters.scope import Scope
from clipvqa.photos.folders import Listing
from clipvqa.photos.images import ImageInput, open_picture
from clipvqa.pipeline import DEFAULT_TOP_K, Pipeline, given_or_default
from clipvqa.research.tta.lame import Lame
from clipvqa.research.tta.learning import Learning
from clipvqa.research.tta.method import AdaptBlock, Method
from clipvqa.research.tta.options import Options
from clipvqa.research.tta.transductive import Transductive
from clipvqa.results import Answer
from clipvqa.store.views import Tick
from clipvqa.tables.items import GivenItem, Item, as_items

_WITHOUT_WEIGHTS: dict[str, type[Method]] = {"folder": Transductive, "lame": Lame}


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
    """Answers as `pipeline` does, and learns from each batch. `pipeline` itself never changes.

    Only `folder` keeps the detector: the other methods work on the whole photo's scores.
    `options` are the command line's. The weights carry over from call to call, unless `episodic` is set.
    """

    def __init__(self, adapt: str, pipeline: Pipeline | None = None, **options: Any) -> None:
        self._options, given = of_keywords(Options, "Adaptive", {"adapt": adapt, **options}), given_or_default(pipeline)
        self.pipeline = given if self._options.adapt == "folder" else given.of_whole_photos()
        recipe = self.pipeline.recipe
        plain = Adapter(Scope(frozenset(), None), calibration=None, profile=recipe.profile)
        self._start, *others = self.pipeline.adapters.each or [AdaptedRecipe(recipe, plain)]
        if others:
            raise ClipVQAError("--adapt goes on from one adapter. Leave out the others.")
        if self._start.adapter.head or self._start.adapter.probes:
            raise ClipVQAError("A head is fitted to the answers without --adapt. Leave out one of them.")
        self._method = _WITHOUT_WEIGHTS.get(self._options.adapt, Learning)(self.pipeline, self._start, self._options)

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
        return result.showing(open_picture(image))

    def answer_many(self, items: Iterable[GivenItem], *, top_k: int = DEFAULT_TOP_K) -> Iterator[Answer]:
        """One answer for each item, in order. An unusable item gets an answer with `error` set."""
        method, stream = self._method.for_items(as_items(items))
        for batch in batched(stream, method.batch_size):
            found = list(results_or_errors(batch, self.pipeline.score))
            rows = {
                n: row for n, row in enumerate(found) if not isinstance(row, str) and self._start.covers([batch[n]])[0]
            }
            adapted = dict(zip(rows, method.adapt(list(rows.values())), strict=True)) if rows else {}
            after = [rows[n]._replace(scores=adapted[n]) if n in rows else row for n, row in enumerate(found)]
            yield from self.pipeline.results(batch, after, top_k)

    def for_folder(self, photos: Listing, questions: Sequence[Item], tick: Tick | None) -> AdaptBlock:
        return self._method.for_folder(photos, questions, tick)

    @property
    def adapters(self) -> Adapters:
        return self.pipeline.adapters

    def made_with(self) -> dict[str, Any]:
        return self.pipeline.made_with() | {"adapt": self._options.adapt}

    @property
    def report(self) -> Adaptation:
        names, balance = ("rows", "selected", "biased", "moved", "changed", "rollbacks"), self._method.balance
        counts = {name: self._method.counts[name] for name in names}
        image, prior = round(balance.image, 4), round(balance.prior, 4)
        return Adaptation(self._options.adapt, **counts, image_weight=image, prior_weight=prior)

    def save(self, path: PathLike) -> None:
        """Write the weights of this moment as an adapter."""
        self.check_savable(path)
        if not (adapter := self._method.adapter()):
            cause = "the adaptation was rolled back" if self.report.rollbacks else "no row was usable and selected"
            raise ClipVQAError(f"No adapter is written to {path}, since {cause}. Try other rows or options.")
        record = {"settings": asdict(self._options), "adaptation": asdict(self.report)}
        write_adapter(path, adapter, Base.of(replace(self.pipeline.recipe, profile=adapter.profile or {})), record)

    def check_savable(self, path: PathLike) -> None:
        check_destination(path)
        if not self._options.keeps_weights:
            flag = "--episodic" if self._options.episodic else f"--adapt {self._options.adapt}"
            raise ClipVQAError(f"{flag} keeps no weights, so there is no adapter to save. Leave out one of them.")
