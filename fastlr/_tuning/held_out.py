"""The error of a path's fits on rows that they did not see."""

import numpy as np

from fastlr._core.active.quadratic import centred_squares
from fastlr._input.data import TrainingData
from fastlr._linalg.extended import Extended
from fastlr._moments.moments import Moments
from fastlr._runtime.config import settings
from fastlr._runtime.tasks import LEAST_PRODUCT_ROWS, block_ranges
from fastlr._runtime.threads import parallel_map
from fastlr._tuning.path import Path, Predictor, pooled
from fastlr._types import Array

# Of the terms of a sum of squared errors over its value. Double-double moments then leave it more
# digits than float64 has. Only a nearly exact fit has more.
_MAX_CANCELLATION = 1e12


def held_out_squares(path: Path, data: TrainingData, rows: Array, alphas: Array) -> Array:
    """Σ w (y − ŷ)² for each alpha, in the path's units. The rows have weight, and may repeat."""
    predictors = path.predictors(alphas, len(rows))
    sums = np.hstack([_squares(predictor, data, rows) for predictor in predictors])
    return pooled(sums, path.per_target)


def _squares(predictor: Predictor, data: TrainingData, rows: Array) -> Array:
    def squares(span: tuple[int, int]) -> Array:
        with np.errstate(over="ignore"):
            errors = predictor.errors(data.select(rows[span[0] : span[1]]))
            return np.asarray(np.einsum("iat,iat->at", errors, errors))

    width = predictor.n_alphas * data.n_targets + data.X.n_stored // data.n_rows
    blocks = block_ranges(len(rows), width, LEAST_PRODUCT_ROWS)
    return np.asarray(np.sum(parallel_map(squares, blocks), axis=0).T)


def squares_from_moments(part: Moments, theta: Extended, origin: Array) -> Array | None:
    """(targets, alphas): Σ w (y − ŷ)² in O(p²) a fit, or None if too much of it cancels.

    `theta` has a row for each target of each alpha in turn. It predicts Y from [1, X], once
    `origin` is taken off both.
    """
    p, k, level = part.n_features, part.n_targets, settings().level
    means, slopes = part.means - origin[1:], theta[:, 1:]
    with np.errstate(all="ignore"):
        predicted = Extended((theta[:, 0] + slopes @ means[:p]).parts.reshape(2, -1, k))
        squares = part.weight_sum.hi * (predicted - means[p:]).hi.T ** 2
        for t in range(k):
            squares[t] += centred_squares(part.table, t, slopes[t::k].packed(), level)
        terms = (slopes.hi**2 @ part.squares[:p]).reshape(-1, k) + part.squares[p:]
        is_sound = np.isfinite(squares) & (squares >= terms.T / _MAX_CANCELLATION)
    return np.asarray(squares) if is_sound.all() else None


def predictor_of(coef: Array, intercept: Array, n_targets: int, unit: int) -> Predictor:
    """For fits in the units of the data, whose rows of `coef` follow one another."""

    def errors(data: TrainingData) -> Array:
        predicted = data.X.times(coef, intercept)[0].reshape(data.n_rows, -1, n_targets)
        return weighted(predicted - data.y.reshape(data.n_rows, 1, n_targets), data.weights, unit)

    return Predictor(len(coef) // n_targets, errors)


def exact_predictor_of(
    coef: Extended, intercept: Extended, far: Array, n_targets: int, unit: int
) -> Predictor:
    """As `predictor_of`, with the intercept and the columns marked `far` in double-double."""
    near, slopes = np.where(far, 0.0, coef.hi), coef[:, far].T

    def errors(data: TrainingData) -> Array:
        csr = data.X.compressed_rows()
        columns = data.X.rows(slice(None))[:, far] if csr is None else csr[:, far].toarray()
        predicted = columns @ slopes + intercept + data.X.times(near, 0.0)[0]
        found = Extended(predicted.parts.reshape(2, data.n_rows, -1, n_targets))
        return weighted((found - data.y.reshape(data.n_rows, 1, -1)).hi, data.weights, unit)

    return Predictor(len(near) // n_targets, errors)


def weighted(errors: Array, weights: Array | None, unit: int) -> Array:
    """From errors in the units of the data to those that a `Predictor` gives."""
    roots, powers = np.frexp(np.sqrt(np.ones(1) if weights is None else weights)[:, None, None])
    return np.asarray(np.ldexp(errors * roots, powers - unit // 2))
