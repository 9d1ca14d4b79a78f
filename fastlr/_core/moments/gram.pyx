"""Weighted Gram assembly: one read of the rows, block by block, with no copy of them."""

from libc.float cimport DBL_MIN
from libc.math cimport log
from libc.string cimport memset

from fastlr._core.common.arrays cimport MAX_WIDE_LANES, check_range, doubles_of, round_up
from fastlr._core.common.blas cimport gemm, syrk
from fastlr._core.common.double_double cimport (
    dd_accumulate,
    dd_add,
    dd_array,
    dd_clear,
    dd_dot,
    dd_from,
    dd_get,
    dd_halves,
    dd_put,
    plain_dot,
)
from fastlr._core.common.memory cimport allocate, release
from fastlr._core.common.pack cimport (
    ROW_STEP,
    align_to_cache_line,
    pack_roots,
    panel_stride,
    root_remainders,
    shift_exactly,
    tally_roots,
)
from fastlr._core.common.rows cimport view_rows
from fastlr._core.linalg.tiles cimport (
    Lookahead,
    PanelShape,
    blas_is_faster,
    exact_gram,
    exact_rows,
    lane_norms,
    plain_gram,
)
from fastlr._core.moments.algebra cimport centre_table, origin_loss, table_in_range
from fastlr._core.moments.origin cimport choose_origin
from fastlr._core.moments.source cimport (
    MOST_BLOCK_ROWS,
    Block,
    Source,
    next_block,
    pack_columns,
    take_off_pilot,
    view_source,
)
from fastlr._core.moments.table cimport square_column, table_row, table_size, view_table

import numpy as np


cdef extern from "moments/one_feature.h" nogil:
    bint add_pairs(
        int level, Py_ssize_t n, const double* x, const double* y, const double* origin,
        double* sums, Py_ssize_t stride,
    ) noexcept

cdef enum:
    PLAIN_RUN = 4096  # rows that are summed in float64 before the sum moves to double-double
    # The factor by which centring may magnify rounding errors. Double-double has digits to spare.
    MAX_ORIGIN_LOSS = 16
    MAX_EXACT_ORIGIN_LOSS = 64
    # Exact products cost less than half if no origin has been taken off their factors. From this
    # many features on they outweigh the packing, so a mean that is near zero is left in.
    ZERO_ORIGIN_FROM = 16

ORIGIN_RULES = MAX_ORIGIN_LOSS, MAX_EXACT_ORIGIN_LOSS, ZERO_ORIGIN_FROM

# The kernels' padded form of a table. Further targets have their squares in a spare column.
ctypedef struct Sums:
    dd_array entries  # lo is NULL for one run of float64 sums
    Py_ssize_t rows, stride


cdef inline Sums sums_shape(Py_ssize_t p, Py_ssize_t k) noexcept nogil:
    return Sums(dd_array(NULL, NULL), round_up(1 + p + k, 4), round_up(p + 2, 4) + 4 * (k > 1))


cdef inline Py_ssize_t square_at(const Sums* sums, Py_ssize_t p, Py_ssize_t i) noexcept nogil:
    return i * sums.stride + (i if i <= p + 1 else sums.stride - 1)


cdef void pack_weights(
    const Source* source, const Block* block, double* roots, Tally* tally
) noexcept nogil:
    cdef double logs = 0
    cdef Py_ssize_t count = block.rows
    if not block.weights:
        pack_roots(source.level, count, NULL, source.scale[0], roots)
    else:
        count = tally_roots(source.level, count, block.weights, source.scale[0], roots, &logs)
        tally.log_weights += 2 * logs
        if source.scale[0] != 1:
            tally.log_weights -= 2 * count * log(source.scale[0])
    tally.count += count


cdef void add_plain_block(
    const Source* source, const Block* block, const PanelShape* shape, double* panel, Sums* sums,
    Lookahead* ahead,
) noexcept nogil:
    cdef Py_ssize_t i, p = source.X.matrix.columns, d = 1 + p, q = shape.columns
    cdef Py_ssize_t n = shape.rows, stride = shape.stride
    cdef double* out = sums.entries.hi
    cdef const double* target
    pack_columns(source, block, source.origin, panel if block.weights else NULL, panel, stride)
    if source.pilot:
        take_off_pilot(source, n, panel, stride)
    if blas_is_faster(source.level, p):
        syrk(b"U", b"T", d + 1, n, 1, panel, stride, 1, out, sums.stride)
        gemm(
            b"T", b"N", d + 1, q - d - 1, n, 1, panel, stride, panel + (d + 1) * stride, stride,
            1, out + (d + 1) * sums.stride, sums.stride,
        )
    else:
        plain_gram(source.level, shape, panel, out, sums.stride, ahead)
    for i in range(d + 1, q):
        target = panel + i * stride
        out[square_at(sums, p, i)] += plain_dot(source.level, n, target, target)


cdef void add_exact_block(
    const Source* source, const Block* block, const PanelShape* shape, dd_array panel,
    double* work, Sums* sums, Lookahead* ahead,
) noexcept nogil:
    """`work` has MAX_WIDE_LANES + 2 doubles for each row of the sums, zero at first."""
    cdef Py_ssize_t i, at, p = source.X.matrix.columns, n = shape.rows
    cdef int level = source.level
    cdef const double* no_shift = work
    cdef unsigned char* inexact = <unsigned char*>(work + sums.rows)
    cdef double* norms = work + 2 * sums.rows
    cdef dd_array column
    root_remainders(level, block.rows, block.weights, source.scale[0], panel)
    pack_columns(source, block, no_shift, NULL, panel.hi, shape.stride)
    lane_norms(level, n, panel.hi, norms)
    inexact[0] = block.weights != NULL
    for i in range(1, shape.columns):
        column = dd_from(panel, i * shape.stride)
        if block.weights or source.origin[i] != 0:
            inexact[i] = shift_exactly(level, n, source.origin[i], panel, inexact[0], column)
        lane_norms(level, n, column.hi, norms + i * MAX_WIDE_LANES)
    exact_gram(level, shape, panel, norms, inexact, sums.entries, sums.stride, ahead)
    for i in range(p + 2, shape.columns):
        column, at = dd_from(panel, i * shape.stride), square_at(sums, p, i)
        dd_put(sums.entries, at, dd_add(dd_get(sums.entries, at), dd_dot(level, n, column, column)))


cdef void mark_underflow(
    const PanelShape* shape, const double* panel, Sums* sums, Py_ssize_t p
) noexcept nogil:
    """Keep a column whose squares all underflow from passing for a constant one."""
    cdef Py_ssize_t i, row, at
    cdef bint varies
    for i in range(1, shape.columns):
        at = square_at(sums, p, i)
        if sums.entries.hi[at] == 0:
            varies = False
            for row in range(shape.rows):
                varies |= panel[i * shape.stride + row] != 0
            if varies:
                sums.entries.hi[at] = DBL_MIN


cdef bint is_simple(const Source* source) noexcept nogil:
    """Whether one feature and one target can be summed as they lie, with no panel."""
    cdef const double* scale = source.scale
    return (
        not (source.exact or source.weights or source.pilot or source.X.columns)
        and not (source.X.matrix.is_float32 or source.Y.is_float32)
        and source.X.matrix.row_stride == source.Y.row_stride == sizeof(double)
        and scale[0] == scale[1] == scale[2] == 1
    )


cdef inline bint add_pair_block(const Source* source, Py_ssize_t start, Sums* sums) noexcept nogil:
    return add_pairs(
        source.level, MOST_BLOCK_ROWS, <const double*>source.X.matrix.data + start,
        <const double*>source.Y.data + start, source.origin, sums.entries.hi, sums.stride,
    )


cdef int add_rows(
    const Source* source, Py_ssize_t first, Py_ssize_t stop, Sums* sums, Tally* tally
) except -1 nogil:
    """Add the products of a range of rows to `sums`."""
    cdef Py_ssize_t p = source.X.matrix.columns, q = 1 + p + source.Y.columns, start = first
    cdef Py_ssize_t step = exact_rows(source.level) if source.exact else MOST_BLOCK_ROWS
    cdef PanelShape shape = PanelShape(
        0, q, panel_stride(min(step, stop - first)), round_up(p + 2, 4)
    )
    cdef Py_ssize_t size = sums.rows * shape.stride, entries = sums.rows * sums.stride
    cdef bint in_runs = not source.exact and sums.entries.lo != NULL
    # After the panel: a run's sums, or the panel's low parts and the work of an exact block.
    cdef Py_ssize_t extra = entries * in_runs
    if source.exact:
        extra = size + (MAX_WIDE_LANES + 2) * sums.rows
    cdef double* work = allocate(8 + size + extra)
    cdef dd_array panel = dd_halves(align_to_cache_line(work), size)
    cdef bint has_roots = False, is_one_pair = p == 1 and q == 3 and is_simple(source)
    cdef Sums run = sums[0]
    cdef Block block
    cdef Lookahead ahead
    memset(panel.hi + q * shape.stride, 0, (size - q * shape.stride + extra) * sizeof(double))
    if in_runs:
        run.entries = dd_array(panel.lo, NULL)
    while start < stop:
        if is_one_pair and start + step <= stop and add_pair_block(source, start, &run):
            tally.count += step
            start += step
        else:
            block = next_block(source, start, step, stop, &ahead)
            start += step
            shape.rows = round_up(block.rows, ROW_STEP)
            if has_roots and block.rows == step:
                tally.count += step
            else:
                pack_weights(source, &block, panel.hi, tally)
                has_roots = not block.weights  # which then serve every full block
            if source.exact:
                add_exact_block(source, &block, &shape, panel, panel.lo + size, sums, &ahead)
            else:
                add_plain_block(source, &block, &shape, panel.hi, &run, &ahead)
            mark_underflow(&shape, panel.hi, &run, p)
        if in_runs and ((start - first) % PLAIN_RUN == 0 or start >= stop):
            dd_accumulate(source.level, entries, run.entries, sums.entries)
            memset(run.entries.hi, 0, entries * sizeof(double))
    release(work)
    return 0


cdef inline dd_array sums_from(const Sums* sums, Py_ssize_t at) noexcept nogil:
    if sums.entries.lo:
        return dd_from(sums.entries, at)
    return dd_array(sums.entries.hi + at, NULL)


cdef void absorb_sums(const Sums* sums, Table* table) noexcept nogil:
    cdef Py_ssize_t i, at, last
    for i in range(1 + table.p + table.k):
        last, at = square_column(table, i), i * sums.stride
        dd_accumulate(table.level, last + (i == last), sums_from(sums, at), table_row(table, i))
        if i != last:
            at = square_at(sums, table.p, i)
            dd_accumulate(table.level, 1, sums_from(sums, at), dd_from(table_row(table, i), last))


cdef int sum_table(
    const Rows* rows, bint exact, Table* table, Tally* tally, double* origin
) except -1 nogil:
    """The centred moments of a few rows, unscaled, in one go, and the origin that they had.

    Returns 0 if they need more care: a value is bad or extreme, or no row has weight.
    """
    cdef Py_ssize_t i, _, q = 1 + table.p + table.k
    cdef Sums sums = sums_shape(table.p, table.k)
    cdef Py_ssize_t entries = sums.rows * sums.stride
    cdef Py_ssize_t size = entries * (2 if exact or rows.X.rows > PLAIN_RUN else 1)
    cdef double* scale = allocate(q + size)
    cdef Source source
    source.X.matrix, source.X.columns, source.Y = rows.X, NULL, rows.Y
    source.weights, source.level, source.exact = rows.weights, table.level, exact
    source.scale, source.origin, source.pilot = scale, origin, NULL
    sums.entries.hi = scale + q
    if size > entries:
        sums.entries.lo = sums.entries.hi + entries
    try:
        for i in range(q):
            scale[i] = 1
        choose_origin(rows, exact and table.p >= ZERO_ORIGIN_FROM and not rows.weights, origin)
        for _ in range(2):
            tally[0] = Tally(0, 0)
            memset(sums.entries.hi, 0, size * sizeof(double))
            dd_clear(table_size(table.p, table.k), table.entries)
            add_rows(&source, 0, rows.X.rows, &sums, tally)
            absorb_sums(&sums, table)
            centre_table(table, origin)
            if not table_in_range(table):
                break
            if origin_loss(table, origin) <= (MAX_EXACT_ORIGIN_LOSS if exact else MAX_ORIGIN_LOSS):
                return 1
            for i in range(1, q):
                origin[i] = table_row(table, i).hi[0]
        return 0
    finally:
        release(scale)


cdef int exact_table(const Rows* rows, Table* table, Tally* tally) except -1 nogil:
    """`sum_table` in double-double."""
    cdef double* origin = allocate(1 + table.p + table.k)
    try:
        return sum_table(rows, True, table, tally, origin)
    finally:
        release(origin)


cdef object empty = np.empty, zeros = np.zeros


def small_table(X, y, weights, bint exact, int level):
    """`sum_table` as (table, count, sum of log weights, origin's loss), or None."""
    cdef Rows rows = view_rows(X, y, weights)
    cdef Tally tally
    cdef bint done
    array = empty((2, 1 + rows.X.columns + rows.Y.columns, rows.X.columns + 2))
    cdef Table table = view_table(array, level)
    cdef double* origin = allocate(1 + table.p + table.k)
    try:
        with nogil:
            done = sum_table(&rows, exact, &table, &tally, origin)
        if not done:
            return None
        return array, tally.count, tally.log_weights, origin_loss(&table, origin)
    finally:
        release(origin)


cdef class GramPass:
    """GramPass(X, y, weights, scale, origin, pilot, exact, level): one pass over the rows.

    X is an array or a list of columns. Threads call `sums`, whose results go through `absorb`.
    """

    cdef Source source
    cdef tuple borrowed

    def __cinit__(self, X, y, weights, scale, origin, pilot, bint exact, int level):
        self.borrowed = view_source(X, y, weights, scale, origin, pilot, level, &self.source)
        self.source.exact = exact

    def sums(self, Py_ssize_t start, Py_ssize_t stop):
        """(sums of products, count, sum of log weights) of a range of rows."""
        check_range(start, stop, self.source.Y.rows)
        cdef Sums sums = sums_shape(self.source.X.matrix.columns, self.source.Y.columns)
        cdef Tally tally = Tally(0, 0)
        cdef bint has_lo = self.source.exact or stop - start > PLAIN_RUN
        array = zeros((1 + has_lo, sums.rows, sums.stride))
        self.bind(&sums, array)
        with nogil:
            add_rows(&self.source, start, stop, &sums, &tally)
        return array, tally.count, tally.log_weights

    def absorb(self, array, table_array):
        """Add the array that `sums` gave to an uncentred table."""
        cdef Table table = view_table(table_array, self.source.level)
        cdef Sums sums = sums_shape(table.p, table.k)
        self.bind(&sums, array)
        with nogil:
            absorb_sums(&sums, &table)

    cdef bind(self, Sums* sums, array):
        sums.entries.hi = doubles_of(array, len(array) * sums.rows * sums.stride)
        if len(array) == 2:
            sums.entries.lo = sums.entries.hi + sums.rows * sums.stride
