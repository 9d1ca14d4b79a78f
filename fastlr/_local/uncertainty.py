"""The residual scale and its degrees of freedom, as R's loess defines them.

L is the smoother matrix under the prior weights, M = (I − L)(I − L)ᵀ, δ₁ = tr M and δ₂ = tr M².
"""

import functools
import math

import numpy as np

from fastlr._local.cloud import Cloud
from fastlr._local.job import ignore
from fastlr._local.smoother import Smoother, subset
from fastlr._types import Array

MOST_ROWS_FOR_EXACT_DOF = 1000  # the exact δ₂ takes m² numbers and m³ operations
_LEAST_DELTA_PER_ROW = 1e-9  # below it, δ₁ is mostly rounding


class Noise:
    """`sigma` is NaN if the smoother passes through every row."""

    def __init__(self, smoother: Smoother) -> None:
        self._plain = smoother.with_robustness(None)
        rows = smoother.rows
        fit = self._plain.at(rows.x, "spreads")
        assert fit.spreads is not None
        leverages = rows.w * fit.spreads[:, 2]
        self.trace = float(leverages.sum())  # of L
        self._diagonal = 1 - 2 * leverages + fit.spreads[:, 1]  # of M
        self.delta1 = float(self._diagonal.sum())
        self.sigma = math.nan
        if self.delta1 > _LEAST_DELTA_PER_ROW * len(rows.y):
            robustness = smoother.robustness
            r = (
                rows.y - fit.values
                if robustness is None
                else _robust_residuals(smoother, robustness)
            )
            self.sigma = math.sqrt((rows.w * r * r).sum() / self.delta1)

    @functools.cached_property
    def delta2(self) -> float:
        rows, m = self._plain.rows, len(self._diagonal)
        if m > MOST_ROWS_FOR_EXACT_DOF:
            # Estimate each diagonal entry of M² from that of M. This is right to first order where
            # the entry of M is near 1 (heavy smoothing) or near 0 (interpolation).
            return float((self._diagonal**2 * np.maximum(1, 2 - self._diagonal)).sum())
        cloud = Cloud(rows.x, rows.y, rows.w, rows.metric, rows.degree, exact=True)
        smoother = np.zeros((m, m))
        cloud.run_pivoted(
            self._plain.job(cloud.x, "spreads"), np.arange(m, dtype=np.intp), ignore, smoother
        )
        residual_maker = np.eye(m) - smoother
        return float(np.square(residual_maker @ residual_maker.T).sum())

    @property
    def dof(self) -> float:
        return math.nan if math.isnan(self.sigma) else self.delta1**2 / self.delta2


def _robust_residuals(smoother: Smoother, robustness: Array) -> Array:
    """(I − L) z, for Cleveland's pseudovalues z."""
    rows, r = smoother.rows, smoother.residuals()
    sizes = np.sqrt(rows.w) * np.abs(r)
    limit = 6 * np.median(sizes)
    u = np.divide(sizes, limit, out=np.zeros(len(r)), where=(robustness > 0) & (limit > 0))
    z = rows.y - r + robustness * r / np.mean(np.sqrt(robustness) * (1 - 5 * u * u))
    pseudo = subset(rows, np.arange(len(z)), rows.w, z)
    residuals = np.empty(len(z))
    residuals[pseudo.order] = Smoother(pseudo, smoother.kernel, span=smoother.span).residuals()
    return residuals
