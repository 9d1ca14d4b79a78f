"""Ordinary and weighted least squares."""

from typing import Any

from fastlr._estimators.closed_form import Mergeable, require_one_target
from fastlr._inference import sandwich
from fastlr._inference.analysis import Analysis
from fastlr._inference.clusters import read_cluster, read_compound_groups
from fastlr._inference.influence import Influence, measure_influence
from fastlr._inference.prediction import fitted_errors, fitted_values
from fastlr._inference.report import summarise
from fastlr._inference.rows import TrainingRows
from fastlr._inference.summary import Summary
from fastlr._input.coding import LevelRule
from fastlr._input.constraints import check_bounds
from fastlr._input.data import check_training_data
from fastlr._input.intervals import check_interval, check_level
from fastlr._input.schema import Schema
from fastlr._runtime.blas import with_serial_blas
from fastlr._runtime.parameters import InvalidKindError, check_flag
from fastlr._solve.fit import Fit
from fastlr._solve.problem import Objective, Solution, least_squares
from fastlr._types import Array

_CACHE = "_analysis_"  # named like a fitted attribute, so that any change of the fit drops it


class _UnavailableError(ValueError, AttributeError):
    """From a property, where `hasattr` and `inspect` expect an AttributeError."""


class LinearRegression(Mergeable):
    """Least squares, weighted if `fit` is given ``sample_weight``.

    Minimises Σ wᵢ (b₀ + xᵢ·b − yᵢ)². Columns need no scaling or centring. If they are linearly
    dependent, the fit is the one with the smallest ‖b‖, and a `RankWarning` names them.

    Parameters
    ----------
    fit_intercept : bool, default True
        If false, b₀ is zero.
    bounds : (lower, upper), optional
        Limits on the slopes, such as ``(0, numpy.inf)``. Each is a number, or one for each
        coefficient. While a slope is at one, there are no standard errors.

    Attributes
    ----------
    coef_ : ndarray of shape (p,), or (k, p) for k targets
    intercept_ : float, or ndarray of shape (k,)
    rank_ : int
        The number of independent columns of X, not counting the intercept.
    log_likelihood_ : float
        Gaussian, at its maximum. For one target; computed when it is read.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        After a fit on a frame.

    Examples
    --------
    >>> import fastlr
    >>> model = fastlr.LinearRegression().fit([[0], [1], [2]], [1, 3, 5])
    >>> model.intercept_, model.coef_
    (1.0, array([2.]))
    >>> model.predict([[10]])
    array([21.])
    """

    _results = (*Mergeable._results, "rank_")

    rank_: int

    def __init__(self, *, fit_intercept: bool = True, bounds: Any = None) -> None:
        self.fit_intercept = fit_intercept
        self.bounds = bounds

    @property
    def _level_rule(self) -> LevelRule:
        has_intercept = check_flag("fit_intercept", self.fit_intercept)
        return LevelRule(leaves_out_first=True, spares_one_column=not has_intercept)

    def _objective(self, schema: Schema, n_targets: int) -> Objective:
        fit_intercept = check_flag("fit_intercept", self.fit_intercept)
        if self.bounds is None:
            return least_squares(fit_intercept)
        return Objective(fit_intercept, bounds=check_bounds(self.bounds, schema))

    def _add_results(self, results: dict[str, Any], fit: Fit, solution: Solution) -> None:
        results["rank_"] = solution.rank

    @property
    @with_serial_blas
    def log_likelihood_(self) -> float:
        """The maximum of the likelihood of yᵢ ~ N(b₀ + xᵢ·b, σ² / wᵢ), as a logarithm.

        Examples
        --------
        >>> import fastlr
        >>> round(fastlr.LinearRegression().fit([[0], [1], [2]], [1, 3, 4]).log_likelihood_, 4)
        0.0787
        """
        self._require_fitted()
        try:
            return self._analysis("log_likelihood_").log_likelihood
        except ValueError as error:
            raise _UnavailableError(*error.args) from None

    @with_serial_blas
    def summary(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        cov: str = "classical",
        level: float = 0.95,
        groups: Any = None,
        max_lag: int | None = None,
        cluster: Any = None,
    ) -> Summary:
        """Return the estimates with their errors, tests and intervals, for a fit of one target.

        Parameters
        ----------
        X, y, sample_weight : optional
            The training data, which every `cov` but "classical" needs. Other data is refused.
        cov : {"classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"}, default "classical"
            The HC kinds allow for unequal variances, "cluster" also for correlation within
            `groups`, and "HAC" (Newey-West) for correlation between nearby rows.
        level : float, default 0.95
            The coverage of the confidence intervals.
        groups : array-like of shape (m,), optional
            A label for each row, with ``cov="cluster"``. The columns of a frame make one compound
            label, with a warning. For two-way clustering, use `cluster`.
        max_lag : int, optional
            How far apart correlated rows may be, with ``cov="HAC"``.
        cluster : array-like, frame, or list or dict of columns, optional
            One column of labels or several, for errors that allow for correlation between any two
            rows that share a label in any of them. It needs no `cov`.

        Returns
        -------
        Summary

        Examples
        --------
        >>> import fastlr
        >>> X, y = [[0], [1], [2], [3], [4]], [1, 3, 4, 8, 9]
        >>> model = fastlr.LinearRegression().fit(X, y)
        >>> model.summary().std_errors.round(3)
        array([0.616, 0.252])
        >>> model.summary(X, y, cov="HC3").std_errors.round(3)
        array([0.407, 0.192])
        """
        self._require_fitted()
        if isinstance(X, str):
            raise InvalidKindError(f"X must be data, got text. Call summary(X, y, cov={X!r}).")
        kind, lags = sandwich.check_cov(cov, groups, max_lag, cluster)
        level = check_level(level)
        analysis, robust = self._analysis("summary"), None
        if kind != "classical" or not (X is None and y is None and sample_weight is None):
            if X is None or y is None:
                asked = f"cov={kind!r}" if cluster is None else "cluster=..."
                raise ValueError(
                    "Pass both X and y, or neither."
                    if kind == "classical"
                    else f"{asked} needs the training data, of which the model keeps no copy: "
                    f"call summary(X, y, {asked})."
                )
            rows = self._training_rows(analysis, X, y, sample_weight)
            if kind == "classical":
                rows.survey()
            elif cluster is not None:
                robust = sandwich.clustered(rows, read_cluster(cluster, rows.data, X))
            elif kind == "cluster":
                robust = sandwich.clustered(rows, read_compound_groups(groups, rows.data, X))
            elif kind == "HAC":
                robust = sandwich.newey_west(rows, lags)
            else:
                robust = sandwich.heteroskedastic(rows, kind)
        return summarise(analysis, self._schema_, level, robust)

    @with_serial_blas
    def predict_interval(
        self, X: Any, *, kind: str = "prediction", level: float = 0.95, sample_weight: Any = None
    ) -> Array:
        """Return lower and upper limits at new rows, from the classical errors.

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
            NaN without residual degrees of freedom. Also NaN, with a `RankWarning`, for a row that
            breaks a dependency among the columns of the fit.

        Examples
        --------
        >>> import fastlr
        >>> model = fastlr.LinearRegression().fit([[0], [1], [2], [3], [4]], [1, 3, 4, 8, 9])
        >>> model.predict_interval([[2]], kind="confidence").round(2)
        array([[3.87, 6.13]])
        """
        query = self._check_query(X, scan=False)
        analysis = self._analysis("predict_interval")
        interval = check_interval(
            kind, level, sample_weight, query, weighted_fit=analysis.is_weighted
        )
        fitted = fitted_values(analysis.solution, query)
        sigma = analysis.in_residual_units(analysis.sigma)
        return interval.limits(fitted, fitted_errors(analysis, query), sigma, analysis.df_residual)

    @with_serial_blas
    def influence(self, X: Any, y: Any, sample_weight: Any = None) -> Influence:
        """Return how much each training row moves the fit.

        Parameters
        ----------
        X, y, sample_weight
            The training data. Other data is refused.

        Returns
        -------
        object
            With the arrays ``leverage``, ``cooks_distance`` and ``studentized_residuals`` (y − ŷ,
            externally studentised), of shape (m,). All are NaN at weight zero, and the last two
            also after an exact fit, and for a row without which the columns would be dependent.

        Examples
        --------
        >>> import fastlr
        >>> X, y = [[0], [1], [2], [3], [4]], [1, 3, 4, 8, 9]
        >>> fastlr.LinearRegression().fit(X, y).influence(X, y).leverage.round(3)
        array([0.6, 0.3, 0.2, 0.3, 0.6])
        """
        analysis = self._analysis("influence")
        return measure_influence(self._training_rows(analysis, X, y, sample_weight))

    def _analysis(self, purpose: str) -> Analysis:
        fit = self._fitted(purpose).fit
        fit.require_no_active_bound(purpose)
        moments = fit.moments
        require_one_target(purpose, moments.n_targets)
        analysis: Analysis | None = self.__dict__.get(_CACHE)
        if analysis is None or analysis.moments is not moments:
            self.rank_  # noqa: B018  (a solve that was put off gives its warning now)
            analysis = self.__dict__[_CACHE] = Analysis(fit.factored)
        return analysis

    def _training_rows(self, analysis: Analysis, X: Any, y: Any, weights: Any) -> TrainingRows:
        data = check_training_data(X, y, weights, self, scan=False, fitted=self._schema_)
        return TrainingRows(analysis, data)

    def _drop_derived(self, attributes: dict[str, Any]) -> None:
        attributes.pop(_CACHE, None)
        super()._drop_derived(attributes)
