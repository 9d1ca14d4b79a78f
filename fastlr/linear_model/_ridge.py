"""scikit-learn's `Ridge` and `RidgeClassifier`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn import linear_model

from fastlr._estimators import ridge
from fastlr._runtime.optional import is_sparse
from fastlr._solve.problem import Solution
from fastlr._types import Array
from fastlr.linear_model._base import NON_NEGATIVE, Adapter, fit_method
from fastlr.linear_model._labels import SignClassifier

if TYPE_CHECKING:
    from typing_extensions import Self

_SPARSE_WITH_INTERCEPT = ("auto", "lsqr", "sparse_cg", "sag", "lbfgs")


class RidgeAdapter(Adapter):
    """What the four ridge classes share."""

    def _set_solution(self, solution: Solution, y: Array, dtype: Any) -> None:
        """One target has a 1-D `coef_`, even as a column. Its intercept then keeps an axis."""
        coef = solution.coef[0] if len(solution.coef) == 1 else solution.coef
        self._set_coefficients(coef, solution.intercept.reshape(y.shape[1:]), dtype)


class _FixedAlpha(RidgeAdapter):
    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        X, y, weights = self._check_rows(X, y, sample_weight)
        self.solver_, self.n_iter_ = self._solver_name(is_sparse(X)), None
        y = self._as_targets(y)
        model = ridge.Ridge(
            self._checked_alpha(n_targets=y.shape[1] if y.ndim == 2 else 1),
            fit_intercept=self.fit_intercept,
            bounds=NON_NEGATIVE if self.positive else None,
        )
        self._set_solution(self._solve(model, X, y, weights).solution, y, X.dtype)
        return self

    def _checked_alpha(self, n_targets: int) -> Any:
        alphas = np.ravel(self.alpha)
        if len(alphas) not in (1, n_targets):
            raise ValueError(
                "Number of targets and number of penalties do not correspond: "
                f"{len(alphas)} != {n_targets}"
            )
        return float(alphas[0]) if len(alphas) == 1 else alphas

    def _solver_name(self, has_sparse_rows: bool) -> str:
        """The name that scikit-learn would report. What it refuses is refused, as the tags say."""
        solver = self.solver
        if self.positive:
            if solver not in ("auto", "lbfgs"):
                raise ValueError(
                    f"solver='{solver}' does not support positive fitting. Use solver='auto'."
                )
            return "lbfgs"
        if solver == "lbfgs":
            raise ValueError("'lbfgs' solver can be used only when positive=True. Use 'auto'.")
        if not has_sparse_rows:
            return "cholesky" if solver == "auto" else str(solver)
        if self.fit_intercept and solver not in _SPARSE_WITH_INTERCEPT:
            raise ValueError(
                f"solver='{solver}' does not support fitting the intercept on sparse data. Use "
                "solver='auto'."
            )
        if solver == "svd":
            raise TypeError("SVD solver does not support sparse inputs. Use solver='auto'.")
        return "sparse_cg" if solver == "auto" else str(solver)


class Ridge(_FixedAlpha, linear_model.Ridge):
    """Ridge regression, in place of scikit-learn's `Ridge`.

    `alpha` (one, or one for each target), `fit_intercept` and `positive` mean what they do there.
    `solver`, `tol`, `max_iter`, `random_state` and `copy_X` have no effect on the fit.

    Attributes
    ----------
    coef_ : ndarray of shape (p,), or (k, p) for several targets
    intercept_ : float, or ndarray of shape (k,)
    solver_ : str
        `solver`, or the name that scikit-learn gives to "auto". fastlr did the fit in any case.
    n_iter_ : None
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastlr.linear_model import Ridge
    >>> Ridge(alpha=2.0).fit([[0], [1], [2]], [1, 3, 5]).coef_
    array([1.])
    """

    @fit_method
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model to X of shape (m, p) and y of shape (m,) or (m, k), and return it."""
        return self._fit(X, y, sample_weight)


class RidgeClassifier(SignClassifier, _FixedAlpha, linear_model.RidgeClassifier):
    """Ridge regression on targets of +1 and -1, in place of scikit-learn's `RidgeClassifier`.

    `class_weight` means what it does there, and the other parameters are as for `Ridge`.

    Attributes
    ----------
    classes_ : ndarray of shape (k,)
    coef_ : ndarray of shape (p,) for two classes, or else (k, p)
    intercept_ : ndarray of shape (1,) for two classes, or else (k,)
    solver_, n_iter_, n_features_in_, feature_names_in_
        As for `Ridge`.

    Examples
    --------
    >>> from fastlr.linear_model import RidgeClassifier
    >>> model = RidgeClassifier().fit([[0], [1], [4], [5]], ["low", "low", "high", "high"])
    >>> model.predict([[2], [3]]).tolist()
    ['low', 'high']
    """

    @fit_method
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model to X and to labels, or a matrix of multilabel indicators, and return it."""
        return self._fit(X, y, sample_weight)
