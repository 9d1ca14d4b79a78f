"""scikit-learn's `LinearRegression`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sklearn import linear_model

from fastlr._estimators import linear_regression
from fastlr.linear_model._base import NON_NEGATIVE, Adapter, fit_method

if TYPE_CHECKING:
    from typing_extensions import Self


class LinearRegression(Adapter, linear_model.LinearRegression):
    """Least squares, with the parameters and attributes of scikit-learn's `LinearRegression`.

    Examples
    --------
    >>> from fastlr.linear_model import LinearRegression
    >>> LinearRegression().fit([[0], [1], [2]], [1, 3, 5]).coef_
    array([2.])
    """

    @fit_method
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model to X of shape (m, p) and y of shape (m,) or (m, k), and return it."""
        X, y, weights = self._check_rows(X, y, sample_weight)
        model = linear_regression.LinearRegression(
            fit_intercept=self.fit_intercept, bounds=NON_NEGATIVE if self.positive else None
        )
        solution = self._solve(model, X, y, weights).solution
        targets = 0 if y.ndim == 1 else slice(None)
        self._set_coefficients(solution.coef[targets], solution.intercept[targets], X.dtype)
        return self
