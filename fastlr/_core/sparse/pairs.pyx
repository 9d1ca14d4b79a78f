"""XᵀWX in float64, for a matrix from `as_csr` with few columns and short rows."""

from libc.stdint cimport int32_t, uint16_t

import numpy as np

from fastlr._core.common.arrays cimport (
    check_range,
    doubles_of,
    doubles_or_null,
    indices_of,
    ints_of,
    items_of,
)
from fastlr._core.common.csr cimport Csr, row_start, view_csr


cdef extern from "sparse/pairs.h" nogil:
    ctypedef struct Jagged:
        Py_ssize_t* starts
        Py_ssize_t* ranks
        uint16_t* columns
        double* values
        double* weights
        int32_t* lines
        double* factors

    void add_pairs(
        Csr X, const double* weights, bint all_ones, Py_ssize_t start, Py_ssize_t stop,
        Py_ssize_t p, Jagged block, double* sums, uint16_t* counts,
    ) noexcept


cdef enum:
    BLOCK_ROWS = 50_000  # too few for a count to overflow 16 bits
    WIDEST = 2048  # columns, whose triangle of 16 MB the last cache can still hold

MOST_COLUMNS = WIDEST


def squared_lengths(X):
    """The sum over the rows of the square of their number of entries."""
    cdef Csr csr = view_csr(X)
    cdef Py_ssize_t i
    cdef double length, total = 0
    with nogil:
        for i in range(csr.rows):
            length = row_start(&csr, i + 1) - row_start(&csr, i)
            total += length * length
    return total


def lower_triangle(X, weights, bint all_ones, Py_ssize_t start, Py_ssize_t stop):
    """That of XᵀWX for a range of rows, packed line by line, with zeros on its diagonal."""
    cdef Csr csr = view_csr(X)
    cdef Py_ssize_t p = X.shape[1], size = p * (p + 1) // 2, end
    check_range(start, stop, csr.rows)
    check_range(0, p, WIDEST)
    cdef const double* w = doubles_or_null(weights, csr.rows)
    cdef Py_ssize_t room = np.diff(X.indptr[np.r_[start:stop:BLOCK_ROWS, stop]]).max(initial=0)
    places, lines = np.empty((2, p + 1), np.intp), np.empty(BLOCK_ROWS, np.int32)
    columns, values = np.empty(room, np.uint16), np.empty(0 if all_ones else room)
    by_row, sums, counts = np.empty((2, BLOCK_ROWS)), np.zeros(size), np.zeros(size, np.uint16)
    cdef Jagged block = Jagged(
        starts=indices_of(places[0], p + 1), ranks=indices_of(places[1], p + 1),
        columns=<uint16_t*>items_of(columns, room, b"H", 2), values=doubles_of(values, 0),
        weights=doubles_of(by_row[0], BLOCK_ROWS), lines=<int32_t*>ints_of(lines, BLOCK_ROWS),
        factors=doubles_of(by_row[1], BLOCK_ROWS),
    )
    cdef double* out = doubles_of(sums, size)
    cdef uint16_t* counted = NULL
    if all_ones and weights is None:
        counted = <uint16_t*>items_of(counts, size, b"H", 2)
    with nogil:
        while start < stop:
            end = min(start + BLOCK_ROWS, stop)
            add_pairs(csr, w, all_ones, start, end, p, block, out, counted)
            start = end
    return sums
