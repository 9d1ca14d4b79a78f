"""scikit-learn's `ElasticNet` and `Lasso`."""

from __future__ import annotations

from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn import linear_model

from fastlr._input.data import TrainingData
from fastlr._moments.moments import Moments
from fastlr._runtime.blas import serial_blas
from fastlr._solve.active_set.gap import duality_gaps
from fastlr._solve.constrained import fit_constrained
from fastlr._solve.fit import Fit
from fastlr._solve.routes import fit_rows
from fastlr._types import Array
from fastlr.linear_model._base import Adapter, fit_method, warn_of_rounded_dependence
from fastlr.linear_model._lasso_path import enet_path
from fastlr.linear_model._net_arguments import check_gram, net_objective, training_data

if TYPE_CHECKING:
    from typing_extensions import Self


class NetAdapter(Adapter):
    """What the four classes with an L1 penalty share."""

    def _check_net_rows(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, ...]:
        """As `_check_rows`. A number weights all rows alike, which changes no elastic net."""
        return self._check_rows(X, y, None if isinstance(sample_weight, Number) else sample_weight)

    def _set_solution(self, fit: Fit, data: TrainingData, dtype: Any) -> None:
        """One target gives flat slopes even if y is a column, whose intercept is still an array."""
        solution, net = fit.solution, fit.objective.net
        warn_of_rounded_dependence(fit, data.schema, dtype)
        targets = 0 if data.n_targets == 1 else slice(None)
        intercept = solution.intercept.reshape(data.y.shape[1:])
        self._set_coefficients(solution.coef[targets], intercept, dtype)
        source = fit.kept if isinstance(fit.kept, Moments) else data
        alpha = 0.0 if net is None else net.alpha
        gaps = duality_gaps(source, fit.objective, np.atleast_2d(self.coef_), alpha)
        self.dual_gap_: Array = gaps.astype(dtype)[targets]
        # Least squares needs no active set, and its one solve counts as one round.
        rounds = np.ones(data.n_targets, int) if solution.rounds is None else solution.rounds
        self.n_iter_ = rounds[targets].tolist()


class ElasticNet(NetAdapter, linear_model.ElasticNet):
    """The elastic net, with the parameters and attributes of scikit-learn's `ElasticNet`.

    The fit is the optimum, whatever `tol`, `max_iter`, `selection` and `warm_start` are. `n_iter_`
    counts the rounds of an active-set method, and `dual_gap_` is what rounding leaves.

    Examples
    --------
    >>> from fastlr.linear_model import ElasticNet
    >>> ElasticNet().fit([[-1, -1], [-1, 1], [1, -1], [1, 1]], [0, 0.5, 4, 4.5]).coef_
    array([1., 0.])
    """

    path = staticmethod(enet_path)

    @fit_method
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit the model to X of shape (m, p) and y of shape (m,) or (m, k), and return it.

        The input is checked whatever `check_input` is, since that takes no pass over X.
        """
        X, y, weights = self._check_net_rows(X, y, sample_weight)
        with self._reporting_bad_values(X), serial_blas():
            if check_input:
                check_gram(self.precompute, X, weights, self.fit_intercept)
            data = training_data(X, y, weights)
            objective = net_objective(
                data, self.l1_ratio, self.positive, self.fit_intercept, float(self.alpha)
            )
            if objective.is_smooth:
                fit = fit_rows(data, objective)
            else:
                fit = fit_constrained(data, objective, keep_rows=False)
            self._set_solution(fit, data, X.dtype)
        return self


class Lasso(ElasticNet, linear_model.Lasso):
    """The lasso, with the parameters and attributes of scikit-learn's `Lasso`.

    It is fitted as `ElasticNet` is.

    Examples
    --------
    >>> from fastlr.linear_model import Lasso
    >>> Lasso(0.5).fit([[-1, -1], [-1, 1], [1, -1], [1, 1]], [0, 0.5, 4, 4.5]).coef_
    array([1.5, 0. ])
    """
