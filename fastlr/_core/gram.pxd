from fastlr._core.arrays cimport Matrix
from fastlr._core.table cimport Table

ctypedef struct Rows:
    Matrix X, Y
    const double* weights  # contiguous, or NULL for ones

ctypedef struct Tally:
    Py_ssize_t count  # rows of positive weight
    double log_weights  # the sum of the logarithms of their weights

cdef Rows slice_rows(const Rows* rows, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
cdef int exact_table(const Rows* rows, Table* table, Tally* tally) except -1 nogil
