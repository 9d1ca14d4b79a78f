"""Summaries and intervals for the estimators that have a penalty."""

from typing import Any

import numpy as np

from fastlr._estimators.closed_form import ClosedForm, require_one_target
from fastlr._estimators.continuing import lock_of
from fastlr._inference.posterior.base import Posterior
from fastlr._inference.posterior.report import summarise_posterior
from fastlr._inference.posterior.routes import own_posterior, posterior_of_rows, too_large
from fastlr._inference.posterior.unseen import with_unseen_levels
from fastlr._inference.prediction import fitted_values
from fastlr._inference.summary import Summary
from fastlr._input.data import TrainingData, check_training_data
from fastlr._input.intervals import check_interval, check_level
from fastlr._runtime.blas import with_serial_blas
from fastlr._runtime.parameters import InvalidKindError
from fastlr._solve.deferred import DeferredMoments
from fastlr._solve.duality import is_identity
from fastlr._solve.problem import Objective, Solution
from fastlr._solve.routes import fit_rows
from fastlr._types import Array

# Both are named like fitted attributes, so that any change of the fit drops them.
_CACHE = "_posterior_"
_PICKLED_ROWS = "_rows_"  # of a loaded fit whose moments were too large to keep
_MISMATCH = 1e-7  # coefficients that differ by this share of the largest come from other rows
_OTHER_DATA = "This is not the data that the model was fitted on"
_CHANGED_DATA = "X has been changed since the fit, which was too large to keep a copy of it"
_ADVICE = (
    "Pass the X, y and sample_weight of the fit to summary; after partial_fit or merge, all of "
    "their rows."
)


class WithPosterior(ClosedForm):
    """A closed-form model whose uncertainty is the posterior covariance σ²(XᵀWX + αRᵀR)⁻¹."""

    @with_serial_blas
    def summary(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        cov: str = "classical",
        level: float = 0.95,
        cluster: Any = None,
        max_lag: int | None = None,
    ) -> Summary:
        """Return the estimates with their errors and intervals, for a fit of one target.

        The covariance is σ²(XᵀWX + αRᵀR)⁻¹, with σ² = RSS / (m − effective_dof_), as in R's mgcv.
        It allows for the penalty's bias, on average over the coefficients. Tests are NaN.

        Parameters
        ----------
        X, y, sample_weight : optional
            The training data; other data is refused. It is needed only after loading a pickle of
            over about 4,000 columns that holds no rows, and then serves `predict_interval` too.
        cov, cluster, max_lag
            Robust and clustered errors are for `LinearRegression`, so only the defaults are taken.
        level : float, default 0.95
            The coverage of the intervals, which use Student's t on m − effective_dof_.

        Returns
        -------
        Summary
            After a banded or wide fit, its ``covariance`` is None.

        Examples
        --------
        >>> import fastlr
        >>> model = fastlr.Ridge(2.0).fit([[0], [1], [2], [3], [4]], [1, 3, 4, 8, 9])
        >>> model.summary().std_errors.round(3)
        array([0.725, 0.287])
        """
        self._require_fitted()
        is_robust = isinstance(X, str) or not (isinstance(cov, str) and cov == "classical")
        if is_robust or cluster is not None or max_lag is not None:
            raise InvalidKindError(
                f"{type(self).__name__} has only posterior standard errors, since robust and "
                "clustered ones would ignore the bias of its penalty. Use LinearRegression."
            )
        level, data = check_level(level), None
        if not (X is None and y is None and sample_weight is None):
            if X is None or y is None:
                raise ValueError("Pass both X and y, or neither.")
            data = check_training_data(X, y, sample_weight, self, fitted=self._schema_)
        with lock_of(self):
            posterior = self._posterior("summary", data)
            return summarise_posterior(posterior, self._schema_, level, self._fit_.objective.alpha)

    @with_serial_blas
    def predict_interval(
        self, X: Any, *, kind: str = "prediction", level: float = 0.95, sample_weight: Any = None
    ) -> Array:
        """Return lower and upper limits at new rows, from the covariance of `summary`.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n, p)
        kind : {"prediction", "confidence"}, default "prediction"
            For a new observation, or for its mean.
        level : float, default 0.95
        sample_weight : array-like of shape (n,) or float, optional
            The precisions of the new rows. A prediction interval after a weighted fit needs them.

        Returns
        -------
        ndarray of shape (n, 2)
            NaN, with a `RankWarning`, for a row whose prediction neither the data nor the penalty
            determines.

        Examples
        --------
        >>> import fastlr
        >>> model = fastlr.Ridge(2.0).fit([[0], [1], [2], [3], [4]], [1, 3, 4, 8, 9])
        >>> model.predict_interval([[2]], kind="confidence").round(2)
        array([[3.63, 6.37]])
        """
        query = self._check_query(X, scan=False)
        with lock_of(self):
            posterior = self._posterior("predict_interval")
            interval = check_interval(
                kind, level, sample_weight, query, weighted_fit=posterior.is_weighted
            )
            fitted, sigma = fitted_values(posterior.solution, query), posterior.sigma
            scales = posterior.fitted_scales(query.X)
            errors = sigma * with_unseen_levels(scales, query.X, self._fit_.objective)
        with np.errstate(invalid="ignore"):  # with next to no degrees of freedom, t is infinite
            return interval.limits(fitted, errors, sigma, posterior.df_residual)

    def _posterior(self, purpose: str, data: TrainingData | None = None) -> Posterior:
        """The caller holds the lock. `data` is what a user gives as the training rows."""
        require_one_target(purpose, len(np.atleast_2d(self.coef_)))
        fit = self._fit_
        fit.require_no_active_bound(purpose)
        if data is not None and data.n_targets > 1:
            raise ValueError(f"The fit has one target, but y has shape {data.y.shape}.")
        if data is not None and fit.kept is not None:
            self._require_same(fit_rows(data, fit.objective).solution, _OTHER_DATA)
        elif data is not None:
            self._adopt(data, _OTHER_DATA)
        if _CACHE not in self.__dict__:
            if fit.kept is None:
                self._adopt(self._remembered_rows(purpose), _CHANGED_DATA)
            else:
                self.__dict__[_CACHE] = own_posterior(fit)
        elif fit.kept is None and data is None and self.__dict__[_CACHE].rows_have_changed():
            raise ValueError(f"{_CHANGED_DATA}. {_ADVICE}")
        posterior: Posterior = self.__dict__[_CACHE]
        return posterior

    def _remembered_rows(self, purpose: str) -> TrainingData:
        routed = self._fit_.routed
        if routed is not None and routed.rows is not None:
            rows: TrainingData = routed.rows
            return rows
        if _PICKLED_ROWS in self.__dict__:
            kept: DeferredMoments = self.__dict__[_PICKLED_ROWS]
            return kept.data
        if routed is not None and routed.effective_dof is None:  # it was solved by iteration
            raise too_large(self._schema_.n_features)
        raise ValueError(
            f"With {self._schema_.n_features:,} columns this fit has kept neither its moments nor "
            f"its rows, and {purpose} needs them. Call summary(X, y) with the training data first."
        )

    def _adopt(self, data: TrainingData, reason: str) -> None:
        """Take the posterior from rows that are not the fit's own copy."""
        posterior = posterior_of_rows(data, self._fit_.objective)
        self._require_same(posterior.solution, reason)
        self.__dict__[_CACHE] = posterior

    def _require_same(self, solution: Solution, reason: str) -> None:
        fit = self._fit_
        has_solution = fit.routed is not None or fit.kept is not None
        own = fit.solution[:2] if has_solution else (self.coef_, self.intercept_)
        is_same = _are_close(np.append(*solution[:2]), np.append(*own))
        # Without moments the errors will come from these rows, so a large intercept must not hide
        # other slopes. Such a fit was made in one piece, so even slopes of pure rounding repeat.
        if not is_same or (fit.kept is None and not _are_close(solution.coef, own[0])):
            raise ValueError(f"{reason}: it gives other coefficients. {_ADVICE}")

    def _drop_derived(self, attributes: dict[str, Any]) -> None:
        attributes.pop(_CACHE, None)
        fit = attributes.get("_fit_")
        rows = None if fit is None or fit.routed is None else fit.routed.rows
        if fit is not None and rows is not None and _is_small_smooth(rows, fit.objective):
            attributes[_PICKLED_ROWS] = DeferredMoments(rows.X.values, rows.y, rows.weights, None)
        super()._drop_derived(attributes)


def _are_close(found: Array, expected: Array) -> bool:
    return bool(np.abs(found - expected).max() <= _MISMATCH * np.abs(expected).max())


def _is_small_smooth(rows: TrainingData, objective: Objective) -> bool:
    """Whether this is a smooth whose rows take no more room than a few sets of coefficients.

    The rows of a ridge may be as few, but are records or texts that no one expects in its pickle.
    """
    is_small = rows.n_targets == 1 and rows.X.n_stored + rows.n_rows <= 4 * rows.X.shape[1]
    return is_small and not is_identity(objective.R)
