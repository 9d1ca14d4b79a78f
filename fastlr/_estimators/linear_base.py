"""Prediction from coefficients, shared by every global model."""

from typing import Any

import numpy as np

from fastlr._dask.predict import lazy_on_dask
from fastlr._estimators.base import Regressor
from fastlr._input.coding import LevelRule
from fastlr._types import Array
from fastlr.exceptions import _warn


class LinearModel(Regressor):
    """An estimator whose fit is `coef_` and `intercept_`."""

    coef_: Array
    intercept_: Any  # a float, or one per target

    @property
    def _level_rule(self) -> LevelRule:
        """With a penalty every level is kept, so that the fit does not depend on their order."""
        return LevelRule(
            unseen_is_zero=not np.any(np.asarray(getattr(self, "alpha", 1), object) == 0)
        )

    @property
    def coef_names_(self) -> Array:
        """The name of each coefficient, such as ``x0``, ``age`` or ``carrier[T.AA]``.

        Examples
        --------
        >>> import fastlr
        >>> fastlr.Ridge().fit([[0, 1], [1, 0], [2, 2]], [1, 3, 5]).coef_names_
        array(['x0', 'x1'], dtype=object)
        """
        self._require_fitted()
        return np.array(self._schema_.display_names(), dtype=object)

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
        coef, p = np.ascontiguousarray(self.coef_, np.float64), query.X.shape[1]
        if coef.ndim > 2 or coef.shape[-1] != p:  # users may assign to it
            raise ValueError(f"coef_ has shape {coef.shape}, but X has {p} columns.")
        predicted, finite = query.X.times(coef, self.intercept_)
        if not finite:
            query.check_values()
            _warn("Some predictions are not finite: they overflow float64.", RuntimeWarning)
        return predicted
