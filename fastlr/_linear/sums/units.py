"""Units for data whose squares would overflow or underflow."""

from typing import Any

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
    largest = np.concatenate([_largest(values, roots - heaviest) for values in (data.X, Y)])
    largest[largest < _ABSENT // 4] = 0
    return np.clip(np.r_[heaviest, largest], -_LIMIT, _LIMIT).astype(np.int32)


def _largest(values: Any, row_exponents: Array) -> Array:
    """The largest exponent in each column, after each row's own is added."""
    largest = np.full(values.shape[1], _ABSENT, np.int32)
    for start, stop in row_ranges(len(row_exponents), _rows_per_block(values)):
        block, shifts = values[start:stop], row_exponents[start:stop]
        if isinstance(block, np.ndarray):
            largest = np.maximum(largest, (_exponents(block) + shifts[:, None]).max(axis=0))
        else:
            shifts = np.repeat(shifts, np.diff(block.indptr))
            np.maximum.at(largest, block.indices, _exponents(block.data) + shifts)
    return largest


def _rows_per_block(values: Any) -> int:
    return int(1 + _NUMBERS_PER_BLOCK * values.shape[0] // max(1, values.size))


def _exponents(values: Array) -> Array:
    return np.where(values != 0, np.frexp(values)[1], _ABSENT)
