"""Every alpha of a banded problem, each from a factorisation that takes O(n)."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastlr._input.data import TrainingData
from fastlr._linear.banded import Banded, BandFit
from fastlr._linear.extended import Extended
from fastlr._linear.held_out import held_out_squares
from fastlr._types import Array

_LEVEL = 1e-6  # as in spectrum.py
_STEP = 1e3  # by which the range grows while the degrees of freedom still change
_SETTLED = 1e-2  # their relative change over one step, which leaves a thousandth of it to come
_MOST_STEPS = 16
_FLOOR = 1e-17  # a penalty of this share gives the limit at alpha 0, and residuals with digits
_ROUNDING = 1e-31
_ALPHA_LIMIT = 1e300


class BandedPath:
    """A `Path`. Residuals and leverages are in double-double, so small alphas cancel nothing."""

    def __init__(self, problem: Banded) -> None:
        self.problem, self.n_rows = problem, problem.n_rows
        largest = int(problem.target_units.max())
        self.unit = 2 * largest + problem.weight_unit
        self.shares = np.ldexp(1 / len(problem.targets), 2 * (problem.target_units - largest))
        self.balance = problem.balance
        self.sums: dict[float, tuple[float, float]] = {}

    def alpha_range(self) -> tuple[float, float]:
        low = self._settle(self.balance[0] * _LEVEL * _STEP / self.problem.width, 1 / _STEP, 4)
        high = self._settle(self.balance[1] / _LEVEL / _STEP, _STEP, _MOST_STEPS)
        with np.errstate(over="ignore"):
            low, high = np.ldexp([low, high], -self.problem.alpha_shift)
        return (
            float(np.clip(low, 1 / _ALPHA_LIMIT, _ALPHA_LIMIT * _LEVEL)),
            float(np.clip(high, 1 / _ALPHA_LIMIT / _LEVEL, _ALPHA_LIMIT)),
        )

    def rss(self, alphas: Array) -> Array:
        return self._each(self._rss_and_dof, alphas)[:, 0]

    def residual_dof(self, alphas: Array) -> Array:
        return self._each(self._rss_and_dof, alphas)[:, 1]

    def penalty_and_slope(self, alphas: Array) -> tuple[Array, Array]:
        def at(alpha: float) -> tuple[float, float]:
            problem, fit = self.problem, BandFit(self.problem, alpha)
            penalties, slopes = [], []
            for step, residual in zip(fit.steps, self._residuals(fit), strict=True):
                rough = problem.R.residual(-step[0] * problem.border, step[1]).hi
                penalties.append(((rough * math.sqrt(alpha)) ** 2).sum())
                # The residuals move by H r for a unit of log α.
                refitted = residual - fit.residual(residual, *fit.fit(residual))
                slopes.append(2 * problem.dot(residual, refitted).hi)
            return self._mean(penalties), self._mean(slopes)

        both = self._each(at, alphas)
        return both[:, 0], both[:, 1]

    def loo_squares(self, alphas: Array) -> Array:
        def at(alpha: float) -> float:
            fit = BandFit(self.problem, alpha, keep_leverage=True)
            assert fit.leverage is not None
            spare = (1 - fit.leverage.parts[0]) - fit.leverage.parts[1]
            if spare.min() <= _ROUNDING * max(1e4, fit.inflation / self.problem.n):
                return math.nan  # a row that alone decides a direction
            return self._squares([residual.hi / spare for residual in self._residuals(fit)])

        return self._each(at, alphas)

    def held_out_squares(self, data: TrainingData, rows: Array, alphas: Array) -> Array:
        def at(alpha: float) -> float:
            fit = BandFit(self.problem, alpha).solution()
            return float(held_out_squares(data, rows, fit.coef, fit.intercept, self.unit)[0])

        return self._each(at, alphas)

    def _each(self, task: Callable[[float], Any], alphas: Array) -> Array:
        floor = _FLOOR * self.balance[0]
        scaled = [max(self.problem.in_units(alpha), floor) for alpha in alphas.tolist()]
        return np.array(self.problem.map(task, scaled))

    def _rss_and_dof(self, alpha: float) -> tuple[float, float]:
        if alpha not in self.sums:
            fit = BandFit(self.problem, alpha)
            rss = self._squares([residual.hi for residual in self._residuals(fit)])
            self.sums[alpha] = rss, float((self.n_rows - fit.trace).hi)
        return self.sums[alpha]

    def _settle(self, alpha: float, step: float, most: int) -> float:
        """Go on from `alpha` until the degrees of freedom stop changing."""
        dof = self._rss_and_dof(alpha)[1]
        for _ in range(most):
            alpha *= step
            before, dof = dof, self._rss_and_dof(alpha)[1]
            if abs(dof - before) <= _SETTLED * max(1, self.n_rows - dof):
                break
        return alpha

    def _residuals(self, fit: BandFit) -> list[Extended]:
        pairs = zip(self.problem.targets, fit.steps, strict=True)
        return [fit.residual(target, *step) for target, step in pairs]

    def _squares(self, errors: list[Array]) -> float:
        return self._mean([(self.problem.weights * error**2).sum() for error in errors])

    def _mean(self, by_target: list[Any]) -> float:
        return float((self.shares * np.array(by_target)).sum())
