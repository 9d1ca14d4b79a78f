"""Every alpha of a banded problem, each from a factorisation that takes O(n)."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastlr._input.data import TrainingData
from fastlr._linalg.extended import Extended
from fastlr._runtime.config import settings
from fastlr._runtime.tasks import row_ranges
from fastlr._solve.banded.fit import Banded, BandFit
from fastlr._solve.banded.matrix import BandMatrix
from fastlr._solve.fit import Fit
from fastlr._solve.routes import at_each_alpha, fit_banded, fit_rows
from fastlr._tuning.held_out import weighted
from fastlr._tuning.path import ALPHA_LIMIT, LEVEL, Predictor, bounded_range, pooled, ratio_to_limit
from fastlr._types import Array

_STEP = 1e3  # by which the range grows until the degrees of freedom are at their limit
_SETTLED = 1e-5  # how far from that limit they may stay, relatively
# The next three are ratios of the penalty's size to the data's.
_CEILING = 1e48  # gives the limit at infinite alpha
_CEILING_IF_REDUNDANT = 1e24  # beyond it, the rounding of rows that repeat others is a penalty
_FLOOR = 1e-17  # gives the limit at alpha 0, with residuals that still have digits
# A 1 − leverage below _TIGHT is found at infinite alpha too, where _NO_SLACK counts as zero.
_TIGHT, _NO_SLACK = 1e-6, 1e-18
_ROUNDING = 1e-31  # of double-double
_FAINT = 1e-21  # a 1 − leverage that has ten digits left
_WHOLE = 1e-3  # degrees of freedom this close to a whole number have reached their limit
_UNKNOWN_RANK = (
    "the rank of R is unclear: it has rows that begin in the same column, and directions that it "
    "hardly penalises. Leave out the rows that repeat others."
)


class BandedPath:
    """A `Path`. Residuals and leverages are in double-double, so small alphas cancel nothing."""

    doubt: str | None = None
    per_target = False

    def __init__(self, data: TrainingData, problem: Banded) -> None:
        self.data, self.problem, self.n_rows = data, problem, problem.n_rows
        largest = int(problem.target_units.max())
        self.unit = 2 * largest + problem.weight_unit
        # These bring the targets' sums of squares to one unit, that of the largest.
        self.factors = np.ldexp(1.0, 2 * (problem.target_units - largest))
        self.balance = problem.balance
        ceiling = _CEILING if _is_echelon(problem.R.csr) else _CEILING_IF_REDUNDANT
        self.ceiling = min(ceiling * self.balance[1], ALPHA_LIMIT)
        self.sums: dict[float, tuple[Array, float]] = {}

    @functools.cached_property
    def floor(self) -> float:
        """The least alpha that is tried. With long gaps, residuals vanish at a far larger one."""
        alpha = _FLOOR * self.balance[0]
        if self.n_rows < self.problem.n:
            while alpha < self.ceiling and self._rss_and_dof(alpha)[1] < _FAINT * self.n_rows:
                alpha *= _STEP
        return min(alpha, self.ceiling)

    def alpha_range(self) -> tuple[float, float]:
        low = self._settle(self.balance[0] * LEVEL / self.problem.width, self.floor)
        high = self._settle(self.balance[1] / LEVEL, self.ceiling)
        with np.errstate(over="ignore"):
            low, high = np.ldexp([low, high], -self.problem.alpha_shift)
        return bounded_range(low, high)

    def rss(self, alphas: Array) -> Array:
        return self._pooled(self._each(lambda alpha: self._rss_and_dof(alpha)[0], alphas))

    def residual_dof(self, alphas: Array) -> Array:
        dof = self._each(lambda alpha: self._rss_and_dof(alpha)[1], alphas)
        # The limit is a whole number. If it is zero, any other value is rounding.
        if dof.min() < _TIGHT and self._rss_and_dof(self.ceiling)[1] < _TIGHT:
            return np.zeros_like(dof)
        return dof

    def penalty_and_slope(self, alphas: Array) -> tuple[Array, Array]:
        def at(alpha: float) -> tuple[Array, Array]:
            problem, fit, slopes = self.problem, BandFit(self.problem, alpha), []
            for residual in self._residuals(fit):
                # The residuals move by H r for a unit of log α.
                refitted = residual - fit.residual(residual, *fit.fit(residual))
                slopes.append(2 * problem.dot(residual, refitted).hi)
            return self._penalties(fit), np.array(slopes)

        both = self._each(at, alphas)
        return self._pooled(both[:, 0]), self._pooled(both[:, 1])

    def likelihood_terms(self, alphas: Array) -> tuple[Array, Array, int]:
        limit, free = self._limit
        at = np.array(self._in_units(alphas))
        terms = self._each(self._likelihood_terms, alphas)
        # The determinant is over alpha, which for an unpenalised direction must be undone.
        logs = terms[:, 0] - limit[0] + free * (np.log(at) - math.log(self.ceiling))
        if not alphas.all() and 0 < round(self._rss_and_dof(self.floor)[1]) < self.n_rows - free:
            logs[alphas == 0] = np.inf  # the limit is finite only for a fit through every row
        squares = ratio_to_limit(self._pooled(terms[:, 2:]), self._pooled(limit[None, 2:]))
        return squares, logs, free

    def loo_squares(self, alphas: Array) -> Array:
        return self._pooled(self._each(lambda at: self._squares(self._loo_errors(at)), alphas))

    def loo_errors(self, alphas: Array) -> Array:
        errors = self._each(self._loo_errors, alphas) * np.sqrt(self.problem.weights)
        return np.asarray(errors.T * np.sqrt(self.factors)[:, None])

    def predictors(self, alphas: Array, n_rows: int) -> Iterator[Predictor]:
        for start, stop in row_ranges(len(alphas), settings().threads):
            yield from self.problem.map(self._predictor, self._in_units(alphas[start:stop]))

    def fit_at(self, alpha: float | Array) -> Fit:
        objective = self.problem.objective.with_alpha(alpha)
        fit = fit_banded(self.data, objective, self.problem) if objective.alpha else None
        return at_each_alpha(fit, self.data) if fit else fit_rows(self.data, objective)

    def _predictor(self, alpha: float) -> Predictor:
        """It works in double-double, since a series may be far larger than its errors."""
        problem, fits = self.problem, BandFit(self.problem, alpha).coefficients()[0]

        def errors(data: TrainingData) -> Array:
            X = BandMatrix(data.X.compressed_rows())
            X = X.with_values(np.ldexp(X.csr.data, -problem.unit))
            Y = np.ldexp(data.y.reshape(data.n_rows, -1), -problem.target_units)
            left = [
                X.residual(y - intercept, slopes).hi
                for y, (intercept, slopes) in zip(Y.T, fits, strict=True)
            ]
            found = -np.ldexp(np.column_stack(left), problem.target_units)
            return weighted(found[:, None], data.weights, self.unit)

        return Predictor(1, errors)

    def _in_units(self, alphas: Array) -> list[float]:
        return [max(self.problem.in_units(alpha), self.floor) for alpha in alphas.tolist()]

    def _each(self, task: Callable[[float], Any], alphas: Array) -> Array:
        return np.array(self.problem.map(task, self._in_units(alphas)))

    def _rss_and_dof(self, alpha: float) -> tuple[Array, float]:
        if alpha not in self.sums:
            fit = BandFit(self.problem, alpha)
            rss = self._squares([residual.hi for residual in self._residuals(fit)])
            self.sums[alpha] = rss, float((self.n_rows - fit.trace).hi)
        return self.sums[alpha]

    def _loo_errors(self, alpha: float) -> list[Array]:
        """Each target's, in its own unit and without the weights."""
        undefined = [np.full(self.data.n_rows, np.nan)] * len(self.factors)
        fit = BandFit(self.problem, alpha, keep_leverage=True)
        spare = _slack(fit)
        if spare.min() < _TIGHT and self._has_decisive_row:
            return undefined
        if spare.min() < _ROUNDING * fit.inflation / self.problem.n:
            fit = BandFit(self.problem, alpha, keep_leverage=True, rotate=True)
            spare = _slack(fit)
        while _STEP * spare[self.problem.present].max() < min(LEVEL, _doubt(spare)):
            # The errors are at their limit, and a larger alpha gives them more digits.
            fit = BandFit(self.problem, fit.alpha * _STEP, keep_leverage=True, rotate=True)
            spare = _slack(fit)
        if spare.min() < _ROUNDING / LEVEL:
            return undefined
        return [residual.hi / spare for residual in self._residuals(fit)]

    def _likelihood_terms(self, alpha: float) -> Array:
        """log det (H / α) and its rank, and then each target's objective at its minimum."""
        fit = BandFit(self.problem, alpha, needs_trace=False)
        rss = self._squares([residual.hi for residual in self._residuals(fit)])
        return np.r_[fit.log_determinant(), rss + self._penalties(fit)]

    @functools.cached_property
    def _limit(self) -> tuple[Array, int]:
        """`_likelihood_terms` at infinite alpha, and the number of unpenalised directions."""
        problem, terms = self.problem, self._likelihood_terms(self.ceiling)
        if _is_echelon(problem.R.csr) and not problem.border.any():
            free = terms[1] - np.count_nonzero(problem.R.sizes(np.ones(problem.n)))
        else:
            free = round(trace := self.n_rows - self._rss_and_dof(self.ceiling)[1])
            if abs(trace - free) > _WHOLE:
                self.doubt = _UNKNOWN_RANK
        return terms, int(free)

    @functools.cached_property
    def _has_decisive_row(self) -> bool:
        """Whether one row alone determines a direction that no alpha penalises."""
        fit = BandFit(self.problem, self.ceiling, keep_leverage=True)
        return bool(_slack(fit).min() < _NO_SLACK)

    def _settle(self, alpha: float, end: float) -> float:
        """Go from `alpha` towards `end` until the degrees of freedom are what they are there.

        That they stop changing is not enough: with long gaps they rest for many decades.
        """
        limit = self._rss_and_dof(end)[1]
        while abs(self._rss_and_dof(alpha)[1] - limit) > _SETTLED * max(1, self.n_rows - limit):
            alpha = min(alpha * _STEP, end) if alpha < end else max(alpha / _STEP, end)
        return alpha

    def _residuals(self, fit: BandFit) -> list[Extended]:
        pairs = zip(self.problem.targets, fit.steps, strict=True)
        return [fit.residual(target, *step) for target, step in pairs]

    def _squares(self, errors: list[Array]) -> Array:
        return np.array([(self.problem.weights * error**2).sum() for error in errors])

    def _penalties(self, fit: BandFit) -> Array:
        """α‖R(θ − prior)‖² for each target."""
        R, border, penalties = self.problem.R, self.problem.border, []
        for intercept, slopes in fit.steps:
            rough = R.residual(-intercept * border if fit.has_intercept else 0.0, slopes).hi
            penalties.append(((rough * math.sqrt(fit.alpha)) ** 2).sum())
        return np.array(penalties)

    def _pooled(self, sums: Array) -> Array:
        """From (alphas, targets), each target in its own unit, to the form that `Path` has."""
        return pooled((sums * self.factors).T, self.per_target)


def _is_echelon(R: Any) -> bool:
    """Whether the rows start in different columns, which makes them independent."""
    firsts = R.indices[R.indptr[:-1][np.diff(R.indptr) > 0]]
    return bool(np.bincount(firsts).max(initial=0) <= 1)


def _slack(fit: BandFit) -> Array:
    """1 − leverage, for each row."""
    assert fit.leverage is not None
    return np.asarray((1 - fit.leverage.parts[0]) - fit.leverage.parts[1])


def _doubt(slack: Array) -> float:
    """The relative error of the smallest 1 − leverage, or zero if it has digits enough."""
    least = float(slack.min())
    return _ROUNDING / max(least, _ROUNDING) if least < _FAINT else 0.0
