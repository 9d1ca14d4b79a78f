"""What the moments of a single-target fit say about its uncertainty."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastlr._core.linalg.spectral import inverse_of_root
from fastlr._linalg.extended import Extended
from fastlr._linalg.tolerances import EPSILON
from fastlr._runtime.blas import interruptibly
from fastlr._solve.explained import explained_squares
from fastlr._solve.factored import Factored
from fastlr._solve.problem import Solution
from fastlr._types import Array

# The relative error of a leverage is about EPSILON times the condition number of the Gram matrix,
# within these limits. The pass over the rows adds the first by itself, and a fit sums in
# double-double rather than exceed the second.
_LEVERAGE_ERRORS = 1e-12, 2e-9
ALLOWED_ERROR = 1e-9  # relative, in a standard error or a measure of influence


@dataclass(frozen=True, slots=True)
class Basis:
    """Coordinates z = inverse_root · (x − mean)[kept], in which the columns are orthonormal."""

    kept: Array  # independent columns that span all the others
    inverse_root: Extended  # lower triangular
    slopes: Extended  # of the fit on the kept columns alone
    explained: Array  # the same fit in z
    null_space: Array  # (p − rank, p)


class Analysis:
    """A fit, its residual variance and its orthonormal basis, in the scaled units of the moments.

    With an intercept, z has one more coordinate, first: the constant 1 / √Σw. `is_exact`
    says that the moments were summed in double-double, and asks for a basis as precise.
    """

    def __init__(self, factored: Factored, *, is_exact: bool = False) -> None:
        self.is_exact = is_exact
        self.factored, self.has_intercept = factored, factored.objective.fit_intercept
        self.moments = moments = factored.moments
        self.solution = solution = factored.solution
        self.n_obs = moments.n_rows
        self.rank = solution.rank + self.has_intercept
        self.df_residual = self.n_obs - self.rank - moments.n_absorbed
        self.weight_sum = float(moments.weight_sum.hi)
        self.units = units = moments.units

        # These three have an entry for each feature, and then one for the target.
        self.centre = moments.means if self.has_intercept else Extended.of(np.zeros(len(units) - 1))
        self.raw_norms = moments.norms
        self.norms = np.sqrt(moments.squares) if self.has_intercept else self.raw_norms
        sizes = np.abs(np.r_[np.ldexp(solution.coef[0], units[1:-1] - units[-1]), 1])
        # Residuals whose norm is below `resolution` are lost in the rounding of the moments.
        # Rounding the data to float64 can by itself cause residuals of norm `rounding`.
        self.resolution = 2 * EPSILON * float((sizes * self.norms).sum())
        self.rounding = 2 * EPSILON * float((sizes * self.raw_norms).sum())
        rss = float(solution.rss[0])
        self.rss = rss if self.n_obs > self.rank and rss > self.resolution**2 else 0.0

    @property
    def sigma(self) -> float:
        return math.sqrt(self.rss / self.df_residual) if self.df_residual > 0 else math.nan

    @property
    def explained_squares(self) -> float:
        return explained_squares(self.factored, self.basis.explained)

    def in_residual_units(self, value: float) -> float:
        """Convert a weighted residual, or σ, from the units of the moments to the data's."""
        with np.errstate(over="ignore"):
            return float(np.ldexp(value, self.units[0] + self.units[-1]))

    @property
    def log_likelihood(self) -> float:
        if self.rss == 0 or self.df_residual <= 0:
            return math.inf if self.df_residual > 0 else math.nan
        log_variance = math.log(self.rss / self.n_obs)
        log_variance += math.log(4) * int(self.units[0] + self.units[-1])
        return gaussian_log_likelihood(log_variance, self.n_obs, self.moments.log_weight_sum)

    @property
    def is_weighted(self) -> bool:
        """Whether a row has a weight other than 1: only ones have Σw = m and Σ log w = 0."""
        log_mean = math.log(self.weight_sum / self.n_obs) + math.log(4) * int(self.units[0])
        return max(abs(log_mean), abs(self.moments.log_weight_sum) / self.n_obs) > 1e-13

    @property
    def leverage_error(self) -> float:
        """A bound on the relative error of the leverages from a pass over the rows."""
        least, most = _LEVERAGE_ERRORS
        if self.is_exact or self.factored.plain is None:
            return least
        return min(max(least, EPSILON * float(self.factored.plain.condition)), most)

    @property
    def safe_leverage(self) -> float:
        """The largest leverage from which 1 − leverage can be found by subtraction."""
        return ALLOWED_ERROR / (ALLOWED_ERROR + self.leverage_error)

    @cached_property
    def basis(self) -> Basis:
        factor = self.factored.exact_gram if self.is_exact else self.factored.accurate_gram
        cross = self.moments.products(centred=self.has_intercept)[1]
        kept, parts = factor.root()
        root = Extended(parts)
        explained = root.substitute(cross[0][kept])
        if factor.is_exact or not len(kept):
            inverse = root.substitute(np.eye(len(kept))).T
            slopes = root.substitute(explained, transposed=True)
        else:
            inverse = Extended.of(interruptibly(len(kept), lambda: inverse_of_root(root.hi)))
            slopes = Extended(factor.solve(cross.packed()))[0][kept]
        return Basis(kept, inverse, slopes, explained.hi, factor.null_space()[0])

    @cached_property
    def whitening(self) -> Extended:
        """The (rank, 1 + p) matrix that takes a row [1, x] to z."""
        basis, first = self.basis, int(self.has_intercept)
        parts = np.zeros((2, self.rank, 1 + self.moments.n_features))
        parts[:, first:, 1 + basis.kept] = basis.inverse_root.parts
        if self.has_intercept:
            parts[0, 0, 0] = 1 / math.sqrt(self.weight_sum)
            parts[:, 1:, 0] = -(basis.inverse_root @ self.centre[basis.kept]).parts
            if self.is_exact:
                parts[:, 0, 0] = (Extended.of(1.0) / self.moments.weight_sum.sqrt()).parts
        return Extended(parts)

    @property
    def loadings(self) -> Array:
        """B, such that the coefficients are B times those of the fit in z. Intercept first."""
        return self.whitening.hi.T[int(not self.has_intercept) :]

    @property
    def exponents(self) -> Array:
        """The powers of two that take the coefficients to the data's units. Intercept first."""
        units = self.units
        return np.asarray(units[-1] - np.r_[[0] * self.has_intercept, units[1:-1]].astype(np.int32))

    @property
    def identified(self) -> Array:
        return identified_in(self.solution, self.has_intercept)


def identified_in(solution: Solution, has_intercept: bool) -> Array:
    """Which coefficients are the same in every minimiser. Intercept first."""
    slopes = np.ones(solution.coef.shape[1], bool)
    slopes[list(solution.dependent)] = False
    return np.r_[not solution.repeats_intercept, slopes] if has_intercept else slopes


def gaussian_log_likelihood(log_variance: float, n_obs: int, log_weight_sum: float) -> float:
    """At its maximum, where the variance of a row of weight 1 is RSS / n_obs."""
    per_row = math.log(2 * math.pi) + 1 + log_variance
    return (log_weight_sum - n_obs * per_row) / 2
