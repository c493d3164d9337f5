"""The arithmetic of scoring, on NumPy's arrays when answering and on torch's when training."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from clipvqa.cache import Doubles

Array = Any  # a NumPy array, or a torch tensor on the CPU

LOGIT_SCALE = 100.0  # CLIP's factor from a cosine to a logit


def library(array: Array) -> Any:
    """NumPy or torch. Whoever holds a tensor has imported torch already."""
    return np if isinstance(array, np.ndarray | np.generic) else sys.modules["torch"]


def like(reference: Array, values: object) -> Array:
    """Constants in double precision, as the same kind of array as the reference."""
    constants = np.array(values, dtype=np.float64)
    return constants if library(reference) is np else library(reference).from_numpy(constants)


def cosines(texts: Array, image: Array) -> Array:
    """Unit vectors, [texts, width] and [width] or [width, views], to [texts] or [texts, views]."""
    first, second = (a.astype(np.float64) if library(a) is np else a.double() for a in (texts, image))
    return first @ second


def whole_match(texts: Array, image: Array) -> Array:
    return LOGIT_SCALE * cosines(texts, image[0])


def best_match(texts: Array, image: Array) -> Array:
    """Each text against the view that suits it best, so that a small thing can be seen in a busy photo."""
    return LOGIT_SCALE * library(image).amax(cosines(texts, image.T), 1)


def log_sum_exp(logits: Array) -> Array:
    xp = library(logits)
    return logits.max() + xp.log(xp.exp(logits - logits.max()).sum())


def log_softmax(logits: Array) -> Array:
    return logits - log_sum_exp(logits)


def softmax(logits: Doubles | Sequence[float]) -> Doubles:
    return np.asarray(np.exp(log_softmax(np.asarray(logits, dtype=np.float64))))


def sigmoid(logit: Array) -> Array:
    return 0.5 + 0.5 * library(logit).tanh(logit / 2)
