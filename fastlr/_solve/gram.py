"""Sum, solve and judge: moments that keep the accuracy promise, at the least cost that allows.

Float64 sums serve as they are if the Gram matrix is well conditioned. Up to a condition number of
X of some thousands they still serve for standard errors and merges, and one more pass of O(mp)
refines the coefficients. Anything harder is summed in double-double.
"""

from dataclasses import replace

import numpy as np

from fastlr._core.solve.verdict import Verdict
from fastlr._input.data import TrainingData
from fastlr._input.design import DenseDesign, SumPlan
from fastlr._linalg.tolerances import MAX_CONDITION, MAX_INVERSE_NORM
from fastlr._moments.moments import Moments
from fastlr._moments.summation import (
    Summation,
    exact_moments,
    first_plan,
    small_sums,
    sum_residuals,
    sum_rows,
    sum_well_centred,
)
from fastlr._solve.factored import Factored
from fastlr._solve.fit import Fit
from fastlr._solve.probe import is_worth_probing, passes_probe
from fastlr._solve.problem import Objective, Solution, least_squares
from fastlr._types import Array

# Where X has many weak directions, their errors add up, and MAX_INVERSE_NORM is not limit enough.
# The size of the refinement then measures them reliably.
_MAX_CHANGE = 3e-10
# With fewer features an exact pass costs little more than refining, and gives even the smallest
# coefficient all its digits.
_REFINED_FROM = 8
_REFINEMENTS = 2  # the second is for a residual sum of squares that still cancels

_SAMPLE_FROM = 1 << 19  # numbers in X; below it, a wasted pass costs less than a sample
_SAMPLE_SHARE = 32  # rows for each that is sampled, at the least
_WIDE = 256  # columns, from which a sample of some of them costs under a hundredth of the pass
_SAMPLE_EXCESS = 12  # the factor by which a sample of 2p rows can overstate `inverse_norm`
_OFTEN = 16  # sampled rows in which a column must differ from its median not to count as rare
_PILOT_BELOW = 1e-3  # 1 − R² in the sample


def fit_by_moments(data: TrainingData, objective: Objective, as_chunk: bool = False) -> Fit:
    """With `as_chunk`, the moments are accurate for any solution. Raises for bad values."""
    return fit_from_sums(data, first_sums(data, objective, as_chunk), objective, as_chunk)


def chunk_moments(data: TrainingData, fit_intercept: bool) -> Moments:
    """Moments to be merged with others, and solved under any penalty."""
    # They are judged without the penalty, which would otherwise excuse the errors of every chunk.
    return fit_by_moments(data, least_squares(fit_intercept), as_chunk=True).moments


def first_sums(data: TrainingData, objective: Objective, as_chunk: bool) -> Summation:
    """In float64, unless it is clear beforehand that they would be too rough, or no cheaper."""
    if (sums := small_sums(data)) is not None:
        return sums
    (m, p), design = data.X.shape, data.X.for_summing(data.n_targets)
    plan = first_plan(data, design, exact=m <= p or not design.stores_zeros)
    if not plan.exact and m * p >= _SAMPLE_FROM:
        plan = _plan_from_sample(data, plan, objective, as_chunk)
    return sum_well_centred(data, design, plan)


def fit_from_sums(
    data: TrainingData,
    sums: Summation,
    objective: Objective,
    as_chunk: bool = False,
    factored: Factored | None = None,
) -> Fit:
    """Accept the sums, refine them or sum again. `factored` is theirs, if it has been made."""
    if sums.exact:
        return Fit(objective, sums.moments) if factored is None else Fit.of(factored)
    if objective.target_alphas is not None and is_worth_probing(data, as_chunk):
        # A probe mixes the targets, so they must share a penalty. Sums that suit none suit any.
        unpenalised = least_squares(objective.fit_intercept)
        return Fit(objective, fit_from_sums(data, sums, unpenalised, as_chunk=True).moments)
    factored = factored or Factored(sums.moments, objective)
    if factored.plain is not None:
        is_hard = not factored.is_within(MAX_CONDITION / sums.origin_loss)
        may_be_rough = not is_hard or _keeps_nine_digits(factored, sums.origin_loss)
        if may_be_rough and (found := _accepted(data, sums, factored, is_hard, as_chunk)):
            return Fit.of(found, relied_on_penalty=objective.alpha > 0 and not is_hard)
    return Fit(objective, exact_moments(data, sums.moments))


def judge(sums: Summation, factored: Factored) -> Verdict:
    """Estimate the errors that float64 sums leave in the solution."""
    plain, fit_intercept = factored.plain, factored.objective.fit_intercept
    assert plain is not None
    return Verdict(sums, _in_units(factored), plain.inverse_norm, plain.condition, fit_intercept)


def _accepted(
    data: TrainingData, sums: Summation, factored: Factored, is_hard: bool, as_chunk: bool
) -> Factored | None:
    """The factored sums, refined if they need it; or None if that would not be enough."""
    verdict = judge(sums, factored)
    holds = verdict.coefficients_hold and not is_hard
    if holds and verdict.rss_holds and verdict.fewest_rows <= 1:
        return factored
    p, k, may_refine = data.X.shape[1], data.n_targets, sums.moments.exponents is None
    if not holds and may_refine and is_worth_probing(data, as_chunk):
        holds = passes_probe(data, sums, factored, verdict)
    # A refined solution says nothing of the one after a merge. With more targets than features,
    # refining costs more than summing exactly.
    if not holds and (as_chunk or k > p or p < _REFINED_FROM):
        return None
    for _ in range(_REFINEMENTS):
        if (holds and verdict.rss_holds) or not may_refine:
            break
        sums = sum_residuals(data, sums, *factored.solution[:2], prefer_zero=not holds)
        if not sums.in_range:
            return None
        factored = Factored(sums.moments, factored.objective, factored)
        if factored.plain is None:
            return None
        verdict = judge(sums, factored)
        holds = verdict.coefficients_hold and verdict.change <= _MAX_CHANGE
        if not holds:
            return None
    if not (holds and verdict.rss_holds):
        return None
    if verdict.fewest_rows > 1:
        weights = data.weights
        rows = data.n_rows if weights is None else (weights / weights.max()).sum()
        return factored if rows >= verdict.fewest_rows else None
    return factored


def _keeps_nine_digits(factored: Factored, origin_loss: float) -> bool:
    """Whether float64 sums may serve for later merges, which can outgrow any penalty."""
    objective, moments, plain = factored.objective, factored.moments, factored.plain
    limit = MAX_INVERSE_NORM / origin_loss
    if plain is None or plain.inverse_norm > limit:
        return False
    if objective.alpha == 0:
        return True
    # Ridge raises the least eigenvalue by no more than alpha over the least sum of squares.
    squares = moments.squares[: moments.n_features]
    lift = objective.alpha / squares[squares > 0].min(initial=np.inf)
    if objective.R is None and 1 / plain.inverse_norm - lift >= max(lift, 1 / limit):
        return True
    alone = Factored(moments, least_squares(objective.fit_intercept)).plain
    return alone is not None and alone.inverse_norm <= limit


def _in_units(factored: Factored) -> Solution:
    """The solution, in the units of the moments."""
    solution, exponents = factored.solution, factored.moments.exponents
    if exponents is None:
        return solution
    d = 1 + solution.coef.shape[1]
    return solution._replace(
        coef=np.ldexp(solution.coef, exponents[1:d] - exponents[d:, None]),
        intercept=np.ldexp(solution.intercept, -exponents[d:]),
    )


def _plan_from_sample(
    data: TrainingData, plan: SumPlan, objective: Objective, as_chunk: bool
) -> SumPlan:
    """Fit a few of the rows, to see whether float64 is hopeless or the residuals will be small."""
    (m, p), origin = data.X.shape, plan.origin
    is_whole = m >= _SAMPLE_SHARE * (2 * p + 128)
    if not (is_whole or (p >= _WIDE and m >= 2 * p and objective.R is None)):
        return plan
    # Where a sample of all the columns would cost too much, the first quarter of them and one
    # target must do. They are no worse conditioned than the whole.
    width = p if is_whole else p // 4
    rows = data.select(slice(None, None, m // (2 * width + 128) | 1))
    if not is_whole:
        X, y = rows.X.rows(slice(None))[:, :width], rows.y.reshape(rows.n_rows, -1)[:, 0]
        rows = replace(rows, X=DenseDesign(X), y=y)
        origin = np.r_[origin[: 1 + width], origin[1 + p]]
        objective = replace(objective, prior=None, target_alphas=None)
    sample = sum_rows(rows, rows.X, SumPlan(None, origin, exact=False))
    if not sample.in_range:
        return plan
    factored = Factored(sample.moments, objective)
    if factored.plain is None:
        # Columns that seldom vary, such as rare dummies, may be dependent in a sample alone.
        varying = (rows.X.rows(slice(None)) != origin[1 : 1 + width]).sum(axis=0)
        is_telling = ((varying == 0) | (varying >= _OFTEN)).all()
        return first_plan(data, data.X, exact=True) if is_telling else plan
    limit = MAX_CONDITION if as_chunk else MAX_INVERSE_NORM
    if factored.plain.inverse_norm > _SAMPLE_EXCESS * limit:
        return first_plan(data, data.X, exact=True)
    if is_whole and (factored.solution.rss < _PILOT_BELOW * sample.moments.squares[p:]).any():
        plan.pilot = _as_pilot(factored, origin)
    return plan


def _as_pilot(factored: Factored, origin: Array) -> Array:
    """The solution as `SumPlan.pilot`, whose intercept is for rows less the origin."""
    slopes, table, p = factored.solution.coef, factored.moments.table, factored.moments.n_features
    offsets = (table[0, 1:, 0] - origin[1:]) + table[1, 1:, 0]
    return np.column_stack([offsets[p:] - (slopes * offsets[:p]).sum(axis=1), slopes])
