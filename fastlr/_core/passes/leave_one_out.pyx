"""Leave-one-out errors for many alphas, a cache-sized block of rows at a time.

With z a weighted row in the decomposition's directions and s the shares that alpha takes from
them, both parts of the error are their values at alpha 0 plus a product with s:

    residual = residual₀ + Σ z·gap·s        1 - leverage = (1 - Σ z²) + Σ z²·s
"""

from libc.math cimport INFINITY

from fastlr._core.common.arrays cimport Matrix, doubles_of, doubles_or_null, matrix_address
from fastlr._core.common.blas cimport gemm
from fastlr._core.common.double_double cimport plain_axpy, plain_dot
from fastlr._core.common.memory cimport allocate, release
from fastlr._core.common.pack cimport align_to_cache_line, pack_block, pack_roots, panel_stride
from fastlr._core.common.rows cimport Rows, view_rows

import numpy as np

cdef enum:
    BLOCK_ROWS = 192  # two panels of a hundred columns stay in the second-level cache
    WIDE = 256  # columns, from which no block would, and longer ones spare BLAS some packing

ctypedef struct Pass:
    Py_ssize_t p, k, directions, terms, alphas, stride
    int level
    const double* projector
    const double* gaps
    const double* mix
    const double* spread  # NULL for the identity
    double least_slack
    # Panels, each by columns `stride` apart.
    double* rows  # [1, X, Y], and later the squares of z
    double* z  # then the least-squares predictions
    double* slack  # 1 - leverage at alpha 0
    double* inverse_slacks
    double* residuals
    double* mixed
    double* loadings


cdef void times_shares(
    Pass* work, Py_ssize_t n, const double* panel, const double* mix, double* out
) noexcept nogil:
    cdef Py_ssize_t stride = work.stride, r = work.directions, q = work.terms
    cdef double* first = work.mixed if work.spread else out
    gemm(b"N", b"T", n, q, r, 1, panel, stride, mix, q, 0, first, stride)
    if work.spread:
        gemm(
            b"N", b"T", n, work.alphas, q, 1, work.mixed, stride, work.spread, work.alphas, 0,
            out, stride,
        )


cdef void find_slacks(Pass* work, Py_ssize_t n) noexcept nogil:
    """A row with too little slack gets an infinite one, and so adds nothing."""
    cdef Py_ssize_t i, j
    cdef double* slack = work.slack
    cdef double* column
    cdef const double* z
    for i in range(n):
        slack[i] = 1
    for j in range(work.directions):
        column, z = work.rows + j * work.stride, work.z + j * work.stride
        for i in range(n):
            column[i] = z[i] * z[i]
        plain_axpy(work.level, n, -1, column, slack)
    for i in range(n):
        if slack[i] < work.least_slack:
            slack[i] = INFINITY
    times_shares(work, n, work.rows, work.mix, work.inverse_slacks)
    for j in range(work.alphas):
        column = work.inverse_slacks + j * work.stride
        for i in range(n):
            column[i] = 1 / (column[i] + slack[i])


cdef void add_target(
    Pass* work, Py_ssize_t n, Py_ssize_t t, double* sums, double* out
) noexcept nogil:
    """`out`, unless it is NULL, gets the errors of the block's rows."""
    cdef Py_ssize_t i, j, r = work.directions, q = work.terms
    cdef double* least = work.rows + (1 + work.p + t) * work.stride
    cdef double* errors
    cdef const double* inverse
    plain_axpy(work.level, n, -1, work.z + (r + t) * work.stride, least)
    for j in range(r):
        for i in range(q):
            work.loadings[j * q + i] = work.gaps[t * r + j] * work.mix[j * q + i]
    times_shares(work, n, work.z, work.loadings, work.residuals)
    for j in range(work.alphas):
        errors, inverse = work.residuals + j * work.stride, work.inverse_slacks + j * work.stride
        for i in range(n):
            errors[i] = (errors[i] + least[i]) * inverse[i]
        sums[t * work.alphas + j] += plain_dot(work.level, n, errors, errors)
        if out:
            for i in range(n):
                out[(i * work.k + t) * work.alphas + j] = errors[i]


cdef void add_all_targets(Pass* work, Py_ssize_t n, double* sums) noexcept nogil:
    """As `add_target` for each, but with one product for each alpha. `spread` must be NULL."""
    cdef Py_ssize_t i, j, a, t, r = work.directions, stride = work.stride
    cdef double* least = work.rows + (1 + work.p) * stride
    cdef double* errors = work.z + r * stride  # the predictions, which are not needed for long
    cdef double* shrunk = work.rows
    cdef const double* inverse
    cdef const double* column
    cdef double share
    for t in range(work.k):
        plain_axpy(work.level, n, -1, errors + t * stride, least + t * stride)
    for a in range(work.alphas):
        inverse = work.inverse_slacks + a * stride
        for j in range(r):
            share = work.mix[j * work.terms + a]
            for i in range(n):
                shrunk[j * stride + i] = work.z[j * stride + i] * share * inverse[i]
        for t in range(work.k):
            for i in range(n):
                errors[t * stride + i] = least[t * stride + i] * inverse[i]
        gemm(b"N", b"N", n, work.k, r, 1, shrunk, stride, work.gaps, r, 1, errors, stride)
        for t in range(work.k):
            column = errors + t * stride
            sums[t * work.alphas + a] += plain_dot(work.level, n, column, column)


cdef void pack(
    const Pass* work, const Matrix* whole, Py_ssize_t start, Py_ssize_t n, Py_ssize_t column,
    const double* scale, const double* origin,
) noexcept nogil:
    cdef Matrix block = whole[0]
    block.data, block.rows = matrix_address(whole, start, 0), n
    pack_block(
        work.level, &block, scale + column, origin + column, work.rows,
        work.rows + column * work.stride, work.stride,
    )


def left_out_squares(
    X, y, weights, scale, origin, projector, gaps, mix, spread, double least_slack, int level,
    errors=None,
):
    """Σ w e² over the rows, as (k, alphas), and the rows left out for want of slack.

    `scale` and `origin` are over [1, X, Y]. `projector`, (r + k, 1 + p), takes [1, X] to z and
    to the predictions at alpha 0, and r is at most 1 + p. `gaps` is (k, r). The shares, (r,
    alphas), are `mix`, or `mix @ spread`. If there is an array of `errors`, (rows, k, alphas), it
    gets √w e for each row that is not left out.
    """
    cdef Rows rows = view_rows(X, y, weights)
    cdef Matrix features = rows.X, targets = rows.Y
    cdef Pass work
    work.p, work.k, work.level = features.columns, targets.columns, level
    cdef const double* all_weights = rows.weights
    cdef const double* scales = doubles_of(scale, 1 + work.p + work.k)
    cdef const double* origins = doubles_of(origin, 1 + work.p + work.k)
    work.directions, work.terms = mix.shape
    work.alphas = work.terms if spread is None else spread.shape[1]
    work.projector = doubles_of(projector, (work.directions + work.k) * (1 + work.p))
    work.gaps = doubles_of(gaps, work.k * work.directions)
    work.mix = doubles_of(mix, work.directions * work.terms)
    work.spread = doubles_or_null(spread, work.terms * work.alphas)
    cdef Py_ssize_t step = BLOCK_ROWS if work.p + work.k < WIDE else 3 * BLOCK_ROWS
    work.least_slack, work.stride = least_slack, panel_stride(step)
    result, skipped = np.zeros((work.k, work.alphas)), []
    cdef double* sums = doubles_of(result, work.k * work.alphas)
    cdef Py_ssize_t per_row = work.k * work.alphas
    cdef double* out = doubles_or_null(errors, features.rows * per_row)
    cdef Py_ssize_t i, t, n, start = 0, d = 1 + work.p, outputs = work.directions + work.k
    cdef Py_ssize_t columns = d + work.k + outputs + 1 + 2 * work.alphas + work.terms
    cdef double* space = allocate(8 + columns * work.stride + work.directions * work.terms)
    work.rows = align_to_cache_line(space)
    work.z = work.rows + (d + work.k) * work.stride
    work.slack = work.z + outputs * work.stride
    work.inverse_slacks = work.slack + work.stride
    work.residuals = work.inverse_slacks + work.alphas * work.stride
    work.mixed = work.residuals + work.alphas * work.stride
    work.loadings = work.mixed + work.terms * work.stride
    try:
        with nogil:
            while start < features.rows:
                n = min(step, features.rows - start)
                pack_roots(
                    level, n, all_weights + start if all_weights else NULL, scales[0], work.rows
                )
                pack(&work, &features, start, n, 1, scales, origins)
                pack(&work, &targets, start, n, d, scales, origins)
                gemm(
                    b"N", b"N", n, outputs, d, 1, work.rows, work.stride, work.projector, d, 0,
                    work.z, work.stride,
                )
                find_slacks(&work, n)
                if work.k > work.alphas and not work.spread and not out:
                    add_all_targets(&work, n, sums)
                else:
                    for t in range(work.k):
                        add_target(&work, n, t, sums, out + start * per_row if out else NULL)
                for i in range(n):
                    if work.slack[i] == INFINITY:
                        with gil:
                            skipped.append(start + i)
                start += n
    finally:
        release(space)
    return result, skipped
