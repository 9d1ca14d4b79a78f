"""Global search for the positive number, such as an alpha or a bandwidth, with the least error."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastlr._types import Array
from fastlr.exceptions import ConvergenceWarning, _warn

# From an array of candidates to their errors. NaN marks a candidate that cannot be judged.
Criterion = Callable[[Array], Array]

_MOST_VALLEYS = 4  # that one round narrows, lowest first
_MOST_ROUNDS = 40  # a safeguard: a search ends sooner, once no valley is left to narrow
_ROUNDING = 1e-13  # errors that differ by less than this share are equal
_LEVELLED_OFF = 1e-4  # the share of the error that the grid's last step may still gain
_NEGLIGIBLE = 1e-9  # the same as a share of the errors' range, for an error that tends to zero


class Search(NamedTuple):
    candidates: Array
    errors: Array
    best: Any  # a float, or an array if the errors have a row for each of several searches


def log_grid(low: float, high: float, per_decade: float) -> Array:
    """At least three candidates from `low` to `high`, in equal ratios."""
    decades = math.log10(high) - math.log10(low)
    return np.geomspace(low, high, max(3, math.ceil(decades * per_decade) + 1))


def search_given(criterion: Criterion, candidates: Array) -> Search:
    """Try exactly these candidates, in their order."""
    return choose(candidates, criterion(candidates))


def choose(candidates: Array, errors: Array) -> Search:
    """The candidate with the least error, or one for each row of the errors."""
    best: Any = candidates[comparable(errors).argmin(axis=-1)]
    return Search(candidates, errors, best if errors.ndim == 2 else float(best))


def search_range(
    criterion: Criterion,
    grid: Array,
    name: str,
    *,
    rtol: float = 1e-4,
    snap: Callable[[Array], Array] | None = None,
    open_ends: tuple[bool, bool] = (True, True),
) -> Search:
    """Try an increasing grid, then narrow each promising valley to a relative width of `rtol`.

    The result holds every candidate tried, in increasing order. `snap` moves proposals to the
    values that are allowed. A minimum at an end of the grid gives a ConvergenceWarning about
    `name` if the error is still falling there, unless `open_ends` says that nothing lies beyond.
    """
    candidates, errors = grid, criterion(grid)
    for _ in range(_MOST_ROUNDS):
        proposals = np.exp(_proposals(np.log(candidates), comparable(errors), rtol))
        fresh = np.setdiff1d(proposals if snap is None else snap(proposals), candidates)
        if len(fresh) == 0:
            break
        candidates = np.concatenate([candidates, fresh])
        order = candidates.argsort()
        candidates, errors = candidates[order], np.concatenate([errors, criterion(fresh)])[order]
    warn_of_open_end(grid, candidates, errors, name, open_ends)
    return choose(candidates, errors)


def warn_of_open_end(
    grid: Array,
    candidates: Array,
    errors: Array,
    name: str,
    open_ends: tuple[bool, bool],
    whose: str = "",
) -> None:
    """Warn if the least error is at an open end of the grid, and is still falling there."""
    best = int(comparable(errors).argmin())
    for is_open, end, inner, side in zip(
        open_ends, (0, len(errors) - 1), (1, -2), ("lower", "upper"), strict=True
    ):
        if is_open and best == end and len(grid) > 1:
            before = errors[np.searchsorted(candidates, grid[inner])]
            if _still_falling(before, errors[best], errors):
                _warn(
                    f"The search for {name}{whose} ended at the {side} edge of its range, "
                    f"{candidates[best]:.3g}, where the criterion was still improving. "
                    f"Pass {name}s to search another range.",
                    ConvergenceWarning,
                )


def comparable(errors: Array) -> Array:
    """With infinity for NaN, so that such a candidate is never the least."""
    return np.where(np.isnan(errors), np.inf, errors)


def _still_falling(before: float, last: float, errors: Array) -> bool:
    if not (math.isfinite(before) and math.isfinite(last)):
        return False
    spread = np.ptp(errors[np.isfinite(errors)])
    return bool(before - last > max(_LEVELLED_OFF * abs(last), _NEGLIGIBLE * spread))


def _proposals(at: Array, errors: Array, width: float) -> list[float]:
    """New points inside the valleys that are wider than `width` and could hold the minimum."""
    middle = errors[1:-1]
    valleys = 1 + np.flatnonzero((middle < errors[:-2]) & (middle <= errors[2:]))
    lowest = errors.min()
    points = []
    for i in valleys[errors[valleys].argsort(kind="stable")][:_MOST_VALLEYS]:
        left, right = float(at[i] - at[i - 1]), float(at[i + 1] - at[i])
        floor = float(errors[i])
        rise_left, rise_right = float(errors[i - 1]) - floor, float(errors[i + 1]) - floor
        if left + right <= width or min(left, right) <= 0:
            continue
        if not math.isfinite(rise_left + rise_right):
            points += [at[i] - left / 2, at[i] + right / 2]
            continue
        # A convex valley is no deeper than either wall, continued across the other side.
        depth = max(rise_left * right / left, rise_right * left / right)
        if depth <= _ROUNDING * abs(floor) or floor - 2 * depth > lowest:
            continue
        share = rise_left * right / (rise_left * right + rise_right * left)
        vertex = (share * right - (1 - share) * left) / 2  # of the parabola through the three
        step = (left + right) / 16
        offsets = [vertex - step, vertex, vertex + step]
        if max(left, right) > 4 * min(left, right):  # a parabola may creep along one wall
            offsets.append(right / 2 if right > left else -left / 2)
        points += [at[i] + x for x in offsets if -left < x < right and abs(x) > step / 8]
    return points
