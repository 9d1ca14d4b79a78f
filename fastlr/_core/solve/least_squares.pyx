"""From a table of moments to least-squares coefficients."""

from cpython.object cimport PyObject
from libc.float cimport DBL_MIN, FLT_EPSILON
from libc.math cimport fabs, isfinite, ldexp, sqrt

from fastlr._core.common.arrays cimport doubles_of, doubles_or_null, flags_of, ints_or_null
from fastlr._core.linalg.cholesky cimport (
    Factorisation,
    factor_space,
    factorise,
    factorise_exactly,
    solve,
    update_factor,
)
from fastlr._core.linalg.block_solve cimport Split, solve_block, split_matrix, target_ranges
from fastlr._core.common.double_double cimport (
    dd,
    dd_clear,
    dd_copy,
    dd_dot,
    dd_from,
    dd_get,
    dd_halves,
    dd_of,
    dd_put,
    dd_sub,
    dd_symv,
)
from fastlr._core.linalg.factor cimport factor_row
from fastlr._core.common.memory cimport allocate, release
from fastlr._core.moments.algebra cimport uncentre_table
from fastlr._core.moments.table cimport table_at, table_row, table_size, view_table
from fastlr._core.common.thresholds cimport ARITHMETIC_NOISE, EPSILON

import numpy as np

NOISE_SHARE = ARITHMETIC_NOISE

# One step of refinement gives the RSS to about 1e-21 of the slopes' squares, so a smaller one than
# this would have under twelve digits.
cdef double CANCELLED_RSS = 1e-9


cdef void find_noise(
    const Table* table, bint fit_intercept, double epsilon, double* noise
) noexcept nogil:
    """The rank rule: how much of each column may come from storing it or from computing it."""
    cdef Py_ssize_t j
    cdef double centred, uncentred, stored = 4 * sqrt(<double>table.p) * epsilon
    cdef const double* row
    for j in range(table.p):
        row = table_row(table, 1 + j).hi
        centred = row[1 + j]
        uncentred = centred + table.entries.hi[0] * row[0] * row[0]
        noise[j] = max(
            stored * sqrt(uncentred),
            ARITHMETIC_NOISE * sqrt(centred if fit_intercept else uncentred),
        )


cdef double residual_squares(const Factor* factor, dd_array row, dd_array slopes) noexcept nogil:
    """y'y - 2 b'X'y + b'X'Xb, from a target's row of the table."""
    cdef Py_ssize_t p = factor.n
    cdef dd explained = dd_dot(factor.level, p, slopes, dd_from(row, 1))
    cdef dd_array product = dd_halves(factor.work, p)
    cdef dd total = dd_sub(dd_get(row, p + 1), explained)
    if factor.exact:  # otherwise refinement has made X'Xb equal to X'y, and the rest cancels
        dd_clear(p, product)
        dd_symv(factor.level, p, factor.matrix, factor.stride, slopes, product)
        total = dd_sub(total, dd_sub(explained, dd_dot(factor.level, p, slopes, product)))
    return max(total.hi, 0)


cdef Py_ssize_t least_squares_space(Py_ssize_t p, Py_ssize_t k, bint fit_intercept) noexcept nogil:
    """The doubles that `solve_table` needs."""
    return 5 * p + factor_space(p) + (0 if fit_intercept else 2 * table_size(p, k))


cdef int set_up(
    const Table* table, const int* exponents, bint fit_intercept, double* space, Factor* factor
) except -1 nogil:
    """Fill in the given fields of `factor`. Row p + t of its matrix is target t's: X'y, y'y."""
    cdef Py_ssize_t p = table.p
    cdef Table system = table[0]
    find_noise(table, fit_intercept, EPSILON, space)
    if not fit_intercept:
        system = table_at(space + 5 * p + factor_space(p), p, table.k, table.level)
        dd_copy(table_size(p, table.k), table.entries, system.entries)
        uncentre_table(&system, NULL)
    factor.matrix, factor.n, factor.stride = dd_from(table_row(&system, 1), 1), p, p + 2
    factor.noise, factor.level, factor.parallel_map, factor.shift = space, table.level, NULL, 0
    factor.exponents = exponents + 1 if exponents else NULL
    return 0


cdef int solve_table(
    const Table* table, const int* exponents, bint fit_intercept, bint by_size, double* space,
    Factor* factor, Estimates* estimates,
) except -1 nogil:
    """Factor and solve in one go, for a table of one target. `factor` lives in `space`."""
    set_up(table, exponents, fit_intercept, space, factor)
    factor.by_size = by_size
    factorise(factor, space + 5 * table.p, False)
    cdef Split one_by_one
    one_by_one.high, one_by_one.one_step, estimates.representable = NULL, False, True
    return estimate(
        table, exponents, fit_intercept, factor, &one_by_one, 0, table.k, space + table.p, estimates
    )


cdef void copy_means(const Table* table, dd_array means) noexcept nogil:
    """Gather the means of the features."""
    cdef Py_ssize_t j
    for j in range(table.p):
        dd_put(means, j, dd_get(table_row(table, 1 + j), 0))


cdef double intercept_lever(const Table* table) noexcept nogil:
    """How far the means are from zero, in spreads: how much the slopes move the intercept."""
    cdef Py_ssize_t i
    cdef const double* row
    cdef double total = 0
    for i in range(1, 1 + table.p):
        row = table_row(table, i).hi
        if row[i] > 0:
            total += table.entries.hi[0] * row[0] * row[0] / row[i]
    return sqrt(total)


cdef double scaled_squares(const Factor* factor, const double* slopes) noexcept nogil:
    """The squared norm of the slopes, for columns of unit norm."""
    cdef Py_ssize_t j
    cdef double total = 0
    for j in range(factor.n):
        total += slopes[j] * factor.matrix.hi[j * (factor.stride + 1)] * slopes[j]
    return total


cdef int estimate(
    const Table* table, const int* exponents, bint fit_intercept, const Factor* factor,
    const Split* split, Py_ssize_t start, Py_ssize_t stop, double* work, Estimates* estimates,
) except -1 nogil:
    """Solve for a range of targets. `work` holds 2p doubles for each, and 2p more."""
    cdef Py_ssize_t t, j, p = table.p, stride = factor.stride
    cdef dd_array means = dd_halves(work, p), block = dd_halves(work + 2 * p, (stop - start) * p)
    cdef dd_array slopes, row
    cdef dd intercept = dd_of(0)
    cdef int unit = 0
    cdef double value
    cdef const double* noise = factor.noise
    copy_means(table, means)
    solve_block(
        factor, split, stop - start, dd_from(factor.matrix, (p + start) * stride), stride, block
    )
    for t in range(start, stop):
        row, slopes = dd_from(factor.matrix, (p + t) * stride - 1), dd_from(block, (t - start) * p)
        estimates.rss[t] = residual_squares(factor, row, slopes)
        if split.one_step and estimates.rss[t] < CANCELLED_RSS * scaled_squares(factor, slopes.hi):
            solve(factor, dd_from(row, 1), slopes)
            estimates.rss[t] = residual_squares(factor, row, slopes)
        if fit_intercept:
            intercept = dd_sub(dd_get(row, 0), dd_dot(table.level, p, slopes, means))
        estimates.intercept[t] = intercept.hi
        for j in range(p):
            estimates.coef[t * p + j] = slopes.hi[j]
        if not exponents:
            continue
        unit = exponents[1 + p + t]
        estimates.intercept[t] = ldexp(intercept.hi, unit)
        estimates.representable &= isfinite(estimates.intercept[t]) != 0
        for j in range(p):
            value = estimates.coef[t * p + j] = ldexp(slopes.hi[j], unit - exponents[1 + j])
            if fabs(value) < DBL_MIN:
                value = (ldexp(value, exponents[1 + j] - unit) - slopes.hi[j]) * noise[j]
                estimates.representable &= fabs(value) <= 1e-24 * sqrt(row.hi[p + 1])
            estimates.representable &= isfinite(value) != 0
    return 1


cdef bint repeats_intercept(const Table* table, const Factor* factor) noexcept nogil:
    """Whether some dependent combination of the columns is a constant other than zero."""
    cdef Py_ssize_t t, j
    cdef double constant, noise, term
    if not factor.exact:
        for j in range(table.p):
            if factor.involved[j] and table_row(table, 1 + j).hi[0] != 0:
                return True
        return False
    for t in range(factor.rank, table.p):
        constant = noise = 0
        for j in range(table.p):
            term = factor_row(factor, factor.order[t]).hi[j] * factor.scale[j] / factor.metric[j]
            constant += term * table_row(table, 1 + j).hi[0]
            noise += fabs(term) * factor.noise[j]
        if fabs(constant) * sqrt(table.entries.hi[0]) > 4 * noise:
            return True
    return False


cdef int mark_float32_dependence(
    const Table* table, bint fit_intercept, const Factor* factor, const unsigned char* is_float32,
    unsigned char* marks,
) except -1 nogil:
    """Mark the columns that would be dependent if the float32 ones were rounded, not exact."""
    cdef Py_ssize_t j, p = table.p
    cdef bint in_doubt = False
    cdef Factor coarser = factor[0]
    cdef double* noise = allocate(p + factor_space(p))
    try:
        find_noise(table, fit_intercept, FLT_EPSILON, noise)
        for j in range(p):
            if not is_float32[j]:
                noise[j] = factor.noise[j]
            # The estimate of the inverse's norm is trusted to within a factor of 100.
            in_doubt |= not (
                100 * factor.inverse_norm * noise[j] * noise[j] < table_row(table, 1 + j).hi[1 + j]
            )
        if in_doubt:
            coarser.noise, coarser.parallel_map = noise, NULL
            factorise(&coarser, noise + p, False)
            for j in range(p):
                if coarser.involved[j] and coarser.rank < factor.rank:
                    marks[j] = True
    finally:
        release(noise)
    return 0


cdef object empty = np.empty


cdef class LeastSquares(Factorisation):
    """LeastSquares(table, exponents, fit_intercept, exact, level, parallel_map, previous, rows)

    The factored Gram matrix of a table's features. Unless `exact`, only float64 is tried, and
    `succeeded` says whether that will do. `previous` is None, or the factor of a matrix that lacks
    only the outer products of `rows`.
    """

    cdef Table table
    cdef const int* exponents
    cdef bint fit_intercept

    def __cinit__(
        self, array, exponents, bint fit_intercept, bint exact, int level, parallel_map,
        LeastSquares previous=None, rows=None,
    ):
        self.borrowed, self.table = (array, exponents, parallel_map), view_table(array, level)
        cdef Py_ssize_t p = self.table.p, k = self.table.k
        self.exponents, self.fit_intercept = ints_or_null(exponents, 1 + p + k), fit_intercept
        cdef Py_ssize_t count = 0 if rows is None else len(rows)
        cdef const double* added = doubles_or_null(rows, count * p)
        cdef const Factor* known = NULL if previous is None else &previous.factor
        self.space = allocate(least_squares_space(p, k, fit_intercept))
        with nogil:
            set_up(&self.table, self.exponents, fit_intercept, self.space, &self.factor)
            self.factor.parallel_map = <PyObject*>parallel_map
            if exact:
                self.succeeded = factorise_exactly(&self.factor, self.space + 5 * p)
            elif known and update_factor(&self.factor, self.space + 5 * p, known, added, count):
                self.succeeded = True
            else:
                self.succeeded = factorise(&self.factor, self.space + 5 * p, True)

    def solution(self):
        """The fields of a `Solution`."""
        cdef Py_ssize_t p = self.table.p, k = self.table.k
        coef, intercept, rss = empty((k, p)), empty(k), empty(k)
        cdef Estimates estimates = Estimates(
            doubles_of(coef, k * p), doubles_of(intercept, k), doubles_of(rss, k), True
        )
        cdef const Factor* factor = &self.factor
        cdef Split split
        split_matrix(factor, k, 1 + intercept_lever(&self.table), &split)
        try:
            if k == 1:
                estimates.representable = self.estimate_range(&split, estimates, 0, 1)
            else:
                estimates.representable = self.estimate_all(&split, estimates)
        finally:
            release(split.high)
        if not estimates.representable:
            raise ValueError(
                "A coefficient is outside the range of float64, because X and y differ in "
                "magnitude by more than 1e300. Change the units of one of them."
            )
        if factor.rank == p:
            return coef, intercept, rss, p, (), False
        dependent = tuple([j for j in range(p) if factor.involved[j]])
        repeats = self.fit_intercept and repeats_intercept(&self.table, factor)
        return coef, intercept, rss, factor.rank, dependent, repeats

    cdef int estimate_all(self, const Split* split, Estimates estimates) except -1:
        def task(targets):
            return self.estimate_range(split, estimates, targets[0], targets[1])

        ranges = target_ranges(&self.factor, split, self.table.k)
        return all((<object>self.factor.parallel_map)(task, ranges))

    cdef int estimate_range(
        self, const Split* split, Estimates estimates, Py_ssize_t start, Py_ssize_t stop
    ) except -1:
        """Returns whether the coefficients are within the range of float64."""
        cdef Factor factor = self.factor
        factor.work = allocate((6 + 2 * (stop - start)) * factor.n)
        try:
            with nogil:
                estimate(
                    &self.table, self.exponents, self.fit_intercept, &factor, split, start, stop,
                    factor.work + 4 * factor.n, &estimates,
                )
        finally:
            release(factor.work)
        return estimates.representable

    def dependent_in_float32(self, is_float32):
        """A mask of the columns that are dependent to within the rounding of the float32 ones."""
        result = np.zeros(self.table.p, bool)
        cdef const unsigned char* given = flags_of(is_float32, self.table.p)
        cdef unsigned char* marks = flags_of(result, self.table.p)
        with nogil:
            mark_float32_dependence(&self.table, self.fit_intercept, &self.factor, given, marks)
        return result


def noise_levels(array, bint fit_intercept):
    """The `noise` of a Cholesky factorisation of the features."""
    cdef Table table = view_table(array, 0)
    noise = empty(table.p)
    find_noise(&table, fit_intercept, EPSILON, doubles_of(noise, table.p))
    return noise
