"""The fits of one data set for every alpha, as the criteria for choosing alpha see them."""

from typing import Protocol

from fastlr._input.data import TrainingData
from fastlr._types import Array

LEVEL = 1e-6  # a direction that is shrunk, or kept, by less than this share has levelled off
ALPHA_LIMIT = 1e300


class Path(Protocol):
    """Methods take a 1-D array of alphas ≥ 0, in any order, and return one number for each.

    Every sum of squares is weighted, averaged over the targets, and divided by 2^`unit`, which
    keeps it in range. Alpha 0 stands for the limit from above. NaN marks an undefined value.
    A path that comes from a decomposition gets all but the last two methods from `Spectrum`.
    """

    n_rows: int  # of positive weight
    unit: int

    def alpha_range(self) -> tuple[float, float]:
        """Positive, finite bounds outside which the fit has levelled off."""

    def rss(self, alphas: Array) -> Array:
        """Σ w (y − ŷ)²."""

    def residual_dof(self, alphas: Array) -> Array:
        """`n_rows` minus the trace of the hat matrix, with its digits even when it is tiny."""

    def penalty_and_slope(self, alphas: Array) -> tuple[Array, Array]:
        """α‖R(θ − prior)‖², and the derivative of `rss` by log α. They fix the L-curve's shape."""

    def loo_squares(self, alphas: Array) -> Array:
        """Σ w e², where e is a row's error when the fit leaves it out."""

    def held_out_squares(self, data: TrainingData, rows: Array, alphas: Array) -> Array:
        """Σ w (y − ŷ)² over these positions in `data`, which have weight and may repeat."""


def bounded_range(low: float, high: float) -> tuple[float, float]:
    """The nearest range of some width that float64 can hold."""
    least, most = 1 / ALPHA_LIMIT, ALPHA_LIMIT
    return float(min(max(low, least), most * LEVEL)), float(min(max(high, least / LEVEL), most))
