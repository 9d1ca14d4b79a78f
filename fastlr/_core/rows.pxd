# A borrowed view of the rows of a fit.

from fastlr._core.arrays cimport Matrix, data_of, matrix_address, view_matrix

ctypedef struct Rows:
    Matrix X, Y
    const double* weights  # contiguous, or NULL for ones


cdef inline Rows view_rows(X, y, weights) except *:
    cdef Rows rows
    view_matrix(X, &rows.X)
    view_matrix(y, &rows.Y)
    rows.weights = <double*>data_of(weights)
    return rows


cdef inline Rows slice_rows(const Rows* rows, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Rows part = rows[0]
    stop = min(stop, rows.X.rows)
    part.X.rows = part.Y.rows = max(0, stop - start)
    if start < stop:
        part.X.data = matrix_address(&rows.X, start, 0)
        part.Y.data = matrix_address(&rows.Y, start, 0)
        if rows.weights:
            part.weights += start
    return part
