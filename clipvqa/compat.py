"""For code that used the `visual-question-answering` pipeline, which transformers 5 removed."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from clipvqa.errors import ClipVQAError
from clipvqa.photos.images import ImageInput
from clipvqa.pipeline import DEFAULT_TOP_K, Pipeline
from clipvqa.tables.items import Item

Ranking = list[dict[str, Any]]  # of `score` and `answer`, best first


class VisualQuestionAnswering:
    """`VisualQuestionAnswering()(image=..., question=..., top_k=...)`. `options` are Pipeline's."""

    def __init__(self, *, device: object = None, batch_size: int | None = None, **options: Any) -> None:
        """`batch_size` is ignored, since the stages choose their own."""
        self._pipeline = Pipeline(device=device, **options)

    def __call__(
        self,
        image: ImageInput | Mapping[str, Any] | Iterable[ImageInput | Mapping[str, Any]],
        question: str | Sequence[str] | None = None,
        top_k: int | None = None,
        batch_size: int | None = None,
    ) -> Ranking | list[Ranking]:
        """`image` may be a dict of both. With a list of either, every image gets every question, in a list of lists."""
        is_one = isinstance(image, str | bytes | Mapping) or hasattr(image, "shape") or not isinstance(image, Iterable)
        images: Any = [image] if is_one else image
        questions: Sequence[Any] = question if isinstance(question, list | tuple) else [question]
        items = [_item(one, asked) for one in images for asked in questions]
        rankings = []
        for result in self._pipeline.answer_many(items, top_k=DEFAULT_TOP_K if top_k is None else top_k):
            if result.error:
                raise ClipVQAError(result.error)
            rankings.append([{"score": c.confidence, "answer": c.answer} for c in result.candidates])
        return rankings if images is image or questions is question else rankings[0]


def _item(image: Any, question: Any) -> Item:
    if isinstance(image, Mapping):
        image, question = image.get("image"), image.get("question", question)
    if isinstance(image, str) and image.startswith(("http://", "https://")):
        raise ClipVQAError("clipvqa fetches no image from the web. Download it, and give its path or its bytes.")
    return Item(image, question or "")
