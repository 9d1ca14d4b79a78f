"""The vector arithmetic of conjugate gradients, fused so that each array is read once a step.

Arrays are (n, k), with one column for each right-hand side.
"""

from fastlr._core.common.arrays cimport doubles_of


def advance(const double[::1] lengths, direction, image, x, residual):
    """x += lengths * direction, and residual -= lengths * image."""
    cdef Py_ssize_t n = len(x), k = len(lengths), i, j
    cdef const double* along = doubles_of(direction, n * k)
    cdef const double* change = doubles_of(image, n * k)
    cdef double* point = doubles_of(x, n * k)
    cdef double* left = doubles_of(residual, n * k)
    cdef double length = lengths[0]
    with nogil:
        if k == 1:
            for i in range(n):
                point[i] += length * along[i]
                left[i] -= length * change[i]
        else:
            for i in range(n):
                for j in range(k):
                    point[i * k + j] += lengths[j] * along[i * k + j]
                    left[i * k + j] -= lengths[j] * change[i * k + j]


def turn(const double[::1] shares, direction, towards):
    """direction = towards + shares * direction"""
    cdef Py_ssize_t n = len(direction), k = len(shares), i, j
    cdef double* along = doubles_of(direction, n * k)
    cdef const double* new = doubles_of(towards, n * k)
    cdef double share = shares[0]
    with nogil:
        if k == 1:
            for i in range(n):
                along[i] = new[i] + share * along[i]
        else:
            for i in range(n):
                for j in range(k):
                    along[i * k + j] = new[i * k + j] + shares[j] * along[i * k + j]


def add_terms(image, column, const double[::1] row, double scale, vectors):
    """image += outer(column, row) + scale * vectors"""
    cdef Py_ssize_t n = len(image), k = len(row), i, j
    cdef double* out = doubles_of(image, n * k)
    cdef const double* down = doubles_of(column, n)
    cdef const double* v = doubles_of(vectors, n * k)
    cdef double across = row[0]
    with nogil:
        if k == 1:
            for i in range(n):
                out[i] = (out[i] + down[i] * across) + scale * v[i]
        else:
            for i in range(n):
                for j in range(k):
                    out[i * k + j] = (out[i * k + j] + down[i] * row[j]) + scale * v[i * k + j]
