"""Linear layers whose weights are laid out once for the processor, instead of at every call.

Nine tenths of the image tower's time is then matrix products, which leaves torch.compile nothing to gain. Merging
similar patches would save some of them, but moves the vectors more than int8 does.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from clipvqa.encoders.device import has_bf16, has_onednn


class PackedLinear(nn.Module):
    """For inference only. These are the oneDNN operators that torch.compile emits for frozen weights."""

    weight = None  # T5 looks here for a dtype to cast to

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 768)  # 768: typical rows
        self._bias = None if linear.bias is None else linear.bias.detach().clone()
        self.then_gelu = False  # the tanh form, applied while the product is still in the processor's cache

    def forward(self, rows: Tensor) -> Tensor:
        after, form = ("gelu", "tanh") if self.then_gelu else ("none", "")
        return torch.as_tensor(torch.ops.mkldnn._linear_pointwise(rows, self._packed, self._bias, after, [], form))


def pack_linears(model: nn.Module) -> None:
    """Pack every plain linear layer, if the model is on an x86 processor that is native in its precision."""
    *_, weight = model.parameters()  # the first may be a table of tokens, in another precision
    native = weight.dtype == torch.float32 or (weight.dtype == torch.bfloat16 and has_bf16(weight.device))
    if native and has_onednn(weight.device):
        replace_linears(model, PackedLinear)


def replace_linears(model: nn.Module, make: Callable[[nn.Linear], nn.Module]) -> None:
    for parent in [module for module in model.modules() if next(module.children(), None) is not None]:
        for name, child in list(parent.named_children()):
            if type(child) is nn.Linear:
                setattr(parent, name, make(child))
