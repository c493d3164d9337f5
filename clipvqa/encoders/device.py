"""Which device and precision the models run in."""

import os
import platform
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from clipvqa.base.arrays import Array, Floats
from clipvqa.base.progress import log
from clipvqa.errors import ClipVQAError, first_line, is_out_of_memory
from clipvqa.store.cache import Cache, Stage, json_stage

if TYPE_CHECKING:
    import torch

PRECISIONS = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}
_BEST_PRECISION = json_stage("hardware", 2)
_DEVICE_TYPE = json_stage("devices", 2)
_BEFORE_BF16 = re.compile(r"SSE41|AVX|AVX2\w*|AVX512_CORE(_VNNI)?", re.IGNORECASE)  # oneDNN's instruction sets


@dataclass(frozen=True)
class Hardware:
    """What the user asked for, resolved only as far as needed: cache keys need a precision but not torch."""

    cache: Cache
    wanted_device: str = "auto"
    wanted_precision: str = "auto"

    @classmethod
    def asked_for(cls, cache: Cache, device: object, precision: object) -> "Hardware":
        """Each may also be torch's own, and the device a number, as transformers' pipelines take it."""
        device = ("cpu" if device < 0 else f"cuda:{device}") if isinstance(device, int) else device or "auto"
        name = str(precision or "auto").lower()
        of_torch = {"torch.float32": "fp32", "torch.bfloat16": "bf16", "torch.float16": "fp16"}
        return cls(cache, str(device).lower(), of_torch.get(name, name))

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.wanted_device):
            raise ClipVQAError(f"Unknown device {self.wanted_device!r}. Use auto, cpu, mps, cuda or cuda:N.")
        if self.wanted_precision not in (known := ("auto", *PRECISIONS, "int8")):
            raise ClipVQAError(f"Unknown precision {self.wanted_precision!r}. Use one of: {', '.join(known)}.")

    @property
    def int8(self) -> bool:
        """Whether the image tower's blocks multiply in integers. All else keeps `precision`."""
        return self.wanted_precision == "int8"

    def others(self) -> dict[str, "Hardware"]:
        """What `auto` goes on in, for an index that was begun in it. Emulated bf16 or fp16 would be too slow."""
        if self.wanted_precision != "auto":
            return {}
        rounded = Hardware(self.cache, "cpu", "int8")
        vars(rounded)["stored_precision"] = self.stored_precision
        return {"fp32": replace(self, wanted_precision="fp32")} | ({"int8": rounded} if _is_x86() else {})

    @cached_property
    def stored_precision(self) -> str:
        """What results are stored under. They were computed in it, or in fp32 after the device for it had gone."""
        return self.wanted_precision if self.wanted_precision in PRECISIONS else self._first_choice()

    @cached_property
    def precision(self) -> str:
        """What the models compute in."""
        return self.wanted_precision if self.wanted_precision in PRECISIONS else self._best_precision()

    @cached_property
    def t5_stored_precision(self) -> str:
        return self._first_choice() if self.wanted_precision == "fp16" else self.stored_precision

    @cached_property
    def t5_precision(self) -> str:
        """T5's activations overflow in fp16."""
        return self._best_precision() if self.precision == "fp16" else self.precision

    @cached_property
    def device(self) -> "torch.device":
        import torch

        present = (
            ["cuda", *(f"cuda:{n}" for n in range(torch.cuda.device_count()))] if torch.cuda.is_available() else []
        )
        present += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
        if self.wanted_device not in ("auto", *present):
            raise ClipVQAError(f"This machine has no device {self.wanted_device}. Use one of: {', '.join(present)}.")
        device = torch.device(present[0] if self.wanted_device == "auto" else self.wanted_device)
        if device.type != "cpu" and (fault := fault_of(device)):
            if self.wanted_device != "auto":
                raise ClipVQAError(f"This torch can't use {device}: {fault}. Install one for it, or use --device cpu.")
            log.warning("This torch can't use %s, so the processor does the work: %s.", device, fault)
            device = torch.device("cpu")
        if device.type == "cpu" and self.wanted_precision in ("bf16", "fp16") and not has_bf16(device):
            log.warning("This processor has no %s arithmetic: fp32 would be faster.", self.wanted_precision)
        if self.int8 and not has_onednn(device):
            raise ClipVQAError("int8 is for x86 processors. Leave out --precision, or add --device cpu on one.")
        return device

    @cached_property
    def is_cpu(self) -> bool:
        """Vectors are then scored by NumPy, which needs no torch."""
        return self._device_type == "cpu" or self.device.type == "cpu"

    def place(self, block: Floats) -> Array:
        import torch

        return torch.from_numpy(block).to(self.device)

    def check_trainable(self) -> None:
        if self.int8:
            raise ClipVQAError("A tower can't train in int8. Leave out --precision; an adapter works in all.")
        if self.precision == "fp16":
            raise ClipVQAError("Gradients vanish in fp16. Use --precision bf16 or fp32; an adapter works in all.")

    @cached_property
    def _device_type(self) -> str:
        return "cpu" if self.wanted_device == "cpu" else self._remembered(_DEVICE_TYPE, lambda: self.device.type)

    def _best_precision(self) -> str:
        return "bf16" if self._first_choice() == "bf16" and has_bf16(self.device) else "fp32"

    def _first_choice(self) -> str:
        return self._remembered(_BEST_PRECISION, lambda: "bf16" if has_bf16(self.device) else "fp32")

    def _remembered(self, stage: Stage[Any], find: Callable[[], str]) -> str:
        machine = [*platform.uname()[:5], version("torch"), os.environ.get("CUDA_VISIBLE_DEVICES"), self.wanted_device]
        return str(self.cache.remember(stage, [*machine, *filter(None, [_onednn_limit()])], find))


def _onednn_limit() -> str:
    """The latest instruction set that the user lets oneDNN use."""
    return os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA", "")


def fault_of(device: "torch.device") -> str | None:
    """torch lists a GPU even if it has no kernels for it."""
    import torch

    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        return None if is_out_of_memory(error) else first_line(error).rstrip(".")
    return None


def has_bf16(device: "torch.device") -> bool:
    """Whether bf16 is native. oneDNN's own test also accepts emulation, which is slower than fp32."""
    import torch

    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    if device.type != "cpu" or _BEFORE_BF16.fullmatch(_onednn_limit()):
        return False
    return any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))


def has_avx512() -> bool:
    import torch

    is_allowed = not re.fullmatch(r"SSE41|AVX|AVX2\w*", _onednn_limit(), re.IGNORECASE)
    return is_allowed and bool(torch.cpu.get_capabilities().get("avx512_f"))


def has_onednn(device: "torch.device") -> bool:
    import torch

    return bool(device.type == "cpu" and _is_x86() and torch.backends.mkldnn.is_available())


def _is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def dtype_of(precision: str) -> "torch.dtype":
    import torch

    dtype: torch.dtype = getattr(torch, PRECISIONS[precision])
    return dtype
