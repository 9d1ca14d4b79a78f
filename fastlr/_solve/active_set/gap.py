"""The duality gap of an elastic net: a bound on how far its objective is above the least.

The pull on a slope is minus the gradient of the objective's smooth part.
"""

import numpy as np

from fastlr._input.data import TrainingData
from fastlr._moments.moments import Moments
from fastlr._solve.problem import Objective
from fastlr._types import Array


def duality_gaps(
    source: Moments | TrainingData, objective: Objective, coef: Array, alphas: Array | float
) -> Array:
    """One for each row of slopes, in float64. The rows are those of the targets, or of a path.

    Every penalty factor must be 1, and any bounds (0, ∞). Without a penalty there is no dual
    problem, so the squared norm of the gradient stands in.
    """
    ratio = 0.0 if objective.net is None else objective.net.l1_ratio
    alphas = np.broadcast_to(alphas, len(coef))
    l1, l2, coef = alphas * ratio, alphas * (1 - ratio), coef.astype(np.float64)
    with np.errstate(all="ignore"):
        if isinstance(source, Moments):
            pull, errors = _from_moments(source, coef, objective.fit_intercept)
        else:
            pull, errors = _from_rows(source, coef, objective.fit_intercept)
        pull -= l2[:, None] * coef
        if objective.bounds is not None:  # a slope at its bound cannot follow a pull downwards
            pull[(coef == 0) & (pull < 0)] = 0
        # The dual point is the residuals, shrunk until no pull is stronger than the L1 term.
        strongest = (np.abs(pull) if objective.bounds is None else pull).max(axis=1)
        kept = np.where(strongest > l1, l1 / strongest, 1)
        with_l1 = (errors + l2 * (coef**2).sum(axis=1)) * (1 - kept) ** 2 / 2
        with_l1 += (l1[:, None] * np.abs(coef) - kept[:, None] * pull * coef).sum(axis=1)
        without_l1 = (pull**2).sum(axis=1) / np.where(l2 > 0, 2 * l2, 1)
    return np.asarray(np.maximum(np.where(l1 > 0, with_l1, without_l1), 0))


def _from_moments(moments: Moments, coef: Array, centred: bool) -> tuple[Array, Array]:
    """XᵀWr / Σw and rᵀWr / Σw, for the residuals r of each row of slopes."""
    gram, cross, squares = (each.hi / moments.weight_sum.hi for each in moments.products(centred))
    x_units, y_units = np.split(moments.units[1:], [moments.n_features])
    slopes = np.ldexp(coef, x_units - y_units[:, None])
    pull = cross - slopes @ gram
    errors = np.maximum(squares - (slopes * (cross + pull)).sum(axis=1), 0)
    return np.ldexp(pull, x_units + y_units[:, None]), np.ldexp(errors, 2 * y_units)


def _from_rows(data: TrainingData, coef: Array, centred: bool) -> tuple[Array, Array]:
    """As `_from_moments`, by two products with X. Even its rows of weight zero must be finite."""
    weights = np.ones(data.n_rows) if data.weights is None else data.weights
    shares = weights / weights.sum()
    residuals = data.y.reshape(data.n_rows, -1) - data.X.times(coef, 0.0)[0]
    for _ in range(2 * centred):  # the second removes the rounding of the first
        residuals -= shares @ residuals
    weighted = shares[:, None] * residuals
    if len(coef) == 1:  # this product is threaded, and never copies X
        return data.X.transposed_times(weighted[:, 0])[None], shares @ residuals**2
    return np.asarray(data.X.values.T @ weighted).T, shares @ residuals**2
