"""Banded least squares in double-double, in time and memory proportional to the length."""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs
from libc.string cimport memset

from fastlr._core.common.arrays cimport check_range, doubles_of, flags_or_null, indices_of
from fastlr._core.common.csr cimport Csr, column_of, row_start, view_csr
from fastlr._core.common.double_double cimport (
    dd,
    dd_add,
    dd_array,
    dd_div,
    dd_halves,
    dd_mul,
    dd_of,
    dd_put,
    dd_sub,
)

import numpy as np


cdef extern from "solve/banded.h" nogil:
    enum: MAX_WIDTH

    ctypedef struct BandRows:
        Csr csr
        const Py_ssize_t* order
        Py_ssize_t count
        const double* weights
        double weight

    ctypedef struct BandFactor:
        dd* entries
        Py_ssize_t n, width

    ctypedef struct Sweep:
        dd* window
        Py_ssize_t next[2]
        double low, high, inflation
        dd trace

    Py_ssize_t band_row(const BandRows* rows, Py_ssize_t at) noexcept
    double band_weight(const BandRows* rows, Py_ssize_t row) noexcept
    bint band_begins(const BandRows* rows, Py_ssize_t at, Py_ssize_t column) noexcept
    void band_factor(
        int level, const BandFactor* factor, const BandRows* X, const BandRows* R,
        Py_ssize_t start, Py_ssize_t stop, Sweep* sweep,
    ) noexcept
    void band_forward(
        int level, const BandFactor* factor, dd_array x, Py_ssize_t start, Py_ssize_t stop
    ) noexcept
    void band_backward(
        int level, const BandFactor* factor, dd_array x, Py_ssize_t start, Py_ssize_t stop
    ) noexcept
    void band_leverage(
        int level, const BandFactor* factor, const BandRows* X, dd_array leverage,
        Py_ssize_t start, Py_ssize_t stop, Sweep* sweep,
    ) noexcept
    void band_project(
        int level, const BandRows* X, dd_array y, dd_array x, Py_ssize_t start, Py_ssize_t stop
    ) noexcept
    void band_subtract(
        int level, const BandRows* X, dd_array x, dd_array y, Py_ssize_t start, Py_ssize_t stop
    ) noexcept

WIDEST = MAX_WIDTH

cdef enum:
    WORK_PER_STEP = 2097152  # products between checks for Ctrl-C

# What is left of an entry after this much cancellation is the rounding of the arithmetic.
cdef double CANCELLED = 1e-26


cdef dd_array view(array, Py_ssize_t n, bint may_be_plain=False) except *:
    """An array of shape (2, n). One that may be plain can have shape (n,), and null low parts."""
    if may_be_plain and array.ndim == 1:
        return dd_array(doubles_of(array, n), NULL)
    return dd_halves(doubles_of(array, 2 * n), n)


def survey(matrix):
    """The most columns that a CSR row spans, and whether all have entries and begin in order."""
    cdef Csr csr = view_csr(matrix)
    cdef Py_ssize_t row, start, stop, first, previous = 0, width = 1
    cdef bint ordered = True
    with nogil:
        for row in range(csr.rows):
            start, stop = row_start(&csr, row), row_start(&csr, row + 1)
            if start == stop:
                ordered = False
                continue
            first = column_of(&csr, start)
            width = max(width, column_of(&csr, stop - 1) - first + 1)
            ordered &= first >= previous
            previous = first
    return width, ordered


cdef class WeightedBand:
    """WeightedBand(matrix, order, weights, level): a `BandRows`. One number may be every weight."""

    cdef BandRows rows
    cdef Py_ssize_t columns
    cdef int level
    cdef tuple borrowed

    def __cinit__(self, matrix, order, weights, int level):
        self.borrowed, self.columns, self.level = (matrix, order, weights), matrix.shape[1], level
        self.rows = BandRows(view_csr(matrix), NULL, matrix.shape[0], NULL, 1)
        if order is not None:
            self.rows.order, self.rows.count = indices_of(order, len(order)), len(order)
        if isinstance(weights, np.ndarray):
            self.rows.weights = doubles_of(weights, matrix.shape[0])
        else:
            self.rows.weight = weights

    def project(self, y, x):
        """x += X'W y"""
        self.multiply(True, view(y, self.rows.csr.rows, True), view(x, self.columns))

    def subtract(self, x, y):
        """y -= X x, in the rows that have weight."""
        self.multiply(False, view(x, self.columns), view(y, self.rows.csr.rows))

    cdef multiply(self, bint transposed, dd_array given, dd_array found):
        cdef Py_ssize_t stop, start = 0
        while start < self.rows.count:
            stop = min(self.rows.count, start + WORK_PER_STEP // 8)
            with nogil:
                if transposed:
                    band_project(self.level, &self.rows, given, found, start, stop)
                else:
                    band_subtract(self.level, &self.rows, given, found, start, stop)
            PyErr_CheckSignals()
            start = stop


cdef void rotate_in(dd* window, Py_ssize_t w, dd* row, dd weight, double cancelled) noexcept nogil:
    """Add a weighted row to U'DU by Gentleman's rotations, which take no square roots.

    The window holds D on its diagonal and U above it. The row is overwritten.
    """
    cdef Py_ssize_t a, b
    cdef dd weighted, pivot, keep, take, old
    cdef dd* line
    for a in range(w):
        line = window + a * w
        weighted = dd_mul(weight, row[a])
        pivot = dd_add(line[a], dd_mul(weighted, row[a]))
        if weighted.hi == 0 or pivot.hi == 0:
            continue
        keep, take = dd_div(line[a], pivot), dd_div(weighted, pivot)
        line[a], weight = pivot, dd_mul(weight, keep)
        for b in range(a + 1, w):
            old = row[b]
            row[b] = dd_sub(old, dd_mul(row[a], line[b]))
            if fabs(row[b].hi) <= cancelled * fabs(old.hi):
                row[b] = dd_of(0)
            line[b] = dd_add(dd_mul(keep, line[b]), dd_mul(take, old))


cdef void rotate_rows(
    const BandRows* rows, Py_ssize_t column, Py_ssize_t* at, dd* window, Py_ssize_t w,
    const unsigned char* pinned,
) noexcept nogil:
    cdef dd[<int>MAX_WIDTH] dense
    cdef Py_ssize_t row, entry, j
    while band_begins(rows, at[0], column):
        row = band_row(rows, at[0])
        at[0] += 1
        if band_weight(rows, row) == 0:
            continue
        memset(dense, 0, w * sizeof(dd))
        for entry in range(row_start(&rows.csr, row), row_start(&rows.csr, row + 1)):
            j = column_of(&rows.csr, entry)
            if not pinned[j]:
                dense[j - column] = dd_of(rows.csr.data[entry])
        rotate_in(window, w, dense, dd_of(band_weight(rows, row)), CANCELLED)


cdef void factor_by_rotations(
    const BandFactor* factor, const BandRows* X, const BandRows* R, unsigned char* pinned,
    Py_ssize_t start, Py_ssize_t stop, Sweep* sweep,
) noexcept nogil:
    """As `band_factor`, without forming A. A column that no row determines is pinned at zero."""
    cdef Py_ssize_t i, a, b, w = factor.width
    cdef dd* window = sweep.window
    cdef dd* out
    for i in range(start, stop):
        rotate_rows(R, i, &sweep.next[1], window, w, pinned)
        rotate_rows(X, i, &sweep.next[0], window, w, pinned)
        out, pinned[i] = factor.entries + i * w, window[0].hi == 0
        out[0] = dd_of(0) if pinned[i] else dd_div(dd_of(1), window[0])
        for a in range(1, w):
            out[a] = window[a]
        for a in range(1, w):
            for b in range(a, w):
                window[(a - 1) * w + b - 1] = window[a * w + b]
        for a in range(w):
            window[a * w + w - 1] = dd_of(0)


cdef void leverage_by_rotations(
    const BandFactor* factor, const BandRows* X, dd_array leverage, Py_ssize_t start,
    Py_ssize_t stop, Sweep* sweep,
) noexcept nogil:
    """As `band_leverage`, with the window of inv(A) as U'DU, to lose only half as many digits."""
    cdef Py_ssize_t i, a, b, row, entry, w = factor.width
    cdef dd* window = sweep.window
    cdef dd* earlier = window + w * w
    cdef dd[<int>MAX_WIDTH] vector
    cdef dd total, overlap
    for i in range(stop - 1, start - 1, -1):
        for a in range(w * w):
            earlier[a], window[a] = window[a], dd_of(0)
        window[0] = factor.entries[i * w]
        for a in range(w - 1):
            memset(vector, 0, w * sizeof(dd))
            for b in range(a + 1, w):
                vector[b] = dd_of(1) if b == a + 1 else earlier[a * w + b - 1]
                vector[0] = dd_sub(vector[0], dd_mul(factor.entries[i * w + b], vector[b]))
            rotate_in(window, w, vector, earlier[a * w + a], 0)
        while band_begins(X, sweep.next[0], i):
            row, total = band_row(X, sweep.next[0]), dd_of(0)
            sweep.next[0] -= 1
            if band_weight(X, row) == 0:
                continue
            for a in range(w):
                overlap = dd_of(0)
                for entry in range(row_start(&X.csr, row), row_start(&X.csr, row + 1)):
                    b = column_of(&X.csr, entry) - i
                    if b >= a:
                        vector[0] = dd_of(1) if b == a else window[a * w + b]
                        overlap = dd_add(overlap, dd_mul(vector[0], dd_of(X.csr.data[entry])))
                total = dd_add(total, dd_mul(dd_mul(overlap, window[a * w + a]), overlap))
            total = dd_mul(total, dd_of(band_weight(X, row)))
            sweep.trace = dd_add(sweep.trace, total)
            if leverage.hi:
                dd_put(leverage, row, total)


cdef class Factor:
    """Factor(X, R, n, width, pinned): of X'WX + alpha R'R, where alpha is the weight of R's rows.

    With `pinned` None, by Cholesky's method. Otherwise by rotations, which are slower and lose
    half as many digits; the columns that the mask marks are left out, and it gains those that
    turn out to be undetermined. Threads may use the finished factor at once.
    """

    cdef BandFactor factor
    cdef WeightedBand X
    cdef object entries
    cdef bint by_rotations
    cdef readonly double smallest_pivot, largest_pivot  # known only for Cholesky's method

    def __cinit__(
        self, WeightedBand X not None, WeightedBand R not None, Py_ssize_t n, Py_ssize_t width,
        pinned,
    ):
        check_range(1, width, MAX_WIDTH)  # the kernels hold a row on the stack
        check_range(0, max(X.columns, R.columns), n)
        self.X, self.entries, self.by_rotations = X, np.empty((n, width, 2)), pinned is not None
        self.factor = BandFactor(<dd*>doubles_of(self.entries, 2 * n * width), n, width)
        cdef unsigned char* mask = flags_or_null(pinned, n)
        cdef Sweep sweep
        cdef Py_ssize_t start, stop
        _window = self.begin(&sweep)
        for start, stop in self.steps():
            with nogil:
                if mask:
                    factor_by_rotations(&self.factor, &X.rows, &R.rows, mask, start, stop, &sweep)
                else:
                    band_factor(X.level, &self.factor, &X.rows, &R.rows, start, stop, &sweep)
            PyErr_CheckSignals()
        self.smallest_pivot, self.largest_pivot = sweep.low, sweep.high

    cdef begin(self, Sweep* sweep):
        window = np.zeros((3, self.factor.width, self.factor.width, 2))
        memset(sweep, 0, sizeof(Sweep))
        sweep.window, sweep.low = <dd*>doubles_of(window, window.size), INFINITY
        return window

    cdef list steps(self):
        n, rows = self.factor.n, 1 + self.X.rows.count // self.factor.n
        step = 1 + WORK_PER_STEP // (rows * (<object>self.factor.width) ** (2 + self.by_rotations))
        return [(start, min(n, start + step)) for start in range(0, n, step)]

    @property
    def inverse_pivots(self):
        """1 / D in float64, with zero for a pinned column."""
        return self.entries[:, 0, 0]

    def solve(self, right):
        """Replace `right`, of shape (2, n), by inv(A) right."""
        cdef dd_array x = view(right, self.factor.n)
        cdef Py_ssize_t start, stop
        for start, stop in self.steps():
            with nogil:
                band_forward(self.X.level, &self.factor, x, start, stop)
            PyErr_CheckSignals()
        for start, stop in reversed(self.steps()):
            with nogil:
                band_backward(self.X.level, &self.factor, x, start, stop)
            PyErr_CheckSignals()

    def leverage(self, out):
        """Fill `out`, (2, m) zeros or None, with the diagonal of the hat matrix.

        Returns the two parts of its trace and, for Cholesky's method, the trace of inv(A) when A
        has a unit diagonal, which bounds the factor by which errors in A are magnified.
        """
        return self.quadratic_forms(self.X, out)

    def quadratic_forms(self, WeightedBand X not None, out):
        """As `leverage`, for other rows x, none wider than the factor: w x' inv(A) x."""
        if X.columns != self.factor.n:
            raise ValueError(f"A kernel needs {self.factor.n} columns, got {X.columns}.")
        cdef Py_ssize_t m = X.rows.csr.rows
        cdef dd_array found = dd_array(NULL, NULL) if out is None else view(out, m)
        cdef Sweep sweep
        cdef Py_ssize_t start, stop
        _window = self.begin(&sweep)
        sweep.next[0] = X.rows.count - 1
        for start, stop in reversed(self.steps()):
            with nogil:
                if self.by_rotations:
                    leverage_by_rotations(&self.factor, &X.rows, found, start, stop, &sweep)
                else:
                    band_leverage(X.level, &self.factor, &X.rows, found, start, stop, &sweep)
            PyErr_CheckSignals()
        return (sweep.trace.hi, sweep.trace.lo), sweep.inflation
