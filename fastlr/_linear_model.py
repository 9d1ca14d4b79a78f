"""Prediction from coefficients, shared by every global model."""

from typing import Any

import numpy as np

from fastlr._base import Regressor
from fastlr._blas import serial_blas
from fastlr._config import settings
from fastlr._core.predict import predict_many_targets, predict_one_target
from fastlr._dask.predict import lazy_on_dask
from fastlr._threads import parallel_map, row_ranges
from fastlr._types import Array
from fastlr.exceptions import _warn

_NUMBERS_PER_TASK = 1 << 19


class LinearModel(Regressor):
    """An estimator whose fit is `coef_` and `intercept_`."""

    coef_: Array
    intercept_: Any  # a float, or one per target

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """Return ``X @ coef_.T + intercept_``.

        Parameters
        ----------
        X : array-like, frame, sparse matrix or Dask collection of shape (n, p)

        Returns
        -------
        ndarray of shape (n,), or (n, k) after a fit on k targets
            For a Dask collection, a lazy Dask array with the same partitions.
        """
        query = self._check_query(X, scan=False)
        predicted, finite = linear_prediction(query.X, self.coef_, self.intercept_)
        if not finite:
            query.check_values()
            _warn("Some predictions are not finite: they overflow float64.", RuntimeWarning)
        return predicted


def linear_prediction(X: Any, coef: Array, intercept: Any) -> tuple[Array, bool]:
    """The predictions, and whether they are finite, which shows that X is."""
    n, p = X.shape
    # Users may assign to coef_, and the kernels trust what they are given.
    coef = np.ascontiguousarray(coef, np.float64)
    if coef.ndim > 2 or coef.shape[-1] != p:
        raise ValueError(f"coef_ has shape {coef.shape}, but X has {p} columns.")
    if not isinstance(X, np.ndarray):
        out = X @ coef.T + intercept
        return out, bool(np.isfinite(out).all())
    if coef.ndim == 1:
        out, level = np.empty(n), settings().level
        if n * p <= _NUMBERS_PER_TASK:
            return out, predict_one_target(X, coef, intercept, out, 0, n, level)
        finite = parallel_map(
            lambda rows: predict_one_target(X, coef, intercept, out, *rows, level),
            row_ranges(n, max(16, _NUMBERS_PER_TASK // p // 16 * 16)),
        )
        return out, all(finite)
    out, offsets = np.empty((n, len(coef))), np.full(len(coef), intercept, np.float64)
    with serial_blas():
        finite = parallel_map(
            lambda rows: predict_many_targets(X, coef, offsets, out, *rows),
            row_ranges(n, max(16, _NUMBERS_PER_TASK // max(coef.shape))),
        )
    return out, all(finite)
