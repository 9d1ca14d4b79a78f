"""The choice of method for a whole data set: its moments, the dual, or a banded factorisation."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastlr._core.banded import WIDEST
from fastlr._input.data import TrainingData
from fastlr._linear.alpha.path import Path
from fastlr._linear.banded.fit import Banded, BandFit
from fastlr._linear.banded.matrix import BandMatrix
from fastlr._linear.banded.path import BandedPath
from fastlr._linear.problem import Objective, Solution
from fastlr._linear.solve import solve, try_solve
from fastlr._linear.sums.deferred import DeferredMoments, defer_moments, moments_are_kept
from fastlr._linear.sums.gather import gather, gather_exactly
from fastlr._linear.sums.moments import Moments
from fastlr._linear.wide.fit import solve_wide
from fastlr._linear.wide.path import WidePath

_FEW_COLUMNS = 100  # whose moments are quick, whatever the rows are like
# Where the dual overtakes them: for one alpha if a float64 factor serves, and for a search.
_DUAL_RIDGE_FROM, _DUAL_PATH_FROM = 200, 32
# Below this share of X, a penalty leaves rounding noise in X to be fitted, which only the other
# routes set to zero.
_SLIGHT_PENALTY = 1e-8


def fit_rows(
    data: TrainingData, objective: Objective
) -> tuple[Moments | DeferredMoments | None, Solution]:
    """The moments, unless they would be too large to keep, and the solution.

    The values of `data` have not been scanned: every route must notice bad ones.
    """
    if data.X.shape[1] >= _FEW_COLUMNS:
        if fit := _small_wide_ridge(data, objective):
            return fit
        if solution := _special_solution(data, objective):
            return defer_moments(data), solution
    moments, solution = gather(data, objective)
    return moments, solution or solve(moments, objective)


def special_path(data: TrainingData, objective: Objective) -> Path | None:
    """The fits for every alpha if the problem is wide or banded, else None."""
    p = data.X.shape[1]
    if p >= _FEW_COLUMNS and (banded := _as_banded(data, objective)) is not None:
        return BandedPath(banded)
    if p >= _DUAL_PATH_FROM and _has_dual(data, objective):
        return WidePath(data, objective)
    return None


def _small_wide_ridge(data: TrainingData, objective: Objective) -> tuple[Moments, Solution] | None:
    is_small = isinstance(data.X, np.ndarray) and data.X.shape[1] < _DUAL_RIDGE_FROM
    if not (
        is_small and objective.alpha > 0 and objective.prior is None and _has_dual(data, objective)
    ):
        return None
    moments = gather_exactly(data)
    solution = try_solve(moments, objective)
    # A finite condition number would say that the sums relied on the penalty.
    return solution and (moments, solution._replace(condition=np.inf))


def _special_solution(data: TrainingData, objective: Objective) -> Solution | None:
    if objective.alpha == 0:
        objective = replace(objective, R=None, prior=None, penalize_intercept=False)
        banded = _as_banded_least_squares(data, objective)
    else:
        banded = _as_banded(data, objective)
    if banded is not None:
        alpha = banded.in_units(objective.alpha)
        if not (moments_are_kept(data) and banded.is_below(alpha, _SLIGHT_PENALTY)):
            return BandFit(banded, alpha).solution()
    return solve_wide(data, objective) if _has_dual(data, objective) else None


def _has_dual(data: TrainingData, objective: Objective) -> bool:
    return _spare_columns(data) > 0 and _is_identity(objective.R)


def _spare_columns(data: TrainingData) -> int:
    """How many more columns there are than rows of positive weight."""
    (m, p), weights = data.X.shape, data.weights
    if weights is not None and np.count_nonzero(weights[: 2 * p]) < p:
        m = np.count_nonzero(weights)
    return int(p - m)


def _is_identity(R: Any) -> bool:
    if R is None:
        return True
    n = R.shape[1]
    if R.shape[0] != n or not (R.diagonal() == 1).all():
        return False
    return bool(np.count_nonzero(R if isinstance(R, np.ndarray) else R.data) == n)


def _as_banded(data: TrainingData, objective: Objective) -> Banded | None:
    if (X := _band_of_rows(data)) is None:
        return None
    from scipy import sparse

    R, lead = objective.R, objective.penalize_intercept
    if R is None:
        R = sparse.identity(data.X.shape[1] + lead, format="csr")
    elif isinstance(R, np.ndarray):
        R = sparse.csr_array(R)
    penalty = _narrow(R[:, 1:] if lead else R)
    return None if penalty is None else Banded(data, objective, X, penalty)


def _as_banded_least_squares(data: TrainingData, objective: Objective) -> Banded | None:
    if (X := _band_of_rows(data)) is None:
        return None
    # With no penalty the null space may be large, and the banded route writes it out.
    if X.width > 1 and (moments_are_kept(data) or _spare_columns(data) > WIDEST):
        return None
    return Banded(data, objective, X, BandMatrix(data.X[:0]))


def _band_of_rows(data: TrainingData) -> BandMatrix | None:
    if isinstance(data.X, np.ndarray):
        return None
    if data.X.nnz + data.n_rows > data.X.shape[1] ** 2 and moments_are_kept(data):
        return None  # the rows are larger than the moments, which must be kept
    return _narrow(data.X)


def _narrow(csr: Any) -> BandMatrix | None:
    matrix = BandMatrix(csr)
    return matrix if matrix.width <= min(WIDEST, csr.shape[1] // 8) else None
