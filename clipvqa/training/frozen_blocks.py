"""A tower's frozen blocks, computed once for each input."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

_BUDGET_BYTES = 600 << 20  # for each tower; what doesn't fit is computed again


class _Reached(Exception):
    """Ends a pass at the last frozen block."""


class FrozenBlocks:
    """Runs a tower with its first blocks replaced by what they gave before. It works on any chain of blocks."""

    def __init__(self, blocks: Sequence[nn.Module], encode: Callable[[list[Any]], Tensor], is_text: bool) -> None:
        self._blocks, self._encode, self._is_text = blocks, encode, is_text
        self._outputs: dict[object, Tensor] = {}
        self._bytes = 0

    def __call__(self, inputs: list[Any], keys: Sequence[object]) -> Tensor:
        if not self._blocks:
            return self._encode(inputs)
        missing = {key: given for key, given in zip(keys, inputs, strict=True) if key not in self._outputs}
        fresh = dict(zip(missing, self._compute(list(missing.values())), strict=True)) if missing else {}
        for key, output in fresh.items():
            if self._bytes + output.nbytes <= _BUDGET_BYTES:
                self._outputs[key] = output.cpu().clone()
                self._bytes += output.nbytes
        with self._replaced([fresh[key].cpu() if key in fresh else self._outputs[key] for key in keys]):
            return self._encode(inputs)

    def clear(self) -> None:
        self._outputs, self._bytes = {}, 0

    def _compute(self, inputs: list[Any]) -> list[Tensor]:
        outputs: list[Tensor] = []

        def stop(_block: nn.Module, _inputs: object, output: Tensor) -> None:
            outputs.extend(output)
            raise _Reached

        with self._blocks[-1].register_forward_hook(stop), torch.no_grad(), suppress(_Reached):
            self._encode(inputs)
        return outputs

    @contextmanager
    def _replaced(self, outputs: list[Tensor]) -> Iterator[None]:
        def recall(states: Tensor, *_: object, **__: object) -> Tensor:
            # A causal text tower is cut at its batch's longest text, and nothing reads past a text's end.
            rows = pad_sequence([states[0].cpu(), *outputs], True)[1:, : states.shape[1]] if self._is_text else None
            return (torch.stack(outputs) if rows is None else rows).to(states.device)

        for block in self._blocks:
            block.forward = recall if block is self._blocks[-1] else lambda states, *_, **__: states
        try:
            yield
        finally:
            for block in self._blocks:
                del block.forward
