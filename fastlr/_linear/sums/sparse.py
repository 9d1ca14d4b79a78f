"""One threaded pass over sparse rows.

Centring would make them dense, so most columns are summed about zero, and centred afterwards in
double-double. Only a column that is nearly full can lose digits that way, and only such columns
are given an origin.
"""

import itertools
import math
from typing import Any

import numpy as np

from fastlr._config import settings
from fastlr._core import moments as kernels
from fastlr._core.sparse_gram import SparseSums, running_work
from fastlr._input.data import TrainingData
from fastlr._linear.sums.dense import Draft, Reading
from fastlr._linear.sums.moments import Moments
from fastlr._threads import even_count, parallel_fold
from fastlr._types import Array

_ORIGIN_SAMPLE = 31
_FULL = 0.75  # the share of rows from which a column may have an origin
# Work is counted in products.
_MIN_WORK_PER_TASK = 1 << 18
_MAX_WORK_PER_TASK = 1 << 25  # a fraction of a second, for the sake of Ctrl-C
_WORK_PER_SUM = 64  # or a task would spend its time on clearing and merging its sums
_MAX_SUMS_PER_TASK = 1 << 22  # with more, one thread adds all the rows to one set of them


def read_sparse_rows(data: TrainingData, reading: Reading) -> Draft:
    """Sum the rows in double-double."""
    (m, p), q, level = data.X.shape, len(reading.origin), settings().level
    scale = None if reading.exponents is None else np.ldexp(1.0, -reading.exponents)
    table, n_sums = np.zeros((2, q, p + 2)), (p + 2) * (2 * q - p) // 2

    def new_sums() -> SparseSums:
        return SparseSums(data.X, data.y, data.weights, scale, reading.origin, level)

    chunks = _chunks(data.X, reading.origin, n_sums)
    if n_sums <= _MAX_SUMS_PER_TASK:
        parallel_fold(lambda rows: new_sums().add(*rows), chunks, lambda sums: sums.add_to(table))
    else:
        sums = new_sums()
        for rows in chunks:
            sums.add(*rows)
        sums.add_to(table)
    logs = 0.0
    if data.weights is not None:
        positive = data.weights[data.weights > 0]
        m, logs = len(positive), float(np.log(positive, out=positive).sum())
    moments = Moments(table, m, logs, reading.exponents, data.float32_columns)
    target_squares = table[0, 1 + p :, 1 + p].copy()
    return Draft(moments, *kernels.centre(table, reading.origin, level), target_squares)


def sparse_origin(data: TrainingData) -> Array:
    """Medians of a few spread-out rows, for the targets and the columns that are full there."""
    X, origin = data.X, np.zeros(1 + data.X.shape[1] + data.n_targets)
    present = None if data.weights is None else np.flatnonzero(data.weights > 0)
    count = data.n_rows if present is None else len(present)
    if count:
        rows = np.unique(np.arange(_ORIGIN_SAMPLE) * count // _ORIGIN_SAMPLE)
        rows = rows if present is None else present[rows]
        sample = X[rows]
        full = np.flatnonzero(np.bincount(sample.indices) >= _FULL * len(rows))
        origin[1 + full] = np.sort(sample[:, full].toarray(), axis=0)[len(rows) // 2]
        origin[1 + X.shape[1] :] = np.sort(data.y[rows], axis=0)[len(rows) // 2]
    return origin


def full_column_means(moments: Moments) -> Array:
    """The origin that finished moments suggest: zero for each column that can be sparse."""
    means = moments.means.hi
    sparse = (1 - _FULL) * moments.table[0, 0, 0] * means**2 < _FULL * moments.squares
    return np.r_[0.0, np.where(sparse, 0.0, means)]


def _chunks(X: Any, origin: Array, n_sums: int) -> list[tuple[int, int]]:
    """Ranges of equal work."""
    (m, p), step = X.shape, 1 + X.shape[0] // 4096
    work = running_work(X.indptr, int(np.count_nonzero(origin[: 1 + p])), len(origin) - 1 - p, step)
    per_task = min(max(_MIN_WORK_PER_TASK, _WORK_PER_SUM * n_sums), _MAX_WORK_PER_TASK)
    count = even_count(math.ceil(work[-1] / per_task))
    cuts = step * np.searchsorted(work, np.arange(1, count) * (work[-1] / count))
    return list(itertools.pairwise(sorted({0, *cuts.tolist(), m})))
