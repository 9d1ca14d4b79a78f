"""The singular values of the weighted, centred X, which no fit needs."""

import numpy as np

from fastlr._linalg.extended import Extended
from fastlr._moments.moments import Moments
from fastlr._runtime.blas import interruptibly, with_serial_blas
from fastlr._solve.deferred import DeferredMoments
from fastlr._solve.factored import Factored
from fastlr._solve.problem import least_squares
from fastlr._types import Array


@with_serial_blas
def singular_values(kept: Moments | DeferredMoments, fit_intercept: bool, count: int) -> Array:
    """The first `count`, largest first, from the moments of a fit or the rows of a wide one."""
    if isinstance(kept, Moments):
        root = _root_of_gram(kept, fit_intercept)
    else:
        root = _weighted_rows(kept, fit_intercept)
    values = np.zeros(count)
    if root.size:
        found = interruptibly(min(root.shape), lambda: np.linalg.svd(root, compute_uv=False))
        values[: len(found)] = found[:count]
    return values


def _root_of_gram(moments: Moments, fit_intercept: bool) -> Array:
    """L, of shape (p, rank), with L Lᵀ = XᵀWX. Eigenvalues of XᵀWX would lose the small values."""
    independent, lower = Factored(moments, least_squares(fit_intercept)).exact_gram.root()
    if len(independent) == 0:
        return np.zeros((moments.n_features, 0))
    gram = moments.products(centred=fit_intercept)[0]
    root = Extended(lower).substitute(gram[:, independent]).hi
    units = moments.units[0] + moments.units[1 : 1 + moments.n_features]
    return np.asarray(np.ldexp(root, units[:, None]))


def _weighted_rows(rows: DeferredMoments, fit_intercept: bool) -> Array:
    X = np.array(rows.X, np.float64)
    if fit_intercept:
        X -= np.average(X, axis=0, weights=rows.weights)
    return X if rows.weights is None else X * np.sqrt(rows.weights)[:, None]
