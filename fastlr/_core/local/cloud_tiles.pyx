"""Local fits in any number of features, by normal equations for a tile of nearby queries.

The queries of a tile share a centre. The products of the terms over one leaf then serve them all,
and their moments are the matrix product of those with their kernel weights. A query whose
equations cannot be trusted keeps the status REDO.
"""

import numpy as np

from libc.math cimport exp, log, sqrt
from libc.string cimport memcpy, memset

from fastlr._core.common.arrays cimport check_range, doubles_of, doubles_or_null, ints_of
from fastlr._core.common.blas cimport gemm
from fastlr._core.local.kd_tree cimport (
    KdTree,
    Node,
    Search,
    distance_noise,
    gap_between,
    left_of,
    mark_if_far,
    right_of,
)
from fastlr._core.local.leaf_kernels cimport (
    add_moments,
    compact_weights,
    gaussian_weights,
    leaf_offsets,
    leaf_products,
)
from fastlr._core.local.job cimport (
    FINE,
    GAUSSIAN,
    HALF_LOG2_E,
    LEAF,
    LOWEST_POWER,
    MOMENT_GROUP,
    REDO,
    SMALLEST_PIVOT,
    TRICUBE,
    Job,
    add_slopes,
    compact_weight,
    dot,
    factor,
    inside,
    least_pivot_share,
    left_out_of,
    substitute,
    view_job,
)

cdef enum:
    CHUNK = 52 * MOMENT_GROUP  # products that stay in the second-level cache together
    BLAS_MOMENTS = 50  # with fewer, or with fewer queries, BLAS spends its time packing
    BLAS_QUERIES = 32
    BATCH = 4  # queries whose weights are used while they are in the first-level cache

cdef double MOST_GROWTH = 5e4  # of rounding errors, from the moments to the prediction
cdef double NEGLIGIBLE = 1e-11  # what the rows that were skipped may add to a pivot

MOMENTS_AT_ONCE, MOMENTS_FOR_BLAS = MOMENT_GROUP, BLAS_MOMENTS


cdef class Tile:
    cdef Job job
    cdef KdTree tree
    cdef Search search
    cdef Py_ssize_t p, d, n_moments, n_gram, stride, capacity, first, count
    cdef const int* terms
    cdef const int* pairs  # the two columns of `basis` behind each moment
    cdef const int* cells  # the moment in each cell of the Gram matrix
    cdef const double* w
    cdef const double* y
    cdef const double* computed_noise
    cdef double y_spread, diameter, total_weight
    cdef double room, cutoff  # in bandwidths: a tile's width, and the distance to a skipped row
    cdef double skipped  # the most weight that the skipped rows can have
    cdef double widest_cutoff, narrowest_cutoff  # squared distances
    cdef double safe_depth  # if a query's own exponent is smaller, no weight of the leaf underflows
    cdef list buffers
    cdef int* active
    cdef double* low
    cdef double* high
    cdef double* centre
    cdef double* scales
    cdef double* at  # per query: 1, then its offsets from the centre
    cdef double* inverse_h2
    cdef double* exponents  # per query: the Gaussian's coefficients of the factors
    cdef double* sums
    cdef double* factors  # columns over one leaf, as are the next five
    cdef double* row_terms  # of the Gaussian's exponent
    cdef double* basis
    cdef double* weighted
    cdef double* products
    cdef double* weights
    cdef double* gram
    cdef double* vectors

    def __init__(self, cloud, job, Py_ssize_t capacity, bint thorough):
        self.tree, self.capacity = cloud.tree, capacity
        view_job(job, self.tree.p, &self.job)
        table = cloud.moment_table
        cdef Py_ssize_t p = self.tree.p, d = len(cloud.terms)
        self.p, self.d, self.n_moments, self.n_gram = p, d, len(table.pairs), table.n_gram
        self.stride = self.n_moments * (3 if self.job.spreads else 1)
        self.terms = ints_of(cloud.terms, 2 * d)
        self.pairs = ints_of(table.pairs, 2 * self.n_moments)
        self.cells = ints_of(table.cells, d * d)
        self.w = doubles_of(cloud.leaf_w, self.tree.n_leaves * LEAF)
        self.y = doubles_of(cloud.leaf_y, self.tree.n_leaves * LEAF)
        self.y_spread, self.diameter = cloud.y_spread, cloud.diameter
        self.total_weight = cloud.total_weight
        self.computed_noise = doubles_or_null(cloud.computed_noise, p)
        # A wider tile shares more products. But its queries are further from the centre, which
        # costs digits, and more of them at a higher degree.
        self.room = 1.5 if thorough else 6 if self.job.degree == 2 else 24
        cdef double depth = -LOWEST_POWER * log(2)
        if self.job.kernel == GAUSSIAN:
            if cloud.skips_light_rows and not thorough:
                # exp(-38) is below the rounding of float64. Powers of a far offset need more.
                depth = min(depth, cloud.log_weight_range + 38 + 2 * self.job.degree)
            self.cutoff, self.skipped = sqrt(2 * depth), cloud.total_weight * exp(-depth)
        else:
            self.room /= 3  # such a kernel is about a third as wide as its radius
            # Rounding can give a row on the edge of the window this much weight.
            self.cutoff = 1
            self.skipped = cloud.largest_weight * (1e-26 if self.job.kernel == TRICUBE else 1e-15)
        self.search = Search(self.tree, self.job.level)
        self.buffers = []
        self.active = <int*>self.allocate(capacity)
        self.low, self.high, self.centre = self.allocate(p), self.allocate(p), self.allocate(p)
        self.scales, self.at = self.allocate(p + 1), self.allocate(capacity * (p + 1))
        self.inverse_h2, self.exponents = self.allocate(capacity), self.allocate(capacity * (p + 1))
        self.sums = self.allocate(capacity * self.stride)
        self.factors, self.basis = self.allocate((p + 1) * LEAF), self.allocate((d + 1) * LEAF)
        self.weighted, self.row_terms = self.allocate(d * LEAF), self.allocate(LEAF)
        self.products = self.allocate(min(self.n_moments, <Py_ssize_t>CHUNK) * LEAF)
        self.weights = self.allocate((capacity + 1) * LEAF)
        self.gram, self.vectors = self.allocate(d * d), self.allocate(5 * d + p + 1)
        cdef Py_ssize_t i
        for i in range(LEAF):
            self.factors[i] = 1

    cdef double* allocate(self, Py_ssize_t count) except NULL:
        """Zeros that start on a cache line."""
        zeros = np.zeros(count + 8)
        self.buffers.append(zeros)
        return <double*>((<size_t>doubles_of(zeros, count + 8) + 63) // 64 * 64)

    cdef void gather(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Take unanswered queries for as long as they are close enough to share a centre."""
        cdef const Job* job = &self.job
        cdef const double* metric = self.tree.metric
        cdef const double* q = job.queries + start * self.p
        cdef Py_ssize_t a, j, p = self.p
        cdef double width, mean, rate, h = job.radii[start], largest = h
        memcpy(self.low, q, 8 * p)
        memcpy(self.high, q, 8 * p)
        self.first, self.count = start, 1
        for a in range(1, min(stop - start, self.capacity)):
            width = 0
            for j in range(p):
                width = max(
                    width,
                    (max(self.high[j], q[a * p + j]) - min(self.low[j], q[a * p + j])) * metric[j],
                )
            if job.status[start + a] != REDO:
                break
            if not width < self.room * min(h, job.radii[start + a]):
                break
            h, largest = min(h, job.radii[start + a]), max(largest, job.radii[start + a])
            for j in range(p):
                self.low[j] = min(self.low[j], q[a * p + j])
                self.high[j] = max(self.high[j], q[a * p + j])
            self.count += 1
        self.widest_cutoff = (self.cutoff * largest) ** 2
        self.narrowest_cutoff = (self.cutoff * h) ** 2
        cdef double unit = min(h, self.diameter) if self.diameter > 0 else h
        self.scales[0] = 1
        for j in range(p):
            mean = 0
            for a in range(self.count):
                mean += (q[a * p + j] - q[j]) / self.count
            self.centre[j] = max(self.tree.boxes[j], min(self.tree.boxes[p + j], q[j] + mean))
            self.scales[j + 1] = metric[j] / unit
        cdef double* at
        for a in range(self.count):
            at, self.inverse_h2[a] = self.at + a * (p + 1), (unit / job.radii[start + a]) ** 2
            rate = HALF_LOG2_E * self.inverse_h2[a]
            for j in range(p):
                at[j + 1] = (q[a * p + j] - self.centre[j]) * self.scales[j + 1]
                self.exponents[a * (p + 1) + j + 1] = 2 * rate * at[j + 1]
            at[0], self.exponents[a * (p + 1)] = 1, -rate * dot(at + 1, at + 1, p)
        memset(self.sums, 0, 8 * self.count * self.stride)

    cdef void visit(self, Node node) noexcept nogil:
        if gap_between(self.tree, node, self.low, self.high) > self.widest_cutoff:
            return
        if node.stop - node.start > 1:
            self.visit(left_of(node))
            self.visit(right_of(node))
            return
        cdef const double* q
        cdef Py_ssize_t a, n_active = 0
        cdef double reach
        # With the tile's corners swapped, the gap is that of its farthest point.
        cdef double widest = gap_between(self.tree, node, self.high, self.low)
        cdef bint all_near = widest <= self.narrowest_cutoff
        for a in range(self.count):
            q = self.job.queries + (self.first + a) * self.p
            reach = self.cutoff * self.job.radii[self.first + a]
            self.active[n_active] = a
            n_active += all_near or gap_between(self.tree, node, q, q) <= reach * reach
        if n_active:
            self.add_leaf(node.start, n_active)

    cdef void add_leaf(self, Py_ssize_t leaf, Py_ssize_t n_active) noexcept nogil:
        cdef Py_ssize_t i, count, done = 0
        self.load(leaf)
        self.weigh(self.basis, leaf)
        if self.n_moments < BLAS_MOMENTS and not self.job.spreads:
            leaf_products(
                self.job.level, self.weighted, self.basis, self.pairs, self.n_moments, self.products
            )
            while done < n_active:
                count = min(n_active - done, <Py_ssize_t>BATCH)
                self.kernel_weights(leaf, self.active + done, count)
                add_moments(
                    self.job.level, self.weights, self.active + done, count, self.products,
                    self.n_moments, self.sums, self.stride,
                )
                done += count
            return
        self.kernel_weights(leaf, self.active, n_active)
        self.multiply(n_active, self.sums)
        if self.job.spreads:
            for i in range(n_active * LEAF):
                self.weights[i] *= self.weights[i]
            self.multiply(n_active, self.sums + self.n_moments)
            self.weigh(self.weighted, leaf)
            self.multiply(n_active, self.sums + 2 * self.n_moments)

    cdef void load(self, Py_ssize_t leaf) noexcept nogil:
        """The offsets of a leaf's rows from the centre, and the terms made of them."""
        # A Gaussian's queries all have one bandwidth.
        cdef double deepest = leaf_offsets(
            self.job.level, self.tree.leaves + leaf * self.p * LEAF, self.p, self.centre,
            self.scales + 1, -HALF_LOG2_E * self.inverse_h2[0], self.factors + LEAF, self.row_terms,
        )
        self.safe_depth = max(0.0, sqrt(-LOWEST_POWER) - sqrt(-deepest)) ** 2
        leaf_products(self.job.level, self.factors, self.factors, self.terms, self.d, self.basis)
        memcpy(self.basis + self.d * LEAF, self.y + leaf * LEAF, 8 * LEAF)

    cdef void kernel_weights(self, Py_ssize_t leaf, const int* which, Py_ssize_t n) noexcept nogil:
        cdef const Job* job = &self.job
        cdef Py_ssize_t a, i, own, p = self.p
        cdef const double* exponents
        for i in range(n):
            a = which[i]
            if job.kernel == GAUSSIAN:
                exponents = self.exponents + a * (p + 1)
                gaussian_weights(
                    job.level, self.factors + LEAF, p, self.row_terms, exponents,
                    not -exponents[0] < self.safe_depth, self.weights + i * LEAF,
                )
            else:
                compact_weights(
                    job.level, job.kernel, self.factors + LEAF, p, self.at + a * (p + 1) + 1,
                    self.inverse_h2[a], self.weights + i * LEAF,
                )
            own = left_out_of(job, self.first + a) - leaf * LEAF
            if 0 <= own < LEAF:
                self.weights[i * LEAF + own] = 0

    cdef void weigh(self, const double* columns, Py_ssize_t leaf) noexcept nogil:
        cdef const double* w = self.w + leaf * LEAF
        cdef Py_ssize_t i, j
        for j in range(self.d):
            for i in range(LEAF):
                self.weighted[j * LEAF + i] = columns[j * LEAF + i] * w[i]

    cdef void multiply(self, Py_ssize_t n_active, double* sums) noexcept nogil:
        cdef Py_ssize_t count, done = 0
        while done < self.n_moments:
            count = min(self.n_moments - done, <Py_ssize_t>CHUNK)
            leaf_products(
                self.job.level, self.weighted, self.basis, self.pairs + 2 * done, count,
                self.products,
            )
            if n_active == self.count and n_active >= BLAS_QUERIES and count >= BLAS_MOMENTS:
                gemm(
                    b"T", b"N", count, n_active, LEAF, 1, self.products, LEAF, self.weights, LEAF,
                    1, sums + done, self.stride,
                )
            else:
                add_moments(
                    self.job.level, self.weights, self.active, n_active, self.products, count,
                    sums + done, self.stride,
                )
            done += count

    cdef int solve(self, Py_ssize_t a) except -1 nogil:
        """Write the results of one query, unless its equations are in doubt."""
        cdef const Job* job = &self.job
        cdef Py_ssize_t j, k, d = self.d, p = self.p, i = self.first + a
        cdef const double* sums = self.sums + a * self.stride
        cdef const double* at = self.at + a * (p + 1)
        cdef double* pivots = self.vectors
        cdef double* solution = self.vectors + d
        cdef double* at_query = self.vectors + 2 * d
        cdef double* dual = self.vectors + 3 * d
        cdef double* reach = self.vectors + 4 * d
        reach[0] = 1
        for j in range(p):
            reach[j + 1] = min(
                (self.tree.boxes[p + j] - self.tree.boxes[j]) * self.scales[j + 1],
                abs(at[j + 1]) + self.cutoff / sqrt(self.inverse_h2[a]),
            )
        for j in range(d):
            for k in range(j + 1):
                self.gram[j * d + k] = sums[self.cells[j * d + k]]
            solution[j] = sums[self.n_gram + j]
            dual[j] = at_query[j] = at[self.terms[2 * j]] * at[self.terms[2 * j + 1]]
        factor(self.gram, d, pivots)
        substitute(self.gram, d, solution)
        substitute(self.gram, d, dual)
        cdef double share = least_pivot_share(
            sums, self.cells, self.terms, d, self.centre, p, self.computed_noise, self.scales
        )
        cdef double doubtful = self.skipped / NEGLIGIBLE + self.weight_on_edge(i)
        cdef double diagonal, far, least, dual_size = 0, size = sums[0] * self.y_spread ** 2
        for j in range(d):
            diagonal = sums[self.cells[j * d + j]]
            far = reach[self.terms[2 * j]] * reach[self.terms[2 * j + 1]]
            least = share * diagonal + doubtful * far * far
            if not pivots[j] > least + SMALLEST_PIVOT:
                return 0
            dual_size += dual[j] * diagonal * dual[j]
            size += solution[j] * diagonal * solution[j]
        if not dual_size * size <= (MOST_GROWTH * self.y_spread) ** 2:
            return 0
        if job.spreads:
            job.spreads[3 * i + 2] = dot(dual, at_query, d)
            if not self.write_spreads(sums, dual, job.spreads + 3 * i):
                return 0

        job.values[i], job.status[i] = dot(solution, at_query, d), FINE
        if job.kernel == GAUSSIAN:
            mark_if_far(self.search, job, i, sums[0], self.total_weight)
        if job.slopes:
            memset(job.slopes + i * p, 0, 8 * p)
            for j in range(d):
                add_slopes(self.terms + 2 * j, solution[j], at, self.scales, job.slopes + i * p)
        return 0

    cdef double weight_on_edge(self, Py_ssize_t i) noexcept nogil:
        """The most weight that rows within rounding of the edge of a window can have."""
        if self.job.kernel == GAUSSIAN:
            return 0
        cdef double h = self.job.radii[i]
        cdef double noise = distance_noise(self.tree, self.job.queries + i * self.p)
        return self.total_weight * compact_weight(
            self.job.kernel, inside(self.job.kernel, h, noise), h
        )

    cdef bint write_spreads(
        self, const double* sums, const double* dual, double* out
    ) noexcept nogil:
        """The two sums of squares of the smoother's row; false if they have cancelled."""
        cdef Py_ssize_t channel, j, k, d = self.d
        cdef double operands
        for channel in range(2):
            sums += self.n_moments
            out[channel] = operands = 0
            for j in range(d):
                operands += dual[j] * sums[self.cells[j * d + j]] * dual[j]
                for k in range(d):
                    out[channel] += dual[j] * sums[self.cells[j * d + k]] * dual[k]
            if not out[channel] * MOST_GROWTH > operands:
                return False
        return True


def fit_tiles(cloud, job, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t tile_size, bint thorough):
    """Try the queries from start to stop whose status is REDO. Nearby ones should be adjacent.

    A `thorough` try has narrow tiles and skips no light rows. It settles a query whose slope
    rests on distant rows, as along a dummy feature, at far less cost than the pivoted solve.
    """
    cdef Tile tile = Tile(cloud, job, min(tile_size, stop - start), thorough)
    cdef Py_ssize_t a
    check_range(start, stop, tile.job.n_queries)
    with nogil:
        while start < stop:
            if tile.job.status[start] != REDO or tile.job.radii[start] == 0:
                start += 1
                continue
            tile.gather(start, stop)
            tile.visit(Node(0, 0, tile.tree.n_leaves))
            for a in range(tile.count):
                tile.solve(a)
            start += tile.count
