"""Linear layers that multiply in 8-bit integers on x86. They need no calibration data.

`auto` begins no index in int8, since its loss of F1 has not been shown to be under 0.5. Torch runs the models in every
precision, since neither OpenVINO nor ONNX Runtime is 1.3 times as fast at the same quality (benchmarks/tower.py).
"""

import torch
from torch import Tensor, nn

from clipvqa.encoders.packing import replace_linears

_WEIGHT_STEPS = 63  # without VNNI, a pair of products is summed in 16 bits, which full-range weights would overflow
_ZERO = 128


class Quantiser:
    """Each row gets its own scale, so that an image's vector doesn't depend on its batch."""

    def __init__(self) -> None:
        self._last: tuple[Tensor, Tensor, Tensor] | None = None

    def __call__(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The rows as unsigned bytes, and their scales. Queries, keys and values ask for the same rows in turn."""
        last = self._last
        if last is None or last[0] is not rows:
            exact = rows.float()
            scales = torch.maximum(exact.amax(-1, True), -exact.amin(-1, True)).clamp(min=1e-12) / 127
            steps = torch.addcmul(torch.tensor(_ZERO + 0.5), exact, 1 / scales).to(torch.uint8)
            last = self._last = rows, steps, scales
        return last[1:]


class Int8Linear(nn.Module):
    """For inference only. Each output has its own weight scale."""

    def __init__(self, linear: nn.Linear, quantise: Quantiser) -> None:
        super().__init__()
        weight = linear.weight.detach().float()
        self._scales = weight.abs().amax(1).clamp(min=1e-12) / _WEIGHT_STEPS
        steps = (weight / self._scales[:, None]).round().to(torch.int8)
        self._packed = torch.ops.onednn.qlinear_prepack(steps, [768, linear.in_features])
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        self._bias = torch.zeros(len(weight)) if linear.bias is None else linear.bias.detach().float().clone()
        self._quantise = quantise

    def forward(self, rows: Tensor) -> Tensor:
        steps, scales = self._quantise(rows)
        products = torch.ops.onednn.qlinear_pointwise(
            steps, 1.0, _ZERO, self._packed, self._scales, self._zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self._bias, products, scales, out=products).to(rows.dtype)


def quantise_linears(model: nn.Module) -> None:
    quantise = Quantiser()
    replace_linears(model, lambda linear: Int8Linear(linear, quantise))
