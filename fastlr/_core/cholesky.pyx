"""Solve a double-double system as cheaply as its conditioning allows.

A float64 factor serves when it is clearly of full rank: refinement against the double-double
matrix then gives the solution to full length. Anything else goes to pivoted.pyx.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs, sqrt

from fastlr._core.arrays cimport data_of
from fastlr._core.blas cimport potrf, syrk, trsm
from fastlr._core.double_double cimport (
    dd_accumulate,
    dd_clear,
    dd_from,
    dd_get,
    dd_halves,
    dd_neg,
    dd_put,
    dd_scaled,
    dd_symv,
    plain_axpy,
    plain_dot,
)
from fastlr._core.factor cimport factor_row
from fastlr._core.interrupt cimport allow_interrupt
from fastlr._core.pivoted cimport factor_exactly, solve_exactly

import numpy as np


cdef extern from "simd/cholesky.h" nogil:
    Py_ssize_t strips_space(Py_ssize_t n) noexcept
    bint factor_in_strips(int level, Py_ssize_t n, double* lower, double* scratch) noexcept

cdef enum:
    MAX_REFINEMENTS = 6

cdef double FLOPS_PER_STEP = 1e10
cdef double EPSILON = 2.0**-52
cdef double MAX_PLAIN_CONDITION = 1e8
cdef double ESTIMATE_MARGIN = 1e3  # inverse iteration can only underestimate


cpdef Py_ssize_t lapack_from(int level) noexcept nogil:
    """The size from which LAPACK makes up for its lock, its call and its packing."""
    return 1100 if level == 2 else 500 if level else 96


cdef Py_ssize_t factor_space(Py_ssize_t n) noexcept nogil:
    """The doubles that `factorise` needs."""
    return 8 * n + n * n + strips_space(n)  # the strips lie over the low parts


cdef int lapack_cholesky(Py_ssize_t n, double* lower) except -1 nogil:
    """In steps that are short enough for Ctrl-C."""
    cdef Py_ssize_t step = max(128, <Py_ssize_t>(FLOPS_PER_STEP / n / n)), left = n, unchecked = 0
    while left > step:
        if not potrf(b"U", step, lower, n):
            return False
        left -= step
        trsm(b"L", b"U", b"T", step, left, lower, n, lower + step * n, n)
        syrk(b"U", b"T", left, step, -1, lower + step * n, n, 1, lower + step * (n + 1), n)
        lower += step * (n + 1)
        allow_interrupt(&unchecked, step * left * left)
    return potrf(b"U", left, lower, n)


cdef int plain_cholesky(const Factor* factor) except -1 nogil:
    """In place, in the lower triangle."""
    if factor.n >= lapack_from(factor.level):
        return lapack_cholesky(factor.n, factor.lower.hi)
    return factor_in_strips(factor.level, factor.n, factor.lower.hi, factor.lower.lo)


cdef void substitute(const Factor* factor, double* x) noexcept nogil:
    """x = inv(L L') x."""
    cdef Py_ssize_t i, n = factor.n
    cdef const double* row
    for i in range(n):
        row = factor.lower.hi + i * n
        x[i] = (x[i] - plain_dot(factor.level, i, row, x)) * (1 / row[i])
    for i in range(n - 1, -1, -1):
        row = factor.lower.hi + i * n
        x[i] *= 1 / row[i]
        plain_axpy(factor.level, i, -x[i], row, x)


cdef double estimate_inverse_norm(const Factor* factor) noexcept nogil:
    """By inverse iteration from a fixed, irregular start, and by the smallest pivot."""
    cdef Py_ssize_t i, _, n = factor.n
    cdef double* x = factor.work
    cdef double pivot, before, after, by_pivots = 1, determinant = 1
    cdef unsigned int state = 12345
    for i in range(n):
        pivot = factor.lower.hi[i * (n + 1)] * factor.lower.hi[i * (n + 1)]
        by_pivots, determinant = max(by_pivots, 1 / pivot), determinant * pivot
    # The eigenvalues sum to n, so all but the smallest have a product below e.
    if determinant > 0.25:
        return 2.72 / determinant
    for i in range(n):
        state = state * 1664525u + 1013904223u
        x[i] = ((state >> 8) / 16777216.0 + 0.5) * (1 if state >> 31 else -1)
    after = plain_dot(factor.level, n, x, x)
    for _ in range(3):
        substitute(factor, x)
        before, after = after, plain_dot(factor.level, n, x, x)
    return max(by_pivots, sqrt(after / before)) if after < INFINITY else INFINITY


cdef int factor_plainly(Factor* factor) except -1 nogil:
    """Returns whether the float64 factor will do. Columns that are exactly zero are set aside."""
    cdef Py_ssize_t i, j, n = factor.n
    cdef double* squares = factor.work
    cdef double* scale = factor.scale
    cdef double* row
    cdef const double* source
    cdef double diagonal, noise = 0, largest = 0
    factor.exact, factor.rank = False, n
    for i in range(n):
        source, row = factor.matrix.hi + i * factor.stride, factor.lower.hi + i * n
        diagonal = source[i]
        scale[i] = 1 / sqrt(diagonal) if diagonal > 0 else 0
        factor.order[i], factor.involved[i] = i, diagonal <= 0
        factor.rank -= factor.involved[i]
        noise = max(noise, factor.noise[i] * scale[i])
        for j in range(i):
            row[j] = source[j] * scale[i] * scale[j]
            squares[j] += row[j] * row[j]
        row[i] = 1
        squares[i] = plain_dot(factor.level, i + 1, row, row)
    for i in range(n):
        largest = max(largest, squares[i])
    if not plain_cholesky(factor):
        return False
    factor.inverse_norm = estimate_inverse_norm(factor)
    factor.condition = factor.inverse_norm * sqrt(largest)
    return (
        factor.condition < MAX_PLAIN_CONDITION
        and ESTIMATE_MARGIN * factor.inverse_norm * noise * noise < 1
    )


cdef int factorise(Factor* factor, double* space, bint plain_only) except -1 nogil:
    """Fill in the found fields. Returns 0 if `plain_only` and a float64 factor will not do."""
    cdef Py_ssize_t n = factor.n
    factor.work, factor.scale, factor.metric = space, space + 4 * n, space + 5 * n
    factor.order = <Py_ssize_t*>(space + 6 * n)
    factor.involved = <unsigned char*>(space + 7 * n)
    factor.lower = dd_halves(space + 8 * n, n * n)
    if factor_plainly(factor):
        return 1
    factor.inverse_norm = factor.condition = INFINITY
    if plain_only:
        return 0
    factor_exactly(factor)
    return 1


cdef void solve_roughly(const Factor* factor, double* x) noexcept nogil:
    """x = inv(A) x by a float64 factor, with no refinement."""
    cdef Py_ssize_t j
    for j in range(factor.n):
        x[j] *= factor.scale[j]
    substitute(factor, x)
    for j in range(factor.n):
        x[j] *= factor.scale[j]


cdef void solve(const Factor* factor, dd_array right, dd_array x) noexcept nogil:
    """The x of smallest norm that solves A x = right in the directions that are present."""
    if factor.exact:
        solve_exactly(factor, right, x)
        return
    cdef Py_ssize_t j, refinement, n = factor.n
    cdef dd_array excess = dd_halves(factor.work, n)
    cdef dd_array step = dd_array(factor.work + 2 * n, NULL)
    cdef double change, size = 0
    dd_clear(n, x)
    for refinement in range(MAX_REFINEMENTS):
        for j in range(n):
            dd_put(excess, j, dd_neg(dd_get(right, j)))
        if refinement:
            dd_symv(factor.level, n, factor.matrix, factor.stride, x, excess)
        for j in range(n):
            step.hi[j] = -excess.hi[j] * factor.scale[j]
        substitute(factor, step.hi)
        change = 0
        for j in range(n):
            change = max(change, fabs(step.hi[j]))
            step.hi[j] *= factor.scale[j]
        dd_accumulate(factor.level, n, step, x)
        size = max(size, change)
        if change * factor.inverse_norm <= 64 * EPSILON * size:
            break  # what is left is smaller again by the factor's own error


cdef class Cholesky:
    """Cholesky(matrix, noise, exponents, level, plain_only=False, exact=False)

    `matrix` is (2, n, n), of which the lower triangle is read; factor.pxd explains `noise` and
    `exponents` (int32). `plain_only` gives up, with `succeeded` false, rather than factor in
    double-double, and `exact` never tries float64. One thread may use it at a time.
    """

    cdef Factor factor
    cdef tuple borrowed
    cdef readonly bint succeeded

    def __cinit__(self, matrix, noise, exponents, int level, plain_only=False, exact=False):
        cdef Py_ssize_t n = len(noise)
        cdef bint give_up = plain_only, always = exact
        space = np.empty(factor_space(n))
        self.borrowed = (matrix, noise, exponents, space)
        self.factor.matrix = dd_halves(<double*>data_of(matrix), n * n)
        self.factor.n = self.factor.stride = n
        self.factor.noise = <double*>data_of(noise)
        self.factor.exponents = <int*>data_of(exponents)
        self.factor.level = level
        cdef double* data = <double*>data_of(space)
        with nogil:
            self.succeeded = factorise(&self.factor, data, give_up)
            if always and not self.factor.exact:
                factor_exactly(&self.factor)

    @property
    def rank(self):
        return self.factor.rank

    @property
    def inverse_norm(self):
        """Of the matrix with a unit diagonal; infinite if float64 could not factor it."""
        return self.factor.inverse_norm

    @property
    def condition(self):
        return self.factor.condition

    @property
    def involved(self):
        """Which columns are part of a dependency."""
        return np.array([self.factor.involved[j] for j in range(self.factor.n)], bool)

    def solve(self, right):
        """Minimum-norm solutions, (2, k, n), for right-hand sides of that shape."""
        cdef Py_ssize_t t, k = right.shape[1], n = self.factor.n
        result = np.empty((2, k, n))
        cdef dd_array given = dd_halves(<double*>data_of(right), k * n)
        cdef dd_array found = dd_halves(<double*>data_of(result), k * n)
        for t in range(k):
            with nogil:
                solve(&self.factor, dd_from(given, t * n), dd_from(found, t * n))
            PyErr_CheckSignals()
        return result

    def root(self):
        """(kept, L): L is (2, rank, rank), lower triangular, and L L' = A[kept][:, kept].

        L has float64 accuracy, and zero low parts, unless the factorisation was in double-double.
        """
        cdef Py_ssize_t s, t, j, rank = self.factor.rank
        cdef bint exact = self.factor.exact
        if exact:
            kept = np.array([self.factor.order[s] for s in range(rank)], np.intp)
        else:
            kept = np.flatnonzero(~self.involved)
        result = np.zeros((2, rank, rank))
        cdef const Py_ssize_t* columns = <Py_ssize_t*>data_of(kept)
        cdef dd_array out = dd_halves(<double*>data_of(result), rank * rank), row
        for s in range(rank):
            j, row = columns[s], factor_row(&self.factor, columns[s])
            for t in range(s + 1):
                if exact:
                    dd_put(out, s * rank + t, dd_scaled(dd_get(row, t), 1 / self.factor.scale[j]))
                else:
                    out.hi[s * rank + t] = row.hi[columns[t]] / self.factor.scale[j]
        return kept, result

    def null_space(self):
        """(2, n - rank, n): the absent directions, orthogonal in the norm that is minimised."""
        cdef Py_ssize_t t, j, rank = self.factor.rank, n = self.factor.n
        result = np.zeros((2, n - rank, n))
        if not self.factor.exact:
            result[0, np.arange(n - rank), np.flatnonzero(self.involved)] = 1
            return result
        cdef dd_array out = dd_halves(<double*>data_of(result), (n - rank) * n), row
        for t in range(n - rank):
            row = factor_row(&self.factor, self.factor.order[rank + t])
            for j in range(n):
                dd_put(
                    out, t * n + j,
                    dd_scaled(dd_get(row, j), self.factor.scale[j] / self.factor.metric[j]),
                )
        return result
