"""Choosing among equally good solutions, which dependent columns allow.

An active set puts all the weight of two equal columns on whichever comes first, or on whichever
rounding favours. The optimum of least norm is unique, so every route and order of rows gives it.
"""

import numpy as np

from fastlr._core.active.active_set import ActiveSet
from fastlr._linalg.extended import Extended
from fastlr._runtime.config import settings
from fastlr._types import Array

# The weight of the norm, beside that of keeping the fit. It biases the fit in proportion, and
# a smaller one would leave double-double fewer than 14 digits to find the norm with.
_SLIGHT = 2.0**-58
_UNMOVED = 1e-13  # a change below this share of the largest tied coefficient is rounding


def least_norm(theta: Array, tied: Array, fits: Array, ends: Array, units: Array) -> Array | None:
    """The optimum of least norm in the data's units, or None if that is `theta`.

    The middle arguments are the results of `ActiveSet.ties`.
    """
    free = np.flatnonzero(fits.any(axis=0))
    if len(free) == 0:
        return None
    involved, to_data = np.r_[free, tied], units[free].min() - units
    start, ends = (np.ldexp(each[..., involved], to_data[involved]) for each in (theta, ends))
    # The fit stays the same as long as kept @ coefficients does.
    loadings = np.ldexp(fits[:, free].T, to_data[free, None] - to_data[tied])
    kept = np.hstack([np.eye(len(free)), loadings])
    kept /= np.abs(kept).max(axis=1, keepdims=True)
    found, rounding = _projected(kept, start), _UNMOVED * np.abs(start).max()
    if found is None or ((found < ends[0] - rounding) | (found > ends[1] + rounding)).any():
        found = _least_within(kept, start, ends)
    for end in ends:
        found = np.where(np.abs(found - end) <= rounding, end, found)
    if np.abs(found - start).max() <= rounding:
        return None
    theta = theta.copy()
    theta[involved] = np.ldexp(found, -to_data[involved])
    return theta


def _projected(kept: Array, start: Array) -> Array | None:
    """The least norm without regard to bounds and signs. None if float64 would lose too much."""
    if kept.diagonal().min() < 0.1:
        return None
    return np.asarray(np.linalg.solve(kept @ kept.T, kept @ start) @ kept)


def _least_within(kept: Array, start: Array, ends: Array) -> Array:
    """Minimise ‖kept (θ − start)‖² + slight ‖θ‖², by the same active-set method."""
    n, gram = len(start), Extended.of(kept.T) @ kept
    cross, zeros, out = (gram @ start).packed(), np.zeros((2, n)), np.zeros((2, 1, n))
    matrix, ends = (gram + _SLIGHT * np.eye(n)).packed(), np.ascontiguousarray(ends)
    solver = ActiveSet(matrix, cross, zeros[0], zeros, zeros, ends, start, settings().level)
    solver.follow(np.zeros(1), out, np.zeros(1, np.intp), 0)
    return np.asarray(out[0, 0])
