"""Ridge and Tikhonov regression that choose their own alpha."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from fastlr._dask.graphs import is_dask
from fastlr._dask.rows import DaskRows
from fastlr._estimators.closed_form import Fitted
from fastlr._estimators.ridge import Penalised
from fastlr._input.candidates import check_candidates
from fastlr._input.data import TrainingData, check_training_data
from fastlr._input.folds import check_folds
from fastlr._linalg.search import Search
from fastlr._runtime.blas import with_serial_blas
from fastlr._runtime.parameters import check_choice, check_flag, check_number, warn_of_unused
from fastlr._solve.factored import Factored
from fastlr._solve.fit import Fit
from fastlr._solve.gram import chunk_moments
from fastlr._solve.problem import Objective, least_squares
from fastlr._solve.routes import fit_rows
from fastlr._tuning.criteria import CRITERIA, by_folds, by_leave_one_out, by_totals
from fastlr._tuning.folds import FoldPaths
from fastlr._tuning.moment_path import MomentPath
from fastlr._tuning.path import Path
from fastlr._tuning.routes import path_of
from fastlr._tuning.sparse_folds import search_by_iteration
from fastlr._types import Array
from fastlr.exceptions import _warn

if TYPE_CHECKING:
    from typing_extensions import Self


class _Rule(NamedTuple):
    criterion: str
    alphas: Array | None
    noise_std: float | None


class _ChosenAlpha(Penalised):
    """A penalised model whose `fit` searches for alpha."""

    alphas: Any
    criterion: str
    cv: Any
    noise_std: float | None
    alpha_per_target: bool

    alpha_: Any  # a float, or one for each target
    alphas_: Array
    cv_errors_: Array

    @with_serial_blas
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose alpha, and fit the model with it.

        Parameters
        ----------
        X : array-like, frame, sparse matrix or Dask collection of shape (m, p)
        y : array-like of shape (m,) or (m, k)
        sample_weight : array-like of shape (m,), optional
            Non-negative, and never normalised. A row of weight zero is absent, and may hold NaN.

        Returns
        -------
        self
        """
        rule = self._rule()
        if is_dask(X):
            return self._fit_dask(DaskRows(X, y, sample_weight, self), rule)
        data = check_training_data(X, y, sample_weight, self, scan=self.cv is not None)
        objective = self._checked_objective(0.0, data.schema, data.n_targets)
        if self.cv is not None:
            fit, search = self._by_folds(data, objective, rule.alphas)
        else:
            path = path_of(data, objective, for_loo=rule.criterion == "loo")
            path.per_target = self._is_per_target(data.y.ndim == 1)
            if rule.criterion == "loo":
                search = by_leave_one_out(path, data.weights, rule.alphas)
            else:
                search = by_totals(path, *rule)
            _warn_of_doubt([path])
            fit = path.fit_at(search.best)
        return self._store_chosen(Fitted(fit, data.schema, data.y.ndim == 1), search)

    def _by_folds(
        self, data: TrainingData, objective: Objective, alphas: Array | None
    ) -> tuple[Fit, Search]:
        folds, per_target = check_folds(self.cv, data), self._is_per_target(data.y.ndim == 1)
        if (search := search_by_iteration(data, objective, folds, alphas, per_target)) is not None:
            return fit_rows(data, objective.with_alpha(search.best)), search
        paths = FoldPaths(data, objective, folds)
        paths.per_target = per_target
        search = by_folds(paths, alphas)
        _warn_of_doubt(paths.kept.values())
        return paths.fit_at(search.best), search

    def _fit_dask(self, rows: DaskRows, rule: _Rule) -> Self:
        if not rows.has_categories:  # whose levels decide the shape of a penalty
            self._checked_objective(0.0, rows.schema, rows.n_targets)  # to fail before any work
        if rule.criterion == "loo" or self.cv is not None:
            raise ValueError(
                'On a Dask collection, use criterion="gcv", "reml", "lcurve" or "discrepancy"; '
                f"{'leave-one-out' if self.cv is None else 'cv'} needs the rows in memory."
            )
        fit_intercept = check_flag("fit_intercept", self.fit_intercept)
        schema, moments = rows.reduce(partial(chunk_moments, fit_intercept=fit_intercept))
        objective = self._checked_objective(0.0, schema, rows.n_targets)
        path = MomentPath(
            Factored(moments, least_squares(objective.fit_intercept)), objective, with_basis=False
        )
        path.per_target = self._is_per_target(rows.flat_target)
        _warn_of_doubt([path])
        search = by_totals(path, *rule)
        fitted = Fitted(path.fit_at(search.best), schema, rows.flat_target)
        return self._store_chosen(fitted, search)

    def _store_chosen(self, fitted: Fitted, search: Search) -> Self:
        errors = search.errors.T.copy()  # a column for each target, if they were kept apart
        choice = {"alpha_": search.best, "alphas_": search.candidates, "cv_errors_": errors}
        return self._store(fitted, self._results_of(fitted) | choice)

    def _is_per_target(self, flat_target: bool) -> bool:
        return bool(self.alpha_per_target) and not flat_target

    def _rule(self) -> _Rule:
        check_flag("alpha_per_target", self.alpha_per_target)
        criterion = check_choice("criterion", self.criterion, CRITERIA)
        alphas = noise_std = None
        if self.alphas is not None:
            alphas = check_candidates("alphas", self.alphas, positive=False)
        if self.noise_std is not None:
            noise_std = check_number("noise_std", self.noise_std, positive=True)
            if criterion != "discrepancy":
                warn_of_unused('criterion="discrepancy"', noise_std=noise_std)
        elif criterion == "discrepancy" and self.cv is None:
            raise ValueError(
                'criterion="discrepancy" needs noise_std, the standard deviation of the noise in '
                "y for a row of weight 1."
            )
        return _Rule(criterion, alphas, noise_std)


def _warn_of_doubt(paths: Iterable[Path]) -> None:
    if reason := next((path.doubt for path in paths if path.doubt), None):
        _warn(f"cv_errors_ and alpha_ may be wrong, because {reason}", RuntimeWarning)


class RidgeCV(_ChosenAlpha):
    """`Ridge`, with alpha chosen from the data.

    One decomposition (one for each fold) serves every alpha.

    Parameters
    ----------
    alphas : array-like, optional
        The candidates. By default the whole range in which alpha changes the fit is searched,
        and the best valleys are refined.
    criterion : {"loo", "gcv", "reml", "lcurve", "discrepancy"}, default "loo"
        The exact leave-one-out error; generalised cross-validation; the restricted likelihood; the
        corner of the L-curve; or the alpha at which RSS equals m · noise_std².
    cv : int, splitter or list of (train, test) index pairs, optional
        Replaces the criterion by the weighted mean squared error of all held-out rows. A number
        makes that many contiguous folds.
    noise_std : float, optional
        The standard deviation of the noise in a row of weight 1, for "discrepancy".
    alpha_per_target : bool, default False
        Whether each column of a 2-D y gets its own alpha. Otherwise they share one.
    fit_intercept, penalize_intercept
        As for `Ridge`.

    Attributes
    ----------
    alpha_ : float, or ndarray of shape (k,) with `alpha_per_target`
    alphas_ : ndarray
        The candidates, as given or in increasing order.
    cv_errors_ : ndarray
        The criterion at each of `alphas_`. With `alpha_per_target`, a column for each target.
    coef_, intercept_, effective_dof_, n_features_in_, feature_names_in_
        As for `Ridge`.

    Examples
    --------
    >>> import fastlr
    >>> model = fastlr.RidgeCV([0.1, 1.0, 10.0]).fit([[0], [1], [2], [3]], [0, 2, 1, 3])
    >>> model.alpha_, model.cv_errors_.round(2)
    (0.1, array([1.36, 1.58, 2.05]))
    """

    def __init__(
        self,
        alphas: Any = None,
        *,
        criterion: str = "loo",
        cv: Any = None,
        noise_std: float | None = None,
        fit_intercept: bool = True,
        penalize_intercept: bool = False,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas = alphas
        self.criterion = criterion
        self.cv = cv
        self.noise_std = noise_std
        self.fit_intercept = fit_intercept
        self.penalize_intercept = penalize_intercept
        self.alpha_per_target = alpha_per_target


class TikhonovCV(_ChosenAlpha):
    """`Tikhonov`, with alpha chosen from the data.

    Parameters
    ----------
    alphas, criterion, cv, noise_std, alpha_per_target
        As for `RidgeCV`.
    R, prior, fit_intercept, penalize_intercept
        As for `Tikhonov`.

    Attributes
    ----------
    alpha_, alphas_, cv_errors_, coef_, intercept_, effective_dof_
        As for `RidgeCV`.

    Examples
    --------
    >>> import numpy as np, fastlr
    >>> R = fastlr.difference_matrix(3)
    >>> model = fastlr.TikhonovCV(
    ...     R=R, criterion="discrepancy", noise_std=2**0.5, fit_intercept=False
    ... )
    >>> model.fit(np.eye(3), [0, 4, 0]).coef_.round(6)
    array([1., 2., 1.])
    >>> round(model.alpha_, 6)
    1.0
    """

    def __init__(
        self,
        alphas: Any = None,
        *,
        R: Any = None,
        prior: Any = None,
        criterion: str = "loo",
        cv: Any = None,
        noise_std: float | None = None,
        fit_intercept: bool = True,
        penalize_intercept: bool = False,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas = alphas
        self.R = R
        self.prior = prior
        self.criterion = criterion
        self.cv = cv
        self.noise_std = noise_std
        self.fit_intercept = fit_intercept
        self.penalize_intercept = penalize_intercept
        self.alpha_per_target = alpha_per_target

    def _penalty(self) -> tuple[Any, Any]:
        return self.R, self.prior
