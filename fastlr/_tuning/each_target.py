"""Searching for one alpha, or for each target's among candidates that all of them share.

A criterion returns its errors as (alphas,), or as (targets, alphas). One call serves every target,
so searching for them one by one would repeat most of the work.
"""

import math

import numpy as np

from fastlr._linalg.search import (
    Criterion,
    Search,
    choose,
    comparable,
    search_range,
    warn_of_open_end,
)
from fastlr._types import Array

# Candidates a decade around each minimum. Every criterion is analytic in log α within a distance
# of about π from the real axis, so a polynomial through seven of them places the minimum to 1e-5.
_FINE_PER_DECADE, _POINTS = 16, 7
_NEWTON_STEPS = 4
# Each polished minimum is one more candidate for every target. With more targets than this, that
# would cost more than the rest of the search, and they choose among the fine candidates.
_MOST_POLISHED = 128


def best_in_range(
    criterion: Criterion, grid: Array, open_ends: tuple[bool, bool] = (True, True)
) -> Search:
    """Try a grid of equal ratios, and refine it. The flags are those of `search_range`."""
    errors = criterion(grid)
    if errors.ndim == 1:
        return search_range(
            lambda at: errors if at is grid else criterion(at), grid, "alpha", open_ends=open_ends
        )
    candidates, errors = _extended(criterion, grid, errors, _subdivided(grid, comparable(errors)))
    if len(errors) <= _MOST_POLISHED:
        minima = _polished(candidates, comparable(errors))
        candidates, errors = _extended(criterion, candidates, errors, minima)
    for target, row in enumerate(errors):
        warn_of_open_end(grid, candidates, row, "alpha", open_ends, f" of target {target}")
    return choose(candidates, errors)


def _extended(
    criterion: Criterion, candidates: Array, errors: Array, proposals: Array
) -> tuple[Array, Array]:
    if not len(fresh := np.setdiff1d(proposals, candidates)):
        return candidates, errors
    candidates = np.r_[candidates, fresh]
    order = candidates.argsort()
    return candidates[order], np.hstack([errors, criterion(fresh)])[:, order]


def _subdivided(grid: Array, errors: Array) -> Array:
    """Fine candidates on both sides of each valley that could hold a target's minimum."""
    left, floor, right = errors[:, :-2], errors[:, 1:-1], errors[:, 2:]
    with np.errstate(invalid="ignore"):
        depth = np.maximum(left, right) - floor  # a convex valley is no deeper than its walls
        is_low = floor - 2 * depth <= errors.min(axis=1, keepdims=True)
    valleys = 1 + np.flatnonzero(((floor < left) & (floor <= right) & is_low).any(axis=0))
    ratio = grid[1] / grid[0]
    parts = max(4, math.ceil(_FINE_PER_DECADE * math.log10(ratio)))
    starts = grid[np.union1d(valleys - 1, valleys)]
    return np.outer(starts, ratio ** (np.arange(1, parts) / parts)).ravel()


def _polished(candidates: Array, errors: Array) -> Array:
    """The minimum of a polynomial through each target's best candidate and its neighbours."""
    if len(candidates) < _POINTS:
        return candidates
    best = errors.argmin(axis=1)
    first = np.clip(best - _POINTS // 2, 0, len(candidates) - _POINTS)
    near, powers = first[:, None] + np.arange(_POINTS), np.arange(_POINTS)
    at = np.log(candidates[near] / candidates[best, None])
    with np.errstate(all="ignore"):  # a flat or undefined criterion gives NaN, which is dropped
        rises = np.take_along_axis(errors, near, axis=1) - errors.min(axis=1, keepdims=True)
        terms = np.linalg.solve(at[..., None] ** powers, rises[..., None])[..., 0]
        slope = terms[:, 1:] * powers[1:]
        curvature, x = slope[:, 1:] * powers[1:-1], np.zeros((len(best), 1))
        for _ in range(_NEWTON_STEPS):
            rise = (slope * x ** powers[:-1]).sum(axis=1)
            x -= (rise / (curvature * x ** powers[:-2]).sum(axis=1))[:, None]
    is_inside = (at[:, 0] < x[:, 0]) & (x[:, 0] < at[:, -1])
    return np.asarray(candidates[best[is_inside]] * np.exp(x[is_inside, 0]))
