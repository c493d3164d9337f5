"""Running inputs through a model in parts that fit the device's memory."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from clipvqa.base.progress import log
from clipvqa.errors import is_out_of_memory, too_large

Input = TypeVar("Input")
Output = TypeVar("Output")


class Passes:
    """A device that runs out of memory gets parts of half the size from then on."""

    inputs = 0  # that any model has been given, in this process

    def __init__(self, model_name: str) -> None:
        self._model_name, self._limit = model_name, sys.maxsize

    def run(self, compute: Callable[[list[Input]], list[Output]], inputs: Sequence[Input], size: int) -> list[Output]:
        import torch

        outputs: list[Output] = []
        Passes.inputs += len(inputs)
        while part := list(inputs[len(outputs) : len(outputs) + min(size, self._limit)]):
            try:
                with torch.inference_mode():
                    outputs += compute(part)
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                if len(part) == 1:
                    raise too_large(self._model_name, error) from error
                self._limit = len(part) // 2
                log.warning("The device ran out of memory, so %s's batch shrinks to %d.", self._model_name, self._limit)
        return outputs


@contextmanager
def within_memory(model_name: str) -> Iterator[None]:
    """For work that can't be split further."""
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise too_large(model_name, error) from error
