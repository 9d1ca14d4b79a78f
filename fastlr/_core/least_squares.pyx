"""From a table of moments to least-squares coefficients."""

from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.math cimport fabs, isfinite, ldexp, sqrt

from fastlr._core.arrays cimport data_of
from fastlr._core.cholesky cimport factor_space, factorise, solve
from fastlr._core.double_double cimport (
    dd,
    dd_array,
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
from fastlr._core.factor cimport factor_row
from fastlr._core.interrupt cimport allow_interrupt
from fastlr._core.memory cimport allocate, release
from fastlr._core.moments cimport uncentre_table
from fastlr._core.table cimport table_at, table_row, table_size, view_table
from fastlr._core.thresholds cimport ARITHMETIC_NOISE

import numpy as np

NOISE_SHARE = ARITHMETIC_NOISE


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
    if factor.exact:  # otherwise the normal equations hold to full length, and the rest cancels
        dd_clear(p, product)
        dd_symv(factor.level, p, factor.matrix, factor.stride, slopes, product)
        total = dd_sub(total, dd_sub(explained, dd_dot(factor.level, p, slopes, product)))
    return max(total.hi, 0)


cdef Py_ssize_t least_squares_space(Py_ssize_t p, Py_ssize_t k, bint fit_intercept) noexcept nogil:
    """The doubles that `solve_table` needs."""
    return 5 * p + factor_space(p) + (0 if fit_intercept else 2 * table_size(p, k))


cdef int solve_table(
    const Table* table, const int* exponents, bint fit_intercept, bint plain_only, double* space,
    Factor* factor, Estimates* estimates,
) except -1 nogil:
    """Returns 0 if `plain_only` and the system needs more. `factor` lives in `space`."""
    cdef Py_ssize_t t, j, p = table.p, unchecked = 0
    cdef double* noise = space
    cdef dd_array slopes = dd_halves(space + p, p), means = dd_halves(space + 3 * p, p), row
    cdef Table system = table[0]
    cdef dd intercept = dd_of(0)
    cdef int unit = 0
    cdef double value
    find_noise(table, fit_intercept, DBL_EPSILON, noise)
    if not fit_intercept:
        system = table_at(space + 5 * p + factor_space(p), p, table.k, table.level)
        dd_copy(table_size(p, table.k), table.entries, system.entries)
        uncentre_table(&system, NULL)
    factor.matrix, factor.n, factor.stride = dd_from(table_row(&system, 1), 1), p, p + 2
    factor.noise, factor.level = noise, table.level
    factor.exponents = exponents + 1 if exponents else NULL
    if not factorise(factor, space + 5 * p, plain_only):
        return 0
    for j in range(p):
        dd_put(means, j, dd_get(table_row(table, 1 + j), 0))
    estimates.representable = True
    for t in range(table.k):
        allow_interrupt(&unchecked, p * p)
        row = table_row(&system, 1 + p + t)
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


cdef object empty = np.empty


def least_squares(array, exponents, bint fit_intercept, bint plain_only, int level):
    """The fields of a Solution, or None if `plain_only` and the system needs more."""
    cdef Table table = view_table(array, level)
    cdef const int* units = <int*>data_of(exponents)
    cdef Factor factor
    cdef Estimates estimates
    cdef bint solved
    coef, intercept, rss = empty((table.k, table.p)), empty(table.k), empty(table.k)
    estimates.coef = <double*>data_of(coef)
    estimates.intercept = <double*>data_of(intercept)
    estimates.rss = <double*>data_of(rss)
    cdef double* space = allocate(least_squares_space(table.p, table.k, fit_intercept))
    try:
        with nogil:
            solved = solve_table(
                &table, units, fit_intercept, plain_only, space, &factor, &estimates
            )
        if not solved:
            return None
        if not estimates.representable:
            raise ValueError(
                "A coefficient is outside the range of float64, because X and y differ in "
                "magnitude by more than 1e300. Change the units of one of them."
            )
        dependent = ()
        if factor.rank < table.p:
            dependent = tuple([j for j in range(table.p) if factor.involved[j]])
        return (
            coef, intercept, rss, factor.rank, dependent, factor.inverse_norm, factor.condition,
            fit_intercept and repeats_intercept(&table, &factor),
        )
    finally:
        release(space)


def noise_levels(array, bint fit_intercept, double epsilon=DBL_EPSILON):
    """The `noise` of a Cholesky factorisation of the features, for numbers stored to `epsilon`."""
    cdef Table table = view_table(array, 0)
    noise = empty(table.p)
    find_noise(&table, fit_intercept, epsilon, <double*>data_of(noise))
    return noise
