"""Whether moments summed in float64 are accurate enough, judged by the solution they give.

Errors are counted in roundings (about 1e-16), with each column scaled to unit norm.
"""

import enum

import numpy as np

from fastlr._linear.problem import Solution
from fastlr._linear.reading import Draft, Reading
from fastlr._types import Array

_EPSILON = 2.0**-53
_MAX_CONDITION = 4e3  # sums err by some five roundings, so the inverse keeps 11.5 digits
_MAX_ROUNDINGS = 2e4  # in the coefficients, and in the residual sum of squares
_MAX_SIGMA_ERROR = 2e-10
_ROUNDING_OF_Y = 64 * _EPSILON  # residuals below this are not noise in the data


class Verdict(enum.Enum):
    ACCEPT = enum.auto()
    REDO_TARGETS = enum.auto()  # with the solution as the pilot, since the residuals cancelled
    REDO_EXACTLY = enum.auto()


def slopes_in_units(solution: Solution, exponents: Array | None) -> Array:
    if exponents is None:
        return solution.coef
    d = 1 + solution.coef.shape[1]
    return np.asarray(np.ldexp(solution.coef, exponents[1:d] - exponents[d:, None]))


def judge(
    draft: Draft, reading: Reading, solution: Solution, fit_intercept: bool, weights: Array | None
) -> Verdict:
    moments, loss = draft.moments, draft.origin_loss
    if not loss * solution.condition <= _MAX_CONDITION:
        return Verdict.REDO_EXACTLY
    p, weight_sum = moments.n_features, moments.table[0, 0, 0]
    centred, offsets = moments.squares, weight_sum * moments.means.hi**2
    norms = centred[:p] if fit_intercept else centred[:p] + offsets[:p]
    slopes = slopes_in_units(solution, reading.exponents)
    # Only what the pilot left unexplained passed through the rounded sums.
    step = slopes if reading.pilot is None else slopes - reading.pilot[:, 1:]
    size, step_squares = _norm(slopes, norms), _norm(step, centred[:p]) ** 2

    error = loss * solution.condition * np.sqrt(step_squares)
    # Without an intercept the residuals have a mean, which meets the errors in the means of X.
    residuals = np.maximum(draft.residual_squares, solution.rss)
    error += solution.inverse_norm * np.sqrt(loss * residuals) / 4
    if not (error <= _MAX_ROUNDINGS * size).all():
        return Verdict.REDO_EXACTLY
    if fit_intercept:
        lever = np.sqrt((offsets[:p][norms > 0] / norms[norms > 0]).sum())
        intercept = np.abs(np.ldexp(solution.intercept, -moments.units[1 + p :]))
        allowed = _MAX_ROUNDINGS * np.maximum(size, intercept * np.sqrt(weight_sum))
        if not ((error + size) * lever <= allowed).all():
            return Verdict.REDO_EXACTLY

    magnitude = _norm(slopes, centred[:p] + offsets[:p]) + np.sqrt(centred[p:] + offsets[p:])
    summed = loss * (draft.residual_squares + step_squares)
    if (summed > _MAX_ROUNDINGS * solution.rss + _EPSILON * magnitude**2).any():
        return Verdict.REDO_TARGETS
    # Each row's residual was rounded once; over many rows those errors average out.
    residual = np.sqrt(solution.rss)
    rounding = _EPSILON * (_norm(slopes, centred[:p]) + np.sqrt(centred[p:])) / _MAX_SIGMA_ERROR
    doubtful = (residual > _ROUNDING_OF_Y * magnitude) & (residual < rounding)
    if doubtful.any():
        rows = moments.n_rows if weights is None else (weights / weights.max()).sum()
        if (doubtful & (residual * np.sqrt(rows) < rounding)).any():
            return Verdict.REDO_EXACTLY
    return Verdict.ACCEPT


def _norm(slopes: Array, squares: Array) -> Array:
    return np.asarray(np.sqrt(((slopes * np.sqrt(squares)) ** 2).sum(axis=1)))
