"""The penalised normal equations, for the problems that a float64 factor of them can solve."""

from cpython.object cimport PyObject
from libc.math cimport isfinite, sqrt
from libc.string cimport memset

from fastlr._core.common.arrays cimport doubles_of, doubles_or_null
from fastlr._core.linalg.cholesky cimport (
    Factorisation,
    factor_space,
    factorise,
    solve_roughly,
    update_factor,
)
from fastlr._core.linalg.block_solve cimport Split, solve_block, split_matrix, target_ranges
from fastlr._core.common.double_double cimport (
    dd,
    dd_add,
    dd_array,
    dd_axpy,
    dd_clear,
    dd_copy,
    dd_dot,
    dd_from,
    dd_get,
    dd_halves,
    dd_mul,
    dd_of,
    dd_put,
    dd_sub,
    dd_symv,
)
from fastlr._core.linalg.factor cimport Factor
from fastlr._core.common.interrupt cimport allow_interrupt
from fastlr._core.common.memory cimport allocate, release
from fastlr._core.moments.algebra cimport uncentre_table
from fastlr._core.moments.table cimport Table, table_at, table_row, table_size, view_table
from fastlr._core.common.thresholds cimport EPSILON, SAFELY_LARGE, SAFELY_SMALL
from fastlr._core.solve.least_squares cimport Estimates, copy_means, find_noise, intercept_lever

from math import fsum

import numpy as np

# Zeroing the noise directions of X moves the solution by at most the noise times the inverse's
# norm. Within these bounds that is no more than the rounding of float64 moments, and is skipped.
cdef double WELL_PENALISED = 4e3, USUAL_NOISE = 1.01e-12, HARMLESS_NOISE = 1e-10
cdef double NEGLIGIBLE = 1e-14  # as a relative change of the solution
cdef double SHIFT = 1e-6  # of a unit diagonal: far above noise, and below most real directions

cdef object empty = np.empty

ctypedef struct System:
    # The unknowns are the columns first to p of `sums`, where column 0 is the intercept.
    Table moments, sums  # as given, and about zero unless the intercept is free
    Py_ssize_t first, n
    bint fit_intercept
    double alpha
    dd_array penalty  # the lower triangle of R'R; NULL for the identity
    Factor factor
    double inverse_norm, row_norm  # for columns of X of unit norm; their product is `condition`
    dd_array right, spare  # work space


cdef inline dd_array sums_row(const System* system, Py_ssize_t i) noexcept nogil:
    return dd_from(table_row(&system.sums, system.first + i), system.first)


cdef bint add_penalty(System* system, dd_array matrix) noexcept nogil:
    """X'X + alpha R'R. Returns whether the penalty is far from overflow and underflow."""
    cdef Py_ssize_t i, n = system.n
    cdef dd_array penalty, row = system.spare
    for i in range(n):
        penalty = dd_from(system.penalty, i * n)
        if penalty.hi[i] != 0 and not SAFELY_SMALL < penalty.hi[i] < SAFELY_LARGE:
            return False
        dd_copy(i + 1, sums_row(system, i), row)
        dd_axpy(system.sums.level, i + 1, dd_of(system.alpha), penalty, row)
        if not row.hi[i] > 0:
            return False
        dd_copy(i + 1, row, dd_from(matrix, i * n))
    return True


cdef double largest_share(const System* system) noexcept nogil:
    """The most that X, and not the penalty, gives of an entry of the diagonal."""
    cdef Py_ssize_t i
    cdef double scale, share = 0
    for i in range(system.n):
        scale = system.factor.scale[i]
        share = max(share, sums_row(system, i).hi[i] * scale * scale)
    return share


cdef void measure(System* system) noexcept nogil:
    """Restate the factor's estimates for columns of X of unit norm, whose errors they magnify."""
    cdef Py_ssize_t i, j
    cdef double* scale = system.spare.hi
    cdef double* squares = system.spare.lo
    cdef const double* row
    cdef double entry, total, largest = 1
    for i in range(system.n):
        row = sums_row(system, i).hi
        scale[i], total = 1 / sqrt(row[i]) if row[i] > 0 else 0, 1
        for j in range(i):
            entry = row[j] * scale[i] * scale[j]
            squares[j] += entry * entry
            total += entry * entry
        squares[i] = total
    for i in range(system.n):
        largest = max(largest, squares[i])
    system.inverse_norm = system.factor.inverse_norm * largest_share(system)
    system.row_norm = sqrt(largest)


cdef int targets_avoid_noise(System* system, const Table* table, Factor* near) except -1 nogil:
    """Whether X'y has next to nothing along the noise directions of X, so that zeroing is idle.

    That is so when dependencies are exact, as among one-hot columns. `near` factors a matrix a
    little above X'X. Taking X'X times anything off X'y leaves the part in question as it was, and
    with that factor it soon leaves little else.
    """
    cdef Py_ssize_t t, j, p = table.p, unchecked = 0
    cdef dd_array gram = dd_from(table_row(table, 1), 1), rest = system.right, step = system.spare
    cdef double size, before, goal
    for t in range(table.k):
        allow_interrupt(&unchecked, p * p)
        dd_copy(p, dd_from(table_row(table, 1 + p + t), 1), rest)
        size = scaled_norm(table, rest.hi)
        goal = size * NEGLIGIBLE / max(system.inverse_norm, 1)
        while not size <= goal:
            for j in range(p):
                dd_put(step, j, dd_of(-rest.hi[j]))
            solve_roughly(near, step.hi)
            dd_symv(table.level, p, gram, p + 2, step, rest)
            before, size = size, scaled_norm(table, rest.hi)
            if not size < before / 16:
                return False
    return True


cdef double scaled_norm(const Table* table, const double* products) noexcept nogil:
    """Of products with the columns of X, if those had unit norm."""
    cdef Py_ssize_t j
    cdef double square, total = 0
    for j in range(table.p):
        square = table_row(table, 1 + j).hi[1 + j]
        if square > 0:
            total += products[j] * (products[j] / square)
    return sqrt(total)


cdef int ignores_noise(System* system, const double* noise) except -1 nogil:
    """Whether X has no noise directions, or the penalty makes them harmless."""
    cdef const Table* table = &system.moments if system.fit_intercept else &system.sums
    cdef Py_ssize_t j, p = table.p
    cdef double square, worst = 0
    cdef Factor factor = system.factor
    for j in range(p):
        square = table_row(table, 1 + j).hi[1 + j]
        if square > 0:
            worst = max(worst, noise[j] / sqrt(square))
    if system.inverse_norm <= WELL_PENALISED and (
        worst <= USUAL_NOISE or worst * max(system.inverse_norm, 1) <= HARMLESS_NOISE
    ):
        return True
    cdef bint faint = worst * worst * max(system.inverse_norm, 1) <= NEGLIGIBLE  # in X'X itself
    # Looking at the targets costs less than a second factorisation only if they are few.
    cdef bint may_look = faint and system.n == p, looks_first = 64 * table.k < p
    if may_look and looks_first and targets_avoid_noise(system, table, &system.factor):
        return True
    factor.matrix, factor.n, factor.stride = dd_from(table_row(table, 1), 1), p, p + 2
    factor.noise, factor.shift = noise, 0
    cdef double* space = allocate(factor_space(p) + 2 * p * p)
    cdef dd_array shifted = dd_halves(space + factor_space(p), p * p)
    try:
        if factorise(&factor, space, True):
            return True
        if not faint:
            return False
        if may_look and not looks_first and targets_avoid_noise(system, table, &system.factor):
            return True
        for j in range(p):
            dd_copy(j + 1, dd_from(table_row(table, 1 + j), 1), dd_from(shifted, j * p))
            shifted.hi[j * (p + 1)] *= 1 + SHIFT
        factor.matrix, factor.stride = shifted, p
        return factorise(&factor, space, True) and targets_avoid_noise(system, table, &factor)
    finally:
        release(space)


cdef void use_work_space(System* system, double* work) noexcept nogil:
    """`work` holds 8n doubles."""
    cdef Py_ssize_t n = system.n
    system.right, system.spare = dd_halves(work, n), dd_halves(work + 2 * n, n)
    system.factor.work = work + 4 * n


cdef int factor_system(
    System* system, double* space, const System* previous, const double* rows, Py_ssize_t count
) except -1 nogil:
    """Returns whether a float64 factor will do."""
    cdef Factor* factor = &system.factor
    if system.penalty.hi and not add_penalty(system, factor.matrix):
        return False
    if previous and update_factor(factor, space, &previous.factor, rows, count):
        system.inverse_norm = factor.inverse_norm * largest_share(system)
        system.row_norm = previous.row_norm + factor.drift - previous.factor.drift
        return True
    if not factorise(factor, space, True):
        return False
    measure(system)
    return True


cdef void pull_to_prior(System* system, const double* prior, dd_array right) noexcept nogil:
    """right += alpha R'R prior"""
    cdef Py_ssize_t n = system.n
    cdef dd_array guess = dd_array(<double*>prior, system.spare.lo), pull = guess
    dd_clear(n, system.spare)
    if system.penalty.hi:
        pull = system.right
        dd_clear(n, pull)
        dd_symv(system.sums.level, n, system.penalty, n, guess, pull)
    dd_axpy(system.sums.level, n, dd_of(system.alpha), pull, right)


cdef double residual_squares(
    System* system, Py_ssize_t target, dd_array x, bint is_ridge
) noexcept nogil:
    """y'y - x'X'y - x'(X'y - X'Xx). For plain ridge, the last bracket is alpha x."""
    cdef Py_ssize_t n = system.n
    cdef int level = system.sums.level
    cdef dd_array row = sums_row(system, n + target)
    cdef dd excess, explained = dd_dot(level, n, x, row)
    if is_ridge:
        excess = dd_mul(dd_of(system.alpha), dd_dot(level, n, x, x))
    else:
        dd_clear(n, system.spare)
        dd_symv(level, n, sums_row(system, 0), system.sums.p + 2, x, system.spare)
        excess = dd_sub(explained, dd_dot(level, n, x, system.spare))
    return dd_sub(dd_sub(dd_get(row, n), explained), excess).hi


cdef int estimate(
    System* system, const Split* split, const double* priors, Py_ssize_t prior_step,
    Py_ssize_t start, Py_ssize_t stop, double* work, Estimates* estimates,
) except -1 nogil:
    """Solve for a range of targets. `work` holds 4n doubles for each."""
    cdef Py_ssize_t t, j, n = system.n, p = system.moments.p, count = stop - start
    cdef Py_ssize_t stride = p + 2, unchecked = 0
    cdef dd_array block = dd_halves(work, count * n), right = sums_row(system, n + start)
    cdef dd_array x, means = system.right
    cdef dd intercept = dd_of(0)
    if priors:
        right, stride = dd_halves(work + 2 * count * n, count * n), n
        for t in range(count):
            dd_copy(n, sums_row(system, n + start + t), dd_from(right, t * n))
            pull_to_prior(system, priors + (start + t) * prior_step, dd_from(right, t * n))
            allow_interrupt(&unchecked, n * n)
    solve_block(&system.factor, split, count, right, stride, block)
    copy_means(&system.moments, means)
    for t in range(start, stop):
        allow_interrupt(&unchecked, n * n)
        x = dd_from(block, (t - start) * n)
        estimates.rss[t] = residual_squares(system, t, x, not priors and not system.penalty.hi)
        estimates.representable &= isfinite(estimates.rss[t]) != 0
        estimates.rss[t] = max(estimates.rss[t], 0)
        if system.first == 0:
            intercept = dd_get(x, 0)
        elif system.fit_intercept:
            intercept = dd_get(table_row(&system.moments, 1 + p + t), 0)
            intercept = dd_sub(intercept, dd_dot(system.moments.level, p, x, means))
        estimates.intercept[t] = intercept.hi
        for j in range(p):
            estimates.coef[t * p + j] = x.hi[n - p + j]
    return 0


cdef double leverage_of(
    System* system, const Split* split, Py_ssize_t start, Py_ssize_t stop, double* work
) except? -1 nogil:
    """Terms start:stop of the trace of inv(X'X + alpha R'R) X'X. `work` is as for `estimate`."""
    cdef Py_ssize_t i, j, n = system.n, count = stop - start
    cdef dd_array x = dd_halves(work, count * n), right = dd_halves(work + 2 * count * n, count * n)
    cdef dd trace = dd_of(0)
    for i in range(start, stop):
        for j in range(n):
            dd_put(right, (i - start) * n + j, dd_get(sums_row(system, max(i, j)), min(i, j)))
    solve_block(&system.factor, split, count, right, n, x)
    for i in range(start, stop):
        trace = dd_add(trace, dd_get(x, (i - start) * n + i))
    return trace.hi


cdef class Penalised(Factorisation):
    """Penalised(table, alpha, gram, prior, fit_intercept, penalize_intercept, level, ...)

    The float64 factor of X'X + alpha R'R; `succeeded` says whether it will do. `gram` is R'R,
    (2, n, n), or None for the identity. It may be overwritten. The other arguments are those of
    `LeastSquares`.
    """

    cdef System system
    cdef object prior

    def __cinit__(
        self, array, double alpha, gram, prior, bint fit_intercept, bint penalize_intercept,
        int level, parallel_map, Penalised previous=None, rows=None,
    ):
        cdef System* system = &self.system
        cdef Factor* factor = &system.factor
        self.borrowed, self.prior = (array, gram, parallel_map), prior
        system.moments = system.sums = view_table(array, level)
        cdef Py_ssize_t p = system.moments.p, k = system.moments.k, n = p + penalize_intercept
        cdef bint about_zero = penalize_intercept or not fit_intercept
        cdef bint keeps_gram = gram is not None and prior is not None  # to pull towards the prior
        cdef Py_ssize_t count = 0 if rows is None else len(rows)
        cdef const double* added = doubles_or_null(rows, count * n)
        cdef const System* known = NULL if previous is None else &previous.system
        system.first, system.n = 1 - penalize_intercept, n
        system.alpha, system.fit_intercept = alpha, fit_intercept
        system.penalty = dd_halves(doubles_or_null(gram, 2 * n * n), n * n)
        if not SAFELY_SMALL < alpha < SAFELY_LARGE:
            return
        cdef Py_ssize_t used = 10 * n + factor_space(n) + keeps_gram * 2 * n * n
        cdef double* space = allocate(used + about_zero * 2 * table_size(p, k))
        self.space, factor.parallel_map = space, <PyObject*>parallel_map
        with nogil:
            use_work_space(system, space + 2 * n)
            if about_zero:
                system.sums = table_at(space + used, p, k, level)
                dd_copy(table_size(p, k), system.moments.entries, system.sums.entries)
                uncentre_table(&system.sums, NULL)
            memset(space, 0, n * sizeof(double))  # with a penalty, no direction is absent
            factor.n, factor.noise, factor.exponents, factor.level = n, space, NULL, level
            if system.penalty.hi == NULL:
                factor.matrix, factor.stride, factor.shift = sums_row(system, 0), p + 2, alpha
            else:
                factor.matrix, factor.stride = system.penalty, n
                if keeps_gram:
                    factor.matrix = dd_halves(space + 10 * n + factor_space(n), n * n)
            self.succeeded = factor_system(system, space + 10 * n, known, added, count)
            if self.succeeded:
                find_noise(&system.moments, fit_intercept, EPSILON, space + n)
                self.succeeded = ignores_noise(system, space + n)
        self.factor = system.factor
        self.factor.inverse_norm = system.inverse_norm
        self.factor.condition = system.inverse_norm * system.row_norm

    def solution(self):
        """The first fields of a `Solution`, or None if they overflow."""
        cdef Py_ssize_t n = self.system.n, p = self.system.moments.p, k = self.system.moments.k
        cdef Py_ssize_t step = n if self.prior is not None and self.prior.ndim == 2 else 0
        cdef const double* priors = doubles_or_null(self.prior, (k - 1) * step + n)
        coef, intercept, rss = empty((k, p)), empty(k), empty(k)
        cdef Estimates shared = Estimates(
            doubles_of(coef, k * p), doubles_of(intercept, k), doubles_of(rss, k), True
        )
        cdef Split split

        def task(targets):
            cdef Py_ssize_t start = targets[0], stop = targets[1]
            cdef Estimates estimates = shared
            cdef System system = self.system
            cdef double* work = allocate((8 + 4 * (stop - start)) * n)
            use_work_space(&system, work)
            try:
                with nogil:
                    estimate(&system, &split, priors, step, start, stop, work + 8 * n, &estimates)
            finally:
                release(work)
            return estimates.representable

        finite = self.for_blocks(task, k, 1 + intercept_lever(&self.system.moments), &split)
        return (coef, intercept, rss, p) if all(finite) else None

    def hat_trace(self):
        cdef Py_ssize_t n = self.system.n
        cdef Split split

        def task(columns):
            cdef Py_ssize_t start = columns[0], stop = columns[1]
            cdef System system = self.system
            cdef double trace
            cdef double* work = allocate((8 + 4 * (stop - start)) * n)
            use_work_space(&system, work)
            try:
                with nogil:
                    trace = leverage_of(&system, &split, start, stop, work + 8 * n)
            finally:
                release(work)
            return trace

        traces = self.for_blocks(task, n, n, &split)
        return fsum([self.system.fit_intercept and self.system.first, *traces])

    cdef list for_blocks(self, task, Py_ssize_t count, double magnification, Split* split):
        """Fill in `split`, and run the task on ranges of `count` right-hand sides."""
        split_matrix(&self.system.factor, count, magnification, split)
        try:
            if count == 1:
                return [task((0, 1))]
            ranges = target_ranges(&self.system.factor, split, count)
            return (<object>self.factor.parallel_map)(task, ranges)
        finally:
            release(split.high)
