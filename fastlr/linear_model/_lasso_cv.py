"""scikit-learn's `ElasticNetCV` and `LassoCV`."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn import get_config, linear_model
from sklearn.model_selection import check_cv
from sklearn.utils import column_or_1d
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing

from fastlr._input.data import TrainingData
from fastlr._input.folds import Folds, check_folds
from fastlr._runtime.blas import serial_blas
from fastlr._tuning.net_search import search_rows
from fastlr.linear_model._base import fit_method
from fastlr.linear_model._lasso import NetAdapter
from fastlr.linear_model._lasso_path import enet_path, lasso_path
from fastlr.linear_model._net_arguments import (
    alphas_to_try,
    check_gram,
    net_objective,
    training_data,
)

if TYPE_CHECKING:
    from typing_extensions import Self


class _NetAdapterCV(NetAdapter):
    @fit_method
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose the penalty for X of shape (m, p) and y of shape (m,), fit with it, and return.

        With metadata routing, `params` such as `groups` go to the splitter.
        """
        name = type(self).__name__
        if params and not get_config()["enable_metadata_routing"]:
            raise ValueError(
                f"Passing {', '.join(params)} to {name}.fit is only supported if "
                "enable_metadata_routing=True, which sklearn.set_config sets."
            )
        X, y, weights = self._check_net_rows(X, y, sample_weight)
        if y.ndim > 1 and y.shape[1] > 1:
            raise ValueError(f"For multi-task outputs, use MultiTask{name} from scikit-learn.")
        y = column_or_1d(y, warn=True)
        ratios = np.atleast_1d(getattr(self, "l1_ratio", 1))
        if ratios.ndim != 1 or len(ratios) == 0:
            raise ValueError(f"l1_ratio must be a number or a list of some, got {ratios.tolist()}.")
        alphas = alphas_to_try(self.alphas, getattr(self, "n_alphas", None), self.eps, ratios)
        with self._reporting_bad_values(X):
            check_gram(self.precompute, X, weights, self.fit_intercept)
            data = training_data(X, y, weights)
            folds = self._folds(X, y, data, params)
            objectives = [
                net_objective(data, ratio, self.positive, self.fit_intercept) for ratio in ratios
            ]
            with serial_blas():
                searches = search_rows(data, objectives, folds, alphas)
                # Every fold counts alike here, whereas fastlr's own classes pool the rows.
                errors = np.array([search.fold_errors.T for search in searches])
                best, at = np.unravel_index(errors.mean(axis=2).argmin(), errors.shape[:2])
                self._set_solution(searches[best].fit_at(int(at)), data, X.dtype)
        grids = np.array([search.alphas for search in searches])
        self.alpha_ = grids[best, at]
        self.alphas_ = grids if callable(alphas) and len(grids) > 1 else grids[0]
        self.mse_path_ = errors.astype(X.dtype if y.dtype == X.dtype else np.float64).squeeze()
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = ratios[best]
        return self

    def _folds(self, X: Any, y: Any, data: TrainingData, params: dict[str, Any]) -> Folds:
        splitter, weights = check_cv(self.cv), data.weights
        if get_config()["enable_metadata_routing"]:
            takes_weights = get_routing_for_object(splitter).consumes("split", ["sample_weight"])
            if takes_weights and weights is not None:
                params = params | {"sample_weight": weights}
            params = process_routing(self, "fit", **params).splitter.split
        if isinstance(self.cv, Integral | None) and (weights is None or weights.all()):
            return check_folds(splitter.n_splits, data)  # the folds of KFold, in far less time
        rows = np.arange(data.n_rows)  # indexing it also reads slices and negative positions
        pairs = [(rows[train], rows[test]) for train, test in splitter.split(X, y, **params)]
        folds = check_folds(pairs, data)
        if len(folds) < len(pairs):
            raise ValueError(
                "A fold of cv holds out no row of positive weight, so it has no mean squared "
                "error. Shuffle the folds, or drop the rows of weight zero."
            )
        return folds


class ElasticNetCV(_NetAdapterCV, linear_model.ElasticNetCV):
    """`ElasticNet` with the penalty chosen by cross-validation, as scikit-learn's `ElasticNetCV`.

    Examples
    --------
    >>> from fastlr.linear_model import ElasticNetCV
    >>> X, y = [[0, 1], [1, 0], [2, 0], [3, 1], [4, 1], [5, 0]], [1, 2, 5, 7, 8, 11]
    >>> model = ElasticNetCV(l1_ratio=[0.1, 0.9], alphas=[10, 1, 0.1], cv=3).fit(X, y)
    >>> float(model.l1_ratio_), float(model.alpha_), model.mse_path_.shape
    (0.9, 0.1, (2, 3, 3))
    """

    path = staticmethod(enet_path)


class LassoCV(_NetAdapterCV, linear_model.LassoCV):
    """`Lasso` with alpha chosen by cross-validation, as scikit-learn's `LassoCV`.

    Examples
    --------
    >>> from fastlr.linear_model import LassoCV
    >>> X, y = [[0, 1], [1, 0], [2, 0], [3, 1], [4, 1], [5, 0]], [1, 2, 5, 7, 8, 11]
    >>> float(LassoCV(alphas=[10, 1, 0.1], cv=3).fit(X, y).alpha_)
    0.1
    """

    path = staticmethod(lasso_path)
