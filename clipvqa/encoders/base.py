"""What a back end provides."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from PIL.Image import Image

if TYPE_CHECKING:
    from torch import Tensor

GRID = 4  # the regions start as a 4 x 4 grid


def whole_views(features: "Tensor") -> tuple["Tensor", "Tensor"]:
    """For a model without regions, from [batch, width]."""
    return features[:, None], features.new_tensor([0, 0, 1, 1]).expand(len(features), 1, 4)


class Encoder(Protocol):
    """A dual encoder. Vectors come back not normalised."""

    context_length: int

    @property
    def model(self) -> Any:
        """The torch module that holds both towers."""

    def tokenize(self, text: str) -> list[int]:
        """Every token of the text, with the special ones, neither cut nor padded."""

    def preprocess(self, image: Image) -> "Tensor":
        """An RGB image as [3, height, width]."""

    def encode_text(self, texts: Sequence[str]) -> "Tensor":
        """[batch, width]"""

    def encode_views(self, pixels: "Tensor") -> tuple["Tensor", "Tensor"]:
        """Vectors [batch, views, width] and boxes [batch, views, 4]: the whole image first, then any regions."""

    def pack(self, int8: bool) -> None:
        """Make inference faster; `int8` rounds the image tower. The weights can't be read or changed afterwards."""

    def prepare_training(self, frozen: Sequence[Any]) -> None:
        """Make training faster. No gradient will pass through the `frozen` blocks."""
