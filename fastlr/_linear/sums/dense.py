"""One threaded pass over dense rows."""

import math
from dataclasses import dataclass

import numpy as np

from fastlr._blas import serial_blas
from fastlr._config import settings
from fastlr._core import moments as kernels
from fastlr._core.gram import GramPass
from fastlr._input.data import TrainingData
from fastlr._linear.sums.moments import Moments
from fastlr._threads import even_count, parallel_fold, row_ranges
from fastlr._types import Array

# The work of a row is about q (q + 24) for q columns: its products, and its packing.
_WORK_FOR_THREADS = 3 << 24  # about half a millisecond; with less, waking one costs what it saves
_WORK_PER_TASK = 1 << 26
_MAX_WORK_PER_TASK = 1 << 33  # a fraction of a second, for the sake of Ctrl-C
_ROWS_PER_TASK = 2560  # or a task would spend its time on clearing and merging its sums
_EXACT_COST = (32, 4, 4)  # by SIMD level: the baseline may have no fused multiply-add


@dataclass(slots=True)
class Reading:
    """How to read the rows. Arrays are over [1, X, Y], in the units that `exponents` gives."""

    exponents: Array | None
    origin: Array
    exact: bool  # whether products are summed in double-double
    pilot: Array | None = None  # (k, 1 + p): a rough fit about the origin, taken off Y


@dataclass(slots=True)
class Draft:
    """Moments whose accuracy is still to be judged."""

    moments: Moments
    in_range: bool
    origin_loss: float  # the factor by which centring magnified the rounding errors
    residual_squares: Array  # (k,): of the targets as they were summed, the pilot taken off


def read_rows(data: TrainingData, reading: Reading, features_of: Moments | None = None) -> Draft:
    """Sum the rows. With `features_of`, keep its XᵀWX and redo only the targets, in O(mp)."""
    (m, p), q, level = data.X.shape, len(reading.origin), settings().level
    if features_of is None:
        table = np.zeros((2, q, p + 2))
    else:
        table = features_of.table.copy()
        kernels.uncentre(table, reading.origin, level)
        table[:, 1 + p :] = 0
    scale = np.ones(q) if reading.exponents is None else np.ldexp(1.0, -reading.exponents)
    gram = GramPass(
        data.X,
        data.y,
        data.weights,
        scale,
        reading.origin,
        reading.pilot,
        reading.exact,
        features_of is not None,
        level,
    )
    moments = Moments(table, 0, 0.0, reading.exponents, data.float32_columns)

    def absorb(part: tuple[Array, int, float]) -> None:
        gram.absorb(part[0], table)
        moments.n_rows += part[1]
        moments.log_weight_sum += part[2]

    work = (2 * q - p) * (p + 24) * (_EXACT_COST[level] if reading.exact else 1)
    with serial_blas(gram.uses_blas):
        parallel_fold(lambda rows: gram.sums(*rows), _chunks(m, work), absorb)
    residual_squares = table[0, 1 + p :, 1 + p].copy()
    if reading.pilot is not None:
        kernels.restore_targets(table, reading.pilot, level)
    return Draft(moments, *kernels.centre(table, reading.origin, level), residual_squares)


def _chunks(n_rows: int, work_per_row: int) -> list[tuple[int, int]]:
    """Equal ranges."""
    if n_rows * work_per_row < _WORK_FOR_THREADS:
        return [(0, n_rows)]
    rows = max(_ROWS_PER_TASK, _WORK_PER_TASK // work_per_row)
    count = max(2, math.ceil(n_rows / min(rows, max(64, _MAX_WORK_PER_TASK // work_per_row))))
    return row_ranges(n_rows, 16 * math.ceil(n_rows / even_count(count) / 16))
