# Borrowed views of NumPy arrays. A typed memoryview costs about a microsecond to take, which is
# too much for a fit of ten. The caller keeps the array alive while a view is in use.

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS,
    PyBUF_STRIDES,
    PyBuffer_Release,
    PyObject_GetBuffer,
)


cdef extern from "simd/matrix.h" nogil:
    ctypedef struct Matrix:
        const char* data
        Py_ssize_t rows, columns, row_stride, column_stride
        bint is_float32

    enum: MAX_LANES, MAX_WIDE_LANES
    Py_ssize_t round_up(Py_ssize_t n, Py_ssize_t step) noexcept
    const char* matrix_address(const Matrix* matrix, Py_ssize_t row, Py_ssize_t column) noexcept
    double matrix_at(const Matrix* matrix, Py_ssize_t row, Py_ssize_t column) noexcept


cdef inline int view_matrix(object array, Matrix* matrix) except -1:
    """View a float64 or float32 array. A vector is one column, and None has null `data`."""
    cdef Py_buffer buffer
    if array is None:
        matrix[0] = Matrix(NULL, 0, 0, 0, 0, False)
        return 0
    PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES)
    matrix.data = <const char*>buffer.buf
    matrix.rows = buffer.shape[0]
    matrix.row_stride = buffer.strides[0]
    matrix.columns = buffer.shape[1] if buffer.ndim == 2 else 1
    matrix.column_stride = buffer.strides[1] if matrix.columns > 1 else buffer.itemsize
    matrix.is_float32 = buffer.itemsize == 4
    PyBuffer_Release(&buffer)
    return 0


cdef inline void* data_of(object array) except? NULL:
    """The address of a C-contiguous array, or NULL for None."""
    cdef Py_buffer buffer
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &buffer, PyBUF_C_CONTIGUOUS)
    cdef void* data = buffer.buf
    PyBuffer_Release(&buffer)
    return data
