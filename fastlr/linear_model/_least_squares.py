"""scikit-learn's `LinearRegression`."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from sklearn import linear_model

from fastlr._estimators import linear_regression
from fastlr._input.data import check_training_data
from fastlr._runtime.optional import is_sparse
from fastlr._solve.deferred import copy_rows
from fastlr._types import Array
from fastlr.linear_model._base import NON_NEGATIVE, Adapter, fit_method
from fastlr.linear_model._singular import singular_values

if TYPE_CHECKING:
    from typing_extensions import Self


class LinearRegression(Adapter, linear_model.LinearRegression):
    """Least squares, in place of scikit-learn's `LinearRegression`.

    `fit_intercept` and `positive` mean what they do there. `copy_X`, `tol` and `n_jobs` have no
    effect. If columns are dependent, the fit is the one whose slopes have the smallest norm.

    Attributes
    ----------
    coef_ : ndarray of shape (p,), or (k, p) for a 2-D y
    intercept_ : float, or ndarray of shape (k,)
    rank_ : int
        Of the centred X, whatever the units of its columns. Only for dense X without `positive`.
    singular_ : ndarray of shape (min(m, p),)
        Of the weighted, centred X, in the same cases. They are worked out when first read.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastlr.linear_model import LinearRegression
    >>> model = LinearRegression().fit([[0], [1], [2]], [1, 3, 5])
    >>> model.coef_, model.rank_
    (array([2.]), 1)
    >>> model.predict([[10]])
    array([21.])
    """

    @fit_method
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model to X of shape (m, p) and y of shape (m,) or (m, k), and return it."""
        options = {"accept_sparse": False} if self.positive else {}
        X, y, weights = self._check_rows(X, y, sample_weight, **options)
        model = linear_regression.LinearRegression(
            fit_intercept=self.fit_intercept, bounds=NON_NEGATIVE if self.positive else None
        )
        fit = self._solve(model, X, y, weights)
        solution, targets = fit.solution, 0 if y.ndim == 1 else slice(None)
        self._set_coefficients(solution.coef[targets], solution.intercept[targets], X.dtype)
        for name in "rank_", "singular_", "_singular_source_":
            self.__dict__.pop(name, None)
        if not (self.positive or is_sparse(X)):
            kept = fit.kept or copy_rows(check_training_data(X, y, weights, model, scan=False))
            self.rank_ = solution.rank
            self._singular_source_ = kept, bool(self.fit_intercept), min(X.shape), X.dtype
        return self

    @functools.cached_property
    def singular_(self) -> Array:
        """The singular values. With many columns, they would cost several times the fit."""
        if (source := self.__dict__.get("_singular_source_")) is None:
            raise AttributeError("singular_ needs a fit on a dense X, without positive=True.")
        *problem, dtype = source
        values = self.__dict__["singular_"] = singular_values(*problem).astype(dtype)
        self.__dict__.pop("_singular_source_", None)
        return values

    def __getstate__(self) -> dict[str, Any]:
        getattr(self, "singular_", None)  # which takes the place of the moments or the rows
        return super().__getstate__()
