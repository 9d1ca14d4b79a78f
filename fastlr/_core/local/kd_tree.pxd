from libc.math cimport exp, sqrt

from fastlr._core.local.job cimport FAR, SPARSE, Job, stored_noise

ctypedef struct Node:
    Py_ssize_t index, start, stop  # its box, and its leaves


cdef class KdTree:
    cdef Py_ssize_t n, p, n_leaves
    cdef const double* leaves  # leaf, feature, row
    cdef const double* metric  # multiplies a feature's differences
    cdef double* boxes  # per node: p lower bounds, then p upper bounds
    cdef object arrays

    cdef void _bound(self, Node node) noexcept nogil


cdef class Search:
    cdef KdTree tree
    cdef int level
    cdef bint lists_rows
    cdef Py_ssize_t count, below, capacity
    cdef double* distances  # squared
    cdef Py_ssize_t* rows

    cdef int within(self, const double* query, double radius2) except -1 nogil
    cdef double nearest(self, const double* query, Py_ssize_t k) except -1 nogil
    cdef double _kth(self, const double* q, Py_ssize_t k, double low, double high) except -2 nogil
    cdef double _upper_bound(self, const double* query, Py_ssize_t k) noexcept nogil
    cdef int _visit(self, Node node, const double* query, double low, double high) except -1 nogil


cdef inline Node left_of(Node node) noexcept nogil:
    return Node(2 * node.index + 1, node.start, (node.start + node.stop + 1) // 2)


cdef inline Node right_of(Node node) noexcept nogil:
    return Node(2 * node.index + 2, (node.start + node.stop + 1) // 2, node.stop)


cdef inline double distance_noise(KdTree tree, const double* query) noexcept nogil:
    """The rounding in distances from a query. A constant feature adds the same to all of them."""
    cdef double total = 0
    cdef Py_ssize_t j
    for j in range(tree.p):
        if tree.boxes[tree.p + j] > tree.boxes[j]:
            total += (query[j] * tree.metric[j]) ** 2
    return stored_noise(sqrt(total), tree.p)


cdef inline double gap_between(
    KdTree tree, Node node, const double* low, const double* high
) noexcept nogil:
    """The least squared distance from a node's box to another box."""
    cdef const double* box = tree.boxes + 2 * tree.p * node.index
    cdef double step, total = 0
    cdef Py_ssize_t j
    for j in range(tree.p):
        step = max(box[j] - high[j], low[j] - box[tree.p + j])
        step = 0.5 * (step + abs(step)) * tree.metric[j]
        total += step * step
    return total


cdef inline int mark_if_far(
    Search search, const Job* job, Py_ssize_t i, double weight, double total_weight
) except -1 nogil:
    """Make query i SPARSE if no row is within FAR bandwidths. `weight` is its Gaussian kernel sum.

    All the rows together give less than the bound from that far, so a larger sum needs no search.
    """
    if weight < 1.01 * total_weight * exp(-0.5 * FAR * FAR) and job.left_out == NULL:
        if sqrt(search.nearest(job.queries + i * search.tree.p, 1)) > FAR * job.radii[i]:
            job.status[i] = SPARSE
    return 0
