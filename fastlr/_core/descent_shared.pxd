# What the dense and the sparse loops of gradient descent have in common.

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t

from fastlr._core.arrays cimport data_of


cdef enum:
    WORK_BETWEEN_CHECKS = 1 << 21  # numbers read; some tens of milliseconds at the worst

ctypedef struct Csr:
    const double* data
    const void* indices
    const void* indptr
    Py_ssize_t rows
    bint is_int64


cdef inline int view_csr(object matrix, Csr* csr) except -1:
    """View a CSR matrix of float64. None has no rows."""
    if matrix is None:
        csr[0] = Csr(NULL, NULL, NULL, 0, False)
        return 0
    csr.data = <double*>data_of(matrix.data)
    csr.indices = data_of(matrix.indices)
    csr.indptr = data_of(matrix.indptr)
    csr.rows = matrix.shape[0]
    csr.is_int64 = matrix.indices.itemsize == 8
    return 0


cdef inline Py_ssize_t row_start(const Csr* csr, Py_ssize_t i) noexcept nogil:
    return (<int64_t*>csr.indptr)[i] if csr.is_int64 else (<int32_t*>csr.indptr)[i]


cdef inline Py_ssize_t column_of(const Csr* csr, Py_ssize_t k) noexcept nogil:
    return (<int64_t*>csr.indices)[k] if csr.is_int64 else (<int32_t*>csr.indices)[k]


cdef inline Py_ssize_t add_coupling(
    const Csr* A, const double* theta, double factor, double* out
) noexcept nogil:
    """out += factor A'A theta. Returns the work done."""
    cdef Py_ssize_t i, k
    cdef double total
    for i in range(A.rows):
        total = 0
        for k in range(row_start(A, i), row_start(A, i + 1)):
            total += A.data[k] * theta[column_of(A, k)]
        total *= factor
        for k in range(row_start(A, i), row_start(A, i + 1)):
            out[column_of(A, k)] += total * A.data[k]
    return A.rows + row_start(A, A.rows) if A.rows else 0


cdef inline int allow_interrupt(Py_ssize_t* unchecked, Py_ssize_t work) except -1 nogil:
    """Count work, and let Python handle its signals once there has been enough."""
    unchecked[0] += work
    if unchecked[0] >= WORK_BETWEEN_CHECKS:
        unchecked[0] = 0
        with gil:
            PyErr_CheckSignals()
    return 0
