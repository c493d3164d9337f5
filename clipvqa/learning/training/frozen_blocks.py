"""A tower's frozen blocks, computed once for each input."""

from collections.abc import Callable, Iterator, MutableMapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.rnn import pad_sequence

from clipvqa.base.digests import digest
from clipvqa.encoders.base import Encoder
from clipvqa.learning.training.parameters import blocks_of

_ANY = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION, SDPBackend.MATH]


class _Reached(Exception):
    """Ends a pass at the last frozen block."""


class FrozenBlocks:
    """Runs a tower with its first blocks replaced by what they gave before. It works on any chain of blocks."""

    budget = 600 << 20  # bytes for each tower; what doesn't fit is computed again

    def __init__(self, blocks: Sequence[nn.Module], encode: Callable[[Any], Any], is_text: bool) -> None:
        self.blocks, self._encode, self.is_text = blocks, encode, is_text
        self.outputs: MutableMapping[str, Tensor] = {}
        self._bytes = 0

    def __call__(self, inputs: Sequence[str] | Tensor) -> Any:
        """Texts, or a batch of pixels."""
        if not self.blocks:
            return self._encode(inputs)
        keys = [row if isinstance(row, str) else digest(row.cpu().numpy().tobytes()) for row in inputs]
        missing = {key: given for key, given in zip(keys, inputs, strict=True) if key not in self.outputs}
        fresh = dict(zip(missing, self._compute(list(missing.values())), strict=True)) if missing else {}
        for key, output in fresh.items():
            if self._bytes + output.nbytes <= self.budget:
                self.outputs[key] = output.cpu().clone()
                self._bytes += output.nbytes
        with self._replaced([fresh[key].cpu() if key in fresh else self.outputs[key] for key in keys]):
            return self._encode(inputs)

    def make_room(self) -> None:
        """For a stream, whose photos don't come back, though its prompts may."""
        if not self.is_text or self._bytes > self.budget / 2:
            self.outputs, self._bytes = {}, 0

    def _compute(self, inputs: list[Any]) -> list[Tensor]:
        outputs: list[Tensor] = []

        def stop(_block: nn.Module, _inputs: object, output: Tensor) -> None:
            outputs.extend(output)
            raise _Reached

        with self.blocks[-1].register_forward_hook(stop), torch.no_grad(), sdpa_kernel(_ANY), suppress(_Reached):
            self._encode(inputs if self.is_text else torch.stack(inputs))
        return outputs

    @contextmanager
    def _replaced(self, outputs: list[Tensor]) -> Iterator[None]:
        def recall(states: Tensor, *_: object, **__: object) -> Tensor:
            # A causal text tower is cut at its batch's longest text, and nothing reads past a text's end.
            rows = pad_sequence([states[0].cpu(), *outputs], True)[1:, : states.shape[1]] if self.is_text else None
            return (torch.stack(outputs) if rows is None else rows).to(states.device)

        for block in self.blocks:
            block.forward = recall if block is self.blocks[-1] else lambda states, *_, **__: states
        try:
            yield
        finally:
            for block in self.blocks:
                del block.forward


def freeze_early_blocks(encoder: Encoder, last_blocks: int | None) -> list[FrozenBlocks]:
    """From now on, the encoder computes all but each tower's last blocks once for each input."""
    towers = []
    for tower, method in (("image", "encode_views"), ("text", "encode_text")):
        early = list(blocks_of(encoder.model, tower).values())[: -(last_blocks or 0)]
        towers.append(FrozenBlocks(early, getattr(encoder, method), is_text=tower == "text"))
        setattr(encoder, method, towers[-1])
    return towers
