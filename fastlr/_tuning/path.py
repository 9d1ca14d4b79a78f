"""The fits of one data set for every alpha, as the criteria for choosing alpha see them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from fastlr._input.data import TrainingData
from fastlr._solve.fit import Fit
from fastlr._types import Array

LEVEL = 1e-6  # a direction that is shrunk, or kept, by less than this share has levelled off
ALPHA_LIMIT = 1e300  # a search stays between this and its inverse


class Predictor(NamedTuple):
    """The fits for a few alphas."""

    n_alphas: int
    errors: Callable[[TrainingData], Array]  # √w (ŷ − y) / 2^(unit / 2), as (rows, alphas, targets)


class Path(Protocol):
    """Methods take a 1-D array of alphas ≥ 0, in any order, and return one number for each.

    Every sum of squares is weighted, and divided by 2^`unit`, which keeps it in range. It is
    averaged over the targets, or has a row for each once a search has set `per_target`.
    Alpha 0 stands for the limit from above. NaN marks an undefined value.
    A path that comes from a decomposition gets the first five methods from `Spectrum`.
    """

    n_rows: int  # of positive weight
    unit: int
    per_target: bool
    doubt: str | None  # why the sums may be wrong, if there is a reason

    def alpha_range(self) -> tuple[float, float]:
        """Positive, finite bounds outside which the fit has levelled off."""

    def rss(self, alphas: Array) -> Array:
        """Σ w (y − ŷ)²."""

    def residual_dof(self, alphas: Array) -> Array:
        """`n_rows` minus the trace of the hat matrix, with its digits even when it is tiny."""

    def penalty_and_slope(self, alphas: Array) -> tuple[Array, Array]:
        """α‖R(θ − prior)‖², and the derivative of `rss` by log α. They fix the L-curve's shape."""

    def likelihood_terms(self, alphas: Array) -> tuple[Array, Array, int]:
        """RSS + α‖R(θ − prior)‖²; log det H − rank(R) log α; and the unpenalised directions.

        The first two are relative to their limits at infinite alpha: a ratio, and a difference.
        """

    def loo_squares(self, alphas: Array) -> Array:
        """Σ w e², where e is a row's error when the fit leaves it out."""

    def loo_errors(self, alphas: Array) -> Array:
        """√w e / 2^(unit / 2) for each row, as (rows, targets, alphas). All must have weight."""

    def predictors(self, alphas: Array, n_rows: int) -> Iterator[Predictor]:
        """For all the alphas in their order, a few at a time. They will be given `n_rows` rows."""

    def fit_at(self, alpha: float | Array) -> Fit:
        """The fit for the chosen alpha, or each target's, from what the path has already summed."""


def pooled(by_target: Array, per_target: bool) -> Array:
    """The mean over the first axis, unless the targets are to be kept apart."""
    if per_target:
        return by_target
    return np.asarray(by_target[0] if len(by_target) == 1 else by_target.mean(axis=0))


def ratio_to_limit(squares: Array, limit: Array) -> Array:
    """It is 1 for a target that the unpenalised directions fit exactly."""
    return np.divide(squares, limit, out=np.ones(squares.shape), where=limit > 0)


def bounded_range(low: float, high: float) -> tuple[float, float]:
    """The nearest range of some width that float64 can hold."""
    least, most = 1 / ALPHA_LIMIT, ALPHA_LIMIT
    return float(min(max(low, least), most * LEVEL)), float(min(max(high, least / LEVEL), most))
