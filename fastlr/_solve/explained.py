"""How a least-squares fit of one target divides the squares of y, in the units of its moments."""

from fastlr._solve.factored import Factored
from fastlr._types import Array

_ROUNDING = 1e-12  # parts that miss their total by a larger share of it are not of the same fit


def total_squares(factored: Factored) -> float:
    """About the mean of y, or about zero without an intercept."""
    moments = factored.moments
    is_centred = factored.objective.fit_intercept
    return float(moments.squares[-1] if is_centred else moments.norms[-1] ** 2)


def explained_squares(factored: Factored, coordinates: Array) -> float:
    """The total less the RSS. `coordinates` are y's in an orthonormal basis of the kept columns.

    Their squares give it without a subtraction, so that a tiny share keeps its digits. But the fit
    also uses the dependent columns, and explains more or less than the kept ones alone if they are
    dependent only by the rank rule, as under extreme weights.
    """
    by_basis, solution = float((coordinates**2).sum()), factored.solution
    if not solution.dependent:
        return by_basis
    total = total_squares(factored)
    by_difference = max(total - float(solution.rss[0]), 0.0)
    return by_basis if abs(by_basis - by_difference) <= _ROUNDING * total else by_difference
