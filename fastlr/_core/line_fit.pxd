from fastlr._core.line_tree cimport LineTree
from fastlr._core.local_job cimport Job
from fastlr._core.local_window cimport Window

ctypedef struct Reach:
    # The points that can matter to a fit.
    Py_ssize_t start, stop
    Py_ssize_t nearest, last  # of those that the polynomial needs; -1 if there are too few
    double depth  # minus the log of the last one's relative Gaussian weight

ctypedef struct Moments:
    # Sums of kernel * u^k for k up to twice the degree, with u = (x - centre) * scale.
    double[10] plain  # interleaved: with w, with wy
    double[10] squared  # with the kernel squared; interleaved: with w, with w2
    double[3] noise  # the size of the operands behind each diagonal entry
    double[6] squared_noise  # the same for `squared`, and interleaved as it is
    double centre, scale
    double own_kernel  # of a row at the query


cdef class LineFit:
    cdef Job job
    cdef LineTree tree
    cdef Window window
    cdef const double* x
    cdef Py_ssize_t n, hint
    cdef double margin
    cdef const double* row_w
    cdef const double* row_y
    cdef const Py_ssize_t* first_row

    cdef Py_ssize_t nearest(self, double q) noexcept nogil
    cdef Reach neighbours(self, double q, Py_ssize_t needed, Py_ssize_t skip) noexcept nogil
    cdef void widen(self, Reach* found, double q, double h) noexcept nogil
    cdef void pad(self) noexcept nogil
    cdef bint solve_moments(self, Py_ssize_t i, const Moments* moments) noexcept nogil
    cdef int solve_carefully(self, Py_ssize_t i) except -1 nogil
    cdef int _append_ties(self, Py_ssize_t point, Py_ssize_t row, double centre) except -1 nogil


cdef inline double log_ratio(double x, double nearest, double q, double h) noexcept nogil:
    """Minus the log of x's Gaussian weight over the nearest row's. Far away it does not cancel."""
    return 0.5 * ((x - nearest) / h) * (((x - q) + (nearest - q)) / h)
