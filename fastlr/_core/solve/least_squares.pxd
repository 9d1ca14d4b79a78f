from fastlr._core.common.double_double cimport dd_array
from fastlr._core.linalg.factor cimport Factor
from fastlr._core.moments.table cimport Table

ctypedef struct Estimates:
    double* coef  # (k, p), in the units of the data
    double* intercept  # (k,), likewise
    double* rss  # (k,), in the units of the table
    bint representable  # false if a coefficient that matters overflowed or underflowed

cdef void find_noise(
    const Table* table, bint fit_intercept, double epsilon, double* noise
) noexcept nogil
cdef void copy_means(const Table* table, dd_array means) noexcept nogil
cdef double intercept_lever(const Table* table) noexcept nogil
cdef bint repeats_intercept(const Table* table, const Factor* factor) noexcept nogil
cdef Py_ssize_t least_squares_space(Py_ssize_t p, Py_ssize_t k, bint fit_intercept) noexcept nogil
cdef int solve_table(
    const Table* table, const int* exponents, bint fit_intercept, bint by_size, double* space,
    Factor* factor, Estimates* estimates,
) except -1 nogil
cdef int mark_float32_dependence(
    const Table* table, bint fit_intercept, const Factor* factor, const unsigned char* is_float32,
    unsigned char* marks,
) except -1 nogil
