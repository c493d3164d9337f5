"""Errors whose message names the cause and the remedy."""

import re

_PROCESSOR_IS_FULL = re.compile("DefaultCPUAllocator|bad_alloc|Cannot allocate memory")


class ClipVQAError(Exception):
    """Unusable input, settings or models. The command line prints the message and exits with status 2."""


class RowError(ClipVQAError):
    """A fault in one image or question. In a batch it fails that row and no other."""


class NotFinite(ClipVQAError):
    """A model's output, a loss or a gradient holds an infinity or a NaN."""


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote in one of ours."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:200]


def is_out_of_memory(error: BaseException) -> bool:
    """CUDA has a class for it. For MPS and the processor, torch raises a plain RuntimeError."""
    is_named = type(error).__name__ == "OutOfMemoryError"
    is_said = isinstance(error, RuntimeError) and "out of memory" in str(error).lower()
    return is_named or is_said or _is_the_processors(error)


def _is_the_processors(error: BaseException) -> bool:
    is_said = isinstance(error, RuntimeError | OSError) and bool(_PROCESSOR_IS_FULL.search(str(error)))
    return is_said or isinstance(error, MemoryError)


def too_large(model: str, error: BaseException) -> ClipVQAError:
    if _is_the_processors(error):
        return ClipVQAError(f"{model} doesn't fit in this machine's memory. Free some, or use a smaller model.")
    return ClipVQAError(f"{model} doesn't fit in the device's memory. Free some, or use --device cpu.")


def missing_extra(what: str, extra: str) -> ClipVQAError:
    return ClipVQAError(f"{what} needs the extra {extra}. In clipvqa's folder, run: pip install '.[{extra}]'")
