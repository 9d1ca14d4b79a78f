"""Leverage, residuals and scores in one blocked read of the rows.

A triangular matrix takes a weighted row of [1, X, y] to coordinates z in which the design is
orthonormal, and then to its residual e. Its leverage is |z|^2, and its score is z e.
"""

from libc.string cimport memcpy, memset

from fastlr._core.common.arrays cimport (
    check_range,
    doubles_of,
    doubles_or_null,
    indices_of,
    round_up,
)
from fastlr._core.common.blas cimport syrk, trmm
from fastlr._core.common.double_double cimport dd_array, dd_from, dd_halves, plain_dot
from fastlr._core.common.memory cimport allocate, release
from fastlr._core.common.pack cimport (
    ROW_STEP,
    align_to_cache_line,
    pack_block,
    pack_roots,
    panel_stride,
    shift_exactly,
)
from fastlr._core.common.rows cimport Rows, slice_rows, view_rows
from fastlr._core.linalg.tiles cimport (
    Lookahead,
    PanelShape,
    lookahead_add,
    lookahead_clear,
    plain_gram,
)

import numpy as np


cdef extern from "passes/whiten.h" nogil:
    ctypedef struct Triangle:
        dd_array matrix
        const ptrdiff_t* order
        Py_ssize_t size

    ctypedef struct Totals:
        double leverage, squares, max_leverage

    void plain_triangle(
        int level, const Triangle* triangle, Py_ssize_t count, Py_ssize_t rows,
        const double* panel, double* out, Py_ssize_t stride,
    ) noexcept
    void exact_triangle(
        int level, const Triangle* triangle, Py_ssize_t first, Py_ssize_t rows, dd_array panel,
        double* out, Py_ssize_t stride,
    ) noexcept
    void row_squares(
        int level, Py_ssize_t rows, Py_ssize_t columns, const double* panel, Py_ssize_t stride,
        double* squares, Totals* totals,
    ) noexcept
    void make_scores(
        int level, Py_ssize_t rows, Py_ssize_t columns, double* panel, Py_ssize_t stride,
        const double* residuals, const double* leverage, int power,
    ) noexcept

cdef enum:
    BLOCK_ROWS = 128  # two panels of a dozen columns stay in the first-level cache
    BLAS_COLUMNS = 160  # from this many on, BLAS makes up for packing its operands again
    BLAS_ROWS = 256  # in a block that goes to BLAS

# Where the results go. Any of the arrays may be NULL.
ctypedef struct Wanted:
    double* leverage
    double* residuals
    double* scores  # (rank, rows)
    double* products  # of the scores: the lower triangle, padded to a multiple of four
    int power  # a score is divided by (1 - leverage)^(power / 2)


cdef class Whitener:
    """Whitener(matrix, order, rank, exact_from, scale, origin, level)

    Column j of [1, X, y] is read as (value * scale[j] - origin[j]) * root of the weight, and
    scale[0] applies to that root. `matrix` is (2, n, n) over the columns `order`. Its first `rank`
    rows give z, and one more, if there is a y, gives e. Rows from `exact_from` on are applied in
    double-double. Threads may share an instance.
    """

    cdef Triangle triangle
    cdef Py_ssize_t rank, exact_from, width
    cdef const double* scale
    cdef const double* origin
    cdef const double* zeros
    cdef int level
    cdef bint uses_blas
    cdef tuple borrowed

    def __cinit__(self, matrix, order, rank, exact_from, scale, origin, int level):
        cdef Py_ssize_t j, n = len(order)
        self.width = len(origin)
        zeros = np.zeros(self.width)
        self.borrowed = (matrix, order, scale, origin, zeros)
        self.triangle.matrix = dd_halves(doubles_of(matrix, 2 * n * n), n * n)
        self.triangle.order, self.triangle.size = <ptrdiff_t*>indices_of(order, n), n
        self.rank, self.exact_from, self.level = rank, min(n, exact_from), level
        self.scale, self.origin = doubles_of(scale, self.width), doubles_of(origin, self.width)
        self.zeros = doubles_of(zeros, self.width)
        self.uses_blas = n >= BLAS_COLUMNS
        check_range(self.rank, n, self.rank + 1)
        check_range(0, self.exact_from, n)
        for j in range(n):
            check_range(0, self.triangle.order[j], self.width - 1)

    def read(
        self, X, y, weights, *, leverage=None, residuals=None, scores=None, products=False, power=0
    ):
        """Fill the arrays that are given, which are contiguous.

        Returns the sum of the leverages, that of the squared residuals, the largest leverage, and
        with `products` the sum of the scores' outer products, valid in its lower triangle.
        """
        cdef Rows rows = view_rows(X, y, weights)
        if rows.X.columns + 2 != self.width or rows.Y.columns > 1:
            raise ValueError(f"A kernel needs {self.width - 2} features and at most one target.")
        cdef Py_ssize_t m = rows.X.rows
        sums = np.zeros((round_up(self.rank, 4),) * 2) if products else None
        cdef Wanted wanted = Wanted(
            doubles_or_null(leverage, m), doubles_or_null(residuals, m),
            doubles_or_null(scores, self.rank * m), doubles_or_null(sums, self.rank * self.rank),
            power,
        )
        cdef Totals totals = Totals(0, 0, 0)
        with nogil:
            self.read_blocks(&rows, &wanted, &totals)
        if products:
            sums = sums[:self.rank, :self.rank]
        return totals.leverage, totals.squares, totals.max_leverage, sums

    cdef int read_blocks(
        self, const Rows* rows, const Wanted* wanted, Totals* totals
    ) except -1 nogil:
        cdef Py_ssize_t j, count, n, start = 0, m = rows.X.rows, rank = self.rank
        cdef Py_ssize_t step = min(m, BLAS_ROWS if self.uses_blas else BLOCK_ROWS)
        cdef Py_ssize_t stride = panel_stride(step), size = (2 + rows.X.columns) * stride
        cdef Py_ssize_t out_size = round_up(rank + 1, 4) * stride
        cdef double* work = allocate(8 + stride + out_size + 2 * size)
        cdef double* leverage = align_to_cache_line(work)
        cdef double* out = leverage + stride
        cdef double* residuals = out + rank * stride
        cdef dd_array panel = dd_halves(out + out_size, size)
        cdef Rows block
        memset(residuals, 0, (out_size - rank * stride) * sizeof(double))
        memset(panel.lo, 0, stride * sizeof(double))  # a rounded root only rescales its row
        while start < m:
            block = slice_rows(rows, start, start + step)
            count, n = block.X.rows, round_up(block.X.rows, ROW_STEP)
            self.pack(&block, panel, stride)
            self.multiply(n, panel, out, stride)
            row_squares(self.level, n, rank, out, stride, leverage, totals)
            totals.squares += plain_dot(self.level, n, residuals, residuals)
            if wanted.leverage:
                memcpy(wanted.leverage + start, leverage, count * sizeof(double))
            if wanted.residuals:
                memcpy(wanted.residuals + start, residuals, count * sizeof(double))
            if wanted.scores or wanted.products:
                make_scores(self.level, n, rank, out, stride, residuals, leverage, wanted.power)
            if wanted.scores:
                for j in range(rank):
                    memcpy(wanted.scores + j * m + start, out + j * stride, count * sizeof(double))
            start += step
            if wanted.products:
                block = slice_rows(rows, start, start + step)
                self.add_products(n, out, stride, wanted.products, &block)
        release(work)
        return 0

    cdef void pack(self, const Rows* block, dd_array panel, Py_ssize_t stride) noexcept nogil:
        cdef Py_ssize_t j, d = 1 + block.X.columns, n = round_up(block.X.rows, ROW_STEP)
        cdef bint exact = self.exact_from < self.triangle.size
        cdef bint weighted = block.weights != NULL or self.scale[0] != 1
        cdef const double* origin = self.zeros if exact else self.origin
        cdef const double* roots = panel.hi if weighted and not exact else NULL
        cdef int level = self.level
        pack_roots(level, block.X.rows, block.weights, self.scale[0], panel.hi)
        pack_block(level, &block.X, self.scale + 1, origin + 1, roots, panel.hi + stride, stride)
        pack_block(
            level, &block.Y, self.scale + d, origin + d, roots, panel.hi + d * stride, stride
        )
        if exact:
            for j in range(1, d + block.Y.columns):
                shift_exactly(level, n, self.origin[j], panel, weighted, dd_from(panel, j * stride))

    cdef void multiply(
        self, Py_ssize_t n, dd_array panel, double* out, Py_ssize_t stride
    ) noexcept nogil:
        cdef const Triangle* triangle = &self.triangle
        cdef Py_ssize_t j, plain = self.exact_from
        if self.uses_blas:
            for j in range(plain):
                memcpy(out + j * stride, panel.hi + triangle.order[j] * stride, n * sizeof(double))
            trmm(b"R", b"U", b"N", n, plain, triangle.matrix.hi, triangle.size, out, stride)
        else:
            plain_triangle(self.level, triangle, plain, n, panel.hi, out, stride)
        exact_triangle(self.level, triangle, plain, n, panel, out, stride)

    cdef void add_products(
        self, Py_ssize_t n, const double* scores, Py_ssize_t stride, double* sums,
        const Rows* coming,
    ) noexcept nogil:
        cdef Py_ssize_t width = round_up(self.rank, 4)
        cdef PanelShape shape = PanelShape(n, self.rank, stride, width)
        cdef Lookahead ahead
        if self.uses_blas:
            syrk(b"U", b"T", self.rank, n, 1, scores, stride, 1, sums, width)
        else:
            lookahead_clear(&ahead)
            lookahead_add(&ahead, &coming.X)
            lookahead_add(&ahead, &coming.Y)
            plain_gram(self.level, &shape, scores, sums, width, &ahead)
