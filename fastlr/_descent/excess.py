"""Whether the loss is near its minimum, which a small gradient alone does not show.

L exceeds its minimum by ½ gᵀH⁻¹g, for the gradient g and the Hessian H. Along a direction of
curvature 1e-16, a gradient of 1e-8 can thus hide most of the loss. Leaving rows out of H can only
raise that expression, so a small sample of the rows usually proves that the excess is small.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from fastlr._core.linalg.cholesky import Cholesky
from fastlr._core.solve.least_squares import NOISE_SHARE
from fastlr._descent.objective import Objective
from fastlr._descent.penalty import dot
from fastlr._descent.spread import Spread
from fastlr._input.data import TrainingData
from fastlr._linalg.extended import Extended
from fastlr._linalg.tolerances import EPSILON, storage_noise
from fastlr._moments.summation import exact_moments
from fastlr._runtime.config import settings
from fastlr._runtime.tasks import NUMBERS_PER_BLOCK, READ, WORK_PER_TASK
from fastlr._types import Array

WELL_CURVED = 0.01  # down to this curvature, the error of z is within 100 times the gradient
_ALLOWED_SHARE = 0.005  # of the loss
_SAMPLE_STEP, _FEWEST_SAMPLED = 256, 128  # one row in 256 costs little beside a single pass
_MOST_COLUMNS = 1000  # for which H and its work space stay near 100 MB


class ExcessLoss:
    """Judges points of the standardised `objective`.

    A point is near the minimum if the excess is a small share of its loss. That is never so for an
    exact fit, so an excess of `negligible` / WELL_CURVED times the variance of y passes too.
    """

    def __init__(
        self, data: TrainingData, objective: Objective, spread: Spread, negligible: float
    ) -> None:
        self.objective, self.spread, rows = objective, spread, objective.rows
        self.data = replace(data, X=rows.X)
        self.negligible = negligible * (float(spread.std[-1] * rows.y_scale) ** 2 or 1)

    def is_small(
        self, z: Array, loss: float, gradient: Array, epochs: int, flattest: float = 1.0
    ) -> bool:
        """`flattest` is the least curvature that the descent has met in its `epochs` so far."""
        floor = max(self.negligible, self.objective.gradient_noise(z) ** 2) / WELL_CURVED
        allowed = _ALLOWED_SHARE * max(loss, 0.0) + floor
        if loss <= allowed or not gradient.any():
            return True
        if not self._can_afford_hessian(epochs):
            return dot(gradient, gradient) / 2 <= allowed * self._likely_curvature(flattest)
        return (
            self._bound_from_sample(gradient) <= allowed or self._exact_excess(gradient) <= allowed
        )

    def _can_afford_hessian(self, epochs: int) -> bool:
        """Whether a sample's H takes a few milliseconds, or a quarter of the descent's time."""
        X = self.data.X
        work = (2 * X.shape[1] + 8 * READ) * X.shape[1] ** 2
        budget = max(WORK_PER_TASK, epochs * READ * X.n_stored / 4)
        return X.shape[1] <= _MOST_COLUMNS and work <= budget

    def _likely_curvature(self, flattest: float) -> float:
        """A cautious guess at H's least eigenvalue, from the signs of dependence that are free."""
        rows, penalty = self.objective.rows, self.objective.penalty
        assert rows.scale is not None
        is_live, from_penalty = rows.scale > 0, penalty.column_norms()[1:] ** 2
        # Two uncentred columns that are both nearly constant are nearly dependent.
        variances = ((self.spread.std[:-1] * rows.scale) ** 2 + from_penalty)[is_live]
        second_least = np.partition(np.r_[variances, 0 if rows.one else 1, 1, 1], 1)[1]
        # Flat directions come in series, as with the powers of a variable: allow for the next one.
        guess = min(flattest, float(second_least)) ** 2
        return max(guess, from_penalty[is_live].min(initial=1)) if penalty.is_vector else guess

    def _bound_from_sample(self, gradient: Array) -> float:
        from scipy.linalg.lapack import dpotrs

        if self._sample_factor is None:
            return math.inf
        root, damping = self._sample_factor
        step = dpotrs(root, gradient)[0]
        # Each solve, times the damping, keeps only the part of the gradient along directions that
        # are too flat for float64. They are given the least curvature that still counts as present.
        flat = damping**2 * dpotrs(root, step)[0] / NOISE_SHARE
        return (dot(gradient, step) + dot(flat, flat)) / 2

    @cached_property
    def _sample_factor(self) -> tuple[Array, float] | None:
        """Of a sample's part of H plus a damping that covers its rounding, and that damping."""
        from scipy.linalg.lapack import dpotrf

        rows, p = self.objective.rows, self.data.X.shape[1]
        size = min(rows.count // _SAMPLE_STEP, NUMBERS_PER_BLOCK // p)
        size = max(size, _FEWEST_SAMPLED, 2 * p)  # twice as many rows as columns give full rank
        # Steps of the golden ratio spread evenly, and fall in step with no period in the rows.
        places = np.arange(size) * 0.6180339887498949 % 1 * rows.count
        chosen = (
            np.unique(places.astype(np.intp))
            if 2 * size < rows.count
            else np.arange(rows.count, dtype=np.intp)
        )
        chosen = chosen if rows.present is None else rows.present[chosen]
        sample = np.full((len(chosen), p + 1), rows.one)
        sample[:, 1:] = (rows.X.rows(chosen) - rows.shift) * rows.scale
        if rows.weights is not None:
            sample *= np.sqrt(rows.weights[chosen, None])
        matrix = sample.T @ sample / rows.count + self.objective.penalty.hessian()
        damping = 16 * EPSILON * float(matrix.trace())
        root, failed = dpotrf(matrix + damping * np.eye(p + 1))
        return None if failed else (root, damping)

    def _exact_excess(self, gradient: Array) -> float:
        step = Extended(self._exact_factor.solve(Extended.of(gradient[None]).packed()))[0]
        return float((step @ gradient).hi) / 2

    @cached_property
    def _exact_factor(self) -> Cholesky:
        """Of H, from the moments of all the rows in double-double."""
        rows, penalty = self.objective.rows, self.objective.penalty
        moments = exact_moments(self.data)
        assert rows.scale is not None and rows.shift is not None
        units, p = moments.units, moments.n_features
        shift, scale = np.ldexp(rows.shift, -units[1:-1]), np.ldexp(rows.scale, units[1:-1])
        means = Extended.joined([[rows.one], (moments.means[:p] - shift) * scale])
        covariance = moments.products(centred=True)[0] / moments.weight_sum
        from_penalty = penalty.hessian()
        matrix = means[:, None] * means + from_penalty
        matrix[1:, 1:] = matrix[1:, 1:] + covariance * scale[:, None] * scale
        # As in the closed forms, a direction is absent if rounding in X could explain it.
        sizes = np.r_[0.0, moments.norms[:p] * scale] / math.sqrt(moments.weight_sum.hi)
        noise = np.maximum(NOISE_SHARE, storage_noise(p) * sizes)
        if not penalty.is_vector:  # its products were rounded to float64
            noise = np.maximum(noise, np.sqrt(EPSILON * from_penalty.diagonal()))
        return Cholesky(matrix.packed(), noise, None, settings().level)
