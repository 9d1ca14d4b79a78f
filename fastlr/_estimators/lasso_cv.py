"""The lasso and the elastic net, with alpha chosen by cross-validation."""

from __future__ import annotations

import numbers
from functools import partial
from typing import TYPE_CHECKING, Any

from fastlr._dask.graphs import is_dask
from fastlr._dask.rows import DaskRows
from fastlr._estimators.closed_form import Fitted
from fastlr._estimators.lasso import NetModel
from fastlr._input.candidates import check_candidates
from fastlr._input.data import check_training_data
from fastlr._input.folds import check_folds
from fastlr._input.schema import Schema
from fastlr._input.values import check_weights
from fastlr._runtime.blas import with_serial_blas
from fastlr._runtime.parameters import InvalidKindError, check_flag, check_integer, check_number
from fastlr._solve.gram import chunk_moments
from fastlr._tuning.net_path import Alphas, default_alphas
from fastlr._tuning.net_search import NetSearch, search_parts, search_rows
from fastlr._types import Array

if TYPE_CHECKING:
    from typing_extensions import Self


class _ChosenAlpha(NetModel):
    _accepts_many_targets = False

    alphas: Any
    cv: Any

    alpha_: float
    alphas_: Array
    cv_errors_: Array
    coef_path_: Array
    _fold_errors_: Array  # (folds, alphas)

    @with_serial_blas
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose alpha, and fit the model with it.

        Parameters
        ----------
        X : array-like, frame, sparse matrix or Dask collection of shape (m, p)
        y : array-like of shape (m,)
        sample_weight : array-like of shape (m,), optional
            Non-negative. A row of weight zero is absent, and may hold NaN.

        Returns
        -------
        self
        """
        alphas = self._candidates()
        schema, search = (self._search_dask if is_dask(X) else self._search)(
            X, y, sample_weight, alphas
        )
        fitted = Fitted(search.fit_at(search.best), schema, True)
        choice = {
            "alpha_": float(search.alphas[search.best]),
            "alphas_": search.alphas,
            "cv_errors_": search.errors,
            "coef_path_": search.path.coef,
            "_fold_errors_": search.fold_errors,
        }
        return self._store(fitted, self._results_of(fitted) | choice)

    def _search(self, X: Any, y: Any, weights: Any, alphas: Alphas) -> tuple[Schema, NetSearch]:
        data = check_training_data(X, y, weights, self, scan=False)
        if data.weights is not None:
            check_weights(data.weights)
        objective = self._net_objective(1.0, data.schema)
        return data.schema, search_rows(data, [objective], check_folds(self.cv, data), alphas)[0]

    def _search_dask(
        self, X: Any, y: Any, weights: Any, alphas: Alphas
    ) -> tuple[Schema, NetSearch]:
        if not isinstance(self.cv, numbers.Number):
            raise ValueError(
                "On a Dask collection, cv must be a number of folds: a splitter needs the rows in "
                "memory."
            )
        count, rows = check_integer("cv", self.cv, minimum=2), DaskRows(X, y, weights, self)
        if not rows.has_categories:  # whose levels decide the number of coefficients
            self._net_objective(1.0, rows.schema)  # to fail before the rows are read
        fit_intercept = check_flag("fit_intercept", self.fit_intercept)
        schema, folds = rows.reduce_folds(
            partial(chunk_moments, fit_intercept=fit_intercept), count
        )
        return schema, search_parts(folds, self._net_objective(1.0, schema), alphas)

    def _candidates(self) -> Alphas:
        if isinstance(self.alphas, numbers.Integral):
            raise InvalidKindError(
                f"alphas must list the values to try, got the count {self.alphas!r}. Leave it out "
                "for 100 of them."
            )
        if self.alphas is not None:
            return check_candidates("alphas", self.alphas, positive=False)
        if check_number("l1_ratio", self.l1_ratio) == 0:
            raise ValueError(
                "With l1_ratio=0 no alpha sets a slope to zero, so there is no default range. "
                "Give alphas, or use RidgeCV."
            )
        return default_alphas


class LassoCV(_ChosenAlpha):
    """`Lasso`, with the alpha whose held-out rows have the least weighted mean squared error.

    Parameters
    ----------
    alphas : array-like, optional
        The candidates. The default is 100 over three decades, down from the least alpha that sets
        every penalised slope to zero.
    cv : int, splitter or list of (train, test) index pairs, default 5
        A number makes that many contiguous folds.
    penalty_factor, bounds, fit_intercept
        As for `Lasso`.

    Attributes
    ----------
    alpha_ : float
    alphas_ : ndarray of shape (n,)
        The candidates, as given or in decreasing order.
    cv_errors_ : ndarray of shape (n,)
        The weighted mean squared error of all held-out rows, at each of `alphas_`.
    coef_path_ : ndarray of shape (n, p)
        The slopes of the fit on all the rows, at each of `alphas_`.
    coef_, intercept_, n_features_in_, feature_names_in_
        As for `Lasso`.

    Examples
    --------
    >>> import fastlr
    >>> X, y = [[0, 1], [1, 0], [2, 0], [3, 1], [4, 1], [5, 0]], [1, 2, 5, 7, 8, 11]
    >>> model = fastlr.LassoCV([10, 1, 0.1], cv=3).fit(X, y)
    >>> model.alpha_, model.coef_path_.round(2).tolist()
    (0.1, [[0.0, 0.0], [1.66, 0.0], [1.97, 0.0]])
    """

    def __init__(
        self,
        alphas: Any = None,
        *,
        cv: Any = 5,
        penalty_factor: Any = None,
        bounds: Any = None,
        fit_intercept: bool = True,
    ) -> None:
        self.alphas = alphas
        self.cv = cv
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.fit_intercept = fit_intercept


class ElasticNetCV(_ChosenAlpha):
    """`ElasticNet`, with alpha chosen by cross-validation.

    Parameters
    ----------
    alphas, cv
        As for `LassoCV`.
    l1_ratio, penalty_factor, bounds, fit_intercept
        As for `ElasticNet`.

    Attributes
    ----------
    alpha_, alphas_, cv_errors_, coef_path_, coef_, intercept_
        As for `LassoCV`.

    Examples
    --------
    >>> import fastlr
    >>> X, y = [[0, 1], [1, 0], [2, 0], [3, 1], [4, 1], [5, 0]], [1, 2, 5, 7, 8, 11]
    >>> model = fastlr.ElasticNetCV(cv=3).fit(X, y)
    >>> model.coef_path_.shape, model.coef_path_[0].tolist()
    ((100, 2), [0.0, 0.0])
    """

    def __init__(
        self,
        alphas: Any = None,
        *,
        l1_ratio: float = 0.5,
        cv: Any = 5,
        penalty_factor: Any = None,
        bounds: Any = None,
        fit_intercept: bool = True,
    ) -> None:
        self.alphas = alphas
        self.l1_ratio = l1_ratio
        self.cv = cv
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.fit_intercept = fit_intercept
