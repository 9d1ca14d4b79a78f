"""A primal active-set method for a convex quadratic with L1 terms and bounds.

    minimise  b'Gb/2 - c'b + alpha sum(l1_j |b_j| + l2_j b_j^2 / 2),   lower <= b <= upper.

The knots of a coefficient are its bounds, and zero if it has an L1 term. A coefficient is either
held where it is, or free to move within one segment between knots, where the objective is smooth.
Each round frees the held coefficients that most want to move, and takes Newton steps on the free
ones, holding each that reaches a knot. The objective falls every time, so the method ends. It is
Lawson and Hanson's for non-negative least squares, with more knots and several entries a round.

The search runs in float64. Its answer stands only if a gradient in double-double shows that every
optimality condition holds by a clear margin. Otherwise the search goes on in double-double.

Sizes are measured with each column at unit norm, so the columns need no scaling.
"""

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdlib cimport qsort

from fastlr._core.active.factor cimport (
    Factor,
    append,
    backward,
    delete,
    forward,
    get,
    minus,
    move,
    put,
    times,
    upper_from,
)
from fastlr._core.common.arrays cimport check_range, doubles_of, indices_of
from fastlr._core.common.blas cimport potrf
from fastlr._core.common.double_double cimport (
    dd,
    dd_add,
    dd_array,
    dd_axpy,
    dd_copy,
    dd_div,
    dd_from,
    dd_get,
    dd_halves,
    dd_mul,
    dd_neg,
    dd_of,
    dd_put,
    dd_scaled,
    dd_sub,
    plain_axpy,
)
from fastlr._core.common.interrupt cimport allow_interrupt
from fastlr._core.common.thresholds cimport EPSILON

import numpy as np

# The rounding of a gradient, as a share of its terms, in float64 and in double-double.
cdef double PLAIN_ROUNDING = 1e-14, EXACT_ROUNDING = 1e-31
cdef double LEAST_PLAIN_PIVOT = 1e-9  # of the diagonal; below it, refinement may not converge
cdef double SETTLED = 1e-11  # a refinement this small leaves an error far below it
cdef double CLEAR_OF_NOISE = 1e10  # a pivot this far above any one column's noise is above all
cdef double NEAR_TIE = 1e-9  # only gradients this close to their limit are examined for ties
cdef double EXACT_TIE = 1e-28  # and this close, they are at it: only exact data comes so near
cdef double SHORT_STEP = 4  # times the size of the coefficients

cdef enum:
    MOST_REFINEMENTS = 4  # in float64
    FEWEST_ENTRIES = 4  # that a round may free; it may also add a quarter to the free set
    MOST_AT_ONCE = 4096  # columns that LAPACK factors in a call, during which Ctrl-C is not seen

ctypedef struct Candidate:
    double urge
    Py_ssize_t column


cdef int by_urge(const void* first, const void* second) noexcept nogil:
    cdef const Candidate* a = <const Candidate*>first
    cdef const Candidate* b = <const Candidate*>second
    if a.urge != b.urge:
        return -1 if a.urge > b.urge else 1
    return -1 if a.column < b.column else 1


cdef class ActiveSet:
    """ActiveSet(gram, cross, noise, l1, l2, bounds, start, level)

    `gram` (both triangles), `cross`, `l1` and `l2` are double-double. `noise` is the norm below
    which each column is rounding, and `bounds` has two rows.
    """

    cdef object arrays
    cdef Py_ssize_t p, unchecked
    cdef dd_array gram, cross, unit_l1, unit_l2
    cdef const double* noise
    cdef const double* lower
    cdef const double* upper
    cdef bint has_l2, is_factored

    # One entry for each column. `pull` is minus the gradient of the smooth part.
    cdef dd_array coef, pull, l1, l2
    cdef double* norm
    cdef double* side  # the sign of the L1 term on the segment, or zero without one
    cdef Py_ssize_t* is_free

    # One entry for each free column, in the order of the factor.
    cdef Factor factor
    cdef Py_ssize_t* free
    cdef dd_array residual, step, spare
    cdef Candidate* candidates

    cdef double size, terms  # the sum of |b|, and that with the largest |c|
    cdef double rounding  # as above; it grows if rounds stop gaining
    cdef double noisiest  # the largest squared share of noise in a column that has been free
    cdef double gain, moved  # of the objective and the coefficients, in this round

    def __cinit__(self, gram, cross, noise, l1, l2, bounds, start, int level):
        cdef Py_ssize_t j, p = len(noise), stride = p | 1  # an odd stride spares the cache
        vectors, places = np.zeros((20, p + 1)), np.zeros(2 * p + 1, np.intp)
        upper = np.empty((2, p + 1, stride))
        self.arrays = gram, cross, noise, l1, l2, bounds, vectors, places, upper
        self.p, self.noise = p, doubles_of(noise, p)
        self.gram = dd_halves(doubles_of(gram, 2 * p * p), p * p)
        self.cross = dd_halves(doubles_of(cross, 2 * p), p)
        self.unit_l1 = dd_halves(doubles_of(l1, 2 * p), p)
        self.unit_l2 = dd_halves(doubles_of(l2, 2 * p), p)
        self.lower = doubles_of(bounds, 2 * p)
        self.upper = self.lower + p
        cdef double* work = doubles_of(vectors, 20 * p)
        self.coef, self.pull = dd_halves(work, p), dd_halves(work + 2 * p, p)
        self.l1, self.l2 = dd_halves(work + 4 * p, p), dd_halves(work + 6 * p, p)
        self.residual, self.step = dd_halves(work + 8 * p, p), dd_halves(work + 10 * p, p)
        self.spare, self.factor.pivots = dd_halves(work + 12 * p, p), dd_halves(work + 14 * p, p)
        self.norm, self.side = work + 16 * p, work + 17 * p
        self.candidates = <Candidate*>(work + 18 * p)
        self.free = indices_of(places, 2 * p)
        self.is_free = self.free + p
        self.factor.upper = dd_halves(doubles_of(upper, 2 * p * stride), p * stride)
        self.factor.stride, self.factor.level = stride, level
        cdef const double* first = doubles_of(start, p)
        for j in range(p):
            self.coef.hi[j] = min(max(first[j], self.lower[j]), self.upper[j])
            self.has_l2 |= self.unit_l2.hi[j] != 0
            if self.coef.hi[j] != 0 and self.lower[j] < self.coef.hi[j] < self.upper[j]:
                self.choose_segment(j, 1)
                self.free[self.factor.count] = j
                self.factor.count += 1

    def follow(self, alphas, out, rounds, Py_ssize_t start):
        """Solve for each of alphas[start:] in turn, into the rows of the double-double `out`.

        `rounds` gets the number that each took, counting the last, which finds nothing to change.
        It stops after an alpha whose solution may not be unique, and returns the next one's place
        and whether that is why it stopped.
        """
        cdef Py_ssize_t at = start, n = len(alphas), p = self.p
        cdef const double* values = doubles_of(alphas, n)
        cdef dd_array rows = dd_halves(doubles_of(out, 2 * n * p), n * p)
        cdef Py_ssize_t* counts = indices_of(rounds, n)
        cdef bint may_tie = False
        check_range(start, n, n)
        with nogil:
            while at < n and not may_tie:
                counts[at] = self.solve(values[at])
                self.write(dd_from(rows, at * p))
                may_tie = self.factor.exact and self.has_held_within(NEAR_TIE * self.terms)
                at += 1
        return at, may_tie

    def ties(self):
        """The directions in which the last solution can move at no cost, and how far.

        Held columns that are on the point of moving are freed, unless they depend on the free
        ones. Returns those that do, a row for each with its fit on the free ones, and the ends of
        every coefficient's segment.
        """
        cdef Py_ssize_t i, j, p = self.p
        cdef double way, noise, excess
        cdef double[::1] fit
        cdef dd pivot
        cdef double[:, ::1] ends = np.zeros((2, p))
        tied, fits = [], []
        for j in range(p):
            if not self.is_free[j]:
                excess = self.excess(j, &way)
                if excess < -NEAR_TIE * self.terms * self.norm[j]:
                    continue
                pivot = self.project(j)
                noise = self.combined_noise(j)
                self.choose_segment(j, way)
                if pivot.hi > noise * noise:
                    if -excess <= EXACT_TIE * self.terms * self.norm[j] + EPSILON * self.l1.hi[j]:
                        self.enter(j, pivot)
                elif self.l1_slope(j, noise) == 0:
                    fit = np.zeros(p)
                    for i in range(self.factor.count):
                        if fabs(self.spare.hi[i]) * self.norm[self.free[i]] > noise:
                            fit[self.free[i]] = self.spare.hi[i]
                    tied.append(j)
                    fits.append(fit.base)
            ends[0, j], ends[1, j] = self.end_of(j, -1), self.end_of(j, 1)
        return np.array(tied, np.intp), np.reshape(fits, (len(tied), p)), ends.base

    cdef Py_ssize_t solve(self, double alpha) except -1 nogil:
        """Returns the number of rounds."""
        cdef Py_ssize_t j, rounds = 0, refinements = 0, patience = 100 + 10 * self.p
        cdef bint has_changed
        for j in range(self.p):
            dd_put(self.l1, j, dd_mul(dd_of(alpha), dd_get(self.unit_l1, j)))
            if self.has_l2 or not self.is_factored:
                dd_put(self.l2, j, dd_mul(dd_of(alpha), dd_get(self.unit_l2, j)))
                self.norm[j] = sqrt(max(self.diagonal(j).hi, 0))
        if self.has_l2 or not self.is_factored or self.factor.count == 0:
            self.refactor(self.factor.exact and self.factor.count > 0)
        self.rounding = EXACT_ROUNDING if self.factor.exact else PLAIN_ROUNDING
        self.find_pull(self.factor.exact)
        self.descend()
        while True:
            rounds += 1
            self.gain = 0
            self.find_pull(self.factor.exact)
            has_changed = self.free_some()
            if has_changed:
                self.descend()
                if self.gain > (self.rounding * self.terms) ** 2 and rounds < patience:
                    continue
            elif self.factor.exact:
                if self.is_stationary():
                    return rounds
                self.descend()
            else:
                refinements += 1
                if self.refine():
                    if not self.has_close_call():
                        return rounds
                elif refinements < MOST_REFINEMENTS:
                    continue
            self.escalate()

    cdef int escalate(self) except -1 nogil:
        """After a round that rounding decided: use more digits, or failing that ask for fewer."""
        if not self.factor.exact:
            return self.go_exact()
        self.rounding *= 2
        if self.rounding > PLAIN_ROUNDING:
            with gil:
                raise ValueError(
                    "The optimality conditions cannot be met, because X, y, the penalty and the "
                    "bounds differ too much in magnitude. Change the units of one of them."
                )
        return 0

    cdef int go_exact(self) except -1 nogil:
        self.refactor(True)
        self.rounding = EXACT_ROUNDING
        self.find_pull(True)
        return self.descend()

    cdef inline dd diagonal(self, Py_ssize_t j) noexcept nogil:
        return dd_add(dd_get(self.gram, j * (self.p + 1)), dd_get(self.l2, j))

    cdef int find_pull(self, bint exactly) except -1 nogil:
        cdef Py_ssize_t j, p = self.p
        cdef double largest = 0
        cdef dd b
        dd_copy(p, self.cross, self.pull)
        self.size = 0
        for j in range(p):
            if fabs(self.cross.hi[j]) > largest * self.norm[j] and self.norm[j] > 0:
                largest = fabs(self.cross.hi[j]) / self.norm[j]
            b = dd_neg(dd_get(self.coef, j))
            if b.hi == 0:
                continue
            self.size += fabs(b.hi) * self.norm[j]
            if exactly:
                dd_axpy(self.factor.level, p, b, dd_from(self.gram, j * p), self.pull)
                dd_put(self.pull, j, dd_add(dd_get(self.pull, j), dd_mul(b, dd_get(self.l2, j))))
            else:
                plain_axpy(self.factor.level, p, b.hi, self.gram.hi + j * p, self.pull.hi)
                self.pull.hi[j] += b.hi * self.l2.hi[j]
        self.terms = self.size + largest
        return allow_interrupt(&self.unchecked, p * (1 + self.factor.count))

    cdef inline dd net_pull(self, Py_ssize_t j, double side) noexcept nogil:
        return dd_sub(dd_get(self.pull, j), dd_scaled(dd_get(self.l1, j), side))

    cdef inline double excess(self, Py_ssize_t j, double* way) noexcept nogil:
        """How fast the objective falls if a held coefficient moves the better way, 1 or -1."""
        cdef double b = self.coef.hi[j], up = -INFINITY, down = -INFINITY
        if b < self.upper[j]:
            up = self.net_pull(j, 1 if b >= 0 else -1).hi
        if b > self.lower[j]:
            down = -self.net_pull(j, 1 if b > 0 else -1).hi
        way[0] = 1 if up >= down else -1
        return max(up, down)

    cdef inline void choose_segment(self, Py_ssize_t j, double way) noexcept nogil:
        cdef double b = self.coef.hi[j]
        self.side[j] = 0 if self.unit_l1.hi[j] == 0 else way if b == 0 else 1 if b > 0 else -1

    cdef inline double end_of(self, Py_ssize_t j, double way) noexcept nogil:
        """The knot that ends a coefficient's segment, upwards or downwards."""
        if way > 0:
            return min(self.upper[j], 0) if self.side[j] < 0 else self.upper[j]
        return max(self.lower[j], 0) if self.side[j] > 0 else self.lower[j]

    cdef inline double room(self, Py_ssize_t j, double way) noexcept nogil:
        """The distance to that knot."""
        cdef double ahead = (self.end_of(j, way) - self.coef.hi[j]) - self.coef.lo[j]
        return max(ahead if way > 0 else -ahead, 0)

    cdef int refactor(self, bint exact) except -1 nogil:
        """Factor the free columns afresh. Those that depend on others are held."""
        cdef Py_ssize_t i, j, n = self.factor.count
        cdef dd pivot
        self.is_factored, self.factor.exact = True, exact
        if not exact and n <= MOST_AT_ONCE and self.factor_by_lapack():
            return allow_interrupt(&self.unchecked, n * n * n // 64)
        self.factor.count = 0
        for i in range(n):
            j = self.free[i]
            self.is_free[j] = False
            pivot = self.project(j)
            if self.is_independent(j, pivot.hi):
                self.enter(j, pivot)
            allow_interrupt(&self.unchecked, i * i)
        return 0

    cdef bint factor_by_lapack(self) noexcept nogil:
        cdef Py_ssize_t i, k, n = self.factor.count
        cdef double* row
        cdef double scale
        for i in range(n):
            row = upper_from(&self.factor, i, 0).hi
            for k in range(i, n):
                row[k] = self.gram.hi[self.free[i] * self.p + self.free[k]]
            row[i] += self.l2.hi[self.free[i]]
        if n and not potrf(b"L", n, self.factor.upper.hi, self.factor.stride):
            return False
        for i in range(n):
            row = upper_from(&self.factor, i, 0).hi
            self.factor.pivots.hi[i], scale = row[i] * row[i], 1 / row[i]
            if not self.is_independent(self.free[i], self.factor.pivots.hi[i]):
                return False
            self.mark_free(self.free[i])
            for k in range(i + 1, n):
                row[k] *= scale
        return True

    cdef dd project(self, Py_ssize_t j) noexcept nogil:
        """The pivot that a column would have. Its column of the factor is left in `step`."""
        cdef Py_ssize_t i
        cdef Factor* f = &self.factor
        for i in range(f.count):
            put(f, self.step, i, get(f, self.gram, j * self.p + self.free[i]))
        return minus(f, self.diagonal(j), forward(f, self.step))

    cdef double combined_noise(self, Py_ssize_t j) noexcept nogil:
        """The noise in a projected column less its fit on the free ones. `spare` gets that fit."""
        cdef Py_ssize_t i
        cdef double total = self.noise[j] ** 2
        move(&self.factor, self.factor.count, self.step, self.spare)
        backward(&self.factor, self.spare)
        for i in range(self.factor.count):
            total += (self.spare.hi[i] * self.noise[self.free[i]]) ** 2
        return sqrt(total)

    cdef double l1_slope(self, Py_ssize_t j, double noise) noexcept nogil:
        """That of the L1 terms as column j replaces its fit in `spare`, or zero if it is noise."""
        cdef Py_ssize_t i
        cdef double slope = self.l1.hi[j] * self.side[j], terms = self.l1.hi[j], term
        for i in range(self.factor.count):
            if fabs(self.spare.hi[i]) * self.norm[self.free[i]] > noise:
                term = self.spare.hi[i] * self.l1.hi[self.free[i]] * self.side[self.free[i]]
                slope, terms = slope - term, terms + fabs(term)
        return slope if fabs(slope) * self.norm[j] >= noise * terms else 0

    cdef bint is_independent(self, Py_ssize_t j, double pivot) noexcept nogil:
        """Of a projected column. In float64, false means only that it is in doubt."""
        cdef double square = self.norm[j] ** 2
        cdef double noise = max(self.noise[j] ** 2, self.noisiest * square)
        if pivot > max(LEAST_PLAIN_PIVOT * square, CLEAR_OF_NOISE * noise):
            return True
        return self.factor.exact and pivot > self.combined_noise(j) ** 2

    cdef inline void mark_free(self, Py_ssize_t j) noexcept nogil:
        self.is_free[j] = True
        self.noisiest = max(self.noisiest, (self.noise[j] / self.norm[j]) ** 2)

    cdef void enter(self, Py_ssize_t j, dd pivot) noexcept nogil:
        """Free a projected column."""
        self.free[self.factor.count] = j
        self.mark_free(j)
        append(&self.factor, self.step, pivot)

    cdef void hold(self, Py_ssize_t at, double way) noexcept nogil:
        """Put the free coefficient in this place on its knot, and take it out of the factor."""
        cdef Py_ssize_t i, j = self.free[at]
        dd_put(self.coef, j, dd_of(self.end_of(j, way)))
        self.is_free[j] = False
        delete(&self.factor, at, self.spare)
        for i in range(at, self.factor.count):
            self.free[i] = self.free[i + 1]
            dd_put(self.residual, i, dd_get(self.residual, i + 1))

    cdef int free_some(self) except -1 nogil:
        """Free the held coefficients that most want to move. Returns whether anything changed."""
        cdef Py_ssize_t i, j, found = 0, tried = 0, entered = 0
        cdef Py_ssize_t most = FEWEST_ENTRIES + self.factor.count // 4
        cdef double way, excess
        cdef dd pivot
        for j in range(self.p):
            if not self.is_free[j]:
                excess = self.excess(j, &way)
                if excess > self.rounding * self.terms * self.norm[j]:
                    self.candidates[found] = Candidate(excess / self.norm[j], j)
                    found += 1
        qsort(self.candidates, found, sizeof(Candidate), by_urge)
        for i in range(found):
            j = self.candidates[i].column
            excess = self.excess(j, &way)
            self.choose_segment(j, way)
            pivot = self.project(j)
            if self.is_independent(j, pivot.hi):
                self.enter(j, pivot)
                entered += 1
            elif entered == 0 and not self.factor.exact:
                self.go_exact()
                self.find_pull(True)
                return True
            elif entered == 0 and self.exchange(j, way, excess, pivot.hi):
                self.find_pull(True)
                return True
            allow_interrupt(&self.unchecked, self.factor.count ** 2)
            tried += entered > 0
            if tried >= most:
                break
        return entered > 0

    cdef bint exchange(self, Py_ssize_t j, double way, double excess, double pivot) noexcept nogil:
        """Move a dependent column, and the free ones so as to undo it, until one reaches a knot."""
        cdef Py_ssize_t i, first, n = self.factor.count
        cdef double noise = self.combined_noise(j), reach = self.norm[j]
        for i in range(n):
            dd_put(self.step, i, dd_scaled(dd_get(self.spare, i), -way))
            reach += fabs(self.step.hi[i]) * self.norm[self.free[i]]
        self.free[n] = j
        dd_put(self.step, n, dd_of(way))
        cdef dd length = self.first_knot(n + 1, INFINITY, &first)
        cdef bint stops_short = length.hi * pivot > excess  # at a minimum, before any knot
        cdef double distance = reach * (excess / pivot if stops_short else length.hi)
        # A gain that may be noise in X is worth a short step, but not huge coefficients.
        if distance > SHORT_STEP * self.size and self.l1_slope(j, noise) * way >= 0:
            return False
        if stops_short and pivot > EXACT_ROUNDING * reach * reach:
            self.enter(j, self.project(j))
            return True
        if stops_short or first < 0:
            return False
        self.advance(n + 1, length)
        self.gain += length.hi * excess / 2
        if first == n:
            dd_put(self.coef, j, dd_of(self.end_of(j, way)))
            return True
        self.hold(first, self.step.hi[first])
        cdef dd new_pivot = self.project(j)
        if self.is_independent(j, new_pivot.hi):
            self.enter(j, new_pivot)
        return True

    cdef dd first_knot(self, Py_ssize_t n, double most, Py_ssize_t* first) noexcept nogil:
        """The multiple of `step` at which a coefficient reaches a knot, and its place or -1."""
        cdef Py_ssize_t i
        cdef double room
        first[0] = -1
        for i in range(n):
            room = self.room(self.free[i], self.step.hi[i])
            if room < most * fabs(self.step.hi[i]):
                most, first[0] = room / fabs(self.step.hi[i]), i
        i = first[0]
        if i < 0 or most == 0:
            return dd_of(most)
        cdef dd knot = dd_of(self.end_of(self.free[i], self.step.hi[i]))
        cdef dd ahead = dd_sub(knot, dd_get(self.coef, self.free[i]))
        return dd_div(ahead, get(&self.factor, self.step, i))

    cdef void advance(self, Py_ssize_t n, dd length) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef dd change
        for i in range(n):
            j, change = self.free[i], times(&self.factor, length, get(&self.factor, self.step, i))
            dd_put(self.coef, j, dd_add(dd_get(self.coef, j), change))
            self.moved += fabs(change.hi) * self.norm[j]

    cdef int descend(self) except -1 nogil:
        """Go to the minimum over the free coefficients, holding each that reaches a knot."""
        cdef Factor* f = &self.factor
        cdef Py_ssize_t i, first
        cdef double decrement
        cdef dd length, left
        for i in range(f.count):
            dd_put(self.residual, i, self.net_pull(self.free[i], self.side[self.free[i]]))
        while True:
            allow_interrupt(&self.unchecked, f.count * f.count)
            move(f, f.count, self.residual, self.step)
            decrement = forward(f, self.step).hi
            backward(f, self.step)
            length = self.first_knot(f.count, 1, &first)
            if length.hi == 0:  # some that were just freed would go the wrong way
                for i in range(f.count - 1, -1, -1):
                    if i == first or (
                        self.step.hi[i] != 0 and self.room(self.free[i], self.step.hi[i]) == 0
                    ):
                        self.hold(i, self.step.hi[i])
                continue
            self.advance(f.count, length)
            self.gain += length.hi * decrement / 2
            if first < 0:
                return 0
            left = dd_sub(dd_of(1), length)
            for i in range(f.count):
                put(f, self.residual, i, times(f, left, get(f, self.residual, i)))
            self.hold(first, self.step.hi[first])

    cdef bint is_stationary(self) noexcept nogil:
        """Whether the gradient is zero on the free coefficients, to within rounding."""
        cdef Py_ssize_t i, j
        for i in range(self.factor.count):
            j = self.free[i]
            if not fabs(self.net_pull(j, self.side[j]).hi) <= (
                self.rounding * self.terms * self.norm[j]
            ):
                return False
        return True

    cdef int refine(self) except -1 nogil:
        """Take a step from the exact gradient. Returns whether it was too small to matter."""
        cdef Py_ssize_t before = self.factor.count
        self.find_pull(True)
        self.moved = 0
        self.descend()
        return self.factor.count == before and self.moved <= SETTLED * self.size

    cdef bint has_close_call(self) noexcept nogil:
        """Whether the error that `refine` leaves could change which coefficients are free."""
        cdef Py_ssize_t i, j
        cdef double margin = 2 * self.moved + SETTLED * self.terms
        for i in range(self.factor.count):
            j = self.free[i]
            if min(self.room(j, 1), self.room(j, -1)) * self.norm[j] <= margin:
                return True
        return self.has_held_within(margin)

    cdef bint has_held_within(self, double margin) noexcept nogil:
        """Whether a held coefficient is this close to wanting to move."""
        cdef Py_ssize_t j
        cdef double way
        for j in range(self.p):
            if not self.is_free[j] and self.excess(j, &way) > -margin * self.norm[j]:
                return True
        return False

    cdef void write(self, dd_array out) noexcept nogil:
        """Copy the solution. A coefficient that only rounding keeps off a knot is put on it."""
        cdef Py_ssize_t i, j
        cdef double way, near
        dd_copy(self.p, self.coef, out)
        for i in range(self.factor.count if self.factor.exact else 0):
            j = self.free[i]
            way = 1 if self.room(j, 1) < self.room(j, -1) else -1
            # The first term is for the rounding of alpha, and the second for that of the solve.
            near = 8 * EPSILON * self.l1.hi[j] / self.norm[j] + EPSILON ** 1.5 * self.terms
            if self.room(j, way) * self.norm[j] <= near:
                dd_put(out, j, dd_of(self.end_of(j, way)))
