"""One row of many fits' results, from double-double moments."""

from libc.math cimport NAN, fabs, frexp, isfinite, ldexp, sqrt

from fastlr._core.common.arrays cimport check_range, ints_or_null
from fastlr._core.common.double_double cimport (
    dd,
    dd_add,
    dd_array,
    dd_axpy,
    dd_clear,
    dd_dot,
    dd_from,
    dd_get,
    dd_halves,
    dd_ldexp,
    dd_mul,
    dd_of,
    dd_put,
    dd_sqrt,
    dd_sub,
    dd_symv,
)
from fastlr._core.common.interrupt cimport allow_interrupt
from fastlr._core.common.memory cimport allocate, release
from fastlr._core.common.thresholds cimport EPSILON
from fastlr._core.linalg.cholesky cimport factor_space, factorise, solve
from fastlr._core.linalg.factor cimport Factor
from fastlr._core.many.batch cimport leave_unfitted, view_results
from fastlr._core.many.moments cimport Shape, moments_exponents, moments_table
from fastlr._core.moments.table cimport Table, table_row, view_table
from fastlr._core.solve.least_squares cimport (
    Estimates,
    copy_means,
    least_squares_space,
    mark_float32_dependence,
    repeats_intercept,
    solve_table,
)

# A solved least-squares problem. Row p of the factor's matrix is the target's: X'y, then y'y.
ctypedef struct Solved:
    const Table* table
    const int* exponents  # NULL for zeros
    Factor factor
    Estimates estimates


cdef inline int unit_of(const Solved* solved, Py_ssize_t column) noexcept nogil:
    return solved.exponents[column] if solved.exponents else 0


cdef inline dd product(const Factor* factor, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return dd_get(factor.matrix, max(i, j) * factor.stride + min(i, j))


cdef double resolution(const Solved* solved) noexcept nogil:
    """The norm of residuals that the moments cannot tell from zero, as in `Summary`."""
    cdef Py_ssize_t j, p = solved.factor.n
    cdef double slope, size = sqrt(product(&solved.factor, p, p).hi)
    for j in range(p):
        slope = ldexp(solved.estimates.coef[j], unit_of(solved, 1 + j) - unit_of(solved, 1 + p))
        size += fabs(slope) * sqrt(product(&solved.factor, j, j).hi)
    return 2 * EPSILON * size


cdef int standard_errors(
    const Solved* solved, bint fit_intercept, double sigma, double* errors, double* work
) except -1 nogil:
    """Overwrite the NaN in `errors` for each coefficient that is identified.

    Every generalised inverse of X'X gives the same variance for such a coefficient.
    """
    cdef Py_ssize_t unchecked = 0
    cdef const Factor* factor = &solved.factor
    cdef Py_ssize_t j, p = factor.n
    cdef dd_array right = dd_halves(work, p), x = dd_halves(work + 2 * p, p)
    cdef double variance
    cdef int unit = unit_of(solved, p + 1)
    for j in range(p):
        allow_interrupt(&unchecked, p * p)
        if not factor.involved[j]:
            dd_clear(p, right)
            right.hi[j] = 1
            solve(factor, right, x)
            errors[fit_intercept + j] = ldexp(sigma * sqrt(x.hi[j]), unit - unit_of(solved, 1 + j))
    if fit_intercept and not repeats_intercept(solved.table, factor):
        copy_means(solved.table, right)
        solve(factor, right, x)
        variance = 1 / solved.table.entries.hi[0] + dd_dot(factor.level, p, right, x).hi
        errors[0] = ldexp(sigma * sqrt(variance), unit)
    return 0


cdef void shortest_equivalent(
    const Factor* factor, Py_ssize_t column, dd_array slopes, dd_array work
) noexcept nogil:
    """The slopes of smallest norm that have the effect of a slope of 1 on one column."""
    cdef Py_ssize_t j
    if not factor.involved[column]:
        dd_clear(factor.n, slopes)
        slopes.hi[column] = 1
        return
    for j in range(factor.n):
        dd_put(work, j, product(factor, j, column))
    solve(factor, work, slopes)
    for j in range(factor.n):
        if not factor.involved[j]:
            dd_put(slopes, j, dd_of(0))


cdef int penalty_root(
    const Solved* solved, double alpha, dd_array slopes, dd_array to
) noexcept nogil:
    """to = √α · slopes / 2^shift, in the table's units. Returns a shift that avoids overflow."""
    cdef Py_ssize_t j, p = solved.factor.n
    cdef int exponent, shift = 0, weight = unit_of(solved, 0)
    cdef dd root = dd_sqrt(dd_of(alpha))
    for j in range(p):
        dd_put(to, j, dd_mul(root, dd_get(slopes, j)))
        if to.hi[j] != 0:
            frexp(to.hi[j], &exponent)
            shift = max(shift, exponent - weight - unit_of(solved, 1 + j))
    for j in range(p):
        dd_put(to, j, dd_ldexp(dd_get(to, j), -shift - weight - unit_of(solved, 1 + j)))
    return shift


cdef int penalise(Solved* solved, double alpha, bint fit_intercept, double* work) except -1 nogil:
    """Replace the estimates by those of ridge.

    Directions that are only noise must stay absent, so the unknowns z are slopes on the columns
    that were kept. The real slopes are the shortest ones with the same effect, T z, and
    (X'X + α T'T) z = X'y. Unknown s is held as z[s] · 2^shifts[s].
    """
    cdef Py_ssize_t unchecked = 0
    cdef const Factor* factor = &solved.factor
    cdef Py_ssize_t s, t, j, p = factor.n, rank = 0
    cdef int level = factor.level, unit = unit_of(solved, p + 1)
    cdef dd_array right = dd_halves(work, p), z = dd_halves(work + 2 * p, p)
    cdef dd_array slopes = dd_halves(work + 4 * p, p), row
    cdef double* noise = work + 6 * p
    cdef Py_ssize_t* kept = <Py_ssize_t*>(work + 7 * p)
    cdef int* shifts = <int*>(work + 8 * p)
    cdef dd_array T = dd_halves(work + 9 * p, p * p), roots = dd_halves(T.lo + p * p, p * p)
    cdef dd total
    cdef Factor system = factor[0]
    for s in range(p):
        if (s < factor.rank) if factor.exact else not factor.involved[s]:
            kept[rank] = factor.order[s]
            rank += 1
    system.matrix, system.n, system.stride = dd_halves(roots.lo + p * p, p * p), rank, p
    system.noise, system.exponents, system.by_size = noise, NULL, False
    for s in range(rank):
        allow_interrupt(&unchecked, p * p)
        row = dd_from(roots, s * p)
        shortest_equivalent(factor, kept[s], dd_from(T, s * p), z)
        shifts[s] = penalty_root(solved, alpha, dd_from(T, s * p), row)
        for t in range(s + 1):
            total = dd_ldexp(product(factor, kept[s], kept[t]), -shifts[s] - shifts[t])
            total = dd_add(total, dd_dot(level, p, row, dd_from(roots, t * p)))
            dd_put(system.matrix, s * p + t, total)
        dd_put(right, s, dd_ldexp(product(factor, p, kept[s]), -shifts[s]))
        noise[s] = 1e-15 * sqrt(system.matrix.hi[s * p + s])  # of double-double itself
    factorise(&system, system.matrix.lo + p * p, False)
    solve(&system, right, z)

    for j in range(p):
        total = dd_of(0)
        for s in range(rank):
            total = dd_add(total, dd_ldexp(
                dd_mul(dd_get(T, s * p + j), dd_get(z, s)),
                unit - unit_of(solved, 1 + j) - shifts[s],
            ))
        solved.estimates.coef[j] = total.hi
    dd_clear(p, slopes)
    for s in range(rank):
        dd_axpy(level, p, dd_ldexp(dd_get(z, s), -shifts[s]), dd_from(T, s * p), slopes)
    if fit_intercept:
        copy_means(solved.table, right)
        total = dd_sub(dd_get(table_row(solved.table, p + 1), 0), dd_dot(level, p, slopes, right))
        solved.estimates.intercept[0] = ldexp(total.hi, unit)
    dd_clear(p, right)
    dd_symv(level, p, factor.matrix, factor.stride, slopes, right)
    total = dd_dot(level, p, slopes, dd_from(factor.matrix, p * factor.stride))
    total = dd_sub(dd_dot(level, p, slopes, right), dd_add(total, total))
    solved.estimates.rss[0] = max(dd_add(product(factor, p, p), total).hi, 0)
    solved.estimates.representable = isfinite(solved.estimates.intercept[0]) != 0
    for j in range(p):
        solved.estimates.representable &= isfinite(solved.estimates.coef[j]) != 0
    return 0


cdef int note_dependence(const Solved* solved, const Results* results) except -1 nogil:
    """Flag the columns that the RankWarning will name."""
    cdef Py_ssize_t j, p = results.p
    for j in range(p):
        if solved.factor.involved[j]:
            results.dependent[j] = True
    if solved.factor.rank == p and results.is_float32:
        mark_float32_dependence(
            solved.table, results.fit_intercept, &solved.factor, results.is_float32,
            results.dependent + p,
        )
    return 0


cdef Py_ssize_t exact_fit_space(const Results* results) noexcept nogil:
    """The doubles that `fit_exactly` needs."""
    cdef Py_ssize_t p = results.p, penalty = 6 * p * p if results.alpha > 0 else 0
    return least_squares_space(p, 1, results.fit_intercept) + 9 * p + factor_space(p) + penalty


cdef int fit_table(
    const Table* table, const int* exponents, const Results* results, Py_ssize_t fit, double* space
) except -1 nogil:
    cdef Py_ssize_t p = table.p, width = p + results.fit_intercept
    cdef double* coefficients = results.coefficients + fit * width
    cdef double* work = space + least_squares_space(p, 1, results.fit_intercept)
    cdef double intercept = 0, rss = 0, sigma, total
    cdef Solved solved
    solved.table, solved.exponents = table, exponents
    solved.estimates = Estimates(coefficients + results.fit_intercept, &intercept, &rss, True)
    # If a tiny column stood in for a large one, `penalise` would have to cancel huge slopes.
    solve_table(
        table, exponents, results.fit_intercept, results.alpha > 0, space, &solved.factor,
        &solved.estimates,
    )
    if results.alpha > 0:
        penalise(&solved, results.alpha, results.fit_intercept, work)
    else:
        note_dependence(&solved, results)
    if not solved.estimates.representable:
        with gil:
            raise ValueError(
                "A coefficient of some fit is outside the range of float64, because X and y "
                "differ too much in magnitude. Change the units of one of them."
            )
    if results.fit_intercept:
        coefficients[0] = intercept
    results.rank[fit] = solved.factor.rank
    cdef Py_ssize_t freedom = results.n_obs[fit] - solved.factor.rank - results.fit_intercept
    if sqrt(rss) <= resolution(&solved):
        rss = 0
    total = product(&solved.factor, p, p).hi
    results.r_squared[fit] = max(1 - rss / total, 0) if total > 0 else NAN
    if freedom > 0:
        sigma = sqrt(rss / freedom)
        results.sigma[fit] = ldexp(sigma, unit_of(&solved, 0) + unit_of(&solved, p + 1))
        if results.alpha == 0:
            standard_errors(
                &solved, results.fit_intercept, sigma, results.std_errors + fit * width, work
            )
    return 0


cdef int fit_exactly(
    const Moments* moments, const Results* results, Py_ssize_t fit, double* space
) except -1 nogil:
    """Write every result of one fit."""
    cdef Table table = moments_table(moments, Shape(results.p, results.level))
    cdef const int* exponents = moments_exponents(moments, table.p) if moments.scaled else NULL
    leave_unfitted(results, fit)
    results.n_obs[fit] = <Py_ssize_t>moments.count
    return fit_table(&table, exponents, results, fit, space) if moments.count else 0


def fit_moments(array, exponents, Py_ssize_t n_rows, results, Py_ssize_t fit):
    """Write one fit from the fields of a Python `Moments`. With no rows, `array` may be None."""
    cdef Results view = view_results(results)
    check_range(fit, fit + 1, view.n_fits)
    leave_unfitted(&view, fit)
    view.n_obs[fit] = n_rows
    if n_rows == 0:
        return
    cdef Table table = view_table(array, view.level)
    if table.p != view.p or table.k != 1:
        raise ValueError(f"A kernel needs the moments of {view.p} columns and one target.")
    cdef const int* units = ints_or_null(exponents, view.p + 2)
    cdef double* space = allocate(exact_fit_space(&view))
    try:
        with nogil:
            fit_table(&table, units, &view, fit, space)
    finally:
        release(space)
