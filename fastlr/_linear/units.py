"""Units for data whose squares would overflow or underflow."""

import numpy as np

from fastlr._input.data import TrainingData
from fastlr._threads import row_ranges
from fastlr._types import Array

_NUMBERS_PER_BLOCK = 1 << 17
_ABSENT = -(1 << 20)
_LIMIT = 1000  # keeps the scale factors themselves representable


def choose_exponents(data: TrainingData) -> Array:
    """`Moments.exponents` that bring the largest weighted entry of each column near 1."""
    weights, Y = data.weights, data.y.reshape(data.n_rows, -1)
    roots = np.zeros(data.n_rows, np.int32) if weights is None else _exponents(weights) // 2
    heaviest = roots.max()
    largest = np.full(data.X.shape[1] + Y.shape[1], _ABSENT)
    for start, stop in row_ranges(data.n_rows, 1 + _NUMBERS_PER_BLOCK // len(largest)):
        block = _exponents(np.hstack([data.X[start:stop], Y[start:stop]]))
        largest = np.maximum(largest, (block + (roots[start:stop, None] - heaviest)).max(axis=0))
    largest[largest < _ABSENT // 4] = 0
    return np.clip(np.r_[heaviest, largest], -_LIMIT, _LIMIT).astype(np.int32)


def _exponents(values: Array) -> Array:
    return np.where(values != 0, np.frexp(values)[1], _ABSENT)
