"""The choice of method for a whole data set: its moments, the dual, a band, or iteration."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fastlr._core.solve.banded import WIDEST, survey
from fastlr._input.data import TrainingData
from fastlr._moments.few_rows import are_few
from fastlr._moments.summation import exact_moments
from fastlr._solve.banded.fit import Banded, BandFit
from fastlr._solve.banded.matrix import BandMatrix
from fastlr._solve.by_target import alpha_groups, joined
from fastlr._solve.deferred import (
    DeferredMoments,
    can_hold_moments,
    copy_rows,
    defer_moments,
    moments_are_kept,
)
from fastlr._solve.duality import has_dual, spare_columns
from fastlr._solve.fit import Fit
from fastlr._solve.gram import chunk_moments, fit_by_moments
from fastlr._solve.problem import Objective, least_squares
from fastlr._solve.sparse.equations import Equations
from fastlr._solve.sparse.fit import gram_work, is_worth_iterating, iterate
from fastlr._solve.wide.fit import Wide

_FEW_COLUMNS = 100  # whose moments are quick, whatever the rows are like
_DUAL_RIDGE_FROM = 200  # columns, from which the dual overtakes moments that float64 can factor


def fit_rows(data: TrainingData, objective: Objective, as_chunk: bool = False) -> Fit:
    """With `as_chunk`, the fit has moments that can be merged with any others.

    The values of `data` have not been scanned: every route must notice bad ones.
    """
    if as_chunk:
        if are_few(data):
            X, weights = np.array(data.X.rows(slice(None)), np.float64), data.weights
            rows = DeferredMoments(
                X, data.y.copy(), None if weights is None else weights.copy(), None
            )
            return Fit(objective, rows, has_few_rows=True)
        return Fit(objective, chunk_moments(data, objective.fit_intercept))
    if data.X.shape[1] >= _FEW_COLUMNS:
        fit = _fit_if_banded(data, objective)
        if fit is None and (iterated := _fit_if_cheaper_to_iterate(data, objective)) is not None:
            return iterated
        if fit is None and has_dual(data, objective.R if objective.alpha else None):
            fit = _small_wide_ridge(data, objective) or fit_wide(data, objective)
        if fit is not None:
            return at_each_alpha(fit, data)
    return fit_by_moments(data, objective)


def at_each_alpha(fit: Fit, data: TrainingData) -> Fit:
    """With an alpha for each target, finish the fit of a route that solved only at the least."""
    objective, least = fit.objective, fit.routed
    if objective.target_alphas is None or least is None or np.ndim(least.effective_dof):
        return fit
    (_, first), *others = alpha_groups(objective)
    coef, intercept, rss = (field[first] for field in least[:3])
    parts = [(first, least._replace(coef=coef, intercept=intercept, rss=rss))]
    for alpha, targets in others:
        part = fit_rows(replace(data, y=data.y[:, targets]), objective.for_targets(targets, alpha))
        trace = None if least.effective_dof is None else part.effective_dof()
        parts.append((targets, part.solution._replace(effective_dof=trace)))
    return replace(fit, routed=joined(parts))


def fit_wide(data: TrainingData, objective: Objective, wide: Wide | None = None) -> Fit:
    """`wide` is the same problem, if it has been set up already."""
    if wide is None or objective.alpha == 0:
        wide = Wide(data, objective if objective.alpha else least_squares(objective.fit_intercept))
    return Fit(objective, defer_moments(data), routed=wide.solve_for(objective))


def fit_banded(data: TrainingData, objective: Objective, banded: Banded) -> Fit | None:
    """None if the penalty is so slight that another route should decide the rank."""
    if banded.is_too_slight(objective.alpha):
        return None
    solution = BandFit(banded, banded.in_units(objective.alpha)).solution()
    return Fit(objective, defer_moments(data), routed=solution)


def _fit_if_banded(data: TrainingData, objective: Objective) -> Fit | None:
    if objective.alpha == 0:
        banded = _as_banded_least_squares(data, least_squares(objective.fit_intercept))
    else:
        banded = as_banded(data, objective)
    return None if banded is None else fit_banded(data, objective, banded)


def _fit_if_cheaper_to_iterate(data: TrainingData, objective: Objective) -> Fit | None:
    if data.X.stores_zeros:
        return None
    is_plain = objective.alpha == 0 and objective.target_alphas is None
    solved = least_squares(objective.fit_intercept) if is_plain else objective
    work = gram_work(data, has_dual(data, solved.R))
    if not is_worth_iterating(data, solved, work):
        return None
    equations = Equations(data, solved)
    if (solution := iterate(equations, solved, work)) is None:
        return None
    # The rows are kept if a Gram matrix could be made of them later, for a summary or a merge.
    is_kept = math.isfinite(work) or can_hold_moments(data.X.shape[1], data.n_targets)
    rows = copy_rows(data, equations.gram.all_ones) if is_kept else None
    return Fit(objective, rows, routed=solution)


def _small_wide_ridge(data: TrainingData, objective: Objective) -> Fit | None:
    is_small = data.X.stores_zeros and data.X.shape[1] < _DUAL_RIDGE_FROM
    if not (is_small and objective.alpha > 0 and objective.prior is None):
        return None
    fit = Fit(objective, exact_moments(data))
    return None if fit.factored.plain is None else fit


def as_banded(data: TrainingData, objective: Objective) -> Banded | None:
    if data.X.shape[1] < _FEW_COLUMNS or (X := _band_of_rows(data)) is None:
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
    if X.width > 1 and (moments_are_kept(data) or spare_columns(data) > WIDEST):
        return None
    return Banded(data, objective, X, BandMatrix(X.csr[:0]))


def _band_of_rows(data: TrainingData) -> BandMatrix | None:
    if not data.X.may_be_banded:
        return None
    if data.X.n_stored + data.n_rows > data.X.shape[1] ** 2 and moments_are_kept(data):
        return None  # the rows are larger than the moments, which must be kept
    return _narrow(data.X.compressed_rows())


def _narrow(csr: Any) -> BandMatrix | None:
    widest, first_row = min(WIDEST, csr.shape[1] // 8), csr.indices[: csr.indptr[:2][-1]]
    if len(first_row) and first_row[-1] - first_row[0] >= widest:
        return None  # which spares most matrices a pass
    width, _ = survey(csr)  # before a BandMatrix sorts the rows
    return BandMatrix(csr) if width <= widest else None
