"""Arithmetic that runs on NumPy's arrays and on torch's tensors alike, through the array API standard."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Array = Any  # a NumPy array, or a torch tensor on any device


def namespace(array: Array) -> Any:
    if isinstance(array, np.ndarray | np.generic):
        return np
    from array_api_compat import torch

    return torch


def like(reference: Array, values: Array) -> Array:
    """As the reference's kind of array, on its device and in its precision. A tensor keeps its gradient."""
    if namespace(reference) is np:
        return np.asarray(values, reference.dtype)
    return values.to(reference) if hasattr(values, "to") else reference.new_tensor(np.array(values, np.float64))


def to_numpy(array: Array) -> Any:
    return array if namespace(array) is np else array.detach().cpu().numpy()


def log_softmax(logits: Array) -> Array:
    """Over the last axis. SciPy's takes longer to import than a cached answer does in all."""
    if namespace(logits) is not np:
        return logits.log_softmax(-1)
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def softmax(logits: Array) -> Doubles:
    return np.asarray(np.exp(log_softmax(np.asarray(logits, np.float64))))


def sigmoid(logits: Array) -> Array:
    return 0.5 + 0.5 * namespace(logits).tanh(logits / 2)


def logit(probability: Array) -> Array:
    return np.log((probability + 1e-7) / (1 - probability + 1e-7))
