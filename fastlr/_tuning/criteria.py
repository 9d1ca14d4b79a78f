"""The rules for choosing alpha, on any `Path`.

If the path keeps its targets apart, the errors have a row for each, and so has the choice.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastlr._linalg.search import Criterion, Search, log_grid, search_given
from fastlr._tuning.each_target import best_in_range
from fastlr._tuning.folds import FoldPaths
from fastlr._tuning.path import Path
from fastlr._tuning.spectrum import Spectrum
from fastlr._types import Array
from fastlr.exceptions import ConvergenceWarning, _warn

CRITERIA = ("loo", "gcv", "reml", "lcurve", "discrepancy")

# A direction is shrunk over two decades of alpha, so no valley of an error is much narrower.
# The corner of an L-curve can be sharper. The likelihood has first powers of the shares where an
# error has squares, and so wider valleys: a coarse grid will do where each alpha is costly.
_PER_DECADE, _PER_DECADE_FOR_CORNERS, _PER_DECADE_FOR_LIKELIHOOD = 4, 12, 1
_ROOT_RTOL = 1e-13  # of the alpha at which the residuals match the noise
_ATTAINED = 1e-5  # a noise level this close to the limit of the residuals is that limit


def by_leave_one_out(path: Path, weights: Array | None, alphas: Array | None) -> Search:
    total, exponent = _weight_sum(weights, path.n_rows)
    search = _minimise(lambda at: path.loo_squares(at) / total, [path], alphas)
    _require_defined(
        search,
        f"Leave-one-out is undefined for these rows (n_samples={path.n_rows}): one of them alone "
        "determines the intercept, or a combination of coefficients that R does not penalise. "
        "Add rows, penalise that combination, or choose another criterion.",
    )
    return _rescaled(search, path.unit - exponent)


def by_folds(paths: FoldPaths, alphas: Array | None) -> Search:
    data, held_out = paths.data, np.concatenate(paths.folds.held_out)
    weights = None if data.weights is None else data.weights[held_out]
    total, exponent = _weight_sum(weights, len(held_out))
    unit = max(path.unit for path in paths)
    search = _minimise(lambda at: paths.squares(at, unit) / total, paths, alphas)
    return _rescaled(search, unit - exponent)


def by_totals(path: Path, criterion: str, alphas: Array | None, noise_std: float | None) -> Search:
    """By one of the criteria that need no single row."""
    if criterion == "lcurve":
        return _by_corner(path, alphas)
    if criterion == "reml":
        return _by_likelihood(path, alphas)
    if criterion == "discrepancy":
        assert noise_std is not None
        return _by_discrepancy(path, noise_std, alphas)
    search = _minimise(lambda at: _gcv(path, at), [path], alphas)
    _require_defined(
        search,
        f"GCV is undefined for these rows (n_samples={path.n_rows}): the intercept and the "
        "coefficients that R does not penalise fit them exactly at every alpha. Add rows.",
    )
    return _rescaled(search, path.unit)


def _gcv(path: Path, alphas: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(path.n_rows * path.rss(alphas) / path.residual_dof(alphas) ** 2)


def _by_likelihood(path: Path, alphas: Array | None) -> Search:
    """Minus twice the restricted log-likelihood, less its limit at infinite alpha.

    The search is on exp(that / (m − d)). Like the other criteria, this is a multiple of a sum of
    squares, so the search's relative tolerances mean the same for it.
    """
    spare = 0

    def score(at: Array) -> Array:
        nonlocal spare
        squares, logs, free = path.likelihood_terms(at)
        if (spare := path.n_rows - free) <= 0:
            raise ValueError(
                f"REML is undefined for these rows (n_samples={path.n_rows}): the intercept and "
                "the coefficients that R does not penalise fit them exactly at every alpha."
            )
        with np.errstate(over="ignore"):
            return np.asarray(squares * np.exp(logs / spare))

    per_decade = _PER_DECADE if isinstance(path, Spectrum) else _PER_DECADE_FOR_LIKELIHOOD
    search = _minimise(score, [path], alphas, per_decade)
    with np.errstate(divide="ignore"):
        return search._replace(errors=spare * np.log(search.errors))


def _by_corner(path: Path, alphas: Array | None) -> Search:
    def criterion(at: Array) -> Array:
        return -_curvature(path, at)

    if alphas is not None:
        return search_given(criterion, alphas)
    # A curve with no corner only straightens beyond the range, unless float64 cut that short.
    grid = log_grid(*path.alpha_range(), _PER_DECADE_FOR_CORNERS)
    return best_in_range(criterion, grid, open_ends=(grid[0] < 1e-290, grid[-1] > 1e290))


def _curvature(path: Path, alphas: Array) -> Array:
    """Zero where the curve is a single point.

    With ρ = RSS and η = ‖R(θ − prior)‖², dρ = −α dη, so the curve's slope is −ρ / αη, and its
    curvature needs only first derivatives.
    """
    rss, (penalty, slope) = path.rss(alphas), path.penalty_and_slope(alphas)
    with np.errstate(all="ignore"):
        length = np.hypot(rss, penalty)
        sine, cosine = rss / length, penalty / length
        curvature = 2 * sine * cosine * (rss / slope * cosine - cosine - sine)
    return np.where(np.isfinite(curvature), curvature, 0.0)


def _by_discrepancy(path: Path, noise_std: float, alphas: Array | None) -> Search:
    # In the larger of the two units, so that neither term overflows.
    mantissa, exponent = math.frexp(noise_std)
    unit = max(path.unit, 2 * exponent)
    expected = math.ldexp(path.n_rows * mantissa**2, 2 * exponent - unit)
    tried: dict[float, Array] = {}  # a value for each target, or one for them all

    def excess(at: Array) -> Array:
        if fresh := [alpha for alpha in at.tolist() if alpha not in tried]:
            values = np.ldexp(path.rss(np.array(fresh)), path.unit - unit) - expected
            tried.update(zip(fresh, np.atleast_2d(values).T, strict=True))
        return np.column_stack([tried[alpha] for alpha in at.tolist()])

    grid = alphas if alphas is not None else _grid_down_to_noise(path, excess)
    found = [
        _nearest_zero(grid, values)
        if alphas is not None
        else _first_zero(grid, values, lambda at, t=t: excess(at)[t])  # type: ignore[misc]
        for t, values in enumerate(excess(grid))
    ]
    best = np.array([alpha for alpha, _ in found])
    for t, (alpha, is_attained) in enumerate(found):
        if not is_attained:
            _warn_of_unattained(path, noise_std, alpha, t, "given " * (alphas is not None))
    if not path.per_target:
        candidates = grid if alphas is not None else np.array(sorted(tried))
        return _rescaled(Search(candidates, excess(candidates)[0], best.item()), unit)
    candidates = grid if alphas is not None else np.union1d(grid, best)
    return _rescaled(Search(candidates, excess(candidates), best), unit)


def _grid_down_to_noise(path: Path, excess: Criterion) -> Array:
    """The usual grid, continued for an exact fit, which has no scale at which RSS levels off."""
    grid = log_grid(*path.alpha_range(), _PER_DECADE)
    while grid[0] > 1e-290 and (is_above := excess(grid[:1]) > 0).any():
        if not (is_above & (path.rss(grid[:1] * 1e-6) < path.rss(grid[:1]) / 2)).any():
            break
        grid = np.r_[grid[0] * 1e-6, grid]
    return grid


def _nearest_zero(alphas: Array, values: Array) -> tuple[float, bool]:
    """The best of the given alphas, and whether zero lies among their values."""
    # RSS rises with alpha, which settles ties that only rounding makes.
    nearest = np.lexsort((alphas * np.sign(values), np.abs(values)))[0]
    return float(alphas[nearest]), bool(values.min() <= 0 <= values.max())


def _first_zero(grid: Array, values: Array, excess: Criterion) -> tuple[float, bool]:
    """The root, or the nearer end if RSS levels off without reaching the noise; and which."""
    above = int(np.searchsorted(np.maximum.accumulate(values), 0))
    if 0 < above < len(grid):
        return _root(excess, grid[above - 1], grid[above]), True
    return float(grid[min(above, len(grid) - 1)]), False


def _warn_of_unattained(
    path: Path, noise_std: float, nearest: float, target: int, given: str
) -> None:
    mean_square = path.rss(np.array([nearest])).ravel()[target] / path.n_rows
    with np.errstate(over="ignore"):
        left = float(np.ldexp(np.sqrt(np.ldexp(mean_square, path.unit % 2)), path.unit // 2))
    if not math.isclose(left, noise_std, rel_tol=_ATTAINED):
        _warn(
            f"No {given}alpha leaves residuals{f' of target {target}' * path.per_target} as "
            f"{'small' if left > noise_std else 'large'} as "
            f"noise_std={noise_std:.6g}. The nearest, alpha={nearest:.3g}, leaves a root mean "
            f"square of {left:.6g}, and is used. Check noise_std, or choose another criterion.",
            ConvergenceWarning,
        )


def _root(excess: Criterion, low: float, high: float) -> float:
    from scipy.optimize import brentq

    def at(alpha: float) -> Any:
        return excess(np.array([alpha]))[0]

    if at(low) >= 0 or at(high) <= 0:  # zero to rounding
        return float(low if at(low) >= 0 else high)
    return float(brentq(at, low, high, xtol=low * _ROOT_RTOL, rtol=_ROOT_RTOL))


def _minimise(
    criterion: Criterion, paths: Iterable[Path], alphas: Array | None, per_decade: int = _PER_DECADE
) -> Search:
    if alphas is not None:
        return search_given(criterion, alphas)
    lows, highs = zip(*(path.alpha_range() for path in paths), strict=True)
    return best_in_range(criterion, log_grid(min(lows), max(highs), per_decade))


def _require_defined(search: Search, message: str) -> None:
    if not np.isfinite(search.errors).any():
        raise ValueError(message)


def _weight_sum(weights: Array | None, n_rows: int) -> tuple[float, int]:
    """As a number and a power of two."""
    if weights is None:
        return n_rows, 0
    exponent = math.frexp(weights.max())[1]
    return float(np.ldexp(weights, -exponent).sum()), exponent


def _rescaled(search: Search, exponent: int) -> Search:
    with np.errstate(over="ignore", under="ignore"):
        return search._replace(errors=np.ldexp(search.errors, exponent))
