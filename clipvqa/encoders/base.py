"""What a back end provides."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from PIL.Image import Image

if TYPE_CHECKING:
    from torch import Tensor

GRID = 4  # the regions start as a 4 x 4 grid


class Encoder(Protocol):
    """A dual encoder. Vectors come back not normalised."""

    model: Any  # the torch module that holds both towers
    context_length: int

    def tokenize(self, text: str) -> list[int]:
        """Every token of the text, with the special ones, neither cut nor padded."""

    def preprocess(self, image: Image) -> "Tensor":
        """An RGB image as [3, height, width]."""

    def encode_text(self, texts: Sequence[str]) -> "Tensor":
        """[batch, width]"""

    def encode_image(self, pixels: "Tensor") -> "Tensor":
        """[batch, views, width]: the whole image first, then its regions if the model has any."""

    def pack(self, int8: bool) -> None:
        """Make inference faster; `int8` rounds the image tower. The weights can't be read or changed afterwards."""

    def prepare_training(self, frozen: Sequence[Any]) -> None:
        """Make training faster. No gradient will pass through the `frozen` blocks."""
