from fastlr._core.double_double cimport dd_array
from fastlr._core.factor cimport Factor


cdef Py_ssize_t factor_space(Py_ssize_t n) noexcept nogil
cdef int factorise(Factor* factor, double* space, bint plain_only) except -1 nogil
cdef void solve(const Factor* factor, dd_array right, dd_array x) noexcept nogil
cdef void solve_roughly(const Factor* factor, double* x) noexcept nogil
