"""Local fits from the moments that a grid gives, for the queries whose error is surely small.

Each moment comes with a bound on its error: a constant of the grid, times the peak of the grid's
sums around the query's tile. To first order, errors δG and δb in the normal equations G θ = b move
a result aᵀθ by dᵀ(δb − δG θ), where the dual d solves G d = a. A query for which that could be too
large, or whose rank is in doubt, keeps the status REDO.
"""

cimport cython
from libc.math cimport fabs

from fastlr._core.common.arrays cimport doubles_of, doubles_or_null, ints_of
from fastlr._core.grid.sums cimport GRID_BATCH, MOST_SLOTS, Batch
from fastlr._core.local.kd_tree cimport KdTree, Search, mark_if_far
from fastlr._core.local.job cimport (
    FINE,
    REDO,
    SMALLEST_PIVOT,
    Job,
    add_slopes,
    factor,
    least_pivot_share,
    left_out_of,
    substitute,
    view_job,
)

cdef enum:
    MOST_TERMS = 10  # of a quadratic in three features

cdef double TOLERANCE = 4e-10  # of std(y); the rest of the promised 1e-9 is left for the rows
cdef double SPREAD_TOLERANCE = 1e-9  # of a variance, and so half as much of a standard error
cdef double FIRST_ORDER = 1e-3  # a bound on the size of G⁻¹ δG, for higher orders not to matter


@cython.final
cdef class GridFit:
    """One thread's workspace. The first channel holds w, and the last w y or w²."""

    cdef Job job
    cdef Batch batch
    cdef KdTree tree
    cdef Search search
    cdef Py_ssize_t p, d
    cdef const int* terms
    cdef const int* cells  # the moment in each cell of the Gram matrix
    cdef const int* right_cells  # and in each cell of the right side
    cdef const double* errors  # for each cell of the Gram matrix, at a peak of 1
    cdef const double* w
    cdef const double* y
    cdef const double* computed_noise
    cdef double* sums[2]
    cdef const double* peaks[2]
    cdef double* duals
    cdef double y_spread, total_weight
    cdef double[4] scales
    cdef double[2][GRID_BATCH][MOST_SLOTS] moments

    def __init__(self, cloud, job, grid, duals):
        cdef Py_ssize_t c, j, p = len(grid.axes), d = len(cloud.terms)
        self.tree, self.p, self.d = cloud.tree, p, d
        view_job(job, p, &self.job)
        self.batch = Batch(grid.axes, job.queries, self.job.level)
        if d > MOST_TERMS or p != self.tree.p or not 0 <= self.job.degree <= 2:
            raise ValueError("A grid fits a quadratic in its own features at most.")
        self.search = Search(self.tree, self.job.level)
        self.terms, self.cells = ints_of(cloud.terms, 2 * d), ints_of(grid.cells, d * d)
        self.right_cells, self.errors = ints_of(grid.right_cells, d), doubles_of(grid.errors, d * d)
        self.w, self.y = doubles_of(cloud.w, self.tree.n), doubles_of(cloud.y, self.tree.n)
        self.computed_noise = doubles_or_null(cloud.computed_noise, p)
        for c, channel in enumerate([0, len(grid.sums) - 1]):
            self.sums[c] = doubles_of(grid.sums[channel], self.batch.n_nodes)
            self.peaks[c] = doubles_of(grid.peaks[channel], self.batch.n_tiles)
        self.duals = doubles_or_null(duals, self.job.n_queries * d)
        self.y_spread, self.total_weight = cloud.y_spread, cloud.total_weight
        self.scales[0] = 1
        for j in range(p):
            self.scales[j + 1] = grid.axes[j].scale

    cdef inline int solve(self, Py_ssize_t n, Py_ssize_t i, Py_ssize_t d) except -1 nogil:
        """Write the results of query i, the n-th of the batch, unless they are in doubt."""
        cdef const Job* job = &self.job
        cdef Py_ssize_t j, k, p = self.p, own = left_out_of(job, i)
        cdef double* sums = self.moments[0][n]
        cdef double[MOST_TERMS * MOST_TERMS] gram, inverse
        cdef double[MOST_TERMS] pivots, solution, at_query, dual, slack, doubt
        cdef double[4] at
        if own >= 0:  # it lies at the centre, where only the constant term is not zero
            sums[0] -= self.w[own]
            self.moments[1][n][0] -= self.w[own] * self.y[own]
        at[0] = 1
        for j in range(p):  # only a query beyond a Chebyshev axis is not the centre of its terms
            at[j + 1] = 0
            if self.batch.rules[j].is_chebyshev:
                at[j + 1] = self.batch.places[n][j] - max(-1.0, min(1.0, self.batch.places[n][j]))
        for j in range(d):
            for k in range(j + 1):
                gram[j * d + k] = sums[self.cells[j * d + k]]
            at_query[j] = at[self.terms[2 * j]] * at[self.terms[2 * j + 1]]
        factor(gram, d, pivots)
        cdef double share = least_pivot_share(
            sums, self.cells, self.terms, d, job.queries + i * p, p, self.computed_noise,
            self.scales,
        )
        for j in range(d):
            if not pivots[j] > share * fabs(sums[self.cells[j * d + j]]) + SMALLEST_PIVOT:
                return 0
            solution[j] = self.moments[1][n][self.right_cells[j]]
            for k in range(d):
                inverse[j * d + k] = j == k
            substitute(gram, d, inverse + j * d)
        substitute(gram, d, solution)

        cdef double peak = self.peaks[0][self.batch.tile], size = 0, error = 0, value = 0
        # Values of w y can cancel at a node, while their errors do not.
        cdef double peak_y = self.peaks[1][self.batch.tile] + peak * self.y_spread
        for j in range(d):
            slack[j], dual[j] = peak_y * self.errors[j], 0
            for k in range(d):
                slack[j] += peak * self.errors[j * d + k] * fabs(solution[k])
                size += peak * self.errors[j * d + k] * fabs(inverse[j * d + k])
                dual[j] += inverse[j * d + k] * at_query[k]
            error += fabs(dual[j]) * slack[j]
            value += solution[j] * at_query[j]
        if not (size < FIRST_ORDER and error <= TOLERANCE * self.y_spread):
            return 0
        if job.slopes:
            for j in range(d):
                doubt[j] = 0
                for k in range(d):
                    doubt[j] += fabs(inverse[j * d + k]) * slack[k]
            if not self.write_slopes(solution, doubt, at, job.slopes + i * p):
                return 0
        if job.spreads and not self.keep_dual(i, dual, at_query, peak):
            return 0
        job.values[i], job.status[i] = value, FINE
        return mark_if_far(self.search, job, i, sums[0], self.total_weight)

    cdef bint write_slopes(
        self, const double* solution, const double* doubt, const double* at, double* slopes
    ) noexcept nogil:
        """False if a slope's error, over a bandwidth, could exceed that allowed in a value."""
        cdef double[4] sizes
        cdef double[3] errors
        cdef Py_ssize_t j
        sizes[0] = 1
        for j in range(self.p):
            sizes[j + 1], errors[j], slopes[j] = fabs(at[j + 1]), 0, 0
        for j in range(self.d):
            add_slopes(self.terms + 2 * j, solution[j], at, self.scales, slopes)
            add_slopes(self.terms + 2 * j, doubt[j], sizes, self.scales, errors)
        for j in range(self.p):
            if not errors[j] <= TOLERANCE * self.y_spread * self.scales[j + 1]:
                return False
        return True

    cdef bint keep_dual(
        self, Py_ssize_t i, const double* dual, const double* at_query, double peak
    ) noexcept nogil:
        """Store what `write_spreads` needs, and the leverage; false if that is in doubt."""
        cdef double leverage = 0
        cdef Py_ssize_t j
        for j in range(self.d):
            self.duals[i * self.d + j] = dual[j]
            leverage += dual[j] * at_query[j]
        self.job.spreads[3 * i + 2] = leverage
        return peak * self.error_of_square(dual) <= SPREAD_TOLERANCE * leverage

    cdef double error_of_square(self, const double* dual) noexcept nogil:
        """A bound on dᵀ δG d, at a peak of 1."""
        cdef double error = 0
        cdef Py_ssize_t j, k
        for j in range(self.d):
            for k in range(self.d):
                error += fabs(dual[j] * dual[k]) * self.errors[j * self.d + k]
        return error

    cdef void write_spreads(self, Py_ssize_t n, Py_ssize_t i) noexcept nogil:
        """The two sums of squares of the smoother's row, from moments of the squared kernel."""
        cdef Py_ssize_t c, j, k, d = self.d
        cdef const double* dual = self.duals + i * d
        cdef const double* sums
        cdef double total, error = self.error_of_square(dual)
        for c in range(2):
            sums, total = self.moments[c if self.sums[1] != self.sums[0] else 0][n], 0
            for j in range(d):
                for k in range(d):
                    total += dual[j] * sums[self.cells[j * d + k]] * dual[k]
            self.job.spreads[3 * i + c] = total
            if not self.peaks[c][self.batch.tile] * error <= SPREAD_TOLERANCE * total:
                self.job.status[i] = REDO


def fit_values(cloud, job, grid, const Py_ssize_t[::1] which, duals):
    """Try the queries `which`, in the order of their tiles, on a grid of w and w y.

    If the job wants spreads, `duals` gets a row for each query, and `fit_spreads` must follow.
    """
    cdef GridFit fit = GridFit(cloud, job, grid, duals)
    cdef Py_ssize_t n, a = 0
    if fit.job.spreads and duals is None:
        raise ValueError("A kernel needs room for the duals behind the spreads.")
    with nogil:
        while a < which.shape[0]:
            fit.batch.take(&which[a], which.shape[0] - a)
            fit.batch.weigh_queries(2 * fit.job.degree)
            fit.batch.gather(fit.sums[0], 2 * fit.job.degree, fit.moments[0])
            fit.batch.gather(fit.sums[1], fit.job.degree, fit.moments[1])
            for n in range(fit.batch.count):
                if fit.d == 3:  # the usual case, whose loops the compiler can then unroll
                    fit.solve(n, which[a + n], 3)
                else:
                    fit.solve(n, which[a + n], fit.d)
            a += fit.batch.count


def fit_spreads(cloud, job, grid, const Py_ssize_t[::1] which, duals not None):
    """Finish the queries `which` on a grid of w and w² for the squared kernel, or undo them."""
    cdef GridFit fit = GridFit(cloud, job, grid, duals)
    cdef Py_ssize_t c, n, a = 0
    if fit.job.spreads == NULL:
        raise ValueError("A kernel needs room for the spreads.")
    with nogil:
        while a < which.shape[0]:
            fit.batch.take(&which[a], which.shape[0] - a)
            fit.batch.weigh_queries(2 * fit.job.degree)
            for c in range(1 + (fit.sums[1] != fit.sums[0])):
                fit.batch.gather(fit.sums[c], 2 * fit.job.degree, fit.moments[c])
            for n in range(fit.batch.count):
                fit.write_spreads(n, which[a + n])
            a += fit.batch.count
