"""Products with XᵀWX, for a CSR matrix X, that never form it.

Each result has p + 1 rows. The last is that of a further column of ones.
"""

import numpy as np

from fastlr._core.common.arrays cimport (
    Matrix,
    check_range,
    doubles_of,
    doubles_or_null,
    view_matrix,
)
from fastlr._core.common.csr cimport Csr, row_start, view_csr
from fastlr._core.common.double_double cimport dd, dd_add, dd_of


cdef extern from "sparse/products.h" nogil:
    enum: BLOCK, COLUMNS_AHEAD

    ctypedef struct RowRange:
        Csr X
        const double* weights
        bint all_ones
        Py_ssize_t fetch_until, start, stop

    bint column_sums(int level, const RowRange* rows, const double* y, double* sums) noexcept
    double gram_times_one(
        int level, const RowRange* rows, const double* v, double offset, double* out
    ) noexcept
    double gram_times_wide(int level, const RowRange* rows, double offset, double* pairs) noexcept
    void gram_times_block(
        int level, const RowRange* rows, const double* v, const double* offsets, double* out,
        double* totals,
    ) noexcept
    void exact_gradient(
        int level, const RowRange* rows, const double* v, double offset, const Matrix* y, dd* out,
        dd* total,
    ) noexcept


cdef enum:
    CACHED_COLUMNS = 1 << 16  # whose coefficients and sums fit in a core's own cache

BLOCK_WIDTH = BLOCK


cdef class Passes:
    """Passes over ranges of rows of a matrix from `as_csr`. Threads may share one."""

    cdef RowRange rows
    cdef Py_ssize_t p
    cdef int level
    cdef object held

    def __init__(self, X, weights, bint all_ones, int level):
        self.held, self.p, self.level = (X, weights), X.shape[1], level
        self.rows = RowRange(view_csr(X), doubles_or_null(weights, X.shape[0]), all_ones, 0, 0, 0)
        if self.p > CACHED_COLUMNS:
            self.rows.fetch_until = row_start(&self.rows.X, X.shape[0]) - COLUMNS_AHEAD

    cdef RowRange between(self, Py_ssize_t start, Py_ssize_t stop) except *:
        check_range(start, stop, self.rows.X.rows)
        cdef RowRange rows = self.rows
        rows.start, rows.stop = start, stop
        return rows

    def sums(self, y, Py_ssize_t start, Py_ssize_t stop):
        """(p + 1, 4): sums of w x, w x², w x y and nothing. The last row is 0 if every x is 1."""
        cdef RowRange rows = self.between(start, stop)
        cdef Py_ssize_t size = BLOCK * (self.p + 1)
        result = np.zeros(size + BLOCK)
        # No column's sums may straddle two lines of the cache.
        result = result[-result.ctypes.data // 8 % BLOCK :][:size].reshape(-1, BLOCK)
        cdef double* out = doubles_of(result, size)
        cdef const double* targets = doubles_of(y, rows.X.rows)
        with nogil:
            out[BLOCK * self.p] = column_sums(self.level, &rows, targets, out)
        return result

    def times(self, vectors, const double[::1] offsets, Py_ssize_t start, Py_ssize_t stop):
        """XᵀW (X V + offsets), where V has one column or BLOCK_WIDTH."""
        cdef RowRange rows = self.between(start, stop)
        cdef Py_ssize_t width = len(offsets)
        if width != 1 and width != BLOCK:
            raise ValueError(f"A kernel needs 1 or {BLOCK} vectors, got {width}.")
        if width == 1 and self.p > CACHED_COLUMNS:
            return self.times_wide(&rows, doubles_of(vectors, self.p), offsets[0])
        result = np.zeros((self.p + 1, width))
        cdef double* out = doubles_of(result, width * (self.p + 1))
        cdef const double* v = doubles_of(vectors, width * self.p)
        with nogil:
            if width == 1:
                out[self.p] = gram_times_one(self.level, &rows, v, offsets[0], out)
            else:
                gram_times_block(self.level, &rows, v, &offsets[0], out, out + BLOCK * self.p)
        return result

    cdef times_wide(self, const RowRange* rows, const double* v, double offset):
        cdef Py_ssize_t j, p = self.p
        result = np.empty((2 * p, 1))
        cdef double* pairs = doubles_of(result, 2 * p)
        cdef double total
        with nogil:
            for j in range(p):
                pairs[2 * j], pairs[2 * j + 1] = 0, v[j]
            total = gram_times_wide(self.level, rows, offset, pairs)
            for j in range(p):
                pairs[j] = pairs[2 * j]
            pairs[p] = total
        return result[: p + 1]

    def gradient(self, vector, double offset, y, Py_ssize_t start, Py_ssize_t stop):
        """XᵀW e for e = X v + offset − y, as (p + 1, 2) high and low parts."""
        cdef RowRange rows = self.between(start, stop)
        cdef Matrix targets
        view_matrix(y, &targets)
        if y is not None:
            check_range(start, stop, targets.rows)
        result = np.zeros((self.p + 1, 2))
        cdef dd* out = <dd*>doubles_of(result, 2 * (self.p + 1))
        cdef const double* v = doubles_of(vector, self.p)
        cdef Py_ssize_t j
        with nogil:
            exact_gradient(self.level, &rows, v, offset, &targets, out, out + self.p)
            for j in range(self.p + 1):
                out[j] = dd_add(dd_of(out[j].hi), dd_of(out[j].lo))
        return result


def add_exactly(total, part):
    """total += part, for two results of `gradient`."""
    cdef Py_ssize_t j, n = len(total)
    cdef dd* sums = <dd*>doubles_of(total, 2 * n)
    cdef const dd* more = <const dd*>doubles_of(part, 2 * n)
    with nogil:
        for j in range(n):
            sums[j] = dd_add(sums[j], more[j])
