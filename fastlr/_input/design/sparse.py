"""X as a CSR matrix, in the form that `as_csr` gives.

Centring would make the rows dense, so most columns are summed about zero, and centred afterwards
in double-double. Only a column that is nearly full can lose digits that way, and only such columns
are given an origin.
"""

from typing import Any

import numpy as np

from fastlr._core.descent import sparse as descent_kernels
from fastlr._core.moments.sparse_gram import SparseSums, running_work
from fastlr._input.design.base import Design, SumPlan
from fastlr._linalg.scaling import ABSENT, exponents_of
from fastlr._runtime.config import settings
from fastlr._runtime.tasks import SCATTERED, block_ranges, uneven_task_ranges
from fastlr._runtime.threads import parallel_fold
from fastlr._types import Array

_ORIGIN_SAMPLE = 31  # rows; an odd number, so that the median is one of their values
_FULL = 0.75  # the share of rows from which a column may have an origin
_MAX_SUMS_PER_TASK = 1 << 22  # with more, one thread adds all the rows to one set of them


class SparseDesign(Design):
    __slots__ = ()

    stores_zeros = False
    descent_kernels = descent_kernels

    def running_entries(self, step: int) -> Array:
        m = self.shape[0]
        return np.asarray(self.values.indptr[np.r_[step:m:step, m]], np.int64)

    def rows(self, index: slice | Array) -> Array:
        return np.asarray(self.values[index].toarray())

    def with_constant(self) -> Design:
        from scipy import sparse

        ones = sparse.csr_array(np.ones((self.shape[0], 1)))
        return SparseDesign(sparse.csr_array(sparse.hstack([ones, self.values], format="csr")))

    def compressed_rows(self) -> Any:
        return self.values

    def by_columns(self, rows: Array) -> tuple[Any, Array]:
        X = (self.values if len(rows) == self.shape[0] else self.values[rows]).tocsc()
        X.indices, X.indptr = X.indices.astype(np.intp), X.indptr.astype(np.intp)
        return X, np.diff(X.indptr)

    def times(self, coef: Array, intercept: Any) -> tuple[Array, bool]:
        out = self.values @ coef.T + intercept
        return out, bool(np.isfinite(out).all())

    def transposed_times(self, vector: Array) -> Array:
        return np.asarray(self.values.T @ vector)

    def first_bad(self, weights: Array | None) -> tuple[int, ...] | None:
        X = self.values
        entries = np.flatnonzero(~np.isfinite(X.data))
        rows = np.searchsorted(X.indptr, entries, side="right") - 1
        if weights is not None:
            entries, rows = entries[weights[rows] != 0], rows[weights[rows] != 0]
        return (int(rows[0]), int(X.indices[entries[0]])) if len(rows) else None

    def largest_exponents(self, row_exponents: Array) -> Array:
        m, p = self.shape
        largest = np.full(p, ABSENT, np.int32)
        for start, stop in block_ranges(m, self.n_stored // m):
            block = self.values[start:stop]
            shifts = np.repeat(row_exponents[start:stop], np.diff(block.indptr))
            np.maximum.at(largest, block.indices, exponents_of(block.data) + shifts)
        return largest

    def sample_origin(self, y: Array, weights: Array | None, prefer_zero: bool) -> Array:
        """Medians of a few spread-out rows, for the targets and the columns that are full there."""
        m, p = self.shape
        origin = np.zeros(1 + p + y[:1].size)
        present = None if weights is None else np.flatnonzero(weights > 0)
        count = m if present is None else len(present)
        if count:
            rows = np.unique(np.arange(_ORIGIN_SAMPLE, dtype=np.int64) * count // _ORIGIN_SAMPLE)
            rows = rows if present is None else present[rows]
            sample = self.rows(rows)
            full = np.flatnonzero(np.count_nonzero(sample, axis=0) >= _FULL * len(rows))
            origin[1 + full] = np.sort(sample[:, full], axis=0)[len(rows) // 2]
            origin[1 + p :] = np.sort(y[rows], axis=0)[len(rows) // 2]
        return origin

    def origin_near(self, means: Array, variances: Array) -> Array:
        """Zero for each column whose variance is large enough for it to be sparse."""
        return np.r_[0.0, np.where((1 - _FULL) * means**2 < _FULL * variances, 0.0, means)]

    def summing_work(self, n_targets: int, weights: Array | None) -> float:
        m, sample = self.shape[0], self.values.data[:: 1 + self.n_stored // _ORIGIN_SAMPLE]
        width = self.n_stored / m
        # Pairs of ones in unweighted rows are only counted.
        per_pair = SCATTERED / 4 if weights is None and (sample == 1).all() else SCATTERED
        return m * (width + 1) * (per_pair * width / 2 + SCATTERED * n_targets)

    def add_products(
        self, table: Array, y: Array, weights: Array | None, plan: SumPlan
    ) -> tuple[int, float]:
        (m, p), q, level = self.shape, len(plan.origin), settings().level
        scale, n_sums = None if plan.exponents is None else plan.scale, (p + 2) * (2 * q - p) // 2

        def new_sums() -> SparseSums:
            return SparseSums(self.values, y, weights, scale, plan.origin, level)

        step, n_dense = 1 + m // 4096, int(np.count_nonzero(plan.origin[: 1 + p]))
        products = running_work(self.values.indptr, n_dense, q - 1 - p, step)
        blocks = uneven_task_ranges(SCATTERED * products, setup=SCATTERED * n_sums)
        tasks = [(step * first, min(step * last, m)) for first, last in blocks]
        if n_sums <= _MAX_SUMS_PER_TASK:
            parallel_fold(lambda rows: new_sums().add(*rows), tasks, lambda s: s.add_to(table))
        else:
            sums = new_sums()
            for rows in tasks:
                sums.add(*rows)
            sums.add_to(table)
        return tally(m, weights)


def tally(n_rows: int, weights: Array | None) -> tuple[int, float]:
    """What `add_products` returns: the rows that have weight, and the sum of log weights."""
    if weights is None:
        return n_rows, 0.0
    positive = weights[weights > 0]
    return len(positive), float(np.log(positive, out=positive).sum())
