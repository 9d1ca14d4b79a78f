"""Conjugate gradients that switch to a sparse factor when they are slow, with refinement.

Either the graph of a sparse system is well connected, and a diagonal preconditioner converges
quickly; or it has small separators, and a factor has little fill. The solver starts with the
first, watches the rate, and takes the factor as its preconditioner once that is the cheaper way.

Vectors are C-contiguous (n, k) arrays, with one column for each right-hand side. Work is in the
unit of `_runtime/tasks.py`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastlr._core.sparse.steps import advance, turn
from fastlr._runtime.memory import memory_limit
from fastlr._runtime.tasks import READ
from fastlr._solve.sparse.factor import ORDERING_WORK, SparseFactor
from fastlr._types import Array

_HUGE = 1e100  # stands for an infinite error in a product
_MOST_REFINEMENTS = 12
_MOST_STEPS = 20_000
_MOST_FACTORED_STEPS = 50  # in a round; a factor that needs more has been spoilt by rounding
# A round ends once its updated residual has fallen so far, since that no longer follows the true
# one. Where A may be singular it ends well before, or rounding would lead it astray.
_ROUND_GAIN = 1e-15
_SINGULAR_ROUND_GAINS = 1e-10, 1e-7  # without a factor, and with one
_REGULAR = 1e-13  # a floor below this share of the diagonal is lost in the rounding of a product
_STEPS_BETWEEN_LOOKS = 8  # at the rate; more in a long run, since a look reads all its steps
_FORESIGHT = 8  # a plateau may end at any step, so a forecast is at most this many times the past
_STEP_OVERHEAD = 1e6  # the work of the Python in one step
_BYTES_PER_MATRIX_ENTRY = 100  # over the copies that are made while it is ordered
# Shares of the diagonal that are added before factoring. The first is just above the rounding of
# the pivots. The second keeps the rounding of a residual from growing along a null space.
_SHIFT, _SINGULAR_SHIFT = 2.0**-48, 1e-10
# With a shift of the system's own, a round ends at these falls, or at a direction whose
# curvature is under this share of the shift's.
_OWN_SHIFT_GAINS, _FLAT = (1e-11, 1e-5), 1e-3


@dataclass(frozen=True, slots=True)
class System:
    """A symmetric positive semi-definite operator A."""

    times: Callable[[Array], Array]  # A V, as a new array
    diagonal: Array  # (n,): that of A, or near it. An unknown with a zero here is never moved.
    work: float  # of `times`, for one column
    # Builds A as a SciPy sparse matrix. It may have further unknowns after the first n, if
    # eliminating them gives A. None if A is too full to factor.
    matrix: Callable[[], Any] | None
    matrix_entries: float  # about how many that has, or the products that build it if more
    floor: float = 0.0  # a lower bound on the eigenvalues, which makes the error a bound too
    # Whether errors are measured as √(eᵀAe), which ignores a null space. Otherwise they are the
    # larger of the relative errors in the plain norm and with each unknown scaled by √diagonal.
    in_energy: bool = False
    # Replaces the usual shift, for a singular A whose products and residuals lose nothing to
    # cancellation. A smaller one resolves weaker links.
    shift: float | None = None
    precondition: Callable[[Array], Array] | None = None  # in place of dividing by the diagonal
    # If `times` uses a rounded copy of A: a bound on the error that this adds for each unit moved.
    least_drift: float = 0.0
    # Leading unknowns that are no part of the size of x, since they could dwarf the slopes' errors.
    n_intercepts: int = 0


class Answer(NamedTuple):
    x: Array
    error: Array  # (k,): the estimated relative error
    shortfall: str | None  # why the tolerance was not reached, as a clause; None if it was


class _Goal(NamedTuple):
    tolerance: float
    sizes: Array | None
    rhs: Array


class Solver:
    """It keeps its factor, and what it has learnt of the spectrum, from one solve to the next.

    It gives up when a solve is expected to take more work than `budget`.
    """

    def __init__(self, system: System, budget: float = math.inf) -> None:
        self.system, self.budget = system, budget
        self.steps = 0
        self.is_factored = False
        self._is_regular = system.floor > _REGULAR * system.diagonal.max(initial=0.0)
        self._longest = 0  # the most steps of a finished round
        self._factor: SparseFactor | None = None
        diagonal = self._diagonal = system.diagonal[:, None]
        self._inverse = np.divide(1, diagonal, out=np.zeros(diagonal.shape), where=diagonal > 0)
        self._least = 1.0  # the least Ritz value so far of the preconditioned operator

    def solve(
        self,
        rhs: Array,
        tolerance: float,
        residual: Callable[[Array], Array] | None = None,
        start: Array | None = None,
        sizes: Array | None = None,
    ) -> Answer:
        """Solve A x = b, which must be consistent. `rhs` is b, or b − A `start` with a start.

        `residual(x)` is b − A x, as accurately as the caller can compute it, which limits the
        accuracy of x. `sizes` are k norms, in energy or scaled, to which errors are relative in
        place of those of x.
        """
        times, lead = self.system.times, self.system.n_intercepts
        x = np.zeros(rhs.shape) if start is None else np.array(start, order="C")
        left = np.array(rhs, order="C")
        goal = _Goal(tolerance, sizes, rhs if start is None else rhs + times(x))
        moves: list[Array] = []  # how far each round went, under the present preconditioner
        drift = np.full(x.shape[1], _HUGE)  # the error that rounding adds for each unit moved
        for is_refined in [False] + [True] * _MOST_REFINEMENTS:
            before, was_factored = x.copy(), self.is_factored
            first, error, shortfall = self._iterate(x, left, goal)
            if shortfall:
                return Answer(x, error, shortfall)
            moves = [*moves, _norms(x - before)] if was_factored == self.is_factored else []
            # An updated residual drifts from the true one, in proportion to the distance moved.
            # What the last round left behind shows by how much.
            rounding = first
            if len(moves) > 1:
                drift = np.minimum(drift, _ratio(first, moves[-2]))
                least = _ratio(self.system.least_drift * moves[-1], _norms(x[lead:]))
                rounding = np.minimum(first, np.maximum(drift * moves[-1], least))
            error = np.where(first <= tolerance, first, error + rounding)
            if error.max() <= tolerance and (is_refined or not x.any()):
                return Answer(x, error, None)
            if len(moves) > 2 and (2 * moves[-1] > moves[-2])[error > tolerance].all():
                break
            left = np.ascontiguousarray(goal.rhs - times(x) if residual is None else residual(x))
        return Answer(x, error, "the problem is too ill-conditioned for float64")

    def approach(self, rhs: Array, tolerance: float, start: Array | None) -> Array:
        """One round of `solve`, unchecked: a start for a method that will check it."""
        x = np.zeros(rhs.shape) if start is None else np.array(start, order="C")
        self._iterate(x, np.array(rhs, order="C"), _Goal(tolerance, None, rhs))
        return x

    def _iterate(self, x: Array, left: Array, goal: _Goal) -> tuple[Array, Array, str | None]:
        """One round of conjugate gradients, which updates x and its residual `left` in place.

        Returns the errors at its start and end, and the reason if the solve must be given up.
        """
        z = self._precondition(left)
        direction, rho = z.copy(), _dots(left, z)
        first = error = self._error(x, left, z, rho, goal)
        rhos, lengths, next_look = [rho], [], _STEPS_BETWEEN_LOOKS
        gain = _ROUND_GAIN if self._is_regular else _SINGULAR_ROUND_GAINS[self.is_factored]
        if self.system.shift:
            gain = _OWN_SHIFT_GAINS[self.is_factored]
        active = (error > goal.tolerance) & (rho > 0)
        next_check = np.full(len(rho), math.inf)  # the rho at which the error is worth measuring
        while active.any():
            image = self.system.times(direction)
            curvature = _dots(direction, image)
            active &= curvature > self._flatness(direction)
            lengths.append(np.divide(rho, curvature, out=np.zeros(len(rho)), where=active))
            advance(lengths[-1], direction, image, x, left)
            z = self._precondition(left)
            rho = _dots(left, z)
            turn(np.divide(rho, rhos[-1], out=np.zeros(len(rho)), where=active), direction, z)
            rhos.append(rho)
            self.steps += 1
            active &= rho > gain**2 * rhos[0]
            if is_look := len(lengths) == next_look:
                next_look += max(_STEPS_BETWEEN_LOOKS, next_look // 16)
            if is_look or not (active & (rho > next_check)).any():
                self._learn(lengths, rhos)
                error = self._error(x, left, z, rho, goal)
                active &= error > goal.tolerance / 2
                next_check = (
                    rho * np.minimum(1, _ratio(np.full(len(rho), goal.tolerance), error)) ** 2
                )
            if not (is_look and active.any()):
                continue
            if self.is_factored:
                if len(lengths) >= _MOST_FACTORED_STEPS:
                    break
                continue
            ahead = _steps_ahead(np.array(rhos)[:, active], next_check[active])
            if len(lengths) < self._longest:  # a round seldom outlasts an earlier one
                ahead = min(ahead, self._longest - len(lengths))
            shortfall = self._reconsider(ahead, len(rho))
            if shortfall or self.is_factored:
                return first, error if shortfall else np.full(len(rho), math.inf), shortfall
        self._longest = max(self._longest, len(lengths))
        return first, error, None

    def _flatness(self, direction: Array) -> Array | float:
        """The curvature under which a direction is only rounding, magnified along a null space."""
        if not self.system.shift:
            return 0.0
        return _FLAT * self.system.shift * _dots(direction, direction * self._diagonal)

    def _precondition(self, left: Array) -> Array:
        if self.is_factored:
            assert self._factor is not None
            return np.asarray(self._factor.solve(left) * (self._inverse > 0))
        if self.system.precondition is not None:
            return self.system.precondition(left)
        return np.asarray(left * self._inverse)

    def _error(self, x: Array, left: Array, z: Array, rho: Array, goal: _Goal) -> Array:
        """The error is A⁻¹ `left`: at most about z over the least eigenvalue, as preconditioned."""
        system, sizes = self.system, goal.sizes
        if system.in_energy:
            sizes = np.sqrt(np.abs(_dots(x, goal.rhs))) if sizes is None else sizes
            return _ratio(np.sqrt(np.abs(rho) / self._least), sizes)
        scaled = np.sqrt(_dots(z, z * self._diagonal)) / self._least
        if sizes is not None:
            return _ratio(scaled, sizes)
        plain = _norms(left) / system.floor if system.floor else _norms(z) / self._least
        slopes, diagonal = x[system.n_intercepts :], self._diagonal[system.n_intercepts :]
        scaled = _ratio(scaled, np.sqrt(_dots(slopes, slopes * diagonal)))
        return np.asarray(np.maximum(_ratio(plain, _norms(slopes)), scaled))

    def _learn(self, lengths: list[Array], rhos: list[Array]) -> None:
        """The steps define Lanczos's tridiagonal matrix, whose eigenvalues approach those of A."""
        from scipy.linalg import eigvalsh_tridiagonal

        taken = np.count_nonzero(lengths, axis=0)
        column, n = int(taken.argmax()), int(taken.max())
        if n < 2:
            return
        inverse, rho = 1 / np.array(lengths)[:n, column], np.array(rhos)[:n, column]
        shares = rho[1:] / rho[:-1]
        main = inverse + np.r_[0.0, shares * inverse[:-1]]
        least = eigvalsh_tridiagonal(main, np.sqrt(shares) * inverse[:-1], "i", (0, 0))[0]
        self._least = min(self._least, max(float(least), 2.0**-53))

    def _reconsider(self, ahead: float, k: int) -> str | None:
        """Factor, if that costs less than the steps ahead. Returns a reason to give up, if any."""
        system = self.system
        step_work = k * (system.work + 4 * READ * len(system.diagonal)) + _STEP_OVERHEAD
        is_last = self.steps >= _MOST_STEPS
        # A forecast that has been wrong for long is worth no more than the time that it has cost.
        ahead = min(max(ahead, self.steps / 2), _FORESIGHT * self.steps)
        work = min(math.inf if is_last else ahead * step_work, self.budget)
        is_slow = self._factor is None and work > 2 * ORDERING_WORK * system.matrix_entries
        size = system.matrix_entries * _BYTES_PER_MATRIX_ENTRY
        if is_slow and system.matrix is not None and size < memory_limit():
            shift = system.shift or (_SHIFT if self._is_regular else _SINGULAR_SHIFT)
            self._factor = SparseFactor(system.matrix(), shift)
        if self._factor is not None and self._factor.work + 4 * k * self._factor.solve_work < work:
            self._factor.compute()
            self.is_factored, self._least = True, 1.0
        elif is_last:
            return (
                f"conjugate gradients had not converged after {self.steps:,} steps, and a sparse "
                "factor would not fit in memory"
            )
        elif min(ahead, 2 * self.steps) * step_work > self.budget:
            return "another method is quicker"
        return None


def _steps_ahead(rhos: Array, wanted: Array) -> float:
    """How many more steps the slowest column needs, at its rate over the later half of them."""
    half = len(rhos) // 2
    earlier, now = rhos[: half + 1].min(axis=0), rhos.min(axis=0)
    rate = np.log(earlier / now) / (len(rhos) - 1 - half)
    return float(_ratio(np.log(rhos[-1] / np.maximum(wanted, 1e-300)), rate).max())


def _dots(first: Array, second: Array) -> Array:
    if first.shape[1] == 1:
        return np.asarray(first[:, 0] @ second)
    return np.asarray(np.einsum("ij,ij->j", first, second))


def _norms(vectors: Array) -> Array:
    return np.asarray(np.sqrt(_dots(vectors, vectors)))


def _ratio(top: Array, bottom: Array) -> Array:
    """With 0 / 0 as zero."""
    return np.asarray(np.divide(top, bottom, out=np.where(top == 0, 0, np.inf), where=bottom > 0))
