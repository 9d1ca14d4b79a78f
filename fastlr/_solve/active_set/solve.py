"""The solution of an objective with bounds or an L1 penalty, from its moments."""

from dataclasses import replace

import numpy as np

from fastlr._moments.moments import Moments
from fastlr._solve.active_set.program import Program
from fastlr._solve.by_target import alpha_groups, joined, moments_of_targets
from fastlr._solve.factored import Factored
from fastlr._solve.problem import Objective, Solution
from fastlr._types import Array

# Up to this condition number of the matrix, the solution without bounds is a good place to start.
_GOOD_GUESS = 1e8
# Treating columns as dependent costs residuals of up to some 1e-13 of the norm of y. Beside
# residuals above this share of it, that is lost in rounding.
_NEARLY_EXACT = 1e-10


def solve_bounded(factored: Factored) -> Solution | None:
    """None if the solution without bounds keeps within them, and cannot be improved."""
    moments, objective, unbounded = factored.moments, factored.objective, factored.solution
    if is_within(unbounded.coef, objective):
        return _closer_fit(moments, objective, unbounded)
    if objective.target_alphas is None:
        guess = unbounded.coef if factored.is_within(_GOOD_GUESS) else None
        return _solve(moments, objective, guess)._replace(rank=unbounded.rank)
    parts = []
    for alpha, targets in alpha_groups(objective):
        own = objective.for_targets(targets, alpha)
        parts.append((targets, _solve(moments_of_targets(moments, targets), own)))
    return joined(parts)._replace(rank=unbounded.rank)


def is_within(coef: Array, objective: Objective) -> bool:
    """Whether every slope keeps within its bounds."""
    lower, upper = objective.limits
    return bool(((lower <= coef) & (coef <= upper)).all())


def touches_bound(coef: Array, objective: Objective) -> bool:
    return bool((coef[:, None] == objective.limits).any())


def _closer_fit(moments: Moments, objective: Objective, unbounded: Solution) -> Solution | None:
    """The fit of least norm ignores the slight differences between nearly dependent columns.

    On data without noise they are all that is left to fit, and the active set can use them.
    """
    p = moments.n_features
    if objective.alpha or objective.target_alphas is not None or objective.penalize_intercept:
        return None
    is_nearly_exact = np.sqrt(np.abs(unbounded.rss)) <= _NEARLY_EXACT * moments.norms[p:]
    if not (unbounded.rank < p < moments.n_rows and is_nearly_exact.any()):
        return None
    found = _solve(moments, objective)._replace(rank=unbounded.rank)
    return found if Program(moments, objective).fits_better(found.coef, unbounded.coef) else None


def _solve(moments: Moments, objective: Objective, guess: Array | None = None) -> Solution:
    found = Program(moments, objective).solve(guess)
    if objective.alpha or found.dependent:
        trace = free_hat_trace(moments, objective, found.coef)
    else:  # the free columns are independent, so it is enough to count them
        trace = objective.fit_intercept + float(is_free(found.coef, objective).sum(axis=1).mean())
    return found._replace(effective_dof=trace)


def is_free(coef: Array, objective: Objective) -> Array:
    """Marks the slopes that are at neither of their bounds."""
    lower, upper = objective.limits
    return np.asarray((lower < coef) & (coef < upper))


def free_hat_trace(moments: Moments, objective: Objective, coef: Array) -> float:
    """That of the fit on the columns whose slopes are not at a bound; the mean over the targets."""
    return float(np.mean([_hat_trace(moments, objective, row) for row in coef]))


def _hat_trace(moments: Moments, objective: Objective, coef: Array) -> float:
    free = np.flatnonzero(is_free(coef, objective))
    R, lead = objective.R, int(objective.penalize_intercept)
    if R is not None:
        R = R[:, np.r_[:lead, lead + free]]
    if len(free) == 0:
        if not lead:
            return float(objective.fit_intercept)
        total = np.ldexp(moments.weight_sum.hi, 2 * moments.units[0])
        return float(total / (total + objective.alpha * (1 if R is None else (R * R).sum())))
    rows = np.r_[0, 1 + free, 1 + moments.n_features]
    table = np.ascontiguousarray(moments.table[:, rows[:, None], rows])
    units = None if moments.exponents is None else moments.exponents[rows]
    part = replace(moments, table=table, exponents=units, float32_columns=None)
    return Factored(part, replace(objective, R=R, prior=None, bounds=None)).hat_trace()
