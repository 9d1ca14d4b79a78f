"""The error of given coefficients on rows that their fit did not see."""

import numpy as np

from fastlr._blas import serial_blas
from fastlr._input.data import TrainingData
from fastlr._threads import row_ranges
from fastlr._types import Array

_NUMBERS_PER_BLOCK = 1 << 22


def held_out_squares(
    data: TrainingData, rows: Array, coef: Array, intercept: Array, unit: int
) -> Array:
    """As `Path.held_out_squares`, for several fits whose rows of `coef` follow one another."""
    Y = data.y.reshape(data.n_rows, -1)
    width = len(coef) + (data.X.shape[1] if isinstance(data.X, np.ndarray) else 0)
    total = np.zeros(len(coef) // Y.shape[1])
    for start, stop in row_ranges(len(rows), 1 + _NUMBERS_PER_BLOCK // width):
        block = rows[start:stop]
        with serial_blas():
            predicted = data.X[block] @ coef.T + intercept
        errors = predicted.reshape(len(block), len(total), -1) - Y[block, None]
        roots, powers = np.frexp(1.0 if data.weights is None else np.sqrt(data.weights[block]))
        errors = np.ldexp(errors.T * roots, powers - unit // 2)
        total += (errors**2).sum(axis=(0, 2))
    return total / Y.shape[1]
