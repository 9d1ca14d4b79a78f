"""The moments of a within regression, from columns that are as precise as it turns out to need."""

import math
from dataclasses import replace

import numpy as np

from fastlr._linalg.extended import Extended
from fastlr._solve.effects.within import Within
from fastlr._solve.factored import Factored
from fastlr._solve.gram import fit_by_moments
from fastlr._solve.problem import least_squares
from fastlr._types import Array
from fastlr.exceptions import ConvergenceWarning, _warn

# What is left of the effects in a column moves the slopes only by its square, but the residuals
# and robust errors in proportion. This share is aimed at in the residuals and in the least well
# determined combination of columns.
_WANTED = 5e-10
_FIRST_TOLERANCE = 5e-11  # which is enough unless the columns cancel over tenfold
_LEAST_TOLERANCE = 4e-15  # rounding the columns puts about a tenth of this back
_WORTH_A_WARNING = 1e-9


def within_moments(within: Within, n_absorbed: int, for_any_objective: bool) -> Factored:
    """Solve for the effects, and factor the least-squares problem that is left."""
    data, weights = within.data, within.data.weights
    p = data.X.shape[1]

    def factor() -> Factored:
        return fit_by_moments(data, least_squares(False), for_any_objective).factored

    # A light row counts for little in a norm, and its levels are to be right all the same.
    lightness = 1.0 if weights is None else 10 * math.sqrt(weights.min() / weights.mean())
    tolerance = max(_FIRST_TOLERANCE * min(1.0, lightness), _LEAST_TOLERANCE)
    within.solve(tolerance)
    for j in within.explained():
        within.replace_column(j, np.zeros(p))
    factored = factor()
    needed = max(_WANTED / _cancellation(factored), _LEAST_TOLERANCE)
    if needed < tolerance and within.solve(needed):
        for j in within.explained():
            within.replace_column(j, np.zeros(p))
        factored = factor()
    while found := _near_dependency(factored, within.noise):
        column, multiples = found
        if column in within.steps.replaced:
            break
        within.replace_column(column, multiples)
        factored = factor()
    if within.shortfall and within.error > _WORTH_A_WARNING:
        _warn(
            f"The absorbed effects were found only to a relative error of {within.error:.1g}, "
            f"because {within.shortfall}.",
            ConvergenceWarning,
        )
    return Factored(replace(factored.moments, n_absorbed=n_absorbed), factored.objective)


def _unit_combinations(factored: Factored) -> tuple[Array, Array]:
    """The independent columns, and rows of multiples of them that give orthonormal columns."""
    moments = factored.moments
    kept, root = factored.accurate_gram.root()
    inverse = Extended(root).substitute(np.eye(len(kept))).T.hi
    return kept, np.ldexp(inverse, -moments.units[0] - moments.units[1:-1][kept])


def _norms(factored: Factored) -> Array:
    """Of the columns of [X, y], in the units of the data."""
    units = factored.moments.units
    return np.asarray(np.ldexp(factored.moments.norms, units[0] + units[1:]))


def _cancellation(factored: Factored) -> float:
    """The most by which the terms of the residuals, or of a combination of columns, exceed it."""
    norms, solution, units = _norms(factored), factored.solution, factored.moments.units
    if (norms[list(solution.dependent)] > 0).any():
        return math.inf
    kept, combinations = _unit_combinations(factored)
    worst = np.linalg.norm(combinations * norms[kept], axis=1).max(initial=1.0)
    terms = np.linalg.norm(np.r_[solution.coef[0], 1] * norms)
    residual = math.ldexp(math.sqrt(max(solution.rss[0], 0)), int(units[0] + units[-1]))
    return float(max(worst, terms / residual if residual else math.inf if terms else 1.0))


def _near_dependency(factored: Factored, noise: Array) -> tuple[int, Array] | None:
    """A column that others give up to the noise of the original columns, and their multiples.

    The fit's own rule for rank would miss it, since that sees only the smaller within columns.
    """
    kept, combinations = _unit_combinations(factored)
    shares = np.abs(combinations) * noise[kept]
    for row in np.flatnonzero(shares.sum(axis=1) >= 1)[:1]:
        sizes = np.abs(combinations[row]) * _norms(factored)[kept]
        # A part that is no larger than the noise is no sign that its column is involved.
        involved = np.flatnonzero(sizes > min(shares[row].sum(), sizes.max() / 2))
        noisiest = involved[shares[row, involved].argmax()]
        multiples = np.zeros(len(noise) - 1)
        multiples[kept[involved]] = -combinations[row, involved] / combinations[row, noisiest]
        multiples[kept[noisiest]] = 0
        return int(kept[noisiest]), multiples
    return None
