"""What every route offers of H⁻¹."""

import math

import numpy as np

from fastlr._input.data import TrainingData
from fastlr._input.design import Design
from fastlr._solve.problem import Solution
from fastlr._types import Array
from fastlr.exceptions import RankWarning, _warn

# A new row may miss a dependency by this share of the columns' spread, and by this share of its own
# terms. The rank rule lets the training rows miss it by 1e-12.
_OFF_DEPENDENCY, _ROUNDING = 1e-9, 1e-12


class Posterior:
    """For a fit of one target. Everything is in the units of the data.

    A scale is a standard error over σ. Roots are used throughout, since squares could overflow.
    """

    solution: Solution
    has_intercept: bool
    n_obs: int
    df_residual: float  # n_obs less the trace of the hat matrix
    residual_norm: float  # √RSS
    total_norm: float  # the same about the mean of y, or about zero without an intercept
    log_weight_sum: float
    is_weighted: bool
    has_effects = False  # whether absorbed effects stand in for the intercept

    @property
    def sigma(self) -> float:
        return (
            self.residual_norm / math.sqrt(self.df_residual) if self.df_residual > 0 else math.nan
        )

    def rows_have_changed(self) -> bool:
        """Whether the X that this was made from, if it still reads it, has been written to."""
        return False

    def root(self) -> Array | None:
        """B with H⁻¹ = BᵀB, or None on a route that forms no p × p matrix."""
        return None

    def coefficient_scales(self) -> Array:
        """The roots of the diagonal of H⁻¹. Intercept first."""
        raise NotImplementedError

    def fitted_scales(self, X: Design) -> Array:
        """√(xᵀH⁻¹x) for each row. NaN where the fit does not determine the fitted value."""
        raise NotImplementedError

    def _describe_rows(self, data: TrainingData) -> None:
        """Set the attributes that owe nothing to X."""
        y, weights = data.y.reshape(-1), data.weights
        if weights is not None:
            y, weights = y[weights > 0], weights[weights > 0]
        self.n_obs, self.is_weighted = len(y), weights is not None and bool((weights != 1).any())
        self.log_weight_sum = 0.0 if weights is None else float(np.log(weights).sum())
        if self.has_intercept:
            y = y - y[0]
            y -= np.average(y, weights=None if weights is None else weights / weights.max())
        self.total_norm = norm(y if weights is None else y * np.sqrt(weights))


def norm(values: Array) -> float:
    """Euclid's, by a method that cannot overflow."""
    from scipy import linalg

    return float(linalg.norm(values.ravel(), check_finite=False))


def blank_undetermined(scales: Array, X: Design, null: Array, spreads: Array | float) -> Array:
    """Put NaN, with a warning, where [1, x] has a part along a row of `null`."""
    rows = X.compressed_rows()
    if rows is None:
        rows = X.rows(slice(None))
    constants, slopes = null[:, 0], null[:, 1:]
    slack = _ROUNDING * (abs(rows) @ np.abs(slopes).T + np.abs(constants))
    slack += _OFF_DEPENDENCY * np.abs(slopes * spreads).max(axis=1)
    blank_rows(scales, (np.abs(rows @ slopes.T + constants) > slack).any(axis=1))
    return scales


def blank_rows(scales: Array, is_undetermined: Array) -> None:
    if count := np.count_nonzero(is_undetermined):
        scales[is_undetermined] = np.nan
        _warn(
            f"{count:,} of {len(scales):,} rows depend on a combination of coefficients that "
            "neither the data nor the penalty determines. Their limits are NaN.",
            RankWarning,
        )
