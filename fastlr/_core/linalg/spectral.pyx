"""Decompositions in the steps that a path of alphas needs, with the GIL released.

Arrays are C-ordered, so each of their rows is a column to LAPACK.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport copysign, fabs, hypot, sqrt
from scipy.linalg cimport cython_lapack as lapack

from fastlr._core.common.arrays cimport check_range, doubles_of
from fastlr._core.common.blas cimport blas_int

import numpy as np

cdef enum:
    BLOCK = 64  # at least LAPACK's own block sizes
    MOST_SWEEPS = 30  # for each eigenvalue; two are usual


cdef int check(blas_int info) except -1:
    if info != 0:
        raise np.linalg.LinAlgError(f"The decomposition did not converge (code {info}).")
    return 0


cdef int check_length(Py_ssize_t length, Py_ssize_t n) except -1:
    """LAPACK is given only addresses, so it cannot see that an array is too short."""
    if length != n:
        raise ValueError(f"A kernel needs an axis of length {n}, got {length}.")
    return 0


def tridiagonalise(double[:, ::1] matrix):
    """(diagonal, the entries beside it, factors), from the lower triangle of a symmetric matrix.

    `matrix` and `factors` are left holding the reflections, for `reflect`.
    """
    cdef blas_int n = matrix.shape[0], room = n * BLOCK, info = 0
    check_length(matrix.shape[1], n)
    results = np.empty(n), np.zeros(n), np.empty(n)
    cdef double[::1] diagonal = results[0], beside = results[1], factors = results[2]
    cdef double[::1] work = np.empty(room)
    with nogil:
        lapack.dsytrd(
            b"U", &n, &matrix[0, 0], &n, &diagonal[0], &beside[0], &factors[0], &work[0], &room,
            &info,
        )
    check(info)
    return results


def eigenvectors(diagonal, beside):
    """The rising eigenvalues of a tridiagonal matrix, and its eigenvectors as rows."""
    cdef blas_int n = len(diagonal), info = 0, room = n * (n + 4) + 1, index_room = 5 * n + 3
    check_range(n - 1, len(beside), n)
    results = diagonal.copy(), np.empty((n, n))
    cdef double[::1] values = results[0], spent = beside.copy(), work = np.empty(room)
    cdef double[:, ::1] vectors = results[1]
    cdef blas_int[::1] indices = np.empty(index_room, np.intc)
    with nogil:
        lapack.dstedc(
            b"I", &n, &values[0], &spent[0], &vectors[0, 0], &n, &work[0], &room, &indices[0],
            &index_room, &info,
        )
    check(info)
    return results


def inverse_iteration(double[::1] diagonal, double[::1] beside, double[::1] values):
    """The eigenvectors, as rows, for some rising eigenvalues of an unreduced tridiagonal matrix.

    None if one of them does not converge.
    """
    cdef blas_int n = diagonal.shape[0], count = values.shape[0], info = 0
    check_range(n - 1, beside.shape[0], n)
    result = np.empty((count, n))
    cdef double[:, ::1] vectors = result
    cdef double[::1] work = np.empty(5 * n)
    cdef blas_int[::1] block = np.ones(n, np.intc), ends = np.full(n, n, np.intc)
    cdef blas_int[::1] indices = np.empty(n + count, np.intc)
    with nogil:
        lapack.dstein(
            &n, &diagonal[0], &beside[0], &count, &values[0], &block[0], &ends[0], &vectors[0, 0],
            &n, &work[0], &indices[0], &indices[n], &info,
        )
    return None if info else result


cdef void sweep(
    double* diagonal, double* beside, Py_ssize_t first, Py_ssize_t last, double* columns,
    Py_ssize_t count,
) noexcept nogil:
    """One implicit QL step with Wilkinson's shift, on an unreduced block."""
    cdef Py_ssize_t i, j
    cdef double gap = (diagonal[first + 1] - diagonal[first]) / (2 * beside[first])
    cdef double shift = diagonal[first] - beside[first] / (gap + copysign(hypot(gap, 1), gap))
    cdef double lead = diagonal[last] - shift, sine = 1, cosine = 1, moved = 0
    cdef double bulge, coupling, length, upper, lower
    for i in range(last - 1, first - 1, -1):
        bulge, coupling = sine * beside[i], cosine * beside[i]
        length = beside[i + 1] = sqrt(bulge * bulge + lead * lead)
        if length == 0:  # the block has split
            diagonal[i + 1] -= moved
            beside[last] = 0
            return
        sine, cosine = bulge / length, lead / length
        lead = diagonal[i + 1] - moved
        length = (diagonal[i] - lead) * sine + 2 * cosine * coupling
        moved = sine * length
        diagonal[i + 1], lead = lead + moved, cosine * length - coupling
        for j in range(i * count, (i + 1) * count):
            upper, lower = columns[j], columns[j + count]
            columns[j] = cosine * upper - sine * lower
            columns[j + count] = sine * upper + cosine * lower
    diagonal[first] -= moved
    beside[first], beside[last] = lead, 0


def eigencomponents(diagonal, beside, rows):
    """The rising eigenvalues, and `rows @ eigenvectors.T`, in O(n²) for each row.

    The matrix is tridiagonal and not zero, and the errors are relative to its norm.
    """
    check_length(len(beside), len(diagonal))
    check_length(rows.shape[1], len(diagonal))
    cdef double scale = max(np.abs(diagonal).max(), np.abs(beside).max())
    results = diagonal / scale, np.array(rows.T, order="C")
    cdef double[::1] values = results[0], left = beside / scale
    cdef double[:, ::1] columns = results[1]
    cdef Py_ssize_t last, first = 0, n = len(diagonal), budget = MOST_SWEEPS * n
    with nogil:
        while first < n and budget:
            last = first
            while last < n - 1 and fabs(left[last]) > DBL_EPSILON / 4:
                last += 1
            if last == first:
                first += 1
            else:
                sweep(&values[0], &left[0], first, last, &columns[0, 0], columns.shape[1])
                budget -= 1
    check(first < n)
    order = results[0].argsort()
    return results[0][order] * scale, results[1][order].T


def reflect(double[:, ::1] matrix, double[::1] factors, double[:, ::1] rows, bint inverse):
    """Take rows, in place, from the tridiagonal form's coordinates to the matrix's, or back."""
    cdef blas_int n = matrix.shape[0], count = rows.shape[0], info = 0
    # The smallest work space selects the unblocked method, which is faster for a few rows.
    cdef blas_int room = count if count < 8 else BLOCK * (count + BLOCK + 1)
    cdef char direction = b"T" if inverse else b"N"
    for length in matrix.shape[1], factors.shape[0], rows.shape[1]:
        check_length(length, n)
    if count == 0:
        return
    cdef double[::1] work = np.empty(room)
    with nogil:
        lapack.dormtr(
            b"L", b"U", &direction, &n, &count, &matrix[0, 0], &n, &factors[0], &rows[0, 0], &n,
            &work[0], &room, &info,
        )
    check(info)


cdef jacobi(const char* jobs, double[::1, :] matrix, double* left, double* right):
    """The singular values of a matrix that is not wide, by dgejsv with its first three options."""
    cdef blas_int m = matrix.shape[0], n = matrix.shape[1], info = 0
    cdef blas_int room = 2 * n * n + (BLOCK + 6) * (m + n + BLOCK)
    cdef double[::1] values = np.empty(n), work = np.empty(room)
    cdef blas_int[::1] indices = np.empty(m + 3 * n + 3, np.intc)
    cdef char* job = <char*>jobs
    with nogil:
        lapack.dgejsv(
            job, job + 1, job + 2, b"N", b"N", b"N", &m, &n, &matrix[0, 0], &m, &values[0], left,
            &m, right if right else &work[0], &n, &work[0], &room, &indices[0], &info,
        )
    check(info)
    return np.asarray(values) * (work[0] / work[1])


def graded_svd(matrix):
    """As `numpy.linalg.svd` of a matrix that is not tall, which it overwrites.

    Jacobi's method keeps the digits of small singular values whatever the scales of the rows.
    """
    left, right = (np.empty((n, n)) for n in matrix.shape)
    values = jacobi(b"CFV", matrix.T, doubles_of(right, right.size), doubles_of(left, left.size))
    return left.T, values, right


def graded_left_singular(matrix):
    """The left singular vectors, as rows, and the values of a Fortran matrix that is not wide.

    The values keep their digits whatever the scales of its rows and columns. It is overwritten.
    """
    left = np.empty(matrix.T.shape)
    return left, jacobi(b"FUN", matrix, doubles_of(left, left.size), NULL)


def inverse_of_root(root, bint squared=False):
    """inv(L) for a lower triangular L, or if `squared` the lower triangle of inv(L L')."""
    result = np.array(root, order="C")
    cdef double[:, ::1] matrix = result
    cdef blas_int n = matrix.shape[0], info = 0
    check_length(matrix.shape[1], n)
    with nogil:
        lapack.dtrtri(b"U", b"N", &n, &matrix[0, 0], &n, &info)
        if squared and info == 0:
            lapack.dlauum(b"U", &n, &matrix[0, 0], &n, &info)
    check(info)
    return result
