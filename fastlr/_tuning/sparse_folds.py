"""Cross-validation by folds on a sparse X whose Gram matrices would be too slow or too large.

Each fold is solved by iteration at each alpha. A solve starts from the best combination of that
fold's solutions at the nearest alphas so far, which leaves few steps once a search closes in.
"""

import math

import numpy as np

from fastlr._input.data import TrainingData
from fastlr._input.folds import Folds
from fastlr._linalg.search import Search, search_given
from fastlr._solve.duality import has_dual
from fastlr._solve.problem import Objective
from fastlr._solve.routes import as_banded
from fastlr._solve.sparse.equations import Equations
from fastlr._solve.sparse.fit import (
    Outcome,
    gram_work,
    is_worth_iterating,
    refuse,
    solve,
    warn_of_shortfall,
)
from fastlr._tuning.each_target import best_in_range
from fastlr._types import Array

_DECOMPOSITION_CUBES = 2  # its measured work, over the cube of the matrix's order
_USUAL_ALPHAS = 25  # that a search tries
_MOST_KEPT_FOLDS = 20  # further ones are set up again when needed, and start from zero
_NEIGHBOURS = 4  # solutions in a start; one pass multiplies this many
_MOST_KEPT_SOLUTIONS = 12
_STEP = 10**0.5  # between the alphas of the first walk
_MOST_STEPS = 24  # each way
_GAIN = 1e-5  # the share of the error that a decade must gain for the walk to go on


class _OtherRouteError(Exception):
    """The Gram matrices will be quicker or more exact after all."""


def search_by_iteration(
    data: TrainingData, objective: Objective, folds: Folds, alphas: Array | None, per_target: bool
) -> Search | None:
    """None where the folds should have their decompositions instead."""
    if data.X.stores_zeros:
        return None
    n_alphas = _USUAL_ALPHAS if alphas is None else len(alphas)
    work = gram_work(data, has_dual(data, objective.R), _DECOMPOSITION_CUBES)
    if not is_worth_iterating(data, objective, work, n_alphas) or as_banded(data, objective):
        return None
    errors = _HeldOutErrors(data, objective, folds, per_target, work / n_alphas)
    try:
        if alphas is None:
            search = best_in_range(errors, _walk(errors, errors.fold(0).middle_alpha()))
        else:
            search = search_given(errors, alphas)
    except _OtherRouteError:
        return None
    warn_of_shortfall("The fits behind cv_errors_", errors.worst.error, errors.worst.shortfall)
    return search


class _Fold:
    def __init__(self, data: TrainingData, objective: Objective, training: Array) -> None:
        self.equations = Equations(data.counting_only(training), objective)
        self.solutions: dict[float, Array] = {}  # by the logarithm of alpha

    def middle_alpha(self) -> float:
        """The one at which the penalty is as large as the squares of a typical column."""
        equations = self.equations
        penalty = equations.penalty.squares.mean() if equations.penalty else 1.0
        squares = equations.squares[equations.squares > 0]
        return float(np.median(squares) / penalty) if len(squares) and penalty else 1.0

    def solve(self, alpha: float, other_work: float) -> Outcome:
        start = self._start(alpha) if alpha and self.solutions else None
        outcome = solve(self.equations, alpha, other_work, start, is_final=False)
        if alpha and outcome.solution is not None:
            coef, intercept = outcome.solution[:2]
            lead = [intercept] * self.equations.has_constant_column
            self.solutions[math.log(alpha)] = np.vstack([*lead, coef.T])
            for far in self._nearest(alpha)[_MOST_KEPT_SOLUTIONS:]:
                del self.solutions[far]
        return outcome

    def _nearest(self, alpha: float) -> list[float]:
        return sorted(self.solutions, key=lambda known: abs(known - math.log(alpha)))

    def _start(self, alpha: float) -> Array | None:
        """For each target, the minimiser of the objective over the span of a few solutions."""
        if not self.equations.is_in_range(alpha):
            return None
        known = np.stack([self.solutions[key] for key in self._nearest(alpha)[:_NEIGHBOURS]])
        rhs = self.equations.rhs(alpha)
        start = np.empty(rhs.shape)
        for target in range(rhs.shape[1]):
            basis = np.linalg.qr(known[:, :, target].T)[0]
            small = basis.T @ self.equations.times(alpha, basis)
            start[:, target] = basis @ np.linalg.lstsq(small, rhs[:, target] @ basis, rcond=None)[0]
        return start * (self.equations.diagonal(alpha) > 0)[:, None]


class _HeldOutErrors:
    """The weighted mean squared error of all held-out rows, as a criterion that remembers."""

    def __init__(
        self,
        data: TrainingData,
        objective: Objective,
        folds: Folds,
        per_target: bool,
        other_work: float,
    ) -> None:
        self.data, self.objective, self.folds = data, objective, folds
        self.per_target, self.other_work = per_target, other_work
        self.worst = Outcome(None, 0.0)
        self._kept: dict[int, _Fold] = {}
        self._known: dict[float, Array] = {}
        self._weights = np.ones(data.n_rows) if data.weights is None else data.weights

    def __call__(self, alphas: Array) -> Array:
        # Large alphas converge soonest, and so give the others their starts.
        if fresh := sorted(set(alphas.tolist()) - set(self._known), reverse=True):
            squares = np.sum([self._squares(n, fresh) for n in range(len(self.folds))], axis=0)
            total = sum(self._weights[rows].sum() for rows in self.folds.held_out)
            self._known.update(zip(fresh, squares / total, strict=True))
        errors = np.array([self._known[alpha] for alpha in alphas.tolist()])
        return errors.T if self.per_target else np.asarray(errors.mean(axis=1))

    def fold(self, number: int) -> _Fold:
        fold = self._kept.get(number) or _Fold(self.data, self.objective, self.folds[number][0])
        if number < _MOST_KEPT_FOLDS:
            self._kept[number] = fold
        return fold

    def _squares(self, number: int, alphas: list[float]) -> Array:
        """(alphas, targets)"""
        fold, rows = self.fold(number), self.folds.held_out[number]
        held_out, squares = self.data.select(rows), []
        for alpha in alphas:
            outcome = fold.solve(alpha, self.other_work)
            if outcome.shortfall and math.isfinite(self.other_work):
                raise _OtherRouteError
            if outcome.solution is None:
                refuse(fold.equations, outcome)
            if outcome.shortfall and outcome.error > self.worst.error:
                self.worst = outcome._replace(solution=None)
            predicted = held_out.X.times(*outcome.solution[:2])[0]
            errors = predicted - held_out.y.reshape(predicted.shape)
            squares.append(self._weights[rows] @ errors**2)
        return np.array(squares)


def _walk(errors: _HeldOutErrors, middle: float) -> Array:
    """A grid that reaches, each way from `middle`, until a decade has gained next to nothing."""
    grid = [middle]
    for ratio in (_STEP, 1 / _STEP):
        line = [middle]
        for _ in range(_MOST_STEPS):
            line.append(line[-1] * ratio)
            values = np.atleast_2d(errors(np.array(line)))
            if len(line) > 2 and (values[:, -1] >= (1 - _GAIN) * values[:, :-2].min(axis=1)).all():
                break
        grid += line[1:]
    return np.sort(grid)
