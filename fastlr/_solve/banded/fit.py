"""Banded X and R, as in smoothing: time and memory in proportion to the number of columns.

The normal equations are formed and factored in double-double, which has digits to spare at alpha
1e15. The factor measures its own conditioning; beyond that, the rows are rotated in instead.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastlr._core.solve.banded import Factor
from fastlr._input.data import TrainingData
from fastlr._linalg.extended import Extended, Triangulation
from fastlr._runtime.memory import require_memory
from fastlr._runtime.tasks import MAX_WORK_PER_TASK, SCATTERED, WORK_FOR_THREADS
from fastlr._runtime.threads import parallel_map
from fastlr._solve.banded.matrix import BandMatrix, in_own_unit
from fastlr._solve.banded.null_space import NullSpace
from fastlr._solve.deferred import moments_are_kept
from fastlr._solve.kept_rows import rows_for_inference
from fastlr._solve.overflow import require_in_range, warn_of_far_prior
from fastlr._solve.problem import Objective, Solution
from fastlr._types import Array

_MAX_INFLATION = 1e22  # double-double errors of 1e-32, magnified this much, leave ten digits
_PIVOT_RANGE = 1e250  # for pivots beyond this or its inverse, low parts could underflow
# Below this share of X, a penalty leaves rounding noise in X to be fitted, which only the other
# routes set to zero.
_SLIGHT_PENALTY = 1e-8
_ALPHA_BITS = 700  # beyond 2^±700, one term of the objective is negligible, so alpha is clipped


class Banded:
    """The rows of X and R, in units that keep products in range. Absent rows are zero.

    X is divided by 2^unit, the weights by 2^weight_unit, and each target by 2 to its entry of
    `target_units`. Alpha must then be multiplied by 2^alpha_shift. `targets` are y − X·prior.
    """

    def __init__(
        self, data: TrainingData, objective: Objective, X: BandMatrix, R: BandMatrix
    ) -> None:
        """`R` is the penalty without the intercept's column."""
        data.check_values()
        self.data = data
        self.objective, self.n, self.width = objective, X.csr.shape[1], max(X.width, R.width)
        Y, values = data.y.reshape(data.n_rows, -1).T, X.csr.data
        require_memory(16.0 * self.n * (self.width + 4 * len(Y)), "The banded factorisation")
        self.weights: Any = 1.0
        self.n_rows, weight_unit = data.n_rows, 0
        self.present = np.broadcast_to(True, data.n_rows)
        if data.weights is not None:
            self.weights, weight_unit = in_own_unit(data.weights)
            self.present = data.weights > 0
            self.n_rows = int(np.count_nonzero(self.present))
        if self.n_rows < data.n_rows:
            Y, values = np.where(self.present, Y, 0), np.where(X.per_entry(self.present), values, 0)
        values, self.unit = in_own_unit(values)
        self.X, self.weight_unit = X.with_values(values), weight_unit
        values, penalty_unit = in_own_unit(R.csr.data)
        self.R = R.with_values(values)
        self.alpha_shift = 2 * (penalty_unit - self.unit) - weight_unit
        targets, units = zip(*(in_own_unit(np.ascontiguousarray(y)) for y in Y), strict=True)
        self.targets: list[Any] = list(targets)
        self.target_units = np.array(units)

        lead = int(objective.penalize_intercept)
        self.border = np.zeros(R.csr.shape[0])  # the intercept's column of R
        if lead and objective.R is None:
            self.border[0] = 1
        elif lead:
            self.border = objective.R @ np.r_[1.0, np.zeros(self.n)]
        if lead:
            self.border = np.ldexp(self.border, self.unit - penalty_unit)
        self.priors: list[tuple[float, Extended]] = []
        if objective.prior is not None:
            priors = np.broadcast_to(objective.prior, (len(Y), lead + self.n))
            for t, (prior, unit) in enumerate(zip(priors, units, strict=True)):
                intercept = math.ldexp(prior[0], -unit) if lead else 0.0
                slopes = Extended.of(np.ldexp(prior[lead:], self.unit - unit))
                target = Extended.of(self.targets[t]) - intercept * self.present
                self.targets[t] = self.X.residual(target, slopes)
                self.priors.append((intercept, slopes))
            warn_of_far_prior(
                max(abs(intercept), np.abs(slopes.hi).max())
                for (intercept, slopes), y in zip(self.priors, Y, strict=True)
                if y.any()
            )

    @functools.cached_property
    def null_space(self) -> NullSpace:
        return NullSpace(self.X, self.R, (self.present.astype(float), self.border))

    @functools.cached_property
    def repeated_intercept(self) -> Extended | None:
        is_ridge = self.objective.R is None and self.R.csr.nnz > 0
        if is_ridge or not self.objective.fit_intercept:
            return None
        return self.null_space.repeated_intercept

    @functools.cached_property
    def balance(self) -> tuple[float, float]:
        """The least and greatest ratio of the diagonals of XᵀWX and RᵀR, in the problem's units."""
        data, penalty = self.X.column_squares(self.weights), self.R.column_squares(1.0)
        both = (data > 0) & (penalty > 0)
        ratios = data[both] / penalty[both] if both.any() else np.ones(1)
        return float(ratios.min()), float(ratios.max())

    def is_below(self, alpha: float, share: float) -> bool:
        """Whether αRᵀR is under this share of XᵀWX, and X could have dependent columns."""
        return self.X.width > 1 and 0 < alpha < share * self.balance[0]

    def is_too_slight(self, alpha: float) -> bool:
        """Whether the moments should decide the rank instead, at this alpha as it was given."""
        if not moments_are_kept(self.data):
            return False
        return self.is_below(self.in_units(alpha), _SLIGHT_PENALTY) if alpha else self.X.width > 1

    @functools.cached_property
    def _has_dependent_columns(self) -> bool:
        alone = NullSpace(self.X, BandMatrix(self.R.csr[:0]), (np.zeros(0), np.zeros(0)))
        return bool((alone.pinned & ~alone.empty).any())

    def in_units(self, alpha: float) -> float:
        """A caller's alpha in the problem's units, kept within the range where it has an effect."""
        mantissa, exponent = math.frexp(alpha)
        exponent = min(max(exponent + self.alpha_shift, -_ALPHA_BITS), _ALPHA_BITS)
        alpha = math.ldexp(mantissa, exponent)
        if self.is_below(alpha, 1 / _MAX_INFLATION) and self._has_dependent_columns:
            # The fit has reached its limit, and a smaller alpha would only magnify rounding.
            return self.balance[0] / _MAX_INFLATION
        return alpha

    def map(self, task: Callable[[Any], Any], items: Any) -> list[Any]:
        """Run sweeps of the band. Long ones stay on the calling thread, which alone sees Ctrl-C."""
        work = 2 * SCATTERED * (self.n + len(self.present)) * self.width**2
        if WORK_FOR_THREADS <= work < 2 * MAX_WORK_PER_TASK:
            return parallel_map(task, items)
        return [task(item) for item in items]

    def dot(self, first: Extended, second: Any) -> Extended:
        """The weighted inner product of two vectors over the rows of X."""
        return (first * self.weights if np.ndim(self.weights) else first) @ second


class BandFit:
    """The fit at one alpha, given in the units of the problem. `steps` are θ minus the prior."""

    def __init__(
        self,
        problem: Banded,
        alpha: float,
        keep_leverage: bool = False,
        rotate: bool = False,
        needs_trace: bool = True,
    ) -> None:
        """`rotate` always factors by rotations, for leverages that need the extra digits.

        Without `needs_trace`, `trace` is NaN unless it comes free.
        """
        self.problem, self.alpha, self.is_pinned = problem, alpha, False
        self.rows = problem.X.rows(problem.weights), problem.R.rows(alpha)
        self.leverage = Extended(np.zeros((2, len(problem.present)))) if keep_leverage else None
        self.factor = Factor(*self.rows, problem.n, problem.width, None)
        low, high = self.factor.smallest_pivot, self.factor.largest_pivot
        is_in_range = low > 1 / _PIVOT_RANGE and high < _PIVOT_RANGE
        slopes = self._sweep() if is_in_range and not rotate else None
        if slopes is None or not self.inflation <= _MAX_INFLATION:
            pinned = problem.null_space.pinned.copy()
            del self.factor
            self.factor = Factor(*self.rows, problem.n, problem.width, pinned)
            self.is_pinned, self.trace = bool(pinned.any()), Extended.of(math.nan)
            slopes = self._sweep() if needs_trace else list(map(self._slopes, problem.targets))
        self.has_intercept = problem.objective.fit_intercept and problem.repeated_intercept is None
        if self.has_intercept:
            self._add_intercept()
        self.steps = list(map(self._with_intercept, problem.targets, slopes))

    def fit(self, target: Extended) -> tuple[Extended, Extended]:
        """The intercept and slopes for another target."""
        return self._with_intercept(target, self._slopes(target))

    def residual(self, target: Any, intercept: Extended, slopes: Extended) -> Extended:
        left = self.problem.X.residual(target, slopes)
        return left - intercept * self.problem.present if self.has_intercept else left

    def log_determinant(self) -> tuple[float, int]:
        """Of the normal equations over alpha, and their rank, without undetermined directions."""
        inverses = self.factor.inverse_pivots
        if self.is_pinned:
            inverses = inverses[inverses > 0]
        total = -float(np.log(inverses * self.alpha).sum())
        if self.has_intercept:
            total += math.log(float(self.pivot.hi) / self.alpha)
        return total, len(inverses) + self.has_intercept

    def coefficients(self) -> tuple[list[tuple[Extended, Extended]], int, Array | None]:
        """Each target's intercept and slopes, in the problem's units; the rest as `_smallest`."""
        problem, steps = self.problem, self.steps
        if problem.priors:
            pairs = zip(steps, problem.priors, strict=True)
            steps = [(step[0] + prior[0], step[1] + prior[1]) for step, prior in pairs]
        if self.is_pinned or problem.repeated_intercept is not None:
            return self._smallest(steps, problem.repeated_intercept)
        return steps, problem.n, None

    def solution(self) -> Solution:
        problem, (steps, rank, dependent) = self.problem, self.coefficients()
        with np.errstate(over="ignore"):
            coef = np.stack([slopes.hi for _, slopes in steps])
            if problem.unit or problem.target_units.any():
                coef = np.ldexp(coef, problem.target_units[:, None] - problem.unit)
            intercept = np.ldexp([float(first.hi) for first, _ in steps], problem.target_units)
        require_in_range(coef, intercept)
        return Solution(
            coef,
            intercept,
            np.full(len(coef), np.nan),  # the RSS is in the units of moments, and there are none
            rank,
            () if dependent is None else tuple(np.flatnonzero(dependent).tolist()),
            repeats_intercept=problem.repeated_intercept is not None,
            effective_dof=float(self.trace.hi),
            rows=rows_for_inference(problem.data, self.alpha),
        )

    def _sweep(self) -> list[Extended]:
        """Set the leverages, and meanwhile find each target's slopes for an intercept of zero."""
        out = None if self.leverage is None else self.leverage.parts
        (trace, self.inflation), *slopes = self.problem.map(
            lambda target: self.factor.leverage(out) if target is None else self._slopes(target),
            [None, *self.problem.targets],
        )
        self.trace = Extended(np.array(trace))
        return slopes

    def _slopes(self, target: Any, penalty_target: Array | None = None) -> Extended:
        right = np.zeros((2, self.problem.n))
        self.rows[0].project(target.packed() if isinstance(target, Extended) else target, right)
        if penalty_target is not None:
            self.rows[1].project(penalty_target, right)
        self.factor.solve(right)
        return Extended(right)

    def _add_intercept(self) -> None:
        """The intercept's column is not banded: it is fitted on the others, as a target is.

        That gives the slopes `stand_in`, the residuals `left`, and the intercept's `pivot`.
        """
        problem = self.problem
        ones = problem.present.astype(float)
        self.stand_in = self._slopes(ones, problem.border)
        refinements = 2 * (problem.border.any() and self.alpha > problem.balance[0])
        for remaining in range(refinements, -1, -1):
            self.left = problem.X.residual(ones, self.stand_in)
            penalised = problem.R.residual(problem.border, self.stand_in)
            if remaining:  # refine, since a large alpha magnifies the rounding in `penalised`
                self.stand_in = self.stand_in + self._slopes(self.left, penalised.packed())
        squares = problem.dot(self.left, self.left)
        self.pivot = squares + (penalised * self.alpha) @ penalised
        self.trace = self.trace + squares / self.pivot
        if self.leverage is not None:
            self.leverage = self.leverage + self.left * self.left * problem.weights / self.pivot

    def _with_intercept(self, target: Any, slopes: Extended) -> tuple[Extended, Extended]:
        if not self.has_intercept:
            return Extended.of(0.0), slopes
        intercept = self.problem.dot(self.left, target) / self.pivot
        return intercept, slopes - self.stand_in * intercept

    def _smallest(
        self, steps: list[tuple[Extended, Extended]], repeats: Extended | None
    ) -> tuple[list[tuple[Extended, Extended]], int, Array]:
        """The minimisers of smallest ‖b‖, the rank, and a mask of undetermined columns."""
        space, rank = self.problem.null_space, self.problem.n - (repeats is not None)
        if not self.is_pinned:
            assert repeats is not None
            shifts = [(slopes @ repeats) / (repeats @ repeats) for _, slopes in steps]
            steps = [
                (intercept + move, slopes - repeats * move)
                for (intercept, slopes), move in zip(steps, shifts, strict=True)
            ]
            sizes = np.abs(repeats.hi)
            return steps, rank, sizes > space.noise * sizes.max()
        null = space.vectors()
        if repeats is not None:
            null = Extended.joined([null, repeats[None]])
        intercepts = [intercept for intercept, _ in steps]
        slopes = Extended.joined([slopes[None] for _, slopes in steps])
        slopes[:, space.empty] = 0
        if null.shape[0]:
            null[:, space.empty] = 0
            moves = Triangulation(null, slopes).fits()
            slopes = slopes - moves @ null
            if repeats is not None:
                intercepts = [intercept + moves[t, -1] for t, intercept in enumerate(intercepts)]
        steps = [(intercept, slopes[t]) for t, intercept in enumerate(intercepts)]
        return steps, rank - int(space.pinned.sum()), space.pinned | space.involved(null)
