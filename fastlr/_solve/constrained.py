"""The choice of method for a whole data set under bounds or an L1 penalty."""

from dataclasses import replace

import numpy as np

from fastlr._core.solve.verdict import Verdict
from fastlr._input.data import TrainingData
from fastlr._linalg.tolerances import MAX_INVERSE_NORM
from fastlr._moments.summation import Summation, exact_moments, sum_residuals
from fastlr._solve.active_set.solve import is_free, is_within
from fastlr._solve.deferred import defer_moments, moments_are_kept
from fastlr._solve.factored import Factored
from fastlr._solve.fit import Fit
from fastlr._solve.gram import first_sums, fit_from_sums
from fastlr._solve.many_columns.columns import Columns
from fastlr._solve.many_columns.proximal import Proximal, Terms
from fastlr._solve.many_columns.working_set import MOST_IN_USE, WorkingSet
from fastlr._solve.problem import Objective, Solution, least_squares
from fastlr._solve.routes import fit_rows
from fastlr.exceptions import RankWarning, _warn

# Columns, for an X with more of them than rows, and for a sparse one. With fewer, all the moments
# cost less than a few rounds of a working set.
_WIDE_FROM, _SPARSE_FROM = 256, 1024
_NET_ALLOWANCE = 100  # the elastic net promises 1e-9, where `Verdict` holds out for 1e-11


def fit_constrained(data: TrainingData, objective: Objective, keep_rows: bool = True) -> Fit:
    """The values of `data` have not been scanned.

    An elastic net on many columns copies its rows for later merges, unless `keep_rows` is false.
    """
    if suits_working_set(data):
        if objective.net is None:
            return _bounded_many_columns(data, objective)
        solution = WorkingSet(Columns(data), objective).solve()
        return Fit(objective, defer_moments(data) if keep_rows else None, routed=solution)
    sums = first_sums(data, least_squares(objective.fit_intercept), as_chunk=False)
    if sums.exact:
        return Fit(objective, sums.moments)
    gram = trusted_gram(sums, objective)
    if gram is not None:
        fit = Fit(objective, sums.moments)
        solution = fit.solution
        if fit.routed is None:  # no bound is active, so this is an ordinary fit
            fit = fit_from_sums(data, sums, replace(objective, bounds=None))
            return Fit(objective, fit.kept, fit.relied_on_penalty)
        if sums_suffice(sums, gram, solution, objective):
            return fit
        if solution.coef.shape[0] <= solution.coef.shape[1]:  # or refining costs more than it saves
            sums = sum_residuals(data, sums, *solution[:2], prefer_zero=True)
            fit = Fit(objective, sums.moments)
            if sums.in_range and sums_suffice(sums, gram, fit.solution, objective):
                return fit
    return Fit(objective, exact_moments(data, sums.moments))


def suits_working_set(data: TrainingData) -> bool:
    m, p = data.X.shape
    if p < _WIDE_FROM:
        return False
    if not moments_are_kept(data):
        return True
    if data.X.stores_zeros:
        return p > (m if data.weights is None else int(np.count_nonzero(data.weights)))
    return p > m or (p >= _SPARSE_FROM and data.X.n_stored < p * p)


def trusted_gram(sums: Summation, objective: Objective) -> Factored | None:
    """XᵀWX factored, if it is so well conditioned that float64 sums may serve.

    No subset of the columns is worse conditioned than all of them. So this also bounds the effect
    of rounding on which columns are chosen, and that on any later merge.
    """
    if sums.moments.exponents is not None:
        return None
    gram = Factored(sums.moments, least_squares(objective.fit_intercept))
    if gram.plain is None or gram.plain.inverse_norm * sums.origin_loss > MAX_INVERSE_NORM:
        return None
    return gram


def sums_suffice(sums: Summation, gram: Factored, solution: Solution, objective: Objective) -> bool:
    """Whether float64 sums keep the promise for this solution."""
    assert gram.plain is not None
    if not solution.coef.any():
        return True
    slack = 1 if objective.net is None else _NET_ALLOWANCE
    norm, condition = gram.plain.inverse_norm / slack, gram.plain.condition / slack
    return Verdict(sums, solution, norm, condition, objective.fit_intercept).coefficients_hold


def _bounded_many_columns(data: TrainingData, objective: Objective) -> Fit:
    """The fit without bounds comes first, since it is the answer if it keeps within them."""
    fit = fit_rows(data, replace(objective, bounds=None))
    if is_within(fit.solution.coef, objective):
        return fit if fit.kept is None else replace(fit, objective=objective)
    if not objective.alpha and objective.target_alphas is None:
        return Fit(
            objective, fit.kept, routed=_bounded_least_squares(data, objective, fit.solution)
        )
    # A ridge leaves about half of the slopes free, so a working set would save nothing.
    is_ridge = objective.R is None and not objective.penalize_intercept and objective.alpha > 0
    if is_ridge and data.X.shape[1] > MOST_IN_USE:
        return Fit(objective, fit.kept, routed=_bounded_ridge(data, objective, fit.solution))
    if not moments_are_kept(data):
        raise ValueError(
            "With R, penalize_intercept or an alpha of zero among others, active bounds need the "
            f"moments, and those of {data.X.shape[1]:,} columns would pass 256 MB. Use at most "
            "about 4,000 columns; a smooth curve needs no more than a spline basis."
        )
    return Fit(objective, exact_moments(data))


def _bounded_least_squares(
    data: TrainingData, objective: Objective, unbounded: Solution
) -> Solution:
    solution, rank = WorkingSet(Columns(data), objective).solve(), unbounded.rank
    # If the free columns span all of X, any other could take the place of some of them.
    spans_all = is_free(solution.coef, objective).sum(axis=1).max() >= rank
    if solution.dependent or (spans_all and rank < data.X.shape[1]):
        _warn(
            "The coefficients are not unique, because the columns of X are dependent. One of the "
            "solutions is used; Ridge with the same bounds has only one.",
            RankWarning,
        )
    return solution._replace(rank=rank, dependent=())


def _bounded_ridge(data: TrainingData, objective: Objective, unbounded: Solution) -> Solution:
    columns, (k, p) = Columns(data), unbounded.coef.shape
    solver = Proximal(columns, columns.weights, objective.fit_intercept)
    alphas = objective.target_alphas
    priors = np.broadcast_to(0.0 if objective.prior is None else objective.prior, (k, p))
    lower, upper = np.broadcast_to(objective.limits, (2, p))
    coef, intercept, traces = np.empty((k, p)), np.empty(k), np.empty(k)
    for target, y in enumerate(columns.data.y.reshape(-1, k).T):
        alpha = objective.alpha if alphas is None else float(alphas[target])
        l2 = np.full(p, alpha / columns.weight_sum)
        terms = Terms(np.zeros(p), l2, priors[target], lower, upper)
        start = unbounded.coef[target].clip(lower, upper)
        coef[target], intercept[target], _ = solver.solve(y, terms, start)
        free, trace = np.flatnonzero(is_free(coef[target], objective)), objective.fit_intercept
        if len(free):
            part = fit_rows(
                replace(columns.take(free), y=y), Objective(objective.fit_intercept, alpha)
            )
            trace = part.solution.effective_dof if part.routed else part.effective_dof()
        traces[target] = np.nan if trace is None else trace
    dof = float(traces.mean()) if alphas is None else traces
    return Solution(coef, intercept, np.zeros(k), p, effective_dof=dof)
