"""Summing the rows into moments, in units and about an origin that suit them."""

from dataclasses import dataclass

import numpy as np

from fastlr._core.moments import algebra
from fastlr._core.moments.gram import ORIGIN_RULES
from fastlr._core.moments.scaled import MAX_EXPONENT
from fastlr._input.data import TrainingData
from fastlr._input.design import DenseDesign, Design, SumPlan
from fastlr._linalg.scaling import ABSENT, exponents_of
from fastlr._moments.moments import Moments, table_bytes
from fastlr._runtime.config import settings
from fastlr._runtime.memory import require_memory
from fastlr._types import Array

_MAX_ORIGIN_LOSS, _MAX_EXACT_ORIGIN_LOSS, _ZERO_ORIGIN_FROM = ORIGIN_RULES
_ORIGIN_ATTEMPTS = 4  # each starts from the means of the last, which are nearer every time
_NEAR_ZERO = 4  # standard deviations, as in origin.pyx


@dataclass(slots=True)
class Summation:
    """Moments, with what is needed to judge their accuracy."""

    moments: Moments
    exact: bool  # whether they were summed in double-double
    in_range: bool  # false if a value is bad, or a square overflowed or underflowed
    origin_loss: float  # the factor by which centring magnified the rounding errors
    pilot: Array | None = None  # as in `SumPlan`
    # (k,): of the targets as they were summed, with the pilot taken off
    residual_squares: Array | None = None
    refined_loss: float = 0.0  # the `origin_loss` of `sum_residuals`, once that has run


def small_sums(data: TrainingData, must_be_exact: bool = False) -> Summation | None:
    """The sums of rows that are too few for threads. The very fewest are summed exactly anyway."""
    if (small := data.X.small_table(data.y, data.weights, must_be_exact)) is None:
        return None
    (table, count, logs, loss), exact = small
    return Summation(Moments(table, count, logs, None, data.float32_columns), exact, True, loss)


def exact_moments(data: TrainingData, rough: Moments | None = None) -> Moments:
    """The moments in double-double. `rough` ones give units and origin. Raises for bad values."""
    if rough is not None:
        origin = _origin_from(data.X, rough, _prefers_zero(data))
        return sum_well_centred(data, data.X, SumPlan(rough.exponents, origin, True)).moments
    if (sums := small_sums(data, must_be_exact=True)) is not None:
        return sums.moments
    design = data.X.for_summing(data.n_targets)
    return sum_well_centred(data, design, first_plan(data, design, exact=True)).moments


def first_plan(data: TrainingData, design: Design, exact: bool) -> SumPlan:
    """`design` is X in the form to be summed. Raises if the moments cannot be held."""
    m, p = design.shape
    require_memory(
        (3 + min(settings().threads, 1 + m // 64)) * table_bytes(p, data.n_targets),
        f"The {p:,} x {p:,} Gram matrix, with its work space,",
        "GradientDescent needs no such matrix.",
    )
    origin = design.sample_origin(data.y, data.weights, exact and _prefers_zero(data))
    return SumPlan(None, origin, exact)


def sum_well_centred(data: TrainingData, design: Design, plan: SumPlan) -> Summation:
    """Sum the rows, changing `plan` until its units and origin suit them. Raises for bad values."""
    sums = sum_rows(data, design, plan)
    if not sums.in_range and plan.exponents is None:
        data.check_values()
        heaviest = 0 if data.weights is None else data.weights.argmax()
        plan.exponents, plan.pilot = choose_exponents(data), None
        row = design.rows(np.array([heaviest]))[0]
        plan.origin = np.ldexp(np.r_[0.0, row, data.y[heaviest]], -plan.exponents)
        sums = sum_rows(data, design, plan)
    for _ in range(_ORIGIN_ATTEMPTS):
        if sums.origin_loss <= (_MAX_EXACT_ORIGIN_LOSS if plan.exact else _MAX_ORIGIN_LOSS):
            break
        prefer_zero = plan.exact and _prefers_zero(data)
        plan.origin, plan.pilot = _origin_from(design, sums.moments, prefer_zero), None
        sums = sum_rows(data, design, plan)
    return sums


def sum_rows(data: TrainingData, design: Design, plan: SumPlan) -> Summation:
    """One pass, in O(mp²)."""
    p, level = design.shape[1], settings().level
    table = np.zeros((2, len(plan.origin), p + 2))
    count, logs = design.add_products(table, data.y, data.weights, plan)
    squares = table[0, 1 + p :, 1 + p].copy()
    if plan.pilot is None:
        algebra.centre(table, plan.origin, level)
    else:
        residuals = table[:, 1 + p :].copy()
        algebra.centre(table, plan.origin, level)
        algebra.restore_targets(table, residuals, plan.origin, plan.pilot, level)
    moments = Moments(table, count, logs, plan.exponents, data.float32_columns)
    return Summation(moments, plan.exact, *algebra.inspect(table, plan.origin), plan.pilot, squares)


def sum_residuals(
    data: TrainingData, sums: Summation, coef: Array, intercept: Array, prefer_zero: bool
) -> Summation:
    """A step of iterative refinement, in O(mp). It rewrites the targets' part of `sums` in place.

    Xᵀy becomes XᵀX b + Xᵀr, for the residuals r of the given fit. The errors of XᵀX then cancel in
    a solve, as far as the solution is near b. The moments must be in the units of the data.
    """
    moments, p = sums.moments, data.X.shape[1]
    origin = _origin_from(data.X, moments, prefer_zero)
    origin[1 + p :] = intercept + coef @ origin[1 : 1 + p]
    pilot = np.column_stack([np.zeros(len(coef)), coef])
    residuals = data.X.residual_products(data.y, data.weights, origin, pilot)
    algebra.restore_targets(moments.table, residuals, origin, pilot, settings().level)
    in_range, loss = algebra.inspect(moments.table, origin)
    squares = residuals[0, :, -1].copy()
    return Summation(moments, False, in_range, sums.origin_loss, pilot, squares, loss)


def _prefers_zero(data: TrainingData) -> bool:
    return data.weights is None and data.X.shape[1] >= _ZERO_ORIGIN_FROM


def _origin_from(design: Design, moments: Moments, prefer_zero: bool) -> Array:
    means, variances = moments.means.hi, moments.squares / moments.weight_sum.hi
    origin = design.origin_near(means, variances)
    if prefer_zero:
        origin[1:][means**2 <= _NEAR_ZERO**2 * variances] = 0
    return origin


def choose_exponents(data: TrainingData) -> Array:
    """`Moments.exponents` that bring the largest weighted entry of each column near 1."""
    weights, Y = data.weights, DenseDesign(data.y.reshape(data.n_rows, -1))
    roots = np.zeros(data.n_rows, np.int32) if weights is None else exponents_of(weights) // 2
    heaviest = roots.max()
    largest = np.concatenate([each.largest_exponents(roots - heaviest) for each in (data.X, Y)])
    largest[largest < ABSENT // 4] = 0
    return np.clip(np.r_[heaviest, largest], -MAX_EXPONENT, MAX_EXPONENT).astype(np.int32)
