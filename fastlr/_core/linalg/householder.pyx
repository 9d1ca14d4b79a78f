"""Householder QR in double-double, with the row and column pivoting of Powell and Reid."""

from libc.math cimport INFINITY, copysign, fabs, frexp, log2

from fastlr._core.common.arrays cimport check_range, doubles_of, indices_of
from fastlr._core.common.double_double cimport (
    dd,
    dd_add,
    dd_array,
    dd_axpy,
    dd_clear,
    dd_div,
    dd_dot,
    dd_from,
    dd_get,
    dd_halves,
    dd_ldexp,
    dd_mul,
    dd_neg,
    dd_put,
    dd_sqrt,
)
from fastlr._core.common.interrupt cimport allow_interrupt
from fastlr._core.common.memory cimport allocate, release

ctypedef struct Work:
    dd_array entries  # column after column
    double* sizes  # the largest that each entry has been
    double* peaks  # of each column, below the finished rows
    const double* priorities  # by original column: added to log2 of its peak to choose pivots
    # An entry that has fallen to this share of its past size is rounding. Left in a heavy row
    # that repeats other rows, it could outweigh the light ones.
    double cancelled
    Py_ssize_t rows, columns, candidates
    int level


cdef inline void swap(Work* work, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    cdef dd entry = dd_get(work.entries, a)
    dd_put(work.entries, a, dd_get(work.entries, b))
    dd_put(work.entries, b, entry)
    work.sizes[a], work.sizes[b] = work.sizes[b], work.sizes[a]


cdef void survey(Work* work, Py_ssize_t column, Py_ssize_t first) noexcept nogil:
    """Clear what has cancelled, from row `first` on, and find the column's peak."""
    cdef dd_array entries = dd_from(work.entries, column * work.rows)
    cdef double* sizes = work.sizes + column * work.rows
    cdef double size, peak = 0, cancelled = work.cancelled
    cdef Py_ssize_t i
    for i in range(first, work.rows):
        size = fabs(entries.hi[i])
        sizes[i] = max(sizes[i], size)
        if size < cancelled * sizes[i]:
            entries.hi[i] = entries.lo[i] = 0
        elif size > peak:
            peak = size
    work.peaks[column] = peak


cdef void clear_column(Work* work, Py_ssize_t step) noexcept nogil:
    """Clear the pivot's column below it, and do the same to the later columns."""
    cdef Py_ssize_t i, j, n = work.rows - step
    cdef dd_array mirror = dd_from(work.entries, step * work.rows + step), column
    cdef dd length, factor, overlap
    cdef int exponent
    while mirror.hi[n - 1] == 0:
        n -= 1
    if n > 1:
        frexp(mirror.hi[0], &exponent)  # so that the squares stay in range
        for i in range(n):
            dd_put(mirror, i, dd_ldexp(dd_get(mirror, i), -exponent))
        length = dd_sqrt(dd_dot(work.level, n, mirror, mirror))
        if copysign(1, mirror.hi[0]) < 0:
            length = dd_neg(length)
        dd_put(mirror, 0, dd_add(dd_get(mirror, 0), length))
        factor = dd_neg(dd_mul(length, dd_get(mirror, 0)))
    for j in range(step + 1, work.columns):
        column = dd_from(work.entries, j * work.rows + step)
        if n > 1:
            overlap = dd_dot(work.level, n, mirror, column)
            if overlap.hi != 0:
                dd_axpy(work.level, n, dd_div(overlap, factor), mirror, column)
        if j < work.candidates:
            survey(work, j, step + 1)
    if n > 1:
        dd_clear(n, mirror)
        dd_put(mirror, 0, dd_ldexp(dd_neg(length), exponent))


cdef Py_ssize_t eliminate(Work* work, Py_ssize_t* order) except -1 nogil:
    cdef Py_ssize_t i, j, step, best, rows = work.rows, unchecked = 0
    cdef double merit, best_merit
    for i in range(rows * work.columns):
        work.sizes[i] = 0
    for j in range(work.candidates):
        survey(work, j, 0)
    for step in range(min(rows, work.candidates)):
        allow_interrupt(&unchecked, rows * work.columns)
        best, best_merit = step, -INFINITY
        for j in range(step, work.candidates):
            merit = log2(work.peaks[j]) + work.priorities[order[j]]
            if merit > best_merit:
                best, best_merit = j, merit
        if not work.peaks[best] > 0:
            return step
        order[step], order[best] = order[best], order[step]
        for i in range(rows):
            swap(work, step * rows + i, best * rows + i)
        best = step
        for i in range(step, rows):
            if fabs(work.entries.hi[step * rows + i]) > fabs(work.entries.hi[step * rows + best]):
                best = i
        for j in range(step, work.columns):
            swap(work, j * rows + step, j * rows + best)
        clear_column(work, step)
    return min(rows, work.candidates)


def triangularise(array, order, priorities, double cancelled, int level):
    """Reduce the first len(order) columns in place, permuting `order` alike. Returns their rank.

    `array` is (2, columns, rows).
    """
    cdef Work work
    cdef Py_ssize_t* positions = indices_of(order, len(order))
    cdef Py_ssize_t j, rank
    work.columns, work.rows = array.shape[1:]
    work.candidates, work.level = len(order), level
    work.priorities, work.cancelled = doubles_of(priorities, len(order)), cancelled
    work.entries = dd_halves(
        doubles_of(array, 2 * work.rows * work.columns), work.rows * work.columns
    )
    check_range(0, work.candidates, work.columns)
    for j in range(work.candidates):
        check_range(0, positions[j], work.candidates - 1)
    work.sizes = allocate((work.rows + 1) * work.columns + 1)
    work.peaks = work.sizes + work.rows * work.columns
    try:
        with nogil:
            rank = eliminate(&work, positions)
        return rank
    finally:
        release(work.sizes)


def reflect(reflectors, vectors, Py_ssize_t start, Py_ssize_t stop, int level):
    """x -= (x . v) v, for rows start:stop of `vectors` and each row v of `reflectors` in turn."""
    cdef Py_ssize_t i, r, count = reflectors.shape[1], n = reflectors.shape[2]
    cdef dd_array mirrors = dd_halves(doubles_of(reflectors, 2 * count * n), count * n), v, x
    cdef dd_array rows = dd_halves(doubles_of(vectors, 2 * stop * n), vectors.size // 2)
    check_range(start, stop, vectors.shape[1])
    with nogil:
        for i in range(start, stop):
            for r in range(count):
                v, x = dd_from(mirrors, r * n), dd_from(rows, i * n)
                dd_axpy(level, n, dd_neg(dd_dot(level, n, v, x)), v, x)
